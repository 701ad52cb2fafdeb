"""Search as a tool: the part of the best passage that has most of the query's words."""

import dataclasses
import re
from collections.abc import Iterator

from toolformer_jax.tools import index, phrases
from toolformer_jax.tools.settings import SearchSettings
from toolformer_jax.tools.tool import Guide, Tool

_QUERY_WORDS, _QUESTION_WORDS = 10, 16


@dataclasses.dataclass(frozen=True)
class _Search:
    index: index.Index
    words: int

    def search(self, query: str) -> str | None:
        """Looks something up in Wikipedia."""
        for title, text in self.index.search(query, 1):
            return f"{title} > {snippet(text, query, self.words)}"
        return None


def snippet(text: str, query: str, most: int) -> str:
    """Returns at most so many words, from the first sentence that shares most with the query."""
    wanted, sentences = set(index.terms(query)), list(phrases.sentences(text))
    best = max(range(len(sentences)), key=lambda n: len(wanted.intersection(index.terms(sentences[n]))))
    return " ".join("".join(sentences[best:]).split()[:most])


def _queries(before: str) -> Iterator[str]:
    """Yields the sentence so far, alone and after the name that it may be about, or a question."""
    if before.endswith("?"):
        yield from filter(None, [" ".join(phrases.clause(before[:-1], _QUESTION_WORDS))])
    elif len(words := phrases.clause(before, _QUERY_WORDS)) >= 3:
        clause = " ".join(words)
        yield clause
        names = (before[start:end] for start, end in reversed(phrases.name_spans(before)))
        yield from [f"{name} {clause}" for name in names if name not in clause][:1]


def _before_facts(text: str) -> Iterator[tuple[int, str]]:
    """Yields queries at the start of each answer, and then before each new name or number."""
    offsets = [*(match.end() for match in re.finditer(r"\?(?= )", text)), *phrases.new_facts(text)]
    return ((offset, query) for offset in offsets for query in _queries(text[:offset]))


def wiki_search(settings: SearchSettings) -> Tool:
    """Returns the WikiSearch tool."""
    opened = index.open_index("WikiSearch", settings)
    return Tool(
        name="WikiSearch",
        function=_Search(opened, settings.words).search,
        instruction=(
            "Copy the text. Wherever an encyclopedia would help with what comes next, first write "
            "[WikiSearch(terms)] with the terms to look up."
        ),
        examples=(
            "The Danube flows through ten countries and ends in [WikiSearch(Danube mouth)] the Black Sea.",
            "Vitamin C is also known as [WikiSearch(Vitamin C other name)] ascorbic acid.",
            "We climbed Kilimanjaro, which is [WikiSearch(Kilimanjaro)] a dormant volcano in Tanzania.",
        ),
        settings=settings,
        guide=Guide(phrases.FACT_CUE, _queries),
        hindsight=_before_facts,
        source=opened.digest,
    )
