"""The training loop, which resumes from the latest checkpoint and ends on the best."""

import collections
import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import Any

import grain
import numpy as np

from toolformer_jax.data import model_files, storage
from toolformer_jax.data.run_folder import AnnotatedDocument, RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.finetune import checkpoints, data
from toolformer_jax.finetune.monitor import Monitor
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.finetune.trainer import Metrics, Trainer
from toolformer_jax.hosts import lifetime, team
from toolformer_jax.model.loading import Model, save_model

Documents = Iterable[AnnotatedDocument | np.ndarray]  # An array is a document that is tokenised already.


def train_and_save(
    load: Callable[[], Model], documents: Documents, settings: FinetuneSettings, seed: int, run: RunFolder
) -> None:
    """Trains the model that `load` gives and saves it in the run folder, unless a whole one is there."""
    hosts, target = team.everyone(), run / model_files.RUN_SUBFOLDER
    if hosts.once(lambda: model_files.is_whole(target)):
        return
    model = finetune(load(), documents, settings, seed, run)
    if hosts.is_coordinator:
        storage.remove(target)  # A kill or damage may have left part of it.
    save_model(model, target)
    hosts.wait()


def shuffled(rows: data.Rows, size: int, seed: int) -> grain.MapDataset:
    """Returns endless batches, reshuffled every epoch. A batch is a function of the seed and the step."""
    endless = grain.MapDataset.source(rows).shuffle(seed).repeat()
    return endless.batch(size, batch_fn=list)


def finetune(
    model: Model, documents: Documents, settings: FinetuneSettings, seed: int, run: RunFolder
) -> Model:
    """Trains on the documents with their calls in. The parameters of `model` are consumed."""
    sequences = [d if isinstance(d, np.ndarray) else data.tokenize(model.tokenizer, d) for d in documents]
    length = settings.sequence_length
    rows, dev_rows = (data.pack(part, length) for part in data.split(sequences, settings.dev_documents, seed))
    steps = settings.max_steps
    if settings.epochs:
        steps = min(steps, math.ceil(settings.epochs * len(rows) / settings.batch_size))
    batches = shuffled(rows, settings.batch_size, seed)
    trainer, history = Trainer(model, settings, steps, seed), checkpoints.History()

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
                metrics = trainer.step(batch) | {"learning_rate": trainer.schedule(number - 1)}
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
    return dataclasses.replace(model, params=trainer.merged_params())


def _checked(number: int, metrics: Metrics) -> dict[str, Any]:
    values = {name: np.asarray(value).item() for name, value in sorted(metrics.items())}
    for name, value in values.items():
        if not math.isfinite(value):
            raise UserError(
                f"finetuning diverged: {name} is {value} at step {number}. "
                "Earlier checkpoints are intact; lower finetune.learning_rate"
            )
    return {"step": number, **values}
