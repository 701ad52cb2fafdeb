"""Continues plain text with tools, as `generate` and `evaluate` do."""

import dataclasses
import datetime
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, Set

from toolformer_jax.agent import calling, machine
from toolformer_jax.agent.machine import Generation as Generation
from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.calls import Call
from toolformer_jax.data import streams
from toolformer_jax.errors import UserError
from toolformer_jax.model.loading import Model
from toolformer_jax.tools import READY
from toolformer_jax.tools.outcome import Outcome
from toolformer_jax.tools.tool import NOWHERE, Context, Tool


@dataclasses.dataclass(frozen=True)
class Agent:
    """A model that continues text, and runs the bracket calls that it writes.

    Args:
        model: The model, from `load_model`.
        settings: When a call starts, and how much is written.
        tools: The tools that it may call. By default, the calculator and the calendar.
        finished: Is given the text without calls after each token, and ends it by returning True.
        off: The names of tools that are switched off. A call to one goes to the likeliest other tool.
        observe: Is given each call that a tool has run, with its outcome.
    """

    model: Model
    settings: DecodeSettings = dataclasses.field(default_factory=DecodeSettings)
    tools: Sequence[Tool] = READY
    finished: Callable[[str], bool] | None = None
    off: Set[str] = frozenset()
    observe: Callable[[Call, Outcome], object] | None = None

    def generate(
        self, prompts: str | Iterable[str], contexts: Iterable[Context] | None = None
    ) -> list[Generation]:
        """Continues each prompt.

        Args:
            prompts: One prompt, or any number of them.
            contexts: What tools are told about each prompt. A context without a date has today's.

        Returns:
            One generation for each prompt, in their order.
        """
        return [generation for _, generation in sorted(self.as_completed(prompts, contexts))]

    def as_completed(
        self, prompts: str | Iterable[str], contexts: Iterable[Context] | None = None
    ) -> Iterator[tuple[int, Generation]]:
        """Like `generate`, but yields each prompt's index and generation as soon as it ends."""
        pairs = zip(
            [prompts] if isinstance(prompts, str) else prompts,
            itertools.repeat(NOWHERE) if contexts is None else contexts,
            strict=contexts is not None,
        )
        jobs = [self.job(prompt, context) for prompt, context in pairs]
        return ((i, state.generation()) for i, state in machine.run(self.model, jobs))

    def stream(self, prompt: str, write: Callable[[str], object], context: Context = NOWHERE) -> Generation:
        """Continues one prompt, and hands `write` each piece of text as it appears."""
        show = streams.increments(write)
        [(_, state)] = machine.run(self.model, [self.job(prompt, context)._replace(show=show)])
        show((generation := state.generation()).text)
        return generation

    def job(self, prompt: str, context: Context = NOWHERE) -> machine.DecodeJob:
        """Returns the state machine's job for one prompt."""
        tokenizer, limit = self.model.tokenizer, self.model.arch.max_seq_len
        tokens = [tokenizer.bos, *tokenizer.encode(prompt).ids]
        if len(tokens) >= limit:
            raise UserError(
                f"the prompt {prompt[:40]!r}... has {len(tokens)} tokens, and the model's context is {limit}"
            )
        return machine.DecodeJob(
            tokens,
            self.settings,
            tokenizer.ends,
            {tool.name: calling.callee(tool) for tool in self.tools if tool.name not in self.off},
            self.off,
            text=prompt,
            context=context._replace(date=context.date or self.settings.today or datetime.date.today()),
            finished=self.finished,
            observe=self.observe,
        )
