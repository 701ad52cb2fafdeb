"""The folder that `toolformer export` writes."""

import json
from pathlib import Path
from typing import Any, Literal

from toolformer_jax.agent import template
from toolformer_jax.data import files, progress
from toolformer_jax.data.files import Json
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.export import card
from toolformer_jax.model import loading, tensor_files, weights
from toolformer_jax.model.tokenizer import Tokenizer
from toolformer_jax.recipe import agents

_TOOLS, _CARD, _GENERATION = "tools.json", "README.md", "generation_config.json"


def export_model(
    name: str | Path,
    folder: str | Path,
    shard_bytes: int = tensor_files.SHARD_BYTES,
    *,
    dtype: Literal["float32", "bfloat16"] = "float32",
) -> None:
    """Writes a model as a folder for transformers, llama.cpp and vLLM, without loading it.

    A run's export also has its tools' schemas and its results, and a LoRA run's a PEFT adapter.

    Args:
        name: A hub name, a folder in Hugging Face layout, or a run folder.
        folder: A new or empty folder, on a disk or on `gs://`.
        shard_bytes: The size of the largest file, which is also the memory that this takes.
        dtype: The precision of the weights.
    """
    if dtype not in ("float32", "bfloat16"):
        raise UserError(f"dtype is float32 or bfloat16, not {dtype!r}")
    target, source = files.user_path(folder), loading.find_model(name)
    arch, tokenizer = loading.open_folder(source)
    templates = template.find_templates(source)
    settings: Json = {"dtype": dtype, "tie_word_embeddings": arch.tied_head}
    added = {_GENERATION: _as_json(_generation_config(source, tokenizer, templates))}

    if (config := agents.run_config(name)) is None:
        added[_CARD] = card.of_copy(str(name), arch).encode()
        # An export that is exported again keeps what its run gave it.
        if (source / _TOOLS).exists():
            added |= {
                each: (source / each).read_bytes() for each in (_TOOLS, _CARD) if (source / each).exists()
            }
    else:
        # The recipe is read as plain data, so that none of the run's code is needed.
        run, recipe = RunFolder(config.parent), files.read_yaml(config)
        if tools := _schemas(run):
            added[_TOOLS] = _as_json(tools)
        if not templates:
            added["chat_template.jinja"] = _bracket_template(tokenizer).encode()
        if recipe["corpus"]["prepare"] == "conversations":
            settings[loading.DATED_TOOLS] = run.dated_tools()
        elif not templates or loading.read_tool_names(source, loading.BRACKET_TOOLS) is not None:
            settings[loading.BRACKET_TOOLS] = list(recipe["tools"])
        if recipe["finetune"]["lora_rank"]:
            from toolformer_jax.export import adapter  # Orbax takes seconds to import.

            added |= adapter.of_run(run, arch, recipe["model"]["name"])
        added[_CARD] = card.of_run(
            run, recipe, tools, arch, loading.read_trigger(source), added.keys()
        ).encode()
    loading.write_folder(source, weights.of_files(source, arch, dtype), settings, added, target, shard_bytes)


def _as_json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=2).encode()


def _generation_config(source: Path, tokenizer: Tokenizer, templates: dict[str, str]) -> Json:
    """Lists every token at which our decoding ends. transformers looks for them in this file alone."""
    given = files.read_json(dict, source / _GENERATION) if (source / _GENERATION).exists() else {}
    ends = template.TemplateFormat(source, templates, tokenizer.ends).ends if templates else tokenizer.ends
    given.pop("_from_model_config", None)  # With it, config.json may overrule this file.
    others = sorted(ends - {tokenizer.eos})
    return {**given, "bos_token_id": tokenizer.bos, "eos_token_id": [tokenizer.eos, *others]}


def _schemas(run: RunFolder) -> list[Json]:
    """Returns the schemas that a run has stored, or else those of its tools as they are now."""
    if (run / "schemas.json").exists():
        return files.read_stored(run / "schemas.json")["tools"]
    try:
        return [tool.schema() for tool in agents.load_tools(run.root, top_k=1)[0]]
    except UserError as error:
        progress.say(f"{_TOOLS} is left out, as the run's tools did not load: {error}")
        return []


def _bracket_template(tokenizer: Tokenizer) -> str:
    """Returns a chat template that writes what `BracketFormat` does."""
    # The configuration's BOS token need not be the tokenizer's. SentencePiece gives it no text.
    start = tokenizer.decode([tokenizer.bos])
    body = Path(__file__).with_name("brackets.jinja").read_text(encoding="utf-8")
    return "{{- " + (json.dumps(start, ensure_ascii=False) if start else "bos_token") + " -}}\n" + body
