"""A model, ready to run: found by name, loaded into shards, and saved in Hugging Face layout."""

import contextlib
import dataclasses
import functools
import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import jax
from huggingface_hub import errors as hub_errors
from jax.typing import DTypeLike

from toolformer_jax.data import files, storage
from toolformer_jax.errors import UserError
from toolformer_jax.hosts import team
from toolformer_jax.model import architecture, runtime, sharding, tensor_files, tokenizer, weights
from toolformer_jax.model.decoder import Decoder, Params
from toolformer_jax.model.settings import DTypeName, MeshSettings

RUN_SUBFOLDER = "model"  # Where a run folder keeps its finetuned model.

_COMPANIONS = (
    *("config.json", "generation_config.json", "chat_template.jinja"),
    *("tokenizer_config.json", "special_tokens_map.json", *tokenizer.FILES),
)


class Config(NamedTuple):
    arch: architecture.Architecture
    bos: int
    eos: int


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    decoder: Decoder
    params: Params = dataclasses.field(repr=False)
    tokenizer: tokenizer.Tokenizer
    folder: Path  # Holds the configuration and the tokenizer.

    @property
    def arch(self) -> architecture.Architecture:
        return self.decoder.arch


def find_model(name: str | Path) -> Path:
    """The folder with the model's files, downloaded if `name` is a hub name or `NAME@REVISION`."""
    path = files.user_path(name)
    if not (files.is_url(path) or path.is_dir()):
        return _download(str(name))
    for folder in (path, path / RUN_SUBFOLDER):
        if (folder / "config.json").exists():
            return storage.on_disk(folder)
    raise UserError(f"{name} is neither a model folder (it has no config.json) nor a finished run")


def find_config(name: str | Path) -> Config:
    """A model's architecture, without fetching its weights."""
    is_folder = files.is_url(name) or files.user_path(name).is_dir()
    return read_config(find_model(name) if is_folder else _download(str(name), with_weights=False))


def _download(name: str, with_weights: bool = True) -> Path:
    repository, _, revision = name.partition("@")
    snapshot = functools.partial(huggingface_hub.snapshot_download, repository, revision=revision or None)
    try:
        # A cached model is used as it is, so that a run does not change when its repository does.
        with contextlib.suppress(hub_errors.LocalEntryNotFoundError, FileNotFoundError, UserError):
            folder = Path(snapshot(allow_patterns=["config.json"], local_files_only=True))
            has_tokenizer = any((folder / file).exists() for file in tokenizer.FILES)
            if (has_tokenizer and tensor_files.weight_files(folder)) if with_weights else read_config(folder):
                return folder
        config = huggingface_hub.hf_hub_download(repository, "config.json", revision=revision or None)
        folder = Path(config).parent  # Named after the commit, from which everything else is taken.
        read_config(folder)  # Refuses an unsupported model before its weights are fetched.
        if with_weights:
            snapshot(revision=folder.name, allow_patterns=list(_COMPANIONS))
            _download_weights(repository, commit=folder.name)
        return folder
    except (hub_errors.HFValidationError, hub_errors.HfHubHTTPError, hub_errors.EntryNotFoundError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UserError(f"model {name!r} is not a folder, and the hub did not supply it: {reason}") from None


def _download_weights(repository: str, commit: str) -> None:
    """Fetches the first format that the repository has, and no other."""
    for entry in tensor_files.ENTRIES:
        with contextlib.suppress(hub_errors.RemoteEntryNotFoundError):
            path = Path(huggingface_hub.hf_hub_download(repository, entry, revision=commit))
            if entry.endswith(tensor_files.INDEX):
                shards = tensor_files.shard_names(path)
                huggingface_hub.snapshot_download(repository, revision=commit, allow_patterns=shards)
            return


def read_config(folder: Path) -> Config:
    path = folder / "config.json"
    config = files.read_json(dict, path)
    try:
        arch = architecture.from_transformers(config)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    eos: Any = config.get("eos_token_id")
    eos = eos[0] if isinstance(eos, list) else eos
    bos = eos if config.get("bos_token_id") is None else config["bos_token_id"]
    if not all(isinstance(token, int) and token in range(arch.vocab_size) for token in (bos, eos)):
        raise UserError(f"{path}: eos_token_id and bos_token_id must be tokens of the vocabulary")
    return Config(arch, bos, eos)


def load_model(
    name: str | Path,
    dtype: DTypeName = "auto",
    mesh: MeshSettings | jax.sharding.Mesh | None = None,
    param_dtype: DTypeLike | None = None,
) -> Model:
    """Loads a hub name, a folder in Hugging Face layout, or a run folder.

    Products run in `dtype`. Matrices are stored in it too, unless `param_dtype` says otherwise.
    """
    runtime.configure()
    folder = find_model(name)
    arch, bos, eos = read_config(folder)
    vocabulary = tokenizer.load_tokenizer(folder, bos, eos)
    if vocabulary.size > arch.vocab_size:
        raise UserError(f"{folder}: the tokenizer has {vocabulary.size} tokens, the model {arch.vocab_size}")
    if not isinstance(mesh, jax.sharding.Mesh):
        mesh = sharding.make_mesh(mesh or MeshSettings())
    decoder = Decoder(arch, runtime.resolve_dtype(dtype), mesh)
    params = weights.read_params(folder, decoder, param_dtype or decoder.dtype)
    return Model(decoder, params, vocabulary, folder)


def model_files(folder: Path) -> list[Path]:
    """Every file that the model's behaviour depends on."""
    return [
        *(folder / name for name in _COMPANIONS if (folder / name).exists()),
        *tensor_files.weight_files(folder),
    ]


def save_model(model: Model, folder: Path, shard_bytes: int = tensor_files.SHARD_BYTES) -> None:
    """Writes a folder that `load_model` and transformers both load, holding one shard at a time.

    Where the model spans hosts, all of them call this, and the first writes.
    """
    tensors = weights.of_params(model.arch, model.params)
    if team.of(model.decoder.mesh).is_coordinator:
        _write(model.folder, tensors, model.params["embedding"].dtype.name, folder, shard_bytes)
    else:
        for name in tensors.sizes:
            tensors.read(name)


def export_model(name: str | Path, folder: Path, shard_bytes: int = tensor_files.SHARD_BYTES) -> None:
    """`save_model` in float32 from file to file, so a model of any size needs the memory of one shard."""
    source = find_model(name)
    arch, bos, eos = read_config(source)
    tokenizer.load_tokenizer(source, bos, eos)
    decoder = Decoder(arch, "float32", sharding.make_mesh(MeshSettings()))
    _write(source, weights.of_files(source, decoder), "float32", folder, shard_bytes)


def _write(source: Path, tensors: weights.Tensors, dtype: str, folder: Path, shard_bytes: int) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty; choose a new folder")
    with storage.mirrored(folder) as (local, _):
        tensor_files.write_shards(local, tensors.sizes, tensors.read, shard_bytes)
        for name in _COMPANIONS:
            if name != "config.json" and (source / name).exists():
                shutil.copyfile(source / name, local / name)
    # transformers would round the weights to the precision that the original model was stored in.
    config = files.read_json(dict, source / "config.json")
    config.pop("torch_dtype", None)
    # Written last: a folder without it is not taken for a model.
    with files.atomic_text(folder / "config.json") as file:
        json.dump(config | {"dtype": dtype}, file, indent=2)
