"""CSS declarations, reduced to what they say about whether text can be seen.

Only a value that is plainly valid may hide. Any other becomes DOUBT, which never does.
"""

import re
from typing import NamedTuple

from spamfilter.mail.html.budget import Memo

MAX_STYLE_CHARS = 5000  # of one attribute or rule; a longer one may say anything

Value = str | int  # one of the words below, or a colour as 0x1RRGGBB
Declarations = tuple[tuple[str, Value], ...]

DOUBT = "doubt"
HIDES = "hides"  # display:none, opacity:0, a clear colour, a height or font size of 0, and so on
SAME = "same"  # as the parent's; of a background, that it lets the parent's through
TINY, LARGER = "tiny", "larger"  # font sizes
BLOCK = "block"

COMMENT = "\x01"  # what `simplify` leaves of one

_LITERALS = re.compile(
    r"""/\*(?:[^*]++|\*(?!/))*+(?:\*/)?|\\[\s\S]?"""
    r"""|"(?:[^"\\\n\r\f]++|\\[\s\S]?)*+"?|'(?:[^'\\\n\r\f]++|\\[\s\S]?)*+'?"""
    r"""|\((?<=(?<![\w-])[uU][rR][lL]\()(?![ \t\n\r\f]*+["'])(?:[^)\\]++|\\[\s\S]?)*+"""
)
_STAND_INS = {"/": COMMENT, "\\": "\\", '"': '"', "'": '"', "(": "("}
_TANGLE = re.compile(r"\([^();{}]*+(?:\([^();{}]*+\)[^();{}]*+)*+(?!\))|\[[^\[\];{}]*+(?!\])")
SPACE = " \t\n\r\f" + COMMENT
_LENGTH = re.compile(r"([+-]?(?:[0-9]{0,9}\.)?[0-9]{1,9})(px|pt|em|rem|ex|in|cm|mm|pc|vw|vh|%|)")
_PIXELS = {"px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 38, "mm": 3.8}
_HEX = re.compile(r"#(?:[0-9a-f]{3}){1,2}")
_RGB = re.compile(
    r"rgba?\( *([0-9]{1,3}) *, *([0-9]{1,3}) *, *([0-9]{1,3}) *(?:, *([01]|0?\.0+|1\.0+) *)?\)"
)
_FONT = re.compile(
    r"([0-9.]+[a-z]*)(?:/[0-9]+(?:px)?)? +[a-z]+(?:-serif)?(?: *, *[a-z]+(?:-serif)?)*"
)
_FAR = re.compile(r"-|[0-9]{3}|[0-9]{2}(?!p[xt])[a-z%]|\(")
_OPAQUE = 1 << 24
_COLOURS = {
    "black": 0x000000, "silver": 0xC0C0C0, "gray": 0x808080, "grey": 0x808080, "white": 0xFFFFFF,
    "maroon": 0x800000, "red": 0xFF0000, "purple": 0x800080, "fuchsia": 0xFF00FF,
    "green": 0x008000, "lime": 0x00FF00, "olive": 0x808000, "yellow": 0xFFFF00, "navy": 0x000080,
    "blue": 0x0000FF, "teal": 0x008080, "aqua": 0x00FFFF, "orange": 0xFFA500, "snow": 0xFFFAFA,
    "ivory": 0xFFFFF0, "whitesmoke": 0xF5F5F5, "ghostwhite": 0xF8F8FF,
}  # fmt: skip
# Many properties matter only for the doubt that they raise. "painted" text has a colour besides
# `color`. A "moved" or "spaced" box may lie anywhere. A "roomy" one may be higher than it says,
# and text may spill out of a "short" one.
_EFFECTS = {
    **dict.fromkeys(("text-shadow", "text-stroke", "text-stroke-width"), "painted"),
    **dict.fromkeys(("text-fill-color", "background-clip", "mix-blend-mode"), "painted"),
    **dict.fromkeys(("box-shadow", "border-image", "backdrop-filter", "background-image"), "image"),
    **dict.fromkeys(("transform", "translate", "rotate", "scale", "offset", "inset"), "moved"),
    **dict.fromkeys(("min-height", "min-block-size", "block-size", "max-block-size"), "roomy"),
    **dict.fromkeys(("overflow-x", "overflow-y", "overflow-block", "overflow-inline"), "roomy"),
    **dict.fromkeys(("flex", "flex-grow", "flex-basis", "filter"), "roomy"),
    "float": "floats",
    "zoom": "zoomed",
}
_BOXES = ("block", "inline-block", "flex", "grid", "list-item")
_IDLE = ("none", "0", "0px", "normal", "static")
# What `all`, an animation, or a property whose name we cannot read might set.
EVERYTHING: Declarations = tuple(
    (name, DOUBT)
    for name in (
        *("display", "opacity", "visibility", "font-size", "color", "background", "overflow"),
        *("position", "painted", "moved", "zoomed"),
    )
)


class Style(NamedTuple):
    """Declarations in order, of which the last for each name counts."""

    normal: Declarations = ()
    important: Declarations = ()


def simplify(css: str) -> str:
    """Empty the comments, strings and addresses, which may hold anything."""
    return _LITERALS.sub(lambda found: _STAND_INS[found[0][0]], css)


def is_tangled(css: str) -> bool:
    """Say whether brackets in simplified CSS may keep a `;` or a brace from ending anything."""
    return ("(" in css or "[" in css) and _TANGLE.search(css) is not None


def _read_style(css: str) -> Style:
    """Read a `style` attribute."""
    if len(css) > MAX_STYLE_CHARS:
        return _read_block(css)
    if "/*" in css or "'" in css or '"' in css or "\\" in css or "url(" in css.lower():
        css = simplify(css)
    style = _read_block(css)
    return doubted(style) if "{" in css or "}" in css or is_tangled(css) else style


def _read_block(css: str) -> Style:
    """Read simplified declarations."""
    if len(css) > MAX_STYLE_CHARS:
        return Style(EVERYTHING, EVERYTHING if "!" in css else ())
    found = list(filter(None, map(_DECLARATIONS.__getitem__, css.lower().split(";"))))
    if not found:
        return _NO_STYLE
    normal: dict[str, Value] = {}
    important: dict[str, Value] = {}
    for declarations, is_important in found:
        (important if is_important else normal).update(declarations)
    return Style((*normal.items(),), (*important.items(),))


def doubted(style: Style) -> Style:
    """Return a style that may or may not apply as one that can show text, but not hide it."""
    return Style(doubt(style.normal), doubt(style.important))


def doubt(declarations: Declarations) -> Declarations:
    """Drop the declarations that hide, and leave the outcome of the others open."""
    return tuple((name, DOUBT) for name, value in declarations if value != HIDES)


def colour(value: str) -> Value:
    """Return a colour as a number, HIDES if it is clear, or else DOUBT."""
    if _HEX.fullmatch(value):
        return _OPAQUE | int(value[1:] if value[4:] else "".join(c * 2 for c in value[1:]), 16)
    if found := _RGB.fullmatch(value):
        red, green, blue = (min(int(part), 255) for part in found.groups()[:3])
        return _OPAQUE | red << 16 | green << 8 | blue if float(found[4] or 1) else HIDES
    if value in _COLOURS:
        return _OPAQUE | _COLOURS[value]
    return HIDES if value == "transparent" else DOUBT


def _attribute_colour(value: str) -> Value:
    """Read a colour as `bgcolor` and <font> give it. Browsers make one of almost anything."""
    value = value.lower()
    found = colour(value)
    found = colour(f"#{value}") if found == DOUBT and len(value) == 6 else found
    return DOUBT if found == HIDES or "(" in value else found


def _declaration(text: str) -> tuple[Declarations, bool] | None:
    """Return what a declaration means, and whether it is important."""
    name, colon, value = text.partition(":")
    value, bang, priority = value.partition("!")
    name = name.strip(SPACE)
    found = _meaning(name.removeprefix("-webkit-"), value.strip(SPACE)) if colon else ()
    if name.startswith("-"):
        name, found = name.removeprefix("-webkit-"), doubt(found)
    if not found:
        return None
    if "\\" in priority or name.startswith("animation"):  # an animation outranks other values
        return doubt(found), True
    return (found, bool(bang)) if not bang or priority.strip(SPACE) == "important" else None


def _meaning(name: str, value: str) -> Declarations:
    if name in ("color", "background", "background-color"):
        return _colours(name, value)
    if name == "font-size":
        return ((name, _font_size(value)),)
    if name == "font":
        found = _FONT.fullmatch(value)
        is_plain = found and not re.search("inherit|initial|unset|revert|default", value)
        size = _font_size(found[1]) if found and is_plain else DOUBT
        return (("font-size", SAME if value == "inherit" else size),)
    if name == "display":
        if value in ("none", *_BOXES):
            return ((name, HIDES if value == "none" else BLOCK),)
        is_box = value.startswith(("inline", "table"))  # without a box, opacity does nothing
        return ((name, DOUBT),) if is_box else ((name, DOUBT), ("boxless", DOUBT))
    if name == "visibility":
        return ((name, {"hidden": HIDES, "collapse": HIDES, "inherit": SAME}.get(value, DOUBT)),)
    if name == "overflow":
        return ((name, HIDES if value in ("hidden", "clip") else DOUBT),)
    if name == "opacity":
        number, unit = _length(value)
        return ((name, HIDES if number == 0 and unit in ("", "%") else DOUBT),)
    if name in ("height", "max-height"):
        number, unit = _length(value)
        return ((name, HIDES if number == 0 and unit != "%" else DOUBT), ("short", DOUBT))
    if name in ("left", "top"):
        number, unit = _length(value)
        return ((name, HIDES if number * _PIXELS.get(unit, 0) <= -999 else DOUBT),)
    if name == "position":
        is_placed = value in ("absolute", "fixed", "relative")
        return ((name, HIDES if is_placed else DOUBT), ("placed", DOUBT))
    if name in ("all", "animation", "animation-name") or "\\" in name:
        return () if value == "none" and "\\" not in name else EVERYTHING
    if value in _IDLE:
        return ()
    if name.startswith(("margin", "padding", "text-indent")):
        is_padded = name.startswith("padding") and value.strip("0px ")
        roomy: Declarations = (("roomy", DOUBT),) if is_padded else ()
        return (*roomy, ("spaced", DOUBT)) if _FAR.search(value) else roomy
    if name in ("width", "max-width"):
        pixels = _length(value)[0] * _PIXELS.get(_length(value)[1], 0)
        return (("spaced", DOUBT),) if pixels > 900 else (("short", DOUBT),) * (0 < pixels < 100)
    return ((_EFFECTS[name], DOUBT),) if name in _EFFECTS else ()


def _colours(name: str, value: str) -> Declarations:
    if name == "color":
        return ((name, SAME if value in ("inherit", "currentcolor") else colour(value)),)
    found = HIDES if (name, value) == ("background", "none") else colour(value)
    if found == DOUBT and name == "background":
        return (("background", DOUBT), ("painted" if "text" in value else "image", DOUBT))
    return (("background", SAME if found == HIDES else found),)


def _length(value: str) -> tuple[float, str]:
    """Return a number, which is NaN if there is none, and its unit."""
    found = _LENGTH.fullmatch(value)
    return (float(found[1]), found[2]) if found else (float("nan"), "")


def _font_size(value: str) -> Value:
    number, unit = _length(value)
    if number == 0:
        return HIDES
    if unit in _PIXELS:
        return TINY if 0 < number * _PIXELS[unit] < 2 else DOUBT
    if unit in ("em", "%") and number > 0:
        return SAME if number <= (1 if unit == "em" else 100) else LARGER
    return {"inherit": SAME, "smaller": SAME, "larger": LARGER}.get(value, DOUBT)


_NO_STYLE = Style()
_DECLARATIONS = Memo(_declaration, 500_000)
STYLES = Memo(_read_style, 1_000_000)
BLOCKS = Memo(_read_block, 500_000)
ATTRIBUTE_COLOURS = Memo(_attribute_colour, 50_000)
