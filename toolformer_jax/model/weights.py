"""Parameters to and from safetensors files under the names that transformers gives them."""

import collections
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util
from jax.typing import DTypeLike

from toolformer_jax.errors import UserError
from toolformer_jax.model.architecture import Architecture
from toolformer_jax.model.decoder import Decoder, Params, abstract_params

FILES = "model*.safetensors"

_HEAD = {"head": "lm_head.weight", "head_bias": "lm_head.bias"}
_GPT = {"embedding": "wte.weight", "final_norm": "ln_f", "blocks": "h", "norm": "ln_1"}
_PREFIX = {"gpt2": "transformer.", "gptj": "transformer.", "llama": "model."}
_NAMES = {
    "gpt2": {
        **_GPT,
        "positions": "wpe.weight",
        "query": "attn.c_attn",
        "key": "attn.c_attn",
        "value": "attn.c_attn",
        "output": "attn.c_proj",
        "mlp_norm": "ln_2",
        "up": "mlp.c_fc",
        "down": "mlp.c_proj",
    },
    "gptj": {
        **_GPT,
        "query": "attn.q_proj",
        "key": "attn.k_proj",
        "value": "attn.v_proj",
        "output": "attn.out_proj",
        "up": "mlp.fc_in",
        "down": "mlp.fc_out",
    },
    "llama": {
        "embedding": "embed_tokens.weight",
        "final_norm": "norm",
        "blocks": "layers",
        "norm": "input_layernorm",
        "query": "self_attn.q_proj",
        "key": "self_attn.k_proj",
        "value": "self_attn.v_proj",
        "output": "self_attn.o_proj",
        "mlp_norm": "post_attention_layernorm",
        "gate": "mlp.gate_proj",
        "up": "mlp.up_proj",
        "down": "mlp.down_proj",
    },
}
_FUSED = ("query", "key", "value")  # GPT-2 stores these as one tensor, in this order.
_VOCABULARY = ("embedding", *_HEAD)
_MEAN = ("head_mean",)


class _Stored(NamedTuple):
    """Where one of our parameters lies in the file."""

    name: str
    transposed: bool = False
    part: int = 0
    parts: int = 1


def _locate(family: str, path: tuple[str, ...]) -> _Stored:
    if path[0] in _HEAD:
        return _Stored(_HEAD[path[0]])
    names, prefix = _NAMES[family], _PREFIX[family]
    if not path[0].startswith("blocks_"):
        return _Stored(prefix + ".".join([names[path[0]], *path[1:]]))
    block, layer, leaf = path
    name = f"{prefix}{names['blocks']}.{block.removeprefix('blocks_')}.{names[layer]}.{leaf}"
    if family == "gpt2" and layer in _FUSED:
        return _Stored(name, transposed=True, part=_FUSED.index(layer), parts=len(_FUSED))
    return _Stored(name, transposed=family == "gpt2")


def weight_files(folder: Path) -> list[Path]:
    files = sorted(folder.glob(FILES))
    if not files:
        raise UserError(f"{folder} has no model.safetensors; weights in other formats are not read")
    return files


def read_params(folder: Path, decoder: Decoder, dtype: DTypeLike) -> Params:
    """Reads tensor by tensor into shards, so that no device holds the whole model."""
    arch, params = decoder.arch, {}
    abstract = traverse_util.flatten_dict(abstract_params(decoder, dtype))

    def place(path: tuple[str, ...], x: np.ndarray) -> None:
        like = abstract[path]
        x = x.astype(like.dtype, copy=False)
        if path[0] in _VOCABULARY:
            x = np.pad(x, [(0, arch.padded_vocab_size - arch.vocab_size)] + [(0, 0)] * (x.ndim - 1))
        if x.shape != like.shape:
            raise UserError(f"{folder}: {'.'.join(path)} does not have the shape that config.json implies")
        params[path] = jax.make_array_from_callback(x.shape, like.sharding, x.__getitem__)

    with _open_tensors(folder, _PREFIX[arch.family]) as read:
        for path in sorted(abstract.keys() - {_MEAN}):
            stored = _locate(arch.family, path)
            x = read(stored.name)
            x = np.array_split(x.T if stored.transposed else x, stored.parts)[stored.part]
            if path == _head(arch):
                is_rounded = decoder.dtype == jnp.bfloat16 and x.dtype != jnp.bfloat16
                mean = x.mean(0, dtype=np.float32) if is_rounded else np.zeros(x.shape[1], np.float32)
                place(_MEAN, mean)
                x = x - mean
            place(path, x)
    return traverse_util.unflatten_dict(params)


@contextlib.contextmanager
def _open_tensors(folder: Path, prefix: str) -> Iterator[Callable[[str], np.ndarray]]:
    """A function from names to tensors. Older files leave the prefix out of the names."""
    with contextlib.ExitStack() as stack:
        index: dict[str, tuple[safetensors.safe_open, str]] = {}
        for path in weight_files(folder):
            try:
                file = stack.enter_context(safetensors.safe_open(path, "numpy"))
            except safetensors.SafetensorError as error:
                raise UserError(f"{path} is damaged: {error}") from None
            index |= {name.removeprefix(prefix): (file, name) for name in file.offset_keys()}

        def read(name: str) -> np.ndarray:
            if name.removeprefix(prefix) not in index:
                raise UserError(f"the weights in {folder} lack {name}")
            file, stored = index[name.removeprefix(prefix)]
            return file.get_tensor(stored)

        yield read


def _head(arch: Architecture) -> tuple[str, ...]:
    return ("embedding",) if arch.tied_head else ("head",)


def to_transformers(arch: Architecture, params: Params) -> dict[str, np.ndarray]:
    """The tensors as transformers names and shapes them."""
    flat, parts = traverse_util.flatten_dict(params), collections.defaultdict(list)
    for stored, path in sorted((_locate(arch.family, path), path) for path in flat.keys() - {_MEAN}):
        x = np.asarray(flat[path])[: arch.vocab_size if path[0] in _VOCABULARY else None]
        if path == _head(arch):
            x = x + np.asarray(flat[_MEAN])
        parts[stored.name].append(x.T if stored.transposed else x)
    return {name: np.ascontiguousarray(np.concatenate(xs, axis=-1)) for name, xs in parts.items()}


def write_params(folder: Path, arch: Architecture, params: Params) -> None:
    safetensors.numpy.save_file(to_transformers(arch, params), folder / "model.safetensors", {"format": "pt"})
