"""Run watchers: once or until stopped, through lost connections and beside other watchers."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from threading import Event, Thread

from spamfilter.errors import InputError, SettingsError, SpamFilterError
from spamfilter.filter import SpamFilter
from spamfilter.schedule import retrain_every
from spamfilter.settings import Settings
from spamfilter.settings.watch import Account, WatchSettings
from spamfilter.watch.imap import Imap
from spamfilter.watch.log import MailboxLog
from spamfilter.watch.mailbox import Mailbox
from spamfilter.watch.maildir import Maildir
from spamfilter.watch.target import Target
from spamfilter.watch.watcher import Watcher

FIRST_RETRY_SECONDS = 1
LAST_RETRY_SECONDS = 300
STANDBY_SECONDS = 2
_REFUSED_SECONDS = 60  # servers lock an account whose wrong password keeps coming
_HEALTHY_SECONDS = 30  # a session that lasts this long starts the back-off afresh
_REST_RATIO = 4  # between full passes there is this much more time for quick ones
_STOP_SECONDS = 10


class Session:
    """One mailbox, with its claim, its connection and its watcher, all opened on demand."""

    def __init__(self, target: Target, settings: Settings, stop: Event, dry_run: bool) -> None:
        self.log = MailboxLog(str(target.place))
        self._target = target
        self._stop = stop
        self._dry_run = dry_run
        # Without [watch], or every mailbox's filter would check every mailbox again.
        settings = settings._replace(watch=WatchSettings())
        self._filter = SpamFilter(settings=settings, user=target.settings.user)
        self._resources = ExitStack()
        self._watcher: Watcher | None = None

    def close(self) -> None:
        """Let go of the mailbox and the store."""
        self._watcher = None
        self._resources.close()

    def catch_up(self) -> None:
        """Do all that is waiting, unless another watcher has the mailbox."""
        if watcher := self._open():
            while watcher.catch_up():
                pass

    def follow(self) -> None:
        """Watch until stopped. After trouble, start again, with longer and longer pauses."""
        delay = FIRST_RETRY_SECONDS
        while not self._stop.is_set():
            began = time.monotonic()
            try:
                if watcher := self._open():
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
            behind = watcher.catch_up()
            ended = time.monotonic()
            soonest = ended + min(self._target.poll, _REST_RATIO * (ended - began))
            due = ended if behind else ended + watcher.patience()
            while not self._stop.is_set() and (left := due - time.monotonic()) > 0:
                if watcher.wait(left):
                    watcher.file_new_mail()
                    due = min(due, soonest)

    def _open(self) -> Watcher | None:
        if self._watcher:
            return self._watcher
        target, place, log = self._target, self._target.place, self.log
        self._resources.enter_context(self._filter)
        mailbox: Mailbox
        if not isinstance(place, Account):
            mailbox = Maildir(place, log.warn_hourly)
            mailbox.folders()  # so that a mistyped path leaves nothing in the store
        memory = self._filter.mailbox_memory(log.subject)
        if not self._dry_run and not self._resources.enter_context(memory.claim()):
            log.hourly("another watcher has this mailbox, so this one stands by")
            self.close()
            return None
        if isinstance(place, Account):
            mailbox = Imap(place, target.settings, log.warn_hourly, readonly=self._dry_run)
        self._resources.enter_context(closing(mailbox))
        self._watcher = Watcher(
            mailbox, memory, self._filter, target, log, self._stop, self._dry_run
        )
        return self._watcher


def run_once(sessions: list[Session]) -> bool:
    """Catch up with each mailbox. Return whether all went well."""
    went_well = True
    for session in sessions:
        with closing(session):
            went_well &= _try_catching_up(session) is None
    return went_well


def run_until_stopped(sessions: list[Session], stop: Event, retraining: Settings | None) -> bool:
    """Follow each mailbox, retraining by any settings given. Return false if none can ever work."""
    # Before any thread starts, so that a first run can fork.
    errors = [_try_catching_up(session) for session in sessions]
    if all(isinstance(error, SettingsError | InputError) for error in errors):
        return False
    crashed = Event()

    def run(job: Callable[[], None]) -> None:
        try:
            job()
        except BaseException:
            crashed.set()  # a process that looks alive but watches nothing is worse than none
            stop.set()
            raise

    jobs: list[Callable[[], None]] = [session.follow for session in sessions]
    if retraining:
        log = MailboxLog("retrain")
        jobs.append(partial(retrain_every, retraining, stop, log.info, log.error))
    threads = [Thread(target=run, args=(job,), daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    stop.wait()
    # Whatever is still running then is safe to cut short.
    deadline = time.monotonic() + _STOP_SECONDS
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return not crashed.is_set()


def _try_catching_up(session: Session) -> SpamFilterError | None:
    try:
        session.catch_up()
    except SpamFilterError as error:
        session.log.error(str(error))
        session.close()
        return error
    return None
