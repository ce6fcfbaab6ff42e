"""What the daemon keeps of its traffic: counts by day, and whom its users write to.

No mail waits for this. A worker's Notebook gathers notes and passes them to the trainer, whose
Bookkeeper writes them to the store, and holds them while the store is down.
"""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from spamfilter.errors import StoreError
from spamfilter.filter import SpamFilter
from spamfilter.results import Selection
from spamfilter.serve.metrics import Metrics
from spamfilter.system.log import cause, log

FLUSH = 3.0  # seconds for which counts gather
AGE_CHECK = 15.0  # seconds between looks at the time of the last lesson
MAX_SENT = 1000  # messages that may wait; beyond that, the oldest are dropped


class SentMail(NamedTuple):
    """An outgoing message's headers and envelope. With a `user`, it is also that user's."""

    head: bytes
    recipients: tuple[str, ...]
    user: str | None


@dataclass
class Notes:
    """What has yet to be written."""

    judged: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # user, day, outcome
    sent: list[SentMail] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.judged or self.sent)


class Notebook:
    """Gathers notes from any thread. Its own thread hands them to `flush`, in batches."""

    def __init__(self, flush: Callable[[Notes], None]) -> None:
        self._flush = flush
        self._notes = Notes()
        self._lock = threading.Lock()
        self._due = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._keep_flushing, daemon=True)
        self._thread.start()

    def count(self, user: str, outcome: str) -> None:
        """Note one message that was judged just now."""
        with self._lock:
            self._notes.judged[user, time.strftime("%Y-%m-%d"), outcome] += 1

    def add(self, notes: Notes, *, urgent: bool) -> None:
        """Take in more notes. If they are `urgent`, the batch goes at once."""
        with self._lock:
            self._notes.judged.update(notes.judged)
            self._notes.sent += notes.sent
            if dropped := len(self._notes.sent[:-MAX_SENT]):
                del self._notes.sent[:dropped]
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
                notes, self._notes = self._notes, Notes()
            try:
                self._flush(notes)
            except Exception as fault:  # the next batch may fare better
                log.warning(f"lost some counts or correspondents: {cause(fault)}")


class Bookkeeper:
    """Writes notes on a thread and a connection of its own, so that no lesson waits for them."""

    def __init__(self, spam_filter: SpamFilter, metrics: Metrics | None) -> None:
        self._filter = spam_filter
        self._metrics = metrics
        self._next_age_check = 0.0
        self._trouble: str | None = None
        self.last_active = time.monotonic()
        self.notebook = Notebook(self._write)
        self.notebook.add(Notes(), urgent=True)  # for the model's age

    def _write(self, notes: Notes) -> None:
        self.last_active = now = time.monotonic()
        try:
            with self._filter:  # closed each time, as an idle connection can die without a word
                if notes.judged:
                    self._filter.note_judged("serve", notes.judged)
                    notes.judged.clear()
                self._learn_sent(notes.sent)
                notes.sent.clear()
                if self._metrics and now >= self._next_age_check:
                    self._next_age_check = now + AGE_CHECK
                    newest = [each.taught_at for each in self._filter.history(Selection(), 1)]
                    self._metrics.note_last_lesson(max(newest, default=None))
            self._trouble = None
        except StoreError as fault:
            if notes and self._trouble != fault.code:
                self._trouble = fault.code
                log.warning(f"counts and correspondents must wait: {cause(fault)}")
            self.notebook.add(notes, urgent=False)

    def _learn_sent(self, sent: list[SentMail]) -> None:
        # An envelope belongs to its own message: one that is an automatic reply teaches nothing.
        batches: defaultdict[tuple[str | None, tuple[str, ...]], list[bytes]] = defaultdict(list)
        for mail in sent:
            for user in {None, mail.user}:
                batches[user, mail.recipients].append(mail.head)
        for (user, recipients), heads in batches.items():
            owner = self._filter.for_user(user) if user else self._filter
            owner.train_sent(heads, recipients=list(recipients))
