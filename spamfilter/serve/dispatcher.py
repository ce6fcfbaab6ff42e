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
from spamfilter.settings import Settings
from spamfilter.system.log import cause, log

BATCH = 16  # messages that are judged together
MAX_USER_FILTERS = 10_000

# Seconds after which mail goes on unscored, when it waits for the store or behind large mail.
STORE_TIMEOUT, LARGE_TIMEOUT = 5.0, 60.0

REFRESH, NAME_CHECK = 0.25, 60.0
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
        self._user_filters: dict[tuple[str | None, bool], SpamFilter] = {}
        self._next_name_check = 0.0
        self._settings = settings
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

        if self._store_fault == StoreMissingError.code:
            thread, score, timeout = self._store_thread, self._score_by_rule, STORE_TIMEOUT
        elif not self._is_in_memory(first):
            if self._store_fault:
                return [Judgement(error=self._store_fault)] * len(batch)
            thread, score, timeout = self._store_thread, self._load_and_score, STORE_TIMEOUT
        elif first.message.size > IN_MEMORY:
            thread, score, timeout = self._large_mail_thread, self._score, LARGE_TIMEOUT
        else:
            return self._score_batch(batch)
        return [Deferred(job, thread.submit(score, job), timeout) for job in batch]

    def _is_in_memory(self, job: Job) -> bool:
        # Only the store can say whether "Ann" stands for "ann", or is a user of its own.
        is_known = self._is_usual(job.user) or (job.user, job.personal) in self._user_filters
        return is_known and self._filter_for(job).is_in_memory

    def _is_usual(self, user: str | None) -> bool:
        return user is None or user == self._settings.user_at(user)

    def _filter_for(self, job: Job) -> SpamFilter:
        key = job.user, job.personal
        if not (spam_filter := self._user_filters.get(key)):
            if len(self._user_filters) >= MAX_USER_FILTERS:
                self._user_filters.clear()
            spam_filter = self._user_filters[key] = job.filter_from(self._filter)
        return spam_filter

    def _score_batch(self, batch: list[Job]) -> list[Judgement]:
        spam_filter, most = self._filter_for(batch[0]), self._settings.serve.max_scan_bytes
        for job in batch:
            job.user = spam_filter.user  # as the store names them
        return spam_filter.judgements([job.message.read(most) for job in batch])

    def _score(self, job: Job) -> Judgement:
        return self._score_batch([job])[0]

    def _load_and_score(self, job: Job) -> Judgement:
        self._filter_for(job).preload()
        return self._score(job)

    def _score_by_rule(self, job: Job) -> Judgement:
        """Before the first lesson only GTUBE gets a verdict, so that a setup can be tested."""
        judgement = self._score(job)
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
        if time.monotonic() >= self._next_name_check:
            self._next_name_check = time.monotonic() + NAME_CHECK
            for key, spam_filter in self._user_filters.copy().items():
                if not self._is_usual(spam_filter.user):  # they may have been erased since
                    self._user_filters.pop(key, None)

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
