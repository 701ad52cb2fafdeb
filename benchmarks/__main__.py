"""Runs each row beside its baselines, and prints a Markdown table."""

import argparse
import contextlib
import tempfile
import traceback
from pathlib import Path

from benchmarks import commands, rows, workloads
from benchmarks.bench import HEADER, Bench

# Rows with the same model stand together, so that it is loaded once.
GROUPS = {
    "filter": rows.filtering,
    "evaluate": rows.evaluation,
    "guided": rows.guided,
    "prose": rows.prose,
    "conversation": rows.conversation,
    "cold": commands.cold_start,
    "serve": commands.serving,
    "quickstart": commands.quickstart,
    "finetune": rows.finetuning,
}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, shapes = parser.add_argument, ", ".join(workloads.SHAPES)
    add("--only", nargs="+", choices=list(GROUPS), default=list(GROUPS), help="the rows to run")
    add("--against", type=lambda path: Path(path).resolve(), help="a checkout of an earlier commit")
    add("--scale", type=float, default=1, help="multiplies the amount of work")
    add("--rounds", type=int, default=2, help="of the short rows; each side's fastest counts")
    add("--model", default="openai-community/gpt2", help=f"any model, or with random weights: {shapes}")
    add("--trained", help="another model to finetune, where --model is too large")
    add("--chat-model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="for prose, chat and serve")
    add("--cold-model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="for the first answer")
    add("--dtype", default="auto", choices=["auto", "bfloat16", "float32"], help="of the products")
    add("--lengths", nargs="+", type=int, default=[32, 256, 900], help="of the documents to finetune on")
    add("--gguf-converter", type=Path, help="llama.cpp's convert_hf_to_gguf.py, needed once for a model")
    add("--no-compile", action="store_true", help="do not try torch.compile for the careful filter")
    return parser.parse_args()


def main() -> None:
    """Prints each row as soon as it is done. One that fails does not stop the rest."""
    arguments, failed = _arguments(), []
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.closing(Bench(arguments, Path(scratch))) as bench,
    ):
        print(f"{bench.device.kind}, {bench.device.dtype}.\n\n{HEADER}", flush=True)
        for name in (name for name in GROUPS if name in arguments.only):
            try:
                for line in GROUPS[name](bench):
                    print(line, flush=True)
            except Exception:
                traceback.print_exc()
                failed.append(name)
                bench.close()
    if failed:
        raise SystemExit(f"these rows failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
