"""Training as users ask for them: each call is whole, and durable on return."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice

import orjson

from spamfilter.learning.calibrating import recalibrate
from spamfilter.learning.counting import apply, count, recount
from spamfilter.learning.lessons import Lesson, Source
from spamfilter.learning.limits import is_report
from spamfilter.learning.marking import lesson_marks
from spamfilter.learning.rebuild import rebuild
from spamfilter.mail.packing import unpack_reading
from spamfilter.models.calibration import MIN_LESSONS
from spamfilter.store.ledger import READINGS_AT_ONCE, Entry
from spamfilter.store.revision import Revision, revise
from spamfilter.store.store import Store
from spamfilter.system.progress import Progress, no_progress

# Up to this share of a model is learned on top of it. More is worth a rebuild.
TOP_UP_SHARE = 0.1


def teach(store: Store, owner: str, lesson: Lesson, source: Source) -> Counter[str]:
    """Learn one lesson."""
    with revise(store, owner) as revision:
        tally = admit(store, revision, [lesson], source)
        entries = revision.ledger.find([lesson.identity])[lesson.identity]
        if pending := [entry for entry in entries if entry.weight is None]:
            tally = tally if tally["new"] else Counter(("new", pending[-1].label))
            count(store, revision, pending)
    return tally


def teach_many(
    store: Store,
    sources: Mapping[str, Source],
    lessons: Iterable[Lesson],
    workers: int = 1,
    progress: Progress = no_progress,
) -> Counter[str]:
    """Teach a stream of lessons to each owner's model, and return the last one's tally.

    If this is cut short, the next run finishes what it began.
    """
    lessons = iter(lessons)
    first = list(islice(lessons, 2))
    if len(first) == 1:
        return [teach(store, owner, first[0], source) for owner, source in sources.items()][-1]
    tally = enrol(store, sources, chain(first, lessons))
    for owner in sources if first else ():
        _count_pending(store, owner, workers, progress)
    return tally


def enrol(store: Store, sources: Mapping[str, Source], lessons: Iterable[Lesson]) -> Counter[str]:
    """Put lessons in each owner's ledger, to be counted by what follows."""
    tally: Counter[str] = Counter()
    lessons = iter(lessons)
    while group := list(islice(lessons, READINGS_AT_ONCE)):
        for owner, source in sources.items():
            with revise(store, owner) as revision:
                admitted = admit(store, revision, group, source)
        tally += admitted
    return tally


def _count_pending(store: Store, owner: str, workers: int, progress: Progress) -> None:
    """Count the pending lessons."""
    with revise(store, owner) as revision:
        counted = revision.model.spam + revision.model.ham
        if is_few := len(revision.ledger) - counted <= TOP_UP_SHARE * counted:
            count(store, revision, revision.ledger.pending())
    if not is_few:
        rebuild(store, owner, workers, progress)


MAX_REPLACED = 5  # earlier labels that a lesson remembers, for undoing it
_REMEMBERED: tuple[str, ...] = (
    "id",
    "label",
    "author",
    "teacher",
    "taught_at",
    "inferred",
    "correction",
)
_REMEMBERED += ("bounded", "forged", "cap")


def admit(
    store: Store, revision: Revision, lessons: Sequence[Lesson], source: Source
) -> Counter[str]:
    """Put lessons in the ledger, and return how many were "new", "moved" and "known".

    New lessons are left pending, for `count` or a rebuild. A move is counted at once, so that
    the lesson it replaces never goes missing. The labels of both kinds are tallied too.
    """
    stored = revision.ledger.find([lesson.identity for lesson in lessons])
    rivals = {identity: _rival(entries, source) for identity, entries in stored.items()}
    tally: Counter[str] = Counter()
    arrivals: dict[bytes, Lesson] = {}
    confirmed: dict[int, Entry] = {}
    for lesson in lessons:
        old = rivals.get(lesson.identity)
        earlier: Lesson | Entry | None = arrivals.get(lesson.identity, old)
        is_outranked = old and source.inferred and not old.inferred
        # Mail that many users merely keep counts once, as it is no sign that they agree.
        is_repeat = source.inferred and not earlier and lesson.label in _labels(stored, lesson)
        if (earlier and earlier.label == lesson.label) or is_outranked or is_repeat:
            tally["known"] += 1
            if old and earlier is old and old.inferred and not source.inferred:
                confirmed[old.id] = old
            continue
        tally["moved" if earlier else "new"] += 1
        tally[lesson.label] += 1
        arrivals[lesson.identity] = lesson

    def entry_of(number: int, lesson: Lesson) -> Entry:
        # A message that one run lists under both labels is a muddle, not a correction.
        old = rivals.get(lesson.identity)
        corrects = bool(old and old.weight is not None and old.label != lesson.label)
        what = revision.owner, number, lesson.identity, lesson.label
        how = source.author, source.teacher, int(time.time()), source.inferred
        entry = Entry(*what, *how, source.correction or corrects, source.bounded, _record(old))
        # A report weighs nothing until the model, or other users, have backed it.
        return entry._replace(forged=lesson.forged, cap=0 if is_report(entry) else None)

    _confirm(revision, [old for old in confirmed.values() if old.identity not in arrivals], source)
    replaced = {old for identity in arrivals if (old := rivals.get(identity))}
    if not (source.author or source.inferred):  # the site has the last word over all its teachers
        given = ((e, new.label) for new in arrivals.values() for e in stored.get(new.identity, ()))
        replaced.update(
            entry for entry, label in given if not entry.bounded and entry.label != label
        )
    remove(revision, sorted(replaced))
    entries = list(map(entry_of, revision.next_ids(len(arrivals)), arrivals.values()))
    entries = revision.ledger.add(entries, [lesson.reading for lesson in arrivals.values()])
    count(store, revision, [entry for entry in entries if entry.replaced])
    return tally


