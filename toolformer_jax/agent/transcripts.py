"""A logged conversation as a chat model reads it, in training and ever after.

A model cannot turn `tomorrow` into a date unless it is told today's. That goes before the user's first words,
and not into the system message, where it would keep conversations from sharing the tools' schemas.
"""

import datetime
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from toolformer_jax.agent import chat, template
from toolformer_jax.agent.chat import Message, Request
from toolformer_jax.agent.template import TemplateFormat
from toolformer_jax.data import conversations
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.errors import UserError
from toolformer_jax.tools.calendar import WEEKDAYS


def dated(messages: Sequence[Message], today: datetime.date | None) -> list[Message]:
    """Returns the messages with the date before the user's first, unless one stands there."""
    found = list(messages)
    first = next((n for n, message in enumerate(found) if message.role == "user"), None)
    if today and first is not None:
        content = conversations.dated(found[first].content, f"{WEEKDAYS[today.weekday()]}, {today}")
        found[first] = found[first]._replace(content=content)
    return found


def read(conversation: Conversation) -> tuple[list[Message], set[int]]:
    """Returns a conversation's dated messages, and the places of those that have a weight of 0.

    One speaker's messages in a row become one. Otherwise `One moment.` would teach a model to stop there.
    """
    messages, unweighted = list[Message](), set[int]()
    for record in conversation.messages:
        message = chat.from_openai(record)
        if messages and messages[-1].role == message.role != "tool" and not messages[-1].calls:
            message = message._replace(
                content="\n".join(filter(None, [messages.pop().content, message.content]))
            )
        if record.get("weight") == 0:
            unweighted.add(len(messages))
        messages.append(message)
    return dated(messages, conversation.date), unweighted


def chat_templates(folder: Path) -> dict[str, str]:
    """Returns a model's chat templates. Raises UserError if it has none."""
    if not (found := template.find_templates(folder)):
        raise UserError("conversations need a chat model, and model.name has no chat template")
    return found


class LearnedFormat(TemplateFormat):
    """The format of a model that has learnt from conversations. If they had dates, `tools` names their tools.

    A request that offers one of those is given the date in its system message, or `today`, or the real one.
    """

    takes_instructions = False  # The model does best with the system message of its logs.

    def __init__(
        self,
        folder: Path,
        sources: Mapping[str, str],
        ends: frozenset[int],
        tools: Collection[str],
        today: datetime.date | None = None,
    ) -> None:
        super().__init__(folder, sources, ends)
        self._dated_tools, self._today = tools, today

    def prompt(self, request: Request, add_generation_prompt: bool = True) -> list[int]:
        """Returns the tokens of the conversation, up to the start of the assistant's reply."""
        if any(tool["function"]["name"] in self._dated_tools for tool in request.tools):
            system = "\n".join(message.content for message in request.messages if message.role == "system")
            today = conversations.stated_date(system) or self._today or datetime.date.today()
            request = request._replace(messages=dated(request.messages, today))
        return super().prompt(request, add_generation_prompt)
