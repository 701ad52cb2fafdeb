"""The values in an English text: numbers with their units, dates, times and phone numbers."""

import calendar
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from toolformer_jax.data.numbers import NUMBER

_ROUNDING = 0.05  # A rounded number may be this far from the true one, relatively.
_CENT = 0.01 + 1e-9  # A price may be this far off, unless it is called rough.


class Value(NamedTuple):
    """A value, and where a text has it."""

    kind: str
    value: Any
    start: int
    end: int
    unit: str | None = None
    step: float = 0.0  # What the last digit of a number is worth.
    within: float | None = None  # How far a rounding of a true number may be from it.
    is_price: bool = False  # Whether it has a currency's sign and cents.
    is_rough: bool = False  # Whether it follows a word such as "about".


def _numbered(names: str, first: int) -> dict[str, int]:
    return {name: n for n, name in enumerate(names.split(), start=first)}


_SMALL = _numbered(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen",
    0,
)
_TENS = _numbered("twenty thirty forty fifty sixty seventy eighty ninety", 2)
_WORTH = _SMALL | {word: 10 * n for word, n in _TENS.items()} | {"quarter": 15, "half": 30}
_SCALES = {"hundred": 100, "thousand": 1000}
_MONTHS = _numbered("jan feb mar apr may jun jul aug sep oct nov dec", 1)
_WEEKDAYS = _numbered("mon tue wed thu fri sat sun", 1)
_UNITS = {
    "celsius": r"(?:°|degrees?)? ?(?:c|celsius|centigrade)",
    "fahrenheit": r"(?:°|degrees?)? ?(?:f|fahrenheit)",
    "kph": r"kph|km/h|kmh|(?:km|kilomet(?:er|re)s?) (?:per|an) hour",
    "mph": r"mph|miles (?:per|an) hour",
    "km": r"km|kilomet(?:er|re)s?",
    "square metre": r"m2|sq\.? ?m|square met(?:er|re)s?",
    "square foot": r"ft2|sq\.? ?ft|square f(?:oo|ee)t",
    "mile": r"mi|miles?",
    "metre": r"m|met(?:er|re)s?",
    "centimetre": r"cm|centimet(?:er|re)s?",
    "foot": r"ft|foot|feet",
    "inch": r"inch(?:es)?",
    "kilogram": r"kgs?|kilo(?:gram)?s?",
    "gram": r"g|grams?",
    "ounce": r"oz|ounces?",
    "litre": r"l|lit(?:er|re)s?",
    "gallon": r"gal|gallons?",
    "week": r"weeks?",
    "day": r"(?:more |full |whole )?days?",
    "hour": r"h|hrs?|hours?",
    "minute": r"mins?|minutes?",
    "second": r"s|secs?|seconds?",
    "percent": r"%|per ?cent",
    "dollar": r"\$|usd|cad|aud|bucks|(?:us |u\.s\. |canadian |australian )?dollars?",
    "euro": r"€|eur|euros?",
    "pound": r"£|gbp|lbs?|(?:british )?pounds?",
    "yen": r"¥|jpy|(?:japanese )?yen",
    "peso": r"mxn|(?:mexican )?pesos?",
    "franc": r"chf|(?:swiss )?francs?",
    "": r"°|degrees?",  # Of either scale.
}
_UNIT = re.compile(rf"[ -]?(?:{'|'.join(f'({form})' for form in _UNITS.values())})(?!(?<=\w)\w)")
_SIGN = r"[$€£¥]|\b(?:usd|cad|aud|eur|gbp|jpy|mxn|chf) ?"
_MONTH = rf"(?P<name>{'|'.join(map(str.lower, calendar.month_name[1:]))}|sept|{'|'.join(_MONTHS)})\b\.?"
_DAY, _YEAR = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?(?![\w:])", r"(?:,? (?P<year>(?:19|20)\d\d)\b)?"
_HALF = (
    r"(?P<half>[ap])\.?m\b(?:\.(?=[ ,]))?"
    r"|(?:in the |this |at )?(?P<part>morning|afternoon|evening|(?:to)?night)"
)
_ROUGHLY = re.compile(r"(?:about|around|roughly|approximately|approx\.?|nearly|almost|some|~|≈) ?$")
_PLAIN = str.maketrans({"’": "'", "−": "-", "–": "-", "—": ";", "*": None, "`": None, "_": " ", "İ": "I"})
_REWRITES = [
    (re.compile(r"(?m)^ *(?:\d\d?[.)]|[-•]) +"), ""),  # The marks of a list.
    (re.compile(r"(?i)(?<=\d)h ?(\d+) ?m(?:in)?\b"), r" h \1 min"),
    (re.compile(r"(?i)(?<=[ap]m) ?- ?(?=\d)"), " to "),
    (re.compile(r"\be\.g\."), "for example"),
    (re.compile(r'\?(?=["”])'), "."),  # A quoted question asks nothing.
]


