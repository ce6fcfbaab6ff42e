"""The first run: learn from the mail that is already there, and move none of it."""

import time
from collections import Counter
from collections.abc import Iterator
from threading import Event

from spamfilter.filter import SpamFilter
from spamfilter.system.parallel import cores
from spamfilter.watch.folders import Layout, Role
from spamfilter.watch.mailbox import MailboxError
from spamfilter.watch.policy import accept, first_label
from spamfilter.watch.tracker import IDENTITY_BYTES, Tracker
from spamfilter.watched import Record

STAGE_SECONDS = 180  # the most reading that a crash can waste; each stage ends in a rebuild
_ROUNDS = 3


def first_run(
    tracker: Tracker, layout: Layout, learner: SpamFilter | None, stop: Event
) -> Counter[str | None]:
    """Teach `learner`, if there is one, and count the labels. An interrupted run carries on.

    `tracker.junk` is set only when the run is complete.
    """
    stages = _Stages(_survey(tracker, layout), stop)
    while not stages.finished and not stop.is_set():
        if learner:
            learner.train_many(stages, teacher="watch: first run", inferred=True, workers=cores())
        else:
            for _ in stages:
                pass
        if stages.finished:
            tracker.junk = layout.junk
        tracker.save()  # only now, so that a lesson is never recorded without having been stored
        if stages.error:
            raise stages.error
    return Counter(record.inferred for record in tracker.records.values())


class _Stages:
    """A survey's lessons, a stage at a time. Losing the mailbox ends a stage, and keeps it."""

    def __init__(self, survey: Iterator[tuple[bytes, str] | None], stop: Event) -> None:
        self._survey = survey
        self._stop = stop
        self.finished = False
        self.error: MailboxError | None = None

    def __iter__(self) -> Iterator[tuple[bytes, str]]:
        deadline = time.monotonic() + STAGE_SECONDS
        try:
            for lesson in self._survey:
                if lesson:
                    yield lesson
                if self._stop.is_set() or time.monotonic() > deadline:
                    return
        except MailboxError as error:
            self.error = error
        else:
            self.finished = True


def _survey(tracker: Tracker, layout: Layout) -> Iterator[tuple[bytes, str] | None]:
    """Yield a lesson, or None, for each message that is read."""
    # All Mail is listed first, as ever, but read last, when it is known what is elsewhere.
    order = sorted(layout.roles, key=lambda folder: layout.roles[folder] is Role.ALL)
    # Mail that moves while this runs would be missed, and later taken for new mail.
    for _ in range(_ROUNDS):
        for folder in layout.roles:
            tracker.list_folder(folder)
        junked: set[bytes] = set()
        for folder in order:
            for message, raw in tracker.read_unknown(folder):
                where = tracker.where(message)
                record = accept(tracker.records.get(message, Record()), where)
                label = first_label(where)
                # Spam waits, as another copy may yet turn up in the Inbox.
                due = label == "ham" != record.inferred and message[:IDENTITY_BYTES] not in junked
                tracker.note(message, record._replace(inferred="ham") if due else record)
                yield (raw, "ham") if due else None
            if folder == layout.junk:
                junked = {message[:IDENTITY_BYTES] for message in tracker.messages(folder)}
        if not tracker.has_unknown():
            break

    labels = {}
    for message in list(tracker.records):
        where = tracker.where(message)
        record = accept(tracker.records[message], where)
        tracker.note(message, record)
        label = first_label(where)
        if label and label != record.inferred:
            labels[message] = label
    # Where one delivery is in Junk and another was read and kept, neither is a safe lesson.
    disputed = {message[:IDENTITY_BYTES] for message, label in labels.items() if label == "ham"}
    disputed &= junked
    safe = [message for message in labels if message[:IDENTITY_BYTES] not in disputed]
    for message, raw in tracker.reread(safe):
        tracker.note(message, tracker.records[message]._replace(inferred=labels[message]))
        yield raw, labels[message]
