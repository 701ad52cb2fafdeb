"""A Markdown text as its sections."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

_FRONT_MATTER = re.compile(r"---[ \t]*\n(?=[\w-]+:).*?\n---[ \t]*$", re.DOTALL | re.MULTILINE)


class Section(NamedTuple):
    """What stands between one heading and the next."""

    line: int
    headings: list[str]  # Those that it lies under, outermost first. Its own is the last.
    text: str  # Its source, with its heading.
    body: str  # Its source, without its heading.


def sections(source: str) -> Iterator[Section]:
    """Yields each section that has a body. Front matter is left out, and a `#` in code is no heading."""
    import markdown_it  # Slow to import.

    if front := _FRONT_MATTER.match(source):
        source = "\n" * front[0].count("\n") + source[front.end() :]
    lines = source.split("\n")
    tokens = markdown_it.MarkdownIt().disable("inline").parse(source)
    headings = [
        (token.map[0], token.map[1], token.tag, title.content)
        for token, title in itertools.pairwise(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    above: dict[str, str] = {}  # By tag: h1, h2 and so on.
    ends = [heading[0] for heading in headings] + [len(lines)]
    for (start, below, tag, title), end in zip([(0, 0, "", ""), *headings], ends, strict=True):
        above = {outer: name for outer, name in above.items() if outer < tag} | {tag: title}
        if body := "\n".join(lines[below:end]).strip():
            yield Section(
                start + 1, [*filter(None, above.values())], "\n".join(lines[start:end]).strip(), body
            )
