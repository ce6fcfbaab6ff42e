"""HTML as a person sees it."""

import re
from functools import lru_cache
from typing import NamedTuple, cast

from turbohtml import Document, Element, Node, Text, parse

MAX_TAGS = 150_000
MAX_HIDING_RULES = 20
MAX_STYLE_CHARS = 2000
MAX_LINKS = 40
MARKUP_CHARS = 2500

# All but the tags that separate words. Any of these, even an invented one, may sit inside a word.
_INLINE = (
    ":not(td,tr,div,p,br,table,li,th,h1,h2,h3,h4,h5,h6,hr,center,ul,ol,dl,dt,dd,pre,blockquote,"
    "caption,form,button,option,section,article,aside,header,footer,main,nav,figure,address,"
    "body,html)"
)
# Both match the output of `_compact`.
_ZERO = r"0(?:\.0*)?(?![.\d])"
_HIDDEN = re.compile(
    rf";(?:display:none|visibility:hidden|opacity:{_ZERO}"
    rf"|(?:max-)?height:{_ZERO}(?=.*overflow:hidden))"
)
_INKLESS = re.compile(rf";(?:(font-size):(?:{_ZERO}|(?:1|0?\.\d+)p[xt])|(color):transparent)")


class Page(NamedTuple):
    """What one HTML part holds."""

    text: str
    hidden: str
    links: list[str]
    markup: str


def read_html(html: str) -> Page:
    """Separate the text that shows from the text that does not, the links and the tags."""
    if len(html) > MAX_TAGS and html.count("<") > MAX_TAGS:
        html = "<".join(html.split("<", MAX_TAGS)[:-1])
    document = parse(html, positions=False)
    links = [
        element.attr("href") or element.attr("src") or element.attr("action") or ""
        for element in document.select("a[href],area[href],img[src],form[action]")[:MAX_LINKS]
    ]
    concealed = _hidden_by_rules(document) + document.select("[hidden]")
    document.remove("style,script,title,template")
    # Innermost first, so that no text is visited twice.
    hidden = [_take(element) for element in reversed(concealed)]
    for element in reversed(document.select("[style]")):
        if hiding := _hiding((element.attr("style") or "")[:MAX_STYLE_CHARS]):
            hidden += [_take(element)] if hiding == "all" else _take_inheriting(element, hiding)
    markup = " ".join(re.findall(r"<[^/<>][^<>]*+", html[:MARKUP_CHARS]))
    return Page(_text(document), " ".join(reversed(hidden)), links, markup)


def _text(document: Document) -> str:
    document.strip_tags(_INLINE)
    for comment in cast(list[Node], document.xpath("//comment()")):
        comment.extract()
    if document.root is not None:
        document.root.normalize()
    return " ".join(document.strings)


@lru_cache(1024)  # a page repeats a few styles many times
def _hiding(style: str) -> str | None:
    """Return "all" if this style hides an element, or the inherited property that hides text."""
    style = _compact(style)
    if _HIDDEN.search(style):
        return "all"
    inkless = _INKLESS.search(style)
    return inkless and (inkless[1] or inkless[2])


def _compact(declarations: str) -> str:
    return ";" + "".join(declarations[:MAX_STYLE_CHARS].lower().split())


def _take(node: Node) -> str:
    return node.extract().text


def _take_inheriting(element: Element, name: str) -> list[str]:
    """Remove the text that inherits this property. Newsletters set it again on what they show."""
    taken = []
    pending = list(element.children)
    while pending:
        node = pending.pop()
        if isinstance(node, Text):
            taken.append(_take(node))
        elif isinstance(node, Element) and not _sets(node, name):
            pending += node.children
    return taken


def _sets(element: Element, name: str) -> bool:
    attribute = element.attr(name.removeprefix("font-"))  # as in <font size=2>
    return bool(attribute) or f";{name}:" in _compact(element.attr("style") or "")


def _hidden_by_rules(document: Document) -> list[Element]:
    """Find what a style sheet hides by class or id. Rules for some screens only do not count."""
    selectors: list[str] = []
    for sheet in document.select("style")[:MAX_HIDING_RULES]:
        css = sheet.text[:20_000].partition("@media")[0]
        if "none" not in css and "hidden" not in css:
            continue
        for rule in css.split("}"):
            names, _, declarations = rule.partition("{")
            if _hiding(declarations[:MAX_STYLE_CHARS]) == "all":
                selectors += [
                    name
                    for name in map(str.strip, names.split(","))
                    if re.fullmatch(r"[a-z]*[.#][A-Za-z_][\w-]*", name)
                ]
    return document.select(",".join(selectors[:MAX_HIDING_RULES])) if selectors else []
