"""Runs the experiments into a folder. Every reply is kept there, so the same call resumes and runs add up."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import diskcache

from toolformer_jax.agent import chat
from toolformer_jax.agent.chat import ChatModel, Message, Reply, Request, ToolCall
from toolformer_jax.data import files, progress
from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.memory import retrievers
from toolformer_jax.memory.drafting import Drafter
from toolformer_jax.memory.experiments import ethics, facts, results, stream, tool_use, words
from toolformer_jax.memory.experiments.family import Family
from toolformer_jax.memory.lookup import Memory
from toolformer_jax.memory.retrievers import RetrieverSettings

METHODS = ("no-mem", "grow-prompt", "memprompt")
GROWN_TOKENS = 2048

_GENERATED = {
    **dict.fromkeys(["lexical", "scrambling", "hindi", "punjabi"], words.load),
    **dict.fromkeys(["ethics-category", "ethics-principle"], ethics.load),
}
_PUBLISHED = {
    "webquestions": facts.load,
    **{f"tools-{name}": tool_use.load for name in ("stories", "asdiv", "svamp", "mawps")},
}
BUILT_IN = (*_GENERATED, "tools-stories")


def load_family(name: str, path: str | None, count: int, seed: int, data_dir: str | None = None) -> Family:
    if name in _GENERATED:
        family = _GENERATED[name](name, path and files.locate(path, data_dir), count, seed)
    elif name in _PUBLISHED:
        family = _PUBLISHED[name](name, path, count, seed, data_dir)
    else:
        raise UserError(f"unknown family {name!r}; {suggestion(name, [*_GENERATED, *_PUBLISHED])}")
    if not family.questions:
        raise UserError(f"{path or name} leaves no question to ask")
    return family


class SavedReplies:
    """A chat model that is asked nothing twice."""

    def __init__(self, model: ChatModel, cache: diskcache.Cache) -> None:
        self.name, self._model, self._cache = model.name, model, cache

    def get(self, request: Request) -> Reply | None:
        if (saved := self._cache.get(files.digest_of(request))) is None:
            return None
        (role, content, calls, _), *rest = json.loads(saved)
        return Reply(Message(role, content, tuple(ToolCall(*call) for call in calls)), *rest)

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        new = {files.digest_of(request): request for request in requests if self.get(request) is None}
        replies = self._model.answer(list(new.values()))
        with self._cache.transact():
            for key, reply in zip(new, replies, strict=True):
                if not reply.error:
                    self._cache[key] = json.dumps(reply)
        if error := next((reply.error for reply in replies if reply.error), None):
            raise UserError(f"a question got no answer, and the same command resumes: {error}")
        return [saved for request in requests if (saved := self.get(request))]


def run_experiments(
    model: ChatModel,
    families: Mapping[str, str | None],
    output: str | Path,
    *,
    questions: int = 300,
    methods: Sequence[str] = METHODS,
    probabilities: Sequence[float] = (0.15, 0.5, 1.0),
    retriever: RetrieverSettings | None = None,
    seed: int = 0,
    data_dir: str | None = None,
) -> list[dict[str, Any]]:
    """`families` maps a name to its file, or to None. Writes `results.json` and `report.html`.

    Returns the summary of every run in the folder.
    """
    if files.is_url(str(output)):
        raise UserError(f"{output}: the experiments need a local folder")
    folder, retriever = files.user_path(output), retriever or RetrieverSettings()
    loaded = {name: load_family(name, path, questions, seed, data_dir) for name, path in families.items()}
    _claim(folder, model)
    with diskcache.Cache(str(folder / "replies"), eviction_policy="none") as cache:
        replies = SavedReplies(model, cache)
        for name, family in loaded.items():
            about = {"family": name, "data": _source(name, families[name]), "seed": seed}
            for label, probability, learner in _learners(
                model, replies, family, retriever, methods, probabilities
            ):
                run = about | {"method": label, "probability": probability}
                total, items = len(family.questions) + len(family.held_out), []
                with progress.bar(f"{name} {label} {probability or ''}", total, "question") as bar:
                    for item in stream.play(learner, replies, probability or 0, seed):
                        items.append(item)
                        bar.update()
                results.save_run(folder, run, items)
                results.write_results(folder, model.name)
    return results.write_results(folder, model.name)


def _learners(
    model: ChatModel,
    replies: SavedReplies,
    family: Family,
    settings: RetrieverSettings,
    methods: Sequence[str],
    probabilities: Sequence[float],
) -> Iterator[tuple[str, float | None, stream.NoMemory]]:
    if "no-mem" in methods:
        yield "NO-MEM", None, stream.NoMemory(family)
    if "memprompt" in methods:
        drafter = Drafter(replies.answer, [(example.text, example.feedback) for example in family.examples])
        retriever = retrievers.open_retriever(settings, family.retriever, drafter)
        for probability in probabilities:
            memory = Memory(None, retriever, settings.threshold)
            yield (
                f"MemPrompt ({settings.label(family.retriever)})",
                probability,
                stream.MemPrompt(family, memory),
            )
    if "grow-prompt" in methods:
        count_tokens, context = _measure(model)
        budget = min(GROWN_TOKENS, context - family.template.max_tokens)
        for probability in probabilities:
            yield "GROW-PROMPT", probability, stream.GrowPrompt(family, count_tokens, budget)


def _measure(model: Any) -> tuple[Callable[[Request], int], int]:
    """How to count a prompt's tokens, and the context. An endpoint tells neither, so they are estimated."""
    if chat.is_endpoint(model.name):
        return lambda request: sum(5 + len(m.content) // 4 for m in request.messages), 2 * GROWN_TOKENS
    return lambda request: len(model.format.prompt(request)), model.model.arch.max_seq_len


def _source(name: str, path: str | None) -> str:
    if path or name not in BUILT_IN:
        return Path(path).name if path else "published"
    return "synthetic" if name.startswith("ethics") else "built-in"


def _claim(folder: Path, model: Any) -> None:
    """A folder holds the replies of one model."""
    identity = model.name
    if not chat.is_endpoint(model.name):
        from toolformer_jax.model.loading import model_files

        identity = f"{files.digest(model_files(model.model.folder))} {model.model.decoder.dtype}"
    record = folder / "model.json"
    if record.exists():
        if files.read_stored(record)["identity"] != identity:
            raise UserError(f"{folder} holds the experiments of another model or dtype; choose a new folder")
    elif folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty; choose a new folder")
    else:
        files.write_stored(record, {"identity": identity})
