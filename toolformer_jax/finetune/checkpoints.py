"""Checkpoints: the latest two, to resume from, and the best on the development set."""

import asyncio
import contextlib
import gc
import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers as policies

from toolformer_jax.data import files
from toolformer_jax.errors import UserError
from toolformer_jax.finetune.trainer import TrainState

History = list[dict[str, Any]]  # The metrics of every step so far.

_UNSAVED = "could not be written; earlier checkpoints are intact"


def best_step(history: History) -> int:
    """Returns the step with the lowest development perplexity: among equals, or with none, the last."""
    measured = [entry for entry in reversed(history) if "dev_perplexity" in entry]
    return (
        min(measured, key=lambda entry: entry["dev_perplexity"])["step"] if measured else history[-1]["step"]
    )


@contextlib.contextmanager
def open_checkpoints(folder: Path) -> Iterator[ocp.CheckpointManager]:
    """Opens a folder of checkpoints, and at the end waits for those that are being written."""
    best = policies.BestN(
        get_metric_fn=lambda metrics: metrics["dev_perplexity"],
        reverse=True,
        n=1,
        keep_checkpoints_without_metrics=False,
    )
    options = ocp.CheckpointManagerOptions(
        best_fn=lambda metrics: metrics["dev_perplexity"],
        best_mode="min",
        preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(2), best]),
        cleanup_tmp_directories=True,
    )
    # Weights hardly compress, and trying takes several times as long as writing them.
    handlers = {
        "state": ocp.PyTreeCheckpointHandler(use_compression=False),
        "history": ocp.JsonCheckpointHandler(),
    }
    folder = folder if files.is_url(folder) else folder.resolve()
    with _failed_writes_unlogged():
        with _explained(folder, "cannot be read; if its newest checkpoint is damaged, remove that one"):
            manager = ocp.CheckpointManager(folder, options=options, item_handlers=handlers)
        try:
            yield manager
        finally:
            with _explained(folder, _UNSAVED):
                manager.close()


def save(manager: ocp.CheckpointManager, state: TrainState, history: History) -> None:
    """Returns once the state is copied; the writing goes on in the background."""
    last, record = history[-1], files.versioned({"history": history, "checksum": int(_checksum(state))})
    items = ocp.args.Composite(state=ocp.args.PyTreeSave(state), history=ocp.args.JsonSave(record))
    metrics = {"dev_perplexity": last["dev_perplexity"]} if "dev_perplexity" in last else None
    with _explained(manager.directory, _UNSAVED):
        manager.save(last["step"], args=items, metrics=metrics, force=True)


def restore(manager: ocp.CheckpointManager, step: int, state: TrainState) -> tuple[TrainState, History]:
    """Replaces `state`, which is freed first. The mesh and the hosts need not be those that saved."""
    with _explained(manager.directory, _UNSAVED):
        manager.wait_until_finished()
    like = jax.tree.map(ocp.utils.to_shape_dtype_struct, state)
    for x in jax.tree.leaves(state):
        x.delete()
    arrays = ocp.args.PyTreeRestore(like, restore_args=ocp.checkpoint_utils.construct_restore_args(like))
    # It is not removed here: a store that is out of reach for a moment gives the same errors.
    folder, earlier = manager.directory / str(step), [s for s in manager.all_steps() if s < step]
    remedy = f"remove it, and the same command goes on from step {max(earlier, default=0)}"
    with _explained(folder, f"cannot be read. If it is damaged, {remedy}"):
        restored = manager.restore(
            step, args=ocp.args.Composite(state=arrays, history=ocp.args.JsonRestore())
        )
    record = files.check_version(restored["history"], str(folder))
    if record["checksum"] != _checksum(restored["state"]).item():
        raise UserError(f"{folder} is damaged, as its checksum shows; {remedy}")
    return restored["state"], record["history"]


@jax.jit
def _checksum(state: TrainState) -> jax.Array:
    """Returns a sum that is the same on every mesh, since integers add up in any order."""
    return jnp.stack(
        [jax.lax.bitcast_convert_type(x, jnp.uint32).sum() for x in jax.tree.leaves(state)]
    ).sum()


@contextlib.contextmanager
def _failed_writes_unlogged() -> Iterator[None]:
    """Hides the tracebacks that Orbax and TensorStore print for a failed write, which is also raised."""

    def is_shown(record: logging.LogRecord) -> bool:
        return "orbax" not in record.pathname and "orbax" not in record.getMessage()

    loggers, usual = [logging.getLogger(name) for name in ("absl", "asyncio")], sys.unraisablehook
    sys.unraisablehook = lambda fault: (
        None if "Event loop is closed" in str(fault.exc_value) else usual(fault)
    )
    for logger in loggers:
        logger.addFilter(is_shown)
    try:
        yield
    except UserError:
        # Each array's futures have failed too, and would say so whenever they are collected.
        for future in (each for each in gc.get_objects() if issubclass(type(each), asyncio.Future)):
            if future.done() and not future.cancelled() and re.search("orbax|OCDBT", repr(future)):
                future.exception()
        raise
    finally:
        sys.unraisablehook = usual
        for logger in loggers:
            logger.removeFilter(is_shown)


@contextlib.contextmanager
def _explained(folder: object, fault: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Orbax and TensorStore raise many kinds.
        # TensorStore's cause comes last, after a chain of files and before its own source lines.
        reason = str(error.__cause__ or error).partition(" [")[0].rpartition('": ')[2]
        raise UserError(f"{folder} {fault} ({reason[:200]})") from error
