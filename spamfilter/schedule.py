"""Retraining at intervals."""

import time
from collections.abc import Callable
from threading import Event

from spamfilter.errors import SpamFilterError
from spamfilter.filter import SpamFilter
from spamfilter.settings import Settings


def retrain_every(
    settings: Settings,
    stop: Event,
    say: Callable[[str], None],
    complain: Callable[[str], None],
    workers: int = 1,
    at_once: bool = False,
) -> None:
    """Retrain until `stop` is set. Outcomes go to `say`, and trouble to `complain`.

    A failure is tried again at the next turn. The first turn is counted from the last retraining,
    so restarts cannot put it off for ever.
    """
    seconds = settings.retrain.interval
    with SpamFilter(settings=settings) as spam_filter:
        wait = 0 if at_once else _until_due(spam_filter, seconds)
        while not stop.wait(wait):
            wait = seconds
            try:
                retraining = spam_filter.retrain(workers)
            except SpamFilterError as error:
                complain(f"retraining failed: {error}")
            else:
                for unreadable in retraining.unreadable:
                    complain(f"retraining skipped {unreadable.source}: {unreadable.reason}")
                say(str(retraining))
            spam_filter.close()


def _until_due(spam_filter: SpamFilter, seconds: float) -> float:
    try:
        status = spam_filter.status()
    except SpamFilterError:
        return seconds
    last = status.last_retraining or status.first_lesson
    return max(0, min(seconds, last + seconds - time.time())) if last else seconds
