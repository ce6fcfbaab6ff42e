"""What is past the budget is not parsed. Its tags are stripped, and all of its text counts."""

import re
from functools import cache
from itertools import compress, count, islice, repeat

from spamfilter.mail.html.budget import Budget
from spamfilter.mail.html.library import tokenize, unescape
from spamfilter.mail.html.source import (
    SEPARATORS,
    SHOWN_RAW,
    SPACE,
    any_of,
    attributes,
    may_hold_tags,
    tokens,
)

LINKS = {"a": "href", "area": "href", "image": "href", "img": "src", "form": "action"}


def stripped(html: str, *, is_foreign: bool) -> str:
    """Return the text between the tags. `is_foreign` says that the page may hold SVG or MathML."""
    pieces = tokens().split(_separator().sub(" <", html))
    texts = pieces[::3]
    for place in compress(count(), pieces[2::3]):
        token, name = pieces[3 * place + 1 : 3 * place + 3]
        if name.lower() in SHOWN_RAW or (is_foreign and may_hold_tags(token)):
            texts[place] += re.sub(r"<!\[CDATA\[|]]>|<[^<>]*+>", " ", token)
    if is_foreign and "<![CDATA[" in html:
        for place in compress(count(), map(str.startswith, pieces[1::3], repeat("<![CDATA["))):
            texts[place] += pieces[3 * place + 1][9:].removesuffix("]]>")
    return unescape("".join(texts))


@cache
def _separator() -> re.Pattern[str]:
    names = any_of(SEPARATORS)
    return re.compile(rf"<(?=/?{names}[{SPACE}/>])")


def addresses(html: str, budget: Budget) -> list[str]:
    """Return where the first links lead."""
    pattern = rf"<{any_of(LINKS)}[{SPACE}/]{attributes(never='<')}>"
    tags = [found[0] for found in islice(re.finditer(pattern, html), max(budget.link_tags, 0))]
    budget.link_tags -= len(tags)
    tokens = (token for token in tokenize("".join(dict.fromkeys(tags))) if token.tag)
    return [each.attr(LINKS[each.tag or ""]) or each.attr("xlink:href") or "" for each in tokens]
