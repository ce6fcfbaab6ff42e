"""Measure by replay: each message is judged as if it had just arrived, and only then learned."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import NamedTuple

from spamfilter.evaluation.corpus import Corpus
from spamfilter.evaluation.measures import Trace
from spamfilter.evaluation.scenarios import SCENARIOS
from spamfilter.filter import SpamFilter
from spamfilter.models.calibration import MIN_LESSONS
from spamfilter.results import Result
from spamfilter.settings import MODELS, Settings
from spamfilter.system.progress import Progress, no_progress

Labelled = tuple[bytes, str]


class Feedback(NamedTuple):
    """How the filter comes to know the labels."""

    delay: int = 0  # so many more messages are judged before a label arrives
    corrections_only: bool = False  # a label arrives only after a wrong or unsure verdict


def evaluate(
    mail: Corpus,
    settings: Settings,
    models: Sequence[str] = MODELS,
    feedback: Feedback | None = None,
    progress: Progress = no_progress,
) -> dict[str, Trace]:
    """Replay mail from an empty scratch store, and return each model's judgements."""
    feedback = feedback or Feedback()
    # One store serves every model, unless each model's own mistakes choose its lessons.
    groups = [[model] for model in models] if feedback.corrections_only else [list(models)]

    def counted() -> Iterator[Labelled]:
        for labelled in mail:
            yield labelled
            progress("replaying", 1, len(mail) * len(groups))

    traces: dict[str, Trace] = {}
    for group in groups:
        with TemporaryDirectory(prefix="spamfilter-") as folder, ExitStack() as stack:
            scratch = settings._replace(db=os.path.join(folder, "scratch.db"), user=None)
            filters = [stack.enter_context(SpamFilter(model=m, settings=scratch)) for m in group]
            judged = play(counted(), [f.classify for f in filters], filters[0].train, feedback)
            traces.update(zip(group, judged, strict=True))
    return traces


def live_through(
    scenario: str, mail: Corpus, settings: Settings, progress: Progress = no_progress
) -> dict[str, Trace]:
    """Play one of the SCENARIOS in a scratch store, and return the judgements of each stage."""
    spam, ham = ([raw for raw, label in mail if label == each] for each in ("spam", "ham"))
    with SpamFilter(settings=settings._replace(db=":memory:", user=None)) as pupil:
        return SCENARIOS[scenario](pupil, spam, ham, progress)


def play(
    mail: Iterable[Labelled],
    judges: Sequence[Callable[[bytes], Result]],
    train: Callable[[bytes, str], object],
    feedback: Feedback,
) -> list[Trace]:
    """Have each judge score each message, then train on it. Corrections follow the first judge."""
    rows: list[list[tuple[str, bool, Result]]] = [[] for _ in judges]
    learned: Counter[str] = Counter()
    waiting: deque[Labelled | None] = deque()
    for raw, label in mail:
        is_ready = min(learned["spam"], learned["ham"]) >= MIN_LESSONS
        results = [judge(raw) for judge in judges]
        for own, result in zip(rows, results, strict=True):
            own.append((label, is_ready, result))
        is_left_alone = feedback.corrections_only and results[0].verdict == label
        waiting.append(None if is_left_alone else (raw, label))
        if len(waiting) > feedback.delay and (lesson := waiting.popleft()):
            train(*lesson)
            learned[lesson[1]] += 1
    return [Trace.of(own) for own in rows]
