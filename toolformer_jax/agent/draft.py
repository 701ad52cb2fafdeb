"""One prompt's continuation: when a call starts, what may stand in it, and how its result comes in."""

import dataclasses
import datetime
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from toolformer_jax import calls as syntax
from toolformer_jax.agent import calling, markers
from toolformer_jax.calls import Call
from toolformer_jax.engine import decoding, scoring
from toolformer_jax.engine.vocabulary import Prediction
from toolformer_jax.errors import UserError
from toolformer_jax.tools.tool import Context, Tool
from toolformer_jax.tools.worker import CUT, FAILED, Outcome

if TYPE_CHECKING:
    from toolformer_jax.agent.toolformer import Agent

RESULT_TOKENS = 128  # A longer result is cut.
_REPLACEMENTS = 32  # Of each tool, that are weighed in place of a malformed call.


class Generation(NamedTuple):
    text: str  # What follows the prompt, calls included.
    plain: str  # The same without the calls.
    calls: list[Call]  # Offsets count in `plain`. A call that failed has an empty result.
    faults: tuple[str, ...] = ()  # For each call that `failed`, `timed_out` or was `cut`.


class _Request(NamedTuple):
    """A call that is being written."""

    start: int  # Just after its opener.
    tools: dict[str, Tool]  # Those that are worth their cost here.
    is_chained: bool
    is_renamed: bool = False


class _Running(NamedTuple):
    call: Call
    outcome: calling.Pending | None  # None for a call that could not be made.
    is_instant: bool


