"""Long jobs: spread over the cores, in order and with bounded memory, and telling of progress."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from spamfilter.errors import SpamFilterError

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")
# Told the stage, how many messages have just been done, and how many there are, if that is known.
Progress = Callable[[str, int, int | None], None]

MAX_WORKERS = 8  # beyond this, the one process that gathers the outcomes is the limit
JOBS_AHEAD = 3  # for each worker
MIN_JOBS = 3  # fewer are done sooner than workers could start

_work: Callable[[Any], Any]


def no_progress(stage: str, done: int, total: int | None) -> None:
    """Report to nobody."""


def cores(most: int = MAX_WORKERS) -> int:
    """Return how many workers this process can keep busy."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, most)


def ordered_map(
    work: Callable[[Job], Outcome],
    jobs: Iterable[Job],
    workers: int,
    before_fork: Callable[[], None] = lambda: None,
    ahead: int = 0,
) -> Iterator[Outcome]:
    """Yield `work(job)` for each job. `work` must pickle, as workers cannot always be forked.

    The workers may get at least so many jobs `ahead` of the caller.
    """
    jobs = iter(jobs)
    first = list(islice(jobs, MIN_JOBS if workers > 1 else 0))
    if len(first) < MIN_JOBS:
        yield from map(work, chain(first, jobs))
        return

    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    # A fork starts at once and shares the model, but would copy the locks that other threads hold.
    if may_fork := sys.platform == "linux" and len(sys._current_frames()) == 1:
        before_fork()
    context = get_context("fork" if may_fork else "spawn")
    pool = ProcessPoolExecutor(workers, context, _start_worker, (work,))
    try:
        running = deque(pool.submit(_run, job) for job in first)
        for job in jobs:
            running.append(pool.submit(_run, job))
            if len(running) > max(ahead, JOBS_AHEAD * workers):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except BrokenProcessPool:
        raise SpamFilterError("a worker process died", "is the machine out of memory?") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(work: Callable[[Any], Any]) -> None:
    import signal

    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _leave_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
    os._exit(1)


def _run(job: Any) -> Any:
    return _work(job)
