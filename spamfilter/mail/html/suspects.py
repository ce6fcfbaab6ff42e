"""The few elements of a page that might hide text. Only these are worth styling in full."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from itertools import compress
from typing import cast

from spamfilter.mail.html.budget import Budget
from spamfilter.mail.html.declarations import ATTRIBUTE_COLOURS, DOUBT, Value
from spamfilter.mail.html.library import Document, Element, Node, Text
from spamfilter.mail.html.looks import is_near
from spamfilter.mail.html.sheets import Sheets
from spamfilter.mail.html.signs import ELEMENT, SIGNS, SIZE, Sign

MAX_COLOURS = 100  # of text, and of backgrounds, that are compared loosely

_BY_MARKUP = "[hidden],iframe,noembed,noframes,datalist,dialog,desc,metadata"
_SIZED = re.compile(r"font-size: ?[1-9][0-9]p")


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
        self._styles = styled, styles
        self._searches = 0

    def hiders(self) -> list[Element]:
        """Return the elements that may hide text whatever is behind it."""
        found = [(element, sign.hides) for element, sign in self._signed if sign.hides]
        for sign in self._by_sheets:
            if sign.hides:
                found += [(element, sign.hides) for element in self._matching(sign)]
        return self._document.select(_BY_MARKUP) + [
            element
            for element, hides in found
            if hides == ELEMENT
            or (element.tag == "span" and len(element))  # even a space there may split a word
            or self._has_text(element, self._has_size if hides == SIZE else lambda _: False)
        ]

    def blended(self) -> Iterator[Element]:
        """Yield the elements whose nearest stated colour is their nearest stated background."""
        backgrounds = cast(dict[Node, Value], self._by_attribute("[bgcolor]", "bgcolor"))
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

        def restores(inner: Element) -> bool:
            return inner in colours or inner in backgrounds or inner.tag in ("a", "table")

        for outer in compress(colours, map(risky.__contains__, colours.values())):
            colour = colours[outer]
            inside = list(outer.iter_elements())
            self._budget.spend(8 + len(inside) // 8)
            nearest = backgrounds.get(outer) or next(
                filter(None, map(backgrounds.get, outer.ancestors)), DOUBT
            )
            if is_near(colour, nearest) and self._has_text(outer, restores):
                yield outer
            for element in filter(backgrounds.__contains__, inside):
                self._budget.spend(1)
                if is_near(colour, backgrounds[element]) and element not in colours:
                    self._budget.spend(8)
                    is_nearest = next(filter(colours.__contains__, element.ancestors)) == outer
                    if is_nearest and self._has_text(element, restores):
                        yield element

    def _has_size(self, element: Element) -> object:
        return _SIZED.search(self._style_of.get(element, ""), 0, 1000)

    @cached_property
    def _style_of(self) -> dict[Element, str]:
        return dict(zip(*self._styles, strict=True))

    def _has_text(self, element: Element, restores: Callable[[Element], object]) -> bool:
        """Say whether any text inherits from an element. Layouts restyle what they show."""
        pending = list(element)
        while pending:
            node = pending.pop()
            self._budget.spend(1)
            if isinstance(node, Text):
                text = node.data
                self._budget.spend(len(text) // 300)
                if not text.isspace():
                    return True
            elif isinstance(node, Element) and not restores(node):
                pending += node
        return False

    def _by_attribute(self, selector: str, name: str) -> dict[Element, Value]:
        elements = self._document.select(selector)
        self._budget.spend(len(elements))
        return {element: ATTRIBUTE_COLOURS[element.attr(name) or ""] for element in elements}

    def _matching(self, sign: Sign) -> list[Element]:
        """Return the elements that the sheets may give a sign."""
        elements: list[Element] = []
        for outer, keys in self._by_sheets[sign].items():
            for root in self._search(self._document, [outer]) if outer else (self._document,):
                elements += self._search(root, keys)
        return elements

    def _search(self, root: Node, keys: list[str]) -> list[Element]:
        # Each key is tried on every element. Past a few, that is worth pricing by their bulk.
        self._searches += len(keys)
        self._budget.spend(len(keys) * (20 if self._searches < 20 else 20 + self._bulk // 500))
        found = root.select(",".join(keys))
        self._budget.spend(len(found))
        return found

    @cached_property
    def _bulk(self) -> int:
        """How many attributes, and characters of classes, a search may pass over."""
        attributes = cast(float, self._document.xpath("count(//@*)"))
        classes = cast(list[str], self._document.xpath("//@class"))
        return int(attributes) + sum(map(len, classes))


@lru_cache(256)
def _meeting(texts: frozenset[Value | None], behind: frozenset[Value | None]) -> set[int]:
    """Return the colours of text that some background has, or nearly has."""
    ones = [each for each in texts if isinstance(each, int)]
    others = [each for each in behind if isinstance(each, int)]
    if max(len(ones), len(others)) > MAX_COLOURS:
        return {*ones} & {*others}
    return {
        one
        for one in ones
        for other in others
        if abs(one - other) < 0x50000 and is_near(one, other)
    }
