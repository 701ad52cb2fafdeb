"""The one call syntax: ` [Tool(input) -> result]`."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

OPEN, ARROW, CLOSE = " [", " ->", "]"
DECIMALS = 6  # Losses and gains are rounded to this, so that a decision follows from the stored figures.

# A call is parsed as text, because the closing bracket is seldom a token of its own.
_REQUEST = re.compile(r"\s*(\w[\w.-]*)\((.*?)\)\s*(?:->|\])")
_REQUEST_START = re.compile(r"\s*(?:[^\W\d][\w.-]*(?:\(|\Z)|\Z)")


def request(tool: str, input: str) -> str:
    """Returns a call from its opener to its arrow."""
    return f"{OPEN}{tool}({input}){ARROW}"


def response(result: str) -> str:
    """Returns the rest of a call after its arrow."""
    return f" {result}{CLOSE}"


def parse_request(written: str) -> tuple[str, str] | None:
    """Returns the tool and the input in what follows ` [`, once an arrow or a bracket has closed it."""
    match = _REQUEST.match(written)
    return (match[1], match[2]) if match else None


def may_be_request(written: str) -> bool:
    """Returns whether what follows ` [` is so far a name and its round bracket, unlike `1, 2]` or `sic]`."""
    return bool(_REQUEST_START.match(written))


def request_is_over(written: str) -> bool:
    """Returns whether a call, even a malformed one, has reached an arrow, its end or a new line."""
    return "->" in written or "\n" in written or written.count("]") > written.count("[")


@dataclasses.dataclass(frozen=True, slots=True)
class Call:
    """A call in a text, or a chain of them. A loss is None until the filter needs it.

    Args:
        offset: The index of the character that it stands before, in the text without calls.
        tool: The tool's name.
        input: What stands between the round brackets.
        result: What the tool returned, or an empty string.
        loss_plain: The filter's loss with no call.
        loss_call: The filter's loss with the call and no result.
        loss_result: The filter's loss with the call and its result.
        earlier: In a chain, the input and result of each call that leads up to this one.
    """

    offset: int
    tool: str
    input: str
    result: str
    loss_plain: float | None = None
    loss_call: float | None = None
    loss_result: float | None = None
    earlier: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        return "".join(request(self.tool, input) + response(result) for input, result in self.steps)

    @property
    def steps(self) -> tuple[tuple[str, str], ...]:
        """The input and result of each call in the chain."""
        return (*self.earlier, (self.input, self.result))

    def prefixes(self) -> dict[str, str]:
        """Returns what stands before the text in the pass for each loss."""
        without_result = str(dataclasses.replace(self, result=""))
        return {"loss_plain": "", "loss_result": str(self), "loss_call": without_result}

    @property
    def gain(self) -> float | None:
        """By how many nats the result lowers the loss."""
        if self.loss_plain is None or self.loss_call is None or self.loss_result is None:
            return None
        return round(min(self.loss_plain, self.loss_call) - self.loss_result, DECIMALS)

    def passes(self, threshold: float) -> bool:
        """Returns whether the filter keeps the call."""
        return self.gain is not None and self.gain >= threshold

    def to_json(self) -> dict[str, Any]:
        """Returns the call as it is stored."""
        record = {name: getattr(self, name) for name in (*self.__slots__, "gain")}
        return {name: value for name, value in record.items() if value != ()}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        """Reads what `to_json` returned."""
        earlier = tuple((input, result) for input, result in record.get("earlier", ()))
        return cls(**{name: record[name] for name in cls.__slots__ if name != "earlier"}, earlier=earlier)


def insert(text: str, calls: Iterable[Call]) -> str:
    """Returns the text with the calls written into it."""
    pieces, start = [], 0
    for call in sorted(calls, key=lambda call: call.offset):
        pieces += [text[start : call.offset], str(call)]
        start = call.offset
    return "".join([*pieces, text[start:]])
