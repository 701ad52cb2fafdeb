"""The training loop, which resumes from the latest checkpoint and ends on the best."""

import collections
import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import grain
import jax
import numpy as np

from toolformer_jax.agent import markers
from toolformer_jax.data import model_files, progress, storage
from toolformer_jax.data.run_folder import AnnotatedDocument, RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.finetune import anchors, checkpoints, data, examples, trigger
from toolformer_jax.finetune.anchors import Anchors
from toolformer_jax.finetune.examples import Example
from toolformer_jax.finetune.monitor import Monitor
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.finetune.trainer import Metrics, Trainer
from toolformer_jax.hosts import lifetime, team
from toolformer_jax.model import sharding
from toolformer_jax.model.loading import Model, save_model

Documents = Iterable[AnnotatedDocument | np.ndarray]  # An array is a document that is tokenised already.

_HELD_OUT_ANCHORS = 32


def train_and_save(
    load: Callable[[], Model],
    documents: Iterable[Any],
    settings: FinetuneSettings,
    seed: int,
    run: RunFolder,
    anchor_texts: Iterable[str] | None = None,
    train: Callable[..., Model] | None = None,
) -> None:
    """Trains the model that `load` gives and saves it in the run folder, unless a whole one is there.

    `train` takes the place of `finetune` for another kind of document.
    """
    hosts, target = team.everyone(), run / model_files.RUN_SUBFOLDER
    if hosts.once(lambda: model_files.is_whole(target)):
        return
    model = (train or finetune)(load(), documents, settings, seed, run, anchor_texts)
    if hosts.is_coordinator:
        storage.remove(target)  # A kill or damage may have left part of it.
    save_model(model, target)
    hosts.wait()


def shuffled(rows: data.Rows, size: int, seed: int) -> grain.MapDataset:
    """Returns endless batches, reshuffled every epoch. A batch is a function of the seed and the step."""
    endless = grain.MapDataset.source(rows).shuffle(seed).repeat()
    return endless.batch(size, batch_fn=list)


