"""Run the watchers of all the mailboxes, once or until stopped.

Each mailbox has a thread, except that the Maildirs which fit a pattern are visited in turn.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory
from threading import Event, Thread

from spamfilter.errors import InputError, SettingsError, SpamFilterError
from spamfilter.filter import SpamFilter
from spamfilter.schedule import retrain_every
from spamfilter.settings import Settings
from spamfilter.settings.watch import WatchSettings
from spamfilter.watch.log import MailboxLog
from spamfilter.watch.mailbox import MailboxError
from spamfilter.watch.maildir import Maildir, is_linked
from spamfilter.watch.target import Target, find_maildirs
from spamfilter.watch.watcher import REST_RATIO, Session

_STOP_SECONDS = 10
MIN_LESSONS = 200  # of each user's first run, however many share the store


@dataclass
class _Visited:
    session: Session
    maildir: Maildir
    stamps: object = None
    due: float = 0


class Rounds(Session):
    """The session of a pattern, which visits each Maildir. No user's trouble stops another.

    Only one mailbox is in memory at a time, and one that has not changed costs a few `stat` calls.
    """

    def __init__(
        self, target: Target, spam_filter: SpamFilter, stop: Event, dry_run: bool, sweep: bool
    ) -> None:
        if spam_filter.user:
            raise SettingsError("a pattern names its own users, so it cannot be given one")
        settings = target.settings._replace(learn_only=target.settings.learn_only is not False)
        super().__init__(target._replace(settings=settings), spam_filter, stop, dry_run, sweep)
        self._visited: dict[str, _Visited] = {}

    def follow(self) -> None:
        """Make rounds until stopped, with more rest between them than they take."""
        rest = self._target.poll
        while not self._stop.is_set():
            began = time.monotonic()
            try:
                self.catch_up(rest)
            except SpamFilterError as error:
                self.log.warn_hourly(str(error))
            rest = max(self._target.poll, REST_RATIO * (time.monotonic() - began))
            self._stop.wait(rest)

    def _do_all(self) -> bool:
        found = find_maildirs(str(self._target.place), self._filter.settings)
        if not found:
            raise InputError("nothing fits this pattern")
        self._visited = {path: each for path, each in self._visited.items() if path in found}
        keep = max(MIN_LESSONS, self._filter.settings.retrain.keep // len(found))
        failed = 0
        for path, user in found.items():
            if self._stop.is_set():
                return False
            try:
                self._visit(self._target._replace(place=path, keep=keep, fits_a_pattern=True), user)
            except SpamFilterError as error:
                self.log.warn_hourly(f"{path}: {error}")
                failed += 1
        if failed:
            raise MailboxError(f"{failed} of {len(found)} Maildirs could not be watched")
        return True

    def _visit(self, target: Target, user: str) -> None:
        path, settings = str(target.place), self._filter.settings
        personal = settings.serve.personal_models
        is_teacher = not settings.teachers or user in map(settings.user_at, settings.teachers)
        if not (is_teacher or personal):
            return  # there is no model that this user may teach
        if is_linked(path):  # or one user could have another's mail learned under their own name
            self.log.warn_hourly(f"{path} is left out, as it is reached by a symbolic link")
            return
        if path not in self._visited:
            theirs = self._filter.for_user(user, shares=True, personal=personal)
            session = Session(target, theirs, self._stop, self.log.dry_run, self._sweep)
            self._visited[path] = _Visited(session, Maildir(path, session.log.warn_hourly, False))
        visited = self._visited[path]
        if visited.maildir.stamps() == visited.stamps and time.time() < visited.due:
            return
        visited.maildir.folders()
        stamps = visited.maildir.stamps()  # before the visit, so that no change is missed
        with closing(visited.session):
            visited.session.catch_up()
            visited.due = visited.session.next_due()
        visited.stamps = stamps


def sessions_for(
    targets: list[Target], settings: Settings, stop: Event, dry_run: bool, sweep: bool
) -> list[Session]:
    """Return what will watch each target."""
    # Without [watch], or every mailbox's filter would check every mailbox again.
    settings = settings._replace(watch=WatchSettings())
    return [
        (Rounds if target.is_pattern else Session)(
            target, SpamFilter(settings=settings, user=target.settings.user), stop, dry_run, sweep
        )
        for target in targets
    ]


def watch(
    targets: list[Target], settings: Settings, stop: Event, once: bool, dry_run: bool, sweep: bool
) -> bool:
    """Catch up `once`, or else until stopped. Return whether that went well."""
    with _sparing_the_store(settings) if dry_run else nullcontext(settings) as settings:
        sessions = sessions_for(targets, settings, stop, dry_run, sweep)
        if not once:
            retraining = settings if settings.retrain.every and not dry_run else None
            return _follow_all(sessions, stop, retraining)
        went_well = True
        for session in sessions:
            with closing(session):
                went_well &= _try_catching_up(session) is None
        return went_well


@contextmanager
def _sparing_the_store(settings: Settings) -> Iterator[Settings]:
    """An upgrade cannot be undone, so a dry run gets a copy of an older release's store."""
    with TemporaryDirectory(prefix="spamfilter-") as folder:
        copy = os.path.join(folder, "dry-run.db")
        with SpamFilter(settings=settings) as spam_filter:
            is_outdated = spam_filter.copy_if_outdated(copy)
        yield settings._replace(db=copy) if is_outdated else settings


def _follow_all(sessions: Sequence[Session], stop: Event, retraining: Settings | None) -> bool:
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
    # A signal that lands on another thread is acted on only once this one wakes.
    while not stop.wait(1):
        pass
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
