"""Work spread over the cores, in order and with bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from spamfilter.errors import SpamFilterError

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

MAX_WORKERS = 8  # beyond this, the one process that gathers the outcomes is the limit
READ_AHEAD = 24  # jobs; enough to keep the workers busy while the gatherer opens the store
MIN_JOBS = 3  # fewer are done sooner than workers could start

_work: Callable[[Any], Any]


def cores() -> int:
    """Return how many workers this process can keep busy."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, MAX_WORKERS)


def ordered_map(
    work: Callable[[Job], Outcome],
    jobs: Iterable[Job],
    workers: int,
    before_fork: Callable[[], None] = lambda: None,
) -> Iterator[Outcome]:
    """Yield `work(job)` for each job. Workers are forked, so `work` may use what is in memory."""
    jobs = iter(jobs)
    first = list(islice(jobs, MIN_JOBS if workers > 1 else 0))
    if len(first) < MIN_JOBS:
        yield from map(work, chain(first, jobs))
        return

    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    before_fork()
    pool = ProcessPoolExecutor(workers, get_context("fork"), _start_worker, (work,))
    try:
        running = deque(pool.submit(_run, job) for job in first)
        for job in jobs:
            running.append(pool.submit(_run, job))
            if len(running) > READ_AHEAD:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except BrokenProcessPool:
        raise SpamFilterError(
            "a worker process was killed; is the machine out of memory?"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(work: Callable[[Any], Any]) -> None:
    import signal
    import threading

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
