"""Addresses and Message-IDs in headers. A display name is never taken for an address.

Headers are parsed before their encoded words are decoded, which would let an encoded name pass
for an address. Broken syntax is read as a mail client would show it.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice

from spamfilter.mail.headers import first_and_last

MAX_SENDERS = 8
MAX_RECIPIENTS = 500
MAX_ADDRESS_CHARS = 320  # RFC 5321 allows 64 and 255, either side of the @
MAX_INTERNATIONAL_CHARS = 64  # of a domain that is not ASCII: encoding it takes quadratic time
MAX_INTERNATIONAL = 50  # addresses that are not ASCII, in one message's recipients

_PLAIN = r"[\w.+=/-]{1,64}+@[\w-]{1,63}+(?:\.[\w-]{1,63}+){0,3}+"
_USUAL = re.compile(rf'(?:"([^"\\]*+)" *+|([^"<>()@]*+))<({_PLAIN})>|({_PLAIN})', re.ASCII)
_NAME = re.compile(
    r"(?:"
    r'"(?:[^"\\]++|\\.)*+"'  # a quoted string
    r"|=\?[^?]*+\?[bqBQ]\?[^?]*+\?="  # an encoded word
    r")@?"  # either of which may be a local part instead
    r"|\((?:[^()]++|\([^()]*+\))*+\)"  # a comment
    r"|\\."
)
_SPECIALS = re.compile(r'[\x00- <>()",;:\\]')
_MESSAGE_ID = re.compile(r"<([^\s<>]++)>")


def parse_from(value: str, *more: str) -> tuple[str, list[str]]:
    """Return the undecoded display name in a From header, and its addresses in their usual form.

    `more` are the message's further From headers, whose addresses count too.
    """
    if not more and (usual := _USUAL.fullmatch(value)):
        quoted, unquoted, bracketed, bare = usual.groups("")
        return quoted or unquoted.strip(), [(bracketed or bare).lower()]
    written = [address for each in (value, *more) for address in _written_addresses(each)]
    written = first_and_last(written, MAX_SENDERS // 2)
    # With an invisible character it is two addresses, so a block holds and no favour does.
    shown = ["".join(filter(str.isprintable, address)) for address in written]
    return _display_name(value), _usual_forms(written + shown)[:MAX_SENDERS]


def all_addresses(values: Iterable[str]) -> list[str]:
    """Return the addresses in headers that may name many, such as To and Cc."""
    found: list[str] = []
    for value in values:
        usual = _USUAL.fullmatch(value)
        found += (
            [usual[3] or usual[4]] if usual else islice(_written_addresses(value), MAX_RECIPIENTS)
        )
        if len(found) >= MAX_RECIPIENTS:
            break
    international = [address for address in found if not address.isascii()]
    plain = [address for address in found if address.isascii()]
    return _usual_forms(plain[:MAX_RECIPIENTS] + international[:MAX_INTERNATIONAL])


def usual_form(address: str) -> str:
    """Return an address or an `@domain` in lower case, with an international domain in ASCII.

    The store keeps hashes of these, so the form cannot change.
    """
    address = address.rstrip(".")
    if address.isascii():
        return address.lower()
    local, at, domain = "".join(map(_lower, address)).rpartition("@")
    if len(domain) <= MAX_INTERNATIONAL_CHARS:
        domain = ".".join(map(_ascii_label, domain.split(".")))
    return f"{local}{at}{domain}"


def message_ids(value: str) -> list[str]:
    """Return the Message-IDs in a header."""
    return _MESSAGE_ID.findall(value)


def _written_addresses(value: str) -> Iterator[str]:
    bare = _NAME.sub(_without_name, value)
    if "@" not in bare and "<" not in bare and "=?" not in value:
        # Stray quotes or brackets enclose the address: `Sad :( <a@example.org> :)`.
        bare = "".join(value.partition("<")[1:])
    for mailbox in bare.replace(";", ",").split(","):
        if "@" not in mailbox:
            continue
        # Whatever stands before an angle bracket is a name, even if it has an @.
        _, bracket, rest = mailbox.partition("<")
        joined = "@".join(side.strip(" \t") for side in (rest if bracket else mailbox).split("@"))
        for word in _SPECIALS.split(joined):
            local, at, domain = word.rpartition("@")
            if at and (local or bracket) and domain.strip("."):  # `<@a.example>` names a domain
                yield word[-MAX_ADDRESS_CHARS:]


def _without_name(name: re.Match[str]) -> str:
    is_local_part = name[0].endswith("@")
    return _SPECIALS.sub("", name[0]) if is_local_part else " "


def _display_name(value: str) -> str:
    if "<" in value:
        name = value.rpartition("<")[0]
    elif "@" in value:
        name = value.partition("(")[2].rpartition(")")[0]  # the old style: a@example.org (Ann)
    else:
        name = value
    return name.strip(' \t"')


def _usual_forms(written: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(usual_form, written)))


def _lower(letter: str) -> str:
    """Lower a true capital. The Kelvin sign only looks like one, and must not become a k."""
    lower = letter.lower()
    return lower if lower.upper() == letter else letter


def _ascii_label(label: str) -> str:
    # Not the `idna` codec: it follows IDNA 2003, which turns ß into ss and the Kelvin sign into k.
    if label.isascii():
        return label
    return "xn--" + unicodedata.normalize("NFC", label).encode("punycode").decode()
