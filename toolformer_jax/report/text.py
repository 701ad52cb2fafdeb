"""Tables for the terminal."""

from collections.abc import Sequence

import tabulate


def table(rows: Sequence[Sequence[str]]) -> str:
    """Lays out rows, the first of which is the header. Labels go to the left, and figures to the right."""
    alignment = ["left"] + ["right"] * (len(rows[0]) - 1)
    return tabulate.tabulate(rows, tablefmt="plain", colalign=alignment, disable_numparse=True)
