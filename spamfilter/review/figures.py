"""The rates and series that the report draws."""

import math
import time
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from spamfilter.models.model import Floats
from spamfilter.results import JudgedDay
from spamfilter.stats.conjugate import Rate
from spamfilter.upkeep.overview import Lessons

LABELS = ("spam", "ham")
MIN_PERIODS, MAX_PERIODS = 14, 60
MAX_STRETCHES, MIN_STRETCH = 12, 25
RECENT_DAYS = 30


class Stretch(NamedTuple):
    """The errors in a run of one class's scored lessons."""

    first: int  # counted from 1
    began: int
    ended: int
    errors: Rate


def errors(label: str, log_odds: Floats) -> Rate:
    """Count the scores that are on the wrong side of even odds, as `retrain` does."""
    scored = log_odds[~np.isnan(log_odds)]
    return Rate(int(((scored > 0) != (label == "spam")).sum()), len(scored))


def verdicts(log_odds: Floats, thresholds: tuple[float, float]) -> dict[str, Rate]:
    """Return the share of the scores that would get each verdict."""
    ham, spam = int((log_odds < thresholds[0]).sum()), int((log_odds >= thresholds[1]).sum())
    trials = int((~np.isnan(log_odds)).sum())
    counts = {"ham": ham, "unsure": trials - ham - spam, "spam": spam}
    return {verdict: Rate(count, trials) for verdict, count in counts.items()}


def stretches(label: str, lessons: Lessons) -> list[Stretch]:
    """Divide a class's scored lessons into equal runs.

    Runs of days would not do: bulk training teaches years of mail in one second.
    """
    scored = np.flatnonzero(~np.isnan(lessons.log_odds))
    runs = np.array_split(scored, min(max(len(scored) // MIN_STRETCH, 1), MAX_STRETCHES))
    return [
        Stretch(
            int(run[0]) + 1,
            int(lessons.times[run[0]]),
            int(lessons.times[run[-1]]),
            errors(label, lessons.log_odds[run]),
        )
        for run in runs
        if len(run)
    ]


def recent_days(judged: Sequence[JudgedDay], now: int) -> list[JudgedDay]:
    """Return each of the last RECENT_DAYS, oldest first, with zeros where nothing was judged."""
    known, today = {each.day: each for each in judged}, date.fromtimestamp(now)
    days = (str(today - timedelta(back)) for back in reversed(range(RECENT_DAYS)))
    return [known.get(day, JudgedDay(day, 0, 0, 0, 0)) for day in days]


def calendar(lessons: dict[str, Lessons], now: int) -> tuple[int, list[date], dict[str, list[int]]]:
    """Return the days in a period, each period's first day, and the lessons taught in each."""
    times = np.concatenate([[now], *(group.times for group in lessons.values())])
    first, last = date.fromtimestamp(times.min()), date.fromtimestamp(times.max())
    span = (last - first).days + 1
    days = 1 if span <= MAX_PERIODS else 7 * math.ceil(span / 7 / MAX_PERIODS)
    periods = max(math.ceil(span / days), MIN_PERIODS)
    starts = [last + timedelta(1 - days * back) for back in range(periods, 0, -1)]
    edges = [*(time.mktime(day.timetuple()) for day in starts), math.inf]
    counts = {label: np.histogram(lessons[label].times, edges)[0].tolist() for label in LABELS}
    return days, starts, counts
