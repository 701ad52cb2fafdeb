"""Guesses at the tokens that a row will write next, from its own text and from what all rows have written.

A guess only decides what a step computes ahead. It is kept if the row then writes that very token.
"""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Context = tuple[int, int]  # The two tokens before a guess. Either may be `_ANY`.
Table = dict[Context, tuple[int, int]]  # The token that usually follows, and its votes.

_ANY, _START = -1, -2
_MOST_VOTES = 4


class Guess(NamedTuple):
    chance: float  # That this guess and those before it are right.
    token: int


def read(prompt: Sequence[int]) -> Table:
    """A row's own table: what last followed each token of its prompt, and each pair."""
    followers = list(zip(prompt[1:], itertools.repeat(0)))
    singles, pairs = zip(itertools.repeat(_ANY), prompt), itertools.pairwise(prompt)
    return dict(zip(singles, followers, strict=False)) | dict(zip(pairs, followers[1:], strict=False))


class Guesser:
    """Trusts each kind of clue, at each number of votes, as far as it has been right."""

    def __init__(self) -> None:
        self._common: Table = {}
        self._tries, self._hits = collections.Counter[Context](), collections.Counter[Context]()

    def _clues(self, own: Table, tokens: Sequence[int]) -> Iterator[tuple[int, tuple[Table, Context]]]:
        before, last = (_START, *tokens[-2:])[-2:]
        pair, single, common = (before, last), (_ANY, last), self._common
        # The last looks past a token that varies, such as a number.
        return enumerate(
            [(own, pair), (own, single), (common, pair), (common, single), (common, (before, _ANY))]
        )

    def learn(self, own: Table, tokens: Sequence[int], token: int) -> None:
        """Notes that `token` followed `tokens`."""
        for kind, (table, context) in self._clues(own, tokens):
            if context not in table:
                table[context] = token, 0
                continue
            usual, votes = table[context]
            self._tries[kind, votes] += 1
            self._hits[kind, votes] += usual == token
            votes = min(votes + 1, _MOST_VOTES) if usual == token else votes - 1
            table[context] = (usual, votes) if votes >= 0 else (token, 0)

    def guesses(self, own: Table, tokens: Sequence[int]) -> Iterator[Guess]:
        """What may follow `tokens`, for as long as there is a clue."""
        chance = 1.0
        while found := [
            Guess(self._trust(kind, table[context][1]), table[context][0])
            for kind, (table, context) in self._clues(own, tokens)
            if context in table
        ]:
            best = max(found, key=lambda guess: guess.chance)
            chance, tokens = chance * best.chance, (tokens[-1], best.token)
            yield Guess(chance, best.token)

    def _trust(self, kind: int, votes: int) -> float:
        return (self._hits[kind, votes] + 1) / (self._tries[kind, votes] + 4)
