"""Which text of a reading goes into which field, and what separates its words."""

import re
import string
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from spamfilter.mail.reading import Reading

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

OPENING_CHARS = 250  # count twice: a message says what it wants at its start

_SITE = re.compile(r"//([^\s/?#]+)")
_UNDECODED = re.compile("[\xa1-\xff][\xa1-\xff]{5,}")  # a plain first character is found sooner
_SHAPED = {name: name[:2].encode() for name in ("message-id", "date", "from", "to", "content-type")}
_SHAPES = bytes.maketrans(
    (string.ascii_letters + string.digits + " ").encode() + bytes(range(128, 256)),
    b"a" * 26 + b"x" * 26 + b"9" * 10 + b"_" + b"u" * 128,
)


class Headers:
    """A reading's headers, sorted by what they tell."""

    def __init__(self, headers: list[tuple[str, str]]) -> None:
        self.subjects: list[str] = []
        self.senders: list[str] = []
        self.recipients: list[str] = []
        self.received: list[str] = []
        self.others: list[str] = []
        self.shapes: list[bytes] = []
        for name, value in headers:
            # Dates are cut off, as they would only teach when each class was collected.
            if name == "received":
                self.received.append(value.rpartition(";")[0] or value)
                continue
            if name in _SHAPED:
                self.shapes.append(_SHAPED[name] + value[:30].encode().translate(_SHAPES))
            if name in {"from", "sender", "reply-to"}:
                self.senders.append(value)
            elif name in {"to", "cc", "bcc"}:
                self.recipients.append(value)
            elif name == "subject":
                self.subjects.append(value)
            else:
                self.others.append(value.rpartition(":")[2][2:] if name == "date" else value)


class Field(NamedTuple):
    """A kind of evidence. The same word counts apart in each."""

    name: str
    kinds: bytes
    text: Callable[[Reading, Headers], str]
    pairs: str | None = None  # the field that counts its adjacent words


def _body(reading: Reading, headers: Headers) -> str:
    return f"{' '.join(headers.subjects)} {reading.text}"


def _other_headers(reading: Reading, headers: Headers) -> str:
    return " ".join(headers.others + [name for name, _ in reading.headers])


# A field's place is part of its tokens' keys, so a new one goes at the end.
FIELDS = (
    Field("body", _PROSE, _body, pairs="pairs"),
    Field("subject", _PROSE, lambda _, headers: " ".join(headers.subjects), pairs="subject"),
    Field("from", _ADDRESS, lambda _, headers: " ".join(headers.senders)),
    Field("link", _PIECES, lambda reading, _: reading.links),
    Field("site", _WHOLE, lambda reading, _: " ".join(_SITE.findall(reading.links))),
    Field("attachment", _PIECES, lambda reading, _: reading.attachments),
    Field("to", _WHOLE, lambda _, headers: " ".join(headers.recipients)),
    Field("received", _WHOLE, lambda _, headers: " ".join(headers.received), pairs="received"),
    Field("header", _ADDRESS, _other_headers),
    Field("shape", _WHOLE, lambda _, headers: b" ".join(headers.shapes).decode()),
    Field("markup", _WHOLE, lambda reading, _: reading.markup),
    Field("mime", _WHOLE, lambda reading, _: reading.structure),
    Field("hidden", _PROSE, lambda reading, _: reading.hidden),
    Field("unshown", _PROSE, lambda reading, _: reading.unshown),
    Field("opening", _PROSE, lambda reading, headers: _body(reading, headers)[:OPENING_CHARS]),
    Field("pairs", _PROSE, lambda *_: ""),  # the body fills it
)
# The textbook models count single words in the fields up to here: what a person reads or clicks.
TEXTBOOK_FIELDS = 6
_EXTRACTORS = [field.text for field in FIELDS]


def field_texts(reading: Reading) -> list[bytes]:
    """Return the text of each of FIELDS, as UTF-8."""
    headers = Headers(reading.headers)
    return [
        (text if (text := extract(reading, headers)).isascii() else _folded(text)).encode()
        for extract in _EXTRACTORS
    ]


def _folded(text: str) -> str:
    """Make the forms of a letter one. ASCII is left to the tokenizer, which is quicker at it."""
    # No language has such runs: they are bytes in an undeclared charset, read two at a time.
    text = _UNDECODED.sub(lambda run: f" {run[0].encode('latin-1').hex(' ', -2)} ", text)
    # A ligature can unfold to 18 characters, so the length is held too.
    return unicodedata.normalize("NFKC", text)[: 2 * len(text) + 20].lower()