def finetune(
    model: Model,
    documents: Documents,
    settings: FinetuneSettings,
    seed: int,
    run: RunFolder,
    anchor_texts: Iterable[str] | None = None,
) -> Model:
    """Trains on the documents with their calls in. The parameters of `model` are consumed.

    With the anchored objective, the model that is returned has a trigger.
    """
    train, dev = _examples(model, list(documents), settings, seed)
    settings = settings.fitted([each.size for each in train], model.arch, weight_rms(model))
    rows, dev_rows = (data.pack(part, settings.document_tokens) for part in (train, dev))
    steps = count_steps(settings, len(rows))
    if not settings.is_anchored:
        return train_on_rows(model, rows, dev_rows, None, settings, steps, seed, run)

    length = settings.anchor_tokens
    count = anchors.needed(steps * settings.step_rows, length) + _HELD_OUT_ANCHORS
    if anchor_texts is None:
        tokens_NxC = anchors.sample(model, count, length, seed)
    else:
        tokens_NxC = anchors.cut(model, anchor_texts, count, length, seed)
    unseen, seen = np.split(tokens_NxC, [min(_HELD_OUT_ANCHORS, len(tokens_NxC) // 2)])
    held, opener = anchors.predict(model, seen), markers.opener_token(model.tokenizer)
    model = train_on_rows(model, rows, dev_rows, held, settings, steps, seed, run, opener=opener)
    plain = (examples.next_tokens(tokens) for tokens in unseen)
    quiet = [each._replace(weights_T=each.weights_T * examples.TEXT_WEIGHT) for each in plain]
    with progress.waiting("set the trigger"):
        found = trigger.calibrate(model, [piece for row in dev_rows for piece in row] + quiet)
    return dataclasses.replace(model, trigger=found)


def count_steps(settings: FinetuneSettings, rows: int) -> int:
    """Returns the steps of training on so many rows, and says what was fitted."""
    steps = settings.max_steps
    if settings.passes:
        steps = min(steps, math.ceil(settings.passes * rows / settings.step_rows))
    if settings.is_anchored:
        progress.say(
            f"{steps} steps of {settings.step_rows} rows of {settings.row_tokens} tokens, "
            f"at a learning rate of {settings.peak_rate:.2g}"
        )
    return steps


def weight_rms(model: Model) -> float:
    """Returns the typical size of an entry in the matrices of the middle block."""
    block = model.decoder.layers(model.params)[model.arch.layers // 2]
    matrices = (sharding.fetch(x).astype(np.float32) for x in jax.tree.leaves(block) if x.ndim == 2)
    return float(np.median([np.sqrt(np.square(x).mean()) for x in matrices]))


def _examples(
    model: Model, documents: Sequence[AnnotatedDocument | np.ndarray], settings: FinetuneSettings, seed: int
) -> tuple[list[Example], list[Example]]:
    """Returns the examples for training, and those for development."""
    texts = [each.text for each in documents if isinstance(each, AnnotatedDocument)]

    def example(document: AnnotatedDocument | np.ndarray, n: int, may_fail: bool) -> Example:
        if isinstance(document, np.ndarray):
            return examples.next_tokens(document)
        if settings.is_anchored:
            variation = examples.Variation.numbered(n, texts[n % len(texts)])
            variation = variation._replace(fails=may_fail and variation.fails)
            return examples.teach_calls(model.tokenizer, document, variation)
        return examples.next_tokens(examples.tokenize(model.tokenizer, document))

    train, dev = data.split(len(documents), settings.dev_documents, seed)
    return (
        [example(documents[i], n, may_fail=True) for n, i in enumerate(train)],
        [example(documents[i], n, may_fail=False) for n, i in enumerate(dev)],
    )


def train_on_rows(
    model: Model,
    rows: data.Rows,
    dev_rows: data.Rows,
    held: Anchors | None,
    settings: FinetuneSettings,
    steps: int,
    seed: int,
    run: RunFolder,
    shape: data.Shape | None = None,
    opener: int | None = None,
) -> Model:
    """Returns the model after so many steps, or at the best of them on the development rows."""
    batches, size = shuffled(rows, settings.step_rows, seed), settings.step_rows
    trainer, history = Trainer(model, settings, steps, seed, shape, opener), checkpoints.History()

    with lifetime.saving_first() as must_stop, checkpoints.open_checkpoints(run / "checkpoints") as manager:
        if (latest := manager.latest_step()) is not None:
            trainer.state, history = checkpoints.restore(manager, latest, trainer.state)
        with Monitor(run, model.decoder, history, steps) as monitor:
            first, last = settings.profile_steps or (0, 0)
            unread = collections.deque[tuple[Metrics, data.Rows]]()
            for number in range(len(history) + 1, steps + 1):
                if number == first:
                    monitor.start_profile()
                batch = batches[number - 1]
                metrics = trainer.step(batch, held.take((number - 1) * size, size) if held else None)
                metrics["learning_rate"] = trainer.schedule(number - 1)
                is_measured = number % settings.eval_every == 0 or number == steps
                if is_measured and dev_rows:
                    metrics["dev_perplexity"] = trainer.perplexity(dev_rows)
                is_last = must_stop()
                is_saved = is_last or is_measured or number % settings.checkpoint_every == 0
                # Metrics are read one step late where they can be, so that the device stays busy.
                unread.append((metrics, batch))
                while len(unread) > (0 if is_saved or number == last else 1):
                    metrics, batch = unread.popleft()
                    history.append(_checked(len(history) + 1, metrics))
                    monitor.step_done(data.lengths(batch))
                if number == last:
                    monitor.stop_profile()
                if is_saved:
                    checkpoints.save(manager, trainer.state, history)
                if is_last:
                    break
        if len(history) == steps and (best := checkpoints.best_step(history)) != steps:
            trainer.state, _ = checkpoints.restore(manager, best, trainer.state)
    return dataclasses.replace(model, params=trainer.merged_params(), trigger=None)


def _checked(number: int, metrics: Metrics) -> dict[str, Any]:
    values = {name: np.asarray(value).item() for name, value in sorted(metrics.items())}
    for name, value in values.items():
        if not math.isfinite(value):
            raise UserError(
                f"finetuning diverged: {name} is {value} at step {number}. "
                "Earlier checkpoints are intact; lower finetune.learning_rate"
            )
    return {"step": number, **values}
