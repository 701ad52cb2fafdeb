"""The state machine that decodes with tools, and the one place where the agent drives the engine.

A sequence is in one of three states: writing text, writing a call, or waiting. It waits for a tool's result,
or for the model to score the replacements for a call. One that waits leaves the batch, so it holds up no
other, and a tool gets the calls of many sequences together. All that have waited go on in the next round.
"""

import dataclasses
import itertools
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Literal, NamedTuple

import numpy as np

from toolformer_jax import calls as syntax
from toolformer_jax.agent import calling, markers
from toolformer_jax.agent.calling import Callee
from toolformer_jax.agent.settings import PAPER_TOP_K, DecodeSettings
from toolformer_jax.calls import Call
from toolformer_jax.engine import decoding, scoring
from toolformer_jax.engine.scheduler import Scheduler
from toolformer_jax.engine.step import Sampling, Script
from toolformer_jax.engine.vocabulary import Prediction, RankedToken
from toolformer_jax.hosts import team
from toolformer_jax.model.loading import Model
from toolformer_jax.tools.outcome import CUT, FAILED, Outcome
from toolformer_jax.tools.tool import NOWHERE, Context

_GREEDY = Sampling()
_REPLACEMENTS = 32  # How many of each tool's guided proposals may replace a malformed call.


class Generation(NamedTuple):
    """What a model wrote after a prompt."""

    text: str  # With the calls and their results in it.
    plain: str  # Without them.
    calls: list[Call]  # Offsets count in `plain`. A call that failed has an empty result.
    faults: tuple[str, ...] = ()  # One for each call that `failed`, `timed_out` or was `cut`.


class CallCount(NamedTuple):
    """The calls made so far, as `max_calls` and `chain` count them."""

    chains: int = 0  # A call on its own is a chain of one.
    in_a_row: int = 0  # Since the last token of text.
    last_result: str = ""

    def after(self, result: str, is_chained: bool) -> "CallCount":
        """Returns the count after one more call."""
        return CallCount(self.chains + (not is_chained), self.in_a_row + 1 if is_chained else 1, result)


class DecodeJob(NamedTuple):
    """One prompt, and the rules by which it is continued."""

    prompt: list[int]
    settings: DecodeSettings
    ends: Set[int]  # The tokens that end the text.
    callees: Mapping[str, Callee]  # The tools that may be called, by name.
    off: Set[str] = frozenset()  # A call to one of these goes to the likeliest other tool.
    text: str = ""  # The prompt as the tools' guides read it.
    calls_made: CallCount = CallCount()  # In the turn of a chat that the prompt ends in.
    context: Context = NOWHERE
    sampling: Sampling = _GREEDY
    stops_at_call: bool = False  # Whether a call ends the job, for the caller to run it.
    token_limit: int | None = None  # Unlike `settings.max_tokens`, this counts the tokens of calls too.
    stop: Sequence[str] = ()  # The job ends once its text, with the calls in it, holds one of these.
    finished: Callable[[str], bool] | None = None  # Is given the plain text after each token, and may end it.
    show: Callable[[str], object] | None = None  # Is given the whole text as far as it is certain.
    observe: Callable[[Call, Outcome], object] | None = None  # Is told of each call that a tool has run.


class _OpenCall(NamedTuple):
    """A call that is being written."""

    start: int  # The index of the token after its opener.
    callees: dict[str, Callee]  # The tools that are worth their cost here.
    is_chained: bool
    is_renamed: bool = False


class WrittenCall(NamedTuple):
    """A call that has reached its arrow."""

    call: Call
    is_chained: bool
    outcome: calling.Pending | None = None  # None where no tool runs it here.
    is_instant: bool = True


