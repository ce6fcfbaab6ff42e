"""HTML is parsed as a browser parses it, but never so much at once that it could be costly.

The standard's algorithm is quadratic in two ways. A tag may search all the open elements. And a
formatting tag such as <b>, left open, is copied into every later paragraph. Both are bounded here
from the source, before the parser sees it. A page over either bound is parsed in slices, each of
which reopens the elements that the one before left open.
"""

import re
from collections.abc import Iterator
from functools import cache

from spamfilter.mail.html.budget import Budget
from spamfilter.mail.html.library import Document, Element, Node, Text, escape, parse
from spamfilter.mail.html.source import (
    FORMATTING,
    NOT_TEXT,
    SHOWN_RAW,
    SPACE,
    any_of,
    attributes,
    has_foreign,
    may_hold_tags,
    tokens,
)

MAX_WHOLE_TAGS = 2500  # in a page that is parsed whole
SLICE_TAGS = 500
MAX_OPEN = 250  # elements that a slice reopens
MAX_OPEN_ATTRIBUTES = 50  # of each of those

JOINT = "\ufeff"  # marks where slices meet, as a word may run across

_TAG_WEIGHT, _CHARS_TO_WEIGHT = 4, 16  # a weight of 1 is about 100 bytes of the parser's memory
_START, _END = "<!--start-->", "<!--end--><wbr>"
_ROOTS = ("html", "body")


