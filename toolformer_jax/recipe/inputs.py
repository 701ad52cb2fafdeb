"""What a recipe reads. Every fault in it is found before any work is done."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from toolformer_jax.data import corpus, files, streams
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate.problems import Task, TextTask
from toolformer_jax.evaluate.survey import Survey, survey
from toolformer_jax.evaluate.tasks import HELD_OUT, HELD_OUT_QUESTIONS, held_out_task, load_task
from toolformer_jax.hosts import team
from toolformer_jax.model import loading
from toolformer_jax.recipe.config import Recipe
from toolformer_jax.tools import find_tool
from toolformer_jax.tools.tool import Tool


@dataclasses.dataclass(frozen=True)
class Inputs:
    recipe: Recipe
    base: Path  # The model's folder.
    tools: Sequence[Tool]
    tasks: Sequence[Task | TextTask]
    survey: Survey
    stamp: str | None  # Stays the same for as long as the survey holds.

    def digests(self) -> dict[str, Any]:
        return {
            "model": files.digest(loading.model_files(self.base)),
            "corpus": files.digest_of(self.survey.digest),
            "tools": files.digest_of(sorted((tool.name, tool.source) for tool in self.tools)),
            "overlapping": files.digest_of(self.survey.overlapping),
            "tasks": {task.name: files.digest_of(task) for task in self.tasks},
        }

    def record(self, run: RunFolder) -> None:
        files.write_stored(run / "corpus.json", self.survey.summary())
        files.write_stored(run / "survey.json", {"stamp": self.stamp, "survey": vars(self.survey)})

    def shards(self, indices: Sequence[int]) -> Iterator[dict[int, corpus.SourceDocument]]:
        """The numbered documents of the given shards, in order. Files before the first are not opened."""
        settings, size, wanted = self.recipe.corpus, self.recipe.annotate.shard_documents, set(indices)
        start, stop = indices[0] * size, min((indices[-1] + 1) * size, self.survey.documents)
        parts, skipped = corpus.list_parts(settings, self.recipe.data_dir), settings.held_out + start
        for count in self.survey.part_sizes:
            if count > skipped:
                break
            parts, skipped = parts[1:], skipped - count
        texts = itertools.chain.from_iterable(
            corpus.read_part(settings, part, self.recipe.data_dir, self.recipe.seed) for part in parts
        )
        numbered = zip(range(start, stop), itertools.islice(texts, skipped, None), strict=False)
        return (dict(shard) for shard in streams.chunks(numbered, size) if shard[0][0] // size in wanted)


def read_inputs(recipe: Recipe, run: RunFolder) -> Inputs:
    tools = [find_tool(name, settings) for name, settings in recipe.tools.items()]
    tasks = [load_recipe_task(recipe, name, path) for name, path in recipe.evaluate.tasks.items()]
    for task in tasks:
        if isinstance(task, TextTask) and task.name in recipe.evaluate.top_k:
            raise UserError(f"evaluate.top_k.{task.name}: perplexity is measured without calls")
    # A large corpus takes hours to read, and a pre-empted run starts many times.
    avoided = tasks if recipe.evaluate.decontaminate else []
    stamp, known = team.everyone().once(lambda: _earlier_survey(recipe, avoided, run))
    found = Survey(**known) if known else survey(recipe.corpus, recipe.data_dir, recipe.seed, avoided)
    base = loading.find_model(recipe.model.name)
    context = loading.read_config(base).arch.max_seq_len
    for key, length in {
        "annotate.window_tokens": recipe.annotate.window_tokens + recipe.annotate.call_tokens,
        "finetune.sequence_length": recipe.finetune.sequence_length,
    }.items():
        if length > context:
            raise UserError(f"{key} is too long for the model's context of {context} tokens")
    return Inputs(recipe, base, tools, tasks, found, stamp)


def load_recipe_task(recipe: Recipe, name: str, path: str | None) -> Task | TextTask:
    if name in (HELD_OUT, HELD_OUT_QUESTIONS) and not path and recipe.corpus.held_out:
        return held_out_task(
            name, [d.text for d in corpus.read_held_out(recipe.corpus, recipe.data_dir, recipe.seed)]
        )
    return load_task(name, path, recipe.data_dir)


def _earlier_survey(
    recipe: Recipe, tasks: Sequence[Task | TextTask], run: RunFolder
) -> tuple[str | None, Any]:
    """The stamp of the corpus as it is now, and the run's survey if that was made of the same files."""
    if not all(source.is_files for source in recipe.corpus.sources):
        return None, None
    parts = [part for source in recipe.corpus.sources for part in corpus.list_parts(source, recipe.data_dir)]
    versions = [(part, files.filesystem(part).ukey(part)) for part in parts]
    stamp = files.digest_of([dataclasses.asdict(recipe.corpus), versions, tasks])
    stored = files.read_stored(run / "survey.json") if (run / "survey.json").exists() else {}
    return stamp, stored["survey"] if stored.get("stamp") == stamp else None
