"""Draft tokens for speculative decoding, from the n-grams of a row's own text and of all rows' output.

A draft only decides what a step computes ahead. It is accepted if the row then writes that very token.
"""

import collections
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Bigram = tuple[int, int]  # The two tokens before a draft token. Either may be `_ANY`.
# What usually follows, and its votes. That is a token, or -n for a repeat of the nth last, whichever it is.
Table = dict[Bigram, tuple[int, int]]

_ANY, _START = -1, -2
_MOST_VOTES = 4
_REPEATS_WITHIN = 4
_LEAST_CHANCE = 0.03


class DraftToken(NamedTuple):
    chance: float  # That this token and those before it are right.
    token: int


def ngrams(prompt: Sequence[int]) -> Table:
    """Returns a row's own table: what last followed each token of its prompt, and each pair."""
    followers = list(zip(prompt[1:], itertools.repeat(0)))
    singles, pairs = zip(itertools.repeat(_ANY), prompt), itertools.pairwise(prompt)
    return dict(zip(singles, followers, strict=False)) | dict(zip(pairs, followers[1:], strict=False))


class Speculator:
    """Drafts from five kinds of look-up, and trusts each as far as it has been right."""

    def __init__(self, phrases: Sequence[Sequence[int]] = ()) -> None:
        """`phrases` are likely to be written. Where they differ, the first is drafted."""
        self._common = {
            context: (token, _MOST_VOTES)
            for phrase in reversed(phrases)
            for context, (token, _) in ngrams(phrase).items()
        }
        self._tries, self._hits = collections.Counter[Bigram](), collections.Counter[Bigram]()

    def _lookups(self, own: Table, tokens: Sequence[int]) -> Iterator[tuple[int, tuple[Table, Bigram]]]:
        before, last = (_START, *tokens[-2:])[-2:]
        pair, single, common = (before, last), (_ANY, last), self._common
        # The last looks past a token that varies, such as a number.
        return enumerate(
            [(own, pair), (own, single), (common, pair), (common, single), (common, (before, _ANY))]
        )

    def learn(self, own: Table, tokens: Sequence[int], token: int) -> None:
        """Notes that `token` followed `tokens`."""
        recent = tokens[-_REPEATS_WITHIN:]
        repeat = recent.index(token) - len(recent) if token in recent else token
        for kind, (table, context) in self._lookups(own, tokens):
            new = token if table is own else repeat, 0
            if context not in table:
                table[context] = new
                continue
            usual, votes = table[context]
            is_right = _token(usual, recent) == token
            self._tries[kind, votes] += 1
            self._hits[kind, votes] += is_right
            votes = min(votes + 1, _MOST_VOTES) if is_right else votes - 1
            table[context] = (usual, votes) if votes >= 0 else new

    def draft(self, own: Table, tokens: Sequence[int]) -> Iterator[DraftToken]:
        """Yields what may follow `tokens`, for as long as a table has an entry that may well be right."""
        chance, recent = 1.0, tokens[-_REPEATS_WITHIN:]
        while found := [
            (self._trust(kind, table[context][1]), table[context][0])
            for kind, (table, context) in self._lookups(own, recent)
            if context in table
        ]:
            trust, usual = max(found, key=operator.itemgetter(0))
            chance, recent = chance * trust, [*recent, _token(usual, recent)]
            if chance < _LEAST_CHANCE:
                return
            yield DraftToken(chance, recent[-1])

    def _trust(self, kind: int, votes: int) -> float:
        return (self._hits[kind, votes] + 1) / (self._tries[kind, votes] + 4)


def _token(usual: int, recent: Sequence[int]) -> int:
    return usual if usual >= 0 else recent[usual % len(recent)]
