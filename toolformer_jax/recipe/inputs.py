"""What a recipe reads. Every mistake in it is found here, before any weights are loaded."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from toolformer_jax.agent import transcripts
from toolformer_jax.annotate import proposals
from toolformer_jax.data import corpus, files, migration, model_files, progress, records, streams
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate import tool_use, turns
from toolformer_jax.evaluate.bfcl.problems import CallTask
from toolformer_jax.evaluate.problems import Task, TextTask, fingerprint
from toolformer_jax.evaluate.survey import Survey, survey
from toolformer_jax.evaluate.table import AnyTask
from toolformer_jax.evaluate.tasks import HELD_OUT, HELD_OUT_QUESTIONS, NAMES, held_out_task, load_task
from toolformer_jax.hosts import team
from toolformer_jax.model import loading, replicas, runtime
from toolformer_jax.model.tokenizer import load_tokenizer
from toolformer_jax.recipe import stages
from toolformer_jax.recipe.config import Recipe
from toolformer_jax.tools import find_tool
from toolformer_jax.tools.tool import Tool

_REWRITTEN = ("candidates", "annotated", "model", "plain", "evaluation", "perplexity")
_LEAST_ANCHOR_TEXT, _MOST_ANCHOR_TEXT = 10_000, 16_000_000  # Characters.


@dataclasses.dataclass(frozen=True)
class RunInputs:
    """A recipe with its tools, its tasks and a survey of its corpus."""

    recipe: Recipe
    base: Path  # The folder of the model to teach.
    tools: Sequence[Tool]
    tools_digest: str
    tasks: Sequence[AnyTask]
    survey: Survey
    stamp: str | None  # This stays the same for as long as the survey holds.

    @functools.cached_property
    def anchor_texts(self) -> list[str] | None:
        """The start of the user's text for anchors, which is more than training can use."""
        if (path := self.recipe.finetune.anchor_text) is None:
            return None
        texts, characters = [], 0
        for document in corpus.read_documents(corpus.CorpusSettings(path=path), self.recipe.data_dir):
            texts.append(document.text)
            if (characters := characters + len(document.text)) > _MOST_ANCHOR_TEXT:
                break
        if characters < _LEAST_ANCHOR_TEXT:
            raise UserError(
                f"finetune.anchor_text has {characters:,} characters, and needs {_LEAST_ANCHOR_TEXT:,} to "
                "hold a model to its base; give more, or leave it out"
            )
        return texts

    def digests(self) -> dict[str, Any]:
        """Returns the digests by which a run folder knows its inputs, wherever they lie."""
        return {
            "model": model_files.model_digest(self.base),
            "corpus": files.digest_of(self.survey.digest),
            "tools": self.tools_digest,
            "overlapping": files.digest_of(self.survey.overlapping),
            "tasks": {task.name: files.digest_of(fingerprint(task)) for task in self.tasks},
            **({"anchor_text": files.digest_of(self.anchor_texts)} if self.anchor_texts else {}),
        }

    def record(self, run: RunFolder) -> None:
        """Stores the tools' schemas for an export, and the survey, so that a restart need not read again."""
        files.write_stored(run / "schemas.json", {"tools": [tool.schema() for tool in self.tools]})
        files.write_stored(run / "corpus.json", self.survey.summary())
        files.write_stored(run / "survey.json", {"stamp": self.stamp, "survey": vars(self.survey)})

    def shards(self, indices: Sequence[int]) -> Iterator[dict[int, corpus.SourceDocument]]:
        """Yields the numbered documents of the given shards. Files before the first are not opened."""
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


def read_inputs(given: Recipe, run: RunFolder) -> RunInputs:
    """Reads and checks all that a run needs. Its recipe is `given`, completed from the run folder."""
    recipe, known_tools = stages.resumed(given, run), stages.stored_settings(run).get("contents.tools")
    tools = find_tools(recipe)
    if (tools_digest := _tools_digest(tools, known_tools)) != known_tools:
        # A run of the first release inherits `read_only` for the code that it began with. This code is new,
        # so the recipe itself must declare it read-only.
        check_tools([dataclasses.replace(tool, settings=given.tools[tool.name]) for tool in tools], recipe)
    check_tools(tools, recipe)
    replicas.check(recipe.model.mesh)
    tasks = [load_recipe_task(recipe, name, path) for name, path in recipe.evaluate.tasks.items()]
    for task in tasks:
        if isinstance(task, Task):
            tool_use.check_expected(task, tools)
        if task.name in recipe.evaluate.top_k and not (isinstance(task, Task) and task.has_answers):
            raise UserError(f"evaluate.top_k.{task.name}: that task has no accuracy to compare")
    # A large corpus takes hours to read, and a pre-empted run starts many times.
    avoided = [t for t in tasks if recipe.evaluate.decontaminate and isinstance(t, Task | TextTask)]
    stamp, known = team.everyone().once(lambda: _earlier_survey(recipe, avoided, run))
    found = Survey(**known) if known else survey(recipe.corpus, recipe.data_dir, recipe.seed, avoided)
    base = check_model(recipe, tools)
    row_tokens = recipe.finetune.sequence_length or (
        0 if recipe.finetune.is_anchored or recipe.corpus.is_conversations else recipe.finetune.row_tokens
    )
    if row_tokens > (context := loading.read_config(base).arch.max_seq_len):
        raise UserError(f"finetune.sequence_length is too long for the model's context of {context} tokens")
    read = [base, *(s.path for s in recipe.corpus.sources if s.is_files), *recipe.evaluate.tasks.values()]
    for name in _REWRITTEN:
        files.output_path(run / name, read)
    return RunInputs(recipe, base, tools, tools_digest, tasks, found, stamp)


