"""A local model behind the chat interface: a format renders the conversation, and the machine decodes."""

import dataclasses
import datetime
import functools
import itertools
import statistics
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Protocol

from toolformer_jax.agent import brackets, calling, chat, json_calls, machine, template
from toolformer_jax.agent.calling import Callee
from toolformer_jax.agent.chat import Message, Reply, Request, Schema, ToolCall, Write
from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.data import streams
from toolformer_jax.engine import packing
from toolformer_jax.engine.constraint import Constraint
from toolformer_jax.engine.scheduler import BATCH_SIZES, Scheduler
from toolformer_jax.errors import UserError
from toolformer_jax.model.loading import BRACKET_TOOLS, Model, read_tool_names
from toolformer_jax.tools.tool import Tool

_SHORT_OPENING = 512  # Tokens.
_SHORT_ENDING = 128  # Tokens after the prefix that all prompts share.


class Format(Protocol):
    """How a conversation is written for a model, and how its reply is read."""

    @property
    def ends(self) -> Set[int]:
        """The tokens that end a reply."""

    @property
    def has_opener(self) -> bool:
        """Whether calls open with a token, so that the state machine decides on them."""

    @property
    def takes_instructions(self) -> bool:
        """Whether the model is the better for a system message that says how to answer."""

    def prompt(self, request: Request) -> list[int]:
        """Returns the tokens that the reply continues."""

    def grammar(self, request: Request, is_constrained: bool) -> str | None:
        """Returns the grammar that the reply must follow, if there is one."""

    def is_over(self, request: Request, text: str) -> bool:
        """Returns whether the reply ends here, although no end token has come."""

    def settled(self, request: Request, text: str) -> str:
        """Returns the start of the reply's content that no further token can change."""

    def parse(self, request: Request, text: str) -> tuple[str, list[tuple[str, str]]]:
        """Returns the reply's content, and the name and arguments of each call in the text."""


