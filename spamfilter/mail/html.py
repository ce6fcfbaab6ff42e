"""HTML as a person sees it."""

import re
from typing import NamedTuple, cast

from turbohtml import Document, Element, Node, Text, parse

MAX_TAGS = 150_000
MAX_HIDING_RULES = 20
MAX_CSS_CHARS = 30_000
MAX_LINKS = 40
MARKUP_CHARS = 2500

# All but the tags that separate words. Any of these, even an invented one, may sit inside a word.
_INLINE = (
    ":not(td,tr,div,p,br,table,li,th,h1,h2,h3,h4,h5,h6,hr,center,ul,ol,dl,dt,dd,pre,blockquote,"
    "caption,form,button,option,section,article,aside,header,footer,main,nav,figure,address,"
    "body,html)"
)
_ZERO = r"0(?:\.0*)?(?![.\d])"
# Matches the output of `_compact`.
_HIDES = re.compile(
    rf";(?:display:none|visibility:hidden|opacity:{_ZERO}"
    rf"|(?:max-)?height:{_ZERO}(?=[^\0]{{0,300}}overflow:hidden)"
    # Inherited properties, which hide text only until an inner element sets them again.
    rf"|(font-size):(?:{_ZERO}|(?:1|0?\.\d+)p[xt])|(color):transparent)"
)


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
    styled = document.select("[style]")
    for place, name in reversed(_hiding([e.attr("style") or "" for e in styled]).items()):
        hidden += _take_inheriting(styled[place], name) if name else [_take(styled[place])]
    markup = " ".join(re.findall(r"<[^/<>][^<>]*+", html[:MARKUP_CHARS]))
    return Page(_text(document), " ".join(reversed(hidden)), links, markup)


def _text(document: Document) -> str:
    document.strip_tags(_INLINE)
    for comment in cast(list[Node], document.xpath("//comment()")):
        comment.extract()
    if document.root is not None:
        document.root.normalize()
    return " ".join(document.strings)


def _hiding(styles: list[str]) -> dict[int, str | None]:
    """Return the places of the styles that hide, each with its inherited property or None."""
    joined = _compact("\0;".join(styles))  # the parser leaves no NUL in a page
    hiding: dict[int, str | None] = {}
    place = passed = 0
    for found in _HIDES.finditer(joined):
        place += joined.count("\0", passed, found.start())
        passed = found.start()
        if hiding.get(place, "inherited"):
            hiding[place] = found[1] or found[2]
    return hiding


def _compact(declarations: str) -> str:
    return ";" + "".join(declarations.lower().split())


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
    sheets = [sheet.text.partition("@media")[0] for sheet in document.select("style")]
    css = "}".join(sheets)[:MAX_CSS_CHARS]
    if "none" not in css and "hidden" not in css:
        return []
    rules = [rule.partition("{") for rule in css.split("}")]
    selectors = [
        selector
        for place, inherited in _hiding([declarations for _, _, declarations in rules]).items()
        for selector in map(str.strip, rules[place][0].split(","))
        if not inherited and re.fullmatch(r"[a-z]*[.#][A-Za-z_][\w-]*", selector)
    ]
    return document.select(",".join(selectors[:MAX_HIDING_RULES])) if selectors else []
