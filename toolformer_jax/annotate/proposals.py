"""Proposes positions and inputs for calls: sampled from the model, guided by the tool, or in hindsight."""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from toolformer_jax import calls as syntax
from toolformer_jax.agent import markers
from toolformer_jax.annotate import loss_filter
from toolformer_jax.annotate.execution import Executor, Guess
from toolformer_jax.annotate.settings import AnnotateSettings
from toolformer_jax.annotate.windows import Window
from toolformer_jax.engine import sampling, scoring
from toolformer_jax.errors import UserError
from toolformer_jax.hosts import team
from toolformer_jax.model.loading import Model
from toolformer_jax.model.tokenizer import Tokenizer
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.tool import NOWHERE, Guide, Tool

Funnel = collections.Counter[str]  # How many calls reached each step of annotation.


class Position(NamedTuple):
    """A place for a call, with the loss of the text there without one."""

    window: Window
    offset: int
    loss_plain: float


class Proposal(NamedTuple):
    """An input to try at a position."""

    position: Position
    input: str | None  # None for a sample that is not a call of the tool.
    samples: int = 1  # How many samples gave it.
    earlier: tuple[str, ...] = ()  # The inputs that lead up to it, in a chain.


@dataclasses.dataclass(frozen=True)
class Job:
    """The annotation of a corpus with one tool."""

    model: Model
    tool: Tool
    # In a resumed run, the threshold here is the one that the run began with, below which calls are pruned.
    per_tool: ToolSettings
    settings: AnnotateSettings
    seed: int

    @functools.cached_property
    def executor(self) -> Executor:
        """What runs the tool, and remembers its results for as long as this job lasts."""
        return Executor(team.of(self.model.decoder.mesh), self.tool)

    @property
    def is_screened(self) -> bool:
        """Whether calls must pass the screen before they are scored. A match is stricter already."""
        return self.settings.screen and self.settings.filter and not self.tool.is_matched

    def guess(self, window: Window, input: str) -> Guess:
        """Returns the arguments of a call. It has a context only if the tool reads it, so more are alike."""
        return Guess(input, window.context if self.tool.reads_context else NOWHERE)

    def is_unpruned(self, document: int) -> bool:
        """Returns whether every loss is computed for the document's calls."""
        every = self.settings.unpruned_every
        return self.settings.filter and every is not None and document % every == 0

    def floor(self, window: Window) -> float:
        """Returns the gain below which the window's calls need not be scored."""
        pruned = self.settings.filter and not self.is_unpruned(window.document)
        return self.per_tool.threshold if pruned else loss_filter.UNPRUNED


# A proposer counts in the funnel the positions that it chooses, before it prunes any.
Proposer = Callable[[Sequence[Window], Funnel], Iterator[Proposal]]


def available(tool: Tool) -> list[str]:
    """Returns the values of `proposals` that the tool supports."""
    supported = {"sampled": tool.examples, "guided": tool.guide, "hindsight": tool.hindsight or tool.guide}
    return [kind for kind, source in supported.items() if source]


def check_tool(tool: Tool) -> None:
    """Raises UserError unless the tool can propose calls as its settings say."""
    key, kind = f"tools.{tool.name}", tool.settings.proposals
    if kind not in available(tool):
        fault = (
            "sampled proposals need `Examples:` in the function's docstring"
            if kind == "sampled"
            else f"this tool has no {kind} proposals"
        )
        remedy = " or ".join(available(tool)) or "sampled, with examples"
        raise UserError(f"{key}.proposals: {fault}; it can use {remedy}")
    if tool.settings.values and kind == "sampled":
        raise UserError(f"{key}.values needs {key}.proposals=hindsight or guided")
    for name in ("position_threshold", "samples") if tool.is_matched else ():
        if getattr(tool.settings, name) != getattr(ToolSettings(), name):
            raise UserError(f"{key}.{name} needs {key}.proposals=sampled or guided")
    if tool.settings.chain > 1 and not tool.chains:
        raise UserError(f"{key}.chain: this tool proposes no chains, so it must be 1")
    if tool.settings.chain > 1 and kind != "hindsight":
        raise UserError(f"{key}.chain needs {key}.proposals=hindsight")


