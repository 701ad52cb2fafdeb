"""A plan as text, for the terminal."""

import textwrap

from toolformer_jax.plan import stages
from toolformer_jax.plan.layout import Layout
from toolformer_jax.plan.planner import USABLE, Estimate, Plan
from toolformer_jax.report import text

_PARTS = ("weights", "gradients", "optimiser", "keys and values", "working copies", "activations")
_GPU_DEFAULT = 0.75  # The share of a card that JAX takes unless told otherwise.


def describe_plan(plan: Plan) -> str:
    """Describes a plan as `toolformer plan` prints it.

    Args:
        plan: What `make_plan` returned.

    Returns:
        Whether the recipe fits, each stage's memory and hours, a better mesh if any, and the assumptions.
    """
    hardware, given, suggested = plan.hardware, plan.given, plan.suggested
    memory = hardware.accelerator.memory
    sections = [
        f"{given.recipe.model.name} on {hardware.name}: {_count(hardware.devices, 'device')} on "
        f"{_count(hardware.hosts, 'host')}. Each device has {memory / 1e9:.1f} GB, "
        f"of which a run may take {USABLE * memory / 1e9:.1f}.",
        f"The recipe {'fits' if given.fits else 'does not fit'}.\n{_estimate(given)}",
    ]
    if suggested is None:
        sections.append(
            "No mesh fits. Take more devices, or see what finetune.optimizer=adafactor, "
            "finetune.lora_rank=16 or fewer annotate.call_tokens would save."
        )
    elif suggested is given:
        sections.append("No other mesh should be much quicker.")
    else:
        sections.append(f"Suggested: {' '.join(plan.overrides)}\n{_estimate(suggested)}")
    if suggested and not hardware.accelerator.is_tpu and suggested.peak > USABLE * _GPU_DEFAULT * memory:
        sections.append("Set XLA_PYTHON_CLIENT_MEM_FRACTION=0.92: by default JAX takes 75% of a card.")
    return "\n\n".join([*sections, _assumptions(plan)])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _mesh(layout: Layout) -> str:
    return " x ".join(f"{axis} {size}" for axis, size in layout.decoder.mesh.shape.items())


def _estimate(estimate: Estimate) -> str:
    found = estimate.stages.values()
    table = [
        ["GB on a device", *estimate.stages],
        *(
            [part, *(f"{s.memory[part] / 1e9:.1f}" if part in s.memory else "" for s in found)]
            for part in _PARTS
        ),
        ["total", *(f"{sum(stage.memory.values()) / 1e9:.1f}" for stage in found)],
        ["hours", *(f"{stage.hours:,.{2 if stage.hours < 1 else 1}f}" for stage in found)],
    ]
    replicas = f"{_count(estimate.replicas, 'replica')} of {_mesh(estimate.replica)}"
    rows = _count(stages.micro_batch(estimate.training, estimate.recipe), "row")
    training = f"{_mesh(estimate.training)}, {rows} at once"
    work = (
        f"{name}: {stage.work}, on {training if name == 'finetune' else replicas}"
        for name, stage in estimate.stages.items()
    )
    return textwrap.indent("\n".join([text.table(table), *work]), "  ")


def _assumptions(plan: Plan) -> str:
    assumed, recipe = plan.assumptions, plan.given.recipe
    selecting = "".join(
        f"; {name} selects {share:.0%}"
        for name, share in stages.SELECTED.items()
        if name in recipe.tools and recipe.tools[name].heuristics
    )
    lines = [
        "These are estimates, which have not been checked on an accelerator. They assume:",
        f"{assumed.documents_of(recipe):,} documents of {assumed.document_tokens:,} tokens{selecting}",
        f"{assumed.scored:.0%} of the k x m samples of each window are scored, "
        f"as calls of {stages.CALL_TOKENS} tokens",
        "no screen, and no tool that reaches its max_documents: either makes annotation quicker",
        f"{assumed.efficiency:.0%} of {plan.hardware.accelerator.peak_flops / 1e12:,.0f} TFLOP/s a device, "
        "and no overlap with the traffic between devices",
        f"up to {stages.PROBLEMS:,} prompts of {stages.PROBLEM_TOKENS} tokens in each task",
        "tools that keep up with the calls",
        "no time for reading the corpus, loading, compiling, checkpoints or pre-emption",
    ]
    if plan.hardware.devices > 1 and not plan.hardware.accelerator.is_tpu:
        lines.append(
            "one process a GPU, as under launch/slurm.sh, and links as fast between hosts as within them"
        )
    return "\n  ".join(lines)
