"""Which declarations win on an element: the browser's own, its attributes', the sheets' and its."""

from collections.abc import Iterator

from spamfilter.mail.html.budget import Budget
from spamfilter.mail.html.declarations import (
    ATTRIBUTE_COLOURS,
    BLOCKS,
    DOUBT,
    HIDES,
    LARGER,
    MAX_STYLE_CHARS,
    STYLES,
    Declarations,
    Style,
    Value,
    doubted,
)
from spamfilter.mail.html.library import Element, Namespace
from spamfilter.mail.html.selectors import INLINE, SELECTORS, UNKNOWN, Compound
from spamfilter.mail.html.sheets import Sheets

TABLE_TAGS = frozenset(("table", "thead", "tbody", "tfoot", "tr", "td", "th"))

_OWN_COLOURS = (("color", DOUBT), ("background", DOUBT))
_AFRESH = (("font-size", DOUBT), *_OWN_COLOURS)
_REMOVED = (("display", HIDES),)
# What a browser's own sheet says.
_DEFAULTS: dict[str, Declarations] = {
    **dict.fromkeys(("button", "select", "option", "optgroup", "textarea", "rt"), _AFRESH),
    **dict.fromkeys(("h1", "h2", "h3", "big"), (("font-size", LARGER),)),
    **dict.fromkeys(("caption", "legend"), (("floats", DOUBT),)),
    "mark": _OWN_COLOURS,
    "dialog": (*_OWN_COLOURS, ("placed", DOUBT)),
    "datalist": _REMOVED,
    "marquee": (("moved", DOUBT),),
}
_FOREIGN = (*_AFRESH, *((name, DOUBT) for name in ("visibility", "painted", "roomy", "moved")))
_QUIRKY_TABLE = (("font-size", DOUBT), ("color", DOUBT))
_SPACES = str.maketrans("\t\n\r\f", "    ")


class Cascade:
    """The styles of one document's elements."""

    def __init__(self, sheets: Sheets, budget: Budget, *, is_standard: bool) -> None:
        self._sheets, self._budget, self._is_standard = sheets, budget, is_standard
        self._keys: dict[Element, tuple[frozenset[str], frozenset[str]]] = {}

    def declarations(self, element: Element) -> Declarations:
        """Return an element's declarations, of which the last for each name counts."""
        tag, written = element.tag, element.attr("style") or ""
        self._budget.spend(10 + min(len(written), MAX_STYLE_CHARS) // 3)
        own = STYLES[written]
        hints: Declarations
        if element.namespace is not Namespace.HTML:
            hints = _FOREIGN + _REMOVED * (tag in ("desc", "metadata"))
        elif tag in ("iframe", "noembed", "noframes"):
            return _REMOVED
        else:
            hints = (*_DEFAULTS.get(tag, ()), *self._hints(element, tag))
        ranked = []
        if self._sheets.rules:
            is_removed = _REMOVED[0] in own.normal or _REMOVED[0] in own.important
            places = self._sheets.reviving_places if is_removed else self._sheets.places
            ranked = self._matching(element, places) if places else []
        if not ranked:
            return hints + own.normal + own.important
        styles = [style for _, _, style in sorted([*ranked, (INLINE, 0, own)])]
        values = dict(hints)
        for style in styles:
            values.update(style.normal)
        for style in styles:
            values.update(style.important)
        return tuple(values.items())

    def _hints(self, element: Element, tag: str) -> Iterator[tuple[str, Value]]:
        """Yield what attributes other than `style` say."""
        attribute = element.attr
        if tag in TABLE_TAGS or tag in ("body", "marquee"):
            if background := attribute("bgcolor"):
                yield "background", ATTRIBUTE_COLOURS[background]
            if attribute("background"):
                yield "image", DOUBT
            if tag == "table":
                yield from () if self._is_standard else _QUIRKY_TABLE
                if (attribute("align") or "").lower() in ("left", "right"):
                    yield "floats", DOUBT
            elif tag == "body" and (text := attribute("text")):
                yield "color", ATTRIBUTE_COLOURS[text]
        elif tag == "font":
            if text := attribute("color"):
                yield "color", ATTRIBUTE_COLOURS[text]
            if attribute("size"):
                yield "font-size", DOUBT
        elif tag == "a" and attribute("href") is not None:
            yield "color", DOUBT
        elif tag == "dialog" and attribute("open") is None:
            yield from _REMOVED
        if attribute("popover") is not None:
            yield from _DEFAULTS["dialog"]
        # "until-found" hides only some kinds of box, and a marquee ignores the attribute.
        hidden = attribute("hidden")
        if hidden is not None and hidden.lower() != "until-found" and tag != "marquee":
            yield from _REMOVED

    def _matching(
        self, element: Element, places: dict[str, list[int]]
    ) -> list[tuple[int, int, Style]]:
        """Return the specificity, place and style of each rule that applies."""
        keys = (self._keys.get(element) or self._keys_of(element))[1]
        ranked = []
        for place in {place for key in (*keys, "*") for place in places.get(key, ())}:
            prelude, is_sure, is_ranked, block = self._sheets.rules[place]
            self._budget.spend(2)
            style = BLOCKS[block]
            if not any(style):
                continue
            selectors = SELECTORS[prelude]
            self._budget.spend(3 + len(selectors) + len(prelude) // 8)
            for selector in selectors:
                if not selector.compounds[0].keys <= keys:
                    continue
                is_exact = self._matches(element, selector.compounds)
                if is_exact is None:
                    continue
                rank = selector.specificity if is_ranked else UNKNOWN
                if ":first-l" in prelude.lower():  # its style comes after the element's own
                    style, rank = Style((), style.normal + style.important), INLINE + 1
                # One selector that a browser refuses spoils the whole rule.
                is_exact = is_exact and is_sure and all(each.is_exact for each in selectors)
                self._budget.spend(3 + len(selectors) // 4)
                ranked.append((rank, place, style if is_exact else doubted(style)))
        return ranked

    def _matches(self, element: Element, compounds: tuple[Compound, ...]) -> bool | None:
        """Return whether a match is certain, or None if there is none. It never backtracks."""
        is_exact = self._fits(element, compounds[0])
        if is_exact is None or len(compounds) == 1:
            return is_exact
        ancestors = element.ancestors
        for compound in compounds[1:]:
            for ancestor in ancestors:
                self._budget.spend(1)
                fits = self._fits(ancestor, compound) if isinstance(ancestor, Element) else None
                if fits is not None:
                    is_exact = is_exact and fits
                    break
                is_exact = is_exact and not compound.is_parent
            else:
                return None
        return is_exact

    def _fits(self, element: Element, compound: Compound) -> bool | None:
        written, keys = self._keys.get(element) or self._keys_of(element)
        if not compound.keys <= keys:
            return None
        for name in compound.attributes:
            self._budget.spend(1 + len(element.attrs) // 100)
            if name not in element.attrs:
                return None
        self._budget.spend(len(compound.keys) // 20)
        return compound.written <= written

    def _keys_of(self, element: Element) -> tuple[frozenset[str], frozenset[str]]:
        """Return an element's tag, id and classes, as they are written and in lower case."""
        keys = [element.tag]
        if name := element.attr("id"):
            self._budget.spend(len(name) // 100)
            keys.append(f"#{name}")
        if classes := element.attr("class"):
            self._budget.spend(len(classes) // 4)
            keys += [f".{each}" for each in classes.translate(_SPACES).split(" ")]
        found = self._keys[element] = frozenset(keys), frozenset(map(str.lower, keys))
        return found
