"""One mailbox, pass by pass: scan it, learn from what has changed, and file what is new."""

import os
import time
from contextlib import ExitStack, closing, suppress
from tempfile import TemporaryDirectory
from threading import Event

from spamfilter.errors import SettingsError, SpamFilterError, StoreError
from spamfilter.filter import SpamFilter
from spamfilter.settings.watch import Account
from spamfilter.watch.filing import Filer
from spamfilter.watch.first_run import FirstRun
from spamfilter.watch.folders import lay_out
from spamfilter.watch.imap import Imap
from spamfilter.watch.log import MailboxLog
from spamfilter.watch.mailbox import Mailbox
from spamfilter.watch.maildir import Maildir
from spamfilter.watch.memory import MailboxMemory
from spamfilter.watch.migration import migrate
from spamfilter.watch.policy import Side, Stage
from spamfilter.watch.target import Target
from spamfilter.watch.teaching import Teacher
from spamfilter.watch.tracker import Tracker

FIRST_RETRY_SECONDS = 1
LAST_RETRY_SECONDS = 300
STANDBY_SECONDS = 2
REST_RATIO = 4  # between full passes there is this much more time for quick ones
_REFUSED_SECONDS = 60  # servers lock an account whose wrong password keeps coming
_HEALTHY_SECONDS = 30  # a session that lasts this long starts the back-off afresh
_FILING_ROUNDS = 5
_HEALTH_SECONDS = 60  # an unchanged outcome is written no more often than this


class Watcher:
    """The passes over one open mailbox.

    After any error, make a new one: the store is consistent, but this object may not be.
    In a dry run the filter learns nothing, unless it `is_scratch`: then the first run teaches it.
    """

    def __init__(self, tracker: Tracker, spam_filter: SpamFilter, is_scratch: bool) -> None:
        self._tracker, self._memory, self._log = tracker, tracker.memory, tracker.log
        self._settings, self._stop = tracker.target.settings, tracker.stop
        self._learner = spam_filter if is_scratch or not tracker.log.dry_run else None
        self.mailbox = tracker.mailbox
        self.filer, self.teacher = Filer(tracker, spam_filter), Teacher(tracker, spam_filter)
        self._first_run = FirstRun(tracker, self.teacher, self._learner)
        self._interrupted = self._memory.having(Stage.FILING)

    def file_new_mail(self) -> None:
        """The quick pass, between full ones: scan only where mail is filed, and learn nothing."""
        self._scan_filing(hurry=True)
        self.filer.file_new_mail()
        self._memory.save()

    def catch_up(self, sweep: bool = False) -> bool:
        """The full pass, over every folder. Return true if work is still waiting."""
        tracker, last = self._tracker, self._memory.mailbox
        layout = lay_out(self.mailbox.folders(), self._settings, last.junk, last.unsure)
        self._log.state(layout.summary)
        tracker.adopt(layout)
        migrate(tracker, self._first_run)
        if last.junk is None and self._first_run.run():
            self._say_what_is_next(sweep)
        tracker.scan(layout.roles)
        if self._stop.is_set():  # the policy must never see half a scan
            return False
        while self._interrupted:
            self.filer.resume(self._interrupted.pop())
            tracker.scan([layout.inbox])
        self._follow_layout()

        self.teacher.wake(int(time.time()))
        self.teacher.learn_sent(tracker.touched)
        self._review()  # the owner's corrections count towards new mail's verdicts
        if sweep and layout.junk:
            self.filer.sweep()
            self._scan_filing()
        for _ in range(_FILING_ROUNDS):
            if not self.filer.file_new_mail():
                behind = self._review()
                break
            self._scan_filing()
        else:
            behind = True
        tracker.drop_cache()
        self._memory.save()
        return behind

    def _say_what_is_next(self, sweep: bool) -> None:
        if self._learner and (missing := self._learner.missing):
            self._log.hourly(f"nothing will be filed yet: it needs {missing}")
        elif not (sweep or self._settings.learn_only):
            self._log.info(f"first run: {self.filer.foresee_sweep()}")

    def _follow_layout(self) -> None:
        """If another folder is now Junk, or for unsure mail, that must teach nothing."""
        tracker, memory = self._tracker, self._memory
        layout, last = tracker.layout, memory.mailbox
        unsettled: set[bytes] = set()
        if last.junk and last.junk != layout.junk:
            unsettled |= memory.messages(layout.junk)
            unsettled.update(memory.having(Side.JUNK))
        if last.unsure != layout.unsure:
            unsettled.update(memory.having(Side.UNSURE))
        tracker.accept(unsettled & memory.copies.keys())
        memory.mailbox = last._replace(junk=layout.junk, unsure=layout.unsure)

    def _scan_filing(self, hurry: bool = False) -> None:
        layout = self._tracker.layout
        self._tracker.scan(filter(None, (layout.junk, layout.unsure, layout.inbox)), hurry)

    def _review(self) -> bool:
        changed = self._tracker.touched - self._tracker.unjudged.keys()
        return not self._stop.is_set() and self.teacher.review(changed, int(time.time()))


def open_mailbox(target: Target, log: MailboxLog, stop: Event | None = None) -> Mailbox:
    """Log in, or make sure of the Maildir. In a dry run, an account is opened read-only."""
    if isinstance(target.place, Account):
        return Imap(target.place, target.settings, log.warn_hourly, log.dry_run, stop)
    maildir = Maildir(target.place, log.warn_hourly, links=not target.fits_a_pattern)
    maildir.folders()
    return maildir


