"""The part of a host name that someone has registered, by the Public Suffix List.

The list comes from a library. Its parser would slow every start, so the lines are used as they are.
"""

from contextlib import suppress
from functools import cache, lru_cache

from publicsuffixlist import PSLFILE

MAX_LABELS = 10  # more than any rule has, with the label before it


@lru_cache(1 << 13)
def registrable(host: str) -> str:
    """Return `example.co.uk` for `mail.example.co.uk`. The host must be in lower case.

    An IP address, a public suffix and anything that is no host name come back as they are.
    """
    host = host.rstrip(".")
    labels = host.split(".")
    if len(labels) < 3 or not labels[-1][:1].isalpha() or "" in labels:
        return host
    rules, size = _rules(), 2
    parent = _as_listed(labels[-1])
    for depth, label in enumerate(labels[-2:-MAX_LABELS:-1], 2):
        suffix = b"%s.%s" % (_as_listed(label), parent)
        if b"!" + suffix in rules:
            size = depth
        elif suffix in rules or b"*." + parent in rules or b"*." + suffix in rules:
            size = depth + 1
        parent = suffix
    return ".".join(labels[-size:])


def domain_of(address: str) -> str:
    """Return the registrable part of an address's domain."""
    return registrable(address.rpartition("@")[2])


def _as_listed(label: str) -> bytes:
    """The list spells international labels in UTF-8."""
    encoded = label[:63].encode(errors="replace")
    if encoded.startswith(b"xn--"):
        with suppress(UnicodeError):
            return encoded[4:].decode("punycode").encode()
    return encoded


@cache
def _rules() -> set[bytes]:
    with open(PSLFILE, "rb") as file:
        return set(file.read().split(b"\n"))
