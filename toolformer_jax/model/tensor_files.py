"""Tensors in safetensors and PyTorch files, single or sharded: where each lies, and its bytes mapped.

A PyTorch file is a pickle that describes tensors, beside their raw bytes. Here the pickle can name nothing
but those descriptions, so no code in it runs.
"""

import collections
import io
import json
import pickle
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy

from toolformer_jax.data.model_files import ENTRIES, weight_files
from toolformer_jax.errors import UserError

SHARD_BYTES = 2 << 30

_SAFETENSORS_TYPES = {"F64": "f8", "F32": "f4", "F16": "f2", "BF16": ml_dtypes.bfloat16}
_TORCH_TYPES = {
    **{"Double": "f8", "Float": "f4", "Half": "f2", "BFloat16": ml_dtypes.bfloat16},
    **{"Long": "i8", "Int": "i4", "Short": "i2", "Char": "i1", "Byte": "u1", "Bool": "?"},
}
_FLOATS = frozenset(map(np.dtype, _SAFETENSORS_TYPES.values()))
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C


class Tensor(NamedTuple):
    """Where a tensor lies in a file."""

    path: Path
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None  # In bytes; None is row-major.

    def map(self) -> np.ndarray:
        """Maps the tensor into memory. Its pages are read when indexed, and freed with the array."""
        try:
            return np.ndarray(
                self.shape, self.dtype, np.memmap(self.path, mode="r"), self.offset, self.strides
            )
        except (TypeError, ValueError):
            raise UserError(f"{self.path} is damaged: a tensor lies outside the file") from None


def find_tensors(folder: Path) -> dict[str, Tensor]:
    """Returns the floating-point tensors by name. Only the files' headers are read."""
    tensors: dict[str, Tensor] = {}
    for path in weight_files(folder):
        tensors |= _in_safetensors(path) if path.suffix == ".safetensors" else _in_pytorch(path)
    return tensors


def _in_safetensors(path: Path) -> dict[str, Tensor]:
    try:
        with safetensors.safe_open(path, "numpy") as checked:
            names = checked.offset_keys()
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged: {error}") from None
    # The library tells no offsets, and keeps every page that it has read until the file is closed.
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    return {
        name: Tensor(path, start + entry["data_offsets"][0], np.dtype(dtype), tuple(entry["shape"]))
        for name in names
        if (dtype := _SAFETENSORS_TYPES.get((entry := header[name])["dtype"]))
    }


class _View(NamedTuple):
    """A tensor as PyTorch pickles it: a view of a storage, counted in elements."""

    storage: str
    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, np.dtype] = {}  # Of each storage.

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "collections.OrderedDict": collections.OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *fields: _View(*fields[:4]),
            "torch._utils._rebuild_parameter": lambda view, *_: view,
            **{f"torch.{kind}Storage": kind for kind in _TORCH_TYPES},
        }
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"it names {module}.{name}, and pickled code is never run")
        return allowed[f"{module}.{name}"]

    def persistent_load(self, pid: Any) -> str:
        _, kind, storage, *_ = pid
        self.dtypes[storage] = np.dtype(_TORCH_TYPES[kind])
        return storage


def _in_pytorch(path: Path) -> dict[str, Tensor]:
    try:
        with path.open("rb") as file:
            is_zip = file.peek(2).startswith(b"PK")
            views, dtypes, offsets = _in_zip(file) if is_zip else _in_legacy(file)
        tensors = {}
        for name, view in views.items():
            if isinstance(view, _View) and (dtype := dtypes[view.storage]) in _FLOATS:
                start, *strides = (dtype.itemsize * int(n) for n in (view.start, *view.strides))
                tensors[name] = Tensor(path, offsets[view.storage] + start, dtype, view.shape, tuple(strides))
        return tensors
    except Exception as error:  # A damaged pickle can raise anything.
        raise UserError(f"{path} is not a whole PyTorch file of plain tensors: {error}") from None


_Contents = tuple[Mapping[str, Any], dict[str, np.dtype], dict[str, int]]  # Views; storages' types, offsets.


def _in_zip(file: IO[bytes]) -> _Contents:
    archive = zipfile.ZipFile(file)
    root = archive.namelist()[0].partition("/")[0]
    if f"{root}/byteorder" in archive.namelist() and archive.read(f"{root}/byteorder") != b"little":
        raise ValueError("it is big-endian")
    unpickler = _Unpickler(io.BytesIO(archive.read(f"{root}/data.pkl")))
    views, offsets = unpickler.load(), {}
    for storage in unpickler.dtypes:
        member = archive.getinfo(f"{root}/data/{storage}")
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError("it has been compressed")
        # A member's own header ends in the lengths of its name and of the padding after that.
        file.seek(member.header_offset + 26)
        offsets[storage] = member.header_offset + 30 + sum(struct.unpack("<2H", file.read(4)))
    return views, unpickler.dtypes, offsets


def _in_legacy(file: IO[bytes]) -> _Contents:
    """Before PyTorch 1.6: five pickles, then each storage after its number of elements."""
    magic, _, _ = (_Unpickler(file).load() for _ in range(3))
    if magic != _LEGACY_MAGIC:
        raise ValueError("it does not start like one")
    unpickler = _Unpickler(file)
    views, offsets = unpickler.load(), {}
    for storage in _Unpickler(file).load():
        (count,) = struct.unpack("<q", file.read(8))
        offsets[storage] = file.tell()
        file.seek(count * unpickler.dtypes[storage].itemsize, io.SEEK_CUR)
    return views, unpickler.dtypes, offsets


def write_shards(
    folder: Path, sizes: Mapping[str, int], read: Callable[[str], np.ndarray], shard_bytes: int
) -> None:
    """Writes safetensors, holding one shard at a time. `sizes` has the bytes of each tensor, in order."""
    shards, weight_map = list(_shards(sizes, shard_bytes)), dict[str, str]()
    for n, names in enumerate(shards, start=1):
        shard = ENTRIES[0] if len(shards) == 1 else f"model-{n:05}-of-{len(shards):05}.safetensors"
        (folder / shard).touch()
        mode = (folder / shard).stat().st_mode  # The umask's. The library would leave the file private.
        try:
            safetensors.numpy.save_file(
                {name: read(name) for name in names}, folder / shard, {"format": "pt"}
            )
        except safetensors.SafetensorError as error:  # A full disk, for one.
            raise UserError(f"{folder / shard} could not be written: {error}") from None
        (folder / shard).chmod(mode)
        weight_map |= dict.fromkeys(names, shard)
    if len(shards) > 1:
        index = {"metadata": {"total_size": sum(sizes.values())}, "weight_map": weight_map}
        (folder / ENTRIES[1]).write_text(json.dumps(index, indent=2))


def _shards(sizes: Mapping[str, int], shard_bytes: int) -> Iterator[Sequence[str]]:
    names: list[str] = []
    for name, size in sizes.items():
        if names and sum(sizes[other] for other in names) + size > shard_bytes:
            yield names
            names = []
        names.append(name)
    yield names
