"""Runs the experiments into a folder, which keeps every reply so that the same call resumes."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import diskcache

from toolformer_jax.agent import chat
from toolformer_jax.agent.chat import ChatModel, Message, Reply, Request, ToolCall
from toolformer_jax.data import claim, files, model_files, progress
from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.memory import retrievers
from toolformer_jax.memory.drafting import Drafter
from toolformer_jax.memory.experiments import ethics, facts, results, stream, tool_use, words
from toolformer_jax.memory.experiments.family import Family
from toolformer_jax.memory.lookup import Memory
from toolformer_jax.memory.retrievers import RetrieverSettings
from toolformer_jax.memory.store import local_path

METHODS = ("no-mem", "grow-prompt", "memprompt")
MAX_PROMPT_TOKENS = 2048  # GROW-PROMPT's prompt grows to this length.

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
    """Returns the first `count` questions of a family, from a file or from its default data."""
    if name in _GENERATED:
        family = _GENERATED[name](name, files.locate(path, data_dir) if path else None, count, seed)
    elif name in _PUBLISHED:
        family = _PUBLISHED[name](name, path, count, seed, data_dir)
    else:
        raise UserError(f"unknown family {name!r}; {suggestion(name, [*_GENERATED, *_PUBLISHED])}")
    if not family.questions:
        raise UserError(f"{path or name} leaves no question to ask")
    return family


class ReplyCache:
    """A chat model whose replies are kept on disk, so that it is asked nothing twice."""

    def __init__(self, model: ChatModel, cache: diskcache.Cache) -> None:
        self.name, self._model, self._cache = model.name, model, cache

    def get(self, request: Request) -> Reply | None:
        """Returns the reply if the request has been answered before."""
        if (saved := self._cache.get(_key(request))) is None:
            return None
        (role, content, calls, *_), *rest = json.loads(saved)
        return Reply(Message(role, content, tuple(ToolCall(*call) for call in calls)), *rest)

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Answers the requests. If one fails, the other replies are kept before the error is raised."""
        new = {_key(request): request for request in requests if self.get(request) is None}
        replies = self._model.answer(list(new.values()))
        with self._cache.transact():
            for key, reply in zip(new, replies, strict=True):
                if not reply.error:
                    self._cache[key] = json.dumps(reply)
        if error := next((reply.error for reply in replies if reply.error), None):
            raise UserError(f"a question got no answer, and the same command resumes: {error}")
        return [saved for request in requests if (saved := self.get(request))]


def _key(request: Request) -> str:
    """Digests the fields that the experiments set. Stored folders hold these keys, so the shape must stay."""
    messages = [[m.role, m.content, [call[:3] for call in m.calls], m.call_id] for m in request.messages]
    return files.digest_of([messages, request.tools, request.max_tokens, request.stop])


class _Method(NamedTuple):
    label: str
    probability: float | None
    learner: stream.NoMemory
    digests: Sequence[str] = ()  # Those of the retriever's files.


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
    """Compares NO-MEM, GROW-PROMPT and MemPrompt on streams of questions with a simulated user.

    Args:
        model: The chat model that answers.
        families: The name of each family of questions, with its file, or None for the default data.
        output: A local folder, which gets `results.json` and `report.html`. The same call resumes.
        questions: The length of each stream.
        methods: Any of `no-mem`, `grow-prompt` and `memprompt`.
        probabilities: How likely the user is to correct a mistake. Each value is a run.
        retriever: MemPrompt's retriever. By default each family has its own.
        seed: Fixes the generated questions and the user's choices.
        data_dir: Where relative paths and published data are also looked for.

    Returns:
        The summary of every run in the folder, those of earlier calls included.
    """
    folder, retriever = local_path(output, "the experiments' folder"), retriever or RetrieverSettings()
    loaded = {name: load_family(name, path, questions, seed, data_dir) for name, path in families.items()}
    files.output_path(folder, [*families.values(), retriever.head, retriever.encoder, retriever.drafter])
    identity, count_tokens, context = _measure(model)

    def same_model(stored: files.Json, now: files.Json) -> files.Json:
        if stored != now:
            raise UserError(f"{folder} holds the experiments of another model or dtype; choose a new folder")
        return now

    with (
        claim.claimed(folder, "model.json", {"identity": identity}, reconcile=same_model),
        diskcache.Cache(str(folder / "replies"), eviction_policy="none") as cache,
    ):
        replies, runs = ReplyCache(model, cache), []
        for name, family in loaded.items():
            budget = min(MAX_PROMPT_TOKENS, context - family.template.max_tokens)
            about = {"family": name, "data": _source(name, families[name]), "seed": seed}
            for method in _methods(family, methods, probabilities, retriever, replies, count_tokens, budget):
                _play(folder, about, method, replies)
            runs = results.write_results(folder, model.name)
        return runs


