"""Judge mail in the Inbox, and move it to Junk or to the folder for unsure mail.

A filing is recorded before the move, so that after a crash it is never taken for the owner's.
"""

import time
from collections import Counter, deque
from collections.abc import Iterator

from spamfilter.errors import StoreError, UnreadableError
from spamfilter.filter import SpamFilter
from spamfilter.mail.identity import identity
from spamfilter.mail.verdict_headers import Judgement
from spamfilter.results import PastVerdict
from spamfilter.watch import policy
from spamfilter.watch.mailbox import JUNK, BusyError, RefusedError
from spamfilter.watch.policy import Decision, Side, Stage
from spamfilter.watch.tracker import Tracker

COUNTING_BYTES = 150_000_000  # the most that is downloaded only to say what a sweep would file
_WAITING_VERDICTS = 50_000  # the most that are held for the record


class Filer:
    """Files spam, and unsure mail too if the settings name a folder for it."""

    def __init__(self, tracker: Tracker, spam_filter: SpamFilter) -> None:
        self._tracker, self._memory, self._log = tracker, tracker.memory, tracker.log
        self._filter = spam_filter
        self._counts: Counter[tuple[str, str, str]] = Counter()
        self._verdicts: deque[PastVerdict] = deque(maxlen=_WAITING_VERDICTS)

    def file_new_mail(self) -> bool:
        """File the new mail that needs it. Return true if the mailbox may have changed."""
        tracker, states = self._tracker, self._memory.states
        new = (key for key in tracker.unjudged if states[key].stage is Stage.NEW)
        tracker.unjudged = dict.fromkeys(filter(self._may_file, new))
        changed = False
        for message, raw, judged in self._judge(list(tracker.unjudged)):
            if missing := judged.verdict != "spam" and self._filter.missing:
                self._log.hourly(f"nothing will be filed yet: it needs {missing}")
            # A filter that is not yet trained is unsure of everything.
            apart = judged.verdict == "unsure" and tracker.target.settings.unsure and not missing
            apart = apart and not tracker.where(message).marks & JUNK
            if (judged.verdict == "spam" or apart) and not self._is_taught_ham(raw):
                changed |= not self._log.dry_run
                if not self._file(message, raw, judged):
                    continue
            else:
                self._record(message, raw, judged, tracker.address(message))
            del tracker.unjudged[message]
            self._count(judged.verdict)
        return changed

    def sweep(self) -> None:
        """File the unread spam that was already in the Inbox."""
        found = sum(self._file(*spam) for spam in self._old_spam(self._unread()))
        self._log.info(f"sweep: {'would file' if self._log.dry_run else 'found'} {found:,} spam")

    def foresee_sweep(self) -> str:
        """Say what a sweep would file."""
        unread = self._unread()
        newest = self._tracker.affordable(unread, COUNTING_BYTES)
        found = sum(1 for _ in self._old_spam(newest))
        among = f"{len(newest):,}" if len(newest) == len(unread) else f"newest {len(newest):,}"
        return f"--sweep would file {found:,} of the {among} unread messages in the Inbox"

    def save_verdicts(self) -> None:
        """Add what has been judged to the record and the daily counts, or keep it for later."""
        try:
            if not self._log.dry_run:
                self._filter.verdicts.add("watch", self._counts, list(self._verdicts))
        except StoreError as error:
            self._log.warn_hourly(f"cannot record the verdicts yet: {error}")
        else:
            self._counts.clear()
            self._verdicts.clear()

    def resume(self, message: bytes) -> None:
        """Find out how far a filing got before a crash, and see it through."""
        tracker, memory = self._tracker, self._memory
        state, where = memory.states[message], tracker.where(message)
        in_inbox = memory.names(message, tracker.layout.inbox)
        if not policy.has_arrived(state, where, in_inbox):
            memory.note(message, policy.abandon_filing(state, where, in_inbox))
            tracker.unjudged[message] = None
            return
        try:
            if not self._log.dry_run:
                tracker.mailbox.finish_move(state.filing or "")
        except BusyError:
            raise
        except RefusedError as error:
            self._log.error(str(error))
        memory.note(message, policy.end_filing(state))

    def _count(self, outcome: str) -> None:
        self._counts[self._filter.user or "", time.strftime("%Y-%m-%d"), outcome] += 1

    def _record(self, message: bytes, raw: bytes, judged: Judgement, place: str) -> None:
        known_as = b"" if self._tracker.is_large(message) else identity(raw)  # it may be an outline
        self._verdicts.append(judged.recorded(self._filter.user, place=place, identity=known_as))

    def _may_file(self, message: bytes) -> bool:
        return policy.may_file(self._memory.states[message], self._tracker.where(message))

    def _is_taught_ham(self, raw: bytes) -> bool:
        """The store also knows of `train`, `review`, and a rescue of an earlier delivery."""
        stored, message = self._memory.stored, identity(raw)
        return stored.is_taught(message, "ham") or stored.announced_move(message) == "ham"

    def _unread(self) -> list[bytes]:
        tracker, memory = self._tracker, self._memory
        old = memory.messages(tracker.layout.inbox) - tracker.unjudged.keys()
        # What was once read and kept has only been marked unread again.
        never_read = (key for key in old if memory.states[key].decision is not Decision.HAM)
        return memory.newest_first(filter(self._may_file, never_read))

    def _old_spam(self, messages: list[bytes]) -> Iterator[tuple[bytes, bytes, Judgement]]:
        for message, raw, judged in self._judge(messages):
            if judged.verdict == "spam" and not self._is_taught_ham(raw):
                yield message, raw, judged

    def _judge(self, messages: list[bytes]) -> Iterator[tuple[bytes, bytes, Judgement]]:
        tracker = self._tracker
        for message, raw in tracker.read(messages, "outline"):
            if tracker.stop.is_set():
                return
            try:
                judged = self._filter.judgement(raw)
            except UnreadableError as error:
                self._log.error(f"left in the Inbox: {tracker.address(message)}: {error}")
                if message in tracker.unjudged:
                    del tracker.unjudged[message]
                    self._count("error")
            else:
                yield message, raw, judged

    def _file(self, message: bytes, raw: bytes, judged: Judgement) -> bool:
        """File a message, and say so. Return false if a copy had gone."""
        layout, address = self._tracker.layout, self._tracker.address(message)
        if judged.verdict == "spam":
            what, side, folder, path = "spam", Side.JUNK, layout.junk, "Junk"
        else:
            what, side, folder = "unsure mail", Side.UNSURE, layout.unsure or ""
            path = layout.paths[folder]
        odds = f"(probability {judged.probability:.4f})"
        if self._log.dry_run:
            self._log.about(f"would move {what} to {path} {odds}", address, raw)
            return True
        try:
            moved_to = self._move(message, side, folder)
        except BusyError:
            raise  # the state says that the filing has begun, so the next session sees to it
        except RefusedError as error:
            self._log.error(f"left {what} in the Inbox {odds}: {address}: {error}")
            self._record(message, raw, judged, address)
            return True
        if moved_to:
            self._record(message, raw, judged, moved_to)
            self._log.about(f"moved {what} to {path} {odds}", moved_to, raw)
        return bool(moved_to)

    def _move(self, message: bytes, side: Side, folder: str) -> str | None:
        """Move each of a message's copies in the Inbox, and return where the last one is now."""
        tracker, memory = self._tracker, self._memory
        where, address = tracker.where(message), None
        for count, name in enumerate(memory.names(message, tracker.layout.inbox), 1):
            before = memory.states[message]
            memory.note(message, policy.begin_filing(before, where, side, name, count))
            memory.save()
            try:
                address = tracker.mailbox.move(tracker.layout.inbox, name, folder, is_filing=True)
            except RefusedError:
                memory.note(message, before)
                raise
            memory.note(message, policy.end_filing(memory.states[message]) if address else before)
            if not address:
                break
        return address
