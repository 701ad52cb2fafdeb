"""Checkpoints: the latest, to resume from, and the best on the development set."""

from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers as policies

from toolformer_jax.data import files
from toolformer_jax.finetune.trainer import State

History = list[dict[str, Any]]  # The metrics of every step so far.


def best_step(history: History) -> int:
    """The step with the lowest development perplexity. Among equals, or with no development set, the last."""
    measured = [entry for entry in reversed(history) if "dev_perplexity" in entry]
    return (
        min(measured, key=lambda entry: entry["dev_perplexity"])["step"] if measured else history[-1]["step"]
    )


def open_checkpoints(folder: Path) -> ocp.CheckpointManager:
    best = policies.BestN(
        get_metric_fn=lambda metrics: metrics["dev_perplexity"],
        reverse=True,
        n=1,
        keep_checkpoints_without_metrics=False,
    )
    options = ocp.CheckpointManagerOptions(
        best_fn=lambda metrics: metrics["dev_perplexity"],
        best_mode="min",
        preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(1), best]),
        cleanup_tmp_directories=True,
    )
    # Weights hardly compress, and trying takes several times as long as writing them.
    handlers = {
        "state": ocp.PyTreeCheckpointHandler(use_compression=False),
        "history": ocp.JsonCheckpointHandler(),
    }
    return ocp.CheckpointManager(folder.resolve(), options=options, item_handlers=handlers)


def save(manager: ocp.CheckpointManager, state: State, history: History) -> None:
    """Returns once the state is copied; the writing goes on in the background."""
    last = history[-1]
    items = ocp.args.Composite(
        state=ocp.args.PyTreeSave(state), history=ocp.args.JsonSave(files.versioned({"history": history}))
    )
    metrics = {"dev_perplexity": last["dev_perplexity"]} if "dev_perplexity" in last else None
    manager.save(last["step"], args=items, metrics=metrics, force=True)


def restore(manager: ocp.CheckpointManager, step: int, state: State) -> tuple[State, History]:
    """Replaces `state`, which is freed first. The mesh need not be the one that saved."""
    manager.wait_until_finished()
    like = jax.tree.map(ocp.utils.to_shape_dtype_struct, state)
    for x in jax.tree.leaves(state):
        x.delete()
    arrays = ocp.args.PyTreeRestore(like, restore_args=ocp.checkpoint_utils.construct_restore_args(like))
    restored = manager.restore(step, args=ocp.args.Composite(state=arrays, history=ocp.args.JsonRestore()))
    return restored["state"], files.check_version(restored["history"], f"{manager.directory}/{step}")[
        "history"
    ]
