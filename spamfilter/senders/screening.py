"""Applying the rules to a batch. Most senders have no marks, and one look-up finds the rest."""

from collections.abc import Sequence
from functools import lru_cache

from spamfilter.mail.domains import registrable
from spamfilter.mail.reading import Reading
from spamfilter.senders import marks, standing
from spamfilter.senders.marks import keys
from spamfilter.senders.rules import (
    GTUBE,
    MAX_REPLIED,
    NOTHING,
    Case,
    LookUp,
    Owner,
    Ruling,
    claimed_by,
    domain_entries,
)
from spamfilter.senders.standing import Standing, believed_server, standing_by

_GTUBE = GTUBE.encode()


def rule_on(
    raws: Sequence[bytes],
    readings: Sequence[Reading],
    verdicts: Sequence[str | None],
    owner: Owner,
    look_up: LookUp,
) -> list[Ruling]:
    """Rule on each message, given the model's verdict. With None, lessons decide nothing."""
    screened = []
    wanted = []
    for reading, verdict in zip(readings, verdicts, strict=True):
        found = standing_by(believed_server(reading, owner.servers), reading)
        about_sender = _sender_keys(reading, found, owner.scopes)
        about_message = keys((marks.MAYBE["ham"],), marks.hint_of(reading), owner.scopes)
        screened.append((reading, verdict, found, about_sender, about_message))
        wanted += about_sender
        wanted += about_message
    marked = look_up(wanted)

    rulings = []
    for raw, (reading, verdict, found, about_sender, about_message) in zip(
        raws, screened, strict=True
    ):
        if _is_test(raw, reading):
            rulings.append(Ruling(found, "gtube", "spam"))
        elif (
            found is standing.FAILS_DMARC
            or not marked.keys().isdisjoint(about_sender)
            or any(_is_disputed(verdict, marked[key]) for key in about_message if key in marked)
        ):
            rows = {key: marked.get(key, NOTHING) for key in about_sender + about_message}
            rulings.append(Case(raw, reading, found, owner, rows, look_up).ruling(verdict))
        else:
            rulings.append(Ruling(found))
    return rulings


def _is_disputed(verdict: str | None, row: Sequence[int]) -> bool:
    """Whether a message may have been taught with another label than the model gives it."""
    return any(row[mark.column] for label, mark in marks.MAYBE.items() if label != verdict)


def _is_test(raw: bytes, reading: Reading) -> bool:
    # Finding one byte is far quicker than finding a string, and most of a message has no star.
    star = raw.find(b"*")
    in_raw = star >= 0 and raw.find(_GTUBE, max(0, star - len(GTUBE))) >= 0
    return in_raw or GTUBE in reading.text


def _sender_keys(reading: Reading, found: Standing, scopes: tuple[str, ...]) -> list[int]:
    """Return the keys of which one at least is marked, if any mark bears on a message's sender."""
    wanted: list[int] = []
    for sender in claimed_by(reading):
        wanted += _address_keys(sender, scopes)
        wanted += _host_keys(sender.rpartition("@")[2], found, scopes)
    for message_id in reading.replied[-MAX_REPLIED:]:
        wanted += keys((marks.SENT,), message_id, scopes)
    return wanted


@lru_cache(1024)
def _address_keys(sender: str, scopes: tuple[str, ...]) -> Sequence[int]:
    return keys((marks.BLOCKED, marks.OWN, marks.CORRECTED), sender, scopes)


@lru_cache(1024)
def _host_keys(host: str, found: Standing, scopes: tuple[str, ...]) -> Sequence[int]:
    wanted: list[int] = []
    for entry in domain_entries(host):
        wanted += _entry_keys(entry, scopes)
    if found is standing.UNSIGNED:
        wanted += keys((marks.SIGNED,), registrable(host), scopes)
    return wanted


@lru_cache(1024)
def _entry_keys(entry: str, scopes: tuple[str, ...]) -> Sequence[int]:
    return keys((marks.BLOCKED,), entry, scopes)