class DecodeState:
    """One job's progress: its tokens so far, and the call that it is writing or waiting for."""

    def __init__(self, model: Model, job: DecodeJob) -> None:
        self.job, self._model, self._tokenizer = job, model, model.tokenizer
        self._read = model.tokenizer.decode_continuation
        room = model.arch.max_seq_len - len(job.prompt)
        self._room = min(room, job.token_limit or room)
        self.tokens: list[int] = []
        self.finish: Literal["stop", "length", "calls"] | None = None
        self.last_call: WrittenCall | None = None  # It has no result yet.
        self._plain: list[int] = []
        self._calls: list[Call] = []
        self._faults: list[str] = []
        self._count = job.calls_made
        self._open: _OpenCall | None = None
        self._options: list[str] | None = None  # One is to follow the opener, in place of the model's words.
        self._is_withdrawn = False
        self._trigger = (job.settings.trigger or model.trigger) if job.settings.top_k is None else None
        # A call that was taught with arguments from the text alone loses nothing by being held to the text.
        is_safe = all(callee.tool and callee.tool.is_matched for callee in job.callees.values())
        asked = job.settings.constrained
        self._is_constrained = bool(self._trigger and is_safe) if asked is None else asked

    @property
    def is_waiting(self) -> bool:
        """Whether `choose` or `receive` is due."""
        return self.finish is None and (self._options is not None or self.last_call is not None)

    def generation(self) -> Generation:
        """Returns what has been written."""
        return Generation(self._read(self.tokens), self._read(self._plain), self._calls, tuple(self._faults))

    def script(self) -> Script[None]:
        """Steers the engine until the end, or until it has to wait."""
        fed = self.job.prompt + self.tokens
        while True:
            prediction = yield fed
            length = len(self.tokens)
            if self._open is None:
                self._write_text(prediction)
            else:
                self._write_call(prediction.token, self._open)
            if self.job.show and self._is_certain():
                # The last character may still lack some of its bytes.
                self.job.show(self._read(self.tokens).rstrip("\N{REPLACEMENT CHARACTER}"))
            if self.last_call and self.last_call.is_instant:
                self.receive()
            if self.is_waiting or self.is_over():
                return
            fed = self.tokens[length:]

    def is_over(self) -> bool:
        """Returns whether it has finished, which it does at the latest when there is no room left."""
        if self.finish is None and self._has_stop():
            self.finish = "stop"
        if self.finish is None and len(self.tokens) >= self._room:
            self.finish = "length"
        return self.finish is not None

    def _has_stop(self) -> bool:
        """Returns whether a stop string has been written, and cannot be taken back."""
        return any(stop in self._read(self.tokens) for stop in self.job.stop) and self._is_certain()

    def _is_certain(self) -> bool:
        """Returns whether nothing that has been written can be taken back."""
        if self._open is None:
            return True
        return not self._is_constrained and "(" in self._read(self.tokens[self._open.start :])

    def _opened_call(self, prediction: Prediction) -> _OpenCall | None:
        """Returns the call that starts at this token, if one does."""
        settings, count = self.job.settings, self._count
        is_chained = 0 < count.in_a_row < settings.chain and prediction.margin >= np.log(settings.chain_odds)
        is_likely = (
            prediction.probability >= self._trigger if self._trigger else prediction.rank < _top_k(settings)
        )
        is_wanted = is_chained or (is_likely and count.chains < settings.max_calls)
        if not is_wanted or self._is_withdrawn:
            return None
        # A call is worth -log P(no call), where the only choices are the opener and the best other token.
        worth = np.logaddexp(0, prediction.margin)
        callees = {name: callee for name, callee in self.job.callees.items() if callee.cost <= worth}
        return _OpenCall(len(self.tokens) + 1, callees, is_chained) if callees else None

    def _write_text(self, prediction: Prediction) -> None:
        self._open = self._opened_call(prediction)
        if self._open:
            self.tokens.append(markers.opener_token(self._tokenizer))
        else:
            self._append_text(prediction.token)

    def _append_text(self, token: int) -> None:
        if token in self.job.ends:
            self.finish = "stop"
            return
        self.tokens.append(token)
        self._plain.append(token)
        self._is_withdrawn, self._count = False, self._count._replace(in_a_row=0)
        if self.job.finished and self.job.finished(self._read(self._plain)):
            self.finish = "stop"
        elif len(self._plain) >= self.job.settings.max_tokens:
            self.finish = "length"

    def _keep_as_text(self, call: _OpenCall, token: int) -> None:
        """Takes a bracket that opened no call, as in a list or a citation, for the text that it is."""
        written, self._open = [*self.tokens[call.start - 1 :], token], None
        del self.tokens[call.start - 1 :]
        for each in itertools.takewhile(lambda _: self.finish is None, written):
            self._append_text(each)

    def _write_call(self, token: int, call: _OpenCall) -> None:
        job, last = self.job, [] if token in self.job.ends else [token]
        tokens = self.tokens[call.start :] + last
        text = self._read(tokens)
        name, bracket, _ = (part.strip() for part in text.partition("("))
        is_over = not last or len(tokens) >= job.settings.call_tokens or syntax.request_is_over(text)
        is_barred = name not in call.callees and (
            self._is_constrained or name in job.off or name in job.callees
        )
        if self._trigger and not syntax.may_be_request(text):
            self._keep_as_text(call, token)
        elif bracket and is_barred and not call.is_renamed:
            del self.tokens[call.start :]
            self._open, self._options = call._replace(is_renamed=True), list(call.callees)
        elif not is_over:
            self.tokens += last
        elif self._is_constrained and not self._is_sound(call, syntax.parse_request(text)):
            del self.tokens[call.start :]
            self._options = list(self._replacements(call, name))
        else:
            self.tokens += last if text.endswith(syntax.ARROW.strip()) else self._with_arrow(last)
            self._close(call, text)

    def _with_arrow(self, last: list[int]) -> list[int]:
        """Returns the last token's text up to any closing bracket, and the arrow that the model left out."""
        text = self._read(last)
        if (kept := text.partition(syntax.CLOSE)[0].rstrip()) != text:
            last = self._tokenizer.encode_continuation(kept)
        return [*last, *self._tokenizer.encode_continuation(syntax.ARROW)]

    def _text_before(self, call: _OpenCall) -> str:
        """Returns the text that a guide reads. In a chain, it ends with the last result."""
        result = f" {self._count.last_result}" if call.is_chained else ""
        return self.job.text + self._read(self._plain) + result

    def _is_sound(self, call: _OpenCall, parsed: tuple[str, str] | None) -> bool:
        if parsed is None or (callee := call.callees.get(parsed[0])) is None:
            return False
        if not callee.fits(parsed[1], self.job.context.date):
            return False
        accepts = callee.guide and callee.guide.accepts
        return not accepts or accepts(self._text_before(call), parsed[1])

    def _replacements(self, call: _OpenCall, named: str) -> Iterator[str]:
        """Yields the sound guided proposals of the tool that was named, or else of every tool."""
        for name in [named] if named in call.callees else call.callees:
            inputs = guide.inputs(self._text_before(call)) if (guide := call.callees[name].guide) else ()
            for input in itertools.islice(inputs, _REPLACEMENTS):
                if self._is_sound(call, (name, input)):
                    yield syntax.request(name, input).removeprefix(syntax.OPEN)

    def choose(self, scheduler: Scheduler | None) -> None:
        """Writes the replacement that the model finds likeliest, or withdraws the call if there is none."""
        if self._options is None or self._open is None:
            return
        options, call, self._options = self._options, self._open, None
        encoded = [markers.after_opener(self._tokenizer, option) for option in options]
        start = self.job.prompt + self.tokens
        fitting = [each for each in encoded if len(start) + len(each) <= self._model.arch.max_seq_len]
        if not fitting:
            self.tokens.pop()
            self._open, self._is_withdrawn = None, True
            return
        losses = _losses(self._model, scheduler, start, fitting) if fitting[1:] else [0.0]
        self.tokens += fitting[np.argmin(losses)]
        if len(self.tokens) > self._room:  # A chat's limit cuts the call off, and does not change it.
            del self.tokens[self._room :]
        elif syntax.request_is_over(text := self._read(self.tokens[call.start :])):
            self._close(call, text)

    def _close(self, opened: _OpenCall, text: str) -> None:
        """Starts the tool on a call that has reached its arrow, or leaves that to the caller."""
        name, input = syntax.parse_request(text) or ("", text)
        call, callee = Call(len(self._read(self._plain)), name, input, ""), opened.callees.get(name)
        self._open, self.last_call = None, WrittenCall(call, opened.is_chained)
        if self._has_stop():
            self.finish = "stop"
        elif self.job.stops_at_call:
            self.finish = "calls"
        elif callee and callee.tool and callee.fits(input, self.job.context.date):
            pending = calling.start(team.of(self._model.decoder.mesh), callee.tool, input, self.job.context)
            self.last_call = WrittenCall(
                call, opened.is_chained, pending, callee.tool.settings.timeout is None
            )

    def receive(self) -> None:
        """Waits for the call that is running, if there is one, and writes its result."""
        if self.last_call is None or self.finish:
            return
        (call, is_chained, pending, _), self.last_call = self.last_call, None
        outcome = pending() if pending else Outcome(fault=FAILED)
        if pending and self.job.observe:
            self.job.observe(call, outcome)
        result = markers.shortened(self._tokenizer, outcome.result)
        self.tokens += markers.response_tokens(self._tokenizer, result)
        self._calls.append(dataclasses.replace(call, result=result))
        self._count = self._count.after(result, is_chained)
        if fault := outcome.fault if result == outcome.result else CUT:
            self._faults.append(fault)


