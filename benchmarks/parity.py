"""Checks this machine's backend against transformers in float32, on random weights. It downloads nothing.

python -m benchmarks.parity [--model gptj-small]
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The reference shares the card.

import jax
import numpy as np
import torch
import transformers

import toolformer_jax as api
from benchmarks import workloads
from toolformer_jax.engine import decoding, scoring
from toolformer_jax.engine.step import Script
from toolformer_jax.engine.vocabulary import RankedToken
from toolformer_jax.finetune import data, examples
from toolformer_jax.finetune.loss import summed_loss
from toolformer_jax.model import weights
from toolformer_jax.report import text

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
# Of the relative error of each result. bfloat16 has eight bits.
TOLERANCE = {"float32": 1e-4, "bfloat16": 5e-2}

_LENGTH, _PREFIX, _DECODED = 256, 20, 4


def _error(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def _margins(tokens: list[int]) -> Script[list[float]]:
    """Forces the last tokens one by one, and returns the ranked token's margin after each."""
    margins = [(yield tokens[:-_DECODED]).margin]
    for token in tokens[-_DECODED:]:
        margins += [(yield [token]).margin]
    return margins


def errors(folder: Path) -> Iterator[tuple[str, dict[str, float]]]:
    """Yields each dtype, with the relative errors of scoring, of decoding and of training's gradients."""
    device, rng = "cuda" if torch.cuda.is_available() else "cpu", np.random.default_rng(0)
    reference = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32").to(device).eval()
    sequences = [[*range(_PREFIX), *rng.integers(500, size=n).tolist()] for n in rng.integers(5, 100, 12)]
    losses, logits = [], []
    for sequence in sequences:
        tokens = torch.tensor(sequence, device=device)
        predicted = reference(tokens[None]).logits[0]
        loss = torch.nn.functional.cross_entropy(predicted[:-1], tokens[1:], reduction="none")
        loss.sum().backward()
        losses.append(loss.detach().cpu().numpy())
        logits.append(predicted[-_DECODED - 1 :].detach().cpu().numpy())
    gradients = {name: x.grad.cpu().numpy().ravel() for name, x in reference.named_parameters()}

    for dtype in TOLERANCE:
        model = api.load_model(folder, dtype)
        scored = scoring.token_losses(model, [scoring.Query(s, range(1, len(s))) for s in sequences])
        decoded = sorted(decoding.decode(model, list(map(_margins, sequences)), RankedToken(0), 8))
        margins = np.array([x[:, 0] - x[:, 1 : model.tokenizer.size].max(-1) for x in logits])
        found = {
            "scoring": _error(np.concatenate(list(scored)), np.concatenate(losses)),
            "decoding": _error(np.array([each for _, each in decoded]), margins),
        }
        model, rows = (
            api.load_model(folder, dtype, param_dtype="float32"),
            data.pack([examples.next_tokens(np.array(each)) for each in sequences], _LENGTH),
        )
        gradient = jax.jit(jax.grad(summed_loss, 1), static_argnums=0)
        grads = gradient(model.decoder.for_training(), model.params, data.lay_out(rows, len(rows), _LENGTH))
        ours = np.concatenate([weights.of_params(model.arch, grads).read(name).ravel() for name in gradients])
        yield dtype, found | {"gradients": _error(ours, np.concatenate(list(gradients.values())))}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.parity", description=__doc__)
    parser.add_argument("--model", default="gptj-small", help="checked after the small GPT-2 and Llama")
    with tempfile.TemporaryDirectory() as scratch:
        large = workloads.find_or_make(parser.parse_args().model, Path(scratch))
        found = [
            (f.name, *each) for f in (FIXTURES / "gpt2", FIXTURES / "llama", large) for each in errors(f)
        ]
    rows = [[name, dtype, *(f"{error:.1e}" for error in each.values())] for name, dtype, each in found]
    print(text.table([[jax.devices()[0].device_kind, "dtype", *found[0][2]], *rows]))
    if not all(error < TOLERANCE[dtype] for _, dtype, each in found for error in each.values()):
        raise SystemExit(f"an error is past its tolerance: {TOLERANCE}")


if __name__ == "__main__":
    main()
