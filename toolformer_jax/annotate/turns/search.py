"""Finds the call that best explains each reply of some conversations, within a budget of calls.

Every conversation is gone through twice, so that the first ones too profit from what the others teach. A
model is asked only where that leaves values unexplained.
"""

import collections
import dataclasses
import datetime
import functools
import itertools
import json
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from toolformer_jax.agent import chat
from toolformer_jax.agent.chat import ToolCall
from toolformer_jax.annotate.execution import Executor, Guess
from toolformer_jax.annotate.turns.proposals import Counts, Proposer
from toolformer_jax.annotate.turns.ranking import Proposal
from toolformer_jax.annotate.turns.trial import MARGIN, Found, Trial
from toolformer_jax.annotate.turns.values import Passage, dumps, passages_of_call
from toolformer_jax.calls import DECIMALS, Call
from toolformer_jax.data import conversations
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.tools import evidence
from toolformer_jax.tools.arguments import write_json
from toolformer_jax.tools.evidence import Explanation, Reply
from toolformer_jax.tools.tool import Context, Tool, read_json_arguments

Turn = tuple[int, int]  # The numbers of a conversation and of a reply in it.
# Gives the calls that a model would make at the end of each conversation.
Sampler = Callable[[Sequence[Conversation]], Iterable[Sequence[ToolCall]]]

LOGGED = "(logged)"  # In place of a tool's name, this marks the score of a call that the log has.

_FIRST_SHARE, _SECOND_SHARE = 0.4, 0.8  # Of a turn's budget, what may be spent by the end of each round.
_MOST_COST, _LIKELY_COST = 9.0, 2.0  # No less likely call is tried, in general and where little is at stake.
_WORTH_A_MODEL = 7.0  # The nats of unexplained values at which the model is asked.
_LINKS = 3  # So many results that explain nothing themselves may supply the arguments of a next call.
_RIVALS = 3


@dataclasses.dataclass
class _Annotation:
    """What the latest round has found in a conversation."""

    calls: list[Call] = dataclasses.field(default_factory=list)
    lessons: list[Counts] = dataclasses.field(default_factory=list)
    decoys: list[tuple[str, float]] = dataclasses.field(default_factory=list)
    explained: list[str] = dataclasses.field(default_factory=list)  # The keys that likely calls explain.
    unexplained: list[int] = dataclasses.field(default_factory=list)
    rivals: dict[int, list[Found]] = dataclasses.field(default_factory=dict)  # The best calls of each turn.


class _History:
    """A conversation up to a reply, with the calls that it has by then."""

    def __init__(self, conversation: Conversation, frequencies: evidence.Frequencies) -> None:
        self.conversation, self._frequencies = conversation, frequencies
        self.calls: list[tuple[int, str, dict[str, object], str]] = []  # Place, tool, arguments, result.
        self.shown: list[evidence.Row] = []
        self._shown_at = 0

    def reply(self, at: int) -> Reply:
        messages, today, _ = self.conversation
        before = [each["content"] for each in messages[:at] if each["role"] != "tool"]
        return Reply(messages[at]["content"], before, today, self._frequencies, tuple(self.shown))

    def known(self, reply: Reply) -> Explanation:
        """Returns the most that any result so far explains."""
        found = (reply.explain(result) for *_, result in reversed(self.calls))
        return max(found, key=lambda each: each.nats, default=Explanation())

    def show(self, at: int, explanation: Explanation) -> None:
        if explanation.row:
            self.shown.append(explanation.row)
            self._shown_at = at

    def passages(self, at: int) -> list[Passage]:
        messages = self.conversation.messages

        def age(place: int) -> int:
            return sum(each["role"] == "user" for each in messages[place + 1 : at])

        found = [
            Passage(each["role"] if n < at else "reply" if n == at else "later", age(n), each["content"])
            for n, each in enumerate(messages)
            if each["role"] != "tool"
        ]
        # The last call of each tool holds until the user says otherwise, however long ago it was.
        for arguments in {tool: arguments for _, tool, arguments, _ in self.calls}.values():
            found += passages_of_call("call", 0, arguments)
        return [*found, *_passages_of_row(self.shown[-1] if self.shown else (), age(self._shown_at))]


def _passages_of_row(row: evidence.Row, age: int) -> Iterator[Passage]:
    for field, text, *_ in row:
        yield Passage("result", age, dumps(text), field) if field else Passage("result", age, text)
        if field and text.isdecimal() and text == str(int(text)):  # It may be wanted as a number.
            yield Passage("result", age, text, field)


