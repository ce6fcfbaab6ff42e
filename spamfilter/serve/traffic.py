"""What the daemon keeps of its traffic: its verdicts, counts by day, and whom its users write to.

No mail waits for this. Each worker passes it to the trainer in batches. The trainer writes it to
the store, and holds it while the store is down.
"""

import math
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spamfilter.errors import StoreError
from spamfilter.filter import SpamFilter
from spamfilter.mail.verdict_headers import Judgement
from spamfilter.results import PastVerdict, Selection
from spamfilter.serve.conversation import SENT_HEAD, Job, Outcome, Outgoing, Score
from spamfilter.serve.monitoring import Metrics
from spamfilter.serve.policy import filter_for
from spamfilter.settings import Settings
from spamfilter.system.log import cause, log

FLUSH = 3.0  # seconds for which a batch gathers
AGE_CHECK = 15.0  # seconds between looks at the time of the last lesson
# How much may wait. Beyond that, the oldest is dropped.
MAX_SENT, MAX_VERDICTS = 1000, 50_000
MAX_UNPAIRED = 20_000
MAX_QUEUE_ID = 100  # characters


class SentMail(NamedTuple):
    """An outgoing message's headers and envelope."""

    head: bytes
    recipients: Sequence[str]
    user: str | None
    personal: bool


@dataclass
class Traffic:
    """What has yet to be written. `repeats` are the verdicts that were given again at delivery."""

    counts: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # user, day, outcome
    verdicts: deque[PastVerdict] = field(default_factory=lambda: deque(maxlen=MAX_VERDICTS))
    repeats: deque[PastVerdict] = field(default_factory=lambda: deque(maxlen=MAX_VERDICTS))
    sent: deque[SentMail] = field(default_factory=lambda: deque(maxlen=MAX_SENT))

    def __bool__(self) -> bool:
        return bool(self.counts or self.verdicts or self.repeats or self.sent)

    def extend(self, later: "Traffic") -> None:
        """Add what came after this."""
        if dropped := max(0, len(self.verdicts) + len(later.verdicts) - MAX_VERDICTS):
            log.warning(f"dropped {dropped} verdicts before they were recorded")
        if dropped := max(0, len(self.sent) + len(later.sent) - MAX_SENT):
            log.warning(f"dropped {dropped} outgoing messages before they were learned")
        self.counts.update(later.counts)
        self.verdicts += later.verdicts
        self.sent += later.sent


class TrafficQueue:
    """Gathers traffic from any thread. Its own thread hands it to `flush`, in batches."""

    def __init__(self, settings: Settings, flush: Callable[[Traffic], None]) -> None:
        self._user_at = settings.user_at
        self._keeps_verdicts = settings.verdicts_since <= time.time()
        self._flush = flush
        self._traffic = Traffic()
        self._lock = threading.Lock()
        self._due = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._keep_flushing, daemon=True)
        self._thread.start()

    def note(self, job: Job, outcome: Outcome) -> None:
        """Take in whatever is kept of a job that has just been done."""
        if isinstance(job, Score) and isinstance(outcome, Judgement) and not job.is_probe:
            with self._lock:
                self._note_judged(job, outcome)
        elif isinstance(job, Outgoing) and job.teaches:
            mail = SentMail(job.message.head(SENT_HEAD), job.recipients, job.user, job.personal)
            self.add(Traffic(sent=deque([mail])))

    def add(self, more: Traffic) -> None:
        """Take in more traffic, and have the batch go at once."""
        with self._lock:
            self._traffic.extend(more)
        self._due.set()

    def put_back(self, earlier: Traffic) -> None:
        """Keep a batch that could not be written, for the next time."""
        with self._lock:
            earlier.extend(self._traffic)
            self._traffic = earlier

    def close(self, seconds: float) -> None:
        """Flush what is left, if that takes no longer than this."""
        self._closing = True
        self._due.set()
        self._thread.join(seconds)

    def _note_judged(self, job: Score, judgement: Judgement) -> None:
        traffic, user = self._traffic, job.user
        if judgement.error:
            user = user and self._user_at(user)  # the store was not asked how it names them
        elif self._keeps_verdicts:
            rows = traffic.repeats if job.is_repeat else traffic.verdicts
            row = judgement.recorded(user, job.queue_id[:MAX_QUEUE_ID])
            # Each recipient gets a row, so that it shows to them and goes when they are erased.
            rows += [row._replace(user=each) for each in job.users if not user] or [row]
        if not job.is_repeat:
            owner, day = user if user and job.personal else "", time.strftime("%Y-%m-%d")
            traffic.counts[owner, day, "error" if judgement.error else judgement.verdict] += 1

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
                log.warning(f"lost some verdicts, counts or correspondents: {cause(fault)}")


class TrafficWriter:
    """Writes on a thread and a connection of its own, so that no lesson waits for it."""

    def __init__(self, spam_filter: SpamFilter, metrics: Metrics) -> None:
        self._filter = spam_filter
        self._metrics = metrics
        self._next_age_check = 0.0 if spam_filter.settings.serve.http else math.inf
        self._trouble: str | None = None
        self.last_active = time.monotonic()
        # Recent verdicts that have come only once, and whether that was as a repeat.
        self._unpaired: OrderedDict[tuple[str, str, str], bool] = OrderedDict()
        self.queue = TrafficQueue(spam_filter.settings, self._write)
        self.queue.add(Traffic())  # for the model's age

    def take(self, traffic: Traffic) -> None:
        """Queue a worker's batch. A verdict that delivery only confirmed is recorded once."""
        rows = [*self._new(traffic.verdicts, False), *self._new(traffic.repeats, True)]
        self.queue.add(Traffic(traffic.counts, deque(rows), sent=traffic.sent))

    def _new(self, rows: Iterable[PastVerdict], are_repeats: bool) -> Iterator[PastVerdict]:
        # Either of a pair may come first, as they may come from different workers.
        for row in rows:
            key = row.user, row.queue_id, row.verdict
            if not row.queue_id or self._unpaired.pop(key, are_repeats) == are_repeats:
                self._unpaired[key] = are_repeats
                yield row
        while len(self._unpaired) > MAX_UNPAIRED:
            self._unpaired.popitem(last=False)

    def _write(self, traffic: Traffic) -> None:
        self.last_active = now = time.monotonic()
        try:
            with self._filter:  # closed each time, as an idle connection can die without a word
                self._filter.note_judged("serve", traffic.counts, traffic.verdicts)
                traffic.counts.clear()
                traffic.verdicts.clear()
                self._learn_sent(traffic.sent)
                if now >= self._next_age_check:
                    self._next_age_check = now + AGE_CHECK
                    newest = [each.taught_at for each in self._filter.history(Selection(), 1)]
                    self._metrics.note_last_lesson(max(newest, default=None))
            self._trouble = None
        except StoreError as fault:
            if traffic and self._trouble != fault.code:
                self._trouble = fault.code
                log.warning(f"verdicts, counts and correspondents must wait: {cause(fault)}")
            self.queue.put_back(traffic)

    def _learn_sent(self, sent: deque[SentMail]) -> None:
        while sent:
            mail = sent[0]
            sender = filter_for(self._filter, mail.user, mail.personal)
            sender.train_sent([mail.head], mail.recipients)
            sent.popleft()
