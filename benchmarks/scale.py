"""Large stores and outsize mail: `python -m benchmarks.scale SMALL_MAIL/index RECENT_MAIL/index`.

It writes 100,000 messages of today's size, about 3.5 GB, to the temporary folder.
"""

import argparse
import shutil
import sqlite3
from contextlib import closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.processes import (
    SPAMFILTER,
    Listing,
    bogofilter_train,
    seconds_and_megabytes,
    write_index,
    write_mail,
)
from benchmarks.synthetic import synthetic_mail
from benchmarks.tables import table
from spamfilter import SpamFilter
from tests.mail.outsize import OUTSIZE

SIZES = (1000, 10_000, 100_000)
UNSEEN = 10_000
VERDICTS_PER_LESSON = 10


def commands(folder: Path, lessons: Listing, unseen: Listing) -> dict[str, tuple[float, float]]:
    """Train a store, then run every command on it. Return their seconds and megabytes."""
    one, many = unseen[0][1], Path(unseen[0][1]).parent
    jobs = {
        "train, all": ["train", "--index", write_index(folder / "index", lessons)],
        f"classify, {len(unseen):,}": ["classify", many],
        "classify, one": ["classify", one],
        "classify, one, bernoulli": ["--model", "bernoulli", "classify", one],
        "filter": ["filter"],
        "explain": ["explain", one],
        "tokens": ["tokens", one],
        "status": ["status"],
        "train, one": ["train", "--spam", one],
        "forget, one": ["forget", one],
        "history": ["history"],
        "report": ["report", folder / "report.html"],
        "doctor": ["doctor"],
        "export": ["export", folder / "export.jsonl"],
        "import": ["--db", folder / "copy.db", "import", folder / "export.jsonl"],
        "retrain": ["--db", folder / "copy.db", "--config", folder / "keep.toml", "retrain"],
        "doctor --repair": ["--db", folder / "copy.db", "doctor", "--repair"],
        "verdicts": ["--db", folder / "copy.db", "verdicts"],
        "verdicts --search": ["--db", folder / "copy.db", "verdicts", "--search", "no such words"],
    }
    (folder / "keep.toml").write_text(f"[retrain]\nkeep = {len(lessons)}\n")
    stdin = Path(one).read_bytes()
    costs = {}
    for name, args in jobs.items():
        if name == "verdicts":
            record_verdicts(folder / "copy.db", unseen, VERDICTS_PER_LESSON * len(lessons))
        if name == "doctor --repair":
            damage(folder / "copy.db")
        costs[name] = seconds_and_megabytes([SPAMFILTER, "--db", folder / "store.db", *args], stdin)
    return costs


def record_verdicts(store: Path, mail: Listing, count: int) -> None:
    """Fill the record of verdicts with those on some mail, over and over."""
    with SpamFilter(store) as spam_filter:
        raws = (Path(path).read_bytes() for _, path in mail[:1000])
        rows = [spam_filter.judgement(raw).recorded("") for raw in raws]
        for _ in range(count // len(rows)):
            spam_filter.verdicts.add("serve", {}, rows)


def damage(store: Path) -> None:
    """Cut one block of the ledger short."""
    with closing(sqlite3.connect(store)) as connection, connection:
        first = "id = (SELECT min(id) FROM readings)"
        connection.execute(f"UPDATE readings SET data = substr(data, 1, 100) WHERE {first}")


def sizes(folder: Path, lessons: Listing) -> list[str]:
    """Return the store's megabytes with and without its ledger, and bogofilter's."""
    bogofilter_train(folder, lessons)
    counts = shutil.copy(folder / "store.db", folder / "counts.db")
    with closing(sqlite3.connect(counts)) as connection:
        connection.executescript("DROP TABLE lessons; DROP TABLE readings; VACUUM")
    files = ("store.db", "counts.db", "wordlist.db")
    return [f"{(folder / name).stat().st_size / 1e6:.0f}" for name in files]


def main() -> None:
    """Run the benchmark."""
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("small", help="the index of a labelled corpus, such as spamassassin")
    options.add_argument("recent", help="the index of some recent mail")
    options.add_argument("--lessons", type=int, nargs="+", default=SIZES, metavar="N")
    args = options.parse_args()
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        endless = synthetic_mail(args.recent, args.small, new_words=20)
        lessons = write_mail(root / "lessons", islice(endless, max(args.lessons)))
        unseen = write_mail(root / "unseen", islice(endless, UNSEEN))
        columns, size_rows = [], []
        for size in args.lessons:
            (folder := root / str(size)).mkdir()
            columns.append(commands(folder, lessons[:size], unseen))
            size_rows.append([f"{size:,}", *sizes(folder, lessons[:size])])
        outsize_rows = []
        for name, make in OUTSIZE.items():
            (root / "outsize.eml").write_bytes(make())
            command = [SPAMFILTER, "--db", folder / "store.db", "classify", root / "outsize.eml"]
            outsize_rows.append([name, _cost(*seconds_and_megabytes(command))])
    rows = [[name, *(_cost(*column[name]) for column in columns)] for name in columns[0]]
    table("Every command", ["Command", *(f"{size:,} lessons" for size in args.lessons)], rows)
    table("Size in MB", ["Lessons", "Store", "Without the ledger", "bogofilter"], size_rows)
    table("Outsize mail", ["Message", "classify"], outsize_rows)


def _cost(seconds: float, megabytes: float) -> str:
    return f"{seconds:.2f} s, {megabytes:.0f} MB"


if __name__ == "__main__":
    main()
