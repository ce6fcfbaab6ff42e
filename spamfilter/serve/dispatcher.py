"""Where each job runs. Ordinary mail is scored on the spot; whatever may be slow, on a thread.

Another thread keeps the model in memory up to date, so that scoring never asks the store. While
the store is down or hangs, mail is judged by the last snapshot.
"""

import math
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from spamfilter.errors import StoreError, StoreMissingError
from spamfilter.filter import SpamFilter
from spamfilter.mail.verdict_headers import Judgement, error_code
from spamfilter.serve import trainer
from spamfilter.serve.conversation import IN_MEMORY, Job, Outcome, Outgoing, Receipt, Score, Teach
from spamfilter.serve.policy import filter_for
from spamfilter.settings import Settings
from spamfilter.system.log import cause, log

BATCH = 16  # messages that are judged together

# Seconds after which mail goes on unscored, when it waits for the store or behind large mail.
STORE_TIMEOUT, LARGE_TIMEOUT = 5.0, 60.0

REFRESH = 0.25
# After SLOW seconds without an answer the store counts as down. After STUCK more, the thread and
# the connections are given up for new ones.
SLOW, STUCK = 2.0, 5.0


@dataclass(frozen=True, slots=True)
class Deferred:
    """A job on another thread. It is given up after `timeout` seconds."""

    job: Job
    future: Future[Judgement] | Future[Receipt]
    timeout: float

    def outcome(self) -> Outcome:
        """What came of it, or a failure if it is still not done."""
        try:
            return self.future.result(timeout=0)
        except TimeoutError:
            self.future.cancel()
            return _failure(self.job, StoreError("a job ran out of time"))
        except Exception as fault:
            return _failure(self.job, fault)


class Dispatcher:
    """One worker's means of scoring and teaching."""

    def __init__(self, settings: Settings, to_trainer: socket.socket) -> None:
        self._filter = SpamFilter(settings=settings, max_age=math.inf)
        self._max_scan_bytes = settings.serve.max_scan_bytes
        self._to_trainer = to_trainer
        self._store_thread = ThreadPoolExecutor(1)
        self._large_mail_thread = ThreadPoolExecutor(1)
        self._lesson_thread = ThreadPoolExecutor(1)
        self._store_fault: str | None = None  # the code of what keeps the model from being fresh
        self._has_tried_store = threading.Event()
        threading.Thread(target=self._keep_refreshing, daemon=True).start()
        self._has_tried_store.wait()

    def start(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome | Deferred]]:
        """Do the jobs that are quick and cannot wait on the store, and set the others going."""
        by_user: defaultdict[tuple[str | None, bool], list[Job]] = defaultdict(list)
        for job in jobs:
            if isinstance(job, Score) and job.message.size <= IN_MEMORY:
                by_user[job.user, job.personal].append(job)
            else:
                yield from self._attempt([job])
        for alike in by_user.values():
            for first in range(0, len(alike), BATCH):
                yield from self._attempt(alike[first : first + BATCH])

    def _attempt(self, batch: list[Job]) -> list[tuple[Job, Outcome | Deferred]]:
        try:
            return list(zip(batch, self._start(batch), strict=True))
        except Exception as fault:
            if len(batch) == 1:
                return [(batch[0], _failure(batch[0], fault))]
        return [answer for job in batch for answer in self._attempt([job])]  # only one may be bad

    def _start(self, batch: list[Job]) -> Sequence[Outcome | Deferred]:
        first = batch[0]
        if isinstance(first, Outgoing):
            return [Receipt()]
        if isinstance(first, Teach):
            sent = self._lesson_thread.submit(trainer.send_lesson, self._to_trainer, first)
            return [Deferred(first, sent, trainer.TIMEOUT)]

        spam_filter = filter_for(self._filter, first.user, first.personal)
        if self._store_fault == StoreMissingError.code:
            thread, score, timeout = self._store_thread, self._score_by_rule, STORE_TIMEOUT
        elif not spam_filter.is_in_memory:
            if self._store_fault:
                return [Judgement(error=self._store_fault)] * len(batch)
            thread, score, timeout = self._store_thread, self._load_and_score, STORE_TIMEOUT
        elif first.message.size > IN_MEMORY:
            thread, score, timeout = self._large_mail_thread, self._score, LARGE_TIMEOUT
        else:
            return spam_filter.judgements([job.message.read(self._max_scan_bytes) for job in batch])
        return [Deferred(job, thread.submit(score, spam_filter, job), timeout) for job in batch]

    def _score(self, spam_filter: SpamFilter, job: Job) -> Judgement:
        return spam_filter.judgement(job.message.read(self._max_scan_bytes))

    def _load_and_score(self, spam_filter: SpamFilter, job: Job) -> Judgement:
        spam_filter.preload()
        return self._score(spam_filter, job)

    def _score_by_rule(self, spam_filter: SpamFilter, job: Job) -> Judgement:
        """Before the first lesson only GTUBE gets a verdict, so that a setup can be tested."""
        judgement = self._score(spam_filter, job)
        return judgement if judgement.rule else Judgement(error=StoreMissingError.code)

    def _keep_refreshing(self) -> None:
        while True:
            work = self._store_thread.submit(self._refresh)
            if not wait([work], SLOW).done:
                self._note_store(StoreError("the store is slow to answer"))
            if wait([work], STUCK).done:
                self._note_store(work.exception())
            else:
                self._store_thread = ThreadPoolExecutor(1)
                self._filter.close()
            time.sleep(REFRESH)

    def _refresh(self) -> None:
        self._filter.require_store()
        self._filter.preload()

    def _note_store(self, fault: BaseException | None) -> None:
        code = error_code(fault) if fault else None
        if code != self._store_fault:
            log.warning(cause(fault) if fault else "the store answers again")
        self._store_fault = code
        self._has_tried_store.set()


def _failure(job: Job, fault: Exception) -> Outcome:
    log.warning(cause(fault))
    code = error_code(fault)
    return Judgement(error=code) if isinstance(job, Score) else Receipt(error=code)
