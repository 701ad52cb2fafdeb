"""GUD-IR's first step: a model drafts the feedback that a question is likely to get."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from toolformer_jax.agent.chat import EndpointError, Message, Reply, Request, is_endpoint
from toolformer_jax.data import claim, files, model_files, streams
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.memory import method
from toolformer_jax.memory.store import Entry
from toolformer_jax.model.settings import DTypeName
from toolformer_jax.recipe.agents import open_chat_model

if TYPE_CHECKING:  # A drafter at an endpoint does without JAX.
    from toolformer_jax.finetune.settings import FinetuneSettings
    from toolformer_jax.model.loading import Model

_INSTRUCTION = "Do not answer. Write the one sentence of feedback that would best explain what is meant."
_EXAMPLES = (
    ("What is the contrary of <early>?", "I want an antonym."),
    ("Reading my brother's letters", "It is wrong to invade people's privacy."),
    ("Six friends split a bill of $42. What does each pay?", "Splitting means dividing."),
    ("How warm is it in Oslo?", "I want temperatures in Celsius."),
)
_MAX_TOKENS = 24
_SAMPLES = 8
_MARKER = "drafter.json"  # Marks the folder of a finetuned drafter, and says what it was made from.


class Drafter:
    """Drafts feedback with a chat model's `answer`, shown `examples` unless it was finetuned.

    A finetuned model's likeliest draft is some stored feedback word for word, however little it suits.
    So several drafts are sampled from it, and they agree only where it is sure.
    """

    def __init__(
        self,
        answer: Callable[[Sequence[Request]], list[Reply]],
        examples: Sequence[tuple[str, str]] = _EXAMPLES,
    ) -> None:
        self._answer = answer
        self._start = [Message("system", _INSTRUCTION), *method.turns(examples)] if examples else []
        self._sampling = [(None, None)] if examples else [(1.0, seed) for seed in range(_SAMPLES)]

    def __call__(self, questions: list[str]) -> list[list[str]]:
        replies = self._answer(
            [
                Request([*self._start, Message("user", question)], (), _MAX_TOKENS, (), temperature, seed)
                for question in questions
                for temperature, seed in self._sampling
            ]
        )
        if outage := next((reply for reply in replies if reply.finish == "outage"), None):
            raise EndpointError(f"no feedback could be drafted: {outage.error}")
        drafts = (reply.message.content.strip().partition("\n")[0] for reply in replies)
        return list(streams.chunks(drafts, len(self._sampling)))


def load_drafter(name: str, dtype: DTypeName = "auto", key_variable: str | None = None) -> Drafter:
    """Opens a folder that `finetune_drafter` wrote, or any chat model, as a drafter."""
    if is_endpoint(name) or not (files.user_path(name) / _MARKER).exists():
        return Drafter(open_chat_model(name, dtype, key_variable=key_variable).answer)
    from toolformer_jax.agent.brackets import BracketFormat
    from toolformer_jax.agent.local import LocalModel
    from toolformer_jax.model.loading import load_model

    model = load_model(name, dtype)
    return Drafter(LocalModel(model, name, BracketFormat(model.tokenizer)).answer, examples=())


def finetune_drafter(
    model: str,
    entries: Sequence[Entry],
    output: str | Path,
    *,
    epochs: float = 4,
    learning_rate: float = 1.5e-4,
    dtype: DTypeName = "auto",
) -> None:
    """Teaches a local model to follow each stored question with its feedback. The same call resumes."""
    from toolformer_jax.agent import brackets
    from toolformer_jax.finetune.loop import train_and_save
    from toolformer_jax.finetune.settings import FinetuneSettings
    from toolformer_jax.model.loading import load_model

    if not entries:
        raise UserError("the memory is empty, so there is nothing to finetune on")
    texts = [brackets.transcript(method.turns([entry[1:]])) for entry in entries]
    run = RunFolder(output)
    made_from = files.digest_of([model, texts, epochs, learning_rate, dtype])
    settings = FinetuneSettings(
        objective="paper",
        sequence_length=128,
        batch_size=2,
        epochs=epochs,
        learning_rate=learning_rate,
        dev_documents=0,
    )

    def same_drafter(stored: files.Json, now: files.Json) -> files.Json:
        if now | stored != now:  # The first release stored no digest of the model.
            raise UserError(
                f"{output} holds a drafter of another memory, model or setting; choose a new folder"
            )
        return now

    record = {"made_from": made_from, "model": model_files.model_digest(model)}
    with claim.claimed(run.root, _MARKER, record, reconcile=same_drafter):
        load = functools.partial(load_model, model, dtype, param_dtype=settings.param_dtype)
        train_and_save(load, entries, settings, 0, run, train=_train)


def _train(
    model: "Model", entries: Sequence[Entry], settings: "FinetuneSettings", seed: int, run: RunFolder, _: None
) -> "Model":
    """Trains as on a sequence-to-sequence task: a question is read, and only its feedback is learnt."""
    from toolformer_jax.agent.brackets import BracketFormat
    from toolformer_jax.finetune import data, examples, loop

    def example(entry: Entry) -> examples.Example:
        prompt = BracketFormat(tokenizer).prompt(Request([Message("user", entry.question)]))
        answer = [*tokenizer.encode_continuation(f" {entry.feedback}"), tokenizer.eos]
        whole = examples.next_tokens(np.array([*prompt, *answer], np.int32))
        return whole._replace(
            weights_T=np.repeat(np.array([0, 1], np.float32), [len(prompt) - 1, len(answer)])
        )

    tokenizer, (order, _dev) = model.tokenizer, data.split(len(entries), 0, seed)
    rows = data.pack((example(entries[i]) for i in order), settings.row_tokens)
    return loop.train_on_rows(
        model, rows, [], None, settings, loop.count_steps(settings, len(rows)), seed, run
    )
