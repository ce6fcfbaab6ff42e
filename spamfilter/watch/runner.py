"""Run the watchers of all the mailboxes, once or until stopped.

Each mailbox has a thread, except that the Maildirs which fit a pattern are visited in turn.
"""

import glob
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from threading import Event, Thread

from spamfilter.errors import InputError, SettingsError, SpamFilterError
from spamfilter.filter import SpamFilter
from spamfilter.schedule import retrain_every
from spamfilter.settings import Settings
from spamfilter.settings.watch import Account, WatchSettings
from spamfilter.watch.log import MailboxLog
from spamfilter.watch.mailbox import MailboxError
from spamfilter.watch.maildir import Maildir, is_linked
from spamfilter.watch.target import Target
from spamfilter.watch.watcher import REST_RATIO, HealthReporter, Session

_STOP_SECONDS = 10
MIN_LESSONS = 200  # of each user's first run, however many share the store
_FIELD = re.compile(r"\{(user|domain)\}")


def is_pattern(place: Account | str) -> bool:
    """Whether a location stands for many users' Maildirs."""
    return isinstance(place, str) and "{user}" in place


def find_maildirs(pattern: str, settings: Settings) -> dict[str, str]:
    """Return each path that fits, with its user's name as the daemon spells it."""
    pieces = _FIELD.split(pattern)
    texts, fields = pieces[::2], pieces[1::2]
    if len(set(fields)) < len(fields):
        raise SettingsError("a pattern can hold {user} and {domain} once each")
    shape = re.compile("([^/]+)".join(map(re.escape, texts)))
    found = {}
    for path in sorted(glob.glob("*".join(map(glob.escape, texts)))):
        if (match := shape.fullmatch(path)) and os.path.isdir(path):
            named = dict(zip(fields, match.groups(), strict=True))
            domain = f"@{named['domain']}" if "domain" in named else ""
            if user := settings.user_at(named["user"] + domain):
                found[path] = user
    return found


@dataclass
class _Visited:
    session: Session
    maildir: Maildir
    stamps: object = None
    due: float = 0


class Rounds:
    """Does for a pattern what a Session does for one mailbox. No user's trouble stops another.

    Only one mailbox is in memory at a time, and one that has not changed costs a few `stat` calls.
    """

    def __init__(
        self, target: Target, spam_filter: SpamFilter, stop: Event, dry_run: bool, sweep: bool
    ) -> None:
        if spam_filter.user:
            raise SettingsError("a pattern names its own users, so it cannot be given one")
        learn_only = target.settings.learn_only is not False
        self.log = MailboxLog(str(target.place), dry_run)
        settings = target.settings._replace(learn_only=learn_only)
        self._target = target._replace(settings=settings, fits_a_pattern=True)
        self._health = HealthReporter(spam_filter, self.log, stop)
        self._filter, self._stop, self._sweep = spam_filter, stop, sweep
        self._visited: dict[str, _Visited] = {}

    def close(self) -> None:
        """Let go of the store."""
        self._filter.close()

    def catch_up(self, every: float | None = None) -> None:
        """Make one round. The next is due in `every` seconds, if that is known."""
        try:
            self._visit_all()
        except SpamFilterError as error:
            self._health.report(str(error), every)
            raise
        self._health.report(None, every)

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

    def _visit_all(self) -> None:
        found = find_maildirs(str(self._target.place), self._filter.settings)
        if not found:
            raise InputError("nothing fits this pattern")
        self._visited = {path: each for path, each in self._visited.items() if path in found}
        keep = max(MIN_LESSONS, self._filter.settings.retrain.keep // len(found))
        failed = 0
        for path, user in found.items():
            if self._stop.is_set():
                return
            try:
                self._visit(self._target._replace(place=path, keep=keep), user)
            except SpamFilterError as error:
                self.log.warn_hourly(f"{path}: {error}")
                failed += 1
        if failed:
            raise MailboxError(f"{failed} of {len(found)} Maildirs could not be watched")

    def _visit(self, target: Target, user: str) -> None:
        path, settings = str(target.place), self._filter.settings
        personal = settings.serve.personal_models
        if (
            settings.teachers
            and user not in map(settings.user_at, settings.teachers)
            and not personal
        ):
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
            visited.due = visited.session.catch_up()
        visited.stamps = stamps


def sessions_for(
    targets: list[Target], settings: Settings, stop: Event, dry_run: bool, sweep: bool
) -> list[Session | Rounds]:
    """Return what will watch each target."""
    # Without [watch], or every mailbox's filter would check every mailbox again.
    settings = settings._replace(watch=WatchSettings())
    return [
        (Rounds if is_pattern(target.place) else Session)(
            target, SpamFilter(settings=settings, user=target.settings.user), stop, dry_run, sweep
        )
        for target in targets
    ]


def run_once(sessions: Sequence[Session | Rounds]) -> bool:
    """Catch up with each mailbox. Return whether all went well."""
    went_well = True
    for session in sessions:
        with closing(session):
            went_well &= _try_catching_up(session) is None
    return went_well


def run_until_stopped(
    sessions: Sequence[Session | Rounds], stop: Event, retraining: Settings | None
) -> bool:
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


def _try_catching_up(session: Session | Rounds) -> SpamFilterError | None:
    try:
        session.catch_up()
    except SpamFilterError as error:
        session.log.error(str(error))
        session.close()
        return error
    return None
