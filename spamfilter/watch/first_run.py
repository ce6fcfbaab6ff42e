"""The first run: take stock of the mail that is there, learn from the newest, and move none."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest

from spamfilter.filter import SpamFilter
from spamfilter.sources.items import Message, Unreadable
from spamfilter.system.parallel import cores
from spamfilter.watch import policy
from spamfilter.watch.folders import FolderRole
from spamfilter.watch.mailbox import IDENTITY_BYTES, MailboxError
from spamfilter.watch.policy import Label
from spamfilter.watch.teaching import Teacher, is_mail
from spamfilter.watch.tracker import Tracker

BATCH_SECONDS = 180  # the most reading that a crash can waste; each batch ends in a rebuild
DOWNLOAD_BYTES = 500_000_000  # of lessons; Gmail allows five times as much in a day
_LESSONS_AT_ONCE = 500
_ROLE_NAMES = {
    FolderRole.INBOX: "the Inbox",
    FolderRole.GOOD: "good mail",
    FolderRole.ARCHIVE: "good mail",
    FolderRole.UNSURE: "unsure mail",
    FolderRole.JUNK: "Junk",
    FolderRole.TRASH: "Trash",
    FolderRole.SENT: "sent mail",
    FolderRole.OTHER: "teaches nothing",
    FolderRole.ALL: "good mail, where it is in no other folder",
}

_Lesson = tuple[Message, Label]


class FirstRun:
    """Teaches `learner`, if there is one. It can be resumed."""

    def __init__(self, tracker: Tracker, teacher: Teacher, learner: SpamFilter | None) -> None:
        self._tracker, self._memory, self._log = tracker, tracker.memory, tracker.log
        self._teacher, self._learner, self._stop = teacher, learner, tracker.stop

    def run(self) -> bool:
        """Return false if it was stopped."""
        tracker, memory, layout = self._tracker, self._memory, self._tracker.layout
        self._log.info("first run: looking at the mail that is there")
        self.list_folders()
        self._take_stock()
        if not self.learn("first run", memory.states):
            return False
        memory.mailbox = tracker.end_old_mail()._replace(junk=layout.junk, unsure=layout.unsure)
        memory.save()
        return True

    def list_folders(self) -> None:
        """List every folder, and log its role and count."""
        tracker, layout = self._tracker, self._tracker.layout
        for folder in layout.roles:
            tracker.list_folder(folder)
        for folder, role in sorted(layout.roles.items(), key=lambda item: -item[1]):
            count = len(tracker.listings.get(folder, ()))
            self._log.info(f'{count:>9,} in "{layout.paths[folder]}": {_ROLE_NAMES[role]}')

    def learn(self, heading: str, messages: Iterable[bytes]) -> bool:
        """Learn from where these messages lie, and from the sent mail. Return false if stopped."""
        if self._stop.is_set():
            return False
        labels = self._labels(messages)
        chosen = self._choose(labels)
        counts = self._teach({message: labels[message] for message in chosen})
        if self._stop.is_set():
            return False
        for message in labels.keys() - chosen:
            self._conclude(message, labels[message])
        sent = self._teacher.learn_sent(self._memory.states)
        line = f"{heading}: {'would learn' if self._log.dry_run else 'learned'}"
        line += f" {counts['spam']} spam and {counts['ham']} ham"
        line += f", and the recipients of {sent} sent messages" if sent else ""
        if passed := len(labels) - len(chosen):
            line += f"; passed over {passed} that are too old or too large"
        self._log.info(line)
        return True

    def _take_stock(self) -> None:
        """Record where each message is, downloading none. An interruption loses little."""
        tracker = self._tracker
        try:
            for _ in range(2):  # the second scan is quick, and finds what moved during the first
                tracker.scan(tracker.layout.roles, up_to=-1)
        finally:
            tracker.record_arrivals()
            self._memory.save()
        tracker.accept(self._memory.states)

    def _labels(self, messages: Iterable[bytes]) -> dict[bytes, Label]:
        """Return the label of each message that has a safe one."""
        where, in_junk = self._tracker.where, self._memory.messages(self._tracker.layout.junk)
        labels = {key: label for key in messages if (label := policy.first_label(where(key)))}
        # Where one delivery is in Junk and another was read and kept, neither is a safe lesson.
        disputed = {key[:IDENTITY_BYTES] for key, label in labels.items() if label == "ham"}
        disputed &= {key[:IDENTITY_BYTES] for key in in_junk}
        return {key: label for key, label in labels.items() if key[:IDENTITY_BYTES] not in disputed}

    def _choose(self, labels: dict[bytes, Label]) -> list[bytes]:
        """Take the newest of each class by turns, so that neither crowds the other out."""
        tracker = self._tracker
        ordered = [key for key in self._memory.newest_first(labels) if not tracker.is_large(key)]
        spam, ham = ([key for key in ordered if labels[key] == label] for label in ("spam", "ham"))
        by_turns = filter(None, chain.from_iterable(zip_longest(spam, ham)))
        return tracker.affordable(islice(by_turns, self._teacher.keep), DOWNLOAD_BYTES)

    def _teach(self, labels: dict[bytes, Label]) -> Counter[str]:
        """Teach those that an earlier attempt did not, and count all that have been learned."""
        tracker, states = self._tracker, self._memory.states
        due = [message for message, label in labels.items() if states[message].decision != label]
        counts: Counter[str] = Counter(labels.values())
        if not self._learner:
            for message in due:
                self._conclude(message, labels[message])
            return counts
        label_at: dict[str, Label] = {}
        lost: list[MailboxError] = []

        def read() -> Iterator[_Lesson]:
            try:
                for start in range(0, len(due), _LESSONS_AT_ONCE):
                    for message, raw in tracker.read(due[start : start + _LESSONS_AT_ONCE]):
                        if self._stop.is_set():
                            return
                        self._conclude(message, label := labels[message])
                        if label == "ham" and not is_mail(raw):
                            counts[label] -= 1
                            continue
                        label_at[address := tracker.address(message)] = label
                        yield Message(address, raw), label
            except MailboxError as error:  # raised only once what has been read is learned
                lost.append(error)

        def unreadable(item: Unreadable) -> None:
            self._log.error(f"learned nothing from {item.source}: {item.reason}")
            counts[label_at[item.source]] -= 1

        for first in (lessons := read()):
            self._learner.train_many(
                _batch(first, lessons),
                teacher="watch: first run",
                inferred=True,
                workers=cores(),
                on_unreadable=unreadable,
            )
            self._memory.save()  # only now, so that no lesson is recorded without being stored
        if lost:
            raise lost[0]
        if self._stop.is_set():
            return counts
        for message in due:
            if states[message].decision != labels[message]:  # the mailbox did not give it
                self._memory.note(message, policy.postpone(states[message], int(time.time())))
                counts[labels[message]] -= 1
        return counts

    def _conclude(self, message: bytes, label: Label) -> None:
        self._memory.note(message, policy.conclude(self._memory.states[message], label))


def _batch(first: _Lesson, rest: Iterator[_Lesson]) -> Iterator[_Lesson]:
    """Yield lessons for BATCH_SECONDS, and leave the others in `rest`."""
    deadline = time.monotonic() + BATCH_SECONDS
    yield first
    while time.monotonic() < deadline and (lesson := next(rest, None)):
        yield lesson
