"""Worked solutions as prose.

Where a text writes out `48/2 = 24`, a call before the 24 teaches a model only to copy the equation. With
the working removed, the call has to choose the operands and the operation. Only the text is used: what the
annotations say is discarded unread.
"""

import re

_ANNOTATION = re.compile(r"<<[^<>\n]*>>")
_FINAL_ANSWER = re.compile(r"^####.*", re.MULTILINE)

_NUMBER = r"[( ]{0,4}\$?\.?[0-9][0-9,.]{0,20}+%?"
_UNIT = r"(?:[ /]?[A-Za-z][A-Za-z']{0,20}+){0,4}?"
_SIGN = r"[) ]{0,4}[-+*/x×÷−–] ?+"
# `3 boxes * $4 per box =`: numbers, each perhaps with a unit, joined by signs, up to an equals sign.
_WORKING = re.compile(rf"(?<![\w.,$])(?! ){_NUMBER}{_UNIT}(?:{_SIGN}{_NUMBER}{_UNIT}){{1,12}}?[) ]{{0,4}}= *")


def to_prose(text: str) -> str:
    """Drops `<<...>>` annotations, the `#### answer` line and each written-out `a + b =`.

    A solution with any other equation, such as one in x, cannot be read as prose, and comes out empty.
    """
    text = _WORKING.sub("", _FINAL_ANSWER.sub("", _ANNOTATION.sub("", text)))
    if "=" in text:
        return ""
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    return " ".join(line if line[-1] in ".?!:," else line + "." for line in lines)
