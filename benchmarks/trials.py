"""What the accuracy benchmarks share: one trial put to any filter, its cache, and tables."""

import argparse
import hashlib
import math
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import starters
from benchmarks.rivals import RIVALS, started
from spamfilter import Settings, SpamFilter
from spamfilter.cli.inputs import labelled_mail
from spamfilter.errors import SpamFilterError
from spamfilter.evaluation.measures import Trace
from spamfilter.evaluation.replay import Corpus, Feedback, Labelled, play
from spamfilter.settings import MODELS
from spamfilter.stats.conjugate import Rate
from spamfilter.system.parallel import cores, ordered_map

Mail = list[Labelled]


@dataclass(frozen=True)
class Trial:
    """Learn `lessons` in bulk, then judge `mail`. With `feedback`, learn from that mail too."""

    mail: Mail
    lessons: Mail = field(default_factory=list)
    feedback: Feedback | None = None
    mislabelled: frozenset[bytes] = frozenset()  # mail whose feedback is the wrong label
    user: str | None = None  # who judges and gives feedback, on top of the lessons
    starter: str | bool = False  # never one that has seen this mail

    def digest(self) -> str:
        """Name everything that decides the outcome."""
        digest = hashlib.sha256(repr((self.feedback, len(self.lessons))).encode())
        for raw, label in self.lessons + self.mail:
            is_wrong = bool(self.mislabelled) and raw in self.mislabelled
            digest.update(f"{label} {len(raw)} {is_wrong}".encode() + raw)
        return digest.hexdigest()[:24]


def parser(description: str | None, peers: Sequence[str] = ()) -> argparse.ArgumentParser:
    """Return the options that every accuracy benchmark takes."""
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    made.add_argument("indexes", nargs="+", metavar="INDEX", help="lines of 'spam|ham PATH'")
    made.add_argument("--jobs", type=int, default=cores(), help="trials to run at once")
    if peers:
        starters.add_options(made)
        made.add_argument(
            "--cache",
            type=Path,
            metavar="DIR",
            help="keep scores and starters here; empty it when the tokens or a peer change",
        )
        made.add_argument(
            "--no-peers",
            dest="peers",
            action="store_const",
            const=[],
            default=list(peers),
            help="run only spamfilter",
        )
    return made


def load(indexes: Iterable[str]) -> dict[str, Mail]:
    """Read each index's distinct messages, under the name of its folder."""
    sets = {}
    for index in indexes:
        name = Path(index).resolve().parent.name
        try:
            corpus = Corpus(labelled_mail((), (), [index]), lambda bad: sys.exit(": ".join(bad)))
            corpus.require_both_classes()
        except SpamFilterError as error:
            sys.exit(f"{name}: {error}")
        sets[index if name in sets else name] = list(corpus)
    return sets


@contextmanager
def runner(
    sets: dict[str, Mail], filters: Sequence[str], args: argparse.Namespace
) -> Iterator[Callable[[list[Trial]], list[dict[str, Trace]]]]:
    """Give a `run_all` that puts under each trial a starter that has not seen the trial's set."""
    with TemporaryDirectory() as folder:
        made = {name: starters.starter_for(name, args, args.cache or Path(folder)) for name in sets}
        by_message = {raw: made[name] for name, mail in sets.items() for raw, _ in mail}

        def run(trials: list[Trial]) -> list[dict[str, Trace]]:
            ready = [replace(t, starter=by_message[(t.lessons or t.mail)[0][0]]) for t in trials]
            return run_all(ready, filters, args.jobs, args.cache)

        yield run


def run_all(
    trials: Sequence[Trial], filters: Sequence[str], jobs: int, cache: Path | None = None
) -> list[dict[str, Trace]]:
    """Return each trial's traces by filter. A filter is one of our models, or a peer."""
    models = [name for name in filters if name in MODELS]
    peers = [name for name in filters if name not in MODELS]

    def run(task: tuple[int, str | None]) -> dict[str, Trace]:
        number, peer = task
        if peer is None:
            return _run_models(trials[number], models)
        return {peer: _run_peer(trials[number], peer, cache)}

    tasks = [(number, peer) for peer in (None, *peers) for number in range(len(trials))]
    traces: list[dict[str, Trace]] = [{} for _ in trials]
    for (number, _), outcome in zip(tasks, ordered_map(run, tasks, jobs), strict=True):
        traces[number] |= outcome
    return traces


def require(peers: Iterable[str]) -> None:
    """End the run at once if a peer is not installed."""
    for peer in peers:
        if not shutil.which(RIVALS[peer].program):
            sys.exit(f"{peer} is not installed: apt install {peer}, or use --no-peers")


def percent(rate: Rate) -> str:
    """Return a rate as a table shows it."""
    return f"{rate.share:.2%}" if rate.trials else "-"


def counted(rate: Rate) -> str:
    """Return a small rate with its count, as a few messages decide it."""
    return f"{percent(rate)} ({rate.events})"


def error_text(error: float) -> str:
    """Return 1-ROCA% as a table shows it."""
    return "-" if math.isnan(error) else f"{error:.4f}"


def _run_models(trial: Trial, models: Sequence[str]) -> dict[str, Trace]:
    with TemporaryDirectory() as folder:
        db, settings = Path(folder, "store.db"), Settings(starter=trial.starter)
        with SpamFilter(db, settings=settings) as shared:
            shared.train_many(trial.lessons)
        filters = [SpamFilter(db, model, user=trial.user, settings=settings) for model in models]
        traces = _judge(trial, filters)
        for spam_filter in filters:
            spam_filter.close()
    return dict(zip(models, traces, strict=True))


def _run_peer(trial: Trial, peer: str, cache: Path | None) -> Trace:
    saved = cache / f"{peer}-{trial.digest()}.npz" if cache else None
    if saved and saved.exists():
        with np.load(saved) as columns:
            return Trace(**columns)
    with TemporaryDirectory() as folder, started(peer, Path(folder)) as rival:
        if trial.lessons:
            rival.train_many(trial.lessons)
        [trace] = _judge(trial, [rival])
    if saved:
        saved.parent.mkdir(parents=True, exist_ok=True)
        unfinished = saved.with_suffix(f".{os.getpid()}.npz")
        np.savez_compressed(unfinished, **trace._asdict())
        unfinished.replace(saved)
    return trace


def _judge(trial: Trial, filters: Sequence) -> list[Trace]:
    """Judge the trial's mail with filters that share one store."""

    def train(raw: bytes, label: str) -> None:
        other = "ham" if label == "spam" else "spam"
        filters[0].train(raw, other if raw in trial.mislabelled else label)

    def in_bulk(judge: SpamFilter) -> Trace:
        results = judge.classify_many(raw for raw, _ in trial.mail)
        pairs = zip(trial.mail, results, strict=True)
        return Trace.of([(label, True, result) for (_, label), result in pairs])

    if trial.feedback is None:
        return [in_bulk(judge) for judge in filters]
    return play(trial.mail, [judge.classify for judge in filters], train, trial.feedback)
