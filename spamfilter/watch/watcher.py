"""Apply the policy to one mailbox.

The order of writes makes a crash harmless. A lesson is stored before its record, and teaching it
again changes nothing. A filing is recorded before the move, so it is never taken for the owner's.
"""

import time
from collections.abc import Iterable, Iterator
from threading import Event

from spamfilter.filter import SpamFilter
from spamfilter.mail.reading import read_message
from spamfilter.watch.first_run import first_run
from spamfilter.watch.folders import lay_out
from spamfilter.watch.log import MailboxLog
from spamfilter.watch.mailbox import Mailbox, RefusedError
from spamfilter.watch.policy import Labelling, accept, may_file, next_review, review
from spamfilter.watch.target import Target
from spamfilter.watch.tracker import IDENTITY_BYTES, Tracker
from spamfilter.watched import MailboxMemory, Record

_TEACHING_SECONDS = 0.3  # lessons beyond this wait a turn, so that new mail need not
_KEPT_BYTES = 32 << 20  # of mail just read, to save fetching it again
_UNSAVED_CHANGES = 2000
_LESSONS_PER_FETCH = 10
_FILING_ROUNDS = 5


class Watcher:
    """After any error, make a new one: the store is consistent, but this object may not be."""

    def __init__(
        self,
        mailbox: Mailbox,
        memory: MailboxMemory,
        spam_filter: SpamFilter,
        target: Target,
        log: MailboxLog,
        stop: Event,
        dry_run: bool = False,
    ) -> None:
        self._mailbox = mailbox
        self._memory = memory
        self._filter = spam_filter
        self._target = target
        self._log = log
        self._stop = stop
        self._dry_run = dry_run
        self._tracker = Tracker(mailbox, memory, log.warn_hourly)
        self._layout = lay_out(mailbox.folders(), target.settings, self._tracker.junk)
        records = self._tracker.records
        self._unjudged = {key: None for key, record in records.items() if record.fresh}
        self._interrupted = [key for key, record in records.items() if record.filing]
        self._timers: dict[bytes, float] = {}
        self._half_moves: dict[bytes, int] = {}
        self._recent: dict[bytes, bytes] = {}
        log.info(self._layout.summary)

    def wait(self, seconds: float) -> bool:
        """Return true as soon as something may have changed, or false when the time is up."""
        return self._mailbox.wait(seconds, self._stop)

    def patience(self) -> float:
        """How long the next full pass can wait. A move's second half may come unannounced."""
        waited = time.time() - max(self._half_moves.values(), default=0)
        return min(self._target.poll, max(0.2, waited))

    def file_new_mail(self) -> None:
        """The quick pass, between full ones: look only at Junk and the Inbox, and learn nothing."""
        self._scan([self._layout.junk, self._layout.inbox], hurry=True)
        self._judge_new_mail()
        self._tracker.save()

    def catch_up(self) -> bool:
        """The full pass, over every folder. Return true if work is still waiting."""
        tracker = self._tracker
        layout = lay_out(self._mailbox.folders(), self._target.settings, tracker.junk)
        if layout.summary != self._layout.summary:
            self._log.info(layout.summary)
        self._layout = layout
        tracker.adopt(layout)
        if tracker.junk is None:
            self._first_run()
        self._scan(layout.roles)
        if self._stop.is_set():  # the policy must never see half a scan
            return False
        while self._interrupted:
            self._resume_filing(self._interrupted.pop())
        if tracker.junk != layout.junk:
            self._change_junk()

        now = time.time()
        tracker.touched.update(message for message, due in self._timers.items() if due <= now)
        self._review()  # the owner's corrections count towards new mail's verdicts
        for _ in range(_FILING_ROUNDS):
            if not self._judge_new_mail():
                behind = self._review()
                break
            self._scan([layout.junk, layout.inbox])
        else:
            behind = True
        self._recent.clear()
        tracker.save()
        return behind

    def _first_run(self) -> None:
        self._log.info("first run: reading the mail that is there; none of it will be moved")
        learner = None if self._dry_run else self._filter
        labels = first_run(self._tracker, self._layout, learner, self._stop)
        if self._tracker.junk is not None:
            self._log.info(
                f"first run: {'would learn' if self._dry_run else 'learned'} {labels['spam']} spam"
                f" and {labels['ham']} ham; {labels[None]} other messages teach nothing yet"
            )
        if learner:
            self._say_if_untrained()

    def _say_if_untrained(self) -> None:
        if missing := self._filter.missing:
            self._log.hourly(f"nothing will be filed yet: it needs {missing}")

    def _change_junk(self) -> None:
        """Another folder is now Junk. That is nobody's verdict on the mail in either."""
        tracker = self._tracker
        for folder in (tracker.junk or "", self._layout.junk):
            for message in tracker.messages(folder):
                tracker.note(message, accept(tracker.records[message], tracker.where(message)))
        tracker.junk = self._layout.junk

    def _scan(self, folders: Iterable[str], hurry: bool = False) -> None:
        tracker = self._tracker
        room = _KEPT_BYTES
        self._recent.clear()
        for folder in folders:
            if self._stop.is_set():
                return
            tracker.list_folder(folder, hurry)
            for message, raw in tracker.read_unknown(folder):
                if len(raw) <= room:
                    self._recent[message] = raw
                    room -= len(raw)
                if tracker.unsaved() >= _UNSAVED_CHANGES:
                    tracker.save()
                if self._stop.is_set():
                    return
        for message in tracker.take_unrecorded():
            tracker.note(message, accept(Record(fresh=True), tracker.where(message)))
            self._unjudged[message] = None

    def _read(self, messages: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
        yield from ((key, self._recent[key]) for key in messages if key in self._recent)
        yield from self._tracker.reread([key for key in messages if key not in self._recent])

    def _review(self) -> bool:
        """Learn from what has changed. Return true if time ran out first."""
        tracker, grace, now = self._tracker, self._target.grace, int(time.time())
        lessons: dict[bytes, tuple[Record, Labelling]] = {}
        for message in () if self._stop.is_set() else tracker.touched - self._unjudged.keys():
            record, lesson = review(tracker.records[message], tracker.where(message), now, grace)
            if lesson:
                lessons[message] = record, lesson
            else:
                self._settle(message, record, now)

        waiting = sorted(lessons, key=lambda message: lessons[message][1].reason != "move")
        deadline = time.monotonic() + _TEACHING_SECONDS
        for start in range(0, len(waiting), _LESSONS_PER_FETCH):
            if time.monotonic() > deadline:
                return True
            for message, raw in self._read(waiting[start : start + _LESSONS_PER_FETCH]):
                record, lesson = lessons[message]
                self._teach(message, raw, lesson)
                self._settle(message, record, now)
            tracker.save()
        return False

    def _settle(self, message: bytes, record: Record, now: int) -> None:
        due = next_review(record, self._target.grace)
        expired = record.gone_at and due and due <= now
        self._tracker.note(message, None if expired else record)
        self._tracker.touched.discard(message)
        if due and not expired:
            self._timers[message] = due
        else:
            self._timers.pop(message, None)
        if record.doubled_at:
            self._half_moves[message] = record.doubled_at
        else:
            self._half_moves.pop(message, None)

    def _teach(self, message: bytes, raw: bytes, lesson: Labelling) -> None:
        label, reason = lesson
        moved = reason == "move"
        if self._dry_run:
            self._log.info(f"would learn {label} ({reason}): {self._describe(message, raw)}")
        elif self._filter.train(
            raw, label, teacher=f"watch: {reason}", inferred=not moved, correction=moved
        ):
            self._log.info(f"learned {label} ({reason}): {self._describe(message, raw)}")

    def _judge_new_mail(self) -> bool:
        """File the new spam. Return true if the mailbox may have changed."""
        tracker, inbox = self._tracker, self._layout.inbox
        self._unjudged = {
            message: None
            for message in self._unjudged
            if tracker.names(message, inbox)
            and may_file(tracker.records[message], tracker.where(message))
        }
        changed = False
        for message, raw in self._read(list(self._unjudged)):
            if self._stop.is_set():
                break
            del self._unjudged[message]
            result = self._filter.classify(raw)
            # The ledger also knows of `train`, and of a rescue of an earlier delivery.
            if result.verdict != "spam" or self._memory.is_taught_ham(message[:IDENTITY_BYTES]):
                self._say_if_untrained()
                continue
            what = f"(probability {result.probability:.4f}): {self._describe(message, raw)}"
            if self._dry_run:
                self._log.info(f"would move spam to Junk {what}")
                continue
            try:
                if self._file(message):
                    self._log.info(f"moved spam to Junk {what}")
                else:
                    self._unjudged[message] = None
                changed = True
            except RefusedError as error:
                self._log.error(f"left spam in the Inbox {what}: {error}")
        return changed

    def _file(self, message: bytes) -> bool:
        """Move a message's Inbox copies to Junk. Return false if one had gone."""
        tracker, layout = self._tracker, self._layout
        kept = tracker.where(message).kept
        for count, name in enumerate(tracker.names(message, layout.inbox), 1):
            before = tracker.records[message]
            after = before._replace(in_junk=True, copies=count, strays=kept - count)
            tracker.note(message, after._replace(filing=name))
            tracker.save()
            try:
                moved = self._mailbox.move(name, layout.junk)
            except RefusedError:
                tracker.note(message, before)
                raise
            tracker.note(message, after if moved else before)
            if not moved:
                return False
        return True

    def _resume_filing(self, message: bytes) -> None:
        """Find out how far a filing got before the crash, and see it through."""
        tracker, inbox = self._tracker, self._layout.inbox
        record, where = tracker.records[message], tracker.where(message)
        name, names = record.filing or "", tracker.names(message, inbox)
        renumbered = any(other.rpartition("/")[0] != name.rpartition("/")[0] for other in names)
        if where.junk >= record.copies:
            if not self._dry_run:
                try:
                    self._mailbox.finish_move(name)
                except RefusedError as error:
                    self._log.error(str(error))
                self._scan([inbox])
        elif name in names and where.kept <= record.strays + 1:  # it never left
            record = accept(record, where)
            self._unjudged[message] = None
        elif renumbered:  # no telling whether it stayed or was rescued
            record = accept(record._replace(fresh=False), where)
        tracker.note(message, record._replace(filing=None))

    def _describe(self, message: bytes, raw: bytes) -> str:
        """Say where a message is. Only a dry run gives its subject, which a log should not keep."""
        folder, name = self._tracker.best_copy(message) or ("", "")
        place = f"{self._layout.paths.get(folder)} {name}"
        if not self._dry_run:
            return place
        return f'{place} "{dict(read_message(raw).headers).get("subject", "")[:70]}"'
