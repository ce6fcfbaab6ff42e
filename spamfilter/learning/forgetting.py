"""Forgetting and undoing as users ask for them. What goes is erased from the database's files."""

from collections import Counter
from collections.abc import Sequence

from spamfilter.learning import senders
from spamfilter.learning.history import selected
from spamfilter.learning.lessons import remove, strike_out, take_back
from spamfilter.learning.revising import revise
from spamfilter.learning.roles import Role
from spamfilter.results import Selection, Undone
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.store.reader import SHARED
from spamfilter.store.senders import known_senders
from spamfilter.store.store import Store
from spamfilter.store.transfer import remove_rows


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
