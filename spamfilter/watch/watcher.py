"""One mailbox, pass by pass: scan it, learn from what has changed, and file what is new."""

import math
import time
from collections.abc import Iterable
from threading import Event

from spamfilter.filter import SpamFilter
from spamfilter.watch.filing import Filer
from spamfilter.watch.first_run import first_labels, learn, list_folders, take_stock
from spamfilter.watch.folders import Role, lay_out
from spamfilter.watch.log import MailboxLog
from spamfilter.watch.mailbox import Mailbox
from spamfilter.watch.policy import accept
from spamfilter.watch.target import Target
from spamfilter.watch.teaching import Teacher
from spamfilter.watch.tracker import Tracker
from spamfilter.watched import Landmarks, MailboxMemory

_UNSAVED_CHANGES = 2000
_FILING_ROUNDS = 5


class Watcher:
    """After any error, make a new one: the store is consistent, but this object may not be.

    In a dry run the filter learns nothing, unless it `is_scratch`: then the first run teaches it.
    """

    def __init__(
        self,
        mailbox: Mailbox,
        memory: MailboxMemory,
        spam_filter: SpamFilter,
        target: Target,
        log: MailboxLog,
        stop: Event,
        is_scratch: bool = False,
    ) -> None:
        self._mailbox, self._target, self._log, self._stop = mailbox, target, log, stop
        self._learner = spam_filter if is_scratch or not log.dry_run else None
        self._filter = spam_filter
        self._keep = target.keep or spam_filter.settings.retrain.keep
        self._files = not target.settings.learn_only
        self._tracker = tracker = Tracker(mailbox, memory, log.warn_hourly)
        self._filer = Filer(tracker, memory, spam_filter, log, stop, bool(target.settings.unsure))
        self._teacher = Teacher(tracker, spam_filter, log, target.grace)
        self._interrupted = [key for key, record in tracker.records.items() if record.filing]

    def wait(self, seconds: float) -> bool:
        """Return true as soon as something may have changed, or false when the time is up."""
        return self._mailbox.wait(seconds, self._stop)

    def patience(self) -> float:
        """How long the next full pass can wait. A move's second half may come unannounced."""
        return min(self._target.poll, max(0.2, time.time() - self._teacher.last_half_move()))

    def next_due(self) -> float:
        """When there will be something to learn, even if the mailbox does not change."""
        return self._teacher.next_due()

    def file_new_mail(self) -> None:
        """The quick pass, between full ones: look only where mail is filed, and learn nothing."""
        self._scan_filing(hurry=True)
        self._filer.file_new_mail()
        self._tracker.save()

    def catch_up(self, sweep: bool = False) -> bool:
        """The full pass, over every folder. Return true if work is still waiting."""
        tracker = self._tracker
        layout = lay_out(self._mailbox.folders(), self._target.settings, tracker.landmarks)
        self._log.state(layout.summary)
        tracker.adopt(layout)
        if tracker.landmarks.junk is None:
            self._first_run(foresee=self._files and not sweep)
        elif tracker.landmarks.since is None:
            self._upgrade()
        self._scan(layout.roles)
        if self._stop.is_set():  # the policy must never see half a scan
            return False
        while self._interrupted:
            self._filer.resume(self._interrupted.pop())
            self._scan([layout.inbox])
        self._follow_layout()

        self._teacher.wake(int(time.time()))
        self._teacher.learn_sent(tracker.touched, self._keep)
        self._review()  # the owner's corrections count towards new mail's verdicts
        if sweep and layout.junk:
            self._filer.sweep()
            self._scan_filing()
        for _ in range(_FILING_ROUNDS):
            if not self._filer.file_new_mail():
                behind = self._review()
                break
            self._scan_filing()
        else:
            behind = True
        tracker.drop_recent()
        tracker.save()
        self._filer.save_counts()
        return behind

    def _first_run(self, foresee: bool) -> None:
        tracker = self._tracker
        self._log.info("first run: looking at the mail that is there")
        for line in list_folders(tracker):
            self._log.info(line)
        for folder in tracker.layout.roles:
            tracker.complete_records(folder)
        take_stock(tracker, self._stop)
        if self._learn_old_mail("first run", first_labels(tracker, tracker.records)):
            since, horizon = tracker.draw_boundary()
            layout = tracker.layout
            tracker.landmarks = Landmarks(layout.junk, layout.unsure, since, horizon)
            tracker.save()
            if self._learner and (missing := self._filter.missing):
                self._log.hourly(f"nothing will be filed yet: it needs {missing}")
            elif foresee:
                self._log.info(f"first run: {self._filer.foresee_sweep()}")

    def _upgrade(self) -> None:
        """Carry on from release 0.1.0, for which the owner's own folders held nothing to learn."""
        tracker, records = self._tracker, self._tracker.records
        roles = tracker.layout.roles
        own = [folder for folder, role in roles.items() if role is Role.GOOD]
        # What had already left Junk for one of those is no rescue of today's.
        for message in set().union(*map(tracker.messages, own)):
            if records[message].in_junk and not records[message].filing:
                tracker.note(message, accept(records[message], tracker.where(message)))
        known = [key for key, record in records.items() if not record.in_junk]
        for line in list_folders(tracker):
            self._log.info(line)
        for folder in roles:
            tracker.complete_records(folder)
        since, horizon = tracker.draw_boundary()
        self._scan(roles)
        unlearned = [
            key
            for key in known
            if not (records[key].inferred or records[key].moved or records[key].read_at)
            and not (where := tracker.where(key)).inbox
            and not where.junk
        ]
        if self._learn_old_mail("your own folders", first_labels(tracker, unlearned)):
            tracker.landmarks = tracker.landmarks._replace(since=since, horizon=horizon)

    def _learn_old_mail(self, heading: str, labels: dict[bytes, str]) -> bool:
        """Learn these, and the sent mail. Return false if that was stopped."""
        tracker = self._tracker
        if self._stop.is_set():
            return False
        counts = learn(tracker, labels, self._learner, self._keep, self._stop, self._log.error)
        if self._stop.is_set():
            return False
        sent = self._teacher.learn_sent(tracker.records, self._keep)
        line = f"{heading}: {'would learn' if self._log.dry_run else 'learned'}"
        line += f" {counts['spam']} spam and {counts['ham']} ham"
        line += f", and the recipients of {sent} sent messages" if sent else ""
        if passed := counts["passed over"]:
            line += f"; passed over {passed} that are too old or too large"
        self._log.info(line)
        return True

    def _follow_layout(self) -> None:
        """Another folder may now be Junk, or for unsure mail. That is nobody's verdict on any."""
        tracker, layout, last = self._tracker, self._tracker.layout, self._tracker.landmarks
        records = tracker.records
        unsettled: set[bytes] = set()
        if last.junk and last.junk != layout.junk:
            unsettled |= tracker.messages(layout.junk)
            unsettled |= {key for key, record in records.items() if record.in_junk}
        if last.unsure != layout.unsure:
            unsettled |= {key for key, record in records.items() if record.apart is not None}
        for message in unsettled:
            if (where := tracker.where(message)).total:
                tracker.note(message, accept(records[message], where))
        tracker.landmarks = last._replace(junk=layout.junk, unsure=layout.unsure)

    def _scan_filing(self, hurry: bool = False) -> None:
        layout = self._tracker.layout
        self._scan(filter(None, (layout.junk, layout.unsure, layout.inbox)), hurry)

    def _scan(self, folders: Iterable[str], hurry: bool = False) -> None:
        tracker = self._tracker
        tracker.drop_recent()
        # What release 0.1.0 knew has no tag if it has moved since, and is known only by content.
        up_to = self._mailbox.large_bytes if tracker.landmarks.since else math.inf
        for folder in folders:
            if self._stop.is_set():
                return
            tracker.list_folder(folder, hurry)
            for _ in tracker.identify(folder, up_to):
                if tracker.unsaved() >= _UNSAVED_CHANGES:
                    self._record_arrivals()
                    tracker.save()
                if self._stop.is_set():
                    return
        self._record_arrivals()

    def _record_arrivals(self) -> None:
        tracker = self._tracker
        for message, record in tracker.take_unrecorded().items():
            record = accept(record, tracker.where(message))
            if not self._files:  # it was this filter that judged it, so Junk teaches nothing
                record = record._replace(fresh=False)
            elif record.in_junk:
                record = record._replace(read_at=int(time.time()))
            tracker.note(message, record)
            if record.fresh:
                self._filer.unjudged[message] = None

    def _review(self) -> bool:
        changed = self._tracker.touched - self._filer.unjudged.keys()
        return not self._stop.is_set() and self._teacher.review(changed, int(time.time()))
