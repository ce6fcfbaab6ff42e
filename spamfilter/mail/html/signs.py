"""A glance at a style, to tell whether it is worth reading. To miss a sign only shows more text."""

import re
from typing import NamedTuple

from spamfilter.mail.html.budget import Memo
from spamfilter.mail.html.declarations import HIDES, MAX_STYLE_CHARS, Value, colour

# What may be hidden: text that inherits its size, any text, or a whole element with its links.
SIZE, TEXT, ELEMENT = 1, 2, 3

# No colour has a hyphen, so that cuts short the gradients, which can be huge and all differ.
_SIGN = re.compile(
    r";\s*+(color\s*+:[^;!-]*+|background(?:-color)?\s*+:[^;!-]*+|display\s*+:\s*+(?:none|/)"
    r"|font(?:-size)?\s*+:\s*+(?:[0.]++(?![0-9])|[01]?(?:\.[0-9]++)?p)"
    r"|opacity\s*+:\s*+[0.]++(?![1-9])|overflow(?=\s*+:)|visibility\s*+:\s*+[hc]"
    r"|height\s*+:\s*+0|max-height\s*+:\s*+0|left\s*+:\s*+-[0-9]{3}|top\s*+:\s*+-[0-9]{3})",
    re.ASCII,
)


class Sign(NamedTuple):
    """What a style may do."""

    hides: int  # one of the above, or 0
    colour: Value | None
    background: Value | None


def _sign(style: str) -> Sign | None:
    found = _SIGN.findall(";" + style[:MAX_STYLE_CHARS].lower())
    return _MEANINGS[";".join(found)] if found else None


def _meaning(found: str) -> Sign:
    hides, text, background = 0, None, None
    for declaration in "".join(found.split()).split(";"):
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
        elif value and ("height" not in name or "overflow" in found):
            hides = max(hides, TEXT)
    return Sign(hides, text, background)


_MEANINGS = Memo(_meaning, 300_000)
SIGNS = Memo(_sign, 1_500_000)
