"""Take the text that is plainly hidden out of a document. In any doubt, text shows."""

from collections.abc import Iterator
from itertools import chain, compress, islice

from turbohtml import Document, Element, Text

from spamfilter.mail.html import css
from spamfilter.mail.html.css import Declarations, Sheets, Way

MAX_BACKGROUND_DEPTH = 12  # of the ancestors that are searched for a background

_NEVER_SHOWN = "[hidden]:not([hidden^=until i]),iframe,noembed,noframes,datalist,desc,metadata"
_PALE_FONTS = "font:is([color^='#f' i],[color^=f i],[color=white i])"
_TAKE_BGCOLOR = {"td", "tr", "table", "body", "th", "tbody"}
_INLINE = {"span", "font", "a", "b", "i", "u", "strong", "em"}
_BLOCKS = {"div", "p", "center", "h1", "h2", "h3", "ul", "ol", "li"}
# The ways that pass down to inner elements, and the tags that browsers surely do not restyle.
_HEIRS = {
    css.TINY: _INLINE | _BLOCKS,
    css.CLEAR: (_INLINE | _BLOCKS) - {"a"},
    css.PALE: _INLINE - {"a"},
}


def take_hidden(document: Document, sheets: Sheets) -> str:
    """Remove the hidden text, with the links of what is hidden whole, and return that text."""
    given = dict.fromkeys(document.select(_NEVER_SHOWN), ";display:none")
    for selector, style in sheets.hiding:
        given.update(dict.fromkeys(document.select(selector), style))
    styled = document.select("[style]")
    styles = [element.attr("style") or "" for element in styled]
    distinct = set(styles)
    may_hide = set(filter(css.MAY_HIDE.search, distinct))
    suspects = [*compress(styled, map(may_hide.__contains__, styles))]
    suspects += [*given, *document.select(_PALE_FONTS)]
    if not suspects or document.find("use"):  # with which SVG can draw a copy of anything
        return ""
    search = _Search(sheets, distinct, given)
    for element in suspects:
        search.take_from(element)
    return " ".join(search.texts)


class _Search:
    """Works out each answer once, so that its time is linear however the elements nest."""

    def __init__(self, sheets: Sheets, attributes: set[str], given: dict[Element, str]) -> None:
        self.texts: list[str] = []
        self._sheets = sheets
        self._attributes = attributes  # every `style` in the page
        self._given = given  # the other styles that surely hide
        self._styles: dict[Element, str] = {}
        self._taken: set[Element] = set()
        self._searched: set[tuple[Element, Way]] = set()
        self._answers: dict[tuple[Element | None, Declarations], bool] = {}

    def take_from(self, element: Element) -> None:
        """Remove what an element hides, and keep its text."""
        if element in self._taken:
            return
        style = self._style(element)
        has_height = element.tag in _BLOCKS or ";display:inline-block" in style
        for way in css.ways_in(style):
            if way in _HEIRS:
                self._take_texts(element, way)
            elif (has_height or way is not css.CLIPPED) and self._holds(way, element):
                self.texts.append(element.text)
                self._taken.update(element.iter_elements(include_self=True))
                if way is css.REMOVED:
                    element.extract()
                else:
                    element.clear()  # its empty box still separates words
                return

    def _take_texts(self, element: Element, way: Way) -> None:
        if way is css.PALE and not self._is_on_own_colour(element):
            return
        undone_by = css.RECOLOURED if way is css.PALE else way.undone_by
        pending = [*reversed(element.children)]
        while pending:
            node = pending.pop()
            if isinstance(node, Text):
                # A space between blocks is only layout, but one in a line may split a word.
                if not (node.data if element.tag in _INLINE else node.data.strip()):
                    continue
                if not self._holds(way, element):
                    return
                self.texts.append(node.data)
                # A letter that only lacks a colour leaves a gap, and may be meant as one.
                node.data = "" if way is css.TINY else " "
            elif isinstance(node, Element) and node.tag in _HEIRS[way]:
                if (node, way) not in self._searched and not self._may_have(node, undone_by):
                    pending += reversed(node.children)
                self._searched.add((node, way))

    def _holds(self, way: Way, element: Element) -> bool:
        """Say whether nothing undoes a way that is in an element's style."""
        if self._sheets_may_give(element, way.undone_by):
            return False
        return not (way.undone_anywhere_by and self._page_has(way.undone_anywhere_by))

    def _is_on_own_colour(self, element: Element) -> bool:
        if css.is_astray(self._style(element)):  # as most buttons are, so no more need be read
            return False
        line = []
        behind = None
        for each in chain([element], islice(element.ancestors, MAX_BACKGROUND_DEPTH)):
            if behind or not isinstance(each, Element):
                break
            line.append(each)
            behind = css.shades("background(?:-color)?", self._style(each))
        if behind != css.shades("color", self._style(element)) or len(behind or ()) != 1:
            return False
        if line[-1].tag in _INLINE and not all(each.tag in _INLINE for each in line):
            return False  # an inline element's background is not drawn behind a block
        return not any(
            css.is_astray(self._style(each)) or self._sheets_may_give(each, css.RECOLOURED)
            for each in line
        )

    def _may_have(self, element: Element, wanted: Declarations) -> bool:
        is_own = wanted.pattern.search(self._style(element)) is not None
        return is_own or self._sheets_may_give(element, wanted)

    def _sheets_may_give(self, element: Element, wanted: Declarations) -> bool:
        subjects = self._sheets.subjects(wanted)
        if subjects and (element, wanted) not in self._answers:
            self._answers[element, wanted] = not subjects.isdisjoint(_names(element))
        return self._answers.get((element, wanted), False)

    def _page_has(self, wanted: Declarations) -> bool:
        if (None, wanted) not in self._answers:
            everything = "".join([*map(css.tidy_style, self._attributes), self._sheets.text])
            self._answers[None, wanted] = wanted.pattern.search(everything) is not None
        return self._answers[None, wanted]

    def _style(self, element: Element) -> str:
        """Return what surely applies to an element as a tidy style, with the older attributes."""
        if element not in self._styles:
            style = css.tidy_style(element.attr("style") or "")
            if element.tag == "font":
                style += _as_css("color", element.attr("color"))
                style += ";font-size:medium" if element.attr("size") else ""
            elif element.tag in _TAKE_BGCOLOR:
                style += _as_css("background", element.attr("bgcolor"))
                style += ";background:url()" if element.attr("background") else ""
            self._styles[element] = style + self._given.get(element, "")
        return self._styles[element]


def _names(element: Element) -> Iterator[str]:
    yield from ("*", element.tag.lower(), f"#{element.attr('id') or ''}".lower())
    for name in (element.attr("class") or "").lower().split():
        yield f".{name}"


def _as_css(name: str, colour: str | None) -> str:
    if not colour:
        return ""
    if len(colour) > len("#rrggbb") or not colour.removeprefix("#").isalnum():
        return f";{name}:unknown"
    return f";{name}:{'#' if len(colour) == 6 else ''}{colour.lower()}"
