"""The templates of the review page and the report, and the functions that they call.

Whatever a template prints stays text.
"""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from functools import cache
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from spamfilter.mail.addresses import usual_form
from spamfilter.mail.domains import domain_of, registrable
from spamfilter.mail.reading import Reading
from spamfilter.results import Explanation, PastVerdict
from spamfilter.system.terminal import printable
from spamfilter.tokens.folding import fold

MARKED_WORDS = 14
MIN_WAVE = 3  # messages
MIN_SHARED = 0.6  # of the words in two subjects of a wave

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
_WORD = re.compile(r"[^\W\d_]+")  # numbers are what a wave varies most


@cache
def templates() -> Environment:
    """Return the templates, with their filters and functions."""
    jinja = Environment(
        loader=PackageLoader("spamfilter.review"),
        autoescape=True,
        finalize=_defused,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.filters.update(
        number="{:,}".format,
        share=lambda rate: f"{rate.share:.2%}" if rate.trials else "–",
        interval=lambda rate: "{:.2%} to {:.2%}".format(*rate.interval()),
        when=lambda at: time.strftime("%Y-%m-%d %H:%M", time.localtime(at)) if at else "never",
        briefly=_briefly,
        chance=_chance,
    )
    jinja.globals.update(
        RULES=RULES,
        reasons_for=reasons_for,
        marked=marked,
        link_hosts=link_hosts,
        split_at_owner=split_at_owner,
        waves=waves,
    )
    return jinja


def _defused(value: object) -> object:
    """Escaping leaves control characters, such as those that turn text around."""
    if hasattr(value, "__html__") or (text := str(value)).isprintable():
        return value
    return "\n".join(printable(_plain_spaces(line)) for line in text.split("\n"))


def _plain_spaces(line: str) -> str:
    return "".join(" " if char.isspace() else char for char in line)


def _briefly(at: int) -> str:
    then = time.localtime(at)
    if date.fromtimestamp(at) == date.today():
        return time.strftime("%H:%M", then)
    return f"{then.tm_mday} {time.strftime('%b', then)}"


def _chance(probability: float) -> str:
    """Rounding must not make it look certain."""
    if probability > 0.999:
        return "over 99.9%"
    if probability < 0.01:
        return "under 1%"
    return f"{probability:.1%}" if probability > 0.95 else f"{probability:.0%}"


# A verdict in plain words, and a message with its evidence marked.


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


# A wave of similar mail takes one line and one click.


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
