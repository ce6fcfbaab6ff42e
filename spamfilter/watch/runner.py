"""Run watchers, once or until stopped."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from threading import Event, Thread

from spamfilter.errors import InputError, SettingsError, SpamFilterError
from spamfilter.filter import SpamFilter
from spamfilter.schedule import retrain_every
from spamfilter.settings import Settings
from spamfilter.settings.watch import WatchSettings
from spamfilter.watch.log import MailboxLog
from spamfilter.watch.rounds import Rounds, is_pattern
from spamfilter.watch.target import Target
from spamfilter.watch.watcher import Session

_STOP_SECONDS = 10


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
