"""Patterns that cut HTML where the standard's tokenizer does, in one pass over it."""

import re
from collections.abc import Collection
from functools import cache

SPACE = r"\t\n\f\r "

# The tags that separate words. Any other, even an invented one, may sit inside a word.
SEPARATORS = (
    "td", "tr", "div", "p", "br", "table", "li", "th", "h1", "h2", "h3", "h4", "h5", "h6", "hr",
    "center", "ul", "ol", "dl", "dt", "dd", "pre", "blockquote", "caption", "form", "button",
    "option", "section", "article", "aside", "header", "footer", "main", "nav", "figure", "address",
    "body", "html", "textarea", "figcaption", "fieldset", "legend", "summary", "details", "dialog",
    "menu", "xmp", "text", "foreignObject",
)  # fmt: skip
FORMATTING = (
    "a", "b", "font", "strong", "i", "u", "em", "small", "s", "big", "code", "tt", "strike", "nobr",
)  # fmt: skip
NOT_TEXT = ("style", "script", "title")
SHOWN_RAW = ("textarea", "xmp", "plaintext")


def any_of(names: Collection[str]) -> str:
    """Return a pattern for these names in any case, which a first letter quickly rules out."""
    rests: dict[str, list[str]] = {}
    for name in sorted(names, key=len, reverse=True):
        rests.setdefault(name[0], []).append(name[1:])
    branches = (f"[{first}{first.upper()}](?ai:{'|'.join(rest)})" for first, rest in rests.items())
    return f"(?:{'|'.join(branches)})"


def attributes(never: str = "") -> str:
    """Return a pattern for what follows a tag's name, up to its `>` or a character in `never`."""
    end = "" if never else "?"  # the end of the input closes a quote
    double, single = f'"[^"{never}]*+"{end}', f"'[^'{never}]*+'{end}"
    value = rf"""(?:{double}|{single}|(?!["'])[^{SPACE}>{never}]*+)"""
    name = rf"[^{SPACE}/>{never}][^{SPACE}/>={never}]*+"
    return (
        rf"(?:[{SPACE}/]*+{name}(?:[{SPACE}]*+=[{SPACE}]*+{value}|(?![{SPACE}]*+=)))*+[{SPACE}/]*+"
    )


@cache
def tokens() -> re.Pattern[str]:
    """Match a tag, a comment, or a tag and its raw text, whose name is then the second group.

    A match that has begun cannot fail, so nothing is scanned twice.
    """
    names = any_of((*NOT_TEXT, *SHOWN_RAW, "iframe", "noembed", "noframes"))
    content = rf"(?:[^<]++|<(?!/(?ai:\2(?<!plaintext))[{SPACE}/>]))*+"
    tag = rf"[a-zA-Z][^{SPACE}/>]*+(?:>|{attributes()}>?)"
    raw = rf"(?=[sStTxXiInNpP][tTcCiIeEmMfFoOlL])(?=({names})[{SPACE}/>]){tag}{content}"
    comment = r"!--(?:-?>|(?:[^-]++|-(?!-!?>))*+(?:--!?>)?)|[!?/][^>]*+>?"
    return re.compile(rf"(<(?:{raw}|/?{tag}|{comment}))")


def has_foreign(html: str) -> bool:
    """Say whether a page may hold SVG or MathML, in which no text is raw."""
    return re.search(r"<(?ai:svg|math)", html) is not None


def may_hold_tags(token: str) -> bool:
    """Say whether a tag and its raw text would read otherwise in SVG or MathML."""
    tag, _, content = token.partition(">")
    before, _, rest = content.partition("<![CDATA[")
    return tag.endswith("/") or "<" in before or "<" in rest.partition("]]>")[2]