def check_fit(tools: Sequence[Tool], settings: AnnotateSettings, tokenizer: Tokenizer, context: int) -> None:
    """Raises UserError unless each tool has the decoys that it needs, and windows fit this context."""
    for tool in (tool for tool in tools if tool.settings.false_discovery_rate and not tool.is_matched):
        if not (settings.decoy_every and settings.filter):
            raise UserError(
                f"tools.{tool.name}.false_discovery_rate needs annotate.decoy_every and the filter"
            )
    limits = {"the window and a call": context - settings.call_tokens}
    for tool in (tool for tool in tools if tool.settings.proposals == "sampled"):
        prompt = 1 + sum(len(tokenizer.encode(text).ids) for text in (few_shot_prompt(tool), _BEFORE_OUTPUT))
        needed = f"the prompt of {tool.name}, the window twice and a call"
        limits[needed] = (context - prompt - settings.call_tokens) // 2
    needed, limit = min(limits.items(), key=lambda item: item[1])
    if settings.window_tokens > limit:
        raise UserError(
            f"annotate.window_tokens is {settings.window_tokens} and may be {max(limit, 0)} at most: "
            f"{needed} must fit the model's context of {context} tokens"
        )


def make_proposer(job: Job) -> Proposer:
    """Returns the function that proposes a tool's calls in some windows."""
    tool = dataclasses.replace(job.tool, settings=job.per_tool)
    check_tool(tool)
    check_fit([tool], job.settings, job.model.tokenizer, job.model.arch.max_seq_len)
    return {"sampled": _sampled, "guided": _guided, "hindsight": _hindsight}[job.per_tool.proposals](job)


def _has_input(guide: Guide, before: str) -> bool:
    return any(True for _ in guide.inputs(before))


def _top(
    job: Job, window: Window, probabilities: np.ndarray, guide: Guide | None = None
) -> list[loss_filter.Place]:
    """Returns the likeliest places that reach `position_threshold` and have an input, in text order."""
    boundaries = window.boundaries()
    likely = [token for token in boundaries if probabilities[token] >= job.per_tool.position_threshold]
    ranked = (boundaries[token] for token in sorted(likely, key=lambda token: -probabilities[token]))
    usable = (o for o in ranked if guide is None or _has_input(guide, window.text[:o]))
    return [loss_filter.Place(window, o) for o in sorted(itertools.islice(usable, job.per_tool.positions))]


def _viable(
    job: Job, places: Sequence[loss_filter.Place], funnel: Funnel, losses: Sequence[float] | None = None
) -> list[Position]:
    """Drops positions where the text is so predictable that no call could gain enough."""
    funnel["positions"] += len(places)
    losses = loss_filter.losses(job.model, places) if losses is None else losses
    positions = (
        Position(place.window, place.offset, loss) for place, loss in zip(places, losses, strict=True)
    )
    return [position for position in positions if position.loss_plain >= job.floor(position.window)]


def _first_distinct(job: Job, position: Position, chains: Iterable[tuple[str, ...]]) -> Iterator[Proposal]:
    distinct = itertools.islice(dict.fromkeys(chains), job.per_tool.samples)
    return (Proposal(position, chain[-1], earlier=chain[:-1]) for chain in distinct)


def _guided(job: Job) -> Proposer:
    guide = job.tool.guide
    assert guide
    tokenizer = job.model.tokenizer
    cues = [token for token, piece in enumerate(tokenizer.pieces) if re.fullmatch(guide.cue, piece)]

    def propose(windows: Sequence[Window], funnel: Funnel) -> Iterator[Proposal]:
        # Nothing is scored before the first token for which the guide has an input.
        usable = [
            (window, token)
            for window in windows
            for token in itertools.islice(
                (t for t, offset in window.boundaries().items() if _has_input(guide, window.text[:offset])), 1
            )
        ]
        queries = (
            scoring.Query([tokenizer.bos, *w.ids], range(first + 1, len(w.ids) + 1)) for w, first in usable
        )
        places, losses = [], []
        # One pass gives both the ranking of the positions and their losses without a call.
        scored = scoring.probabilities_and_losses(job.model, queries, cues)
        for (window, first), later in zip(usable, scored, strict=True):
            scores = np.pad(later, [(first, 0), (0, 0)])
            for place in _top(job, window, scores[:, 0], guide):
                places.append(place)
                losses.append(loss_filter.weighted_loss(scores[window.token_at(place.offset) :, 1]))
        for position in _viable(job, places, funnel, losses):
            inputs = guide.inputs(position.window.text[: position.offset])
            yield from _first_distinct(job, position, ((input,) for input in inputs))

    return propose


