"""Judge mail in the Inbox, and move it to Junk or to the folder for unsure mail.

A filing is recorded before the move, so that after a crash it is never taken for the owner's.
"""

import time
from collections import Counter
from collections.abc import Iterator
from threading import Event

from spamfilter.errors import UnreadableError
from spamfilter.filter import SpamFilter
from spamfilter.mail.identity import identity
from spamfilter.results import Result
from spamfilter.watch.log import MailboxLog
from spamfilter.watch.mailbox import BusyError, RefusedError
from spamfilter.watch.policy import accept, may_file
from spamfilter.watch.tracker import Tracker
from spamfilter.watched import MailboxMemory

COUNTING_BYTES = 150_000_000  # the most that is downloaded only to say what a sweep would file


class Filer:
    """`unjudged` holds the new messages that wait for a verdict, in order of arrival."""

    def __init__(
        self,
        tracker: Tracker,
        memory: MailboxMemory,
        spam_filter: SpamFilter,
        log: MailboxLog,
        stop: Event,
        sets_apart: bool,
    ) -> None:
        self._tracker, self._memory, self._filter = tracker, memory, spam_filter
        self._log, self._stop, self._sets_apart = log, stop, sets_apart
        self.unjudged = {key: None for key, record in tracker.records.items() if record.fresh}
        self._judged: Counter[tuple[str, str, str]] = Counter()

    def file_new_mail(self) -> bool:
        """File the new mail that needs it. Return true if the mailbox may have changed."""
        records = self._tracker.records
        self.unjudged = {
            key: None for key in self.unjudged if records[key].fresh and self._may_file(key)
        }
        changed = False
        for message, raw, result in self._judge(list(self.unjudged)):
            del self.unjudged[message]
            if missing := result.verdict != "spam" and self._filter.missing:
                self._log.hourly(f"nothing will be filed yet: it needs {missing}")
            # A filter that is not yet trained is unsure of everything.
            apart = result.verdict == "unsure" and self._sets_apart and not missing
            apart = apart and self._tracker.where(message).mark != "junk"
            if (result.verdict == "spam" or apart) and not self._is_taught_ham(raw):
                changed |= not self._log.dry_run
                if not self._file(message, raw, result):
                    self.unjudged[message] = None
                    continue
            self._count(result.verdict)
        return changed

    def sweep(self) -> None:
        """File the unread spam that was already in the Inbox."""
        found = sum(self._file(*judged) for judged in self._old_spam(self._unread()))
        self._log.info(f"sweep: {'would file' if self._log.dry_run else 'found'} {found:,} spam")

    def foresee_sweep(self) -> str:
        """Say what a sweep would file."""
        unread, room = self._unread(), COUNTING_BYTES
        newest = [key for key in unread if (room := room - self._tracker.cost(key)) >= 0]
        found = sum(1 for _ in self._old_spam(newest))
        among = f"{len(newest):,}" if len(newest) == len(unread) else f"newest {len(newest):,}"
        return f"--sweep would file {found:,} of the {among} unread messages in the Inbox"

    def save_counts(self) -> None:
        """Add what has been judged to the store's daily counts."""
        if self._judged and not self._log.dry_run:
            self._filter.note_judged("watch", self._judged)
        self._judged = Counter()

    def resume(self, message: bytes) -> None:
        """Find out how far a filing got before a crash, and see it through."""
        tracker, inbox = self._tracker, self._tracker.layout.inbox
        record, where = tracker.records[message], tracker.where(message)
        name, names = record.filing or "", tracker.names(message, inbox)
        renumbered = any(other.rpartition("/")[0] != name.rpartition("/")[0] for other in names)
        if record.apart is None:
            arrived, kept = where.junk >= record.copies, record.strays
        else:
            has_moved = where.outside > record.copies or name not in names
            arrived, kept = bool(where.unsure) and has_moved, record.apart
        if arrived:
            try:
                if not self._log.dry_run:
                    tracker.mailbox.finish_move(name)
            except BusyError:
                raise
            except RefusedError as error:
                self._log.error(str(error))
        elif name in names and where.kept <= kept + 1:  # it never left
            record = accept(record, where)
            self.unjudged[message] = None
        elif renumbered:  # no telling whether it stayed or was rescued
            record = accept(record._replace(fresh=False), where)
        tracker.note(message, record._replace(filing=None))

    def _count(self, outcome: str) -> None:
        self._judged[self._filter.user or "", time.strftime("%Y-%m-%d"), outcome] += 1

    def _may_file(self, message: bytes) -> bool:
        return may_file(self._tracker.records[message], self._tracker.where(message))

    def _is_taught_ham(self, raw: bytes) -> bool:
        """The ledger also knows of `train`, and of a rescue of an earlier delivery."""
        return self._memory.is_taught_ham(identity(raw))

    def _unread(self) -> list[bytes]:
        tracker = self._tracker
        old = tracker.messages(tracker.layout.inbox) - self.unjudged.keys()
        # What was once read and kept has only been marked unread again.
        never_read = (key for key in old if tracker.records[key].inferred != "ham")
        return tracker.newest_first(filter(self._may_file, never_read))

    def _old_spam(self, messages: list[bytes]) -> Iterator[tuple[bytes, bytes, Result]]:
        for message, raw, result in self._judge(messages):
            if result.verdict == "spam" and not self._is_taught_ham(raw):
                yield message, raw, result

    def _judge(self, messages: list[bytes]) -> Iterator[tuple[bytes, bytes, Result]]:
        for message, raw in self._tracker.read(messages, "outline"):
            if self._stop.is_set():
                return
            try:
                result = self._filter.classify(raw)
            except UnreadableError as error:
                self._log.error(f"left in the Inbox: {self._tracker.address(message)}: {error}")
                if message in self.unjudged:
                    del self.unjudged[message]
                    self._count("error")
            else:
                yield message, raw, result

    def _file(self, message: bytes, raw: bytes, result: Result) -> bool:
        """File a message, and say so. Return false if a copy had gone."""
        is_spam, address = result.verdict == "spam", self._tracker.address(message)
        what = "spam" if is_spam else "unsure mail"
        where_to = (
            "Junk" if is_spam else self._tracker.layout.paths[self._tracker.layout.unsure or ""]
        )
        odds = f"(probability {result.probability:.4f})"
        if self._log.dry_run:
            self._log.about(f"would move {what} to {where_to} {odds}", address, raw)
            return True
        try:
            moved_to = self._move(message, is_spam)
        except BusyError:
            raise  # the record says that the filing has begun, so the next session sees to it
        except RefusedError as error:
            self._log.error(f"left {what} in the Inbox {odds}: {address}: {error}")
            return True
        if moved_to:
            self._log.about(f"moved {what} to {where_to} {odds}", moved_to, raw)
        return bool(moved_to)

    def _move(self, message: bytes, is_spam: bool) -> str | None:
        """Move each of a message's copies in the Inbox, and return where the last one is now."""
        tracker, layout = self._tracker, self._tracker.layout
        where, address = tracker.where(message), None
        for count, name in enumerate(tracker.names(message, layout.inbox), 1):
            before, kept = tracker.records[message], where.kept - count
            if is_spam:
                after = before._replace(in_junk=True, copies=count, strays=kept, read_at=None)
            else:
                after = before._replace(apart=kept, copies=where.outside)
            tracker.note(message, after._replace(filing=name))
            tracker.save()
            try:
                address = tracker.mailbox.move(
                    name, layout.junk if is_spam else layout.unsure or ""
                )
            except RefusedError:
                tracker.note(message, before)
                raise
            tracker.note(message, after if address else before)
            if not address:
                break
        return address
