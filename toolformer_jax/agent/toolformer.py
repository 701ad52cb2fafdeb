"""Decoding with tools: a call starts when its token is in the top k, and runs at the arrow.

A prompt that has to wait for its tool leaves the batch, so it holds up no other, and the tool gets the calls
of many prompts together. All that have waited go on in the next round.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, Set

from toolformer_jax.agent import markers
from toolformer_jax.agent.draft import RESULT_TOKENS, Draft, Generation
from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.calls import Call
from toolformer_jax.data import streams
from toolformer_jax.engine import decoding
from toolformer_jax.engine.vocabulary import RankedToken
from toolformer_jax.model.loading import Model
from toolformer_jax.tools import READY
from toolformer_jax.tools.tool import NOWHERE, Context, Tool
from toolformer_jax.tools.worker import Outcome


@dataclasses.dataclass(frozen=True)
class Agent:
    model: Model
    settings: DecodeSettings = dataclasses.field(default_factory=DecodeSettings)
    tools: Sequence[Tool] = READY
    finished: Callable[[str], bool] | None = None  # Ends a generation early, given its plain text.
    off: Set[str] = frozenset()  # A call of one of these goes to the likeliest of the other tools.
    observe: Callable[[Call, Outcome], object] | None = None  # Is told of each call that a tool has run.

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
        return self._decode([Draft(self, prompt, context) for prompt, context in pairs])

    def stream(self, prompt: str, write: Callable[[str], object], context: Context = NOWHERE) -> Generation:
        """Continues one prompt, and hands `write` each piece of text as it appears."""
        show = streams.increments(write)
        [(_, generation)] = self._decode([Draft(self, prompt, context, show)])
        show(generation.text)
        return generation

    def _decode(self, drafts: Sequence[Draft]) -> Iterator[tuple[int, Generation]]:
        settings, tokenizer = self.settings, self.model.tokenizer
        opener = RankedToken(markers.opener_token(tokenizer), settings.top_k)
        phrases = markers.around_inputs(tokenizer, [tool.name for tool in self.tools])
        room = settings.max_tokens + settings.max_calls * settings.chain * (
            settings.call_tokens + RESULT_TOKENS
        )
        active = list(range(len(drafts)))
        while active:
            waiting = []
            for n, _ in decoding.decode(
                self.model, [drafts[i].script(len(drafts) == 1) for i in active], opener, room, phrases
            ):
                if drafts[active[n]].is_waiting:
                    waiting.append(active[n])
                else:
                    yield active[n], drafts[active[n]].generation()
            for i in sorted(waiting):
                drafts[i].choose()
            active = []
            for i in sorted(waiting):
                drafts[i].receive()
                if drafts[i].is_over:
                    yield i, drafts[i].generation()
                else:
                    active.append(i)
