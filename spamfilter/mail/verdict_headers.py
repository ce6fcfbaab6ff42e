"""Our verdict as SpamAssassin's headers, and how they replace any that came with a message.

The message's own bytes are edited and never re-serialised, so DKIM signatures survive.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

from spamfilter.errors import SpamFilterError
from spamfilter.mail.header_names import is_verdict_header
from spamfilter.settings import HEADER_PREFIX
from spamfilter.settings.serve import MAX_POINTS, SPAM_POINTS

MAX_STARS = 50
MAX_REASONS = 3

# A longer line is handled in pieces of this size.
_PIECE = 65536
# Lenient readers allow space, or even a fold, between a name and its colon.
_NAME = re.compile(rb"([^\s:]+)\s*(?::|$)")
_MBOX_LINE = re.compile(rb"From (?![ \t]*:).*\n")
_FOLD = (b" ", b"\t")


class Judgement(NamedTuple):
    """What a mail server is told about one message. With an `error`, it was not scored."""

    verdict: str = "unsure"
    probability: float = 0.5
    points: float = 0.0
    fields: tuple[tuple[str, float], ...] = ()
    error: str | None = None
    rule: str | None = None  # that decided; it is not among the `fields`

    @property
    def is_spam(self) -> bool:
        """Whether the message belongs in Junk."""
        return self.verdict == "spam"

    @property
    def symbol(self) -> str:
        """The outcome as SpamAssassin and rspamd would name a test."""
        return f"SPAMFILTER_{'ERROR' if self.error else self.verdict.upper()}"


def error_code(fault: BaseException) -> str:
    """What mail and clients are told of a fault: a fixed code, with no local detail."""
    return fault.code if isinstance(fault, SpamFilterError) else "internal-error"


def points(verdict: str, log_odds: float, spam_threshold: float) -> float:
    """Log-odds as points with one decimal: 5.0 at the threshold, and 5.0 or more only for spam."""
    # Exim and Sieve compare the rounded number themselves, so it must agree with the verdict.
    low, high = (SPAM_POINTS, MAX_POINTS) if verdict == "spam" else (-MAX_POINTS, 4.9)
    scaled = round(SPAM_POINTS * log_odds / spam_threshold, 1)
    return min(high, max(low, scaled)) or 0.0  # never -0.0


def reasons(judgement: Judgement) -> list[str]:
    """The rule that decided, or else the strongest fields with their log-odds. Never a word."""
    if judgement.rule:
        return [judgement.rule]
    fields = (field for field in judgement.fields if field[0] != "prior")  # the same for all mail
    strongest = sorted(fields, key=lambda field: -abs(field[1]))[:MAX_REASONS]
    return [f"{name}={log_odds:+.1f}" for name, log_odds in strongest]


def verdict_headers(judgement: Judgement, prefix: str = HEADER_PREFIX) -> list[tuple[str, str]]:
    """The headers to add, as (name, value)."""
    if judgement.error:
        return [(f"{prefix}-Error", judgement.error)]
    answer = "Yes" if judgement.is_spam else "No"
    return [
        # spamass-milter takes this header for spam, whatever it says.
        *([(f"{prefix}-Flag", "YES")] if judgement.is_spam else []),
        (f"{prefix}-Status", f"{answer}, score={judgement.points:.1f} required={SPAM_POINTS:.1f}"),
        (f"{prefix}-Level", "*" * min(int(judgement.points), MAX_STARS)),
        (f"{prefix}-Verdict", judgement.verdict),
        (f"{prefix}-Probability", f"{judgement.probability:.6f}"),
        (f"{prefix}-Reasons", ", ".join(reasons(judgement)) or "none"),
    ]


def replaced_by(prefix: str) -> Callable[[str], bool]:
    """A test for the names that ours replace: any filter's, or under another prefix only ours."""
    if prefix.lower() == HEADER_PREFIX.lower():
        return is_verdict_header
    start = f"{prefix.lower()}-"
    return lambda name: f"{name.lower()}-".startswith(start)


def tagged_head(
    message: IO[bytes],
    headers: Sequence[tuple[str, str]],
    is_replaced: Callable[[str], bool] = is_verdict_header,
) -> Iterator[bytes]:
    """Yield the header block with `headers` in place of any verdicts; leave `message` at its body.

    A byte order mark and an mbox line stay first. Our headers end as the first header does.
    """
    line = message.readline(_PIECE)
    if line.startswith(BOM_UTF8):
        yield BOM_UTF8
        line = line.removeprefix(BOM_UTF8)
    if _MBOX_LINE.match(line):
        yield line
        line = message.readline(_PIECE)
    # A stray continuation line would become part of our last header if it came after it.
    while line.startswith(_FOLD) and line.endswith(b"\n"):
        yield line
        line = message.readline(_PIECE)

    end = "\r\n" if line.endswith(b"\r\n") else "\n"
    yield "".join(f"{name}: {value}{end}" for name, value in headers).encode("ascii")

    starts_line, forged = True, False
    while line:
        if starts_line and line in (b"\n", b"\r\n"):
            yield line
            return
        if starts_line and not line.startswith(_FOLD):
            name = _NAME.match(line)
            forged = name is not None and is_replaced(name[1].decode("latin-1"))
        if not forged:
            yield line
        starts_line = line.endswith(b"\n")
        line = message.readline(_PIECE)
