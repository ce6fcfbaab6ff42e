"""How an element looks, given its declarations and its parent. In doubt, its text shows."""

from functools import lru_cache
from typing import NamedTuple

from spamfilter.mail.html.cascade import TABLE_TAGS
from spamfilter.mail.html.declarations import (
    BLOCK,
    DOUBT,
    HIDES,
    LARGER,
    SAME,
    TINY,
    Declarations,
    Value,
)

NEAR = 4  # colours this close in each of red, green and blue look the same

_BLOCKS = frozenset((
    "div", "p", "center", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "li", "dl", "dt", "dd",
    "pre", "blockquote", "form", "address", "section", "article", "aside", "header", "footer",
    "main", "nav", "figure",
))  # fmt: skip


class Look(NamedTuple):
    """What an element passes on to its text and to the elements inside it."""

    is_removed: bool = False  # it takes up no room
    is_gone: bool = False  # nothing inside it can show
    is_invisible: bool = False
    is_outside: bool = False  # of the page, or of a box that clips it
    is_astray: bool = False  # it may have been moved far
    is_zoomed: bool = False
    is_painted: bool = False  # its text has a shadow, an outline or the like
    size: Value = DOUBT
    colour: Value = DOUBT
    background: Value = DOUBT
    is_on_inline: bool = False  # that background is an inline element's, so not behind a block

    @property
    def is_void(self) -> bool:
        """Whether its text is hidden by anything but its colour."""
        is_small = self.size == HIDES or (self.size == TINY and not self.is_zoomed)
        return is_small or self.is_gone or self.is_invisible or self.is_outside

    @property
    def hides_text(self) -> bool:
        """Whether its own text is hidden."""
        if self.is_void:
            return True
        is_blank = self.colour == HIDES or is_near(self.colour, self.background)
        return is_blank and not self.is_painted


PAGE = Look()
# Stands in for ancestors that have not been looked at. What hides under this hides under any.
ANY = Look(is_astray=True, is_zoomed=True, is_painted=True)


@lru_cache(4096)
def is_near(one: Value, other: Value) -> bool:
    """Say whether two values are colours that look the same."""
    return (
        isinstance(one, int)
        and isinstance(other, int)
        and all(abs((one >> n & 255) - (other >> n & 255)) <= NEAR for n in (0, 8, 16))
    )


def inherit(parent: Look, tag: str, declarations: Declarations) -> Look:
    """Return the look of an element."""
    if not declarations and not parent.is_on_inline:
        return parent
    kind = BLOCK if tag in _BLOCKS else "table" if tag in TABLE_TAGS else "inline"
    return _inherit(parent, "page" if tag in ("html", "body") else kind, declarations)


@lru_cache(4096)
def _inherit(parent: Look, kind: str, declarations: Declarations) -> Look:
    own = dict(declarations)
    display = own.get("display")
    if display == HIDES:
        return Look(is_removed=True, is_gone=True)
    if display is not None and kind != "page":
        kind = BLOCK if display == BLOCK else "other"

    size = own.get("font-size", SAME)
    if size == SAME or (size == LARGER and parent.size == HIDES):
        size = parent.size
    visibility = own.get("visibility", SAME)
    is_invisible = parent.is_invisible if visibility == SAME else visibility == HIDES
    colour = own.get("color", SAME)

    is_zoomed = "zoomed" in own or "moved" in own
    is_astray = is_zoomed or "spaced" in own
    is_flat = HIDES in (own.get("height"), own.get("max-height")) and "roomy" not in own
    is_clipped = is_flat and kind == BLOCK and own.get("overflow") == HIDES
    is_far = own.get("position") == HIDES and HIDES in (own.get("left"), own.get("top"))
    is_far = is_far and not (is_astray or parent.is_astray or "boxless" in own)
    stays_outside = parent.is_outside and not is_astray and "placed" not in own

    background, is_on_inline = _background(parent, kind, own)
    if is_invisible or ("boxless" in own and "background" in own):  # it is not drawn
        background = DOUBT
    return Look(
        is_gone=parent.is_gone or (own.get("opacity") == HIDES and "boxless" not in own),
        is_invisible=is_invisible,
        is_outside=is_clipped or is_far or stays_outside,
        is_astray=parent.is_astray or is_astray or "left" in own or "top" in own,
        is_zoomed=parent.is_zoomed or is_zoomed,
        is_painted=parent.is_painted or "painted" in own,
        size=size,
        colour=parent.colour if colour == SAME else colour,
        background=background,
        is_on_inline=is_on_inline and background != DOUBT,
    )


def _background(parent: Look, kind: str, own: dict[str, Value]) -> tuple[Value, bool]:
    """Return the colour that is surely behind an element's text, and whether it is an inline's."""
    if "image" in own or "spaced" in own or ("short" in own and kind not in ("table", "page")):
        return DOUBT, False
    if own.get("background", SAME) != SAME:
        return own["background"], kind in ("inline", "other")
    if "placed" in own or "floats" in own or "moved" in own:
        return DOUBT, False
    if parent.is_on_inline and kind != "inline":
        return DOUBT, False
    return parent.background, parent.is_on_inline
