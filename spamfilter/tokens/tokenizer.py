"""Readings become tokens: words and pairs of words, by field.

A whole batch is split and hashed in a few array operations, with no Python object per word.
A token's key is a 48-bit hash above 5 bits of field. Its tag adds the message's place in the
batch above that, so that one sort finds each message's distinct tokens.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamfilter.mail.reading import Reading
from spamfilter.tokens import fields
from spamfilter.tokens.fields import ALONE, FIELDS, GAP, LETTER, field_texts

Integers = NDArray[np.int64]

WORD_BYTES = fields.WORD_BYTES
FIELD_BITS = 5
FIELD_MASK = (1 << FIELD_BITS) - 1
KEY_BITS = 53
KEY_MASK = (1 << KEY_BITS) - 1
MAX_BATCH = 512

_KINDS = [field.kinds for field in FIELDS]
_NAMES = [field.name for field in FIELDS]
# A field's number, under noise that scatters one word's keys across the tables.
_SALTS = np.arange(len(FIELDS)) * 0x9E3779B97F4A1 & KEY_MASK & ~FIELD_MASK | np.arange(len(FIELDS))
# For each field of each message in a batch: the part of a tag that says so, and if pairs count.
_PLACES = (np.arange(MAX_BATCH)[:, None] << KEY_BITS | _SALTS).ravel()
_HAS_PAIRS = np.array([bool(field.pairs) for field in FIELDS] * MAX_BATCH)
# Turns the place of a word into that of the pair which it begins.
_TO_PAIRS = _SALTS ^ _SALTS[[_NAMES.index(field.pairs or field.name) for field in FIELDS]]
_FIRST_BYTES = (np.tri(WORD_BYTES + 1, WORD_BYTES, -1, np.uint8) * 255).view(np.uint64)  # masks
_CHAR_BYTES = np.array([2] * 0xE0 + [3] * 0x10 + [4] * 0x10)  # by a character's first byte
_ALONE_AS_LETTER = bytes([ALONE]), bytes([LETTER])
_PAD = b" " * WORD_BYTES
_MIX = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F], np.uint64
)
_HALF = np.array(32, np.uint64)
_SPARE = np.array(64 - KEY_BITS, np.uint64)

# Freeing one large block raises glibc's threshold for giving memory back (see mallopt(3)).
# Otherwise each batch's arrays are faulted in afresh, which adds a quarter to the time.
np.empty(30 << 20, np.uint8)


class Tokens(NamedTuple):
    """The tokens of a batch of messages, in order and with repeats."""

    messages: int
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

    bounds = starts.searchsorted(list(accumulate([len(text) + 1 for text in texts], initial=0)))
    words_by_text = bounds[1:] - bounds[:-1]
    places = _PLACES[: len(texts)].repeat(words_by_text)
    has_pairs = _HAS_PAIRS[: len(texts)].repeat(words_by_text)

    pair_starts = ((places[1:] == places[:-1]) & has_pairs[1:]).nonzero()[0]
    pair_hashes = (hashes[:-1] * _MIX[1] + hashes[1:]).take(pair_starts)
    pair_places = places.take(pair_starts)
    pair_places ^= _TO_PAIRS.take(pair_places & FIELD_MASK)
    words, pairs = _tags(hashes, places), _tags(pair_hashes, pair_places)
    return Tokens(len(readings), words, letters.view(f"S{WORD_BYTES}").ravel(), pairs, pair_starts)


def cells_of(tags: Integers) -> Integers:
    """Return each token's cell in a grid of messages by fields."""
    return tags >> KEY_BITS << FIELD_BITS | tags & FIELD_MASK


def spell_words(tags: Integers, spellings: NDArray[np.bytes_]) -> list[str]:
    """Return words as people read them: `offer` in the body, `subject:offer` elsewhere."""
    prefixes = ["" if name in ("body", "pairs") else f"{name}:" for name in _NAMES]
    return [
        prefixes[field] + spelling.decode(errors="backslashreplace")
        for field, spelling in zip((tags & FIELD_MASK).tolist(), spellings.tolist(), strict=True)
    ]


def spell_pairs(tokens: Tokens) -> list[str]:
    """Return each pair as its two words with a space between."""
    words = tokens.spellings.tolist()
    joined = [b" ".join(words[first : first + 2]) for first in tokens.pair_starts.tolist()]
    return spell_words(tokens.pairs, np.array(joined, np.bytes_))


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
    tags &= ~FIELD_MASK
    tags ^= places
    return tags