def plain(text: str) -> str:
    """Returns a text with plain signs, and without the marks of Markdown."""
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).translate(_PLAIN)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def normalised(text: str) -> str:
    """Returns a plain text in lower case. Offsets refer to this form."""
    return plain(text).lower()


def find(text: str) -> list[Value]:
    """Returns the values in a normalised text. The digits of a date are not also read as numbers."""
    found: list[Value] = []
    for pattern, read in _READERS:
        new = [mention for match in pattern.finditer(text) for mention in read(match)]
        if not new:
            continue
        edges = [0, *(edge for mention in new for edge in (mention.start, mention.end)), len(text)]
        spans = enumerate(itertools.pairwise(edges))
        text = "".join("#" * (end - start) if n % 2 else text[start:end] for n, (start, end) in spans)
        found += new
    return sorted(found, key=lambda mention: mention.start)


def comparable(true: Value, said: Value) -> bool:
    """Returns whether `said` could be taken for an answer to the question that `true` answers."""
    return true.kind == said.kind and said.unit in (None, true.unit)


def agrees(true: Value, said: Value) -> bool:
    """Returns whether `said` states the value `true`. A number that has no unit may be given one."""
    if not comparable(true, said if true.unit else said._replace(unit=None)):
        return False
    if true.kind == "number":
        slack = true.step / 2 * (true.step < 1)
        within = _CENT if true.within is None and true.is_price and not said.is_rough else true.within
        is_near = within is None or abs(said.value - true.value) <= within
        return is_near and rounds_to(true.value, said, slack)
    if true.kind == "date":
        return all(a == b or None in (a, b) for a, b in zip(true.value, said.value, strict=True))
    return bool(true.value & said.value) if true.kind == "time" else true.value == said.value


def rounds_to(true: float, said: Value, slack: float = 0.0) -> bool:
    """Returns whether `said` is `true`, rounded or cut off. `slack` is how well `true` is known."""
    error = abs(said.value - true) - slack - 1e-9
    is_cut = said.step < 1 and abs(said.value) < abs(true) and error < min(said.step, 0.005 * abs(true))
    return is_cut or error <= min(said.step / 2, _ROUNDING * abs(true))


def _phone(match: re.Match[str]) -> Iterator[Value]:
    yield Value("phone", re.sub(r"\D", "", match[0])[-10:], *match.span())


def _date(match: re.Match[str]) -> Iterator[Value]:
    parts = match.groupdict()
    month = _MONTHS[parts["name"][:3]] if "name" in parts else parts.get("month")
    year, month, day = (int(part) if part else None for part in (parts.get("year"), month, parts["day"]))
    if (month or 1) <= 12:
        yield Value("date", (year and year % 100, month, day), *match.span())


def _time(match: re.Match[str]) -> Iterator[Value]:
    """Reads a time as the minutes of the day that it may mean: `7:30` has two meanings."""
    parts = match.groupdict()
    written, half = parts["hour"], parts.get("half") or parts.get("part")
    hour = {"noon": 12, "midday": 12, "midnight": 0, **_SMALL}.get(
        written, int(written) if written.isdecimal() else 0
    )
    if half:
        hours = {hour % 12 + 12 * (half not in ("a", "morning"))}
    elif written in ("noon", "midday") or written[0] == "0" or not 0 < hour <= 12:
        hours = {hour}
    else:
        hours = {hour % 12, hour % 12 + 12}
    minutes = _spoken(parts.get("minute") or parts.get("past") or "0") - _spoken(parts.get("to") or "0")
    yield Value("time", frozenset((60 * h + minutes) % 1440 for h in hours), *match.span())


def _spoken(text: str) -> int:
    """Reads a whole number that may be in words: `two hundred and six`, or a clock's `quarter`."""
    total = 0
    for word in re.findall(r"\w+", text):
        if scale := _SCALES.get(word):
            total += (total % 1000 or 1) * scale - total % 1000
        else:
            total += int(word) if word.isdecimal() else _WORTH.get(word, 0)
    return total


def _weekday(match: re.Match[str]) -> Iterator[Value]:
    yield Value("weekday", _WEEKDAYS[match[0][:3]], *match.span())


