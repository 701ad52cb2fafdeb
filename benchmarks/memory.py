"""`toolformer plan`'s memory figures beside the compiler's, for each step. Nothing is allocated.

    python -m benchmarks.memory --config gptj_v5e_32 --accelerator v5e-32 [key.sub=value ...]

Where the accelerator is not there, CPU devices stand in for it, and the compiler is the CPU's.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import jax

import toolformer_jax as api
from benchmarks import steps
from toolformer_jax.cli import options
from toolformer_jax.finetune import trainer
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.model import accelerators, runtime, sharding
from toolformer_jax.plan import memory
from toolformer_jax.plan.layout import Layout

_SCRATCH = ("working copies", "activations")


class Bytes(NamedTuple):
    held: float
    scratch: float


def planned(parts: memory.Parts) -> Bytes:
    """Splits the plan's parts into what is held and what is scratch."""
    scratch = sum(parts[name] for name in _SCRATCH)
    return Bytes(sum(parts.values()) - scratch, scratch)


def compiled(step: steps.Step) -> Bytes:
    """Returns the compiler's figures for a step."""
    found = (
        step.jitted.lower(*step.arguments)
        .compile(runtime.compiler_options(jax.default_backend(), "train"))
        .memory_analysis()
    )
    new_outputs = found.output_size_in_bytes - found.alias_size_in_bytes
    return Bytes(found.argument_size_in_bytes, found.temp_size_in_bytes + new_outputs)


def of_training(layout: Layout, settings: FinetuneSettings) -> tuple[Bytes, Bytes]:
    """Returns the planned and the compiled memory of finetuning."""
    rows = trainer.micro_batch_size(settings, layout.row_shards, layout.sizes.packed_tokens)
    accumulate, update = map(compiled, steps.training_steps(layout.decoder, settings, rows))
    parts = memory.of_training(layout, settings, rows)
    # The optimiser's step takes all that is trained; a micro-batch's also takes what is frozen.
    frozen = accumulate.held - 2 * parts["gradients"]
    return planned(parts), Bytes(update.held + frozen, max(accumulate.scratch, update.scratch))


def of_inference(layout: Layout) -> Iterator[tuple[str, Bytes, Bytes]]:
    """Yields each kind of inference, with its planned and its compiled memory."""
    decoder, sizes, length, pool = layout.decoder, layout.sizes, 256, 8192

    def with_head(step: steps.Step, tokens: int) -> Bytes:
        """The vocabulary has a step of its own, whose hidden states are an argument that does not stay."""
        layers, head = compiled(step), compiled(steps.loss_step(decoder, tokens))
        hidden = tokens * layout.arch.width * 4
        return Bytes(layers.held + head.held - hidden, max(layers.scratch, head.scratch + hidden))

    scoring = steps.scoring_step(decoder, layout.row_shards * sizes.packed_tokens // length, length)
    yield (
        "scoring",
        planned(memory.of_scoring(layout, sizes.packed_tokens, length)),
        with_head(scoring, sizes.head_tokens),
    )
    width = sizes.sampled_tokens
    sampling = steps.sampling_step(decoder, width, pool)
    yield "sampling", planned(memory.of_stepping(layout, width, pool, pool)), with_head(sampling, width)
    decoding = steps.decoding_step(decoder, layout.row_shards * 64, length)
    yield "decoding", planned(memory.of_stepping(layout, 64, length, 64 * length)), compiled(decoding)


def main() -> None:
    parser = options.Parser(description=__doc__)
    options.recipe(parser)
    parser.add_argument("--accelerator", required=True)
    arguments = parser.parse_args()
    recipe = api.load_recipe(arguments.config, arguments.overrides)
    jax.config.update("jax_num_cpu_devices", accelerators.find_slice(arguments.accelerator).devices)
    estimate = api.make_plan(recipe, arguments.accelerator).given
    rows = [("finetuning", *of_training(on_devices(estimate.training), recipe.finetune))]
    print(
        f"| GB, {jax.default_backend()} | Held, planned | Compiled | Scratch, planned | Compiled |",
        "|---" * 5 + "|",
        sep="\n",
    )
    for name, plan, found in [*rows, *of_inference(on_devices(estimate.replica))]:
        figures = (f"{size / 1e9:.2f}" for size in (plan.held, found.held, plan.scratch, found.scratch))
        print(f"| {name} | {' | '.join(figures)} |")


def on_devices(layout: Layout) -> Layout:
    """Puts a layout on devices. A CPU compiles a GPU's program, which is a TPU's but for attention."""
    mesh = sharding.make_mesh(api.MeshSettings(**layout.decoder.mesh.shape))
    platform = "tpu" if jax.default_backend() == "tpu" else "gpu"
    return Layout(dataclasses.replace(layout.decoder, mesh=mesh, platform=platform), layout.accelerator)


if __name__ == "__main__":
    main()
