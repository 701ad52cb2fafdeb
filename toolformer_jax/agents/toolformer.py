"""Decoding with tools: a call starts when its token is in the top k, and runs at the arrow."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from toolformer_jax import calls as syntax
from toolformer_jax.agents import markers
from toolformer_jax.agents.settings import DecodeSettings
from toolformer_jax.calls import Call
from toolformer_jax.engine import decoding
from toolformer_jax.errors import UserError
from toolformer_jax.model.loading import Model
from toolformer_jax.tools import BUILT_IN
from toolformer_jax.tools.tool import Tool

_RESULT_TOKENS = 128  # A longer result is cut.


class Generation(NamedTuple):
    text: str  # What follows the prompt, calls included.
    plain: str  # The same without the calls.
    calls: list[Call]  # Offsets count in `plain`. A call that failed has an empty result.


@dataclasses.dataclass(frozen=True)
class Agent:
    model: Model
    settings: DecodeSettings = dataclasses.field(default_factory=DecodeSettings)
    tools: Sequence[Tool] = tuple(BUILT_IN.values())
    finished: Callable[[str], bool] | None = None  # Ends a generation early, given its plain text.

    def generate(self, prompts: Iterable[str]) -> list[Generation]:
        """Continues each prompt."""
        return [generation for _, generation in sorted(self.as_completed(prompts))]

    def as_completed(self, prompts: Iterable[str]) -> Iterator[tuple[int, Generation]]:
        """Each prompt's index and generation, as it ends."""
        return self._decode([self._script(prompt, None) for prompt in prompts])

    def stream(self, prompt: str, write: Callable[[str], object]) -> Generation:
        """Continues one prompt, and hands `write` each piece of text as it appears."""
        shown = 0

        def show(text: str) -> None:
            nonlocal shown
            whole = text.rstrip("\N{REPLACEMENT CHARACTER}")  # The last character may lack bytes yet.
            write(whole[shown:])
            shown = len(whole)

        [(_, generation)] = self._decode([self._script(prompt, show)])
        write(generation.text[shown:])
        return generation

    def _decode(self, scripts: Sequence[decoding.Script[Generation]]) -> Iterator[tuple[int, Generation]]:
        room = self.settings.max_tokens + self.settings.max_calls * (
            self.settings.call_tokens + _RESULT_TOKENS
        )
        return decoding.decode(self.model, scripts, markers.opener_token(self.model.tokenizer), room)

    def _script(self, prompt: str, show: Callable[[str], None] | None) -> decoding.Script[Generation]:
        tokenizer, settings = self.model.tokenizer, self.settings
        read, opener = tokenizer.decode_continuation, markers.opener_token(tokenizer)
        fed = [tokenizer.bos, *tokenizer.encode(prompt).ids]
        room = self.model.arch.context - len(fed)
        if room < 1:
            raise UserError(
                f"the prompt {prompt[:40]!r}... has {len(fed)} tokens, "
                f"and the model's context is {self.model.arch.context}"
            )
        written: list[int] = []
        plain: list[int] = []
        calls: list[Call] = []
        request: list[int] | None = None  # What follows the opener, while a call is being written.
        while len(plain) < settings.max_tokens and len(written) < room:
            token, opener_rank = yield fed
            fed = [token]
            if request is not None:
                request += [] if token == tokenizer.eos else fed
                if (
                    token == tokenizer.eos
                    or len(request) == settings.call_tokens
                    or syntax.request_is_over(read(request))
                ):
                    calls.append(self._run(len(read(plain)), read(request)))
                    fed = self._closing(request, token, calls[-1])
                    request = None
            elif opener_rank < settings.top_k and len(calls) < settings.max_calls and self.tools:
                fed, request = [opener], []
            elif token == tokenizer.eos:
                break
            else:
                plain += fed
            written += fed
            if show:
                show(read(written))
            if self.finished and self.finished(read(plain)):
                break
        return Generation(read(written), read(plain), calls)

    def _run(self, offset: int, written: str) -> Call:
        name, input = syntax.parse_request(written) or ("", written)
        tool = next((tool for tool in self.tools if tool.name == name), None)
        return Call(offset, name, input, (tool.function(input) if tool else None) or "")

    def _closing(self, request: list[int], token: int, call: Call) -> list[int]:
        """What takes the place of the token that ended a request."""
        tokenizer = self.model.tokenizer
        response = markers.response_tokens(tokenizer, call.result)
        if len(response) > _RESULT_TOKENS:
            response = markers.response_tokens(tokenizer, tokenizer.decode(response[:_RESULT_TOKENS]).strip())
        if tokenizer.decode_continuation(request).endswith(syntax.ARROW.strip()):
            return [token, *response]
        # The model closed the call without an arrow, or lost its way. What it meant to close stays its own.
        kept = (
            ""
            if token == tokenizer.eos
            else tokenizer.decode_continuation([token]).partition(syntax.CLOSE)[0]
        )
        return [*tokenizer.encode(kept.rstrip()).ids, *tokenizer.encode_continuation(syntax.ARROW), *response]