def _hindsight(job: Job) -> Proposer:
    tool = job.tool

    def found(window: Window) -> Iterator[tuple[int, tuple[str, ...]]]:
        if tool.chains and job.per_tool.chain > 1:
            yield from tool.chains(window.text, job.per_tool.chain)
        assert tool.hindsight  # Without one, `matching` finds the calls.
        yield from ((offset, (input,)) for offset, input in tool.hindsight(window.text))

    def propose(windows: Sequence[Window], funnel: Funnel) -> Iterator[Proposal]:
        places, inputs = [], collections.defaultdict(list)
        for window in windows:
            boundaries, offsets = window.boundaries(), []
            for offset, chain in found(window):
                if (token := window.token_at(offset)) in boundaries:  # Not after the last.
                    offsets.append(boundaries[token])
                    inputs[window.document, window.start, offsets[-1]].append(chain)
            first = list(dict.fromkeys(offsets))[: job.per_tool.positions]
            places += [loss_filter.Place(window, offset) for offset in sorted(first)]
        for position in _viable(job, places, funnel):
            window = position.window
            yield from _first_distinct(job, position, inputs[window.document, window.start, position.offset])

    return propose


# The text starts a line both times, so that both copies have the tokens that the filter sees.
_BEFORE_INPUT, _BEFORE_OUTPUT = "\n\nText:\n", "\nWith calls:\n"


def few_shot_prompt(tool: Tool) -> str:
    """Returns the tool's instruction, and each example first without its calls and then with them."""
    call = re.compile(rf"{re.escape(syntax.OPEN + tool.name)}\(.*?\)\]")
    shots = (f"{_BEFORE_INPUT}{call.sub('', example)}{_BEFORE_OUTPUT}{example}" for example in tool.examples)
    return tool.instruction + "".join(shots) + _BEFORE_INPUT


def twice(tokenizer: Tokenizer, ids: Sequence[int]) -> tuple[list[int], int]:
    """Returns the tokens after the prompt, which hold the text twice, and where its second copy starts."""
    middle = tokenizer.encode(_BEFORE_OUTPUT).ids
    return [*ids, *middle, *ids[:-1]], len(ids) + len(middle)


def sample_ended(tokenizer: Tokenizer, tool: Tool, tokens: Sequence[int]) -> bool:
    """Returns whether a sample has closed, or can no longer become a call of this tool."""
    written, opening = tokenizer.decode_continuation(tokens).lstrip(" "), f"{tool.name}("
    hopeless = (
        written[: len(opening)] != opening[: len(written)]
        or "\n" in written
        or not tokenizer.ends.isdisjoint(tokens)
    )
    return hopeless or syntax.parse_request(written) is not None


def _sampled(job: Job) -> Proposer:
    model, tokenizer, length = job.model, job.model.tokenizer, job.settings.call_tokens
    prompt = [tokenizer.bos, *markers.encode(tokenizer, few_shot_prompt(job.tool))]
    longest = 2 * job.settings.window_tokens + len(tokenizer.encode(_BEFORE_OUTPUT).ids)
    sampler = sampling.Sampler(
        model, prompt, markers.opener_token(tokenizer), job.per_tool.samples, length, longest
    )
    ended = functools.partial(sample_ended, tokenizer, job.tool)

    def as_text(window: Window, funnel: Funnel) -> sampling.Trunk[Position]:
        tokens, first = twice(tokenizer, window.ids)

        def fork(position: Position) -> sampling.Fork[Position]:
            key = [job.seed, window.document, window.start + position.offset]
            uniforms = np.random.default_rng(key).random((job.per_tool.samples, length), np.float32)
            return sampling.Fork(position, first + window.token_at(position.offset), uniforms)

        def choose(probabilities: np.ndarray) -> list[sampling.Fork[Position]]:
            return [fork(position) for position in _viable(job, _top(job, window, probabilities), funnel)]

        return sampling.Trunk(tokens, first, choose)

    def propose(windows: Sequence[Window], funnel: Funnel) -> Iterator[Proposal]:
        for position, tokens, count in sampler.sample((as_text(window, funnel) for window in windows), ended):
            request = syntax.parse_request(tokenizer.decode_continuation(tokens))
            yield Proposal(position, request[1] if request and request[0] == job.tool.name else None, count)

    return propose
