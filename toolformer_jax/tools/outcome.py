"""What becomes of a call: a result, a refusal of what the model wrote, or a fault of the tool."""

from typing import NamedTuple

from toolformer_jax.errors import UserError

# The tool ran. It raised or ended its process, it took too long, or its result was too long.
FAILED, TIMED_OUT, CUT = "failed", "timed_out", "cut"
# The tool did not run. There is none of that name, or the arguments are no JSON object, or they do not fit.
UNKNOWN_TOOL, MALFORMED, BAD_ARGUMENTS = "unknown_tool", "malformed", "bad_arguments"

# A function raises these to say that its arguments have no answer, as an unknown product has no price.
_ABOUT_ARGUMENTS = (LookupError, ValueError, TypeError, ArithmeticError)
_REASON_CHARACTERS = 400


class Outcome(NamedTuple):
    """What became of one call.

    Attributes:
        result: What the function returned, as one line of text. It may be empty.
        fault: None, `failed`, `timed_out` or `cut`; for a call that was refused, `unknown_tool`,
            `malformed` or `bad_arguments`.
        reason: What went wrong, or that the function returned None.
        is_outage: Whether the tool itself is at fault, so that the same call may work another time.
    """

    result: str = ""
    fault: str | None = None
    reason: str = ""
    is_outage: bool = False

    @property
    def is_refusal(self) -> bool:
        """Whether the model's call was wrong, so that the tool did not run."""
        return self.fault in (UNKNOWN_TOOL, MALFORMED, BAD_ARGUMENTS)

    @property
    def is_failure(self) -> bool:
        """Whether the tool ran and did not return."""
        return self.fault in (FAILED, TIMED_OUT)

    @property
    def message(self) -> str:
        """What a chat model is told."""
        return f"Error: {self.reason}" if self.is_refusal or self.is_failure else self.result or self.reason


class CallError(Exception):
    """Raised by a function that knows what became of its call."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome


def one_line(reason: str) -> str:
    """Returns the start of an error's message, in one line."""
    return " ".join(reason[:_REASON_CHARACTERS].split()).encode(errors="replace").decode()


def returned(value: object, max_characters: int) -> Outcome:
    """Returns the outcome of a call whose function returned `value`."""
    if value is None:
        return Outcome(reason="no result")
    line = " ".join(str(value).split()).encode(errors="replace").decode()
    if len(line) > max_characters:
        return Outcome(line[:max_characters].rstrip(), CUT, f"its result has {len(line):,} characters")
    return Outcome(line)


def raised(error: BaseException) -> Outcome:
    """Returns the outcome of a call whose function raised `error`."""
    if isinstance(error, CallError):
        return error.outcome
    kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
    return Outcome("", FAILED, one_line(f"{kind}{error}"), not isinstance(error, _ABOUT_ARGUMENTS))
