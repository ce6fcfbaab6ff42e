"""Our verdict as SpamAssassin's headers, and how they replace any that came with a message.

The message's own bytes are edited and never re-serialised, so DKIM signatures survive.
"""

import re
import time
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from os import SEEK_CUR
from typing import IO, NamedTuple

from spamfilter.errors import SpamFilterError
from spamfilter.results import PastVerdict
from spamfilter.settings import HEADER_PREFIX
from spamfilter.settings.serve import MAX_POINTS, SPAM_POINTS

MAX_STARS = 50
MAX_REASONS = 3
RECORDED_FIELDS = 7
MAX_RECORDED_SENDER = 300  # characters; From can name any number of addresses

# How the names begin that a mail rule might take for a filter's verdict.
_ANY_VERDICT = (
    rb"(?i:x-spam(?:d|assassin|score|probe|bayes|filter)?(?![^-_\s:])"
    rb"|x-(?:bogosity|rspamd?|crm114|dspam)(?![^-\s:]))"
)

MAX_ODD_LINES = 20_000  # of forged or malformed headers, each of which is a step of its own
# A longer line is handled in pieces of this size.
_PIECE = 8192
# Some readers end a line at a bare CR, so one begins a new piece.
_TO_BARE_CR = re.compile(rb"\r*+[^\r\n]*+(?:\r*+\n)?")
# Lenient readers allow space, or even a fold, between a name and its colon.
_NAME = re.compile(rb"[^\s:]++\s*+(?:(:)|$)")
_ORDINARY_LINES = rb"(?:(?:[ \t]|(?!%b)[!-9;-~]++:)[^\r\n]*+\r?\n)++"
_BLANK_LINE = re.compile(rb"\n\r?\n")
_LOOK_AHEAD = 1 << 20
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
    standing: str = ""  # the sender's: "verified", "suspect" or "unknown"
    standing_reason: str = ""  # in our own words, such as "fails DMARC"
    # These are the mail's own text. They go to the record of verdicts, and never to a client.
    sender: str = ""
    name: str = ""  # the display name
    subject: str = ""
    message_id: str = ""

    @property
    def is_spam(self) -> bool:
        """Whether the message belongs in Junk."""
        return self.verdict == "spam"

    @property
    def symbol(self) -> str:
        """The outcome as SpamAssassin and rspamd would name a test."""
        return f"SPAMFILTER_{'ERROR' if self.error else self.verdict.upper()}"

    def recorded(
        self,
        user: str | None,
        queue_id: str = "",
        place: str = "",
        identity: bytes = b"",
        at: int = 0,
    ) -> PastVerdict:
        """Return the record of a message that was scored at this time, or else just now."""
        strongest = sorted(self.fields, key=lambda field: -abs(field[1]))[:RECORDED_FIELDS]
        reasons = ", ".join([f"{name} {log_odds:+.1f}" for name, log_odds in strongest])
        at = at or int(time.time())
        decision = at, self.verdict, self.probability, self.rule or "", reasons
        sender = self.sender[:MAX_RECORDED_SENDER], self.name, self.standing, self.standing_reason
        message = self.subject, self.message_id, queue_id, place
        return PastVerdict(0, user or "", *decision, *sender, *message, identity=identity)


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
    """The rule that decided or else the strongest fields, and the sender's standing.

    None of it is the message's own text, or a learned word.
    """
    fields = [field for field in judgement.fields if field[0] != "prior"]  # the same for all mail
    fields.sort(key=lambda field: (field[0] != "familiar-sender", -abs(field[1])))
    evidence = [f"{name}={log_odds:+.1f}" for name, log_odds in fields[:MAX_REASONS]]
    why = f" ({judgement.standing_reason})" if judgement.standing_reason else ""
    standing = [f"sender {judgement.standing}{why}"] if judgement.standing else []
    return ([judgement.rule] if judgement.rule else evidence) + standing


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


def replaced_by(prefix: str) -> bytes:
    """A pattern for the start of a header that ours replace. With another prefix, only ours."""
    if prefix.lower() == HEADER_PREFIX.lower():
        return _ANY_VERDICT
    return rb"(?i:%b)(?![^-\s:])" % re.escape(prefix.encode())