def find_tools(recipe: Recipe) -> list[Tool]:
    """Returns the recipe's tools."""
    runtime.configure()  # It must come before the bar's thread.
    with progress.waiting("load tools"):
        return [find_tool(name, settings) for name, settings in recipe.tools.items()]


def check_tools(tools: Sequence[Tool], recipe: Recipe) -> None:
    """Refuses a tool that is not read-only, or that cannot propose calls as its settings say."""
    for tool in tools:
        safe = tool.for_annotation()
        if not recipe.corpus.is_conversations:
            proposals.check_tool(safe)


def check_model(recipe: Recipe, tools: Sequence[Tool]) -> Path:
    """Returns the model's folder, if its tokenizer and its context suit the settings of annotation."""
    base = loading.find_model(recipe.model.name)
    if recipe.corpus.is_conversations:
        transcripts.chat_templates(base)
        return base
    config = loading.read_config(base)
    tokenizer = load_tokenizer(base, config.bos, config.eos)
    proposals.check_fit(tools, recipe.annotate, tokenizer, config.arch.max_seq_len)
    return base


def _tools_digest(tools: Sequence[Tool], known: str | None) -> str:
    """Returns the digest of the tools, in the first release's form if the run folder knows them by that."""
    digest = files.digest_of(sorted((tool.name, tool.source) for tool in tools))
    if known in (None, digest):
        return digest
    old = ((t.name, migration.tool_source(t.source, getattr(t.settings, "model", None))) for t in tools)
    return known if known == files.digest_of(sorted(old)) else digest


def load_recipe_task(recipe: Recipe, name: str, path: str | None) -> AnyTask:
    """Loads one of a recipe's tasks, which may be made of the corpus's held-out documents."""
    if recipe.corpus.is_conversations:
        return _conversation_task(recipe, name, path)
    if name in (HELD_OUT, HELD_OUT_QUESTIONS) and not path and recipe.corpus.held_out:
        return held_out_task(
            name, [d.text for d in corpus.read_held_out(recipe.corpus, recipe.data_dir, recipe.seed)]
        )
    if isinstance(task := load_task(name, path, recipe.data_dir), CallTask | turns.ConversationTask):
        raise UserError(f"evaluate.tasks.{name} is for a chat model; measure it with `toolformer evaluate`")
    return task


def _conversation_task(recipe: Recipe, name: str, path: str | None) -> turns.ConversationTask:
    if not re.fullmatch(r"[\w-]{1,64}", name) or (name in NAMES and name != HELD_OUT):
        raise UserError(
            f"evaluate.tasks.{name}: a run on chat logs takes conversations, under a name of your own"
        )
    if path:
        settings = corpus.CorpusSettings(path=path, prepare="conversations")
        if recipe.corpus.path and records.format_of(Path(path)) == records.format_of(
            Path(recipe.corpus.path)
        ):
            keys = ("fields", "date_field", "encoding")  # Logs of one kind are read alike.
            settings = dataclasses.replace(settings, **{key: getattr(recipe.corpus, key) for key in keys})
        documents = corpus.read_documents(settings, recipe.data_dir)
    elif name == HELD_OUT and recipe.corpus.held_out:
        documents = corpus.read_held_out(recipe.corpus, recipe.data_dir, recipe.seed)
    else:
        raise UserError(
            f"evaluate.tasks.{name} needs a file of conversations, or as held_out, corpus.held_out"
        )
    return turns.conversation_task(name, (Conversation.of(each.text) for each in documents))


def _earlier_survey(
    recipe: Recipe, tasks: Sequence[Task | TextTask], run: RunFolder
) -> tuple[str | None, Any]:
    """Returns the stamp of the corpus as it is now, and the run's survey if that has the same stamp."""
    if not all(source.is_files for source in recipe.corpus.sources):
        return None, None
    parts = [part for source in recipe.corpus.sources for part in corpus.list_parts(source, recipe.data_dir)]
    versions = [(part, files.filesystem(part).ukey(str(part))) for part in parts]
    stamp = files.digest_of([recipe.corpus.fingerprint(), versions, list(map(fingerprint, tasks))])
    stored = files.read_stored(run / "survey.json") if (run / "survey.json").exists() else {}
    return stamp, stored["survey"] if stored.get("stamp") == stamp else None
