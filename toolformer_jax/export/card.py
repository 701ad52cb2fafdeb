"""The model card. It is made to be published, so it quotes no document and names no folder."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePath
from typing import Any

import jinja2
import yaml

from toolformer_jax.data import files
from toolformer_jax.data.files import Json
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.model import weights
from toolformer_jax.model.architecture import Architecture
from toolformer_jax.report import summary


def of_copy(name: str, arch: Architecture) -> str:
    """Returns the card of a model that no run has changed."""
    return _render(name, arch, recipe=None)


def of_run(
    run: RunFolder,
    recipe: Json,
    tools: Sequence[Json],
    arch: Architecture,
    trigger: float | None,
    added: Collection[str],
) -> str:
    """Returns the card of a run's model. `added` has the paths of the files that the export adds."""
    corpus = recipe["corpus"]
    return _render(
        recipe["model"]["name"],
        arch,
        recipe=recipe,
        sources=[PurePath(each["path"]).name for each in (corpus, *corpus["mix"]) if each.get("path")],
        funnel=summary.funnel_table(run),
        results=summary.tables(run) if (run / "results.json").exists() else "",
        tools="\n".join(_signature(tool["function"]) for tool in tools) or "\n".join(recipe["tools"]),
        trigger=trigger,
        is_chat=corpus["prepare"] == "conversations",
        is_dated=bool(run.dated_tools()),
        added=added,
    )


def _render(base: str, arch: Architecture, **values: Any) -> str:
    is_on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+(@.+)?", base) and not files.user_path(base).exists()
    metadata = {"library_name": "transformers", "pipeline_tag": "text-generation", "tags": ["toolformer-jax"]}
    metadata |= {"base_model": base.partition("@")[0]} if is_on_hub else {}
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["code"] = _code
    return environment.from_string(Path(__file__).with_name("card.jinja").read_text(encoding="utf-8")).render(
        metadata=yaml.safe_dump(metadata).strip(),
        base=base if is_on_hub else PurePath(base).name,
        family=arch.family,
        parameters=weights.count(arch),
        **values,
    )


def _signature(function: Json) -> str:
    names = ", ".join(function.get("parameters", {}).get("properties", {}))
    return f"{function['name']}({names}): {function.get('description', '')}"


def _code(text: str, is_block: bool = False) -> str:
    """Quotes text in Markdown, with more backticks than it holds."""
    ticks = "`" * max([3 if is_block else 1, *(len(run) + 1 for run in re.findall("`+", text))])
    if is_block:
        return f"{ticks}text\n{text}\n{ticks}"
    space = " " * ("`" in text)
    return f"{ticks}{space}{' '.join(text.split())}{space}{ticks}"
