"""The training loop. It resumes from the latest checkpoint, and ends on the best."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import grain
import numpy as np

from toolformer_jax.data import files, progress
from toolformer_jax.data.run_folder import Document, RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.finetune import checkpoints, data
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.finetune.trainer import Metrics, Trainer, make_schedule
from toolformer_jax.model.loading import Model


def shuffled(rows: data.Rows, size: int, seed: int) -> grain.MapDataset:
    """Endless, and reshuffled every epoch. A batch is a function of the seed and the step."""
    endless = grain.MapDataset.source(rows).shuffle(seed).repeat()
    return endless.batch(size, batch_fn=list)


def finetune(
    model: Model, documents: Iterable[Document], settings: FinetuneSettings, seed: int, run: RunFolder
) -> Model:
    """Trains on the documents with their calls in. The parameters of `model` are consumed."""
    length = settings.sequence_length
    sequences = [data.tokenize(model.tokenizer, document) for document in documents]
    rows, dev_rows = (data.pack(part, length) for part in data.split(sequences, settings.dev_documents, seed))
    steps = settings.max_steps
    if settings.epochs:
        steps = min(steps, math.ceil(settings.epochs * len(rows) / settings.batch_size))
    batches = shuffled(rows, settings.batch_size, seed)
    trainer, schedule = Trainer(model, settings, steps, seed), make_schedule(settings, steps)
    history: checkpoints.History = []

    with checkpoints.open_checkpoints(run / "checkpoints") as manager:
        if (latest := manager.latest_step()) is not None:
            trainer.state, history = checkpoints.restore(manager, latest, trainer.state)
        files.write_stored_lines(run / "metrics.jsonl", history)  # Drops what a killed run logged after that.
        with (
            (run / "metrics.jsonl").open("a", buffering=1) as log,
            progress.bar("finetune", steps, "step", len(history)) as bar,
        ):

            def record(metrics: Metrics) -> None:
                history.append(_checked(len(history) + 1, metrics))
                log.write(files.to_line(files.versioned(history[-1])))
                bar.set_postfix(loss=f"{history[-1]['loss']:.3f}", refresh=False)
                bar.update()

            unread = None  # Metrics are read one step late, so that the device stays busy.
            for done in range(len(history), steps):
                metrics = trainer.step(batches[done])
                if unread:
                    record(unread)
                unread = metrics | {"learning_rate": schedule(done)}
                is_measured = (done + 1) % settings.eval_every == 0 or done + 1 == steps
                if is_measured and dev_rows:
                    unread["dev_perplexity"] = trainer.perplexity(dev_rows)
                if is_measured or (done + 1) % settings.checkpoint_every == 0:
                    record(unread)
                    unread = None
                    checkpoints.save(manager, trainer.state, history)
        if (best := checkpoints.best_step(history)) != steps:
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
