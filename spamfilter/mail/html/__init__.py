"""HTML as a person sees it, in time and memory that are linear in its length."""

import re
from typing import NamedTuple, cast

from spamfilter.mail.html.budget import Budget
from spamfilter.mail.html.hiding import take_hidden
from spamfilter.mail.html.library import Document, Node
from spamfilter.mail.html.parsing import JOINT, Slices, parse_whole
from spamfilter.mail.html.sheets import Sheets, read_sheets
from spamfilter.mail.html.source import NOT_TEXT, SEPARATORS
from spamfilter.mail.html.stripping import LINKS, addresses, stripped
from spamfilter.mail.limits import MAX_LINKS

__all__ = ["Budget", "Page", "read_html"]

MARKUP_SOURCE_CHARS = 2500

_MARKUP = re.compile(r"<[^/<>][^<>]*+")
_WHOLE_TAG = re.compile(r"<[^/<>][^>]*+")
# Without one of these, a browser is in quirks mode or may be.
_STANDARD = re.compile(
    r'\s*+(?:<\?xml[^>]*+>\s*+)?<!doctype html(?:>| public "-//w3c//dtd xhtml 1[^>]*+>)',
    re.IGNORECASE | re.ASCII,
)
_INLINE = f"font,a,span,b,img,:not({','.join(SEPARATORS)})"  # the commonest first, for speed
_LINK_TAGS = tuple(LINKS)


class Page(NamedTuple):
    """What one HTML or SVG part holds."""

    text: str
    hidden: str
    links: list[str]
    markup: str


def read_html(html: str, budget: Budget | None = None) -> Page:
    """Separate the text that shows from the text that does not, the links and the tags.

    The parts of one message should share a budget.
    """
    budget = budget or Budget()
    markup = _markup(html)
    is_standard = _STANDARD.match(html) is not None
    links: dict[str, None] = {}

    def read(document: Document, sheets: Sheets) -> tuple[str, str]:
        hidden = take_hidden(document, sheets, budget, is_standard=is_standard)
        _add_links(links, document, budget)
        return _text(document), hidden

    if (document := parse_whole(html, budget)) is not None:
        text, hidden = read(document, read_sheets(_take_sheets(document), budget))
        return Page(text, hidden, list(links), markup)

    slices = Slices(html, budget)
    sheets = read_sheets(slices.sheets, budget, slices.rest)
    parts = [read(document.remove("template"), sheets) for document in slices]
    text = " ".join(text for text, _ in parts).replace(f"{JOINT} {JOINT}", "").replace(JOINT, "")
    hidden = " ".join(hidden for _, hidden in parts).replace(JOINT, "")
    if slices.rest:
        text = f"{text} {stripped(slices.rest, is_foreign=slices.is_foreign)}"
        links.update(dict.fromkeys(filter(None, addresses(slices.rest, budget))))
    return Page(text, hidden, list(links)[:MAX_LINKS], markup)


def _markup(html: str) -> str:
    """Return the first start tags. A `<` ends one too, which is quicker to check afterwards."""
    tags = _WHOLE_TAG.findall(html, 0, MARKUP_SOURCE_CHARS)
    markup = " ".join(tags)
    if markup.count("<") == len(tags):
        return markup
    return " ".join(_MARKUP.findall(html, 0, MARKUP_SOURCE_CHARS))


def _take_sheets(document: Document) -> list[tuple[bool, str]]:
    """Remove what is not text, and return the style sheets, each with whether it surely applies."""
    sheets = []
    for element in list(document.iter_elements((*NOT_TEXT, "template"))):
        if element.tag == "style":
            is_sure = element.attr("type") in (None, "text/css") and not element.attr("title")
            is_sure = is_sure and element.attr("media") in (None, "all", "screen")
            sheets.append((is_sure and element.closest("template") is None, element.text))
        if "display:" not in (element.attr("style") or "") and not element.attr("shadowrootmode"):
            element.extract()
    return sheets


def _add_links(links: dict[str, None], document: Document, budget: Budget) -> None:
    for element in document.iter_elements(_LINK_TAGS):
        if len(links) >= MAX_LINKS or budget.link_tags <= 0:
            return
        if address := element.attr(LINKS[element.tag]) or element.attr("xlink:href"):
            budget.link_tags -= 1
            links[address] = None


def _text(document: Document) -> str:
    document.strip_tags(_INLINE)
    for comment in cast(list[Node], document.xpath("//comment()|//processing-instruction()")):
        comment.extract()
    if document.root is not None:
        document.root.normalize()
    return " ".join(document.strings)
