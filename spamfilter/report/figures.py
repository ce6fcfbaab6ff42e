"""The figures in a report. A user's come from that user's own lessons alone."""

import math
import time
from collections.abc import Iterable
from datetime import date, timedelta
from itertools import islice
from typing import NamedTuple

import numpy as np

from spamfilter.filter import SpamFilter
from spamfilter.health import findings
from spamfilter.health.findings import Finding
from spamfilter.learning.history import Taught, history, intact, own_lessons, require_store
from spamfilter.models.adaptive import Floats
from spamfilter.models.textbook import MESSAGES, add_words, count_words
from spamfilter.rates import Rate
from spamfilter.results import Status
from spamfilter.scoring import scale_of
from spamfilter.store import audit, listing
from spamfilter.store.listing import Selection
from spamfilter.store.reader import SHARED, Reader
from spamfilter.tokens.tokenizer import MAX_BATCH, Integers, spell_words, tokenize

LABELS = ("spam", "ham")
CORRECTIONS = 15
WORDS = 15  # each way
MIN_MESSAGES = 3  # that hold a word, before it is listed
TEACHER_SAMPLE = 2000  # a teacher's words are counted afresh, from this many lessons
MIN_PERIODS, MAX_PERIODS = 14, 60
MAX_STRETCHES, MIN_STRETCH = 12, 25


class Lessons(NamedTuple):
    """One class's lessons, oldest first."""

    times: Integers
    log_odds: Floats  # before learning; NaN where the model was too young to score


class Stretch(NamedTuple):
    """The errors in a run of one class's scored lessons."""

    first: int  # counted from 1
    began: int
    ended: int
    errors: Rate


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
    corrections: list[Taught]  # newest first
    health: list[Finding]


def gather(spam_filter: SpamFilter) -> Figures:
    """Read one moment of the store."""
    require_store(spam_filter)
    status = spam_filter.status()
    reader, mine = spam_filter.store.reader, own_lessons(spam_filter)
    with reader.snapshot():
        audit.take_time(reader)
        scale = scale_of([reader.state(SHARED), reader.state(mine.owner)])
        lessons = {label: _lessons(reader, mine._replace(label=label), scale) for label in LABELS}
        return Figures(
            spam_filter.user,
            int(time.time()),
            status,
            spam_filter.thresholds,
            lessons,
            _strongest_words(reader, mine),
            list(history(reader, mine._replace(correction=True), CORRECTIONS))[::-1],
            _health(reader, mine.owner),
        )


def errors(label: str, log_odds: Floats) -> Rate:
    """Count the scores that are on the wrong side of even odds, as `retrain` does."""
    scored = log_odds[~np.isnan(log_odds)]
    return Rate(int(((scored > 0) != (label == "spam")).sum()), len(scored))


def verdicts(log_odds: Floats, thresholds: tuple[float, float]) -> dict[str, Rate]:
    """Return the share of the scores that would get each verdict."""
    ham, spam = int((log_odds < thresholds[0]).sum()), int((log_odds >= thresholds[1]).sum())
    trials = int((~np.isnan(log_odds)).sum())
    counts = {"ham": ham, "unsure": trials - ham - spam, "spam": spam}
    return {verdict: Rate(count, trials) for verdict, count in counts.items()}


def stretches(label: str, lessons: Lessons) -> list[Stretch]:
    """Divide a class's scored lessons into equal runs.

    Runs of days would not do: bulk training teaches years of mail in one second.
    """
    scored = np.flatnonzero(~np.isnan(lessons.log_odds))
    runs = np.array_split(scored, min(max(len(scored) // MIN_STRETCH, 1), MAX_STRETCHES))
    return [
        Stretch(
            int(run[0]) + 1,
            int(lessons.times[run[0]]),
            int(lessons.times[run[-1]]),
            errors(label, lessons.log_odds[run]),
        )
        for run in runs
        if len(run)
    ]


def calendar(lessons: dict[str, Lessons], now: int) -> tuple[int, list[date], dict[str, list[int]]]:
    """Return the days in a period, each period's first day, and the lessons taught in each."""
    times = np.concatenate([[now], *(group.times for group in lessons.values())])
    first, last = date.fromtimestamp(times.min()), date.fromtimestamp(times.max())
    span = (last - first).days + 1
    days = 1 if span <= MAX_PERIODS else 7 * math.ceil(span / 7 / MAX_PERIODS)
    periods = max(math.ceil(span / days), MIN_PERIODS)
    starts = [last + timedelta(1 - days * back) for back in range(periods, 0, -1)]
    edges = [*(time.mktime(day.timetuple()) for day in starts), math.inf]
    counts = {label: np.histogram(lessons[label].times, edges)[0].tolist() for label in LABELS}
    return days, starts, counts


def _lessons(reader: Reader, selection: Selection, scale: float) -> Lessons:
    table = np.array(listing.times_and_scores(reader, selection), np.float64).reshape(-1, 2)
    return Lessons(table[:, 0].astype(np.int64), table[:, 1] * scale)


def _strongest_words(reader: Reader, mine: Selection) -> dict[str, list[Word]]:
    counts: Iterable[tuple[str, int, int]]
    if mine.author is None:
        state = reader.state(mine.owner)
        all_spam, all_ham = state.spam, state.ham
        counts = listing.one_sided_words(reader, mine.owner, MIN_MESSAGES, WORDS)
    else:  # the shared model's own counts hold words from other people's mail
        all_spam, all_ham, counts = _count_afresh(reader, mine)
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


def _count_afresh(reader: Reader, mine: Selection) -> tuple[int, int, list[tuple[str, int, int]]]:
    """Return the spam and ham among the newest lessons of each class, and their words' counts."""
    parts, sizes = [], dict.fromkeys(LABELS, 0)
    for label in LABELS:
        rows = listing.newest_lessons(reader, mine._replace(label=label), TEACHER_SAMPLE // 2)
        readings = filter(None, (intact(row.data) for row in rows))
        while batch := list(islice(readings, MAX_BATCH)):
            parts.append(count_words(tokenize(batch), [label == "spam"] * len(batch)))
            sizes[label] += len(batch)
    if not parts:
        return 0, 0, []
    counts, spellings = add_words(parts)
    common = counts.rows[:, MESSAGES].max(axis=1) >= MIN_MESSAGES
    texts = spell_words(counts.keys[common], spellings[common])
    spam, ham = counts.rows[common, MESSAGES].T.tolist()
    return sizes["spam"], sizes["ham"], list(zip(texts, spam, ham, strict=True))


def _health(reader: Reader, owner: str) -> list[Finding]:
    """Make those of `doctor`'s checks that are quick, and that name no other user."""
    totals = audit.totals(reader, owner)
    if findings.totals_agree(reader.state(owner), totals):
        agreement = Finding("totals", "ok", "the model has counted as many as the ledger holds")
    else:
        agreement = Finding("totals", "fault", "differ from the ledger", "spamfilter retrain")
    return [
        *([] if reader.address.is_postgres else findings.file_permissions(reader.address.target)),
        agreement,
        *findings.pending(totals.pending),
        findings.balance([reader.state(each) for each in dict.fromkeys((SHARED, owner))]),
    ]