def _number(match: re.Match[str]) -> Iterator[Value]:
    start, end = match.span()
    is_rough = bool(_ROUGHLY.search(match.string, max(start - 16, 0), start))
    if digits := match["digits"]:
        whole, _, decimals = digits.replace(",", "").partition(".")
        value, step = float(f"0{whole}.{decimals}0"), 10.0 ** -len(decimals)
        if not decimals and is_rough:
            step = 10.0 ** min(len(whole) - len(whole.rstrip("0")), 15)
    else:
        value, step = _spoken(match["words"]), 1
    following = _UNIT.match(match.string, end)
    named, end = following or _UNIT.match(match["sign"] or ""), following.end() if following else end
    unit = list(_UNITS)[(named.lastindex or 0) - 1] or None if named else None
    if math.isfinite(value):
        value, is_price = -value if match["minus"] else value, bool(match["sign"]) and step == 0.01
        yield Value("number", value, start, end, unit, step, is_price=is_price, is_rough=is_rough)


_HOUR_WORD = "|".join(list(_SMALL)[1:13])
_TENS_WORDS = rf"(?:{'|'.join(_TENS)})(?:[- ](?:{_HOUR_WORD}))?\b"
_WORDS = rf"(?:{_TENS_WORDS}|(?:{'|'.join(_SMALL)})\b)"
_MINUTE_WORDS = rf"fifteen|(?=twenty|thirty|forty|fifty){_TENS_WORDS}"
_FORMS: list[tuple[str, Callable[[re.Match[str]], Iterator[Value]]]] = [
    (r"\+\d(?:[ ().-]{0,2}\d){9,12}(?!\d)", _phone),
    (r"(?<![\w.])(?:1[ .-]?)?\(?[2-9]\d\d\)?[ .-]?\d{3}[ .-]?\d{4}(?!\.?\d)", _phone),
    (r"\b(?P<year>\d{4})[-/](?P<month>\d\d)[-/](?P<day>\d\d)(?:t(?=\d))?", _date),
    (rf"\b{_MONTH} (?:the )?{_DAY}{_YEAR}", _date),
    (rf"\b{_DAY} (?:of )?{_MONTH}{_YEAR}", _date),
    (
        r"(?<![\w/.])(?!\d/\d\b(?!/))(?P<month>\d\d?)/(?P<day>\d\d?)(?:/(?P<year>\d{4}|\d\d))?(?![\w/°])",
        _date,
    ),
    (r"\bthe (?P<day>[0-3]?\d)(?:st|nd|rd|th)\b", _date),
    (
        rf"\b(?:(?P<past>half|quarter|\d\d?|{_WORDS})(?: minutes)? past"
        rf"|(?P<to>quarter|{_WORDS} minutes(?= to \D)) to)"
        rf" (?P<hour>\d\d?|{_HOUR_WORD}|noon|midnight)(?![:.]?\d)(?: ?(?:{_HALF}))?(?!\w)",
        _time,
    ),
    (rf"\b(?P<hour>{_HOUR_WORD})[- ](?P<minute>{_MINUTE_WORDS})(?!-)(?: (?:{_HALF}))?", _time),
    (rf"\b(?P<hour>\d\d?|{_HOUR_WORD})(?:[:.](?P<minute>\d\d)(?::\d\d)?)? ?(?:o'clock )?(?:{_HALF})", _time),
    (r"\b(?:12(?::00)? )?(?P<hour>noon|midday|midnight)\b", _time),
    (r"(?<![\d:])(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d)?\b", _time),
    (rf"\b(?P<hour>\d\d?|{_HOUR_WORD}) o'clock", _time),
    (
        rf"(?:(?<=\bat )|(?<=\buntil )|(?<=\btill ))(?P<hour>1[0-2]|[1-9]|{_HOUR_WORD})"
        r"(?=[.,!?;]?(?:$|\n)|[.,!?;] | (?:on|today|tomorrow|instead|sharp|for|at|and|or)\b)",
        _time,
    ),
    (r"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tues?|wed|thu|thurs?|fri)\b", _weekday),
    (
        rf"(?:(?<![\w°%])(?P<minus>-|minus |negative ))?(?P<sign>{_SIGN})?"
        rf"(?:(?(sign)|(?<![\w.]))(?P<digits>{NUMBER})(?!\d*(?:st|nd|rd|th)\b)"
        rf"|\b(?P<words>{_WORDS}(?: (?:hundred|thousand)\b(?:(?: and)? {_WORDS})?){{0,3}}))",
        _number,
    ),
]
_READERS = [(re.compile(form), read) for form, read in _FORMS]
