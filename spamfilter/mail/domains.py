"""The part of a host name that someone has registered, by the Public Suffix List.

Parsing the whole list would slow every start. So the library is given only the rules that end as
the host does, which are found by searching the list's text.
"""

from contextlib import suppress
from functools import cache, lru_cache

from publicsuffixlist import PSLFILE, PublicSuffixList


@lru_cache(1 << 13)
def registrable(host: str) -> str:
    """Return `example.co.uk` for `mail.example.co.uk`. The host must be in lower case.

    An IP address, a public suffix and anything that is no host name come back as they are.
    """
    host = host.rstrip(".")
    labels = host.split(".")
    if len(labels) < 3 or not labels[-1][:1].isalpha():
        return host
    second, top = map(_as_listed, labels[-2:])
    wildcard, others = _rules_under(top)
    rules = wildcard + _lines_ending(others, b"%s.%s\n" % (second, top))
    return _parsed(rules, "xn--" in host).privatesuffix(host, keep_case=True) or host


def _as_listed(label: str) -> bytes:
    """The list spells international labels in UTF-8."""
    encoded = label[:63].encode(errors="replace")
    if encoded.startswith(b"xn--"):
        with suppress(UnicodeError):
            return encoded[4:].decode("punycode").encode()
    return encoded


@lru_cache(512)
def _rules_under(top: bytes) -> tuple[bytes, bytes]:
    """Return a top-level domain's rule for any second label, if it has one, and all its rules."""
    rules = _lines_ending(_whole_list(), b".%s\n" % top)
    wildcard = b"*.%s\n" % top
    return (wildcard if wildcard in rules else b""), rules


def _lines_ending(text: bytes, ending: bytes) -> bytes:
    starts = [before.rpartition(b"\n")[2] for before in text.split(ending)[:-1]]
    return ending.join([*starts, b""])


@lru_cache(512)
def _parsed(rules: bytes, in_punycode: bool) -> PublicSuffixList:
    return PublicSuffixList(rules, accept_encoded_idn=in_punycode)


@cache
def _whole_list() -> bytes:
    with open(PSLFILE, "rb") as file:
        return file.read()
