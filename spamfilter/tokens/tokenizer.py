"""Readings become tokens: words and pairs of words, by field.

A whole batch is split and hashed in a few array operations, with no Python object per word.
A token's key is a 48-bit hash above 5 bits of field. Its tag adds the message's place in the
batch below that. So one sort finds each message's distinct tokens, and puts them in the order in
which the tables of counts lie.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamfilter.mail.reading import Reading
from spamfilter.tokens import fields
from spamfilter.tokens.fields import ALONE, FIELD_NAMES, FIELDS, GAP, LETTER, field_texts

Integers = NDArray[np.int64]

WORD_BYTES = fields.WORD_BYTES
FIELD_BITS = 5
FIELD_MASK = (1 << FIELD_BITS) - 1
KEY_BITS = 53
KEY_MASK = (1 << KEY_BITS) - 1
MESSAGE_BITS = 8  # a tag's last byte
MAX_BATCH = 1 << MESSAGE_BITS

_KINDS = [field.kinds for field in FIELDS]
# A field's number, under noise that scatters one word's keys across the tables.
_SALTS = np.arange(len(FIELDS)) * 0x9E3779B97F4A1 & KEY_MASK & ~FIELD_MASK | np.arange(len(FIELDS))
_PAIR_SALTS = _SALTS[[FIELD_NAMES.index(field.pairs or field.name) for field in FIELDS]]
_MESSAGES = np.arange(MAX_BATCH)
# For each field of each message in a batch: the part of a tag that says so, and if pairs count.
_PLACES, _PAIR_PLACES = (
    (salts << MESSAGE_BITS | _MESSAGES[:, None]).ravel() for salts in (_SALTS, _PAIR_SALTS)
)
_HAS_PAIRS = np.tile([bool(field.pairs) for field in FIELDS], MAX_BATCH)
# By a tag's last bits, its cell in a grid of messages by fields.
_CELLS = (_MESSAGES << FIELD_BITS | np.arange(FIELD_MASK + 1)[:, None]).ravel()
_FIRST_BYTES = (np.tri(WORD_BYTES + 1, WORD_BYTES, -1, np.uint8) * 255).view(np.uint64)  # masks
_CHAR_BYTES = np.array([2] * 0xE0 + [3] * 0x10 + [4] * 0x10)  # by a character's first byte
_ALONE_AS_LETTER = bytes([ALONE]), bytes([LETTER])
_PAD = b" " * WORD_BYTES
_MIX = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F], np.uint64
)
_HALF = np.array(32, np.uint64)
_SPARE = np.array(64 - KEY_BITS - MESSAGE_BITS, np.uint64)
_HASH_ALONE = np.array(-1 << FIELD_BITS + MESSAGE_BITS)

# Freeing one large block raises glibc's threshold for giving memory back (see mallopt(3)).
# Otherwise each batch's arrays are faulted in afresh, which adds a quarter to the time.
np.empty(30 << 20, np.uint8)


class Tokens(NamedTuple):
    """The tokens of a batch of messages, in order and with repeats."""

    firsts: Integers  # the first word of each message
    words: Integers  # tags
    spellings: NDArray[np.bytes_]  # one for each word
    pairs: Integers  # tags
    pair_starts: Integers  # the first word of each pair


def tokenize(readings: Sequence[Reading]) -> Tokens:
    """Split up to MAX_BATCH readings into tokens."""
    texts = [text for reading in readings for text in field_texts(reading)]
    joined = b" ".join([b"", *texts, _PAD]).lower()
    kinds = b"\0".join([b"", *map(bytes.translate, texts, _KINDS * len(readings)), b""])
    starts, lengths = _find_words(joined, kinds)
    letters = _cut_out(joined, starts, lengths)
    hashes = _hashes(letters)

    sizes = np.fromiter(map(len, [b"", *texts]), np.int64) + 1  # each with the space after it
    bounds = starts.searchsorted(sizes.cumsum())
    text_of_word = np.arange(len(texts)).repeat(bounds[1:] - bounds[:-1])

    begins_pair = _HAS_PAIRS.take(text_of_word[1:])
    begins_pair &= text_of_word[1:] == text_of_word[:-1]
    pair_starts = begins_pair.nonzero()[0]
    pair_hashes = hashes.take(pair_starts) * _MIX[1] + hashes[1:].take(pair_starts)
    return Tokens(
        bounds[: -1 : len(FIELDS)],
        _tags(hashes, _PLACES.take(text_of_word)),
        letters.view(f"S{WORD_BYTES}").ravel(),
        _tags(pair_hashes, _PAIR_PLACES.take(text_of_word.take(pair_starts))),
        pair_starts,
    )


def key_of(word: str, field: int) -> int:
    """Return the key of one word, in lower case, in the field of this number."""
    letters = np.array([word], f"S{WORD_BYTES}").view(np.uint64)
    return int(keys_of(_tags(_hashes(letters[None]), _PLACES[field]))[0])


def keys_of(tags: Integers) -> Integers:
    """Return each token's key, which is the same in any message."""
    return tags >> MESSAGE_BITS


