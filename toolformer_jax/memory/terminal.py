"""A conversation at the terminal, in which the user can correct the model."""

import re
from collections.abc import Iterable, Sequence

from toolformer_jax import calls as syntax
from toolformer_jax.agent import brackets
from toolformer_jax.agent.assistant import Assistant, Turn
from toolformer_jax.agent.chat import Message, Request, ToolCall
from toolformer_jax.data import progress
from toolformer_jax.errors import UserError
from toolformer_jax.memory import method
from toolformer_jax.memory.lookup import Memory

HELP = """/feedback TEXT  say what you meant by your last question; similar questions will carry it
/forget         remove the memory that was last used or stored
/new            start a new conversation, with the same memory
/quit           leave"""

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # A model must not command the terminal.


class Chat:
    """A chat with an assistant and a memory. Every conversation opens with the messages `start`."""

    def __init__(
        self, assistant: Assistant, memory: Memory, start: Sequence[Message], max_tokens: int
    ) -> None:
        self._assistant, self._memory, self._start, self._max_tokens = assistant, memory, start, max_tokens
        self._history: list[Message] = []
        self._question: str | None = None
        self._entry: int | None = None

    def run(self, lines: Iterable[str]) -> None:
        """Answers each typed line, which is a question or a command."""
        for line in filter(None, map(str.strip, lines)):
            if line == "/quit":
                return
            try:
                (self._command if re.match(r"/\w*(\s|$)", line) else self._ask)(line)
            except UserError as error:
                progress.say(_printable(str(error)))

    def _command(self, line: str) -> None:
        name, *text = line.split(maxsplit=1)
        if name == "/feedback":
            if self._question is None:
                raise UserError("ask a question first; feedback corrects the last one")
            self._entry = self._memory.add(self._question, "".join(text)).id
            _show(f"(remembered as memory {self._entry})\n")
        elif name == "/forget":
            if self._entry is None:
                raise UserError("no memory was used or stored for the last question")
            self._memory.store.remove([self._entry])
            _show(f"(forgot memory {self._entry})\n")
            self._entry = None
        elif name == "/new":
            self._history = []
        else:
            progress.say(HELP)

    def _ask(self, question: str) -> None:
        said = [*self._history, Message("user", question)]
        messages, match = method.with_feedback(said, self._memory)
        self._question, self._entry = question, match and match.entry.id
        if match:
            id, corrected, feedback = match.entry
            _show(f"(memory {id}, score {match.score:.2f}, from {corrected!r}: {feedback})\n")
        request = Request([*self._start, *messages], max_tokens=self._max_tokens)
        turn = self._respond(request)
        _show("\n")
        if turn.reply.error:
            advice = "; /new starts afresh" if turn.reply.is_context_full and self._history else ""
            raise UserError(turn.reply.error + advice)
        self._history = [*said, *turn.messages]

    def _respond(self, request: Request) -> Turn:
        follows_call = False

        def show_words(text: str) -> None:
            nonlocal follows_call
            _show(f" {text.lstrip()}" if follows_call else text)
            follows_call = False

        def show_call(call: ToolCall, result: str) -> None:
            nonlocal follows_call
            input = brackets.input_of(call, [tool.schema() for tool in self._assistant.tools])
            _show(syntax.request(call.name, input) + syntax.response(result))
            follows_call = True

        return self._assistant.respond(request, show_words, show_call)


def _printable(text: str) -> str:
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))


def _show(text: str) -> None:
    print(_printable(text), end="", flush=True)
