"""Which text of a reading goes into which field, and what separates its words."""

import re
from typing import NamedTuple

from spamfilter.mail.excerpts import whole_words
from spamfilter.mail.reading import Reading
from spamfilter.tokens.folding import fold
from spamfilter.tokens.signs import signs

# Raise this with any change to the tokens. Stores then rebuild their counts from their ledgers.
TOKENIZER_VERSION = 3

GAP, LETTER, MARK, ALONE = range(4)
_PUNCTUATION = "".join(char for char in map(chr, range(33, 127)) if not char.isalnum())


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


_PROSE = _kinds(marks=_PUNCTUATION)
_WHOLE = _kinds()
_ADDRESS = _kinds(gaps='<>"@')
_PIECES = _kinds(gaps=_PUNCTUATION)

WORD_BYTES = 32  # a longer word counts as its beginning
OPENING_CHARS = 250  # count twice: a message says what it wants at its start

_SITE = re.compile(r"//(\[[\w:.]*+\]|[^ /?#:]*\w)")  # with no port, and no full stop after it


class Field(NamedTuple):
    """A kind of evidence. The same word counts apart in each."""

    name: str
    kinds: bytes
    pairs: str | None = None  # the field that counts its adjacent words
    is_literal: bool = False  # look-alikes stay, lest a forged host borrow the real one's name


# A field's place is part of its tokens' keys, so a new one goes at the end.
FIELDS = (
    Field("body", _PROSE, pairs="pairs"),
    Field("subject", _PROSE, pairs="subject"),
    Field("from", _ADDRESS, is_literal=True),
    Field("link", _PIECES, is_literal=True),
    Field("site", _WHOLE, is_literal=True),
    Field("attachment", _PIECES),
    Field("name", _ADDRESS),
    Field("received", _WHOLE, pairs="received"),
    Field("header", _ADDRESS),
    Field("shape", _WHOLE),
    Field("markup", _WHOLE),
    Field("mime", _WHOLE),
    Field("hidden", _PROSE),
    Field("unshown", _PROSE),
    Field("opening", _PROSE),
    Field("pairs", _PROSE),
    Field("disguise", _WHOLE),
    Field("to", _WHOLE),
    Field("signer", _WHOLE),
    Field("sign", _WHOLE, is_literal=True),
)
# The textbook models count single words in the fields up to here: what a person reads or clicks.
TEXTBOOK_FIELDS = 7
FIELD_NAMES = [field.name for field in FIELDS]
_BODY, _OPENING, _DISGUISE = map(FIELD_NAMES.index, ("body", "opening", "disguise"))


def field_texts(reading: Reading) -> list[bytes]:
    """Return the text of each of FIELDS, as UTF-8."""
    zone = reading.date.rpartition(":")[2][2:]
    hosts = _SITE.findall(reading.links)
    signatures = str(len(reading.signers)) if reading.senders else ""  # none is evidence too
    texts = [
        f"{reading.subject} {reading.text}",
        reading.subject,
        " ".join([*reading.senders, reading.reply_to]),
        reading.links,
        _sites(hosts),
        reading.attachments,
        reading.name,
        reading.received,
        f"{reading.other_headers} {zone}",
        reading.shapes,
        reading.markup,
        reading.structure,
        reading.hidden,
        reading.unshown,
        "",  # opening, which is cut from the folded body
        "",  # pairs, which the body fills
        "",  # disguise, which folding finds
        reading.recipients,
        " ".join([*reading.signers, signatures]),
        signs(reading, hosts),
    ]
    if not all(map(str.isascii, texts)):
        disguises: set[str] = set()
        for place, text in enumerate(texts):
            if not text.isascii():
                texts[place] = fold(text, disguises, FIELDS[place].is_literal)
        texts[_DISGUISE] = " ".join(sorted(disguises))
    texts[_OPENING] = whole_words(texts[_BODY], OPENING_CHARS)
    return list(map(str.encode, texts))


def _sites(hosts: list[str]) -> str:
    # A long word counts as its beginning, but it is a host's end that says whose it is.
    ends = [host[-WORD_BYTES - 1 :].partition(".")[2] for host in hosts if len(host) > WORD_BYTES]
    return " ".join(hosts + ends)
