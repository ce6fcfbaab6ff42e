"""Which text of a reading goes into which field, and what separates its words."""

import re
import string
from collections.abc import Callable
from typing import NamedTuple

from spamfilter.mail.excerpts import whole_words
from spamfilter.mail.reading import Reading
from spamfilter.tokens.folding import fold

# Raise this with any change to the tokens. Stores then rebuild their counts from their ledgers.
TOKENIZER_VERSION = 2

GAP, LETTER, MARK, ALONE = range(4)


def _kinds(gaps: str = "", marks: str = "") -> bytes:
    """Return a table from each byte of UTF-8 to its kind. A run of one kind is a word."""
    kinds = bytearray([GAP] * 33 + [LETTER] * 223)
    for chars, kind in ((gaps + "\x7f", GAP), (marks, MARK)):
        for char in chars:
            kinds[ord(char)] = kind
    # Symbols, emoji, and Chinese, Japanese and Korean: pairs of these need no dictionary.
    for lead in (0xC2, *range(0xE2, 0xF5)):
        kinds[lead] = ALONE
    return bytes(kinds)


_PROSE = _kinds(marks=string.punctuation)
_WHOLE = _kinds()
_ADDRESS = _kinds(gaps='<>"@')
_PIECES = _kinds(gaps=string.punctuation)

WORD_BYTES = 32  # a longer word counts as its beginning
OPENING_CHARS = 250  # count twice: a message says what it wants at its start

_SITE = re.compile(r"//(\[[\w:.]*+\]|[^ /?#:]*\w)")  # with no port, and no full stop after it
_SHAPED = {name: name[:2].encode() for name in ("message-id", "date", "from", "to", "content-type")}
_SENDERS = {"from", "sender", "reply-to"}
_RECIPIENTS = {"to", "cc", "bcc"}
_SPECIAL = {"received", "subject", *_SENDERS, *_RECIPIENTS, *_SHAPED}
_SHAPES = bytes.maketrans(
    (string.ascii_letters + string.digits + " ").encode() + bytes(range(128, 256)),
    b"a" * 26 + b"x" * 26 + b"9" * 10 + b"_" + b"u" * 128,
)


class Notes:
    """A reading's headers, sorted by what they tell, and the disguises met so far."""

    def __init__(self, headers: list[tuple[str, str]]) -> None:
        self.subjects: list[str] = []
        self.senders: list[str] = []
        self.recipients: list[str] = []
        self.received: list[str] = []
        self.others: list[str] = []
        self.shapes: list[bytes] = []
        self.disguises: set[str] = set()
        for name, value in headers:
            if name not in _SPECIAL:
                self.others.append(value)
            elif name == "received":
                # Dates are cut off, as they would only teach when each class was collected.
                self.received.append(value.rpartition(";")[0] or value)
            elif name == "subject":
                self.subjects.append(value)
            else:
                if name in _SHAPED:
                    self.shapes.append(_SHAPED[name] + value[:30].encode().translate(_SHAPES))
                if name in _SENDERS:
                    self.senders.append(value)
                elif name in _RECIPIENTS:
                    self.recipients.append(value)
                else:
                    self.others.append(value.rpartition(":")[2][2:] if name == "date" else value)


class Field(NamedTuple):
    """A kind of evidence. The same word counts apart in each."""

    name: str
    kinds: bytes
    text: Callable[[Reading, Notes], str]
    pairs: str | None = None  # the field that counts its adjacent words
    is_literal: bool = False  # look-alikes stay, lest a forged host borrow the real one's name


def _body(reading: Reading, notes: Notes) -> str:
    return f"{' '.join(notes.subjects)} {reading.text}"


def _opening(reading: Reading, notes: Notes) -> str:
    return whole_words(_body(reading, notes), OPENING_CHARS)


def _sites(reading: Reading, _: Notes) -> str:
    hosts = _SITE.findall(reading.links)
    # A long word counts as its beginning, but it is a host's end that says whose it is.
    hosts += [host[-WORD_BYTES - 1 :].partition(".")[2] for host in hosts if len(host) > WORD_BYTES]
    return " ".join(hosts)


def _other_headers(reading: Reading, notes: Notes) -> str:
    return " ".join(notes.others + [name for name, _ in reading.headers])


# A field's place is part of its tokens' keys, so a new one goes at the end.
FIELDS = (
    Field("body", _PROSE, _body, pairs="pairs"),
    Field("subject", _PROSE, lambda _, notes: " ".join(notes.subjects), pairs="subject"),
    Field("from", _ADDRESS, lambda _, notes: " ".join(notes.senders)),
    Field("link", _PIECES, lambda reading, _: reading.links, is_literal=True),
    Field("site", _WHOLE, _sites, is_literal=True),
    Field("attachment", _PIECES, lambda reading, _: reading.attachments),
    Field("to", _WHOLE, lambda _, notes: " ".join(notes.recipients)),
    Field("received", _WHOLE, lambda _, notes: " ".join(notes.received), pairs="received"),
    Field("header", _ADDRESS, _other_headers),
    Field("shape", _WHOLE, lambda _, notes: b" ".join(notes.shapes).decode()),
    Field("markup", _WHOLE, lambda reading, _: reading.markup),
    Field("mime", _WHOLE, lambda reading, _: reading.structure),
    Field("hidden", _PROSE, lambda reading, _: reading.hidden),
    Field("unshown", _PROSE, lambda reading, _: reading.unshown),
    Field("opening", _PROSE, _opening),
    Field("pairs", _PROSE, lambda *_: ""),  # the body fills it
    Field("disguise", _WHOLE, lambda _, notes: " ".join(sorted(notes.disguises))),
)
# The textbook models count single words in the fields up to here: what a person reads or clicks.
TEXTBOOK_FIELDS = 6
_EXTRACTORS = [(field.text, field.is_literal) for field in FIELDS]


def field_texts(reading: Reading) -> list[bytes]:
    """Return the text of each of FIELDS, as UTF-8."""
    notes = Notes(reading.headers)
    return [
        text.encode()
        if (text := extract(reading, notes)).isascii()
        else fold(text, notes.disguises, is_literal).encode()
        for extract, is_literal in _EXTRACTORS
    ]
