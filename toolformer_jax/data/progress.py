"""Progress goes to standard error; results go to standard output."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from tqdm import tqdm

_TICK, _LOG_INTERVAL = 1.5, 30  # Seconds.

_tokens = 0


def bar(label: str, total: int | None, unit: str, done: int = 0) -> tqdm:
    """Returns a progress bar. In a log file it writes a line now and then, and not five a second."""
    interval = 0.2 if sys.stderr.isatty() else _LOG_INTERVAL
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        mininterval=interval,
        maxinterval=interval,
        smoothing=0.05,
    )


def count_tokens(tokens: int) -> None:
    """Records that the model has read more tokens, which a `ticking` bar shows."""
    global _tokens
    _tokens += tokens


@contextlib.contextmanager
def ticking(shown: tqdm) -> Iterator[tqdm]:
    """Redraws a bar between its steps, with the time and the tokens that the model has read."""
    stop, start, before = threading.Event(), time.monotonic(), _tokens

    def interval() -> float:
        """A log file gets fewer lines as the wait goes on."""
        return (
            _TICK if sys.stderr.isatty() else min(max(_TICK, (time.monotonic() - start) / 60), _LOG_INTERVAL)
        )

    def tick() -> None:
        while not stop.wait(interval()):
            shown.delay = 0
            shown.set_postfix_str(f"{_tokens - before:,} tokens" if _tokens > before else "")

    thread = threading.Thread(target=tick, daemon=True)
    with shown:
        thread.start()
        try:
            yield shown
        finally:
            stop.set()
            thread.join()


def waiting(label: str) -> contextlib.AbstractContextManager[tqdm]:
    """Shows a label and a clock during work of unknown length, unless that is soon over."""
    return ticking(tqdm(desc=label, bar_format="{desc} [{elapsed}{postfix}]", delay=_TICK, leave=False))


def say(message: str) -> None:
    """Writes a line without breaking a bar that is being drawn."""
    tqdm.write(message, file=sys.stderr)