class Session:
    """One mailbox, with its claim, its connection and its watcher, all opened on demand."""

    def __init__(
        self, target: Target, spam_filter: SpamFilter, stop: Event, dry_run: bool, sweep: bool
    ) -> None:
        self.log = MailboxLog(target.name, dry_run)
        self._target, self._filter, self._stop = target, spam_filter, stop
        self._sweep = sweep
        self._stored = spam_filter.mailbox_memory(target.name)
        self._last_report: tuple[float, object] = 0, None  # its time and its outcome
        self._resources = ExitStack()
        self._watcher: Watcher | None = None

    def close(self) -> None:
        """Let go of the mailbox and the store."""
        self._watcher = None
        self._resources.close()
        if not self._target.fits_a_pattern:  # those share their filter's connections
            self._filter.close()

    def catch_up(self, every: float | None = None) -> None:
        """Do all that waits. The next check is due in `every` seconds, if that is known."""
        try:
            if self._do_all():
                self._report(None, every)
        except SpamFilterError as error:
            self._report(str(error), every)
            raise

    def next_due(self) -> float:
        """When the passing of time alone will next give it work."""
        return self._watcher.teacher.next_due() if self._watcher else 0

    def follow(self) -> None:
        """Watch until stopped. After trouble, start again, with longer and longer pauses."""
        delay = FIRST_RETRY_SECONDS
        while not self._stop.is_set():
            began = time.monotonic()
            try:
                if watcher := self._open():
                    self.log.info("watching for new mail and for your moves")
                    self._follow(watcher)
                pause: float = STANDBY_SECONDS
            except SpamFilterError as error:
                if time.monotonic() - began > _HEALTHY_SECONDS:
                    delay = FIRST_RETRY_SECONDS
                pause, delay = delay, min(2 * delay, LAST_RETRY_SECONDS)
                if isinstance(error, SettingsError):
                    pause = max(pause, _REFUSED_SECONDS)
                self._report(str(error), self._target.poll)
                self.log.error(f"{error}; trying again in {pause} s")
            finally:
                self.close()
            self._stop.wait(pause)

    def _do_all(self) -> bool:
        """Return false if another watcher has the mailbox."""
        watcher = self._open()
        while watcher and self._pass(watcher):
            pass
        return bool(watcher)

    def _follow(self, watcher: Watcher) -> None:
        while not self._stop.is_set():
            began = time.monotonic()
            behind = self._pass(watcher)
            self._report(None, self._target.poll)
            ended = time.monotonic()
            soonest = ended + min(self._target.poll, REST_RATIO * (ended - began))
            # A move's second half may come unannounced.
            patience = max(0.2, time.time() - watcher.teacher.last_half_move)
            due = ended if behind else ended + min(self._target.poll, patience)
            while not self._stop.is_set() and (left := due - time.monotonic()) > 0:
                if watcher.mailbox.wait(left, self._stop):
                    watcher.file_new_mail()
                    due = min(due, soonest)

    def _report(self, error: str | None, every: float | None) -> None:
        """Tell `status` and `doctor` of a check. The next is due in `every` seconds, if known."""
        # A pattern reports for all of its mailboxes.
        if self._target.fits_a_pattern or self.log.dry_run or self._stop.is_set():
            return
        now, outcome = time.time(), (error, bool(every))
        written_at, last_outcome = self._last_report
        if outcome != last_outcome or now > written_at + _HEALTH_SECONDS:
            with suppress(StoreError):  # the watcher's own work will meet it too, and say so
                self._stored.note_check(error, every, int(now))
                self._last_report = now, outcome

    def _pass(self, watcher: Watcher) -> bool:
        behind = watcher.catch_up(self._sweep)
        self._sweep = False
        watcher.filer.save_verdicts()
        return behind

    def _open(self) -> Watcher | None:
        if self._watcher:
            return self._watcher
        target, log = self._target, self.log
        # A mistyped path must leave nothing in the store, and standing by needs no login.
        maildir = None if isinstance(target.place, Account) else open_mailbox(target, log)
        memory = MailboxMemory(self._filter, target.name)
        if not log.dry_run and not self._resources.enter_context(memory.stored.claim()):
            log.hourly("another watcher has this mailbox, so this one stands by")
            self.close()
            return None
        self._filter.finish_upgrade()  # old counts would misjudge mail that is judged only once
        mailbox = maildir or open_mailbox(target, log, self._stop)
        self._resources.enter_context(closing(mailbox))
        memory.load()
        # With nothing learned yet, a dry run could not say what would be filed.
        is_scratch = log.dry_run and not target.settings.learn_only and bool(self._filter.missing)
        is_scratch = is_scratch and memory.mailbox.junk is None
        spam_filter = self._scratch_filter() if is_scratch else self._filter
        tracker = Tracker(target, mailbox, memory, log, self._stop)
        self._watcher = Watcher(tracker, spam_filter, is_scratch)
        self._resources.callback(self._watcher.filer.save_verdicts)  # even after an error
        return self._watcher

    def _scratch_filter(self) -> SpamFilter:
        folder = self._resources.enter_context(TemporaryDirectory(prefix="spamfilter-"))
        scratch = SpamFilter(os.path.join(folder, "dry-run.db"), settings=self._filter.settings)
        return self._resources.enter_context(scratch)
