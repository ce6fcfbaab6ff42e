"""The first run: take stock of the mail that is there, learn from the newest, and move none."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, zip_longest
from threading import Event

from spamfilter.filter import SpamFilter
from spamfilter.sources.finding import Message, Unreadable
from spamfilter.system.parallel import cores
from spamfilter.watch.fingerprints import KIN_BYTES
from spamfilter.watch.folders import Role
from spamfilter.watch.mailbox import MailboxError
from spamfilter.watch.policy import accept, first_label
from spamfilter.watch.tracker import Tracker

STAGE_SECONDS = 180  # the most reading that a crash can waste; each stage ends in a rebuild
DOWNLOAD_BYTES = 500_000_000  # of lessons; Gmail allows five times as much in a day
_UNSAVED_CHANGES = 20_000
_LESSONS_AT_ONCE = 500
_ROUNDS = 3
_ROLE_NAMES = {
    Role.INBOX: "the Inbox",
    Role.GOOD: "good mail",
    Role.UNSURE: "unsure mail",
    Role.JUNK: "Junk",
    Role.TRASH: "Trash",
    Role.SENT: "sent mail",
    Role.OTHER: "teaches nothing",
    Role.ALL: "good mail, where it is in no other folder",
}


def list_folders(tracker: Tracker) -> Iterator[str]:
    """List every folder, and yield a line with its role and count."""
    layout = tracker.layout
    for folder in layout.roles:
        tracker.list_folder(folder)
    for folder, role in sorted(layout.roles.items(), key=lambda item: -item[1]):
        yield f'{tracker.count(folder):>9,} in "{layout.paths[folder]}": {_ROLE_NAMES[role]}'


def take_stock(tracker: Tracker, stop: Event) -> None:
    """Record where each listed message is, downloading none. An interruption loses little."""

    def save() -> None:
        for message, record in tracker.take_unrecorded().items():
            tracker.note(message, accept(record, tracker.where(message)))
        tracker.save()

    try:
        # Mail that moves while this runs would be missed, and its move with it.
        for _ in range(_ROUNDS):
            for folder in tracker.layout.roles:
                for _message in tracker.identify(folder, up_to=-1):
                    if tracker.unsaved() >= _UNSAVED_CHANGES:
                        save()
                    if stop.is_set():
                        return
            if not tracker.has_unknown():
                break
            for folder in tracker.layout.roles:
                tracker.list_folder(folder)
    finally:
        save()
    for message, record in list(tracker.records.items()):
        tracker.note(message, accept(record, tracker.where(message)))


def first_labels(tracker: Tracker, messages: Iterable[bytes]) -> dict[bytes, str]:
    """Return the label of each message that has a safe one."""
    labels = {key: label for key in messages if (label := first_label(tracker.where(key)))}
    # Where one delivery is in Junk and another was read and kept, neither is a safe lesson.
    disputed = {message[:KIN_BYTES] for message, label in labels.items() if label == "ham"}
    disputed &= {message[:KIN_BYTES] for message in tracker.messages(tracker.layout.junk)}
    return {key: label for key, label in labels.items() if key[:KIN_BYTES] not in disputed}


def learn(
    tracker: Tracker,
    labels: dict[bytes, str],
    learner: SpamFilter | None,
    keep: int,
    stop: Event,
    warn: Callable[[str], None],
) -> Counter[str]:
    """Teach `learner`, if there is one. Count each label, and those "passed over".

    An interrupted run makes the same choice, and carries on with it.
    """
    records = tracker.records
    chosen = _choose(tracker, labels, keep)
    counts = Counter({"passed over": len(labels) - len(chosen)})
    sources: dict[str, bytes] = {}

    def unreadable(item: Unreadable) -> None:
        warn(f"learned nothing from {item.source}: {item.reason}")
        counts[labels[sources[item.source]]] -= 1

    def lessons() -> Iterator[tuple[Message, str]]:
        due = [message for message in chosen if records[message].inferred != labels[message]]
        for start in range(0, len(due), _LESSONS_AT_ONCE):
            for message, raw in tracker.read(due[start : start + _LESSONS_AT_ONCE]):
                tracker.note(message, records[message]._replace(inferred=labels[message]))
                sources[address := tracker.address(message)] = message
                yield Message(address, raw), labels[message]

    if not learner:
        for message in chosen:
            tracker.note(message, records[message]._replace(inferred=labels[message]))
    stages = _Stages(lessons(), stop)
    while learner and not stages.finished:
        learner.train_many(
            stages,
            teacher="watch: first run",
            inferred=True,
            workers=cores(),
            on_unreadable=unreadable,
        )
        tracker.save()  # only now, so that a lesson is never recorded without having been stored
        if stages.error:
            raise stages.error
        if stop.is_set():
            return Counter()

    for message in chosen:
        if records[message].inferred == labels[message]:
            counts[labels[message]] += 1
        else:  # it could not be read, and gets another chance after the grace period
            tracker.note(message, records[message]._replace(read_at=int(time.time())))
    for message in labels.keys() - chosen:
        tracker.note(message, records[message]._replace(inferred=labels[message]))
    return counts


def _choose(tracker: Tracker, labels: dict[bytes, str], keep: int) -> list[bytes]:
    """Take the newest of each class by turns, so that neither crowds the other out."""
    ordered = [key for key in tracker.newest_first(labels) if not tracker.is_large(key)]
    spam, ham = ([key for key in ordered if labels[key] == label] for label in ("spam", "ham"))
    chosen: list[bytes] = []
    room = DOWNLOAD_BYTES
    for message in filter(None, chain.from_iterable(zip_longest(spam, ham))):
        room -= tracker.cost(message)
        if room < 0 or len(chosen) == keep:
            break
        chosen.append(message)
    return chosen


class _Stages:
    """Lessons, a stage at a time. Losing the mailbox ends a stage, and keeps it."""

    def __init__(self, lessons: Iterator[tuple[Message, str]], stop: Event) -> None:
        self._lessons = lessons
        self._stop = stop
        self.finished = False
        self.error: MailboxError | None = None

    def __iter__(self) -> Iterator[tuple[Message, str]]:
        deadline = time.monotonic() + STAGE_SECONDS
        try:
            for lesson in self._lessons:
                yield lesson
                if self._stop.is_set() or time.monotonic() > deadline:
                    return
        except MailboxError as error:
            self.error = error
        else:
            self.finished = True
