"""Short documents from an encyclopedia's sentences, each of which turns on one name or number.

A passage spends a hundred words on a few facts. Cut down like this, it teaches as many calls in a fifth of
the time. The rules are for English, and add no word but a question word.
"""

import re
from collections.abc import Iterator

_LEAST_WORDS, _MOST_WORDS, _MOST_ANSWER_WORDS = 4, 14, 20

_NAME = r"[A-Z][\w'’-]*+(?: (?:of |de |von )?[A-Z][\w'’-]*+)*+"
_SENTENCE = re.compile(r"(?:^|(?<=[a-z0-9)]{2}[.!?] ))[A-Z][^.!?\"()\n:;]*+[.](?= [A-Z]|$)")
# Such a sentence leans on the one before it, and makes no sense alone.
_DEPENDENT = re.compile(r"(?:He|She|It|They|His|Her|Its|Their|This|These|Th(?:at|ose|ere)|However|But|We)\b")
# The fact ends its phrase, so that the sentence can end with it.
_FACT = re.compile(rf"(?<=[a-z] )(?:{_NAME}|[0-9]{{4}})(?=[.,](?: |$)| (?:and|as|at|by|for|in|on|to|with) )")
_TITLED = re.compile(r"(.{3,60}) (?:The |An? )?\1\b")  # An article's first passage may start with its title.
_SUBJECT = re.compile(rf"(?P<name>{_NAME}) (?P<rest>(?:is|was|has|had|[a-z]+ed) .*)\.")


def statements(text: str) -> Iterator[str]:
    """Yields each sentence as far as its first name or number that some words lead up to."""
    for sentence in _sentences(text):
        if fact := _first_fact(sentence):
            yield f"{sentence[: fact.end()]}."


def questions(text: str) -> Iterator[str]:
    """Yields each short sentence after a question that it answers."""
    for n, sentence in enumerate(s for s in _sentences(text) if len(s.split()) <= _MOST_ANSWER_WORDS):
        if (subject := _SUBJECT.fullmatch(sentence)) and len(subject["rest"].split()) <= _MOST_WORDS:
            word = "What" if subject["name"].startswith("The ") else "Who"
            question = f"{word} {subject['rest']}"
        elif fact := _first_fact(sentence):
            question = f"{sentence[: fact.start()]}what"
        else:
            continue
        # People type a question in either case.
        yield f"{question.lower() if (n + len(text)) % 2 else question}? {sentence}"


def _sentences(text: str) -> Iterator[str]:
    text = text[title.end(1) + 1 :] if (title := _TITLED.match(text)) else text
    return (sentence for sentence in _SENTENCE.findall(text) if not _DEPENDENT.match(sentence))


def _first_fact(sentence: str) -> re.Match[str] | None:
    for match in _FACT.finditer(sentence):
        before = sentence[: match.start()].split()
        if len(before) > _MOST_WORDS:
            break
        if len(before) >= _LEAST_WORDS and before[-1].islower():
            return match
    return None
