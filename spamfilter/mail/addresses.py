"""Addresses and Message-IDs in headers. A display name is never taken for an address."""

import re

# A name, quoted or not, and then the one address; or an address, and perhaps a comment.
_ADDRESS = r'([^\s<>()",;:@]++@[^\s<>()",;:@]++)'
_MAILBOX = re.compile(
    rf'(?:"(?:[^"\\]|\\.)*+"|\([^()]*+\)|[^"<>()])*+<\s*+{_ADDRESS}\s*+>(?:\s*+\([^()]*+\))?'
    rf"|{_ADDRESS}(?:\s*+\([^()]*+\))?"
)
_LISTED_FIRST = re.compile(r'[^"(<@]*+@[^"(<,]*+,')  # a bare address, with more to follow
_NAMES = re.compile(r'"(?:[^"\\]|\\.)*+"?|\([^()]*+\)')  # quoted, or in a comment
_MESSAGE_ID = re.compile(r"<([^\s<>]++)>")


def sole_address(value: str) -> str:
    """Return the address in a header that names exactly one, in its usual form, or else ""."""
    found = None if _LISTED_FIRST.match(value) else _MAILBOX.fullmatch(value.strip())
    return usual_form(found[1] or found[2]) if found else ""


def all_addresses(values: list[str]) -> set[str]:
    """Return the addresses in headers that may name many."""
    bare = _NAMES.sub(" ", ",".join(values))
    return set(filter(None, map(sole_address, re.split("[,;:]", bare))))


def usual_form(address: str) -> str:
    """Return an address or an `@domain` in lower case, with an international domain in ASCII."""
    local, at, domain = address.lower().rstrip(".").rpartition("@")
    if not domain.isascii():
        labels = domain[:253].split(".")
        domain = ".".join(
            each if each.isascii() else f"xn--{each.encode('punycode').decode()}" for each in labels
        )
    return f"{local}{at}{domain}"


def message_ids(value: str) -> list[str]:
    """Return the Message-IDs in a header."""
    return _MESSAGE_ID.findall(value)
