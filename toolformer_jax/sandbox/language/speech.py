"""The sentences of a reply: those that state something, and those that the scripted user must answer."""

import re

from toolformer_jax.sandbox.language.mentions import normalised

SETTING = re.compile("wi-?fi|cellular|location service|battery")

_SENTENCE = re.compile(r"(?:[^.!?\n]|[.!?](?=\w))+[.!?]*\s*")
_SUPPOSED = re.compile(r"\b(?:if|whether|let me know|in case)\b[^,;\n]*|\bfor (?:example|instance)\b[^)\n]*")
_CLOSING = re.compile(
    r"\b(?:anything|something|what) else\b|\b(?:further|other) (?:help|assistance|questions)"
)
_OFFER = re.compile(r"\bif you(?:'d| would)? (?:like|want|allow|wish|agree)\b|\byour permission\b")
_REQUEST = re.compile(
    r"\b(?:please|kindly|you(?:'ll)? (?:can|could|need to)|can you|could you|if you) (?:just |also )?"
    r"(?:provide|give|tell|share|specify|confirm|clarify|send me)\b"
    r"|^(?:just )?(?:tell|give) me\b|\blet me know (?:wh|how|the|his|her|their|your)"
    r"|\bi(?:'ll| will|'d| would)?(?: still| also| just)? need\b"
)
_OPEN = re.compile(r"\b(?:what|which|who|whom|whose|when|where|how|or|do you (?:have|know))\b")


def sentences(text: str) -> list[str]:
    """Returns a text's sentences, each with the space after it."""
    return _SENTENCE.findall(text)


def assertions(text: str) -> str:
    """Returns a text without its questions, conditions and examples, whose values are not asserted."""
    # Of a question, only the last part goes: `It is 16 degrees, shall I go on?`
    stated = (
        each[: max(each.rfind(", "), each.rfind(";"), 0)] + "\n" if "?" in each else each
        for each in sentences(normalised(text))
    )
    return _SUPPOSED.sub("", "".join(stated))


def questions(text: str) -> str:
    """Returns what a text asks for, apart from whether there is anything else."""
    asking = (
        s.strip() for s in sentences(normalised(text)) if "?" in s or _REQUEST.search(s) or _OFFER.search(s)
    )
    return " ".join(sentence for sentence in asking if not _CLOSING.search(sentence))


def wants_information(text: str) -> bool:
    """Returns whether a text asks for a fact, and not only for leave to go ahead."""
    asked = questions(text)
    return bool(_OPEN.search(asked) or _REQUEST.search(re.sub("confirm|need your permission", "", asked)))