def tagged_head(
    message: IO[bytes], headers: Sequence[tuple[str, str]], prefix: str = HEADER_PREFIX
) -> Iterator[bytes]:
    """Yield the header block with `headers` in place of any verdicts; leave `message` at its body.

    A byte order mark and an mbox line stay first. Our headers end as the first header does.
    As in Postfix, the body begins at a blank line, or at the first line that is no header.
    Past MAX_ODD_LINES a blank line is added, so that no forgery in the rest can pass for a header.
    """
    piece = _read_piece(message)
    if piece.startswith(BOM_UTF8):
        yield BOM_UTF8
        piece = piece.removeprefix(BOM_UTF8) or _read_piece(message)
    if _MBOX_LINE.match(piece):
        yield piece
        piece = _read_piece(message)
    # A stray continuation line would become part of our last header if it came after it.
    while piece.startswith(_FOLD) and piece.endswith(b"\n"):
        yield piece
        piece = _read_piece(message)

    end = "\r\n" if piece.endswith(b"\r\n") else "\n"
    yield "".join(f"{name}: {value}{end}" for name, value in headers).encode("ascii")

    replaced = re.compile(replaced_by(prefix))
    blank_lines = (b"\n", b"\r\n", _line_end(piece))
    starts_line = True  # nothing has been written since the last LF
    forged = in_body = False
    for _ in range(MAX_ODD_LINES):
        if not piece or (starts_line and piece in blank_lines):
            yield piece
            return
        text = piece if starts_line else piece.lstrip(b"\r")
        # Where lines end in CR alone, two of them begin the body.
        in_body = not starts_line and (in_body or piece.startswith(b"\r\r"))
        if in_body:
            forged = False
        elif (starts_line or text != piece) and not text.startswith(_FOLD):
            name = _NAME.match(text)
            forged = bool(name and replaced.match(text))
            is_header = forged or (name and name[1]) or text.startswith((b"From ", b">From "))
            if starts_line and not is_header:
                message.seek(-len(piece), SEEK_CUR)
                if _may_pass_for_verdict(message, prefix):
                    yield end.encode()
                return
        if forged and starts_line:
            yield b""  # so that a flood of forgeries leaves the caller time for others
            piece = _read_after_dropped(message, piece)
            continue
        if kept := _line_end(piece) if forged else piece:
            yield kept
        starts_line = piece.endswith(b"\n")
        if starts_line and not forged:
            yield _read_ordinary_lines(message, prefix)
        piece = message.readline(_PIECE) if in_body and not starts_line else _read_piece(message)
    message.seek(-len(piece), SEEK_CUR)
    yield end.encode() * (1 if starts_line else 2)


def _read_piece(message: IO[bytes]) -> bytes:
    """Read to the end of the line, or up to a bare CR or the limit."""
    line = message.readline(_PIECE)
    found = _TO_BARE_CR.match(line) if b"\r" in line else None
    if found and found.end() < len(line):
        message.seek(found.end() - len(line), SEEK_CUR)
        return found[0]
    return line


def _read_ordinary_lines(message: IO[bytes], prefix: str) -> bytes:
    """Read the well-formed header lines that come next and can be no verdict, all at once."""
    ahead = message.read(_PIECE)
    lines = re.match(_ORDINARY_LINES % replaced_by(prefix), ahead)
    length = lines.end() if lines else 0
    message.seek(length - len(ahead), SEEK_CUR)
    return ahead[:length]


def _read_after_dropped(message: IO[bytes], piece: bytes) -> bytes:
    """Pass over the rest of a line and whatever ends it, and read the next piece."""
    while piece and not piece.endswith(b"\n"):
        piece = _read_piece(message)
        if piece.startswith(b"\r") and piece.strip(b"\r") != b"\n":
            message.seek(1 - len(piece), SEEK_CUR)
            break
    return _read_piece(message)


def _line_end(piece: bytes) -> bytes:
    return piece[len(piece.rstrip(b"\r\n")) :] if piece.endswith(b"\n") else b""


def _may_pass_for_verdict(message: IO[bytes], prefix: str) -> bool:
    """Whether a body with no blank line before it needs one.

    Dovecot and procmail read headers up to a blank line, whatever lies between.
    """
    ahead = message.read(_LOOK_AHEAD)
    message.seek(-len(ahead), SEEK_CUR)
    blank = _BLANK_LINE.search(ahead)
    if blank is None and len(ahead) == _LOOK_AHEAD:
        return True
    head = ahead[: blank.start()] if blank else ahead
    return re.search(rb"(?<![^\r\n])" + replaced_by(prefix), head) is not None
