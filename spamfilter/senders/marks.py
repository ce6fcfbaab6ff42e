"""Marks: counts of what the owner has done with a sender or a message.

They lie among the weights, under keys of their own, so they reach a running process, a rebuild and
a check by the same path as tokens. A mark counts a *clue*, such as an address, within one scope.
The store keeps hashes of correspondents that it cannot make again, so `digest` can never change.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from spamfilter.mail.domains import domain_of, registrable
from spamfilter.mail.reading import Reading
from spamfilter.senders import standing
from spamfilter.senders.standing import passed_domains, servers_of, standing_by
from spamfilter.tokens.tokenizer import FIELD_BITS, FIELD_MASK

SITE = ""  # the scope of marks that hold for everyone

_NUMBER = re.compile(r"\d++")
_FIRST_DOMAIN = re.compile(r"@([a-zA-Z0-9.-]++)")


class Mark(NamedTuple):
    """One kind of count. A row of weights has two columns, so marks share rows in pairs."""

    row: int
    column: int


# From the lists and from sent mail.
BLOCKED, ALLOWED = Mark(1, 0), Mark(1, 1)  # an address, or an @domain
OWN, WRITTEN_TO = Mark(2, 0), Mark(2, 1)  # an address; OWN may also be an @domain
SENT = Mark(3, 1)  # a Message-ID

# From lessons, about a stream. Corrections count for its source too.
KEPT = Mark(4, 1)  # learned as good mail
JUNKED, RESCUED = Mark(12, 0), Mark(12, 1)  # JUNKED's clue begins with the server that verified it
CORRECTED = Mark(5, 0)  # either of those, but about an address, which is quicker to look up

# From lessons that were taught outright, about one message.
MAYBE = {"ham": Mark(6, 1), "spam": Mark(6, 0)}  # its Message-ID and date, which are quick to find
TAUGHT = {"ham": Mark(7, 1), "spam": Mark(7, 0)}  # its identity

# From good mail, about a registrable domain.
SIGNED, UNSIGNED = Mark(9, 0), Mark(9, 1)  # mail from it, by its own signature
VERIFIED, ADDRESSED = Mark(10, 0), Mark(10, 1)  # verified mail from it, and personal mail to it
EXCUSED = Mark(11, 0)  # a route by which good mail comes that fails its checks, or may well do


def digest(clue: str) -> int:
    """Return 48 bits that stand for a clue."""
    return int.from_bytes(blake2b(clue.encode(errors="replace"), digest_size=6).digest())


def key(mark: Mark, scope: str, digested: int) -> int:
    """Return the key of a mark's row. Its field is the last, which no token has."""
    return digested << FIELD_BITS ^ _salts((mark,), (scope,))[0]


def keys(marks: tuple[Mark, ...], clue: str, scopes: tuple[str, ...]) -> list[int]:
    """Return the `key` of each of these marks in each scope."""
    shifted = digest(clue) << FIELD_BITS
    return [shifted ^ salt for salt in _salts(marks, scopes)]


def scope_of(user: str, in_own_model: bool = False) -> str:
    """Return the scope of marks that hold for one user alone."""
    return f"{'own' if in_own_model else 'shared'} {user}" if user else SITE


def is_mailing(reading: Reading) -> bool:
    """Whether it is bulk mail. Many a newsletter says so only in its text."""
    return reading.is_bulk or "nsubscribe" in reading.text


def source_of(reading: Reading) -> str:
    """Return what the headers show of which sender this is, among those who share an address."""
    sender = reading.senders[0]
    replies_to = domain_of(reading.reply_to or sender)  # the address may be new for each message
    return f"{sender} {replies_to} {reading.is_bulk} {reading.name}"


def stream_of(reading: Reading) -> str:
    """Return the mail for which a correction speaks: a mailing, or one subject but for its numbers.

    A payment service sends its receipts and its customers' scams under the very same headers.
    """
    if not is_mailing(reading):
        return f"{source_of(reading)}\n{_NUMBER.sub('', reading.subject)}"
    sender = reading.senders[0]
    is_shared = reading.is_list_post or domain_of(reading.reply_to or sender) != domain_of(sender)
    # Most newsletters change their name from one issue to another.
    return f"mailing {source_of(reading) if is_shared else sender}"


def hint_of(reading: Reading) -> str:
    """Return the clue for MAYBE."""
    return f"{reading.message_id} {reading.date}"


def routes_of(reading: Reading, server: str | None) -> list[str]:
    """Return the clues for EXCUSED: the domain that relayed a message, and then what it claims.

    A lesson marks only the first, so a forger must come by the same relay if there was one.
    """
    sender = "".join(reading.senders[:1])
    relays = [f"@{domain}" for domain in passed_domains(server, reading, "dkim", "spf")[:1]]
    # A web site's form sends in its visitors' names, and only the envelope stays the same.
    envelopes = [domain for _, method, _, domain in reading.checks if method == "spf" and domain]
    foreign = [domain for domain in envelopes if registrable(domain) != domain_of(sender)]
    return [*relays, reading.list_id or (foreign[0] if foreign else sender)]


def narrowed(route: str, reading: Reading) -> str:
    """Return the clue for EXCUSED that holds for one list or From domain alone."""
    return f"{route} {reading.list_id or sorted(map(domain_of, reading.senders))}"


def marks_of_lesson(reading: Reading, label: str, correction: bool) -> Iterator[tuple[Mark, str]]:
    """Yield what a lesson tells of its sender, as marks with their clues.

    This depends on the lesson alone, and not on which server is believed at the time. So the same
    marks can be taken away again, whatever has been set or learned meanwhile.
    """
    if len(reading.senders) != 1:
        return
    if label == "ham":
        yield from _marks_of_good_mail(reading)
    if not correction:
        return
    yield CORRECTED, reading.senders[0]
    clues = source_of(reading), stream_of(reading)
    if label == "ham":
        yield from ((RESCUED, clue) for clue in clues)
        return
    for server in servers_of(reading):
        found = standing_by(server, reading)
        if found.name == "verified":
            yield from ((JUNKED, f"{server} {clue}") for clue in clues)
        elif found is not standing.UNCHECKED:
            break  # a header beneath may be forged in the name of another of our servers


def _marks_of_good_mail(reading: Reading) -> Iterator[tuple[Mark, str]]:
    yield KEPT, stream_of(reading)
    is_personal = not (reading.is_list_post or reading.is_bulk)
    if is_personal and (addressed := _FIRST_DOMAIN.search(reading.recipients)):
        yield ADDRESSED, domain_of(addressed[1].lower())
    domain = domain_of(reading.senders[0])
    # The owner vouches for this message, so any server's word on it will do.
    for server in servers_of(reading) or [""]:
        found = standing_by(server, reading)
        if found is not standing.UNCHECKED:
            yield SIGNED if domain in passed_domains(server, reading, "dkim") else UNSIGNED, domain
        if found.name == "verified":
            yield VERIFIED, domain
        if found.name == "suspect" or reading.is_list_post:
            route = routes_of(reading, server)[0]
            yield EXCUSED, route
            yield EXCUSED, narrowed(route, reading)


@lru_cache(1 << 15)
def _salts(marks: tuple[Mark, ...], scopes: tuple[str, ...]) -> list[int]:
    digests = (digest(f"{mark.row} {scope}") for mark in marks for scope in scopes)
    return [each << FIELD_BITS | FIELD_MASK for each in digests]