class Search:
    """The annotation of one shard. What it learns stays within it, so no shard depends on another."""

    def __init__(
        self,
        tools: Sequence[Tool],
        executors: Mapping[str, Executor],
        shard: Mapping[int, Conversation],
        budget: int,
        seed: int,
    ) -> None:
        self._tools, self._executors = {tool.name: tool for tool in tools}, executors
        self._shard, self._budget, self._seed = shard, budget, seed
        self._floors = {tool.name: tool.settings.threshold for tool in tools}
        self._proposer, self._frequencies = Proposer(tools), evidence.Frequencies(shard.values())
        self._results: dict[tuple[str, str, datetime.date | None], str] = {}
        self._pools: dict[str, list[str]] = collections.defaultdict(list)  # Each tool's results, for decoys.
        self._labels = {tool.name: evidence.Labels() for tool in tools}
        self._sampled: dict[Turn, list[Passage]] = {}
        self.spent = collections.Counter[Turn]()  # The calls that were executed for each turn.
        self.funnels = {tool.name: collections.Counter[str]() for tool in tools}
        self.outages = set[str]()  # The tools that have had one.
        self.annotations = {number: _Annotation() for number in shard}

    def run(self, sampler: Sampler | None, tick: Callable[[float], object] = lambda share: None) -> None:
        """Fills `annotations`. `tick` is told of each part of a conversation that is done."""
        self._round(self._shard, _FIRST_SHARE, tick)
        self._frequencies.discount(key for each in self.annotations.values() for key in each.explained)
        self._round(self._shard, _SECOND_SHARE if sampler else 1, tick)
        turns = [(number, at) for number, each in self.annotations.items() for at in each.unexplained]
        if not (sampler and turns):
            return
        for turn, calls in zip(turns, sampler([self._before(*turn) for turn in turns]), strict=True):
            self._sampled[turn] = [Passage("model", 0, call.name, "") for call in calls]
            for call in calls:
                self._sampled[turn] += passages_of_call("model", 0, read_json_arguments(call.arguments) or {})
        self._round(dict.fromkeys(number for number, _ in turns), 1, lambda share: None)

    def _before(self, number: int, at: int) -> Conversation:
        """Returns what a model needs to propose a call. Results are most of the tokens, and are left out."""
        said = [
            each for each in self._shard[number].messages[:at] if each["role"] != "tool" and each["content"]
        ]
        return self._shard[number]._replace(
            messages=[{k: each[k] for k in ("role", "content")} for each in said]
        )

    def _round(self, numbers: Iterable[int], share: float, tick: Callable[[float], object]) -> None:
        for number in numbers:
            for lesson in self.annotations[number].lessons:  # A conversation must not confirm itself.
                self._proposer.learn(lesson, -1)
            self._annotate(number, max(1, int(share * self._budget)), share == _FIRST_SHARE)
            for lesson in self.annotations[number].lessons:
                self._proposer.learn(lesson)
            tick(0.5)

    def _annotate(self, number: int, budget: int, is_first: bool) -> None:
        history = _History(self._shard[number], self._frequencies)
        annotation = self.annotations[number] = _Annotation()
        messages, logged = history.conversation.messages, dict[str, ToolCall]()
        self._proposer.begin()
        unjudged = list[tuple[int, ToolCall]]()
        for at, message in enumerate(messages):
            logged |= {call.id: call for call in chat.from_openai(message).calls}
            if message["role"] == "tool":
                call = logged.get(message["tool_call_id"], ToolCall("", "", ""))
                history.calls.append(
                    (at, call.name, read_json_arguments(call.arguments) or {}, message["content"])
                )
                unjudged.append((at, call))
            if not conversations.is_reply(message):
                continue
            reply = history.reply(at)
            for place, call in unjudged:
                nats = reply.explain(messages[place]["content"]).nats
                annotation.calls.append(_stored(place, LOGGED, call.arguments, "", nats, nats))
            known = history.known(reply)
            # The first round is for learning, which takes clear cases.
            most_cost = _LIKELY_COST if is_first and not reply.values else _MOST_COST
            is_searched = self._budget and not unjudged
            found = self._turn((number, at), history, reply, known, budget, most_cost) if is_searched else []
            for each in found:
                tool, arguments = each.proposal.tool, each.proposal.arguments
                history.calls.append((at, tool, json.loads(arguments), each.result))
                stored = _stored(at, tool, arguments, each.result, each.explanation.nats, each.gain)
                is_link = any(other.after is each for other in found)
                annotation.calls.append(Call(at, tool, arguments, each.result) if is_link else stored)
            history.show(
                at, max((each.explanation for each in found), key=lambda each: each.nats, default=known)
            )
            values = set(reply.values) - self._frequencies.stock(reply.text)
            if not (found or unjudged or known.nats) and reply.surprisal(values) >= _WORTH_A_MODEL:
                annotation.unexplained.append(at)
            unjudged = []

    def _turn(
        self, turn: Turn, history: _History, reply: Reply, known: Explanation, budget: int, most_cost: float
    ) -> list[Found]:
        """Returns the calls before one reply, and adds what they teach to the conversation's annotation."""
        is_known = all(term.key in known.keys for term in reply.values)
        if is_known and reply.is_follow_up(known):
            return []
        passages, today = history.passages(turn[1]) + self._sampled.get(turn, []), history.conversation.date
        offered, annotation = self._proposer.propose(passages, today), self.annotations[turn[0]]
        last = {tool: arguments for _, tool, arguments, _ in history.calls}
        labels = {name: str(each) for name, each in self._labels.items()}
        trial = Trial(
            reply, known, offered, last, self._floors, labels, functools.partial(self._execute, turn, today)
        )
        at_stake = min(reply.most_nats, 2 * MARGIN) if is_known and known.nats else reply.most_nats
        most_cost = min(at_stake - min(self._floors.values()) + _LIKELY_COST, most_cost)
        trial.attempt(offered.ranked(most_cost), budget * 2 // 3 + 1)
        if not (trial.best() or is_known):
            for link, more in itertools.islice(self._links(trial), _LINKS):
                ranked = self._proposer.propose(passages + more, today).ranked(most_cost - link.proposal.cost)
                trial.attempt(
                    (each for each in ranked if _takes_from(each, len(passages), link)), budget, link
                )
            trial.attempt(offered.ranked(most_cost), budget)
        trial.refine(budget)

        best, tried = trial.best(), sorted(trial.tried.values(), key=lambda each: -each.gain)
        annotation.decoys += self._decoy(turn, trial)
        for likeliest in [each for each in tried if each.proposal.cost <= _LIKELY_COST or each is best][:1]:
            annotation.explained += reply.new(likeliest.explanation.keys)
        if best and not best.after and trial.is_whole(best):
            annotation.lessons.append(self._proposer.lesson(offered, best.proposal, trial.undecided(best)))
        annotation.rivals[turn[1]] = tried[:_RIVALS]
        return trial.chosen()

    def _links(self, trial: Trial) -> Iterator[tuple[Found, list[Passage]]]:
        """Yields the likely calls whose results hold something that another tool needs, with that."""
        for each in list(trial.tried.values()):
            if each.proposal.cost < 2 * MARGIN and (rows := evidence.rows(each.result)):
                row = tuple(value for value in rows[0] if value.field not in each.proposal.choices)
                if more := self._proposer.of_use(_passages_of_row(row, 0), each.proposal.tool):
                    yield each, more

    def _decoy(self, turn: Turn, trial: Trial) -> list[tuple[str, float]]:
        """Gives each call the result of another, and returns the best one's tool and gain if it would win."""
        rng, best = random.Random(f"{self._seed} {turn}"), trial.best()
        decoys = [
            trial.judge(each.proposal, other, each.after)
            for each in trial.tried.values()
            if evidence.rows(each.result)
            and (other := rng.choice(self._pools[each.proposal.tool])) != each.result
        ]
        decoy = max(decoys, key=lambda each: each.gain, default=None)
        wins = decoy and decoy.explanation.nats and (not best or decoy.gain > best.gain)
        return [(decoy.proposal.tool, round(decoy.gain, DECIMALS))] if decoy and wins else []

    def _execute(
        self, turn: Turn, today: datetime.date | None, wave: Sequence[Proposal], limit: int
    ) -> Iterator[tuple[Proposal, str]]:
        """Yields each call's result, if it is at hand or the turn's budget allows the call."""

        def key(proposal: Proposal) -> tuple[str, str, datetime.date | None]:
            return (
                proposal.tool,
                proposal.arguments,
                today if self._tools[proposal.tool].signature.supplied else None,
            )

        started = []
        for proposal in wave:
            if key(proposal) not in self._results and self.spent[turn] < min(limit, self._budget):
                funnel, arguments = self.funnels[proposal.tool], json.loads(proposal.arguments)
                funnel["sampled"] += 1
                if not self._tools[proposal.tool].fits(arguments):
                    self._results[key(proposal)] = ""
                    continue
                funnel["parsed"] += 1
                self.spent[turn] += 1
                started.append((proposal, Guess(as_input(arguments), Context(today))))
                self._executors[proposal.tool].start(started[-1][1])
        outcomes = {
            tool: self._executors[tool].finish() for tool in dict.fromkeys(p.tool for p, _ in started)
        }
        for proposal, guess in started:
            outcome = outcomes[proposal.tool][guess]
            self._results[key(proposal)] = outcome.result
            self.outages |= {proposal.tool} if outcome.is_outage else set()
            self._proposer.observe(proposal, outcome.result)
            self.funnels[proposal.tool].update(filter(None, [outcome.fault]))
            if evidence.rows(outcome.result):
                self.funnels[proposal.tool]["executed"] += 1
                self._pools[proposal.tool].append(outcome.result)
                self._labels[proposal.tool].add(outcome.result)
        return (
            (proposal, self._results[key(proposal)]) for proposal in wave if key(proposal) in self._results
        )


def as_input(arguments: Mapping[str, object]) -> str:
    """Returns JSON arguments as the input that an `Executor` takes."""
    return ", ".join(f"{write_json(name)}={write_json(value)}" for name, value in arguments.items())


def _takes_from(proposal: Proposal, first: int, link: Found) -> bool:
    """Returns whether a call of another tool has an argument from the passages from `first` on."""
    places = (each.place for each in proposal.choices.values())
    return proposal.tool != link.proposal.tool and any(place and place[0] >= first for place in places)


def _stored(at: int, tool: str, arguments: str, result: str, nats: float, gain: float) -> Call:
    """Returns a call whose losses are those of the words that it explains, without it and with it."""
    without = round(nats, DECIMALS)
    return Call(at, tool, arguments, result, without, without, round(nats - gain, DECIMALS))
