"""The report: one HTML page, which loads nothing and runs nothing. It is also the overview."""

from base64 import b64encode
from concurrent.futures import Future, ThreadPoolExecutor, wait
from hashlib import sha256
from importlib.resources import files
from threading import Lock

from spamfilter.filter import SpamFilter
from spamfilter.review.display import templates
from spamfilter.review.figures import (
    calendar,
    days_chart,
    errors,
    errors_chart,
    recent_days,
    scores_chart,
    stretches,
    verdicts,
)
from spamfilter.stats.conjugate import Rate
from spamfilter.upkeep.overview import Figures

PATIENCE = 0.1  # seconds for which the overview waits for fresh figures, if it has older ones
_OUTCOMES = ("ham", "unsure", "spam", "errors")


def render(figures: Figures) -> str:
    """Return the whole page."""
    style = files(__package__).joinpath("static/page.css").read_text("utf-8")
    return (
        templates()
        .get_template("report.html")
        .render(
            figures._asdict(),
            style=style,
            style_digest=b64encode(sha256(style.encode()).digest()).decode(),
            sections=_sections(figures),
        )
    )


def _sections(figures: Figures) -> str:
    """Return the charts and tables, as HTML."""
    lessons = {label: figures.lessons[label] for label in ("ham", "spam")}
    scores = {label: group.log_odds for label, group in lessons.items()}
    days, starts, counts = calendar(lessons, figures.made_at)
    recent = recent_days(figures.judged, figures.made_at)
    judged = {kind: [getattr(day, kind) for day in recent] for kind in _OUTCOMES}
    return (
        templates()
        .get_template("figures.html")
        .render(
            figures._asdict(),
            errors_chart=errors_chart,
            scores_chart=scores_chart,
            scores=scores,
            verdicts={label: verdicts(scores[label], figures.thresholds) for label in scores},
            errors=Rate(*map(sum, zip(*(errors(*each) for each in scores.items()), strict=True))),
            stretches={label: stretches(label, group) for label, group in lessons.items()},
            period_days=days,
            lessons_chart=days_chart("Lessons over time", starts, counts),
            recent=recent,
            judged={kind: sum(by_day) for kind, by_day in judged.items()},
            judged_chart=days_chart("Mail judged", [day.day for day in recent], judged),
            last_lesson=max(int(group.times.max(initial=0)) for group in lessons.values()),
        )
    )


class LatestFigures:
    """The figures take a pass over every lesson and word, so a large store's are made ahead."""

    def __init__(self, spam_filter: SpamFilter) -> None:
        self._filter = spam_filter
        self._worker, self._lock = ThreadPoolExecutor(1), Lock()
        self._latest: tuple[Figures, str] | None = None
        self._making: Future[tuple[Figures, str]] = self._worker.submit(self._make)

    def get(self, fresh: bool) -> tuple[Figures, str, bool]:
        """Return the figures, their HTML, and whether newer ones are coming."""
        with self._lock:
            if self._making.done():
                self._making = self._worker.submit(self._make)
            making = self._making
        if self._latest and not fresh and not wait([making], PATIENCE).done:
            return *self._latest, True
        return *making.result(), False

    def _make(self) -> tuple[Figures, str]:
        figures = self._filter.overview()
        self._latest = figures, _sections(figures)
        return self._latest
