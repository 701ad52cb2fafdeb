"""What the records of the first release mean today, so that its folders resume."""

import fnmatch
from collections.abc import Iterable
from typing import Any

from toolformer_jax.data import files, tfds
from toolformer_jax.data.corpus import BUILT_IN
from toolformer_jax.data.model_files import model_digest

# Each recipe key that is new, with the value that does what the first release did. A run
# of that release keeps this value unless its recipe sets another. A new key needs no line if that is None.
RELEASED_SETTINGS: dict[str, Any] = {
    "tools.*.read_only": True,  # It ran any tool on guessed arguments.
    "corpus.unit": "line",
    "annotate.screen": False,
    "annotate.unpruned_every": 32,
    "annotate.turn_calls": 50,
    "annotate.turn_samples": 1,
    "annotate.logged_calls": "keep",
    "finetune.objective": "paper",
    "finetune.anchor_weight": 2.5,
    "decode.constrained": False,
}
# Keys that the first release stored, and whose default has changed. Its runs keep what they stored.
_CHANGED_DEFAULTS = [
    *(f"tools.*.{key}" for key in ("proposals", "positions", "threshold", "false_discovery_rate")),
    *(f"finetune.{key}" for key in ("sequence_length", "batch_size", "learning_rate", "epochs")),
    "decode.top_k",
]


def run_record(stored: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """Returns a run's `stages.json` with the settings that it lacks. `inherited` lists them from then on."""
    wanted = [key for key in keys if "inherited" not in stored or key not in stored["settings"]]
    added = {
        key: value for pattern, value in RELEASED_SETTINGS.items() for key in fnmatch.filter(wanted, pattern)
    }
    for pattern in _CHANGED_DEFAULTS if "inherited" not in stored else ():
        added |= {key: stored["settings"][key] for key in fnmatch.filter(stored["settings"], pattern)}
    return stored | {"settings": added | stored["settings"], "inherited": added | stored.get("inherited", {})}


def run_config(stored: dict[str, Any]) -> dict[str, Any]:
    """Returns a run's `config.yaml` with the keys that do today what it did."""
    tools = stored.get("tools", {})
    if all("read_only" in tool for tool in tools.values()):
        return stored
    for key, value in RELEASED_SETTINGS.items():
        section, _, name = key.partition(".")
        if name != "*.read_only":  # That a tool is safe to guess at is for its owner to say.
            for settings in tools.values() if section == "tools" else [stored[section]]:
                settings.setdefault(name.removeprefix("*."), value)
    for tool in tools.values():
        if tool["function"]:  # It cached by default, which would make a served model quote old results.
            del tool["cache"]
    _drop_ignored(stored["corpus"])
    return stored


def _drop_ignored(corpus: dict[str, Any]) -> None:
    """Removes the keys of a corpus that the first release ignored, and that are now refused."""
    path = corpus["path"] or ""
    if path:
        corpus["mix"] = []
    if not path.startswith(tfds.PREFIX):
        del corpus["split"]
    if path == BUILT_IN:
        corpus |= dict.fromkeys(("fields", "url_field", "date_field"))
    for member in corpus["mix"]:
        _drop_ignored(member)


def sandbox_weights(name: str) -> str | None:
    """Returns what the first release's sandbox stored in place of `model_digest`."""
    found = [] if files.is_url(name) else sorted(files.user_path(name).rglob("*.safetensors"))
    stamps = [(path.stat().st_size, path.stat().st_mtime_ns) for path in found]
    return files.digest_of(stamps) if found else None


def tool_source(source: str, model: str | None) -> str:
    """Returns a tool's `source` as the first release had it, which digested every file of a local model."""
    if not (model and (digest := model_digest(model))):
        return source
    paths = sorted(path for path in files.user_path(model).iterdir() if path.is_file())
    return source.replace(digest, files.digest(paths))