def take_back(store: Store, revision: Revision, entries: Sequence[Entry]) -> None:
    """Remove lessons, and bring back those that they replaced."""
    ledger, moves = revision.ledger, [entry for entry in entries if entry.replaced]
    packed, restored = ledger.readings(moves), []
    remove(revision, entries)
    for move, data in zip(moves, packed, strict=True):
        earlier = _earlier(move)
        others = ledger.find([move.identity]).get(move.identity, [])
        if earlier and all(other.author != earlier.author for other in others):
            restored += ledger.add([earlier], [data], revision.next_ids(1))
    count(store, revision, restored)


def remove(revision: Revision, entries: Sequence[Entry]) -> None:
    """Take lessons out of the ledger, and exactly what they added out of the counts."""
    if entries:
        apply(revision, recount(entries, revision.ledger.readings), sign=-1)
        revision.ledger.remove(entries)
        if len(entries) > 1 or min(revision.model.spam, revision.model.ham) < MIN_LESSONS:
            recalibrate(revision)


def strike_out(revision: Revision, author: str) -> int:
    """Remove an author from what other lessons keep of those that they replaced."""
    changed = []
    for entry in revision.ledger.entries():
        records = _records(entry)
        if len(kept := [each for each in records if each["author"] != author]) < len(records):
            changed.append(entry._replace(replaced=orjson.dumps(kept).decode() if kept else None))
    revision.ledger.rewrite(changed)
    return len(changed)


def _rival(entries: Sequence[Entry], source: Source) -> Entry | None:
    """Return the lesson that a new one of the same message would replace.

    That is the author's own. The site and its listed teachers also replace each other's.
    """
    own = (entry for entry in entries if entry.author == source.author)
    trusted = (
        e for e in entries if not (e.bounded or source.bounded or (e.author and source.author))
    )
    return next(own, None) or next(trusted, None)


def _labels(stored: dict[bytes, list[Entry]], lesson: Lesson) -> set[str]:
    return {entry.label for entry in stored.get(lesson.identity, ())}


def _confirm(revision: Revision, inferred: Sequence[Entry], source: Source) -> None:
    """Make inferred lessons outright ones."""
    outright = [
        e._replace(
            inferred=False, teacher=source.teacher, correction=e.correction or source.correction
        )
        for e in inferred
    ]
    revision.ledger.rewrite(outright)
    if counted := [
        pair for pair in zip(inferred, outright, strict=True) if pair[0].weight is not None
    ]:
        old, new = zip(*counted, strict=True)
        readings = list(map(unpack_reading, revision.ledger.readings(old)))
        revision.add(lesson_marks(old, readings), sign=-1)
        revision.add(lesson_marks(new, readings))


def _record(old: Entry | None) -> str | None:
    """Return what a lesson keeps of the one that it replaces, and of those before that."""
    if old is None:
        return None
    facts = {name: getattr(old, name) for name in _REMEMBERED}
    return orjson.dumps([facts, *_records(old)][:MAX_REPLACED]).decode()


def _records(entry: Entry) -> list[dict[str, object]]:
    try:
        return [
            {name: each[name] for name in _REMEMBERED}
            for each in orjson.loads(entry.replaced or "[]")
        ]
    except (ValueError, TypeError, KeyError):
        return []


def _earlier(move: Entry) -> Entry | None:
    if not (records := _records(move)):
        return None
    rest = orjson.dumps(records[1:]).decode() if records[1:] else None
    earlier = move._replace(**records[0], replaced=rest, weight=None, score=None)  # type: ignore[arg-type]
    return earlier if earlier.is_sound else None
