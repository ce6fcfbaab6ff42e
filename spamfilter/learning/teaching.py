"""Teaching, and taking lessons back. Each call is whole, and durable on return."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, islice

import orjson

from spamfilter.learning.counting import apply, lesson_marks, recount
from spamfilter.learning.lessons import Lesson
from spamfilter.learning.limits import is_report
from spamfilter.learning.refitting import recalibrate
from spamfilter.learning.roles import Source
from spamfilter.learning.updating import despite_damage, rebuild, step
from spamfilter.mail.packing import intact
from spamfilter.models.tuning import MIN_LESSONS
from spamfilter.store.ledger import READINGS_AT_ONCE, Entry, Ledger
from spamfilter.store.revision import Revision, revise
from spamfilter.store.store import Store
from spamfilter.system.parallel import Progress, no_progress

STEP_SHARE = 0.1  # up to this share of a model is learned on top of it; more is worth a rebuild
MAX_REPLACED = 5  # earlier labels that a lesson remembers, for undoing it

_HOW_TAUGHT = "author", "teacher", "taught_at", "inferred", "correction", "bounded"
_REMEMBERED = "id", "label", *_HOW_TAUGHT, "cap"


def teach(store: Store, sources: Mapping[str, Source], lesson: Lesson) -> Counter[str]:
    """Teach one lesson to each owner's model, and return the last one's tally."""

    def learn(revision: Revision) -> Counter[str]:
        tally = _admit(revision, sources[revision.owner], [lesson])
        entries = revision.ledger.find([lesson.identity])[lesson.identity]
        if pending := [entry for entry in entries if entry.weight is None]:
            step(revision, pending)
            return tally if tally["new"] else Counter(("new", pending[-1].label))
        return tally

    return [despite_damage(store, owner, learn) for owner in sources][-1]


def teach_many(
    store: Store,
    sources: Mapping[str, Source],
    lessons: Iterable[Lesson],
    workers: int = 1,
    progress: Progress = no_progress,
) -> Counter[str]:
    """Teach a stream of lessons likewise. If this is cut short, the next run finishes it."""
    lessons = iter(lessons)
    if len(first := list(islice(lessons, 2))) < 2:
        return teach(store, sources, first[0]) if first else Counter()
    tally = enrol(store, sources, chain(first, lessons))
    for owner in sources:
        with revise(store, owner) as revision:
            counted = revision.model.spam + revision.model.ham
            if len(revision.ledger) - counted <= STEP_SHARE * counted:
                step(revision, revision.ledger.pending())
                continue
        rebuild(store, owner, workers, progress)
    return tally


def enrol(store: Store, sources: Mapping[str, Source], lessons: Iterable[Lesson]) -> Counter[str]:
    """Put lessons in each owner's ledger, where they wait to be counted. Tally them likewise."""
    lessons = iter(lessons)
    tally: Counter[str] = Counter()
    while some := list(islice(lessons, READINGS_AT_ONCE)):
        tallies = [
            despite_damage(store, owner, partial(_admit, source=source, lessons=some))
            for owner, source in sources.items()
        ]
        tally += tallies[-1]
    return tally


def remove(revision: Revision, entries: Sequence[Entry]) -> None:
    """Take lessons out of the ledger, and exactly what they added out of the counts."""
    if not entries:
        return
    counted = recount(entries, revision.ledger.readings)
    if len(counted.entries) < sum(entry.weight is not None for entry in entries):
        raise revision.transaction.reader.database.miscounted("a lesson's text is damaged")
    apply(revision, counted, sign=-1)
    revision.ledger.remove(entries)
    is_young = min(revision.model.spam, revision.model.ham) < MIN_LESSONS
    if len(entries) > 1 or entries[0].correction or is_young:
        recalibrate(revision)


def take_back(revision: Revision, entries: Sequence[Entry]) -> None:
    """Remove lessons, and bring back those that they replaced."""
    ledger, restored = revision.ledger, []
    moves = list(ledger.with_readings([entry for entry in entries if entry.replaced]))
    remove(revision, entries)
    for move, data in moves:
        earlier = _earlier(move)
        others = ledger.find([move.identity]).get(move.identity, [])
        if data and earlier and all(other.author != earlier.author for other in others):
            restored += ledger.add([earlier], [data], revision.next_ids(1))
    step(revision, restored)


def strike_out(revision: Revision, author: str) -> int:
    """Remove an author from what other lessons keep of those that they replaced."""
    changed = []
    for entry in revision.ledger.entries():
        records = _records(entry)
        if len(kept := [each for each in records if each["author"] != author]) < len(records):
            changed.append(entry._replace(replaced=orjson.dumps(kept).decode() if kept else None))
    revision.ledger.rewrite(changed)
    return len(changed)


def _admit(revision: Revision, source: Source, lessons: Sequence[Lesson]) -> Counter[str]:
    """Put lessons in the ledger, and return a tally.

    The tally counts "new", "moved" and "known", and the labels of the first two. A move is counted
    at once, so that the lesson which it replaces never goes missing.
    """
    stored = _find_usable(revision.ledger, [lesson.identity for lesson in lessons])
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

    _confirm(revision, [old for old in confirmed.values() if old.identity not in arrivals], source)
    replaced = {old for identity in arrivals if (old := rivals.get(identity))}
    if not (source.author or source.inferred):  # the site has the last word over all its teachers
        given = ((e, new.label) for new in arrivals.values() for e in stored.get(new.identity, ()))
        replaced.update(e for e, label in given if not e.bounded and e.label != label)
    remove(revision, sorted(replaced))

    new = list(arrivals.values())
    entries = [
        _entry(revision.owner, number, lesson, source, rivals.get(lesson.identity))
        for number, lesson in zip(revision.next_ids(len(new)), new, strict=True)
    ]
    entries = revision.ledger.add(entries, [lesson.reading for lesson in new])
    step(revision, [entry for entry in entries if entry.replaced])
    return tally


def _find_usable(ledger: Ledger, identities: Sequence[bytes]) -> dict[bytes, list[Entry]]:
    """Find these messages' lessons. Those that can never be counted make way for the new copy."""
    stored = ledger.find(identities, checked=False)
    suspects = [e for e in chain(*stored.values()) if e.weight is None or not e.is_sound]
    if not (lost := set(suspects).difference(ledger.readable(suspects))):
        return stored
    ledger.remove(list(lost))
    return ledger.find(identities)


def _entry(owner: str, number: int, lesson: Lesson, source: Source, old: Entry | None) -> Entry:
    # A message that one run lists under both labels is a muddle, not a correction.
    corrects = bool(old and old.weight is not None and old.label != lesson.label)
    entry = Entry(
        owner,
        number,
        lesson.identity,
        lesson.label,
        source.author,
        source.teacher,
        int(time.time()),
        source.inferred,
        source.correction or corrects,
        source.bounded,
        _record(old),
    )
    # A report weighs nothing until the model, or other users, have backed it.
    return entry._replace(cap=0) if is_report(entry) else entry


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
    if not inferred:
        return
    revision.set()  # so that a rebuild which is under way notices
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
        readings = list(filter(None, map(intact, revision.ledger.readings(old))))
        if len(readings) < len(old):
            raise revision.transaction.reader.database.miscounted("a lesson's text is damaged")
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
