"""A wave of similar mail takes one line and one click."""

import re
from collections.abc import Iterable

from spamfilter.mail.domains import domain_of
from spamfilter.results import PastVerdict

MIN_WAVE = 3  # messages
MIN_SHARED = 0.6  # of the words in two subjects of a wave

_WORD = re.compile(r"[^\W\d_]+")  # numbers are what a wave varies most


def waves(verdicts: Iterable[PastVerdict]) -> list[list[PastVerdict]]:
    """Return the messages in their order, with each wave at the place of its first."""
    groups: list[tuple[object, set[str], list[PastVerdict]]] = []
    placed = []
    for past in verdicts:
        kind, words = _kind(past), set(_WORD.findall(past.subject.casefold())) or {past.sender}
        alike = (group for its_kind, its, group in groups if its_kind == kind and _like(its, words))
        if (group := next(alike, None)) is None:
            groups.append((kind, words, group := []))
        group.append(past)
        placed.append((past, group))
    return [
        group if len(group) >= MIN_WAVE else [past]
        for past, group in placed
        if len(group) < MIN_WAVE or past is group[0]
    ]


def _kind(past: PastVerdict) -> object:
    """Phishing copies real subjects, and the real message must not be junked along with it."""
    is_trusted = past.standing == "verified" or past.verdict == "ham"
    domain = domain_of(past.sender) if is_trusted else ""
    return past.verdict, past.reviewed, past.standing, domain


def _like(some: set[str], others: set[str]) -> bool:
    return len(some & others) >= MIN_SHARED * len(some | others)
