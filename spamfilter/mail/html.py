"""HTML as a person sees it."""

import re
from typing import NamedTuple, cast

from turbohtml import Document, Element, Node, Text, parse

from spamfilter.mail.limits import MAX_LINKS, MAX_TAGS, MAX_TEXT_BYTES
from spamfilter.mail.styles import MAX_STYLE_CHARS, look, may_hide, sheet_styles

MARKUP_SOURCE_CHARS = 2500

_NOT_TEXT = "style,script,title,template"
_NEVER_SHOWN = "[hidden],iframe,noembed,noframes,datalist,dialog:not([open])"
_LINKS = "a[href],area[href],img[src],form[action]"
# All but the tags that separate words. Any of these, even an invented one, may sit inside a word.
_INLINE = (
    ":not(td,tr,div,p,br,table,li,th,h1,h2,h3,h4,h5,h6,hr,center,ul,ol,dl,dt,dd,pre,blockquote,"
    "caption,form,button,option,section,article,aside,header,footer,main,nav,figure,address,"
    "body,html)"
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
    sheets = [s.text for s in document.select("style") if s.attr("media") in (None, "all")]
    document.remove(_NOT_TEXT)
    hidden = _take_hidden(document, sheet_styles(sheets) if sheets else {})
    links = [
        element.attr("href") or element.attr("src") or element.attr("action") or ""
        for element in document.select(_LINKS)[:MAX_LINKS]
    ]
    markup = " ".join(re.findall(r"<[^/<>][^<>]*+", html[:MARKUP_SOURCE_CHARS]))
    return Page(_text(document), hidden, links, markup)


def _take_hidden(document: Document, rules: dict[str, str]) -> str:
    """Remove the text that does not show, and return it."""
    # Innermost first, so that no text is visited twice.
    taken = [_take(element) for element in reversed(document.select(_NEVER_SHOWN))]
    styles = _styles(document, rules)
    for element, style in reversed(styles.items()):
        if not may_hide(style):
            continue
        if look(style).is_gone:
            taken.append(_take(element))
        else:
            for name in look(style).hides_by:
                taken += _take_inheriting(element, name, styles)
    return " ".join(reversed(taken))


def _styles(document: Document, rules: dict[str, str]) -> dict[Element, str]:
    """Return each element's declarations: those of its classes, its id, and its own."""
    styles = {}
    # The parser copies an unclosed tag into each later paragraph, with all its attributes.
    room = 2 * MAX_TEXT_BYTES
    for element in document.select("[style],[class],[id]" if rules else "[style]"):
        style = element.attr("style") or ""
        if rules:
            classes, name = element.attr("class") or "", element.attr("id") or ""
            names = [*(f".{each}" for each in classes.split(None, 10)), f"#{name}"]
            style = ";".join([*(rules[each] for each in names if each in rules), style])
            room -= len(classes) + len(name)
        room -= len(style)
        if room < 0:
            break
        styles[element] = style[-MAX_STYLE_CHARS:]
    return styles


def _take(node: Node) -> str:
    return node.extract().text


def _take_inheriting(element: Element, name: str, styles: dict[Element, str]) -> list[str]:
    """Remove the text that inherits this property. Newsletters set it again on what they show."""
    taken = []
    pending = list(element.children)
    attribute = name.removeprefix("font-")  # as in <font size=2>
    while pending:
        node = pending.pop()
        if isinstance(node, Text):
            taken.append(_take(node))
        elif isinstance(node, Element):
            is_set = attribute in node.attrs or name in look(styles.get(node, "")).sets
            pending += () if is_set else node.children
    return taken


def _text(document: Document) -> str:
    document.strip_tags(_INLINE)
    for comment in cast(list[Node], document.xpath("//comment()")):
        comment.extract()
    if document.root is not None:
        document.root.normalize()
    return " ".join(document.strings)
