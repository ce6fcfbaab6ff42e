"""HTML as a person sees it."""

import re
from typing import NamedTuple

from turbohtml import Document, Element, Node, Text, parse

MAX_TAGS = 150_000
MAX_HIDING_RULES = 20
MAX_LINKS = 40
MARKUP_CHARS = 2500

# Tags that separate words. Any other, even an invented one, may sit inside a word.
_BREAK = re.compile(
    r"<(?=/?+[a-hl-pstuA-HL-PSTU](?i:(?<=t)(?:[drh]|able)|(?<=b)(?:r|lockquote|utton)|(?<=p)(?:re)?"
    r"|(?<=d)(?:iv|[dlt])|(?<=l)i|(?<=h)(?:[1-6r]|eader)|(?<=c)(?:enter|aption)|(?<=[ou])l"
    r"|(?<=o)ption|(?<=f)(?:orm|ooter|igure)|(?<=s)ection|(?<=a)(?:rticle|side|ddress)|(?<=n)av"
    r"|(?<=m)ain)[\s/>])",
    re.ASCII,
)
_MAY_HIDE = (
    "[hidden],[style*=display i],[style*=hidden i],[style*=opacity i],[style*=transparent i],"
    "[style*=font-size i]"
)
# Both match a style in lower case without spaces, after a leading semicolon.
_HIDDEN = re.compile(
    r";(?:display:none|visibility:hidden|opacity:0(?:\.0*)?(?![.\d])"
    r"|(?:max-)?height:0(?![.\d])(?=.*overflow:hidden))"
)
_INKLESS = re.compile(
    r";(?:font-size:(?:0(?:\.0*)?(?![.\d])|(?:1|0?\.\d+)p[xt])|color:transparent)"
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
    document = parse(_BREAK.sub(" <", html), positions=False)
    links = [
        element.attr("href") or element.attr("src") or element.attr("action") or ""
        for element in document.select("a[href],area[href],img[src],form[action]")[:MAX_LINKS]
    ]
    by_rule = _hidden_by_rules(document)
    document.remove("style,script,title,template")
    hidden = [_take(element) for element in reversed(by_rule)]
    # Innermost first, so that no text is visited twice.
    for element in reversed(document.select(_MAY_HIDE)):
        style = _style(element)
        if _HIDDEN.search(style) or element.attr("hidden") is not None:
            hidden.append(_take(element))
        elif _INKLESS.search(style):
            hidden += _take_inheriting(element, "font-size" if "font-size" in style else "color")
    markup = " ".join(re.findall(r"<[^/<>][^<>]*+", html[:MARKUP_CHARS]))
    return Page(document.text, " ".join(reversed(hidden)), links, markup)


def _style(element: Element) -> str:
    return _compact(element.attr("style") or "")


def _compact(declarations: str) -> str:
    return ";" + "".join(declarations[:1000].lower().split())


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
        elif isinstance(node, Element) and not (f";{name}:" in _style(node) or node.attr("size")):
            pending += node.children
    return taken


def _hidden_by_rules(document: Document) -> list[Element]:
    """Find what a style sheet hides by class or id. Rules for some screens only do not count."""
    selectors: list[str] = []
    for sheet in document.select("style")[:MAX_HIDING_RULES]:
        css = sheet.text[:20_000].partition("@media")[0]
        if "none" not in css and "hidden" not in css:
            continue
        for rule in css.split("}"):
            names, _, declarations = rule.partition("{")
            if _HIDDEN.search(_compact(declarations)):
                selectors += [
                    name
                    for name in map(str.strip, names.split(","))
                    if re.fullmatch(r"[a-z]*[.#][A-Za-z_][\w-]*", name)
                ]
    return document.select(",".join(selectors[:MAX_HIDING_RULES])) if selectors else []
