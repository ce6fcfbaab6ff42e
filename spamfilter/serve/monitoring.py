"""The daemon's log and counters: each job gets one line on stderr, and is counted once.

The counters are in memory that all the daemon's processes share. Each process adds only to a row
of its own, so none needs a lock. A replacement takes over its predecessor's row.
"""

import mmap
import sys
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import TypeAlias

from spamfilter.mail.verdict_headers import Judgement
from spamfilter.serve.conversation import Job, Outcome, Score, Teach
from spamfilter.system.log import Outlet, log, log_to

# Each counter's help, its label, and the label's values.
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

# A row holds each counter, then the histogram's buckets, and then its sum.
_SERIES = [(name, value) for name, (_, _, values) in _COUNTERS.items() for value in values]
_PLACES = {series: place for place, series in enumerate(_SERIES)}
_BUCKETS = len(_SERIES)
_SECONDS = _BUCKETS + len(_BOUNDS) + 1

SharedNumbers: TypeAlias = "memoryview[float]"


def start_log() -> Outlet:
    """Send the log to stderr, each line after its time."""
    log_to(
        outlet := Outlet(sys.__stderr__, lambda line: f"{_stamp(time.time() // 1)} {line[:2000]}")
    )
    return outlet


class Reporter:
    """Tells the log and the counters what one process has done, and then `on_done`."""

    def __init__(
        self,
        outlet: Outlet,
        row: SharedNumbers,
        on_done: Callable[[Job, Outcome], None] = lambda job, outcome: None,
    ) -> None:
        self._outlet = outlet
        self._row = row
        self._on_done = on_done

    def job(self, protocol: str, job: Job, outcome: Outcome, seconds: float) -> None:
        """Count a job and write its line, which holds none of the message's text."""
        if isinstance(outcome, Judgement):
            rule = f" rule={outcome.rule}" if outcome.rule else ""
            what = f"verdict={outcome.verdict} score={outcome.points:.1f}{rule}"
            what = f"error={outcome.error}" if outcome.error else what
            if isinstance(job, Score) and not (job.is_probe or job.is_repeat):
                self._count("messages", outcome.verdict, outcome.error)
                self._row[_BUCKETS + bisect_left(_BOUNDS, seconds)] += 1
                self._row[_SECONDS] += seconds
        elif isinstance(job, Teach):
            label, changed = job.label or "forget", "yes" if outcome.changed else "no"
            result = f"error={outcome.error}" if outcome.error else f"changed={changed}"
            what = f"tell={label} {result}"
            self._count("lessons", label, outcome.error)
        else:
            what = "skipped=outgoing"
            self._count("outgoing_messages")
        if job.user and (job.personal or isinstance(job, Teach)):
            what = f"user={_word(job.user)} {what}"
        cost = f"bytes={job.message.size} ms={1000 * seconds:.1f}"
        self._outlet.write(f"{protocol} id={_word(job.queue_id) or '-'} {what} {cost}")
        self._on_done(job, outcome)

    def dropped(self, protocol: str, reason: str) -> None:
        """Note a connection that did not end as it should."""
        self._count("dropped_connections")
        log.warning(f"{protocol} closed a connection: {reason}")

    def _count(self, name: str, value: str = "", error: str | None = None) -> None:
        series = ("errors", error) if error else (name, value)
        self._row[_PLACES[series if series in _PLACES else ("errors", "internal-error")]] += 1


class Metrics:
    """All the rows. Make it, and each row, before forking."""

    def __init__(self) -> None:
        self._rows: list[SharedNumbers] = []
        self._last_lesson = _shared_numbers(1)

    def new_row(self) -> SharedNumbers:
        """Counters for one more process."""
        self._rows.append(_shared_numbers(_SECONDS + 1))
        return self._rows[-1]

    def note_last_lesson(self, at: float | None) -> None:
        """Say when the shared model last learned, if it ever has."""
        self._last_lesson[0] = at or 0

    def text(self) -> str:
        """The sums, in Prometheus's text format."""
        return "".join(f"{line}\n" for line in self._lines())

    def _lines(self) -> Iterator[str]:
        sums = [sum(column) for column in zip(*self._rows, strict=True)]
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


@lru_cache(1)
def _stamp(second: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(second))


def _word(text: str) -> str:
    """A client's text, unable to pass for further fields."""
    return text[:100].replace(" ", "_").replace("=", "_")


def _shared_numbers(count: int) -> SharedNumbers:
    return memoryview(mmap.mmap(-1, 8 * count)).cast("d")


def _heading(name: str, kind: str, meaning: str) -> list[str]:
    return [f"# HELP spamfilter_{name} {meaning}", f"# TYPE spamfilter_{name} {kind}"]
