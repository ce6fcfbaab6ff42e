"""Counters in memory that all the daemon's processes share, and their text for Prometheus.

Each process adds only to a row of its own, so none needs a lock. A replacement takes over its
predecessor's row, so no count is lost.
"""

import mmap
import time
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

# Each counter's help, its label, and the label's values. Any other value counts as the last.
_COUNTERS = {
    "messages": ("Messages judged.", "verdict", ("spam", "ham", "unsure")),
    "errors": (
        "Messages that were not scored, and lessons that were not learned.",
        "code",
        (
            *("store-missing", "store-locked", "store-unavailable", "store-corrupt"),
            *("store-version", "not-allowed", "bad-input", "bad-settings", "internal-error"),
        ),
    ),
    "lessons": ("Lessons taken.", "label", ("spam", "ham", "forget")),
    "outgoing_messages": ("Authenticated messages, which pass unjudged.", "", ("",)),
    "dropped_connections": ("Connections ended by a refusal, a fault or a limit.", "", ("",)),
}
_BOUNDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0)

_SERIES = [(name, value) for name, (_, _, values) in _COUNTERS.items() for value in values]
_PLACES = {series: place for place, series in enumerate(_SERIES)}
_BUCKETS = len(_SERIES)
_SECONDS = _BUCKETS + len(_BOUNDS) + 1
_WIDTH = _SECONDS + 1


def _shared_numbers(count: int) -> "memoryview[float]":
    return memoryview(mmap.mmap(-1, 8 * count)).cast("d")


class Counters:
    """One process's row."""

    def __init__(self) -> None:
        self.row = _shared_numbers(_WIDTH)

    def add(self, name: str, value: str = "") -> None:
        """Count one event."""
        place = _PLACES.get((name, value))
        self.row[_PLACES[name, _COUNTERS[name][2][-1]] if place is None else place] += 1

    def add_scan(self, seconds: float) -> None:
        """Note how long a message waited for its verdict."""
        self.row[_BUCKETS + bisect_left(_BOUNDS, seconds)] += 1
        self.row[_SECONDS] += seconds


class Metrics:
    """All the rows. Make it, and each row, before forking."""

    def __init__(self) -> None:
        self._counters: list[Counters] = []
        self._last_lesson = _shared_numbers(1)

    def new_row(self) -> Counters:
        """Counters for one more process."""
        self._counters.append(Counters())
        return self._counters[-1]

    def note_last_lesson(self, at: float | None) -> None:
        """Say when the shared model last learned, if it ever has."""
        self._last_lesson[0] = at or 0

    def text(self) -> str:
        """The sums, in Prometheus's text format."""
        return "".join(f"{line}\n" for line in self._lines())

    def _lines(self) -> Iterator[str]:
        sums = [sum(each.row[place] for each in self._counters) for place in range(_WIDTH)]
        for name, (meaning, label, values) in _COUNTERS.items():
            yield from _heading(f"{name}_total", "counter", meaning)
            for value in values:
                labels = f'{{{label}="{value}"}}' if label else ""
                yield f"spamfilter_{name}_total{labels} {sums[_PLACES[name, value]]:.0f}"

        name = "scan_duration_seconds"
        yield from _heading(name, "histogram", "Time from a message's last byte to its verdict.")
        counts = list(accumulate(sums[_BUCKETS:_SECONDS]))
        for bound, count in zip((*_BOUNDS, "+Inf"), counts, strict=True):
            yield f'spamfilter_{name}_bucket{{le="{bound}"}} {count:.0f}'
        yield f"spamfilter_{name}_sum {sums[_SECONDS]:.6f}"
        yield f"spamfilter_{name}_count {counts[-1]:.0f}"

        if at := self._last_lesson[0]:
            yield from _heading("model_age_seconds", "gauge", "Time since the last shared lesson.")
            yield f"spamfilter_model_age_seconds {max(0, time.time() - at):.0f}"


def _heading(name: str, kind: str, meaning: str) -> list[str]:
    return [f"# HELP spamfilter_{name} {meaning}", f"# TYPE spamfilter_{name} {kind}"]
