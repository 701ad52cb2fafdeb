"""The training loop. It resumes from the latest checkpoint, and ends on the best."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from toolformer_jax.data import files, progress
from toolformer_jax.data.run_folder import Document, RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.finetune import checkpoints, data, step
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.decoder import Decoder, Params
from toolformer_jax.model.loading import Model


def micro_batch_size(decoder: Decoder, settings: FinetuneSettings) -> int:
    fitting = sharding.row_shards(decoder.mesh) * max(
        1, runtime.sizes().packed_tokens // settings.sequence_length
    )
    return settings.micro_batch_size or max(n for n in range(1, fitting + 1) if settings.batch_size % n == 0)


def finetune(
    model: Model, documents: Iterable[Document], settings: FinetuneSettings, seed: int, run: RunFolder
) -> Model:
    """Trains on the documents with their calls in. The parameters of `model` are consumed."""
    length, decoder = settings.sequence_length, model.decoder.clone(remat=settings.remat)
    sequences = [data.tokenize(model.tokenizer, document) for document in documents]
    rows, dev_rows = (data.pack(part, length) for part in data.split(sequences, settings.dev_documents, seed))
    steps = settings.max_steps
    if settings.epochs:
        steps = min(steps, math.ceil(settings.epochs * len(rows) / settings.batch_size))
    batches = data.training_batches(rows, settings.batch_size, length, seed)
    micro = micro_batch_size(decoder, settings)
    optimizer, schedule = step.make_optimizer(settings, steps), step.make_schedule(settings, steps)
    state, history = step.initial_state(optimizer, model.params), checkpoints.History()
    train_step = step.make_step(decoder, optimizer, state)

    with checkpoints.open_checkpoints(run / "checkpoints") as manager:
        if (latest := manager.latest_step()) is not None:
            state, history = checkpoints.restore(manager, latest, state)
        files.write_stored_lines(run / "metrics.jsonl", history)  # Drops what a killed run logged after that.
        with (
            (run / "metrics.jsonl").open("a", buffering=1) as log,
            progress.bar("finetune", steps, "step", len(history)) as bar,
        ):

            def record(metrics: dict[str, Any]) -> None:
                history.append(_checked(len(history) + 1, metrics))
                log.write(files.to_line(files.versioned(history[-1])))
                bar.set_postfix(loss=f"{history[-1]['loss']:.3f}", refresh=False)
                bar.update()

            unread = None  # Metrics are read one step late, so that the device stays busy.
            for done in range(len(history), steps):
                state, metrics = train_step(state, data.micro_batches(batches[done], micro))
                if unread:
                    record(unread)
                unread = metrics | {"learning_rate": schedule(done)}
                is_measured = (done + 1) % settings.eval_every == 0 or done + 1 == steps
                if is_measured and dev_rows:
                    unread["dev_perplexity"] = _perplexity(decoder, state.params, dev_rows, micro, length)
                if is_measured or (done + 1) % settings.checkpoint_every == 0:
                    record(unread)
                    unread = None
                    checkpoints.save(manager, state, history)
        if (best := checkpoints.best_step(history)) != steps:
            state, _ = checkpoints.restore(manager, best, state)
    return dataclasses.replace(model, params=state.params)


def _checked(number: int, metrics: dict[str, Any]) -> dict[str, Any]:
    values = {name: np.asarray(value).item() for name, value in sorted(metrics.items())}
    for name, value in values.items():
        if not math.isfinite(value):
            raise UserError(
                f"finetuning diverged: {name} is {value} at step {number}. "
                "Earlier checkpoints are intact; lower finetune.learning_rate"
            )
    return {"step": number, **values}


def _perplexity(
    decoder: Decoder, params: Params, rows: Sequence[Sequence[np.ndarray]], size: int, length: int
) -> jax.Array:
    total = sum(step.summed_loss(decoder, params, batch) for batch in data.dev_batches(rows, size, length))
    return jax.numpy.exp(total / sum(len(piece) - 1 for row in rows for piece in row))