def run(
    model: Model, jobs: Sequence[DecodeJob], has_opener: bool = True, scheduler: Scheduler | None = None
) -> Iterator[tuple[int, DecodeState]]:
    """Decodes the jobs together, and yields each one's index and last state as it ends.

    Without `has_opener`, the token that opens a bracket call is a token like any other. A `scheduler`
    keeps the jobs' prefixes for later ones, and decodes them together with other threads' jobs.
    """
    states = [DecodeState(model, job) for job in jobs]
    top_k = max((_top_k(job.settings) for job in jobs), default=0)
    opener = RankedToken(markers.opener_token(model.tokenizer), top_k) if has_opener else None
    max_new_tokens = max(map(_max_new_tokens, jobs), default=0)
    active = list(range(len(jobs)))
    while active:
        scripts = [states[i].script() for i in active]
        samplings, waiting = [jobs[i].sampling for i in active], []
        for n, _ in decoding.decode(model, scripts, opener, max_new_tokens, samplings, scheduler):
            if states[active[n]].is_waiting:
                waiting.append(active[n])
            else:
                yield active[n], states[active[n]]
        waiting.sort()
        for i in waiting:
            states[i].choose(scheduler)
        active = []
        for i in waiting:
            states[i].receive()
            if states[i].is_over():
                yield i, states[i]
            else:
                active.append(i)


def _losses(
    model: Model, scheduler: Scheduler | None, start: list[int], endings: list[list[int]]
) -> list[float]:
    """Scores endings. A scheduler has read `start` already, and needs no shape that it has not compiled."""
    if scheduler:
        return scheduler.losses(start, endings)
    queries = (scoring.Query(start + each, range(len(start), len(start) + len(each))) for each in endings)
    return [each.sum() for each in scoring.token_losses(model, queries)]


def sampling(temperature: float, seed: int | None, top_p: float | None = None) -> Sampling:
    """Returns how a job's tokens are chosen. Without a seed, it gets a new one."""
    seed = secrets.randbits(31) if seed is None else seed % 2**31
    return Sampling(temperature, seed, 1.0 if top_p is None else top_p)


def _top_k(settings: DecodeSettings) -> int:
    return PAPER_TOP_K if settings.top_k is None else settings.top_k


def _max_new_tokens(job: DecodeJob) -> int:
    settings = job.settings
    for_calls = settings.max_calls * settings.chain * (settings.call_tokens + markers.RESULT_TOKENS)
    return job.token_limit or settings.max_tokens + for_calls
