"""Whether CSS hides text. In doubt, text counts as shown."""

import re
from functools import lru_cache
from typing import NamedTuple

MAX_STYLE_CHARS = 2000
MAX_SHEET_CHARS = 50_000

# A quick test, which every style that hides anything passes.
_SUSPECT = re.compile(
    r"display:(?:none|/\*)|visibility:|opacity:0?\.?0|font(?:-size)?:(?:0|\.|1p)|height:0"
    r"|color:(?:transparent|rgba)|:-\d{3}"
)
_COMMENT = re.compile(r"/\*(?:[^*]++|\*(?!/))*+(?:\*/)?|<!--|-->")
_ZERO = re.compile(r"(?:0*\.)?0+[a-z%]*")
_TINY_FONT = re.compile(r"(?:0*\.)?0+[a-z%]*|(?:1|0?\.\d+)p[xt]|0?\.0\d+r?em")
_SAME_FONT = re.compile(r"[\d.]+(?:%|em)|inherit|larger|smaller")  # nothing, times anything
_CLEAR = re.compile(r"transparent|rgba\(.*[,/](?:0*\.)?0+\)")
_FAR_OFF = re.compile(r"-\d{3,}[a-z]+")
_SELECTOR = re.compile(r"(?P<rest>.*?)(?P<name>[.#][\w-]++)", re.DOTALL)


class Look(NamedTuple):
    """What a style does. An inherited property hides text until an inner element sets it again."""

    is_gone: bool = False
    hides_by: frozenset[str] = frozenset()
    sets: frozenset[str] = frozenset()


@lru_cache(2048)  # a page repeats a few styles many times
def may_hide(style: str) -> bool:
    """Say quickly whether `look` could find that this style hides anything."""
    return _SUSPECT.search("".join(style.lower().split())) is not None


@lru_cache(512)
def look(style: str) -> Look:
    """Judge a list of declarations, of which the last for each property counts."""
    compact = "".join(_COMMENT.sub("", style).lower().split()).replace("!important", "")
    values = {}
    for declaration in compact.split(";"):
        name, _, value = declaration.partition(":")
        values["font-size" if name == "font" else name] = value
    get = values.get
    is_flat = any(_ZERO.fullmatch(get(name, "")) for name in ("height", "max-height"))
    is_placed = get("position") in ("absolute", "fixed", "relative")
    is_gone = (
        get("display") == "none"
        or bool(_ZERO.fullmatch(get("opacity", "")))
        or (is_flat and get("overflow") == "hidden")
        or (is_placed and any(_FAR_OFF.fullmatch(get(side, "")) for side in ("left", "top")))
    )
    hides = {
        "font-size": _TINY_FONT.fullmatch(get("font-size", "")),
        "color": _CLEAR.fullmatch(get("color", "")),
        "visibility": get("visibility") in ("hidden", "collapse"),
    }
    hides_by = frozenset(name for name in hides if hides[name])
    sets = {name for name in hides if name in values and not _SAME_FONT.fullmatch(values[name])}
    return Look(is_gone, hides_by, hides_by | sets)


def sheet_styles(sheets: list[str]) -> dict[str, str]:
    """Return the declarations for each `.class` and `#id`, or nothing if none of them hides.

    A rule with a condition, be it @media or a longer selector, may show text but never hides it.
    """
    css = "\n".join(sheets)[:MAX_SHEET_CHARS]
    if not _SUSPECT.search("".join(css.lower().split())):
        return {}
    styles: dict[str, str] = {}
    depth = 0
    for block in _COMMENT.sub("", css).split("}"):
        *openings, declarations = block.split("{")
        depth += len(openings)
        declarations = declarations[:MAX_STYLE_CHARS]
        for selector in openings[-1].split(",") if openings else ():
            found = _SELECTOR.fullmatch(selector.strip()[-200:])
            if not found:
                continue
            is_certain = depth == 1 and (not found["rest"] or found["rest"].isalnum())
            if is_certain or not _hides(declarations):
                known = styles.get(found["name"], "")
                styles[found["name"]] = f"{known};{declarations}"[-MAX_STYLE_CHARS:]
        depth = max(depth - 1, 0)
    return styles if any(map(_hides, styles.values())) else {}


def _hides(style: str) -> bool:
    return may_hide(style) and (look(style).is_gone or bool(look(style).hides_by))
