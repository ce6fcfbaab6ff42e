"""The lessons as people look through them, and take them back. What goes is erased."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from operator import attrgetter

from spamfilter.errors import NotAllowedError, UnreadableError
from spamfilter.learning import senders
from spamfilter.learning.lessons import Lesson, check_label
from spamfilter.learning.roles import Role, user_named
from spamfilter.learning.teaching import remove, strike_out, take_back, teach
from spamfilter.learning.updating import despite_damage
from spamfilter.learning.upgrade import upgrade
from spamfilter.mail.identity import identity
from spamfilter.mail.packing import intact
from spamfilter.mail.reading import read_message
from spamfilter.models.calibration import Scale
from spamfilter.models.tuning import UNIT
from spamfilter.results import PastLesson, Selection, Undone
from spamfilter.settings import Settings
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.store.reader import SHARED
from spamfilter.store.revision import Revision
from spamfilter.store.senders import known_senders
from spamfilter.store.store import Store
from spamfilter.store.transfer import remove_rows
from spamfilter.store.verdicts import erase_verdicts


class History:
    """The lessons that a role may see."""

    def __init__(self, store: Store, settings: Settings, role: Role) -> None:
        self._store, self._settings, self._role = store, settings, role

    def find(self, selection: Selection, limit: int = 0) -> Iterator[PastLesson]:
        """Yield the newest `limit` lessons that match, or all for 0, with the newest last."""
        self._store.require()
        owner = self._role.owner
        scale = self._store.cache.totals((SHARED, owner)).scale
        with self._store.reading() as moment:
            yield from past_lessons(Ledger(moment, owner), scale, self._visible(selection), limit)

    def undo(self, selection: Selection, *, erase: bool = True) -> list[Undone]:
        """Take lessons back, and bring back those that they replaced unless these are selected too.

        Erasing their text rewrites the whole store, so it may be left to a later `erase`.
        """
        self._store.require()
        undone = _undo(self._store, self._role.owner, self._visible(selection))
        if erase:
            self.erase()
        return undone

    def erase(self) -> None:
        """Leave no trace in the store's files of the lessons that have been undone."""
        if self._store.format():
            self._store.erase()

    def relabel(self, lesson_id: int, label: str, teacher: str = "api") -> bool:
        """Give one of this author's lessons a new label. Return whether there is such a lesson."""
        check_label(label)
        store, role = self._store, self._role
        with store.reading() as transaction:
            ledger = Ledger(transaction, role.owner)
            entries = ledger.entries(Selection(role.author, (lesson_id, lesson_id)))
            found = ledger.with_readings(entries)
            lessons = [Lesson(entry.identity, label, data) for entry, data in found if data]
        for lesson in lessons:
            upgrade(store, if_among=role.layers)
            teach(store, role.sources(teacher, inferred=False, correction=True), lesson)
        return bool(lessons)

    def _visible(self, selection: Selection) -> Selection:
        """Narrow a choice of lessons. In the shared model, a user may see only their own."""
        user = self._role.user
        author = selection.author and user_named(self._store, self._settings, selection.author)
        if user and author not in (None, user):
            raise NotAllowedError(f"{user} may not see another's lessons", "leave out --user")
        return selection._replace(author=user or author)


def past_lessons(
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
    found: Iterable[Entry]
    if selection.doubtful:
        astray = ledger.on_the_wrong_side(selection, scale.middle)
        found = (entry for entry in astray if scale.contradicts(entry.label, entry.score))
    else:
        found = ledger.entries(selection)[::-1]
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


def forget(store: Store, role: Role, raws: Iterable[bytes]) -> int:
    """Remove these messages' lessons and verdicts, where a role may. Return how many had a lesson.

    The site removes them from every model, so that no personal copy stays behind.
    """
    identities, message_ids = [], []
    for raw in raws:
        identities.append(identity(raw))
        with suppress(UnreadableError):
            message_ids.append(read_message(raw).message_id)
    if not store.format():
        return 0
    upgrade(store)
    authors = {role.author, ""} if role.is_trusted else {role.author}

    def removable(ledger: Ledger) -> list[Entry]:
        found = chain.from_iterable(ledger.find(identities).values())
        return [entry for entry in found if role.user is None or entry.author in authors]

    def remove_them(revision: Revision) -> list[Entry]:
        if entries := removable(revision.ledger):
            remove(revision, entries)
            revision.erase()
        return entries

    with store.writing() as transaction:
        erase_verdicts(transaction, role.user, message_ids)
    with store.reading() as transaction:
        owners = (SHARED, role.user) if role.user else sorted(transaction.reader.versions())
        holders = [owner for owner in owners if removable(Ledger(transaction, owner))]
    gone = {e.identity for owner in holders for e in despite_damage(store, owner, remove_them)}
    store.erase()
    return len(gone)


def _undo(store: Store, owner: str, selection: Selection) -> list[Undone]:
    def take_them_back(revision: Revision) -> tuple[list[Entry], Container[bytes]]:
        scale, undone = store.cache.totals((SHARED, owner)).scale, []
        entries = selected(revision.ledger, scale, selection)
        while entries:
            take_back(revision, entries)
            revision.erase()
            undone += entries
            moved = {entry.identity for entry in entries if entry.replaced}
            again = selected(revision.ledger, scale, selection) if moved else ()
            entries = [entry for entry in again if entry.identity in moved]
        return undone, revision.ledger.find([entry.identity for entry in undone if entry.replaced])

    upgrade(store)
    undone, still_known = despite_damage(store, owner, take_them_back)
    # A user who shares has given each lesson twice: to their own model, and to the shared one.
    for author in {entry.author for entry in undone if owner or entry.bounded}:
        copies = [entry for entry in undone if entry.author == author]
        despite_damage(store, SHARED if owner else author, partial(_undo_copies, copies))
    return [Undone(entry.id, entry.identity in still_known) for entry in undone]


def forget_user(store: Store, user: str) -> int:
    """Remove all that has a user as its owner or its author. Return how many lessons went."""

    def remove_them(revision: Revision) -> int:
        given: set[bytes] = set()
        while entries := revision.ledger.entries(Selection(author=user)):
            take_back(revision, entries)
            given.update(entry.identity for entry in entries)
        known = list(known_senders(revision.transaction, user))
        senders.change(revision, known, [])
        if strike_out(revision, user) or given or known:
            revision.erase()
        own = Ledger(revision.transaction, user).entries(checked=False)
        remove_rows(revision.transaction, user)
        return len(given.union(entry.identity for entry in own))

    if not store.format():
        return 0
    upgrade(store)
    lessons = despite_damage(store, SHARED, remove_them)
    store.erase()
    return lessons


def _undo_copies(undone: Sequence[Entry], revision: Revision) -> None:
    """Take back the lessons that repeat, in this model, those that were undone in another."""
    key = attrgetter("identity", "label", "author")
    wanted = Counter(map(key, undone))
    while True:
        found = revision.ledger.find([entry.identity for entry in undone]).values()
        if not (entries := [entry for entry in chain.from_iterable(found) if wanted[key(entry)]]):
            return
        take_back(revision, entries)
        revision.erase()
        wanted -= Counter(map(key, entries))
