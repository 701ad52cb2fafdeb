"""Whether a model still answers general requests, which are model-written, while it is offered tools."""

import re
from collections.abc import Sequence
from pathlib import Path

from toolformer_jax.agent.chat import ChatModel, Message, Request
from toolformer_jax.data.files import Json
from toolformer_jax.tools.tool import Tool

_OPENING_TOKENS = 10
# The words with which Granite declines.
_DECLINES = re.compile(r"\b(?:sorry|unable|not equipped|(?:don.t|do not) have|can.t|cannot)\b")
# The staff in the logs answer most requests with a question, which may not end within the opening.
_ASKS_BACK = re.compile(r"(?:What|Which|Where) (?!an? )")


def measure(model: ChatModel, tools: Sequence[Tool]) -> Json:
    """Returns how each reply starts, the share that decline or make a call, and the share that ask back."""
    asked = Path(__file__).with_name("requests.txt").read_text().splitlines()
    schemas = [tool.schema() for tool in tools]
    replies = model.answer([Request([Message("user", text)], schemas, _OPENING_TOKENS) for text in asked])
    said = [reply.message.content for reply in replies]  # A call that is cut off leaves no words.
    declined = sum(not each or bool(_DECLINES.search(each)) for each in said)
    asked_back = sum(bool(_ASKS_BACK.match(each)) for each in said)
    return {
        "declined": declined / len(said),
        "asked_back": asked_back / len(said),
        "replies": dict(zip(asked, said, strict=True)),
    }
