"""What is past the budget is not parsed. Its tags are stripped, and all of its text counts."""

import re
from functools import cache
from itertools import islice

from turbohtml import tokenize, unescape

from spamfilter.mail.html.budget import Budget
from spamfilter.mail.html.source import SEPARATORS, SPACE, any_of, attributes, tokens_of

LINKS = {"a": "href", "area": "href", "image": "href", "img": "src", "form": "action"}


def stripped(html: str) -> str:
    """Return the text between the tags."""
    return unescape(tokens_of(html).sub("", _separator().sub(" <", html)))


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
