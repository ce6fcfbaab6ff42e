"""Which text of a reading goes into which field, and what separates its words."""

import re
import string
import unicodedata
from typing import NamedTuple

from spamfilter.mail.reading import Reading

# Raise this with any change to the tokens. Stores then rebuild their counts from their ledgers.
TOKENIZER_VERSION = 1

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


class Field(NamedTuple):
    """A kind of evidence. The same word counts apart in each."""

    name: str
    kinds: bytes
    pairs: str | None = None  # the field that counts its adjacent words


FIELDS = (
    Field("body", _PROSE, pairs="pairs"),
    Field("subject", _PROSE, pairs="subject"),
    Field("from", _ADDRESS),
    Field("link", _PIECES),
    Field("site", _WHOLE),
    Field("attachment", _PIECES),
    Field("to", _WHOLE),
    Field("received", _WHOLE, pairs="received"),
    Field("header", _ADDRESS),
    Field("shape", _WHOLE),
    Field("markup", _WHOLE),
    Field("mime", _WHOLE),
    Field("hidden", _PROSE),
    Field("unshown", _PROSE),
    Field("opening", _PROSE),
    Field("pairs", _PROSE),
)
# The textbook models count single words in the fields up to here: what a person reads or clicks.
TEXTBOOK_FIELDS = 6

OPENING_CHARS = 250  # count twice: a message says what it wants at its start

_SENDER, _RECIPIENT, _RECEIVED, _SUBJECT, _OTHER = range(5)
_GROUPS = {
    **dict.fromkeys(("from", "sender", "reply-to"), _SENDER),
    **dict.fromkeys(("to", "cc", "bcc"), _RECIPIENT),
    "received": _RECEIVED,
    "subject": _SUBJECT,
}
_SHAPED = frozenset(("message-id", "date", "from", "to", "content-type"))
_SHAPES = bytes.maketrans(
    (string.ascii_letters + string.digits + " ").encode() + bytes(range(128, 256)),
    b"a" * 26 + b"x" * 26 + b"9" * 10 + b"_" + b"u" * 128,
)
_SITE = re.compile(r"//([^\s/?#]+)")
_UNDECODED = re.compile("[\xa1-\xff]{6,}")


def field_texts(reading: Reading) -> list[bytes]:
    """Return the text of each of FIELDS, as UTF-8."""
    groups: tuple[list[str], ...] = ([], [], [], [], [])
    names = []
    shapes = []
    for name, value in reading.headers:
        names.append(name)
        # Dates are cut off, as they would only teach when each class was collected.
        if name == "received":
            value = value.rpartition(";")[0] or value
        elif name in _SHAPED:
            shapes.append(name[:2].encode() + value[:30].encode().translate(_SHAPES))
            if name == "date":
                value = value.rpartition(":")[2][2:]
        groups[_GROUPS.get(name, _OTHER)].append(value)
    sender, recipients, received, subject, others = map(" ".join, groups)
    body = f"{subject} {reading.text}"
    texts = (
        body,
        subject,
        sender,
        reading.links,
        " ".join(_SITE.findall(reading.links)),
        reading.attachments,
        recipients,
        received,
        f"{others} {' '.join(names)}",
        b" ".join(shapes).decode(),
        reading.markup,
        reading.structure,
        reading.hidden,
        reading.unshown,
        body[:OPENING_CHARS],
        "",
    )
    return [(text if text.isascii() else _folded(text)).encode() for text in texts]


def _folded(text: str) -> str:
    """Make the forms of a letter one. ASCII is left to the tokenizer, which is quicker at it."""
    # No language has such runs: they are bytes in an undeclared charset, read two at a time.
    text = _UNDECODED.sub(lambda run: f" {run[0].encode('latin-1').hex(' ', -2)} ", text)
    # A ligature can unfold to 18 characters, so the length is held too.
    return unicodedata.normalize("NFKC", text)[: 2 * len(text) + 20].lower()
