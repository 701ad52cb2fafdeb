"""Decoding with tools: a call starts when its token is in the top k, and runs at the arrow.

A prompt that has to wait for its tool leaves the batch, so it holds up no other, and the tool gets the calls
of many prompts together. All that have waited go on in the next round.
"""

import contextlib
import dataclasses
import datetime
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from toolformer_jax import calls as syntax
from toolformer_jax.agents import calling, markers
from toolformer_jax.agents.settings import DecodeSettings
from toolformer_jax.calls import Call
from toolformer_jax.engine import decoding, scoring
from toolformer_jax.errors import UserError
from toolformer_jax.model.loading import Model
from toolformer_jax.tools import READY
from toolformer_jax.tools.signature import ArgumentError
from toolformer_jax.tools.tool import NOWHERE, Context, Tool
from toolformer_jax.tools.worker import CUT, FAILED, Outcome

_RESULT_TOKENS = 128  # A longer result is cut.


class Generation(NamedTuple):
    text: str  # What follows the prompt, calls included.
    plain: str  # The same without the calls.
    calls: list[Call]  # Offsets count in `plain`. A call that failed has an empty result.
    faults: tuple[str, ...] = ()  # For each call that `failed`, `timed_out` or was `cut`.


@dataclasses.dataclass(frozen=True)
class Agent:
    model: Model
    settings: DecodeSettings = dataclasses.field(default_factory=DecodeSettings)
    tools: Sequence[Tool] = READY
    finished: Callable[[str], bool] | None = None  # Ends a generation early, given its plain text.
    off: Set[str] = frozenset()  # A call of one of these goes to the likeliest of the other tools.

    def generate(self, prompts: Iterable[str], contexts: Iterable[Context] | None = None) -> list[Generation]:
        """Continues each prompt. A context without a date has today's."""
        return [generation for _, generation in sorted(self.as_completed(prompts, contexts))]

    def as_completed(
        self, prompts: Iterable[str], contexts: Iterable[Context] | None = None
    ) -> Iterator[tuple[int, Generation]]:
        """Each prompt's index and generation, as it ends."""
        pairs = zip(
            prompts, itertools.repeat(NOWHERE) if contexts is None else contexts, strict=contexts is not None
        )
        return self._decode([_Draft(self, prompt, context) for prompt, context in pairs])

    def stream(self, prompt: str, write: Callable[[str], object], context: Context = NOWHERE) -> Generation:
        """Continues one prompt, and hands `write` each piece of text as it appears."""
        shown = 0

        def show(text: str) -> None:
            nonlocal shown
            whole = text.rstrip("\N{REPLACEMENT CHARACTER}")  # The last character may lack bytes yet.
            write(whole[shown:])
            shown = len(whole)

        [(_, generation)] = self._decode([_Draft(self, prompt, context, show)])
        write(generation.text[shown:])
        return generation

    def _decode(self, drafts: Sequence["_Draft"]) -> Iterator[tuple[int, Generation]]:
        settings, opener = self.settings, markers.opener_token(self.model.tokenizer)
        room = settings.max_tokens + settings.max_calls * (settings.call_tokens + _RESULT_TOKENS)
        active = list(range(len(drafts)))
        while active:
            waiting = []
            for n, _ in decoding.decode(
                self.model, [drafts[i].script(len(drafts) == 1) for i in active], opener, room
            ):
                if drafts[active[n]].is_waiting:
                    waiting.append(active[n])
                else:
                    yield active[n], drafts[active[n]].generation()
            self._redirect([drafts[i] for i in sorted(waiting) if drafts[i].needs_name])
            active = []
            for i in sorted(waiting):
                drafts[i].receive()
                if drafts[i].is_over:
                    yield i, drafts[i].generation()
                else:
                    active.append(i)

    def _redirect(self, drafts: Sequence["_Draft"]) -> None:
        """Writes the name that the model would have written, if those switched off had no probability."""
        if not drafts:
            return
        encode = self.model.tokenizer.encode_continuation
        names = [encode(syntax.OPEN + name)[1:] for name in drafts[0].tools]
        queries = (draft.query(name) for draft in drafts for name in names)
        losses = [each.sum() for each in scoring.token_losses(self.model, queries)]
        for draft, best in zip(drafts, np.reshape(losses, (len(drafts), -1)).argmin(1), strict=True):
            draft.take_name(names[best])


class _Running(NamedTuple):
    call: Call
    outcome: calling.Pending | None  # None for a call that could not be made.
    is_instant: bool


