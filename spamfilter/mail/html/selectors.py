"""CSS selectors, as far as tags, classes, ids and ancestors decide them.

A selector with anything more, such as :hover or a sibling, is read as one that matches more
elements, and is marked as not exact.
"""

import re
from typing import NamedTuple

from spamfilter.mail.html.budget import Memo
from spamfilter.mail.html.declarations import SPACE

INLINE = 1 << 40  # the specificity of a style attribute
UNKNOWN = INLINE - 1

_NAME = r"-?[a-zA-Z_][a-zA-Z0-9_-]*+"
_COMPOUND = re.compile(rf"(?:\*|({_NAME}))?((?:[.#]{_NAME}|\[[^\]|\\]*+\]|::?{_NAME})*+)")
_PART = re.compile(rf"([.#]{_NAME})|(\[[\w-]*+)[^\]]*+|::?{_NAME}")
_PLAIN = re.compile(
    rf"(?<![^,])\s*+(?:(?:[a-z]++(?=[.#]))?([.#]?{_NAME})[\s>]++(?:[.#]?{_NAME}[\s>]++(?![,]|\Z))*?)?"
    rf"(?:[a-z]++(?=[.#]))?([.#]?{_NAME})\s*+(?![^,])",
    re.ASCII,
)
_ARGUMENTS = re.compile(r"\([^()]*+\)")
_BRACKETS = re.compile(r"\[[^\[\]]*+\]")
_COMBINATOR = re.compile(r"[ \t\n\r\f]*+([>+~])[ \t\n\r\f]*+|[ \t\n\r\f]++")


class Compound(NamedTuple):
    """What one element must have."""

    written: frozenset[str]  # such as "p", ".Note" and "#top"
    keys: frozenset[str]  # in lower case, as quirks mode compares them
    attributes: tuple[str, ...]
    is_parent: bool  # of the compound after it, and not just an ancestor


class Selector(NamedTuple):
    """An element and its ancestors, innermost first."""

    compounds: tuple[Compound, ...]
    key: str  # the element's rarest, as written, or "*"
    specificity: int
    is_exact: bool


ANYTHING = Selector((Compound(frozenset(), frozenset(), (), False),), "*", UNKNOWN, False)


def _read_list(prelude: str) -> tuple[Selector, ...]:
    plain = _ARGUMENTS.sub("", prelude) if "(" in prelude else prelude
    if "(" in plain or prelude.startswith("@"):
        return (ANYTHING,)
    if "[" in plain:
        plain = _BRACKETS.sub(lambda found: "".join(found[0].split()), plain)
    selectors = [_ONE[text.strip(SPACE)] for text in dict.fromkeys(plain.split(","))]
    if "(" in prelude:  # what stood in the brackets adds to the specificity
        return tuple(each._replace(specificity=UNKNOWN, is_exact=False) for each in selectors)
    return tuple(selectors)


def _read_one(text: str) -> Selector:
    pieces = _COMBINATOR.split(text)
    compounds = []
    specificity = 0
    for compound, combinator in zip(pieces[::2], [*pieces[1::2], None], strict=True):
        found = _COMPOUND.fullmatch(compound)
        if not found or not compound:
            return ANYTHING
        written, attributes = [found[1].lower()] if found[1] else [], []
        specificity += len(written)
        for key, attribute in _PART.findall(found[2]):
            specificity += 1 << 24 if key.startswith("#") else 1 << 12
            if key:
                written.append(key)
            elif attribute:
                attributes.append(attribute[1:].lower())
        if combinator not in ("+", "~"):
            keys = frozenset(map(str.lower, written))
            compounds.append(Compound(frozenset(written), keys, (*attributes,), combinator == ">"))
    is_exact = not any(mark in text for mark in "[:+~")
    # An id sorts before a class, and a class before a tag.
    return Selector((*compounds[::-1],), min(written, default="*"), specificity, is_exact)


def _keys(prelude: str) -> tuple[tuple[str, str], ...]:
    """For each selector, return a key that an ancestor must have, if any, and the element's."""
    found = _PLAIN.findall(prelude)
    if len(found) > prelude.count(","):
        return tuple(found)
    return tuple({("", selector.key): None for selector in SELECTORS[prelude]})


KEYS = Memo(_keys, 300_000)
_ONE = Memo(_read_one, 300_000)
SELECTORS = Memo(_read_list, 300_000)
