"""The overview: the report's figures, and how each watcher and the daemon are doing."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Lock

from jinja2 import Environment

from spamfilter.filter import SpamFilter
from spamfilter.review.report import render_sections
from spamfilter.serve.probe import probe
from spamfilter.upkeep.findings import Finding
from spamfilter.upkeep.overview import Figures

PATIENCE = 0.1  # seconds for which the page waits for fresh figures, if it has older ones
PROBE_TIMEOUT = 2.0


class LatestFigures:
    """The figures take a pass over every lesson and word, so a large store's are made ahead."""

    def __init__(self, spam_filter: SpamFilter, jinja: Environment) -> None:
        self._filter, self._jinja = spam_filter, jinja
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
        self._latest = figures, render_sections(self._jinja, figures)
        return self._latest


def daemon_health(spam_filter: SpamFilter) -> Iterator[Finding]:
    """Ask the daemon, if the settings have one."""
    if spam_filter.settings.serve.addresses:
        yield from probe(spam_filter.settings.serve, spam_filter.location, PROBE_TIMEOUT)
