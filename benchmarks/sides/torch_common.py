"""What both baselines share. They get our allocator settings and tokenizer, so that neither is the gain."""

import functools
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.harness import Setup, Timed
from toolformer_jax import calls as syntax
from toolformer_jax.annotate import proposals
from toolformer_jax.model import loading
from toolformer_jax.model.backends import cpu
from toolformer_jax.model.tokenizer import Tokenizer, load_tokenizer
from toolformer_jax.tools.calculator import CALCULATOR

WEIGHTS = torch.tensor([5, 4, 3, 2, 1]) / 15
CALL_TOKENS = 32

cpu.keep_freed_memory()
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def device(setup: Setup) -> str:
    return "cuda" if setup.gpu else "cpu"


def peak_device_bytes() -> int:
    return torch.cuda.max_memory_allocated()


@functools.cache
def model(setup: Setup, dtype: str | None = None) -> transformers.PreTrainedModel:
    """With SDPA wherever transformers has it, the fused form of GELU, and no dropout."""
    config = transformers.AutoConfig.from_pretrained(setup.model)
    if config.model_type != "llama":
        config.update(
            {"activation_function": "gelu_pytorch_tanh", "attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}
        )
    loaded = transformers.AutoModelForCausalLM.from_pretrained(
        setup.model, config=config, dtype=dtype or setup.dtype
    )
    return loaded.to(device(setup)).eval()


@functools.cache
def tokenizer(setup: Setup) -> Tokenizer:
    return load_tokenizer(Path(setup.model), *loading.read_config(Path(setup.model))[1:])


def product(setup: Setup, shape: tuple[int, int, int]) -> Timed:
    m, k, n = shape
    a, b = (torch.randn(rows, k, dtype=getattr(torch, setup.dtype), device=device(setup)) for rows in (m, n))
    seconds = []
    for _ in range(20):
        start = time.perf_counter()
        (a @ b.T)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return Timed(None, statistics.median(seconds))


def padded(setup: Setup, sequences: Sequence[Sequence[int]], side: str = "right") -> torch.Tensor:
    tensors = [torch.tensor(sequence) for sequence in sequences]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_side=side).to(device(setup))


def prefixes(call: dict[str, Any]) -> dict[str, str]:
    return syntax.Call(call["offset"], call["tool"], call["input"], call["result"]).prefixes()


def prompt(setup: Setup) -> list[int]:
    return [tokenizer(setup).bos, *tokenizer(setup).encode(proposals.few_shot_prompt(CALCULATOR)).ids]


def executed(setup: Setup, text: str, samples: Sequence[tuple[int, Sequence[int]]]) -> dict[str, Any]:
    """The record with the distinct calls that have a result, from samples and their token positions."""
    starts, calls = [0, *tokenizer(setup).encode(text).ends], {}
    for position, tokens in samples:
        tool, input = syntax.parse_request(tokenizer(setup).decode(tokens)) or ("", "")
        if tool == CALCULATOR.name and (result := CALCULATOR.function(input)):
            calls[position, input] = {
                "offset": starts[position],
                "tool": tool,
                "input": input,
                "result": result,
            }
    return {"text": text, "calls": list(calls.values())}