def _methods(
    family: Family,
    names: Sequence[str],
    probabilities: Sequence[float],
    settings: RetrieverSettings,
    replies: ReplyCache,
    count_tokens: Callable[[Request], int],
    budget: int,
) -> Iterator[_Method]:
    if "no-mem" in names:
        yield _Method("NO-MEM", None, stream.NoMemory(family))
    if "memprompt" in names:
        drafter = Drafter(replies.answer, [(example.text, example.feedback) for example in family.examples])
        retriever = retrievers.open_retriever(settings, family.retriever, drafter)
        label = f"MemPrompt ({settings.label(family.retriever)})"
        digests = [files.digest([files.user_path(settings.head)])] if settings.head else []
        digests += filter(None, [settings.drafter and model_files.model_digest(settings.drafter)])
        for probability in probabilities:
            memory = Memory(None, retriever, settings.threshold)
            yield _Method(label, probability, stream.MemPrompt(family, memory), digests)
    if "grow-prompt" in names:
        for probability in probabilities:
            yield _Method("GROW-PROMPT", probability, stream.GrowPrompt(family, count_tokens, budget))


def _play(folder: Path, about: dict[str, Any], method: _Method, replies: ReplyCache) -> None:
    """Plays one stream, and stores it under a name that every setting and input goes into."""
    family = method.learner.family
    asked = [*family.questions, *family.held_out]
    run = about | {"method": method.label, "probability": method.probability}
    run["questions"] = files.digest_of([question.text for question in asked])
    if results.run_file(folder, run).exists():  # The first release named a run without its inputs.
        return
    labels = [(question.task, question.feedback, question.answers) for question in asked]
    run["inputs"] = files.digest_of([labels, _key(family.template), method.digests])
    title, items = f"{run['family']} {method.label} {method.probability or ''}", []
    with progress.bar(title, len(asked), "question") as bar:
        for item in stream.play(method.learner, replies, method.probability or 0, about["seed"]):
            items.append(item)
            bar.update()
    files.write_stored(results.run_file(folder, run), {"run": run, "items": items})


def _measure(model: ChatModel) -> tuple[str, Callable[[Request], int], int]:
    """Returns a model's identity, a function that counts a prompt's tokens, and the model's context."""
    if not chat.is_endpoint(model.name):
        from toolformer_jax.agent.local import LocalModel  # It loads JAX, which an endpoint does not need.

        if isinstance(model, LocalModel):
            local = model.model
            identity = f"{model_files.model_digest(local.folder)} {local.decoder.dtype}"
            return identity, lambda request: len(model.format.prompt(request)), local.arch.max_seq_len
    # An endpoint tells neither, so both are estimated.
    return model.name, lambda r: sum(5 + len(m.content) // 4 for m in r.messages), 2 * MAX_PROMPT_TOKENS


def _source(name: str, path: str | None) -> str:
    if path or name not in BUILT_IN:
        return Path(path).name if path else "published"
    return "synthetic" if name.startswith("ethics") else "built-in"
