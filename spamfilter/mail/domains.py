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
    under_top = _rules_under(top)
    rules = under_top.get(b"*", b"") + under_top.get(second, b"")
    return _parsed(rules, "xn--" in host).privatesuffix(host, keep_case=True) or host


def _as_listed(label: str) -> bytes:
    """The list spells international labels in UTF-8."""
    encoded = label[:63].encode(errors="replace")
    if encoded.startswith(b"xn--"):
        with suppress(UnicodeError):
            return encoded[4:].decode("punycode").encode()
    return encoded


@lru_cache(512)
def _rules_under(top: bytes) -> dict[bytes, bytes]:
    """Return the lines of a top-level domain's rules, by their second label from the right."""
    ending = b".%s\n" % top
    rules: dict[bytes, bytes] = {}
    for before in _whole_list().split(ending)[:-1]:
        start = before.rpartition(b"\n")[2]
        second = start.rpartition(b".")[2].lstrip(b"!")
        rules[second] = rules.get(second, b"") + start + ending
    return rules


@lru_cache(512)
def _parsed(rules: bytes, in_punycode: bool) -> PublicSuffixList:
    return PublicSuffixList(rules, accept_encoded_idn=in_punycode)


@cache
def _whole_list() -> bytes:
    with open(PSLFILE, "rb") as file:
        return file.read()
