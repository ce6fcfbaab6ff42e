"""Retraining at intervals."""

import time
from collections.abc import Callable
from threading import Event

from spamfilter.errors import SettingsError, SpamFilterError
from spamfilter.filter import SpamFilter
from spamfilter.settings import Settings


def retrain_every(
    settings: Settings,
    seconds: float,
    stop: Event,
    report: Callable[[str], None],
    workers: int = 1,
    at_once: bool = False,
) -> None:
    """Retrain until `stop` is set. A failure is reported, and tried again at the next turn.

    The first turn is counted from the last retraining, so restarts cannot put it off for ever.
    """
    if seconds <= 0:
        raise SettingsError("the time between retrainings must be more than zero")
    with SpamFilter(settings=settings) as spam_filter:
        wait = 0 if at_once else _until_due(spam_filter, seconds)
        while not stop.wait(wait):
            wait = seconds
            try:
                report(str(spam_filter.retrain(workers)))
            except SpamFilterError as error:
                report(f"retraining failed: {error}")
            spam_filter.close()


def _until_due(spam_filter: SpamFilter, seconds: float) -> float:
    try:
        status = spam_filter.status()
    except SpamFilterError:
        return seconds
    last = status.last_retraining or status.first_lesson
    return max(0, min(seconds, last + seconds - time.time())) if last else seconds
