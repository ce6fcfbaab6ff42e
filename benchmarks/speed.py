"""Speed beside bogofilter: `python -m benchmarks.speed SMALL_MAIL/index RECENT_MAIL/index...`.

The two programs take turns, and each figure is the median of the rounds. They learn every other
message of the recent sets, and classify the rest. The small mail is all learned and all classified.
"""

import argparse
import os
import shutil
import sys
import time
from itertools import islice
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

from benchmarks.processes import (
    SPAMFILTER,
    Listing,
    bogofilter_classify,
    bogofilter_train,
    seconds,
    write_index,
)
from benchmarks.synthetic import synthetic_mail
from benchmarks.tables import table
from spamfilter import SpamFilter
from spamfilter.sources.finding import read_index

ROUNDS = 3
COLD_ROUNDS = 40


def bulk(folder: Path, lessons: Listing, unseen: Listing, cores: list[int]) -> list[list[float]]:
    """Return our seconds and bogofilter's, for training and then for classifying."""
    prefix = ["taskset", "-c", ",".join(map(str, cores))]
    ours = [*prefix, SPAMFILTER, "--db", folder / "store.db"]
    rounds = []
    for _ in range(ROUNDS):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        index = write_index(folder / "index", lessons)
        rounds.append(
            (
                seconds([*ours, "train", "--index", index]),
                bogofilter_train(folder, lessons, prefix),
                seconds([*ours, "classify", *(path for _, path in unseen)]),
                bogofilter_classify(folder, unseen, prefix),
            )
        )
    medians = [median(times) for times in zip(*rounds, strict=True)]
    return [medians[:2], medians[2:]]


def cold(folder: Path, lessons: Listing, path: str) -> list[str]:
    """Time one classify in a new process, on a tenth of the lessons and on all of them."""
    tenth = write_index(folder / "tenth", lessons[::10])
    seconds([SPAMFILTER, "--db", folder / "tenth.db", "train", "--index", tenth])
    commands = [
        [sys.executable, "-c", "import click, numpy"],
        *([SPAMFILTER, "--db", folder / db, "classify", path] for db in ("tenth.db", "store.db")),
    ]
    rounds = [[seconds(command) for command in commands] for _ in range(COLD_ROUNDS)]
    imports, small, large = (1000 * median(times) for times in zip(*rounds, strict=True))
    return [f"{imports:.0f}", f"{large:.0f}", f"{large / imports:.2f}", f"{large / small - 1:+.0%}"]


def running(folder: Path, unseen: Listing, fresh: list[tuple[bytes, str]]) -> list[str]:
    """Time single calls in a process that is already running."""
    raws = [Path(path).read_bytes() for _, path in unseen]
    with SpamFilter(folder / "store.db") as spam_filter:
        rounds = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            for raw in raws:
                spam_filter.classify(raw)
            rounds.append((time.perf_counter() - start, bogofilter_classify(folder, unseen)))
        ours, theirs = (1e6 * median(times) / len(raws) for times in zip(*rounds, strict=True))
        spam_filter.train(*fresh[0])  # loads SQLAlchemy
        lessons = []
        for raw, label in fresh[1:]:
            start = time.perf_counter()
            spam_filter.train(raw, label)
            lessons.append(1000 * (time.perf_counter() - start))
    spread = (median(lessons), quantiles(lessons, n=100)[98], max(lessons))
    return [f"{ours:.0f}", f"{theirs:.0f}", " / ".join(f"{ms:.1f}" for ms in spread)]


def main() -> None:
    """Run the benchmark."""
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("small", help="the index of a labelled corpus, such as spamassassin")
    options.add_argument("recent", nargs="+", help="indexes of recent mail, of both classes")
    args = options.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        endless = synthetic_mail(args.recent[0], args.small)
        small = list(read_index(args.small))
        recent = [line for index in args.recent for line in read_index(index)]
        sets = {"small": (small, small), "recent": (recent[0::2], recent[1::2])}
        bulk_rows, cold_rows, running_rows = [], [], []
        for name, (lessons, unseen) in sets.items():
            size = sum(os.path.getsize(path) for _, path in lessons) / len(lessons) / 1000
            name, folder = f"{len(lessons):,} {name} ({size:.0f} kB)", root / "stores"
            for used in (cores, cores[:1]):
                times = bulk(folder, lessons, unseen, used)
                for job, (ours, theirs) in zip(("train", "classify"), times, strict=True):
                    figures = f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}x"
                    bulk_rows.append([name, job, len(used), *figures])
            cold_rows.append([name, *cold(folder, lessons, unseen[0][1])])
            running_rows.append([name, *running(folder, unseen, list(islice(endless, 500)))])
    head = ["Mail", "Job", "Cores", "spamfilter, s", "bogofilter, s", "Speed-up"]
    table("Whole processes, in bulk", head, bulk_rows)
    head = ["Mail", "`import click, numpy`, ms", "classify, ms", "Ratio", "Over a tenth the store"]
    table("One message, from cold", head, cold_rows)
    head = ["Mail", "classify, µs", "bogofilter in bulk, µs", "train, ms: median / p99 / longest"]
    table("One message, in a running process", head, running_rows)


if __name__ == "__main__":
    main()
