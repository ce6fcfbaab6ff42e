"""What the daemon keeps of its traffic: counts by day, and whom its users write to.

No mail waits for this. Each worker passes it to the trainer in batches. The trainer writes it to
the store, and holds it while the store is down.
"""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from spamfilter.errors import StoreError
from spamfilter.filter import SpamFilter
from spamfilter.mail.verdict_headers import Judgement
from spamfilter.results import Selection
from spamfilter.serve.conversation import SENT_HEAD, Job, Outcome, Outgoing, Score
from spamfilter.serve.monitoring import Metrics
from spamfilter.serve.policy import filter_for
from spamfilter.settings import is_user_name
from spamfilter.system.log import cause, log

FLUSH = 3.0  # seconds for which a batch gathers
AGE_CHECK = 15.0  # seconds between looks at the time of the last lesson
MAX_SENT = 1000  # messages that may wait; beyond that, the oldest are dropped


class SentMail(NamedTuple):
    """An outgoing message's headers and envelope."""

    head: bytes
    recipients: tuple[str, ...]
    user: str | None
    personal: bool


@dataclass
class Traffic:
    """What has yet to be written."""

    counts: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # user, day, outcome
    sent: list[SentMail] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.counts or self.sent)


class TrafficQueue:
    """Gathers traffic from any thread. Its own thread hands it to `flush`, in batches."""

    def __init__(self, flush: Callable[[Traffic], None]) -> None:
        self._flush = flush
        self._traffic = Traffic()
        self._lock = threading.Lock()
        self._due = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._keep_flushing, daemon=True)
        self._thread.start()

    def note(self, job: Job, outcome: Outcome) -> None:
        """Take in whatever is kept of a job that has just been done."""
        user = job.user if job.personal and is_user_name(job.user or "") else None
        if isinstance(job, Score) and isinstance(outcome, Judgement) and job.counts:
            verdict = "error" if outcome.error else outcome.verdict
            with self._lock:
                self._traffic.counts[user or "", time.strftime("%Y-%m-%d"), verdict] += 1
        elif isinstance(job, Outgoing) and job.teaches:
            mail = SentMail(
                job.message.head(SENT_HEAD), tuple(job.recipients), job.user, job.personal
            )
            self.add(Traffic(sent=[mail]), urgent=True)

    def add(self, more: Traffic, *, urgent: bool) -> None:
        """Take in more traffic. If it is `urgent`, the batch goes at once."""
        with self._lock:
            self._traffic.counts.update(more.counts)
            self._traffic.sent += more.sent
            if dropped := len(self._traffic.sent[:-MAX_SENT]):
                del self._traffic.sent[:dropped]
                log.warning(f"dropped {dropped} outgoing messages before they were learned")
        if urgent:
            self._due.set()

    def close(self, seconds: float) -> None:
        """Flush what is left, if that takes no longer than this."""
        self._closing = True
        self._due.set()
        self._thread.join(seconds)

    def _keep_flushing(self) -> None:
        is_last = False
        while not is_last:
            self._due.wait(FLUSH)
            self._due.clear()
            is_last = self._closing
            with self._lock:
                batch, self._traffic = self._traffic, Traffic()
            try:
                self._flush(batch)
            except Exception as fault:  # the next batch may fare better
                log.warning(f"lost some counts or correspondents: {cause(fault)}")


class TrafficWriter:
    """Writes on a thread and a connection of its own, so that no lesson waits for it."""

    def __init__(self, spam_filter: SpamFilter, metrics: Metrics) -> None:
        self._filter = spam_filter
        self._metrics = metrics
        self._next_age_check = 0.0 if spam_filter.settings.serve.http else math.inf
        self._trouble: str | None = None
        self.last_active = time.monotonic()
        self.queue = TrafficQueue(self._write)
        self.queue.add(Traffic(), urgent=True)  # for the model's age

    def _write(self, traffic: Traffic) -> None:
        self.last_active = now = time.monotonic()
        try:
            with self._filter:  # closed each time, as an idle connection can die without a word
                if traffic.counts:
                    self._filter.note_judged("serve", traffic.counts)
                    traffic.counts.clear()
                self._learn_sent(traffic.sent)
                if now >= self._next_age_check:
                    self._next_age_check = now + AGE_CHECK
                    newest = [each.taught_at for each in self._filter.history(Selection(), 1)]
                    self._metrics.note_last_lesson(max(newest, default=None))
            self._trouble = None
        except StoreError as fault:
            if traffic and self._trouble != fault.code:
                self._trouble = fault.code
                log.warning(f"counts and correspondents must wait: {cause(fault)}")
            self.queue.add(traffic, urgent=False)

    def _learn_sent(self, sent: list[SentMail]) -> None:
        while sent:
            mail = sent[0]
            sender = filter_for(self._filter, mail.user, mail.personal)
            sender.train_sent([mail.head], mail.recipients)
            del sent[0]
