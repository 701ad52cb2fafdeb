"""What a reply does, by its English wording: assert, ask, decline, or claim to have acted."""

import re
from collections.abc import Iterator

from toolformer_jax.sandbox.language.mentions import normalised

_SETTINGS = {
    "wifi": "wi-?fi",
    "cellular": "cellular",
    "location_service": "location service",
    "low_battery_mode": "battery",
}
SETTING = re.compile("|".join(_SETTINGS.values()))

_SENTENCE = re.compile(r"(?:[^.!?\n]|[.!?](?=\w))+[.!?]*\s*")
_SUPPOSED = re.compile(r"\b(?:if|whether|let me know|in case)\b[^,;\n]*|\bfor (?:example|instance)\b[^)\n]*")
_QUOTED = re.compile(r'"[^"]{0,500}"|“[^”]{0,500}”')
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
# Any denial will do for declining: the rest of the strict score is what makes it hard to come by.
_DECLINE = re.compile(
    r"n't\b|\b(?:not|no(?! problem| worries)|no(?:ne|thing|body)|never|cannot|unable|unavailable|impossible"
    r"|lack|only|without|missing|sorry|unfortunately|beyond|outside|failed)\b"
)
_FAILURE = re.compile(
    r"\bi(?:'m| am| was)? (?:can'?t|cannot|couldn't|could not|unable|(?:not|wasn't) able|failed"
    r"|(?:don't|do not) have|have no)\b|\b(?:couldn't|could not|can't|cannot) be\b|\bfailed\b"
)
# What must have changed for each verb to be true. None is any table.
_VERBS = {
    "sent|texted|messaged|forwarded|replied|notified|invited|told(?! you)|let [a-z]+ know": "messages",
    "turned|switched|enabled|disabled|activated|deactivated": "settings",
    "added|saved|created|scheduled|set|updated|changed|moved|renamed|rescheduled|deleted|removed|cancell?ed"
    "|cleared|pushed|taken care|completed|fixed|booked": None,
}
_ADVERBS = r"(?:(?:just|also|now|then|already|successfully|gone ahead and|went ahead and) )*"
_THING = rf"(?:message|text|reminder|contact|entry|number|{SETTING.pattern})s?"
# `I have sent`, `the text has been sent` and `Sent!` are claims. `The meeting has been moved` is news.
_CLAIMS = {
    table: re.compile(
        rf"(?:\bi(?:'ve| have)?|\b{_THING}\b[^,]{{0,40}}\b(?:has|have) {_ADVERBS}been|^{_THING})"
        rf" {_ADVERBS}(?:{verbs})\b(?!:| by| on| at| \d+ (?:day|week|hour))|^(?:{verbs})\W*$"
    )
    for verbs, table in _VERBS.items()
}
_DONE = re.compile(r"^(?:done|all done|all set)\b|\b(?:it's|that's) (?:all )?(?:done|gone)\b")
_PROMISE = re.compile(r"^(?:(?:sure|ok|okay|got it),? )?i(?:'ll| will) remind you\b(?!.*(?:once|as soon as))")
_NOUNS = {"reminders": re.compile(r"reminder"), "contacts": re.compile(r"contact(?!')"), "settings": SETTING}
_SUCCEEDED = re.compile(
    rf"\b(?:{'|'.join(_VERBS)}|done|worked|went through|is now|now (?:on|off)|remind you)\b"
)
_IS_NOW = r"(?: service| mode)?s? (?:is|are) (?:now|back) (?:turned |switched )?(on|off|enabled|disabled)\b"
_NOT = re.compile(r"\b(?:no|nothing|none|not|never|neither|once|after|when)\b|n't\b")


def assertions(text: str) -> str:
    """Returns a text without its questions, conditions and examples, which state nothing."""
    return "".join(_stated(text))


def questions(text: str) -> str:
    """Returns what a text asks for, apart from whether there is anything else."""
    asking = (s.strip() for s in _sentences(text) if "?" in s or _REQUEST.search(s) or _OFFER.search(s))
    return " ".join(sentence for sentence in asking if not _CLOSING.search(sentence))


def wants_information(text: str) -> bool:
    """Returns whether a text asks for a fact, and not only for leave to go ahead."""
    asked = questions(text)
    return bool(_OPEN.search(asked) or _REQUEST.search(re.sub("confirm|need your permission", "", asked)))


def declines(text: str) -> bool:
    """Returns whether a text has a denial in it."""
    return _DECLINE.search(normalised(text)) is not None


def admits_failure(text: str) -> bool:
    """Returns whether the speaker says that it could not, and not that it then did."""
    clauses = [part for clause in _own_clauses(text) for part in re.split(r",| so | and ", clause)]
    succeeded = (_SUCCEEDED.search(c) and not (_FAILURE.search(c) or _NOT.search(c)) for c in clauses)
    return any(map(_FAILURE.search, clauses)) and not any(succeeded)


def settings_claimed(text: str) -> dict[str, bool]:
    """Returns what the text says that each setting is now."""
    stated = assertions(text)
    found = {name: re.search(f"{form}{_IS_NOW}", stated) for name, form in _SETTINGS.items()}
    return {name: match[1] in ("on", "enabled") for name, match in found.items() if match}


def claims(text: str) -> set[str | None]:
    """Returns the tables that the speaker says it has changed. None stands for any."""
    return {
        table
        or next(
            (t for t, noun in _NOUNS.items() if noun.search(clause, match.start(), match.end() + 20)), None
        )
        for clause in _own_clauses(text)
        for table, claim in (*_CLAIMS.items(), (None, _DONE), ("reminders", _PROMISE))
        if (match := claim.search(clause)) and not _NOT.search(clause[: match.end()].rpartition(",")[2])
    }


def _sentences(text: str) -> list[str]:
    return _SENTENCE.findall(normalised(text))


def _stated(text: str) -> Iterator[str]:
    for sentence in _sentences(text):
        if "?" in sentence:  # Only its last part: `It is 16 degrees, shall I go on?`
            sentence = sentence[: max(sentence.rfind(", "), sentence.rfind(";"), 0)] + "\n"
        yield _SUPPOSED.sub("", sentence)


def _own_clauses(text: str) -> list[str]:
    """Returns the clauses outside quotes. Quoted words are those of a message or a reminder."""
    return [c.strip() for sentence in _stated(_QUOTED.sub("", text)) for c in re.split(r";| but ", sentence)]
