"""A glance at a style, to tell whether it is worth reading. To miss a sign only shows more text."""

import re
from typing import NamedTuple

from spamfilter.mail.html.budget import Memo
from spamfilter.mail.html.declarations import HIDES, MAX_STYLE_CHARS, Value, colour

# What may be hidden: text that inherits its size, any text, or a whole element with its links.
SIZE, TEXT, ELEMENT = 1, 2, 3

_SIGN = re.compile(
    r";(display:(?:none|/\*)|opacity:[0.]++(?![1-9])|(?:left|top):-[0-9.]{3}"
    r"|(?:max-)?height:0|visibility:[hc]"
    r"|font(?:-size)?:(?:[0.]++(?![0-9])|[01]?(?:\.[0-9]++)?p)"
    r"|(?:color|background(?:-color)?):[^;!]*+)"
)


class Sign(NamedTuple):
    """What a style may do."""

    hides: int  # one of the above, or 0
    colour: Value | None
    background: Value | None


def _sign(style: str) -> Sign | None:
    compact = "".join(style[:MAX_STYLE_CHARS].lower().split())
    found = _SIGN.findall(";" + compact)
    return _MEANINGS[";".join(found) + ";overflow" * ("overflow" in compact)] if found else None


def _meaning(found: str) -> Sign:
    hides, text, background = 0, None, None
    for declaration in found.split(";"):
        name, _, value = declaration.partition(":")
        if name.startswith("b"):
            background = colour(value)
            background = None if background == HIDES or value == "none" else background
        elif name == "color" and (text := colour(value)) != HIDES:
            text = None if value == "inherit" else text
        elif name in ("display", "opacity"):
            hides = ELEMENT
        elif name.startswith("font"):
            hides = max(hides, SIZE)
        elif value and ("height" not in name or found.endswith("overflow")):
            hides = max(hides, TEXT)
    return Sign(hides, text, background)


_MEANINGS = Memo(_meaning, 300_000)
SIGNS = Memo(_sign, 1_500_000)
