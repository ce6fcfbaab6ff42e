"""The report's rates and series, and its charts as SVG shapes, which the style sheet colours."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from spamfilter.models.model import Floats
from spamfilter.results import JudgedDay
from spamfilter.stats.conjugate import Rate
from spamfilter.upkeep.overview import Lessons

MIN_PERIODS, MAX_PERIODS = 14, 60
MAX_STRETCHES, MIN_STRETCH = 12, 25
RECENT_DAYS = 30
WIDE, HALF, HEIGHT = 880, 430, 230
LEFT, RIGHT, TOP, BOTTOM = 52, 14, 22, 28
BINS = 60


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
    counts = {label: np.histogram(lessons[label].times, edges)[0].tolist() for label in lessons}
    return days, starts, counts


class Plot:
    """Axes on which x runs from 0 to 1, and y from 0 to a round number."""

    def __init__(
        self, name: str, width: int, most: float, spell: Callable[[float], str] = "{:,.0f}".format
    ) -> None:
        self.name, self.width, self.height = name, width, HEIGHT
        size = 10 ** math.floor(math.log10(most / 4))
        step = next(size * factor for factor in (1, 2, 5, 10) if size * factor * 4 >= most)
        steps = math.ceil(most / step)
        self._top: float = step * steps
        self.shapes: list[tuple[str, object, str]] = []  # each one's tag, attributes and text
        for tick in (step * number for number in range(steps + 1)):
            self.line("grid", [(0, tick), (1, tick)])
            self._text(LEFT - 8, self._y(tick) + 4, "end", spell(tick))

    def line(self, style: str, points: Iterable[tuple[float, float]]) -> None:
        path = " ".join(f"{self._x(x):.1f},{self._y(y):.1f}" for x, y in points)
        self._add("polyline", {"class": style, "points": path})

    def box(self, style: str, x0: float, x1: float, y0: float, y1: float, tip: str) -> None:
        """Draw a rectangle, tall enough to be seen however little it stands for."""
        height = max(self._y(y0) - self._y(y1), 1.5)
        left, top = self._x(x0), self._y(y0) - height
        place = {"x": left, "y": top, "width": self._x(x1) - left, "height": height}
        self._add("rect", {"class": style, **place}, tip)

    def marker(self, x: float, text: str, anchor: str) -> None:
        """Draw an upright line, with a name above it."""
        self.line("marker", [(x, 0), (x, self._top)])
        self._text(self._x(x), TOP - 8, anchor, text)

    def label(self, x: float, text: str, anchor: str = "middle") -> None:
        self._text(self._x(x), HEIGHT - 8, anchor, text)

    def _text(self, x: float, y: float, anchor: str, text: str) -> None:
        self._add("text", {"x": float(x), "y": float(y), "text-anchor": anchor}, text)

    def _add(self, tag: str, attributes: dict[str, str | float], text: str = "") -> None:
        short = {key: f"{v:.1f}" if isinstance(v, float) else v for key, v in attributes.items()}
        self.shapes.append((tag, short, text))

    def _x(self, x: float) -> float:
        return LEFT + x * (self.width - LEFT - RIGHT)

    def _y(self, y: float) -> float:
        return HEIGHT - BOTTOM - y / self._top * (HEIGHT - TOP - BOTTOM)


def days_chart(
    name: str, starts: Sequence[date | str], counts: Mapping[str, Sequence[int]]
) -> Plot:
    """Draw a bar for each period, with each kind's count on top of the one before."""
    periods = list(zip(*counts.values(), strict=True))
    plot, width = Plot(name, WIDE, max(4, *map(sum, periods))), 1 / len(starts)
    for place, (day, period) in enumerate(zip(starts, periods, strict=True)):
        sides, below = ((place + 0.12) * width, (place + 0.88) * width), 0
        parts = dict(zip(counts, period, strict=True))
        tip = f"{day}: " + ", ".join(f"{count:,} {kind}" for kind, count in parts.items())
        for kind, count in parts.items():
            if count:
                plot.box(kind, *sides, below, below + count, tip)
                below += count
        if (len(starts) - place) % math.ceil(len(starts) / 7) == 0:
            plot.label((place + 0.5) * width, str(day))
    return plot


def errors_chart(label: str, stretches: Sequence[Stretch]) -> Plot:
    """Draw each stretch's error as a line, within the box of its credible interval."""
    intervals = [stretch.errors.interval() for stretch in stretches]
    most = max(high for _, high in intervals)
    plot = Plot(f"Errors on {label} over time", HALF, most, lambda share: f"{100 * share:g}%")
    width = 1 / len(stretches)
    for place, (stretch, interval) in enumerate(zip(stretches, intervals, strict=True)):
        sides = (place + 0.06) * width, (place + 0.94) * width
        tip = f"From lesson {stretch.first:,}: {stretch.errors}"
        plot.box(f"{label} faint", *sides, *interval, tip)
        plot.line(f"{label} level", [(side, stretch.errors.share) for side in sides])
    first, last = stretches[0], stretches[-1]
    plot.label(0, f"oldest, {date.fromtimestamp(first.began)}", "start")
    plot.label(1, f"newest, {date.fromtimestamp(last.ended)}", "end")
    return plot


def scores_chart(scores: dict[str, Floats], thresholds: tuple[float, float]) -> Plot:
    """Draw each class's histogram, and the thresholds. The end bars take in what lies beyond."""
    typical = np.nanquantile(np.abs(np.concatenate(list(scores.values()))), 0.99)
    reach = 5 * math.ceil(max(float(typical), *map(abs, thresholds), 1) * 1.05 / 5)
    edges = np.linspace(-reach, reach, BINS + 1)
    counts = {
        label: np.histogram(values[~np.isnan(values)].clip(-reach, reach), edges)[0].tolist()
        for label, values in scores.items()
    }
    plot = Plot("Histogram of scores", WIDE, max(4, *map(max, counts.values())))
    for place in range(BINS):
        # The shorter bar is drawn last, since the few on the wrong side are what matters.
        for count, label in sorted(((bars[place], n) for n, bars in counts.items()), reverse=True):
            if count:
                tip = f"{edges[place]:+.1f} to {edges[place + 1]:+.1f}: {count:,} {label}"
                plot.box(label, (place + 0.06) / BINS, (place + 0.94) / BINS, 0, count, tip)
    ham_below, spam_from = thresholds
    plot.marker((ham_below / reach + 1) / 2, f"ham below {ham_below:+.1f}", "end")
    plot.marker((spam_from / reach + 1) / 2, f"spam from {spam_from:+.1f}", "start")
    for step in range(11):
        plot.label(step / 10, f"{reach * (step - 5) // 5:+}" if step != 5 else "0")
    return plot
