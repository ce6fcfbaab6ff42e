"""A verdict in plain words, and a message with its evidence marked."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from spamfilter.mail.addresses import usual_form
from spamfilter.mail.domains import registrable
from spamfilter.mail.reading import Reading
from spamfilter.results import Explanation, PastVerdict
from spamfilter.tokens.folding import fold

MARKED_WORDS = 14

RULES = {
    "gtube": "It holds the standard string for testing spam filters.",
    "blocked-sender": "Its sender is blocked.",
    "allowed-sender": "Its sender is allowed.",
    "forged-sender": "It claims to come from a domain that you know, which did not send it.",
    "taught": "You had taught the filter this very message.",
    "junked-sender": "You have junked this sender’s mail several times.",
    "known-sender": "It really comes from a sender whom you know.",
}
_WORDING = ("body", "pairs", "opening", "subject")
FIELDS = {
    **dict.fromkeys(_WORDING, "Its wording"),
    "subject": "Its subject",
    **dict.fromkeys(("from", "name"), "Its sender"),
    **dict.fromkeys(("link", "site"), "Where its links lead"),
    **dict.fromkeys(("header", "shape", "mime"), "The program that wrote it"),
    **dict.fromkeys(("hidden", "unshown"), "Text that you would not see"),
    "attachment": "Its attachments",
    "received": "The servers that it came through",
    "markup": "Its layout",
    "disguise": "Disguised letters",
    "to": "Whom it is addressed to",
    "signer": "Who signed it",
    "sign": "Its name, links and signature together",
    "familiar-sender": "A sender whom you know",
}

# Chinese, Japanese and Korean count by the character.
_PIECE = re.compile(r"(?s)[^\W_\u2e80-\U0010ffff]+|\s+|.")
_HOST = re.compile(r"(?:^| )(?:\w+:)?//(\[[\w:.]*\]|[^ /?#:]+)")


class Reason(NamedTuple):
    """A part of the message, and the log-odds that it added."""

    text: str
    log_odds: float

    @property
    def lean(self) -> str:
        """The label that it speaks for."""
        return "spam" if self.log_odds > 0 else "ham"


def reasons_for(past: PastVerdict) -> list[Reason]:
    """Return the recorded reasons, strongest first. Fields that a person sees as one are added."""
    sums: defaultdict[str, float] = defaultdict(float)
    for name, log_odds in re.findall(r"([\w-]+) ([+-]\d+\.\d)", past.reasons):
        if name != "prior":  # which is the same for every message
            sums[FIELDS.get(name, name)] += float(log_odds)
    found = (Reason(*each) for each in sums.items() if abs(each[1]) >= 0.05)
    return sorted(found, key=lambda reason: -abs(reason.log_odds))


def marked(reading: Reading, explanation: Explanation) -> list[tuple[str, str]]:
    """Return the text in runs, each with the label that it speaks strongly for, or ""."""
    weights: defaultdict[str, float] = defaultdict(float)
    for field in explanation.fields:
        for token, log_odds in field.tokens if field.name in _WORDING else ():
            words = token.removeprefix(f"{field.name}:").split()
            for word in words:
                weights[word] += log_odds / len(words)
    pieces = [(piece, fold(piece, set()).lower()) for piece in _PIECE.findall(reading.text)]
    present = sorted({word for _, word in pieces if _is_telling(word) and weights.get(word)})
    strongest = sorted(present, key=lambda word: -abs(weights[word]))[:MARKED_WORDS]
    leans = {word: "spam" if weights[word] > 0 else "ham" for word in strongest}
    runs: list[tuple[str, str]] = []
    for piece, word in pieces:
        lean = leans.pop(word, "")  # a word counts once, so it is marked once
        if lean and len(runs) > 1 and runs[-1][0] == " " and runs[-2][1] == lean:
            piece = runs.pop()[0] + piece  # a phrase gets one mark
        before = runs.pop()[0] if runs and runs[-1][1] == lean else ""
        runs.append((before + piece, lean))
    return runs


def _is_telling(word: str) -> bool:
    """A word such as "a" gathers weight from all its pairs, but tells a person nothing."""
    return word.isalnum() and (len(word) > 2 or not word.isascii())


def link_hosts(reading: Reading) -> list[tuple[str, int]]:
    """Return where the links really lead, and how many lead there. Look-alikes are in punycode."""
    hosts = (usual_form(f"x@{host}").partition("@")[2] for host in _HOST.findall(reading.links))
    return Counter(host.rstrip(".,;)") for host in hosts).most_common()


def split_at_owner(name: str) -> tuple[str, str]:
    """Split a host or an address before the domain that someone has registered."""
    owner = registrable(name.rpartition("@")[2])
    return (name.removesuffix(owner), owner) if name.endswith(owner) else ("", name)
