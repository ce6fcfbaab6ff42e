"""What the daemon keeps of its traffic: its verdicts, counts by day, and whom its users write to.

No mail waits for this. Each worker passes it to the trainer in batches. The trainer writes it to
the store, and holds the newest while the store is down.
"""

import math
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from spamfilter.errors import StoreError
from spamfilter.filter import SpamFilter
from spamfilter.mail.verdict_headers import Judgement
from spamfilter.results import PastVerdict, Selection
from spamfilter.serve.conversation import Job, MessageBuffer, Outcome, Outgoing, Score
from spamfilter.serve.monitoring import Metrics
from spamfilter.system.log import cause, log

FLUSH = 3.0  # seconds for which a batch gathers
AGE_CHECK = 15.0  # seconds between looks at the time of the last lesson
MAX_VERDICTS, MAX_SENT = 20_000, 1000  # that may wait; beyond that, the oldest are dropped
MAX_QUEUE_ID = 100  # characters

Item = TypeVar("Item")


class JudgedMail(NamedTuple):
    """A judgement, with what is kept of its `Score`."""

    judgement: Judgement
    judged_at: int
    queue_id: str
    user: str | None
    personal: bool
    users: Collection[str]
    is_repeat: bool


class Traffic(NamedTuple):
    """One batch."""

    judged: Sequence[JudgedMail] = ()
    sent: Sequence[Outgoing] = ()


class TrafficQueue:
    """Gathers traffic. Its own thread hands that to `flush`, in batches."""

    def __init__(self, flush: Callable[[Traffic], None]) -> None:
        self._flush = flush
        self._judged: deque[JudgedMail] = deque(maxlen=MAX_VERDICTS)
        self._sent: deque[Outgoing] = deque(maxlen=MAX_SENT)
        self._due = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._keep_flushing, daemon=True)
        self._thread.start()

    def note(self, job: Job, outcome: Outcome) -> None:
        """Take in whatever is kept of a job that has just been done."""
        if isinstance(job, Score) and isinstance(outcome, Judgement) and not job.is_probe:
            about = job.queue_id[:MAX_QUEUE_ID], job.user, job.personal, job.users, job.is_repeat
            self._judged.append(JudgedMail(outcome, int(time.time()), *about))
        elif isinstance(job, Outgoing) and job.teaches:
            self.add(Traffic(sent=[replace(job, message=MessageBuffer(0))]))  # `head` is enough

    def add(self, traffic: Traffic) -> None:
        """Take in more, and have the batch go at once."""
        _extend(self._judged, traffic.judged, "verdicts")
        _extend(self._sent, traffic.sent, "outgoing messages")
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
            try:
                self._flush(Traffic(_drain(self._judged), _drain(self._sent)))
            except Exception as fault:  # the next batch may fare better
                log.warning(f"lost some verdicts, counts or correspondents: {cause(fault)}")


class TrafficWriter:
    """Writes on a thread and a connection of its own, so that no lesson waits for it."""

    def __init__(self, spam_filter: SpamFilter, metrics: Metrics) -> None:
        self._filter = spam_filter
        self._metrics = metrics
        self._counts: Counter[tuple[str, str, str]] = Counter()  # by user, day and outcome
        self._rows: deque[PastVerdict] = deque(maxlen=MAX_VERDICTS)
        self._sent: deque[Outgoing] = deque(maxlen=MAX_SENT)
        # Recent verdicts that have come only once, and whether that was as a repeat.
        self._unpaired: OrderedDict[tuple[str, str, str], bool] = OrderedDict()
        self._next_age_check = 0.0 if spam_filter.settings.serve.http else math.inf
        self._trouble: str | None = None
        self.last_active = time.monotonic()
        self.queue = TrafficQueue(self._take)
        self.queue.add(Traffic())  # for the model's age

    def _take(self, traffic: Traffic) -> None:
        self.last_active = time.monotonic()
        self._counts.update(self._counted_as(mail) for mail in traffic.judged if not mail.is_repeat)
        if self._filter.settings.verdicts_since <= time.time():
            rows = [row for mail in traffic.judged for row in self._rows_for(mail)]
            _extend(self._rows, rows, "verdicts")
        _extend(self._sent, traffic.sent, "outgoing messages")
        try:
            with self._filter:  # closed each time, as an idle connection can die without a word
                self._write()
            self._trouble = None
        except StoreError as fault:
            if (self._counts or self._rows or self._sent) and self._trouble != fault.code:
                self._trouble = fault.code
                log.warning(f"verdicts, counts and correspondents must wait: {cause(fault)}")
        except Exception:  # it would fail again, and hold up all that follows
            for waiting in (self._counts, self._rows, self._sent):
                waiting.clear()
            raise

    def _counted_as(self, mail: JudgedMail) -> tuple[str, str, str]:
        user = mail.user if mail.personal else None
        day = time.strftime("%Y-%m-%d", time.localtime(mail.judged_at))
        if mail.judgement.error:  # then the store was not asked how it names the user
            return self._filter.settings.user_at(user or "") or "", day, "error"
        return user or "", day, mail.judgement.verdict

    def _rows_for(self, mail: JudgedMail) -> list[PastVerdict]:
        """Each recipient gets a row, so that it shows to them and goes when they are erased."""
        if mail.judgement.error:
            return []
        users = [mail.user] if mail.user else mail.users or [""]
        return [
            mail.judgement.recorded(user, mail.queue_id, at=mail.judged_at)
            for user in users
            if not self._is_second_of_pair(mail, user)
        ]

    def _is_second_of_pair(self, mail: JudgedMail, user: str) -> bool:
        """A verdict that delivery confirms is recorded once, whichever worker's comes first."""
        key = user, mail.queue_id, mail.judgement.verdict
        if mail.queue_id and self._unpaired.pop(key, mail.is_repeat) != mail.is_repeat:
            return True
        self._unpaired[key] = mail.is_repeat
        if len(self._unpaired) > MAX_VERDICTS:
            self._unpaired.popitem(last=False)
        return False

    def _write(self) -> None:
        self._filter.verdicts.add("serve", self._counts, self._rows)
        self._counts.clear()
        self._rows.clear()
        while self._sent:
            mail = self._sent[0]
            mail.filter_from(self._filter).train_sent([mail.head], mail.recipients)
            self._sent.popleft()
        if self.last_active >= self._next_age_check:
            self._next_age_check = self.last_active + AGE_CHECK
            newest = [each.taught_at for each in self._filter.history.find(Selection(), 1)]
            self._metrics.note_last_lesson(max(newest, default=None))


def _extend(waiting: deque[Item], more: Sequence[Item], kind: str) -> None:
    if (dropped := len(waiting) + len(more) - (waiting.maxlen or 0)) > 0:
        log.warning(f"dropped {dropped} {kind} before they were written")
    waiting.extend(more)


def _drain(waiting: deque[Item]) -> list[Item]:
    """Take what is there, while another thread may be adding more."""
    return [waiting.popleft() for _ in range(len(waiting))]
