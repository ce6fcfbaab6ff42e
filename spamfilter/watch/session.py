"""One mailbox, watched through lost connections and beside other watchers."""

import os
import time
from contextlib import ExitStack, closing
from tempfile import TemporaryDirectory
from threading import Event

from spamfilter.errors import SettingsError, SpamFilterError
from spamfilter.filter import SpamFilter
from spamfilter.settings.watch import Account
from spamfilter.watch.imap import Imap
from spamfilter.watch.log import MailboxLog
from spamfilter.watch.mailbox import Mailbox
from spamfilter.watch.maildir import Maildir
from spamfilter.watch.target import Target
from spamfilter.watch.watcher import Watcher

FIRST_RETRY_SECONDS = 1
LAST_RETRY_SECONDS = 300
STANDBY_SECONDS = 2
REST_RATIO = 4  # between full passes there is this much more time for quick ones
_REFUSED_SECONDS = 60  # servers lock an account whose wrong password keeps coming
_HEALTHY_SECONDS = 30  # a session that lasts this long starts the back-off afresh


class Session:
    """One mailbox, with its claim, its connection and its watcher, all opened on demand.

    One that is `among_many` leaves its filter open for the others, and follows no links.
    """

    def __init__(
        self,
        target: Target,
        spam_filter: SpamFilter,
        stop: Event,
        dry_run: bool = False,
        sweep: bool = False,
        among_many: bool = False,
    ) -> None:
        self.log = MailboxLog(str(target.place), dry_run)
        self._target, self._filter, self._stop = target, spam_filter, stop
        self._sweep, self._among_many = sweep, among_many
        self._resources = ExitStack()
        self._watcher: Watcher | None = None

    def close(self) -> None:
        """Let go of the mailbox and the store."""
        self._watcher = None
        self._resources.close()

    def catch_up(self) -> float:
        """Do all that waits, unless another watcher has the mailbox. Return when more is due."""
        watcher = self._open()
        while watcher and self._pass(watcher):
            pass
        return watcher.next_due() if watcher else 0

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
                self.log.error(f"{error}; trying again in {pause} s")
            finally:
                self.close()
            self._stop.wait(pause)

    def _follow(self, watcher: Watcher) -> None:
        while not self._stop.is_set():
            began = time.monotonic()
            behind = self._pass(watcher)
            ended = time.monotonic()
            soonest = ended + min(self._target.poll, REST_RATIO * (ended - began))
            due = ended if behind else ended + watcher.patience()
            while not self._stop.is_set() and (left := due - time.monotonic()) > 0:
                if watcher.wait(left):
                    watcher.file_new_mail()
                    due = min(due, soonest)

    def _pass(self, watcher: Watcher) -> bool:
        behind = watcher.catch_up(self._sweep)
        self._sweep = False
        return behind

    def _open(self) -> Watcher | None:
        if self._watcher:
            return self._watcher
        target, place, log = self._target, self._target.place, self.log
        if not self._among_many:
            self._resources.enter_context(self._filter)
        mailbox: Mailbox
        if not isinstance(place, Account):
            mailbox = Maildir(place, log.warn_hourly, links=not self._among_many)
            mailbox.folders()  # so that a mistyped path leaves nothing in the store
        memory = self._filter.mailbox_memory(log.subject)
        if not log.dry_run and not self._resources.enter_context(memory.claim()):
            log.hourly("another watcher has this mailbox, so this one stands by")
            self.close()
            return None
        if isinstance(place, Account):
            mailbox = Imap(place, target.settings, log.warn_hourly, log.dry_run, self._stop)
        self._resources.enter_context(closing(mailbox))
        # With nothing learned yet, a dry run could not say what would be filed.
        is_scratch = log.dry_run and not target.settings.learn_only and bool(self._filter.missing)
        is_scratch = is_scratch and memory.load().landmarks.junk is None
        spam_filter = self._scratch_filter() if is_scratch else self._filter
        self._watcher = Watcher(mailbox, memory, spam_filter, target, log, self._stop, is_scratch)
        return self._watcher

    def _scratch_filter(self) -> SpamFilter:
        folder = self._resources.enter_context(TemporaryDirectory(prefix="spamfilter-"))
        scratch = SpamFilter(os.path.join(folder, "dry-run.db"), settings=self._filter.settings)
        return self._resources.enter_context(scratch)
