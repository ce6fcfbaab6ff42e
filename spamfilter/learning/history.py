"""The lessons as people look through them, and take them back. What goes is erased."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from spamfilter.learning import senders
from spamfilter.learning.roles import Role
from spamfilter.learning.teaching import remove, strike_out, take_back
from spamfilter.mail.packing import intact
from spamfilter.models.adaptive import UNIT
from spamfilter.models.calibration import Scale
from spamfilter.results import PastLesson, Selection, Undone
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.store.reader import SHARED
from spamfilter.store.revision import revise
from spamfilter.store.senders import known_senders
from spamfilter.store.store import Store
from spamfilter.store.transfer import remove_rows


def history(
    ledger: Ledger, scale: Scale, selection: Selection, limit: int = 0
) -> Iterator[PastLesson]:
    """Yield the newest `limit` lessons, or all for 0, with the newest last."""
    for entry, data in ledger.with_readings(selected(ledger, scale, selection, limit)):
        yield PastLesson(
            entry.id,
            entry.taught_at,
            entry.label,
            entry.teacher,
            entry.author,
            entry.inferred,
            entry.correction,
            None if entry.weight is None else entry.weight / UNIT,
            None if entry.score is None else scale.log_odds(entry.score),
            *_sender_and_subject(data),
        )


def selected(ledger: Ledger, scale: Scale, selection: Selection, limit: int = 0) -> list[Entry]:
    """Return the newest `limit` lessons that match, or all for 0, oldest first."""
    if selection.search is None and not selection.doubtful:
        return ledger.entries(selection, limit)
    found: Iterable[Entry] = ledger.entries(selection)[::-1]
    if selection.doubtful:
        found = [entry for entry in found if scale.contradicts(entry.label, entry.score)]
    if selection.search is not None:
        wanted = " ".join(selection.search.casefold().split())
        found = (
            entry
            for entry, data in ledger.with_readings(list(found))
            if any(wanted in (text or "").casefold() for text in _sender_and_subject(data))
        )
    return list(islice(found, limit or None))[::-1]


def _sender_and_subject(data: bytes | None) -> tuple[str | None, str | None]:
    if not (reading := intact(data)):
        return None, None
    name, addresses = reading.name, ", ".join(reading.senders)
    return f"{name} <{addresses}>" if name and addresses else name or addresses, reading.subject


def forget(store: Store, role: Role, identities: Sequence[bytes]) -> int:
    """Remove the lessons of these messages that a role may remove. Return how many had one."""
    if not store.format():
        return 0
    authors = {role.author, ""} if role.is_trusted else {role.author}
    gone: set[bytes] = set()
    owners = list(dict.fromkeys((SHARED, role.author)))
    for owner in owners:
        with revise(store, owner) as revision:
            found = (entry for each in revision.ledger.find(identities).values() for entry in each)
            if entries := [e for e in found if role.user is None or e.author in authors]:
                remove(revision, entries)
                revision.erase()
        gone.update(entry.identity for entry in entries)
        # A user who shares has the same lesson in a model of their own.
        owners += {entry.author for entry in entries if entry.bounded}.difference(owners)
    store.erase()
    return len(gone)


def undo(store: Store, owner: str, selection: Selection) -> list[Undone]:
    """Remove lessons, and bring back those that they replaced unless these are selected too."""
    undone: list[Entry] = []
    with revise(store, owner) as revision:
        scale = store.cache.totals((SHARED, owner)).scale
        entries = selected(revision.ledger, scale, selection)
        while entries:
            take_back(store, revision, entries)
            revision.erase()
            undone += entries
            moved = {entry.identity for entry in entries if entry.replaced}
            again = selected(revision.ledger, scale, selection) if moved else ()
            entries = [entry for entry in again if entry.identity in moved]
        left = revision.ledger.find([entry.identity for entry in undone if entry.replaced])
    # A user who shares has given each lesson twice: to their own model, and to the shared one.
    for author in {entry.author for entry in undone if owner or entry.bounded}:
        twins = Counter((e.identity, e.label) for e in undone if e.author == author)
        _undo_twins(store, SHARED if owner else author, author, twins)
    store.erase()
    return [Undone(e.id, e.identity in left) for e in undone]


def forget_user(store: Store, user: str) -> int:
    """Remove all that is a user's, even lessons given to the shared model. Return their number."""
    if not store.format():
        return 0
    with revise(store, SHARED) as revision:
        given: set[bytes] = set()
        while entries := revision.ledger.entries(Selection(author=user)):
            take_back(store, revision, entries)
            given.update(entry.identity for entry in entries)
        known = list(known_senders(revision.transaction, user))
        senders.change(revision, known, [])
        if strike_out(revision, user) or given or known:
            revision.erase()
        own = Ledger(revision.transaction, user).entries(checked=False)
        remove_rows(revision.transaction, user)
    store.erase()
    return len(given.union(entry.identity for entry in own))


def _undo_twins(store: Store, owner: str, author: str, twins: Counter[tuple[bytes, str]]) -> None:
    with revise(store, owner) as revision:
        while True:
            found = revision.ledger.find([identity for identity, _ in twins]).values()
            mine = (entry for each in found for entry in each if entry.author == author)
            if not (entries := [entry for entry in mine if twins[entry.identity, entry.label]]):
                return
            take_back(store, revision, entries)
            revision.erase()
            twins -= Counter((entry.identity, entry.label) for entry in entries)
