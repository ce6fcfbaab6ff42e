"""Marks: keys for a sender or a whole message, counted among the weights as tokens are.

So they reach a running process, a rebuild and a check by the same path. The store keeps hashes of
correspondents that it cannot make again, so the recipe of a key can never change.
"""

from _blake2 import blake2b  # hashlib gives this very function, but first loads OpenSSL
from enum import IntEnum
from functools import lru_cache

from spamfilter.tokens.tokenizer import FIELD_BITS, FIELD_MASK

SITE = ""  # the scope of marks that hold for everyone


class Mark(IntEnum):
    """What a mark's two counts are."""

    LISTED = 1  # an address or a domain: blocked, allowed
    CONTACT = 2  # an address: the owner sends from it, the owner has written to it
    SENT = 3  # a Message-ID: none, the owner sent it
    SEEN = 4  # an address: its spam lessons, its ham lessons
    CORRECTED = 5  # an address: its messages that were junked, and rescued
    HINT = 6  # a Message-ID and a date, which are quick to find: as TAUGHT, but for any such mail
    TAUGHT = 7  # an identity: taught outright as spam, as ham


def digest(text: str) -> int:
    """Return 48 bits that stand for a text."""
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=6).digest())


@lru_cache(1 << 15)
def salt(mark: Mark, scope: str) -> int:
    """Return what sets one kind of mark apart, within one scope."""
    return digest(f"{mark.value} {scope}")


def key(mark: Mark, scope: str, digested: int) -> int:
    """Return a mark's key. Its field is the last, which no token has."""
    return (digested ^ salt(mark, scope)) << FIELD_BITS | FIELD_MASK


def scope_of(user: str, in_own_model: bool = False) -> str:
    """Return the scope of marks that hold for one user alone."""
    return f"{'own' if in_own_model else 'shared'} {user}" if user else SITE
