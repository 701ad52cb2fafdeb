"""Converts parameters to and from the tensors of transformers, one at a time, to bound the memory."""

import collections
import concurrent.futures
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax.typing import DTypeLike

from toolformer_jax.errors import UserError
from toolformer_jax.model import sharding, tensor_files
from toolformer_jax.model.architecture import Architecture
from toolformer_jax.model.decoder import Decoder, Params, abstract_params
from toolformer_jax.model.families import FAMILIES
from toolformer_jax.model.settings import MeshSettings

Key = tuple[str, ...]  # A parameter's path in the tree.

_READERS = 4  # Tensors converted at once.

_HEAD = {"head": "weight", "head_bias": "bias"}
_VOCABULARY = ("embedding", *_HEAD)
_MEAN = ("head_mean",)


class Stored(NamedTuple):
    """Where one of our parameters lies in the files. A fused tensor's rows are (groups, parts, the rest)."""

    name: str
    transposed: bool = False
    part: int = 0
    parts: int = 1
    groups: int = 1


def locate(arch: Architecture, path: Key) -> Stored:
    """Returns the tensor of transformers that holds a parameter."""
    layout = FAMILIES[arch.family].layout
    names = layout.names
    if path[0] in _HEAD:
        return Stored(f"{layout.head}.{_HEAD[path[0]]}")
    if not path[0].startswith("blocks_"):
        return Stored(layout.prefix + ".".join([names[path[0]], *path[1:]]))
    block, layer, leaf = path
    name = f"{layout.prefix}{names['blocks']}.{block.removeprefix('blocks_')}.{names[layer]}.{leaf}"
    fused = [each for each in names if names[each] == names[layer]]
    groups = arch.heads if layout.fused_by_head and len(fused) > 1 else 1
    return Stored(name, layout.transposed, fused.index(layer), len(fused), groups)


def fuse(parts: Sequence[np.ndarray], groups: int) -> np.ndarray:
    """Joins the rows of parameters that transformers stores as one tensor."""
    if len(parts) == 1:
        return parts[0]
    columns = parts[0].shape[1:]
    return np.stack([x.reshape(groups, -1, *columns) for x in parts], axis=1).reshape(-1, *columns)


def _head(arch: Architecture) -> Key:
    return ("embedding",) if arch.tied_head else ("head",)


def _unpadded(arch: Architecture, path: Key, shape: tuple[int, ...]) -> tuple[int, ...]:
    return (arch.vocab_size, *shape[1:]) if path[0] in _VOCABULARY else shape


def _shapes(arch: Architecture) -> dict[Key, Any]:
    decoder = Decoder(arch, jnp.float32, sharding.abstract_mesh(MeshSettings(), 1), "cpu")
    return traverse_util.flatten_dict(abstract_params(decoder, jnp.float32))


def count(arch: Architecture, with_vocabulary: bool = True) -> int:
    """Counts the parameters as transformers does, with or without the embedding and the head."""
    return sum(
        math.prod(_unpadded(arch, path, like.shape))
        for path, like in _shapes(arch).items()
        if path != _MEAN and (with_vocabulary or path[0] not in _VOCABULARY)
    )


def _finder(folder: Path, arch: Architecture) -> Callable[[Key], tensor_files.Tensor | None]:
    """Returns a function from a parameter's path to its tensor. Older files leave out the family's prefix."""
    prefix = FAMILIES[arch.family].layout.prefix
    tensors = {name.removeprefix(prefix): x for name, x in tensor_files.find_tensors(folder).items()}

    def find(path: Key) -> tensor_files.Tensor | None:
        tensor = tensors.get(locate(arch, path).name.removeprefix(prefix))
        if tensor is None and arch.tied_head and path == ("embedding",):
            return find(("head",))  # A tied pair may be stored under either name.
        return tensor

    return find


def is_tied(folder: Path, arch: Architecture) -> bool:
    """Whether the head is the embedding. As in transformers, a different head in the files overrules the
    configuration: a merged adapter leaves one there."""
    head, embedding = map(_finder(folder, arch), [("head",), ("embedding",)])
    if not arch.tied_head or head is None or embedding is None:
        return arch.tied_head
    return head == embedding or np.array_equal(head.map(), embedding.map())


def _mapper(folder: Path, arch: Architecture, abstract: dict[Key, jax.Array]) -> Callable[[Key], np.ndarray]:
    """Checks the files, and returns a function from a parameter's path to a view of its tensor."""
    find = _finder(folder, arch)

    def checked(path: Key) -> np.ndarray:
        stored = locate(arch, path)
        if (tensor := find(path)) is None:
            raise UserError(f"the weights in {folder} lack {stored.name} as a floating-point tensor")
        x = tensor.map().T if stored.transposed else tensor.map()
        rows, *columns = _unpadded(arch, path, abstract[path].shape)
        if x.shape != (stored.parts * rows, *columns):
            raise UserError(f"{folder}: {stored.name} does not have the shape that config.json implies")
        return x

    def mapped(path: Key) -> np.ndarray:
        """Reads nothing, except of a part that lies in several groups."""
        stored, x = locate(arch, path), checked(path)
        grouped = x.reshape(stored.groups, stored.parts, -1, *x.shape[1:])
        return grouped[:, stored.part].reshape(-1, *x.shape[1:])

    for path in sorted(abstract.keys() - {_MEAN}):
        checked(path)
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
    for stored, path in sorted((locate(arch, path), path) for path in like.keys() - {_MEAN}):
        parts[stored.name].append(path)

    def size(paths: Iterable[Key]) -> int:
        return sum(math.prod(_unpadded(arch, p, like[p].shape)) * like[p].dtype.itemsize for p in paths)

    def read(name: str) -> np.ndarray:
        paths = parts[name]
        stored = locate(arch, paths[0])
        x = fuse([get(path) for path in paths], stored.groups)
        return np.ascontiguousarray(x.T if stored.transposed else x, like[paths[0]].dtype)

    return Tensors({name: size(paths) for name, paths in parts.items()}, read)


def of_params(arch: Architecture, params: Params) -> Tensors:
    """Returns the tensors of parameters. If those span hosts, every host must read them all, in order."""
    flat = traverse_util.flatten_dict(params)

    def get(path: Key) -> np.ndarray:
        x = _to_host(flat[path])[: arch.vocab_size if path[0] in _VOCABULARY else None]
        return x + _to_host(flat[_MEAN]) if path == _head(arch) else x

    return _tensors(arch, flat, get)


def of_files(folder: Path, arch: Architecture, dtype: DTypeLike) -> Tensors:
    """Returns the tensors of a folder, all in `dtype`."""
    like = {path: x.update(dtype=jnp.dtype(dtype)) for path, x in _shapes(arch).items()}
    return _tensors(arch, like, _mapper(folder, arch, like))


def _to_host(x: jax.Array) -> np.ndarray:
    # An array keeps its host copy for as long as it lives, so a short-lived one is fetched.
    return sharding.fetch(jax.device_put(x, may_alias=False) if x.is_fully_addressable else x)
