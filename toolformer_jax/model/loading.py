"""Finds a model by its name, loads it into shards, and saves it in Hugging Face layout."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import jax
import jax.numpy as jnp
from huggingface_hub import errors as hub_errors
from jax.typing import ArrayLike, DTypeLike

from toolformer_jax.data import files, model_files, progress, storage
from toolformer_jax.data.model_files import RUN_SUBFOLDER
from toolformer_jax.errors import UserError
from toolformer_jax.hosts import team
from toolformer_jax.model import architecture, families, runtime, sharding, tensor_files, tokenizer, weights
from toolformer_jax.model.decoder import Decoder, Inputs, Params
from toolformer_jax.model.settings import DTypeName, MeshSettings

_COMPANIONS = (
    *("config.json", "generation_config.json", "chat_template.jinja"),
    *("tokenizer_config.json", "special_tokens_map.json", *tokenizer.FILES),
)
# Other files that transformers may tokenise by, and which therefore travel with a model.
_TOKENIZER_PARTS = (
    *("added_tokens.json", "vocab.*", "merges.txt", "tekken.json", "*.tiktoken", "tokenizer.model.*"),
    *("chat_template.json", "additional_chat_templates/*.jinja"),
)
# Our keys in `config.json`. Other runtimes pass over keys that they do not know.
_TRIGGER, BRACKET_TOOLS = "toolformer_trigger", "toolformer_bracket_tools"
DATED_TOOLS = "toolformer_dated_tools"


class Config(NamedTuple):
    """What a model's configuration files say."""

    arch: architecture.Architecture
    bos: int | None  # None if a text should start with a line break.
    eos: int
    ends: frozenset[int]  # Every token that ends a generation.


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A decoder with its parameters and its tokenizer. Call it on tokens to get logits."""

    decoder: Decoder
    params: Params = dataclasses.field(repr=False)
    tokenizer: tokenizer.Tokenizer
    folder: Path  # Holds the configuration and the tokenizer.
    trigger: float | None = None  # The probability of a call's opening token at which a call starts.

    @property
    def arch(self) -> architecture.Architecture:
        """The model's sizes and the kinds of its layers."""
        return self.decoder.arch

    def __call__(self, tokens: ArrayLike | list[int]) -> jax.Array:
        """Computes the next token's logits at every position.

        Args:
            tokens: Token ids of shape (T,) or (B, T). No BOS token is added.

        Returns:
            The logits in float32, of shape (T, V) or (B, T, V).
        """
        ids, arch = jnp.asarray(tokens), self.arch
        if not (ids.ndim and 0 < ids.shape[-1] <= arch.max_seq_len):
            raise UserError(f"the model takes sequences of 1 to {arch.max_seq_len} tokens")
        if ids.min() < 0 or ids.max() >= arch.vocab_size:
            raise UserError(f"token ids lie between 0 and {arch.vocab_size - 1}")
        return _logits(self.decoder, self.params, ids.reshape(-1, ids.shape[-1])).reshape(*ids.shape, -1)


@functools.partial(jax.jit, static_argnums=0)
def _logits(decoder: Decoder, params: Params, tokens_BxT: jax.Array) -> jax.Array:
    hidden_NxD = decoder.hidden_states(params, Inputs.causal(tokens_BxT)).reshape(tokens_BxT.size, -1)
    constant_N = jnp.matmul(hidden_NxD, params["head_mean"], precision="highest")
    return decoder.logits(params, hidden_NxD, None)[:, : decoder.arch.vocab_size] + constant_N[:, None]


def find_model(name: str | Path) -> Path:
    """Returns the folder with the model's files, downloaded if `name` is a hub name or `NAME@REVISION`."""
    path = files.user_path(name)
    if not (files.is_url(path) or path.is_dir()):
        return _download(str(name))
    for folder in (path, path / RUN_SUBFOLDER):
        if (folder / "config.json").exists():
            return storage.on_disk(folder)
    raise UserError(f"{name} is neither a model folder (it has no config.json) nor a finished run")


