"""The few elements of a page that might hide text. Only these are worth styling in full."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import compress

from turbohtml import Document, Element, Node

from spamfilter.mail.html.budget import Budget
from spamfilter.mail.html.declarations import ATTRIBUTE_COLOURS, Value
from spamfilter.mail.html.looks import is_near
from spamfilter.mail.html.sheets import Sheets
from spamfilter.mail.html.signs import ELEMENT, SIGNS, Sign

MAX_COLOURS = 100  # of text, and of backgrounds, that are compared loosely

_HIDING_TAGS = ("iframe", "noembed", "noframes", "datalist", "dialog", "desc", "metadata")


class Suspects:
    """Elements that hide by themselves, and those whose colour seems to be their background's."""

    def __init__(self, document: Document, sheets: Sheets, budget: Budget) -> None:
        self._document, self._budget = document, budget
        styled = document.select("[style]")
        styles = [element.attr("style") or "" for element in styled]
        budget.spend(len(styled) + sum(map(len, styles)) // 50)
        signs = list(map(SIGNS.__getitem__, styles))
        self._signed = list(zip(compress(styled, signs), filter(None, signs), strict=True))
        self._signs = {*filter(None, signs), *sheets.signs}
        self._by_sheets = sheets.signs

    def hiders(self) -> list[tuple[Element, str]]:
        """Return the elements that may hide text whatever is behind it, each with its means."""
        document = self._document
        found = [(element, sign.hides_by) for element, sign in self._signed if sign.hides_by]
        for element in (*document.select("[hidden]"), *document.iter_elements(_HIDING_TAGS)):
            found.append((element, ELEMENT))
        for sign in self._by_sheets:
            if sign.hides_by:
                found += [(element, sign.hides_by) for element in self._matching(sign)]
        return found

    def blended(self) -> Iterator[Element]:
        """Yield the elements whose nearest stated colour is their nearest stated background."""
        backgrounds = self._by_attribute("[bgcolor]", "bgcolor")
        behind = {sign.background for sign in self._signs}.union(backgrounds.values())
        behind.discard(None)
        if not behind:
            return
        colours = self._by_attribute("font[color]", "color")
        if body := self._document.select_one("body[text]"):
            colours[body] = ATTRIBUTE_COLOURS[body.attr("text") or ""]
        stated = {sign.colour for sign in self._signs}.union(colours.values())
        self._budget.spend(min(len(stated), MAX_COLOURS) * min(len(behind), MAX_COLOURS) // 4)
        risky = _meeting(frozenset(stated), frozenset(behind))
        if not risky:
            return
        by_sheets = [
            (element, sign)
            for sign in self._by_sheets
            if sign.background is not None or sign.colour in risky
            for element in self._matching(sign)
        ]
        for element, (_, colour, background) in by_sheets + self._signed:
            if colour is not None:
                colours[element] = colour
            if background is not None:
                backgrounds[element] = background
        for outer in compress(colours, map(risky.__contains__, colours.values())):
            assert isinstance(outer, Element)
            colour = colours[outer]
            inside = list(outer.iter_elements())
            self._budget.spend(8 + len(inside) // 4)
            own = backgrounds.get(outer) or next(
                filter(None, map(backgrounds.get, outer.ancestors)), None
            )
            if own is not None and is_near(colour, own):
                yield outer
            for element in filter(backgrounds.__contains__, inside):
                if is_near(colour, backgrounds[element]) and element not in colours:
                    self._budget.spend(8)
                    if next(filter(colours.__contains__, element.ancestors)) == outer:
                        yield element

    def _by_attribute(self, selector: str, name: str) -> dict[Node, Value]:
        elements = self._document.select(selector)
        self._budget.spend(len(elements))
        return {element: ATTRIBUTE_COLOURS[element.attr(name) or ""] for element in elements}

    def _matching(self, sign: Sign) -> list[Element]:
        """Return the elements that the sheets may give a sign, whatever their ancestors."""
        keys = self._by_sheets[sign]
        self._budget.spend(20 * len(keys))  # each is tried on every element
        elements = self._document.select(",".join(keys))
        self._budget.spend(len(elements))
        return elements


@lru_cache(256)
def _meeting(texts: frozenset[Value | None], behind: frozenset[Value | None]) -> set[Value | None]:
    """Return the colours of text that some background has, or nearly has."""
    ones = [each for each in texts if isinstance(each, int)]
    others = [each for each in behind if isinstance(each, int)]
    if max(len(ones), len(others)) > MAX_COLOURS:
        return {*ones} & {*others}
    return {one for one in ones for other in others if abs(one - other) < 0x50000 and is_near(one, other)}