def messages_of(tags: Integers) -> NDArray[np.uint8]:
    """Return the place of each token's message in its batch."""
    return tags.astype(np.uint8)


def cells_of(tags: Integers) -> Integers:
    """Return each token's cell in a grid of messages by fields."""
    return _CELLS.take(tags & len(_CELLS) - 1)


def spell_words(keys: Integers, spellings: NDArray[np.bytes_]) -> list[str]:
    """Return words as people read them: `offer` in the body, `subject:offer` elsewhere."""
    prefixes = ["" if name in ("body", "pairs") else f"{name}:" for name in FIELD_NAMES]
    return [
        prefixes[field] + spelling.decode(errors="backslashreplace")
        for field, spelling in zip((keys & FIELD_MASK).tolist(), spellings.tolist(), strict=True)
    ]


def spell_pairs(tokens: Tokens) -> list[str]:
    """Return each pair as its two words with a space between."""
    words = tokens.spellings.tolist()
    joined = [b" ".join(words[first : first + 2]) for first in tokens.pair_starts.tolist()]
    return spell_words(keys_of(tokens.pairs), np.array(joined, np.bytes_))


def _find_words(text: bytes, byte_kinds: bytes) -> tuple[Integers, Integers]:
    """Return the start and length of each run of one kind, and of each character that is ALONE."""
    kinds = np.frombuffer(byte_kinds.replace(*_ALONE_AS_LETTER), np.uint8)
    edges = kinds[1:] != kinds[:-1]
    if ALONE in byte_kinds:
        leads = (np.frombuffer(byte_kinds, np.uint8) == ALONE).nonzero()[0] - 1
        edges[leads] = True
        edges[leads + _CHAR_BYTES.take(np.frombuffer(text, np.uint8)[1:].take(leads))] = True
    cuts = edges.nonzero()[0]
    cuts += 1
    words = (kinds.take(cuts) != GAP).nonzero()[0]
    starts = cuts.take(words)
    return starts, cuts[1:].take(words) - starts


def _cut_out(text: bytes, starts: Integers, lengths: Integers) -> NDArray[np.uint64]:
    """Return each word as four 64-bit numbers, which are both its spelling and its hash's input."""
    windows = np.ndarray(len(text) - WORD_BYTES, f"V{WORD_BYTES}", text, strides=(1,))
    letters = windows[starts].view(np.uint64).reshape(-1, 4)
    letters &= _FIRST_BYTES.take(lengths, axis=0, mode="clip")
    return letters


def _hashes(letters: NDArray[np.uint64]) -> NDArray[np.uint64]:
    folded = letters >> _HALF
    folded ^= letters
    hashes = folded @ _MIX
    hashes ^= hashes >> _HALF
    hashes *= _MIX[0]
    return hashes


def _tags(hashes: NDArray[np.uint64], places: Integers) -> Integers:
    tags: Integers = (hashes >> _SPARE).view(np.int64)
    tags &= _HASH_ALONE
    tags ^= places
    return tags
