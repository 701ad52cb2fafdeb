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
from toolformer_jax.model import loading
from toolformer_jax.model.backends import cpu
from toolformer_jax.model.tokenizer import Tokenizer, load_tokenizer

WEIGHTS = torch.tensor([5, 4, 3, 2, 1]) / 15
CALL_TOKENS = 32

cpu.keep_freed_memory()
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def device(setup: Setup) -> str:
    """Returns PyTorch's name for the device."""
    return "cuda" if setup.gpu else "cpu"


def peak_device_bytes() -> int:
    """Returns the most memory that this process has used on the GPU."""
    return torch.cuda.max_memory_allocated()


@functools.cache
def model(setup: Setup, dtype: str | None = None) -> transformers.PreTrainedModel:
    """Loads the model with SDPA wherever transformers has it, the fused form of GELU, and no dropout."""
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
    """Returns our tokenizer for the model."""
    return load_tokenizer(Path(setup.model), *loading.read_config(Path(setup.model))[1:])


def product(setup: Setup, shape: tuple[int, int, int]) -> Timed:
    """Times one matrix product."""
    m, k, n = shape
    a, b = (torch.randn(rows, k, dtype=getattr(torch, setup.dtype), device=device(setup)) for rows in (m, n))
    seconds = []
    for _ in range(20):
        start = time.perf_counter()
        (a @ b.T)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return Timed(None, statistics.median(seconds))


def padded(setup: Setup, sequences: Sequence[Sequence[int]], side: str = "right") -> torch.Tensor:
    """Returns the sequences as one tensor on the device."""
    tensors = [torch.tensor(sequence) for sequence in sequences]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_side=side).to(device(setup))


def prefixes(call: dict[str, Any]) -> dict[str, str]:
    """Returns the text that stands before the document for each of a call's three losses."""
    return syntax.Call(call["offset"], call["tool"], call["input"], call["result"]).prefixes()