class LocalModel:
    """A chat model on our engine. By default it uses its chat template, or else bracket calls.

    Any number of threads may call it, and their requests are decoded together.
    `tools` and `costs` are those of the model's run. They steer calls to a request's tools of the same name.
    """

    def __init__(
        self,
        model: Model,
        name: str = "local",
        format: Format | None = None,
        *,
        settings: DecodeSettings | None = None,
        tools: Sequence[Tool] = (),
        costs: Mapping[str, float] | None = None,
        temperature: float = 0.0,
    ) -> None:
        self.model, self.name, self.settings = model, name, settings or DecodeSettings()
        # The template of an export that makes bracket calls is for other runtimes.
        learned = read_tool_names(model.folder, BRACKET_TOOLS)
        self.format = (
            format
            or (template.find_format(model) if learned is None else None)
            or brackets.BracketFormat(model.tokenizer, learned or (), self.settings.today)
        )
        self._tools, self._costs, self._temperature = tools, costs or {}, temperature
        self.scheduler = Scheduler(model)

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Decodes the requests as one batch, and returns the replies in their order."""
        return self._decode(requests, None)

    def stream(self, request: Request, write: Write) -> Reply:
        """Answers one request, and hands `write` the reply's content piece by piece."""
        show = streams.increments(write)
        [reply] = self._decode([request], show)
        show(reply.message.content)
        return reply

    def warm_up(self) -> None:
        """Compiles all that requests can need, so that none waits for the compiler."""
        self.scheduler.warm_up(self.format.ends, self.settings.top_k or 0)

    def _decode(self, requests: Sequence[Request], show: Write | None) -> list[Reply]:
        replies, jobs, limit = dict[int, Reply](), dict[int, machine.DecodeJob](), self.model.arch.max_seq_len
        requests = [each._replace(tools=()) if each.tool_choice == "none" else each for each in requests]
        for i, request in enumerate(requests):
            try:
                if request.is_cancelled():
                    raise UserError("the request was cancelled")
                if len(prompt := self.format.prompt(request)) < limit:
                    jobs[i] = self._job(request, prompt, show)
                else:
                    reason = f"the conversation has {len(prompt)} tokens, and the model's context is {limit}"
                    replies[i] = chat.failure("rejected", reason, is_context_full=True)
            except UserError as error:
                replies[i] = chat.failure("rejected", str(error))
        is_bulk = _is_bulk(requests, [job.prompt for job in jobs.values()])
        order, scheduler = list(jobs), None if is_bulk else self.scheduler
        for n, state in machine.run(self.model, list(jobs.values()), self.format.has_opener, scheduler):
            replies[order[n]] = self._reply(requests[order[n]], state)
        if again := [i for i in order if _is_draft(requests[i]) and not replies[i].message.calls]:
            answers = self._decode([requests[i]._replace(tool_choice="none") for i in again], show)
            replies |= dict(zip(again, answers, strict=True))
        return [replies[i] for i in range(len(requests))]

    def _job(self, request: Request, prompt: list[int], show: Write | None) -> machine.DecodeJob:
        def finished(whole: str) -> bool:
            text = chat.before(whole, request.stop)
            is_over = text != whole or self.format.is_over(request, text)
            if is_draft:
                is_over |= json_calls.has_words(self.format.settled(request, text))
            elif show and not is_over:
                certain = text.rstrip("\N{REPLACEMENT CHARACTER}")  # It may still lack some of its bytes.
                show(self.format.settled(request, chat.before(certain, request.stop, or_their_start=True)))
            return is_over or request.is_cancelled()

        temperature = self._temperature if request.temperature is None else request.temperature
        limit, is_draft = max(request.max_tokens, 1), _is_draft(request)
        grammar = self.format.grammar(request, self.settings.constrained is not False)
        constraint = Constraint(self.model.tokenizer, grammar, self.format.ends) if grammar else None
        job = machine.DecodeJob(
            prompt,
            dataclasses.replace(self.settings, max_tokens=limit),
            self.format.ends,
            callees={},
            sampling=machine.sampling(temperature, request.seed, request.top_p)._replace(
                constraint=constraint
            ),
            stops_at_call=True,
            token_limit=limit,
            finished=finished,
        )
        if constraint or not (self.format.has_opener and request.tools):
            return job
        # A guide reads what it would in `generate`: the prompt, and the turn's words without its calls.
        turn = brackets.current_turn(request.messages)
        words = [message._replace(calls=()) for message in turn if message.role == "assistant"]
        earlier = request.messages[: len(request.messages) - len(turn)]
        text = brackets.transcript([*earlier, *words], request.tools)
        return job._replace(callees=self._callees(request), text=text, calls_made=self._count(turn))

    def _callees(self, request: Request) -> dict[str, Callee]:
        known = {tool.name: calling.callee(tool) for tool in (*self._tools, *request.definitions)}
        schemas = {schema["function"]["name"]: schema for schema in request.tools}
        return {
            name: known.get(name) or Callee(_checker(schema), self._costs.get(name, 0.0))
            for name, schema in schemas.items()
        }

    def _count(self, turn: Sequence[Message]) -> machine.CallCount:
        """Counts the calls of a turn that goes on after a result, as the state machine had counted them."""
        count = machine.CallCount()
        for message, calls in brackets.results(turn):
            count = count._replace(in_a_row=0) if message.content else count
            for call, result in calls:
                kept, could_chain = brackets.as_written(call), 0 < count.in_a_row < self.settings.chain
                count = count.after(result, kept.is_chained if kept else could_chain)
        return count

    def _reply(self, request: Request, state: machine.DecodeState) -> Reply:
        if (constraint := state.job.sampling.constraint) and constraint.error:
            return chat.failure("rejected", constraint.error)
        generation, finish = state.generation(), state.finish or "stop"
        content, found = self.format.parse(request, chat.before(generation.plain, request.stop))
        calls = tuple(ToolCall(chat.call_id(request.messages, n), *call) for n, call in enumerate(found))
        if finish == "length":  # A call may have been cut off.
            calls = ()
        elif last := state.last_call:
            calls = (
                brackets.tool_call(request, last.call, generation.text, last.is_chained, self.settings.today),
            )
        message = Message("assistant", "" if _is_draft(request) else content, calls)
        return Reply(message, "calls" if calls else finish, len(state.job.prompt), len(state.tokens))


def _is_draft(request: Request) -> bool:
    """Returns whether the model first shows, free of the request's format, whether it starts with a call.

    If it had only JSON and a call to choose from, a model that wanted to write words would often call.
    """
    return bool(request.tools) and request.tool_choice == "auto" and chat.answer_schema(request) is not None


def _is_bulk(requests: Sequence[Request], prompts: Sequence[list[int]]) -> bool:
    """Returns whether the prompts are read faster in packed rows than through the cache of prefixes.

    Many prompts that differ only in a short ending are. So are short conversations that have just begun,
    which are cheap to read again, and turns that are asked at once, as a row holds all of a conversation's.
    """
    if len(prompts) <= BATCH_SIZES[-1]:
        return False
    length = statistics.mean(map(len, prompts))
    if length - packing.common_length(prompts, min(map(len, prompts))) <= _SHORT_ENDING:
        return True
    if all(message.role != "assistant" for request in requests for message in request.messages):
        return length <= _SHORT_OPENING
    continued = sum(a != b and a == b[: len(a)] for a, b in itertools.pairwise(sorted(prompts)))
    return 2 * continued >= len(prompts)


def _checker(schema: Schema) -> Callable[[str, datetime.date | None], bool]:
    """Returns a test of whether an input names the arguments that a schema requires, and no others."""
    read = functools.partial(brackets.read_input, schema["function"]["name"], tools=[schema])
    required = set(schema["function"].get("parameters", {}).get("required", ()))
    return lambda input, today: (
        (arguments := read(input, today=today)) is not None and required <= set(arguments)
    )