def find_config(name: str | Path) -> Config:
    """Reads a model's configuration, without fetching its weights."""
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
            if (has_tokenizer and model_files.weight_files(folder)) if with_weights else read_config(folder):
                return folder
        config = huggingface_hub.hf_hub_download(repository, "config.json", revision=revision or None)
        folder = Path(config).parent  # Named after the commit, from which everything else is taken.
        read_config(folder)  # Refuses an unsupported model before its weights are fetched.
        if with_weights:
            snapshot(revision=folder.name, allow_patterns=[*_COMPANIONS, *_TOKENIZER_PARTS])
            _download_weights(repository, commit=folder.name)
        return folder
    except (hub_errors.HFValidationError, hub_errors.HfHubHTTPError, hub_errors.EntryNotFoundError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UserError(f"model {name!r} is not a folder, and the hub did not supply it: {reason}") from None


def _download_weights(repository: str, commit: str) -> None:
    """Fetches the first format that the repository has, and no other."""
    for entry in model_files.ENTRIES:
        with contextlib.suppress(hub_errors.RemoteEntryNotFoundError):
            path = Path(huggingface_hub.hf_hub_download(repository, entry, revision=commit))
            if entry.endswith(model_files.INDEX):
                shards = model_files.shard_names(path)
                huggingface_hub.snapshot_download(repository, revision=commit, allow_patterns=shards)
            return


def read_config(folder: Path) -> Config:
    """Reads `config.json`, and the end tokens of `generation_config.json`."""
    path = folder / "config.json"
    config = files.read_json(dict, path)
    try:
        arch = families.from_transformers(config)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    generation = folder / "generation_config.json"
    configs = [config, files.read_json(dict, generation) if generation.exists() else {}]
    declared = [each["eos_token_id"] for each in configs if each.get("eos_token_id") is not None]
    ends: list[Any] = [token for each in declared for token in (each if isinstance(each, list) else [each])]
    bos = next(iter(ends), None) if config.get("bos_token_id") is None else config["bos_token_id"]
    if not (ends and all(isinstance(token, int) and 0 <= token < arch.vocab_size for token in (bos, *ends))):
        raise UserError(f"{path}: eos_token_id and bos_token_id must be tokens of the vocabulary")
    reads_bos = families.FAMILIES[arch.family].reads_bos
    return Config(arch, bos if reads_bos else None, ends[0], frozenset(ends))


def read_trigger(folder: Path) -> float | None:
    """Returns the trigger that was saved with a model, if one was."""
    path = folder / "config.json"
    trigger = files.read_json(dict, path).get(_TRIGGER)
    if trigger is not None and not (type(trigger) in (int, float) and 0 <= trigger <= 1):
        raise UserError(f"{path}: {_TRIGGER} must be a probability, between 0 and 1")
    return trigger


def read_tool_names(folder: Path, key: str) -> list[str] | None:
    """Returns the tools that an exported model has learnt, as `BRACKET_TOOLS` or `DATED_TOOLS`, if it has."""
    path = folder / "config.json"
    names = files.read_json(dict, path).get(key)
    return None if names is None else files.validate(list[str], names, f"{path}: {key}")


def open_folder(folder: Path) -> tuple[architecture.Architecture, tokenizer.Tokenizer]:
    """Returns the architecture that the weights really have, and a tokenizer that fits it."""
    arch, *special = read_config(folder)
    vocabulary = tokenizer.load_tokenizer(folder, *special)  # type: ignore[arg-type]
    # Gemma's tokenizer has a special token for images, which its text models lack and no text gives.
    if any(
        i in vocabulary.encode(vocabulary.decode([i])).ids for i in range(arch.vocab_size, vocabulary.size)
    ):
        raise UserError(f"{folder}: the tokenizer has {vocabulary.size} tokens, the model {arch.vocab_size}")
    vocabulary.size = min(vocabulary.size, arch.vocab_size)
    return dataclasses.replace(arch, tied_head=weights.is_tied(folder, arch)), vocabulary


def dtype_for(arch: architecture.Architecture, name: DTypeName = "auto") -> jnp.dtype:
    """Returns the dtype that a name stands for, for this model on this hardware."""
    return runtime.resolve_dtype("float32" if name == "auto" and arch.needs_float32 else name)


def load_model(
    name: str | Path,
    dtype: DTypeName = "auto",
    mesh: MeshSettings | jax.sharding.Mesh | None = None,
    param_dtype: DTypeLike | None = None,
) -> Model:
    """Loads a model straight onto its devices.

    Args:
        name: A hub name, a folder in Hugging Face layout, or a run folder.
        dtype: The precision of matrix products. `auto` is bfloat16 where the hardware has it, except
            for GPT-NeoX.
        mesh: How the model is sharded. By default it is split over all devices.
        param_dtype: The precision that matrices are stored in, if not that of the products.

    Returns:
        The model, with its tokenizer.
    """
    runtime.configure()
    folder = find_model(name)
    trigger = read_trigger(folder)
    arch, vocabulary = open_folder(folder)
    if not isinstance(mesh, jax.sharding.Mesh):
        mesh = sharding.make_mesh(mesh or MeshSettings())
    decoder = Decoder(arch, dtype_for(arch, dtype), mesh)
    with progress.waiting("load the model"):
        params = weights.read_params(folder, decoder, param_dtype or decoder.dtype)
    return Model(decoder, params, vocabulary, folder, trigger)


def save_model(model: Model, folder: str | Path, shard_bytes: int = tensor_files.SHARD_BYTES) -> None:
    """Writes a folder that `load_model` and transformers both load.

    Where the model spans hosts, all of them call this, and the coordinator writes.

    Args:
        model: The model, whose weights keep their precision.
        folder: A new or empty folder, on a disk or on `gs://`.
        shard_bytes: The size of the largest file, which is also the memory that this takes.
    """
    tensors = weights.of_params(model.arch, model.params)
    settings = {
        "dtype": model.params["embedding"].dtype.name,
        "tie_word_embeddings": model.arch.tied_head,
        _TRIGGER: None if model.trigger is None else float(model.trigger),
    }
    if team.of(model.decoder.mesh).is_coordinator:
        write_folder(model.folder, tensors, settings, {}, files.user_path(folder), shard_bytes)
    else:
        for name in tensors.sizes:
            tensors.read(name)


def write_folder(
    source: Path,
    tensors: weights.Tensors,
    settings: Mapping[str, Any],
    added: Mapping[str, bytes],
    folder: Path,
    shard_bytes: int,
) -> None:
    """Writes the tensors, the other files of the model in `source`, and the `added` files.

    `settings` replace those in `config.json`, and None removes one.
    """
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} is not empty; choose a new folder")
    paths = (path for pattern in (*_COMPANIONS, *_TOKENIZER_PARTS) for path in source.glob(pattern))
    copied = {
        str(path.relative_to(source)): path.read_bytes() for path in paths if path.name != "config.json"
    }
    with storage.mirrored(folder) as (local, _):
        tensor_files.write_shards(local, tensors.sizes, tensors.read, shard_bytes)
        for name, contents in {**copied, **added}.items():
            (local / name).parent.mkdir(exist_ok=True)
            (local / name).write_bytes(contents)
    # By `torch_dtype`, transformers would round the weights to the precision of the original model.
    changes = {**settings, "torch_dtype": None}
    config = files.read_json(dict, source / "config.json") | changes
    # Written last: a folder without it is not taken for a model.
    with files.atomic_text(folder / "config.json") as file:
        json.dump({k: v for k, v in config.items() if v is not None or k not in changes}, file, indent=2)
