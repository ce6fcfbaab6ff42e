"""Where each job runs. Ordinary mail is scored on the spot; whatever may be slow goes elsewhere."""

import socket
from concurrent.futures import ThreadPoolExecutor

from spamfilter.errors import StoreMissingError
from spamfilter.filter import SpamFilter
from spamfilter.mail.verdict_headers import Judgement
from spamfilter.serve import trainer
from spamfilter.serve.conversation import (
    IN_MEMORY,
    SENT_HEAD,
    Deferred,
    Job,
    Outcome,
    Outgoing,
    Receipt,
    Score,
    Teach,
)
from spamfilter.serve.follower import Follower
from spamfilter.serve.notes import Notebook, Notes, SentMail
from spamfilter.serve.policy import filter_for
from spamfilter.settings import Settings

# Seconds after which mail goes on unscored, when it waits for the store or behind large mail.
STORE_PATIENCE, LARGE_PATIENCE = 5.0, 60.0


class Jobs:
    """One worker's means of scoring and teaching."""

    def __init__(self, settings: Settings, to_trainer: socket.socket, notebook: Notebook) -> None:
        self._settings = settings
        self._to_trainer = to_trainer
        self._notebook = notebook
        self._follower = Follower(settings)
        self._large_mail = ThreadPoolExecutor(1)
        self._lessons = ThreadPoolExecutor(1)

    def start(self, job: Job) -> Outcome | Deferred:
        """Do a job now if that is quick and cannot wait on the store; otherwise, set it going."""
        if isinstance(job, Teach):
            sent = self._lessons.submit(trainer.send_lesson, self._to_trainer, job)
            return Deferred(sent, trainer.PATIENCE)
        if isinstance(job, Outgoing):
            if job.teaches:
                user = job.user if job.personal else None
                mail = SentMail(job.message.head(SENT_HEAD), tuple(job.recipients), user)
                self._notebook.add(Notes(sent=[mail]), urgent=True)
            return Receipt()
        follower = self._follower
        spam_filter = filter_for(follower.filter, job.user, job.personal)
        if follower.fault == StoreMissingError.code:
            ruled = follower.store_thread.submit(self._by_rule, spam_filter, job)
            return Deferred(ruled, STORE_PATIENCE)
        if spam_filter.is_in_memory:
            if job.message.size <= IN_MEMORY:
                return self._score(spam_filter, job)
            return Deferred(self._large_mail.submit(self._score, spam_filter, job), LARGE_PATIENCE)
        if follower.fault:
            return Judgement(error=follower.fault)
        return Deferred(follower.store_thread.submit(self._load, spam_filter, job), STORE_PATIENCE)

    def _by_rule(self, spam_filter: SpamFilter, job: Score) -> Judgement:
        """Before the first lesson only GTUBE gets a verdict, so that a setup can be tested."""
        judgement = self._score(spam_filter, job)
        return judgement if judgement.rule else Judgement(error=StoreMissingError.code)

    def _load(self, spam_filter: SpamFilter, job: Score) -> Judgement:
        spam_filter.preload()
        return self._score(spam_filter, job)

    def _score(self, spam_filter: SpamFilter, job: Score) -> Judgement:
        return spam_filter.judgement(job.message.read(self._settings.serve.max_scan_bytes))