class _Draft:
    """One prompt's continuation, as far as it has come."""

    def __init__(
        self, agent: Agent, prompt: str, context: Context, show: Callable[[str], None] | None = None
    ):
        self._agent, self._tokenizer, self._show = agent, agent.model.tokenizer, show
        self._read, self._opener = self._tokenizer.decode_continuation, markers.opener_token(self._tokenizer)
        self._context = context._replace(date=context.date or agent.settings.today or datetime.date.today())
        self._prompt = [self._tokenizer.bos, *self._tokenizer.encode(prompt).ids]
        self._room = agent.model.arch.context - len(self._prompt)
        if self._room < 1:
            raise UserError(
                f"the prompt {prompt[:40]!r}... has {len(self._prompt)} tokens, "
                f"and the model's context is {agent.model.arch.context}"
            )
        self.tools = {tool.name: tool for tool in agent.tools if tool.name not in agent.off}
        self._written: list[int] = []
        self._plain: list[int] = []
        self._calls: list[Call] = []
        self._faults: list[str] = []
        self._request: int | None = None  # Where it starts in `_written`, while a call is being written.
        self._running: _Running | None = None
        self.needs_name = self._redirected = self._ended = False

    @property
    def is_waiting(self) -> bool:
        return self.needs_name or self._running is not None

    @property
    def is_over(self) -> bool:
        return self._ended or len(self._written) >= self._room

    def generation(self) -> Generation:
        return Generation(
            self._read(self._written), self._read(self._plain), self._calls, tuple(self._faults)
        )

    def script(self, alone: bool) -> decoding.Script[None]:
        """Goes on until the end, or until it has to wait. One that is `alone` waits where it is."""
        fed = self._prompt + self._written
        while True:
            token, opener_rank = yield fed
            length = len(self._written)
            if self._request is None:
                self._write_text(token, opener_rank)
            else:
                self._write_request(token, self._request)
            self._display()
            if self._running and (alone or self._running.is_instant):
                self.receive()
            if self.is_waiting or self.is_over:
                return
            fed = self._written[length:]

    def _display(self) -> None:
        # A tool's name is shown once it can no longer be taken back.
        if self._show and (self._request is None or "(" in self._read(self._written[self._request :])):
            self._show(self._read(self._written))

    def _write_text(self, token: int, opener_rank: int) -> None:
        settings, finished = self._agent.settings, self._agent.finished
        if opener_rank < settings.top_k and len(self._calls) < settings.max_calls and self.tools:
            self._written.append(self._opener)
            self._request, self._redirected = len(self._written), False
        elif token == self._tokenizer.eos:
            self._ended = True
        else:
            self._written.append(token)
            self._plain.append(token)
            is_long = len(self._plain) >= settings.max_tokens
            self._ended = is_long or bool(finished and finished(self._read(self._plain)))

    def _write_request(self, token: int, start: int) -> None:
        last = [] if token == self._tokenizer.eos else [token]
        tokens = self._written[start:] + last
        request = self._read(tokens)
        name, bracket, _ = request.partition("(")
        if bracket and name.strip() in self._agent.off and not self._redirected:
            del self._written[start:]
            self.needs_name = self._redirected = True
        elif not last or len(tokens) >= self._agent.settings.call_tokens or syntax.request_is_over(request):
            self._written += last if request.endswith(syntax.ARROW.strip()) else self._with_arrow(last)
            self._request, self._running = None, self._start(request)
        else:
            self._written += last

    def _with_arrow(self, last: list[int]) -> list[int]:
        """For a call that was closed without an arrow, or lost its way. What it meant to close is kept."""
        kept = self._read(last).partition(syntax.CLOSE)[0].rstrip()
        return [*self._tokenizer.encode(kept).ids, *self._tokenizer.encode_continuation(syntax.ARROW)]

    def _start(self, request: str) -> _Running:
        name, input = syntax.parse_request(request) or ("", request)
        call, tool = Call(len(self._read(self._plain)), name, input, ""), self.tools.get(name)
        if tool is not None:
            with contextlib.suppress(ArgumentError):
                pending = calling.start(self._agent.model, tool, input, self._context)
                return _Running(call, pending, tool.settings.timeout is None)
        return _Running(call, None, True)

    def receive(self) -> None:
        """Waits for the call that is running, if one is, and writes its result."""
        if self._running is None:
            return
        (call, pending, _), self._running = self._running, None
        result, fault, _ = pending() if pending else Outcome(fault=FAILED)
        response = markers.response_tokens(self._tokenizer, result)
        if len(response) > _RESULT_TOKENS:
            result, fault = self._tokenizer.decode(response[:_RESULT_TOKENS]).strip(), CUT
            response = markers.response_tokens(self._tokenizer, result)
        self._written += response
        self._calls.append(dataclasses.replace(call, result=result))
        self._faults += [fault] if fault else []

    def query(self, name: list[int]) -> scoring.Query:
        tokens = self._prompt + (self._written + name)[: self._room]
        return scoring.Query(tokens, range(len(self._prompt) + len(self._written), len(tokens)))

    def take_name(self, name: list[int]) -> None:
        self._written += name
        self.needs_name = False
