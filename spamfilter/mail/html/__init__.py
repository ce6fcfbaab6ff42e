"""HTML as a person sees it. A page is parsed or, if that could be costly, only stripped of tags."""

import re
from collections.abc import Iterable
from itertools import accumulate, product, starmap
from typing import NamedTuple, cast

from turbohtml import Document, Element, Node, Text, Token, TokenType, parse, tokenize

from spamfilter.mail.html.css import read_sheets
from spamfilter.mail.html.hiding import take_hidden
from spamfilter.mail.limits import MAX_LINKS

__all__ = ["MAX_PARSED_PAGES", "Page", "read_html", "strip_html"]

# Parsing costs the square of the tags at worst, and stripping is linear.
MAX_TAGS = 5000  # of a page that is parsed
MAX_PARSED_PAGES = 2  # of one message; the caller strips later ones
HARMLESS_CHARS = 5_000_000  # of copied attributes, which are then not worth counting
MARKUP_SOURCE_CHARS = 2500

# The tags that separate words. Any other, even an invented one, may sit inside a word.
_SEPARATORS = (
    "td", "tr", "div", "p", "br", "table", "tbody", "li", "th", "h1", "h2", "h3", "h4", "h5", "h6",
    "hr", "center", "ul", "ol", "dl", "dt", "dd", "pre", "blockquote", "caption", "form", "button",
    "option", "section", "article", "aside", "header", "footer", "main", "nav", "figure", "address",
    "body", "html", "textarea", "figcaption", "fieldset", "legend", "summary", "details", "dialog",
    "menu", "xmp", "text", "foreignObject",
)  # fmt: skip
_IS_SEPARATOR = frozenset(map(str.lower, _SEPARATORS))
_INLINE = f"font,a,span,b,img,:not({','.join(_SEPARATORS)})"  # the commonest first, for speed
_FORMATTING = (
    "a", "b", "font", "strong", "i", "u", "em", "small", "s", "big", "code", "tt", "strike", "nobr",
)  # fmt: skip
_READ_ATTRIBUTES = ("style", "class", "id", "href", "xlink:href", "color", "size")
_NOT_TEXT = ("style", "script", "title")
_IMAGES = ("img", "input")
_TEXT = TokenType.TEXT
_LINKS = {"a": "href", "area": "href", "image": "href", "img": "src", "form": "action"}
_START_TAG = re.compile(r"<[a-zA-Z!?][^>]*+")


class Page(NamedTuple):
    """What one HTML or SVG part holds."""

    text: str
    hidden: str
    links: list[str]
    markup: str  # its first start tags


def read_html(html: str) -> Page:
    """Separate the text that shows from the text that does not, the links and the tags."""
    if html.count("<") > MAX_TAGS:
        return strip_html(html)
    document = parse(html, positions=False, allow_declarative_shadow_roots=False)
    if _is_inflated(document, len(html)):
        return strip_html(html)
    hidden = take_hidden(document, read_sheets(_take_sheets(document)))
    links = _links(document.iter_elements(_LINKS))
    return Page(_text(document), hidden, links, _markup(html))


def strip_html(html: str) -> Page:
    """Read a page without building its tree, so that all of its text counts as shown."""
    texts = []
    links: dict[str, None] = {}
    is_text = True
    for token in tokenize(html):
        tag = token.tag
        if tag is None:
            if is_text and token.type is _TEXT:
                texts.append(token.data or "")
            continue
        is_text = tag not in _NOT_TEXT or token.type is TokenType.END_TAG or token.self_closing
        if tag in _IS_SEPARATOR:
            texts.append(" ")
        elif tag in _IMAGES:
            texts.append(_alt(token))
        if tag in _LINKS and len(links) < MAX_LINKS and (address := _address(token)):
            links[address] = None
    return Page("".join(texts), "", list(links), _markup(html))


def _is_inflated(document: Document, size: int) -> bool:
    """Say whether the parser has multiplied a page.

    It copies an option into <selectedcontent>, and an unclosed tag such as <b> into each later
    paragraph. The copies share their strings, so they are cheap until they are read.
    """
    if document.find("selectedcontent"):
        return True
    elements = list(document.iter_elements(_FORMATTING))
    if len(elements) * size <= HARMLESS_CHARS:  # even if each held the whole page
        return False
    values = starmap(Element.attr, product(elements, _READ_ATTRIBUTES))
    lengths = map(len, filter(None, values))
    return len(elements) > MAX_TAGS or any(total > 2 * size for total in accumulate(lengths))


def _take_sheets(document: Document) -> list[tuple[str, bool]]:
    """Remove what is not text, and return the style sheets, each with whether it surely applies."""
    sheets = []
    for element in list(document.iter_elements((*_NOT_TEXT, "template"))):
        if element.tag == "style":
            is_sure = element.attr("type") in (None, "text/css") and not element.attr("title")
            is_sure = is_sure and element.attr("media") in (None, "all", "screen")
            sheets.append((element.text, is_sure and element.closest("template") is None))
        if "display:" not in (element.attr("style") or "") and not element.attr("shadowrootmode"):
            element.extract()
    return sheets


def _links(elements: Iterable[Element]) -> list[str]:
    links: dict[str, None] = {}
    for element in elements:
        if address := _address(element):
            links[address] = None
            if len(links) == MAX_LINKS:
                break
    return list(links)


def _address(element: Element | Token) -> str | None:
    return element.attr(_LINKS[element.tag or ""]) or element.attr("xlink:href")


def _alt(image: Element | Token) -> str:
    alt = image.attr("alt")
    is_image = image.tag == "img" or (image.attr("type") or "").lower() == "image"
    return f" {alt} " if alt and is_image else ""


def _text(document: Document) -> str:
    for image in list(document.iter_elements(_IMAGES)):
        if alt := _alt(image):
            image.insert_before(Text(alt))
    document.strip_tags(_INLINE)
    for comment in cast(list[Node], document.xpath("//comment()|//processing-instruction()")):
        comment.extract()
    if document.root is not None:
        document.root.normalize()  # joins the texts that now lie side by side
    return " ".join(document.stripped_strings)


def _markup(html: str) -> str:
    return " ".join(_START_TAG.findall(html, 0, MARKUP_SOURCE_CHARS))
