"""Where each job runs. Ordinary mail is scored on the spot; whatever may be slow goes elsewhere."""

import socket
from concurrent.futures import ThreadPoolExecutor

from spamfilter.filter import SpamFilter
from spamfilter.mail.verdict_headers import Judgement, judge
from spamfilter.serve import trainer
from spamfilter.serve.conversation import IN_MEMORY, Deferred, Job, Outcome, Score, Teach
from spamfilter.serve.mirror import Mirror
from spamfilter.settings import Settings
from spamfilter.store.reader import SHARED

# Seconds after which mail goes on unscored, when it waits for the store or behind large mail.
STORE_PATIENCE, LARGE_PATIENCE = 5.0, 60.0


class Jobs:
    """One worker's means of scoring and teaching."""

    def __init__(self, settings: Settings, to_trainer: socket.socket) -> None:
        self._settings = settings
        self._to_trainer = to_trainer
        self._mirror = Mirror(settings)
        self._from_memory = SpamFilter(settings=settings)
        self._from_memory.store.cache = self._mirror
        self._large_mail = ThreadPoolExecutor(1)
        self._lessons = ThreadPoolExecutor(1)

    def start(self, job: Job) -> Outcome | Deferred:
        """Do a job now if that is quick and cannot wait on the store; otherwise, set it going."""
        if isinstance(job, Teach):
            sent = self._lessons.submit(trainer.send_lesson, self._to_trainer, job)
            return Deferred(sent, trainer.PATIENCE)
        owner = job.user or self._settings.user or SHARED
        # The textbook models read their words from the store for each message.
        if self._settings.model == "adaptive" and self._mirror.holds(owner):
            if job.message.size <= IN_MEMORY:
                return self._score(self._from_memory, job)
            scored = self._large_mail.submit(self._score, self._from_memory, job)
            return Deferred(scored, LARGE_PATIENCE)
        if fault := self._mirror.fault:
            return Judgement(error=fault)
        scored = self._mirror.consult(owner, lambda direct: self._score(direct, job))
        return Deferred(scored, STORE_PATIENCE)

    def _score(self, spam_filter: SpamFilter, job: Score) -> Judgement:
        raw = job.message.read(self._settings.serve.max_scan_bytes)
        return judge(spam_filter.for_user(job.user) if job.user else spam_filter, raw)
