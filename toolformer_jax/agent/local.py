"""A local model behind the chat interface. Its format says how turns and calls are written."""

from collections.abc import Collection, Sequence
from typing import Protocol

import yaml

from toolformer_jax.agent import chat
from toolformer_jax.agent.brackets import BracketFormat
from toolformer_jax.agent.chat import Message, Reply, Request, ToolCall, Write
from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.agent.template import TemplateFormat, find_template
from toolformer_jax.data import files, streams
from toolformer_jax.engine import decoding
from toolformer_jax.engine.vocabulary import RankedToken
from toolformer_jax.errors import UserError
from toolformer_jax.model.loading import RUN_SUBFOLDER, Model


class Format(Protocol):
    @property
    def ends(self) -> Collection[int | None]:
        """The tokens that end a turn."""

    @property
    def watched(self) -> int:
        """The token whose rank the engine reports, and which it never predicts itself."""

    @property
    def ranks(self) -> int:
        """How many of its highest ranks must be told apart from the rest."""

    def prompt(self, request: Request) -> list[int]: ...

    def next_token(self, request: Request, written: str, token: int, rank: int) -> int: ...

    def is_over(self, request: Request, written: str) -> bool: ...

    def settled(self, request: Request, written: str) -> str:
        """The start of the reply's content that no further token can change."""

    def read(self, request: Request, written: str) -> tuple[str, list[tuple[str, str]]]:
        """The reply's content, and the name and arguments of each call."""


class LocalModel:
    """Greedy, so a request always gets the same reply."""

    def __init__(self, model: Model, name: str = "local", format: Format | None = None) -> None:
        self.model, self.name, self.format = model, name, format or _format(model)

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        return self._decode(requests, None)

    def stream(self, request: Request, write: Write) -> Reply:
        show = streams.increments(write)
        [reply] = self._decode([request], show)
        show(reply.message.content)
        return reply

    def _decode(self, requests: Sequence[Request], show: Write | None) -> list[Reply]:
        replies, scripts = dict[int, Reply](), dict[int, decoding.Script[Reply]]()
        for i, request in enumerate(requests):
            try:
                scripts[i] = self._script(request, self._prompt(request), show)
            except UserError as error:
                replies[i] = chat.failure("rejected", str(error))
        order, room = list(scripts), max((request.max_tokens for request in requests), default=0)
        watched = RankedToken(self.format.watched, self.format.ranks)
        for n, reply in decoding.decode(self.model, list(scripts.values()), watched, room):
            replies[order[n]] = reply
        return [replies[i] for i in range(len(requests))]

    def _prompt(self, request: Request) -> list[int]:
        prompt, context = self.format.prompt(request), self.model.arch.max_seq_len
        if not 0 < len(prompt) < context:
            raise UserError(
                f"the conversation has {len(prompt)} tokens, and the model's context is {context}"
            )
        return prompt

    def _script(self, request: Request, prompt: list[int], show: Write | None) -> decoding.Script[Reply]:
        format, room = self.format, min(request.max_tokens, self.model.arch.max_seq_len - len(prompt))
        fed, tokens, written, is_over = prompt, list[int](), "", False
        while not is_over and len(tokens) < max(room, 1):
            likeliest, rank, _ = yield fed
            token = format.next_token(request, written, likeliest, rank)
            if is_over := token in format.ends:
                break
            fed = [token]
            tokens += fed
            whole = self.model.tokenizer.decode_continuation(tokens)
            written = chat.before(whole, request.stop)
            is_over = written != whole or format.is_over(request, written)
            if show:
                certain = written.rstrip("\N{REPLACEMENT CHARACTER}")  # It may lack bytes yet.
                show(format.settled(request, chat.before(certain, request.stop, or_their_start=True)))
        content, found = format.read(request, written)
        calls = tuple(ToolCall(chat.call_id(request.messages, n), *call) for n, call in enumerate(found))
        return Reply(
            Message("assistant", content, calls),
            "calls" if calls else "stop" if is_over else "length",
            len(prompt),
            len(tokens),
        )


def _format(model: Model) -> Format:
    """A model that a run finetuned writes bracket calls, even if it began as a chat model."""
    config = model.folder.resolve().parent / "config.yaml"
    if model.folder.resolve().name == RUN_SUBFOLDER and config.with_name("stages.json").exists():
        recipe = yaml.safe_load(config.read_text(encoding="utf-8"))
        settings = files.validate(DecodeSettings, recipe["decode"], config)
        return BracketFormat(model.tokenizer, settings, learned=recipe["tools"])
    if source := find_template(model.folder):
        return TemplateFormat(model.folder, source, model.tokenizer.eos)
    return BracketFormat(model.tokenizer)
