"""What is past the budget is not parsed. Its tags are stripped, and all of its text counts."""

import re
from itertools import islice

from turbohtml import tokenize, unescape

from spamfilter.mail.html.budget import Budget
from spamfilter.mail.html.source import SEPARATORS, SPACE, attributes, tokens_of

LINKS = {"a": "href", "area": "href", "image": "href", "img": "src", "form": "action"}

_AT_ONCE = 50_000  # tags, to hold memory down


def stripped(html: str) -> str:
    """Return the text between the tags."""
    first = "".join({name[0] + name[0].upper() for name in SEPARATORS})
    separator = rf"<(?=/?(?=[{first}])(?ai:{'|'.join(SEPARATORS)})[{SPACE}/>])"
    html = re.sub(separator, " <", html)
    split = tokens_of(html).split
    texts = []
    while html:
        pieces = split(html, _AT_ONCE)
        html = pieces.pop() if len(pieces) > 3 * _AT_ONCE else ""
        texts.append("".join(pieces[::3]))
    return unescape("".join(texts))


def addresses(html: str, budget: Budget) -> list[str]:
    """Return where the first links lead."""
    pattern = rf"<(?ai:{'|'.join(LINKS)})[{SPACE}/]{attributes(never='<')}>"
    tags = [found[0] for found in islice(re.finditer(pattern, html), max(budget.link_tags, 0))]
    budget.link_tags -= len(tags)
    tokens = (token for token in tokenize("".join(dict.fromkeys(tags))) if token.tag)
    return [each.attr(LINKS[each.tag or ""]) or each.attr("xlink:href") or "" for each in tokens]
