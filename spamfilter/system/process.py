"""This process's share of the machine, and how it is told to stop."""

import os
import resource
import signal
from contextlib import suppress
from threading import Event

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def cores() -> int:
    """Return how many cores this process may use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return allowed or 1


def lower_priority() -> None:
    """Let other processes go first."""
    os.nice(10)


def allow_many_files() -> None:
    """Raise the limit on open files as far as is allowed."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def return_freed_memory() -> None:
    """Stop glibc from raising its thresholds, after which it keeps each discarded model's room."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 512 * 1024)
        mallopt(_M_TRIM_THRESHOLD, 2 * 1024 * 1024)


def stop_on(*signals: signal.Signals) -> Event:
    """Return an event that these signals set. The same signal again ends the process at once."""
    stop = Event()

    def wind_down(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in signals:
        signal.signal(number, wind_down)
    return stop
