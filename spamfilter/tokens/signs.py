"""Signs: tokens that say how a message's parts agree.

Words cannot tell a receipt from its imitation. What marks the real one is that its name, its text,
its links and its signature all belong to one domain. That holds in any language, and for a sender
who was never seen before.
"""

import re
import unicodedata
from functools import lru_cache

from spamfilter.mail.checks import signers_of
from spamfilter.mail.domains import domain_of, registrable
from spamfilter.mail.reading import Reading

# A message with a sender has exactly one of these.
AGREEMENTS = COHERENT, PARTLY_COHERENT, INCOHERENT, NO_SIGNING_OWNER, UNSIGNED, LIST_POST = (
    "coherent",
    "partly-coherent",
    "incoherent",
    "no-signing-owner",
    "unsigned",
    "list-post",
)

SHORT = 3  # a name of so few letters would be found by chance inside other words

# These sign for anyone who has an account, so their names say nothing of the sender.
_OPEN_TO_ALL = frozenset(
    b"""gmail googlemail gappssmtp outlook hotmail live msn onmicrosoft yahoo ymail aol icloud me
    gmx web mail yandex proton protonmail zoho qq 163 126""".split()
)
_NOT_LETTERS = bytes(range(256)).translate(None, bytes(c for c in range(128) if chr(c).isalnum()))
_WORD = re.compile(rb"[a-z0-9]+")


def signs(reading: Reading, hosts: list[str]) -> str:
    """Return a message's signs, between spaces. `hosts` are those of its links."""
    if not reading.senders:
        return ""
    domain = domain_of(reading.senders[0])
    # Where no server has checked the signatures, they are taken at their word.
    signed_by = signers_of(reading.checks, domain) if reading.checks else reading.signers
    signers = set(map(registrable, signed_by))
    linked = set(map(str.lower, hosts))
    found = [
        LIST_POST if reading.is_list_post else _agreement(reading, domain, signers, linked),
        "own-signature" if domain in signers else "no-own-signature",
        "own-name" if _is_in_name(domain, reading.name) else "no-own-name",
        "own-link" if _hosts_in(domain, linked) else "no-own-link",
    ]
    if reading.reply_to and domain_of(reading.reply_to) != domain:
        found.append("replies-elsewhere")
    return " ".join(found)


def is_coherent(reading: Reading) -> bool:
    """Whether a message is signed by a domain that its display name or its text names."""
    return signs(reading, []).startswith(COHERENT)


def _agreement(reading: Reading, domain: str, signers: set[str], linked: set[str]) -> str:
    """Say how well a message agrees with those who signed it. Spammers sign their mail too."""
    name = reading.name
    if any(_is_in_name(each, name) or _is_in_text(each, reading) for each in signers):
        return COHERENT
    if not signers and reading.checks:
        return UNSIGNED
    # A throwaway domain links only to itself. A name in another script cannot be compared.
    for signer in signers:
        if (own := _hosts_in(signer, linked)) and (own < len(linked) or not _letters(name)):
            return PARTLY_COHERENT
    # Small senders leave the signing to their mail service, or do without.
    is_named, is_linked = _is_in_name(domain, name), _hosts_in(domain, linked) > 0
    if (is_named and is_linked) or ((is_named or is_linked) and _is_in_text(domain, reading)):
        return PARTLY_COHERENT
    return INCOHERENT if any(map(_owner, signers)) else NO_SIGNING_OWNER


def _hosts_in(domain: str, hosts: set[str]) -> int:
    """Count the hosts that belong to a domain. Most plainly do not, which saves looking them up."""
    return len([host for host in hosts if domain in host and registrable(host) == domain])


@lru_cache(1024)
def _is_in_name(domain: str, name: str) -> bool:
    """Whether a display name holds a domain's owner, or a long word or the initials of it."""
    if not (owner := _owner(domain)):
        return False
    words = _WORD.findall(unicodedata.normalize("NFKD", name).encode("ascii", "ignore").lower())
    if owner in (words if len(owner) <= SHORT else b"".join(words)):
        return True
    initials = bytes(word[0] for word in words)
    return owner in initials or any(len(word) > SHORT and word in owner for word in words)


def _is_in_text(domain: str, reading: Reading) -> bool:
    """Whether the text names a domain's owner, other than in an address or a link."""
    if len(owner := _owner(domain)) <= SHORT:
        return False
    text = f"{reading.subject} {reading.text}"
    mentions = _letters(text).count(owner)
    return mentions > 0 and mentions > text.lower().count(domain)


@lru_cache(1024)
def _owner(domain: str) -> bytes:
    """Return `example` for `example.co.uk`, or nothing if that is no name of a sender's own."""
    owner = _letters(domain.partition(".")[0])
    return b"" if len(owner) < 2 or owner in _OPEN_TO_ALL else owner


def _letters(text: str) -> bytes:
    """Return a text's Latin letters and digits alone, in lower case and without accents."""
    return unicodedata.normalize("NFKD", text).encode().translate(None, _NOT_LETTERS).lower()
