"""Speed beside bogofilter: `python -m benchmarks.speed spamassassin/index RECENT/index...`.

The programs take turns, and each figure is the median of the rounds. They learn every other message
of the recent sets, such as phishing and list, and classify the rest. The small mail is all learned
and all classified. `--beside` adds another release. benchmarks.serve times the daemon.
"""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Sequence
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

COLD_ROUNDS = 40
# Times bogofilter's speed, on all the cores of a machine with two.
TARGETS = {
    ("recent", "classify"): "4x",
    ("recent", "train"): "1.8x",
    ("small", "classify"): "2.2x",
    ("small", "train"): "0.9x",
}
COLD_TARGET = "at most 1.3x"


def bulk(
    folder: Path, programs: list[Path], lessons: Listing, unseen: Listing, rounds: int, cores: str
) -> dict[str, list[float]]:
    """Return each job's seconds: bogofilter's, and then each program's. Stores stay in `folder`."""
    prefix = ["taskset", "-c", cores]
    ours = [[*prefix, program, "--db", folder / f"{n}.db"] for n, program in enumerate(programs)]
    paths = [path for _, path in unseen]
    times: dict[str, list[list[float]]] = {"classify": [], "train": []}
    for _ in range(rounds):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        index = write_index(folder / "index", lessons)
        theirs = bogofilter_train(folder, lessons, prefix)
        times["train"].append([theirs, *(seconds([*p, "train", "--index", index]) for p in ours)])
        theirs = bogofilter_classify(folder, unseen, prefix)
        times["classify"].append([theirs, *(seconds([*p, "classify", *paths]) for p in ours)])
    return {job: medians(rows) for job, rows in times.items()}


def cold(folder: Path, programs: list[Path], unseen: Listing) -> list[float]:
    """Return the seconds of `import click, numpy`, and then of each program's classify of HTML."""
    path = next(path for _, path in unseen if b"text/html" in Path(path).read_bytes())
    commands = [
        [sys.executable, "-c", "import click, numpy"],
        *([each, "--db", folder / f"{n}.db", "classify", path] for n, each in enumerate(programs)),
    ]
    return medians([[seconds(command) for command in commands] for _ in range(COLD_ROUNDS)])


def medians(rounds: Sequence[Sequence[float]]) -> list[float]:
    """Return the median of each column."""
    return [median(times) for times in zip(*rounds, strict=True)]


def running(folder: Path, unseen: Listing, fresh: list[tuple[bytes, str]]) -> list[str]:
    """Time single calls in a process that is already running."""
    raws = [Path(path).read_bytes() for _, path in unseen]
    with SpamFilter(folder / "0.db") as spam_filter:
        rounds = []
        for _ in range(3):
            start = time.perf_counter()
            for raw in raws:
                spam_filter.classify(raw)
            rounds.append((time.perf_counter() - start, bogofilter_classify(folder, unseen)))
        ours, theirs = (1e6 * each / len(raws) for each in medians(rounds))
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
    options.add_argument("--beside", type=Path, action="append", default=[], metavar="PROGRAM")
    options.add_argument("--rounds", type=int, default=3)
    options.add_argument("--one-core", action="store_true", help="also time the jobs on one core")
    args = options.parse_args()
    programs = [SPAMFILTER, *args.beside]
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))]
    small = list(read_index(args.small))
    recent = [line for index in args.recent for line in read_index(index)]
    sets = {"recent": (recent[0::2], recent[1::2]), "small": (small, small)}
    endless = synthetic_mail(args.recent[0], args.small)
    rows, running_rows = [], []
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "stores")
        for name, (lessons, unseen) in sets.items():
            size = sum(os.path.getsize(path) for _, path in lessons) / len(lessons) / 1000
            mail = f"{len(lessons):,} {name} ({size:.0f} kB)"
            for used in (cores, cores[:1]) if args.one_core else (cores,):
                times = bulk(folder, programs, lessons, unseen, args.rounds, ",".join(used))
                for job, (theirs, *ours) in times.items():
                    figures = [f"{theirs / each:.2f}x ({each:.2f} s)" for each in ours]
                    target = TARGETS[name, job] if used is cores else ""
                    rows.append([f"`{job}`, over bogofilter", mail, len(used), *figures, target])
            imports, *ours = cold(folder, programs, unseen)
            figures = [f"{each / imports:.2f}x ({1000 * each:.0f} ms)" for each in ours]
            job = "Cold `classify` of HTML, over `import click, numpy`"
            rows.append([job, mail, len(cores), *figures, COLD_TARGET])
            running_rows.append([mail, *running(folder, unseen, list(islice(endless, 500)))])
    head = ["Job", "Mail", "Cores", "spamfilter", *map(str, args.beside), "Target"]
    table("Whole processes, side by side", head, rows)
    head = ["Mail", "classify, µs", "bogofilter in bulk, µs", "train, ms: median / p99 / longest"]
    table("One message, in a running process", head, running_rows)


if __name__ == "__main__":
    main()