class Draft:
    def __init__(
        self, agent: "Agent", prompt: str, context: Context, show: Callable[[str], None] | None = None
    ):
        self._agent, self._tokenizer, self._show = agent, agent.model.tokenizer, show
        self._read, self._opener = self._tokenizer.decode_continuation, markers.opener_token(self._tokenizer)
        self._context = context._replace(date=context.date or agent.settings.today or datetime.date.today())
        self._given, self._prompt = prompt, [self._tokenizer.bos, *self._tokenizer.encode(prompt).ids]
        self._room = agent.model.arch.max_seq_len - len(self._prompt)
        if self._room < 1:
            raise UserError(
                f"the prompt {prompt[:40]!r}... has {len(self._prompt)} tokens, "
                f"and the model's context is {agent.model.arch.max_seq_len}"
            )
        self._tools = {tool.name: tool for tool in agent.tools if tool.name not in agent.off}
        self._written: list[int] = []
        self._plain: list[int] = []
        self._calls: list[Call] = []
        self._faults: list[str] = []
        self._request: _Request | None = None
        self._options: list[str] | None = None  # To follow the opener, in place of the model's words.
        self._running: _Running | None = None
        self._chains = self._in_a_row = 0
        self._is_withdrawn = self._ended = False

    @property
    def is_waiting(self) -> bool:
        return self._options is not None or self._running is not None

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
            prediction = yield fed
            length = len(self._written)
            if self._request is None:
                self._write_text(prediction)
            else:
                self._write_request(prediction.token, self._request)
            self._display()
            if self._running and (alone or self._running.is_instant):
                self.receive()
            if self.is_waiting or self.is_over:
                return
            fed = self._written[length:]

    def _display(self) -> None:
        """Only what can no longer be taken back."""
        if self._show and (
            self._request is None
            or (
                not self._agent.settings.constrained
                and "(" in self._read(self._written[self._request.start :])
            )
        ):
            # The last character may lack bytes yet.
            self._show(self._read(self._written).rstrip("\N{REPLACEMENT CHARACTER}"))

    def _write_text(self, prediction: Prediction) -> None:
        settings, finished, (token, rank, lead) = self._agent.settings, self._agent.finished, prediction
        is_chained = 0 < self._in_a_row < settings.chain and lead >= np.log(settings.chain_odds)
        is_wanted = is_chained or (rank < settings.top_k and self._chains < settings.max_calls)
        # The nats that it would cost the model to do without a call, if the token were its only other choice.
        worth = np.logaddexp(0, lead) if is_wanted and not self._is_withdrawn else -1
        if tools := {name: tool for name, tool in self._tools.items() if tool.settings.cost <= worth}:
            self._written.append(self._opener)
            self._request = _Request(len(self._written), tools, is_chained)
        elif token == self._tokenizer.eos:
            self._ended = True
        else:
            self._written.append(token)
            self._plain.append(token)
            self._in_a_row, self._is_withdrawn = 0, False
            is_long = len(self._plain) >= settings.max_tokens
            self._ended = is_long or bool(finished and finished(self._read(self._plain)))

    def _write_request(self, token: int, request: _Request) -> None:
        settings, last = self._agent.settings, [] if token == self._tokenizer.eos else [token]
        tokens = self._written[request.start :] + last
        text = self._read(tokens)
        name, bracket, _ = (part.strip() for part in text.partition("("))
        is_over = not last or len(tokens) >= settings.call_tokens or syntax.request_is_over(text)
        is_barred = name not in request.tools and (
            settings.constrained or name in self._agent.off or name in self._tools
        )
        if bracket and is_barred and not request.is_renamed:
            del self._written[request.start :]
            self._request, self._options = request._replace(is_renamed=True), list(request.tools)
        elif not is_over:
            self._written += last
        elif settings.constrained and not self._is_sound(request, syntax.parse_request(text)):
            del self._written[request.start :]
            self._options = list(self._replacements(request, name))
        else:
            self._written += last if text.endswith(syntax.ARROW.strip()) else self._with_arrow(last)
            self._start(request, text)

    def _with_arrow(self, last: list[int]) -> list[int]:
        """For a call that was closed without an arrow, or lost its way. What it meant to close is kept."""
        kept = self._read(last).partition(syntax.CLOSE)[0].rstrip()
        return [*self._tokenizer.encode(kept).ids, *self._tokenizer.encode_continuation(syntax.ARROW)]

    def _before(self, request: _Request) -> str:
        """The text so far. In a chain, the last result stands at its end."""
        result = f" {self._calls[-1].result}" if request.is_chained else ""
        return self._given + self._read(self._plain) + result

    def _is_sound(self, request: _Request, call: tuple[str, str] | None) -> bool:
        if call is None or (tool := request.tools.get(call[0])) is None or not tool.fits(call[1]):
            return False
        return not (tool.guide and tool.guide.accepts) or tool.guide.accepts(self._before(request), call[1])

    def _replacements(self, request: _Request, name: str) -> Iterator[str]:
        """The guide's calls for the text so far: of the tool that was named, or else of any."""
        for tool in [request.tools[name]] if name in request.tools else request.tools.values():
            inputs = tool.guide.inputs(self._before(request)) if tool.guide else ()
            for input in itertools.islice(inputs, _REPLACEMENTS):
                if self._is_sound(request, (tool.name, input)):
                    yield syntax.request(tool.name, input).removeprefix(syntax.OPEN)

    def choose(self) -> None:
        """Writes the option that the model finds likeliest. Where none is left, there is no call."""
        if self._options is None or self._request is None:
            return
        options, request, self._options = self._options, self._request, None
        encoded = [self._tokenizer.encode_continuation(syntax.OPEN + option)[1:] for option in options]
        fitting = [tokens for tokens in encoded if len(self._written) + len(tokens) <= self._room]
        if not fitting:
            self._written.pop()
            self._request, self._is_withdrawn = None, True
            return
        start = self._prompt + self._written
        queries = (scoring.Query(start + each, range(len(start), len(start) + len(each))) for each in fitting)
        losses = (
            [each.sum() for each in scoring.token_losses(self._agent.model, queries)] if fitting[1:] else [0]
        )
        self._written += fitting[np.argmin(losses)]
        if syntax.request_is_over(text := self._read(self._written[request.start :])):
            self._start(request, text)

    def _start(self, request: _Request, text: str) -> None:
        self._chains += not request.is_chained
        self._request, self._in_a_row = None, self._in_a_row + 1 if request.is_chained else 1
        name, input = syntax.parse_request(text) or ("", text)
        call, tool = Call(len(self._read(self._plain)), name, input, ""), request.tools.get(name)
        if tool is None or not tool.fits(input):
            self._running = _Running(call, None, True)
        else:
            pending = calling.start(self._agent.model, tool, input, self._context)
            self._running = _Running(call, pending, tool.settings.timeout is None)

    def receive(self) -> None:
        """Waits for the call that is running, if one is, and writes its result."""
        if self._running is None:
            return
        (call, pending, _), self._running = self._running, None
        result, fault, _ = outcome = pending() if pending else Outcome(fault=FAILED)
        if pending and self._agent.observe:
            self._agent.observe(call, outcome)
        response = markers.response_tokens(self._tokenizer, result)
        if len(response) > RESULT_TOKENS:
            result, fault = self._tokenizer.decode(response[:RESULT_TOKENS]).strip(), CUT
            response = markers.response_tokens(self._tokenizer, result)
        self._written += response
        self._calls.append(dataclasses.replace(call, result=result))
        self._faults += [fault] if fault else []
