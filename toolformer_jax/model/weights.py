"""Converts parameters to and from the tensors of transformers, one at a time, to bound the memory."""

import collections
import concurrent.futures
import functools
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax.typing import DTypeLike

from toolformer_jax.errors import UserError
from toolformer_jax.model import sharding, tensor_files
from toolformer_jax.model.architecture import Architecture
from toolformer_jax.model.decoder import Decoder, Params, abstract_params
from toolformer_jax.model.settings import MeshSettings

Key = tuple[str, ...]  # A parameter's path in the tree.

_READERS = 4  # Tensors converted at once.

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


def _locate(family: str, path: Key) -> _Stored:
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


def _head(arch: Architecture) -> Key:
    return ("embedding",) if arch.tied_head else ("head",)


def _unpadded(arch: Architecture, path: Key, shape: tuple[int, ...]) -> tuple[int, ...]:
    return (arch.vocab_size, *shape[1:]) if path[0] in _VOCABULARY else shape


def count(arch: Architecture, with_vocabulary: bool = True) -> int:
    """Counts the parameters as transformers does, with or without the embedding and the head."""
    decoder = Decoder(arch, jnp.float32, sharding.abstract_mesh(MeshSettings(), 1))
    return sum(
        math.prod(_unpadded(arch, path, like.shape))
        for path, like in traverse_util.flatten_dict(abstract_params(decoder, jnp.float32)).items()
        if path != _MEAN and (with_vocabulary or path[0] not in _VOCABULARY)
    )


def _find_tensors(folder: Path, arch: Architecture) -> dict[str, tensor_files.Tensor]:
    """Returns the tensors by name, without the family's prefix, which older files leave out."""
    found = {
        name.removeprefix(_PREFIX[arch.family]): x for name, x in tensor_files.find_tensors(folder).items()
    }
    if arch.tied_head and _HEAD["head"] in found:  # A tied pair may be stored under either name.
        found.setdefault(_NAMES[arch.family]["embedding"], found[_HEAD["head"]])
    return found


def is_tied(folder: Path, arch: Architecture) -> bool:
    """Whether the head is the embedding. As in transformers, a different head in the files overrules the
    configuration: a merged adapter leaves one there."""
    found = _find_tensors(folder, arch)
    if not arch.tied_head or _HEAD["head"] not in found:
        return arch.tied_head
    head, embedding = found[_HEAD["head"]], found[_NAMES[arch.family]["embedding"]]
    return head == embedding or np.array_equal(head.map(), embedding.map())


def _mapper(folder: Path, arch: Architecture, abstract: dict[Key, jax.Array]) -> Callable[[Key], np.ndarray]:
    """Checks the files, and returns a function from a parameter's path to an unread view of its tensor."""
    prefix, tensors = _PREFIX[arch.family], _find_tensors(folder, arch)

    def mapped(path: Key) -> np.ndarray:
        stored = _locate(arch.family, path)
        if (tensor := tensors.get(stored.name.removeprefix(prefix))) is None:
            raise UserError(f"the weights in {folder} lack {stored.name} as a floating-point tensor")
        x = tensor.map().T if stored.transposed else tensor.map()
        rows, *columns = _unpadded(arch, path, abstract[path].shape)
        if x.shape != (stored.parts * rows, *columns):
            raise UserError(f"{folder}: {stored.name} does not have the shape that config.json implies")
        return x[stored.part * rows : (stored.part + 1) * rows]

    for path in sorted(abstract.keys() - {_MEAN}):
        mapped(path)
    return mapped


def read_params(folder: Path, decoder: Decoder, dtype: DTypeLike) -> Params:
    """Copies from the files only the slices that this host's devices hold, each straight to its device."""
    arch, abstract = decoder.arch, traverse_util.flatten_dict(abstract_params(decoder, dtype))
    mapped = _mapper(folder, arch, abstract)
    # The one tensor that every host reads in full.
    is_rounded = decoder.dtype == jnp.bfloat16 and mapped(_head(arch)).dtype != jnp.bfloat16
    mean_D = mapped(_head(arch)).mean(0, dtype=np.float32) if is_rounded else np.zeros(arch.width, np.float32)

    def read_slice(path: Key, index: tuple[slice, ...]) -> np.ndarray:
        like, x = abstract[path], (mean_D if path == _MEAN else mapped(path))[index]
        shard = np.zeros(like.sharding.shard_shape(like.shape), like.dtype)  # With the vocabulary's padding.
        if path == _head(arch) and is_rounded:
            np.subtract(x, mean_D[index[1]], out=shard[: len(x)], casting="unsafe")
        else:
            shard[: len(x)] = x
        return shard

    def read(path: Key) -> jax.Array:
        like = abstract[path]
        x = jax.make_array_from_callback(like.shape, like.sharding, functools.partial(read_slice, path))
        return x.block_until_ready()  # Or slices would pile up on the host, waiting for the transfer.

    with concurrent.futures.ThreadPoolExecutor(_READERS) as pool:
        return traverse_util.unflatten_dict(dict(zip(abstract, pool.map(read, abstract), strict=True)))


class Tensors(NamedTuple):
    """A model as transformers names and shapes it. Each tensor is made when it is read."""

    sizes: dict[str, int]  # In bytes.
    read: Callable[[str], np.ndarray]


def _tensors(arch: Architecture, like: dict[Key, jax.Array], get: Callable[[Key], np.ndarray]) -> Tensors:
    parts = collections.defaultdict(list)
    for stored, path in sorted((_locate(arch.family, path), path) for path in like.keys() - {_MEAN}):
        parts[stored.name].append(path)

    def size(paths: Iterable[Key]) -> int:
        return sum(math.prod(_unpadded(arch, p, like[p].shape)) * like[p].dtype.itemsize for p in paths)

    def read(name: str) -> np.ndarray:
        paths = parts[name]
        x = get(paths[0]) if len(paths) == 1 else np.concatenate([get(path) for path in paths])
        return np.ascontiguousarray(
            x.T if _locate(arch.family, paths[0]).transposed else x, like[paths[0]].dtype
        )

    return Tensors({name: size(paths) for name, paths in parts.items()}, read)


def of_params(arch: Architecture, params: Params) -> Tensors:
    """Returns the tensors of parameters. If those span hosts, every host must read them all, in order."""
    flat = traverse_util.flatten_dict(params)

    def get(path: Key) -> np.ndarray:
        x = _to_host(flat[path])[: arch.vocab_size if path[0] in _VOCABULARY else None]
        return x + _to_host(flat[_MEAN]) if path == _head(arch) else x

    return _tensors(arch, flat, get)


def of_files(folder: Path, decoder: Decoder) -> Tensors:
    """Returns the tensors of a folder, in float32."""
    abstract = traverse_util.flatten_dict(abstract_params(decoder, jnp.float32))
    return _tensors(decoder.arch, abstract, _mapper(folder, decoder.arch, abstract))


def _to_host(x: jax.Array) -> np.ndarray:
    # An array keeps its host copy for as long as it lives, so a short-lived one is fetched.
    return sharding.fetch(jax.device_put(x, may_alias=False) if x.is_fully_addressable else x)
