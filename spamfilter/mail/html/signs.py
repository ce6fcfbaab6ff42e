"""A glance at a style, to tell whether it is worth reading. To miss a sign only shows more text."""

import re
from typing import NamedTuple

from spamfilter.mail.html.budget import Memo
from spamfilter.mail.html.declarations import HIDES, MAX_STYLE_CHARS, Value, colour

ELEMENT = "*"

_SIGN = re.compile(
    r";(display:(?:none|/\*)|opacity:[0.]++(?![1-9])|(?:left|top):-[0-9.]{3}"
    r"|(?:max-)?height:0|visibility:[hc]|font(?:-size)?:(?:[0.]|1[p.])"
    r"|(?:color|background(?:-color)?):[^;!]*+)"
)


class Sign(NamedTuple):
    """What a style may do."""

    hides_by: str  # ELEMENT, or an inherited property such as "font", or nothing
    colour: Value | None
    background: Value | None


def _sign(style: str) -> Sign | None:
    compact = ";" + "".join(style[:MAX_STYLE_CHARS].lower().split())
    found = _SIGN.findall(compact)
    if not found:
        return None
    hides_by, text, background = "", None, None
    for declaration in found:
        name, _, value = declaration.partition(":")
        if name.startswith("b"):
            background = _COLOURS[value]
            background = None if background == HIDES or value == "none" else background
        elif name == "color" and (text := _COLOURS[value]) != HIDES:
            text = None if value == "inherit" else text
        elif not name.endswith("height") or "overflow" in compact:
            is_inherited = not hides_by and name in ("color", "visibility", "font", "font-size")
            hides_by = name.removesuffix("-size") if is_inherited else ELEMENT
    return Sign(hides_by, text, background)


_COLOURS = Memo(colour, 100_000)
SIGNS = Memo(_sign, 1_500_000)
