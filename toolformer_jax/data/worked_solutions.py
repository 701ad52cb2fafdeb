"""Worked solutions as prose, whole or in excerpts.

Where a text writes out `48/2 = 24`, a call before the 24 teaches a model only to copy the equation. With
the working removed, the call has to choose the operands and the operation. Only the text is used, and no
word is added: what the annotations say is discarded unread.
"""

import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from toolformer_jax.data import numbers

_ANNOTATION = re.compile(r"<<[^<>\n]*>>")
_FINAL_ANSWER = re.compile(r"^####(.*)", re.MULTILINE)

_NUMBER = r"[( ]{0,4}\$?\.?[0-9][0-9,.]{0,20}+%?"
_UNIT = r"(?:[ /]?[A-Za-z][A-Za-z']{0,20}+){0,4}?"
_SIGN = r"[) ]{0,4}[-+*/x×÷−–] ?+"
# `3 boxes * $4 per box =`: numbers, each perhaps with a unit, joined by signs, up to an equals sign.
_WORKING = re.compile(rf"(?<![\w.,$])(?! ){_NUMBER}{_UNIT}(?:{_SIGN}{_NUMBER}{_UNIT}){{1,12}}?[) ]{{0,4}}= *")
_RESULT = re.compile(rf" ?\$? ?({numbers.NUMBER})")
# `She has 20 because 25 - 5 = 20`: the sentence has said the result already.
_REASON = re.compile(r",? (?:because|since) \$?[0-9.,]{1,24}$")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\bMr\.)(?<!\bMs\.)(?<!\bDr\.)(?<!\bMrs\.) (?=[A-Z0-9$])")

_MOST_OPERANDS = 3
_LEAST_WORDS = 3  # A shorter line is what is left of one that was all working.


class _Sentence(NamedTuple):
    text: str  # Empty where it cannot be read as prose.
    values: frozenset[Fraction]  # Its result, or if it has none, every number that it mentions.
    operands: tuple[Fraction, ...] = ()  # The numbers in its working.


def to_prose(text: str) -> str:
    """Drops `<<...>>` annotations, the `#### answer` line and each written-out `a + b =`.

    A solution with any other equation, such as one in x, cannot be read as prose, and comes out empty.
    """
    lines = [_prose(line) for line in _lines(text)]
    return " ".join(lines) if all(lines) else ""


def excerpts(text: str) -> Iterator[str]:
    """Yields the question and its bare answer, after only those sentences that the answer follows from.

    The first line is the problem, and its last sentence the question. In one excerpt the sentences tell the
    operands of the last step. In another, the latest of them gives way to those that tell its own.
    """
    problem, *solution = _lines(text) or [""]
    *facts, question = map(_told, _SENTENCE_END.split(problem))
    told, answer = [*facts, question, *map(_step, solution)], _FINAL_ANSWER.search(text)
    last = max((n for n, sentence in enumerate(told) if sentence.operands), default=0)
    if not (answer and question.text.endswith("?") and told[last].values == _told(answer[1]).values):
        return
    sources, operands = _sources(told, last), len(told[last].operands)
    while sources and operands <= _MOST_OPERANDS:
        sentences = [told[n].text for n in sorted(sources - {len(facts)})]
        if all(sentences):
            yield " ".join([*sentences, question.text, f"{answer[1].strip()}."])
        latest = max(sources)
        operands += len(told[latest].operands) - 1
        sources = (deeper := _sources(told, latest)) and (sources - {latest}) | deeper


def _lines(text: str) -> list[str]:
    lines = _FINAL_ANSWER.sub("", _ANNOTATION.sub("", text)).splitlines()
    return [" ".join(line.split()) for line in lines if line.strip()]


def _prose(line: str) -> str:
    line = _REASON.sub("", _WORKING.sub("", line).removesuffix(".")).strip()
    return "" if "=" in line or not line else line if line[-1] in ".?!:," else line + "."


def _told(text: str) -> _Sentence:
    return _Sentence(text, frozenset(mention.value for mention in numbers.mentions(text)))


def _step(line: str) -> _Sentence:
    prose, working = _prose(line), _WORKING.search(line)
    prose = prose if len(prose.split()) >= _LEAST_WORDS else ""
    if not working or not (result := _RESULT.match(line.rpartition("=")[2])):
        return _told(prose)
    operands = tuple(
        mention.value for mention in numbers.mentions(working[0].replace("x", " ")) if mention.in_digits
    )
    return _Sentence(prose, frozenset([numbers.parse(result[1])]), operands)


def _sources(told: Sequence[_Sentence], step: int) -> set[int]:
    """Finds for each operand the latest step that yields it, or else the first sentence that mentions it."""
    operands, found = told[step].operands, set()
    for operand in operands if len(operands) <= _MOST_OPERANDS else ():
        telling = [n for n in range(step) if operand in told[n].values]
        if not telling:
            return set()
        found.update(
            [*(n for n in reversed(telling) if told[n].operands), *telling][: operands.count(operand)]
        )
    return found
