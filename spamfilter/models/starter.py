"""The starter model: weights from public mail, which lie under every store's own.

Its file is an array of 64-bit numbers. The first stands for the tokenizer that made it. Each of the
rest is a token's key above 10 bits of weight, in order of key.
"""

import mmap
import os

import numpy as np

from spamfilter.errors import SettingsError
from spamfilter.models.counts import HAM, SPAM, Counts, Rows
from spamfilter.tokens.fields import TOKENIZER_VERSION
from spamfilter.tokens.tokenizer import Integers

BUNDLED = os.path.join(os.path.dirname(__file__), "starter.bin")

_VALUE_BITS = 10
_ZERO = 1 << _VALUE_BITS - 1  # above this a weight is for spam, and below it for ham
_GRAIN = 20  # thousandths of a message
_WEIGHTS = (np.arange(2 * _ZERO, dtype=np.int32) - _ZERO) * _GRAIN
_ROWS = np.empty((2 * _ZERO, 2), np.int32)  # for each value of those bits
_ROWS[:, SPAM], _ROWS[:, HAM] = np.maximum(_WEIGHTS, 0), np.maximum(-_WEIGHTS, 0)


class Starter:
    """A starter's file, of which only the pages that are wanted get read."""

    def __init__(self, path: str = BUNDLED) -> None:
        try:
            with open(path, "rb") as file:
                numbers = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), "<i8")
        except (OSError, ValueError) as error:
            raise SettingsError(f"cannot read the starter model {path}: {error}") from None
        if numbers[0] >> 32 != TOKENIZER_VERSION:
            raise SettingsError(f"{path} is no starter model for this release", "build it again")
        self.fingerprint, self._records = int(numbers[0]) & 0xFFFFFFFF, numbers[1:]

    def get(self, keys: Integers) -> Rows:
        """Return the row for each key."""
        records = self._records.take(self._records.searchsorted(keys << _VALUE_BITS), mode="clip")
        return _rows(np.where(records >> _VALUE_BITS == keys, records, _ZERO))

    def counts(self) -> Counts:
        """Return the whole table."""
        return Counts(self._records >> _VALUE_BITS, _rows(self._records))


def pack(keys: Integers, weights: Integers, fingerprint: int) -> bytes:
    """Return a starter's file. A weight above zero is for spam, and one below for ham."""
    values = np.rint(weights / _GRAIN).clip(-_ZERO, _ZERO - 1).astype(np.int64)
    records = (keys << _VALUE_BITS | values + _ZERO).compress(values != 0)
    return np.append(TOKENIZER_VERSION << 32 | fingerprint, records).astype("<i8").tobytes()


def _rows(records: Integers) -> Rows:
    return _ROWS.take(records & 2 * _ZERO - 1, axis=0)
