"""The one call syntax: ` [Tool(input) -> result]`."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

OPEN, ARROW, CLOSE = " [", " ->", "]"
DECIMALS = 6  # Of losses and gains, so that a decision follows from the figures as they are stored.

# Read as text, because the closing bracket is seldom a token of its own.
_REQUEST = re.compile(r"\s*(\w+)\((.*?)\)\s*(?:->|\])")


def request(tool: str, input: str) -> str:
    return f"{OPEN}{tool}({input}){ARROW}"


def response(result: str) -> str:
    return f" {result}{CLOSE}"


def parse_request(written: str) -> tuple[str, str] | None:
    """The tool and input in what follows ` [`, once an arrow or a bracket has closed it."""
    match = _REQUEST.match(written)
    return (match[1], match[2]) if match else None


def request_is_over(written: str) -> bool:
    """Whether a request has reached an arrow, its closing bracket or a new line, even if malformed."""
    return "->" in written or "\n" in written or written.count("]") > written.count("[")


@dataclasses.dataclass(frozen=True, slots=True)
class Call:
    """A call, or a chain of them, before character `offset`. A loss is None until the filter needs it."""

    offset: int
    tool: str
    input: str
    result: str
    loss_plain: float | None = None
    loss_call: float | None = None
    loss_result: float | None = None
    earlier: tuple[tuple[str, str], ...] = ()  # The input and result of each call that leads up to this one.

    def __str__(self) -> str:
        return "".join(request(self.tool, input) + response(result) for input, result in self.steps)

    @property
    def steps(self) -> tuple[tuple[str, str], ...]:
        return (*self.earlier, (self.input, self.result))

    def prefixes(self) -> dict[str, str]:
        """What stands before the text in the pass for each loss."""
        without_result = str(dataclasses.replace(self, result=""))
        return {"loss_plain": "", "loss_result": str(self), "loss_call": without_result}

    @property
    def gain(self) -> float | None:
        if self.loss_plain is None or self.loss_call is None or self.loss_result is None:
            return None
        return round(min(self.loss_plain, self.loss_call) - self.loss_result, DECIMALS)

    def passes(self, threshold: float) -> bool:
        return self.gain is not None and self.gain >= threshold

    def to_json(self) -> dict[str, Any]:
        record = {name: getattr(self, name) for name in (*self.__slots__, "gain")}
        return {name: value for name, value in record.items() if value != ()}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        earlier = tuple((input, result) for input, result in record.get("earlier", ()))
        return cls(**{name: record[name] for name in cls.__slots__ if name != "earlier"}, earlier=earlier)


def insert(text: str, calls: Iterable[Call]) -> str:
    """The text with the calls written into it."""
    pieces, start = [], 0
    for call in sorted(calls, key=lambda call: call.offset):
        pieces += [text[start : call.offset], str(call)]
        start = call.offset
    return "".join([*pieces, text[start:]])
