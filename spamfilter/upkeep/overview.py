"""One moment of a model, for the report. A user's comes from that user's own lessons alone."""

import math
import time
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spamfilter.learning.counting import recount
from spamfilter.learning.history import past_lessons
from spamfilter.models.model import MESSAGES, Floats
from spamfilter.results import JudgedDay, PastLesson, Selection, Status
from spamfilter.store.cache import snapshot_of
from spamfilter.store.ledger import LABELS, Ledger
from spamfilter.store.reader import SHARED, State
from spamfilter.store.transactions import Transaction
from spamfilter.store.words import one_sided_words
from spamfilter.tokens.tokenizer import Integers, spell_words
from spamfilter.upkeep import findings
from spamfilter.upkeep.findings import Finding

CORRECTIONS = 15
WORDS = 15  # each way
MIN_MESSAGES = 3  # that hold a word, before it is listed
TEACHER_SAMPLE = 2000  # a teacher's words are counted afresh, from this many lessons


class Lessons(NamedTuple):
    """One class's lessons, oldest first."""

    times: Integers
    log_odds: Floats  # by all the other lessons; NaN for one that waits to be counted


class Word(NamedTuple):
    """A word, the messages that held it, and ln of the ratio of its shares of the two classes."""

    text: str
    spam: int
    ham: int
    strength: float


class Figures(NamedTuple):
    """All that a report shows."""

    user: str | None
    made_at: int
    status: Status
    thresholds: tuple[float, float]
    lessons: dict[str, Lessons]
    words: dict[str, list[Word]]
    corrections: list[PastLesson]  # newest first
    health: list[Finding]

    @property
    def judged(self) -> tuple[JudgedDay, ...]:
        """What the daemon and the watcher judged each day."""
        return self.status.judged


def gather(
    transaction: Transaction,
    owner: str,
    user: str | None,
    status: Status,
    thresholds: tuple[float, float],
) -> Figures:
    """Read what a user, or else everyone, has taught this owner's model."""
    ledger, mine = Ledger(transaction, owner), Selection(author=None if owner else user)
    states = [transaction.reader.state(each) for each in dict.fromkeys((SHARED, owner))]
    scale, lessons = snapshot_of(states).scale, {}
    for label in LABELS:
        rows = ledger.times_and_scores(mine._replace(label=label))
        times, scores = np.array(rows, np.float64).reshape(-1, 2).T
        lessons[label] = Lessons(times.astype(np.int64), scale.slope * (scores - scale.middle))
    if mine.author is None:
        counts = one_sided_words(transaction, owner, MIN_MESSAGES, WORDS)
        words = _strongest(states[-1].spam, states[-1].ham, counts)
    else:  # the shared model's own counts hold words from other people's mail
        words = _strongest(*_count_afresh(ledger, mine))
    corrections = list(past_lessons(ledger, scale, mine._replace(correction=True), CORRECTIONS))
    health = _health(ledger, states, transaction.reader.database.path)
    now = int(time.time())
    return Figures(user, now, status, thresholds, lessons, words, corrections[::-1], health)


def _strongest(
    all_spam: int, all_ham: int, counts: Iterable[tuple[str, int, int]]
) -> dict[str, list[Word]]:
    # With one class missing, every word would seem to speak for the other.
    prior = math.log((all_ham + 2) / (all_spam + 2))
    words = [
        Word(text, spam, ham, math.log((spam + 1) / (ham + 1)) + prior)
        for text, spam, ham in (counts if all_spam and all_ham else ())
    ]
    words.sort(key=lambda word: (-abs(word.strength), word.text))
    return {
        "spam": [word for word in words if word.strength > 0 and word.spam >= MIN_MESSAGES][:WORDS],
        "ham": [word for word in words if word.strength < 0 and word.ham >= MIN_MESSAGES][:WORDS],
    }


def _count_afresh(ledger: Ledger, mine: Selection) -> tuple[int, int, list[tuple[str, int, int]]]:
    """Return the spam and ham among the newest lessons of each class, and their words' counts."""
    most = TEACHER_SAMPLE // 2
    entries = [e for label in LABELS for e in ledger.entries(mine._replace(label=label), most)]
    counted = recount(entries, ledger.readings)
    rows: list[tuple[str, int, int]] = []
    for counts, spellings in counted.words:
        common = counts.rows[:, MESSAGES].max(axis=1) >= MIN_MESSAGES
        texts = spell_words(counts.keys[common], spellings[common])
        rows += zip(texts, *counts.rows[common, MESSAGES].T.tolist(), strict=True)
    spam = sum(entry.label == "spam" for entry in counted.entries)
    return spam, len(counted.entries) - spam, rows


def _health(ledger: Ledger, states: list[State], path: str | None) -> list[Finding]:
    """Make those of `doctor`'s checks that are quick, and that name no other user."""
    totals = ledger.totals()
    if findings.totals_agree(states[-1], totals):
        agreement = Finding("totals", "ok", "the model has counted as many as the ledger holds")
    else:
        agreement = Finding("totals", "fault", "differ from the ledger", "spamfilter retrain")
    return [
        *(findings.file_permissions(path) if path else []),
        agreement,
        *findings.pending(totals.pending),
        findings.balance(states),
    ]
