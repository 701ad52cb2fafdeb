"""Progress goes to standard error; results go to standard output."""

import sys

from tqdm import tqdm


def bar(label: str, total: int | None, unit: str, done: int = 0) -> tqdm:
    # A log file gets a line now and then, rather than ten a second.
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
    tqdm.write(message, file=sys.stderr)
