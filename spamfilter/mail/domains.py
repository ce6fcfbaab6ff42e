"""The part of a host name that someone has registered, by the Public Suffix List."""

from contextlib import suppress
from functools import cache, lru_cache

from publicsuffixlist import PSLFILE, PublicSuffixList


@lru_cache(1 << 13)
def registrable(host: str) -> str:
    """Return `example.co.uk` for `mail.example.co.uk`. The host must be in lower case.

    An IP address, a public suffix and anything that is no host name come back as they are.
    """
    host = host.rstrip(".")
    top = host.rpartition(".")[2]
    if host.count(".") < 2 or not top[:1].isalpha():
        return host
    suffixes = _suffixes(top, "xn--" in host)
    return suffixes.privatesuffix(host, keep_case=True) or host


@lru_cache(512)
def _suffixes(top: str, in_punycode: bool) -> PublicSuffixList:
    """Return the rules of one top-level domain. Parsing them all would slow every start."""
    if top.startswith("xn--"):
        with suppress(UnicodeError):
            top = top[:63].encode().decode("idna")
    ending = f".{top}\n".encode(errors="replace")
    before_each = _whole_list().split(ending)[:-1]
    rules = [text.rpartition(b"\n")[2] + ending for text in before_each]
    return PublicSuffixList(rules, accept_encoded_idn=in_punycode)


@cache
def _whole_list() -> bytes:
    with open(PSLFILE, "rb") as file:
        return file.read()
