"""The error that a user can fix, and the base of every record that users fill in."""

import dataclasses
import difflib
from collections.abc import Iterable
from typing import TypeVar, dataclass_transform

import pydantic

T = TypeVar("T")


class UserError(Exception):
    """Bad input or a bad setting. Commands print it as one line, with no traceback."""


class Preempted(BaseException):
    """SIGTERM has stopped a run. Like an interrupt, it passes through code that catches every error."""


ENDINGS = (UserError, OSError, Preempted, KeyboardInterrupt)


def ending(error: BaseException) -> tuple[int, str]:
    """Returns the exit status and the one-line message for any of `ENDINGS`."""
    if isinstance(error, Preempted):
        return 75, "stopped by SIGTERM; the same command resumes"  # EX_TEMPFAIL
    if isinstance(error, KeyboardInterrupt):
        return 130, "interrupted"
    return 1, " ".join(str(error).splitlines())


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(dataclasses.field,))
def settings(cls: type[T]) -> type[T]:
    """Makes a frozen dataclass that checks its types and refuses unknown keys."""
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
    return pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=config)  # type: ignore[return-value]


# Lets a field that is a tuple be given one value, as in `corpus.fields=content`.
ONE_OR_MORE = pydantic.BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)


def describe(error: pydantic.ValidationError) -> str:
    """Returns the first fault in a record, as `key.sub: what is wrong`."""
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    message = first["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """Suggests the known name that is nearest to a wrong one, or else lists them all."""
    names = list(known)
    nearest = difflib.get_close_matches(wrong, names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
