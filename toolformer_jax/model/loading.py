"""A model, ready to run: found by name, loaded into shards, and saved in Hugging Face layout."""

import contextlib
import dataclasses
import functools
import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
from huggingface_hub import errors as hub_errors
from jax.typing import DTypeLike

from toolformer_jax.data import files
from toolformer_jax.errors import UserError
from toolformer_jax.model import architecture, runtime, sharding, tokenizer, weights
from toolformer_jax.model.decoder import Decoder, Params
from toolformer_jax.model.settings import DTypeName, MeshSettings

RUN_SUBFOLDER = "model"  # Where a run folder keeps its finetuned model.

_COMPANIONS = ("config.json", "tokenizer_config.json", "special_tokens_map.json", *tokenizer.FILES)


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
    """The folder with the model's files, downloaded if `name` is a hub name."""
    path = files.user_path(name)
    if not path.is_dir():
        return _download(str(name))
    for folder in (path, path / RUN_SUBFOLDER):
        if (folder / "config.json").exists():
            return folder
    raise UserError(f"{name} is neither a model folder (it has no config.json) nor a finished run")


def _download(name: str) -> Path:
    snapshot = functools.partial(
        huggingface_hub.snapshot_download, name, allow_patterns=[*_COMPANIONS, weights.FILES]
    )
    try:
        # A cached model is used as it is, so that a run does not change when its repository does.
        with contextlib.suppress(hub_errors.LocalEntryNotFoundError):
            folder = Path(snapshot(local_files_only=True))
            if any(folder.glob(weights.FILES)) and any((folder / file).exists() for file in tokenizer.FILES):
                return folder
        # Refuses an unsupported model before its weights are fetched.
        read_config(Path(huggingface_hub.hf_hub_download(name, "config.json")).parent)
        return Path(snapshot())
    except (hub_errors.HFValidationError, hub_errors.HfHubHTTPError, hub_errors.EntryNotFoundError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UserError(f"model {name!r} is not a folder, and the hub did not supply it: {reason}") from None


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
    if eos is None or max(bos, eos) >= arch.vocab_size:
        raise UserError(f"{path}: eos_token_id and bos_token_id must be tokens of the vocabulary")
    return Config(arch, bos, eos)


def load_model(
    name: str | Path,
    dtype: DTypeName = "auto",
    mesh: MeshSettings | None = None,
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
    decoder = Decoder(arch, runtime.resolve_dtype(dtype), sharding.make_mesh(mesh or MeshSettings()))
    params = weights.read_params(folder, decoder, param_dtype or decoder.dtype)
    return Model(decoder, params, vocabulary, folder)


def model_files(folder: Path) -> list[Path]:
    """Every file that the model's behaviour depends on."""
    return [
        *(folder / name for name in _COMPANIONS if (folder / name).exists()),
        *weights.weight_files(folder),
    ]


def save_model(model: Model, folder: Path) -> None:
    """Writes a folder that `load_model` and transformers both load."""
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty; choose a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name in _COMPANIONS:
        if (model.folder / name).exists():
            shutil.copyfile(model.folder / name, folder / name)
    # transformers would round the weights to the precision that the original model was stored in.
    config = files.read_json(dict, folder / "config.json")
    config.pop("torch_dtype", None)
    config["dtype"] = model.params["embedding"].dtype.name
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    weights.write_params(folder, model.arch, model.params)
