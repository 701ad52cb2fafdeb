"""A model as files: which they are, whether they are whole, and the digest by which a model is known."""

import json
from pathlib import Path

from toolformer_jax.data import files, storage
from toolformer_jax.errors import UserError

RUN_SUBFOLDER = "model"  # Where a run folder keeps its finetuned model.

INDEX = ".index.json"
# In the order of transformers' preference. A model's weights are the first that it has.
ENTRIES = tuple(name + end for name in ("model.safetensors", "pytorch_model.bin") for end in ("", INDEX))

_TOKENIZERS = ("tokenizer.json", "tokenizer.model", "spiece.model")
# Stored folders hold digests of these files in this order, so the list must stay as it is.
_DIGESTED = (
    *("config.json", "generation_config.json", "chat_template.jinja"),
    *("tokenizer_config.json", "special_tokens_map.json", *_TOKENIZERS),
)


def model_digest(name: str | Path) -> str | None:
    """Returns the digest of the model in a model folder or a run folder, wherever that has been moved.

    A hub name or an endpoint has no files here, and gives None.
    """
    if str(name).startswith(("http://", "https://")):
        return None
    for folder in (files.user_path(name), files.user_path(name) / RUN_SUBFOLDER):
        if (folder / "config.json").exists():
            local = storage.on_disk(folder)
            present = [local / file for file in _DIGESTED if (local / file).exists()]
            return files.digest([*present, *weight_files(local)])
    return None


def weight_files(folder: Path) -> list[Path]:
    """Returns the weights of one format: the single file, or the shards that its index names."""
    entry = next((folder / name for name in ENTRIES if (folder / name).exists()), None)
    if entry is None:
        raise UserError(f"{folder} has no weights: expected one of {', '.join(ENTRIES)}")
    paths = [folder / name for name in shard_names(entry)] if entry.name.endswith(INDEX) else [entry]
    for path in paths:
        if not path.is_file():
            raise UserError(f"{folder} lacks {path.name}, which {entry.name} lists")
    return paths


def shard_names(index: Path) -> list[str]:
    """Returns the names of the files that an index of weights lists."""
    shards = files.validate(dict[str, str], files.read_json(dict, index).get("weight_map"), index)
    for name in shards.values():
        if Path(name).name != name:
            raise UserError(f"{index}: the shard {name!r} is not a file beside it")
    return sorted(set(shards.values()))


def is_whole(folder: Path) -> bool:
    """Returns whether a saved model has all its files, with none cut short. No weights are read."""
    if not ((folder / "config.json").exists() and any((folder / name).exists() for name in _TOKENIZERS)):
        return False
    try:
        for path in folder.glob("*.json"):
            json.loads(path.read_bytes())
        return all(map(_has_its_length, weight_files(folder)))
    except (UserError, ValueError):
        return False


def _has_its_length(path: Path) -> bool:
    """Compares a safetensors file with its header. The library could not do so in a bucket."""
    size = files.filesystem(path).size(str(path))
    with files.filesystem(path).open(str(path), "rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(min(length, size)))
    ends = (entry["data_offsets"][1] for name, entry in header.items() if name != "__metadata__")
    return size == 8 + length + max(ends, default=0)