def parse_whole(html: str, budget: Budget) -> Document | None:
    """Parse a page, unless that could cost more than the budget allows at once."""
    tags = html.count("<")
    # A page's cost grows with the square of its tags, so a long one pays more for each.
    price = tags * max(tags // SLICE_TAGS, 1)
    if tags > MAX_WHOLE_TAGS or price > budget.tags:
        return None
    budget.tags -= price
    return _parse(html, tags, budget)


def _parse(html: str, tags: int, budget: Budget) -> Document | None:
    # At worst, half of the tags are formatting that holds all the text, and half copy it.
    copies = tags * (tags * _TAG_WEIGHT // 4 + len(html) // _CHARS_TO_WEIGHT)
    heaviest = 0
    if copies > budget.copies * 0.8:
        weights = _weights_left_open(html)
        copies, heaviest = min(copies, tags * sum(weights)), max(weights, default=0)
        if copies > budget.copies * 0.8:
            return None
    document = parse(html, positions=False, allow_declarative_shadow_roots=False)
    if heaviest and not document.select_one("frameset"):  # which discards the body uncounted
        copies = min(copies, heaviest * len(list(document.iter_elements(FORMATTING))))
    budget.copies -= copies
    return document


def _weights_left_open(html: str) -> list[int]:
    """Weigh each formatting tag that is not plainly closed before another could cut it off."""
    return [
        _TAG_WEIGHT + len(rest or html) // _CHARS_TO_WEIGHT
        for _, rest, end in _formatting().findall(html)
        if not end
    ]


@cache
def _formatting() -> re.Pattern[str]:
    """Match the name, the rest of the tag unless it holds a `<`, and an end tag if one is near."""
    rest = rf"(?:>|{attributes(never='<')}>)"
    ends = rf"(?=[{SPACE}/>]){rest}"
    inside = rf"(?:[^<]++|<(?ai:img|br){ends}|<span{ends}[^<]*+</span>)*+"
    return re.compile(
        rf"<(?=[aAbBfFsSiIuUeEcCnN]|[tT][tT])({any_of(FORMATTING)})(?=[{SPACE}/>])"
        rf"(?:({rest}){inside}(</(?ai:\1)>)?)?"
    )


class Slices:
    """A long page. Iterate for its slices; `rest` is then the source that was not parsed."""

    def __init__(self, html: str, budget: Budget) -> None:
        self._budget = budget
        self.sheets: list[tuple[bool, str]] = []  # each with whether it surely applies
        self._doctype = ""
        self._pieces: list[str] = []  # each holds one tag, which bounds what the parser finds
        self.rest, self.is_foreign = html, has_foreign(html)
        if budget.tags > 0 and budget.extra_tags > 0:
            self._cut(html)

    def _cut(self, html: str) -> None:
        budget = self._budget
        pieces = tokens().split(html, budget.tags)
        self.rest = pieces.pop() if len(pieces) > 3 * budget.tags else ""
        pieces += [""] * (len(pieces) % 3 == 0)
        self._pieces = [pieces[0].replace("<", "&lt;")]
        is_sure = re.search("<(?ai:template)", html) is None  # in which a sheet does nothing
        budget.tags -= len(pieces) // 3
        rows = zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True)
        for token, raw, text in rows:
            if raw and self.is_foreign and may_hold_tags(token):
                self.rest = "".join([token, text, *(a + b for a, _, b in rows), self.rest])
                return
            if raw and raw.lower() == "style":
                self._keep_sheet(token, is_sure=is_sure)
            if raw or token[1] in "!?" or token.count("<") > 1 or token[2:6].lower() in _ROOTS:
                token = self._tame(token, raw)
            if token or text:
                self._pieces.append(token + text.replace("<", "&lt;"))

    def _keep_sheet(self, token: str, *, is_sure: bool) -> None:
        tag, _, css = token.partition(">")
        is_plain = tag[6:].lower() in ("", ' type="text/css"')
        is_cut_right = tag.count('"') % 2 == tag.count("'") % 2 == 0
        self.sheets.append((is_sure and is_plain, css if is_cut_right else token))

    def _tame(self, token: str, raw: str | None) -> str:
        """Return a token without the `<` inside it, or nothing if it is neither tag nor text."""
        if token[:9].lower() == "<!doctype" and len(self._pieces) == 1:
            self._doctype = self._doctype or token[:200].replace("<", "")
        if self.is_foreign and token.startswith("<![CDATA["):
            return token[9:].removesuffix("]]>").replace("<", "&lt;")
        if raw and raw.lower() in SHOWN_RAW:
            return f" {token.partition('>')[2].replace('<', '&lt;')} "
        # After </body>, the mark of a slice's end would not stand where text does.
        is_end = token[1] == "/" and token[2:7].lower().rstrip(" \t\n\f\r/>") in _ROOTS
        if token[1] in "!?" or is_end or (raw and raw.lower() in NOT_TEXT):
            return ""
        return "<" + token[1:].replace("<", "&lt;")

    def __iter__(self) -> Iterator[Document]:
        pieces, done, size = self._pieces, 0, SLICE_TAGS
        doctype = f"<{self._doctype}" if self._doctype else ""
        opening: str | None = ""
        while done < len(pieces) and opening is not None and self._budget.extra_tags > 0:
            html = "".join([doctype, opening, *pieces[done : done + size], _END])
            document = _parse(html, html.count("<"), self._budget)
            self._budget.extra_tags -= opening.count("<") + len(opening) // 50 + 20
            if document is None:
                self._budget.extra_tags -= size + len(html) // 50
                size //= 4
                if size < SLICE_TAGS // 20:
                    break
                continue
            done += size
            size = min(size + size // 4, SLICE_TAGS)
            opening = _left_open(document)
            yield document
        self.rest = "".join([*pieces[done:], self.rest])


def _left_open(document: Document) -> str | None:
    """Mark a slice's joints, and return the tags that resume it, if it can be resumed."""
    marks = {getattr(node, "data", ""): node for node in _comments(document)}
    breaks = document.select("wbr")
    end = marks.get("end")
    opened = _ancestors(end) if end is not None else []
    # Formatting that was cut off is reopened around the <wbr>. Closing a <span> cuts it off again.
    around = _ancestors(breaks[-1]) if breaks else []
    is_open = set(opened)
    carried = [each for each in around if each not in is_open and each.tag in FORMATTING]
    # An open element with a sibling after it was moved out of a table, which is open too.
    is_lost = end is None or any(each.next_sibling is not None for each in opened[2:])
    for mark in marks.values():
        if isinstance(mark.parent, Element):
            mark.replace_with(Text(JOINT))
    if is_lost or len(opened) + len(carried) > MAX_OPEN:
        return None
    if any(len(element.attrs) > MAX_OPEN_ATTRIBUTES for element in opened + carried):
        return None
    opening = "".join(map(_start_tag, opened))
    if carried:
        opening += f"<span>{''.join(map(_start_tag, carried))}</span>"
    return opening + _START


def _comments(document: Document) -> list[Node]:
    found = document.xpath("//comment()")
    return [node for node in found if isinstance(node, Node)] if isinstance(found, list) else []


def _ancestors(node: Node) -> list[Element]:
    return [each for each in node.ancestors if isinstance(each, Element)][::-1]


def _start_tag(element: Element) -> str:
    names = filter(str.isascii, element.attrs)  # no other matters, and some cannot be looked up
    pairs = (f' {name}="{escape(element.attr(name) or "")}"' for name in names)
    return f"<{element.tag}{''.join(pairs)}>"
