"""Progress goes to standard error; results go to standard output."""

import sys

from tqdm import tqdm


def bar(label: str, total: int | None, unit: str, done: int = 0) -> tqdm:
    """Returns a progress bar. In a log file it writes a line now and then, and not five a second."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        mininterval=interval,
        maxinterval=interval,
        smoothing=0.05,
    )


def say(message: str) -> None:
    """Writes a line without breaking a bar that is being drawn."""
    tqdm.write(message, file=sys.stderr)
