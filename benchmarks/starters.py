"""Starter models that have not seen the mail on which they are measured."""

import argparse
from pathlib import Path
from random import Random

from corpora.build_starter import build, labelled
from spamfilter.mail.domains import domain_of
from spamfilter.mail.reading import read_message

# The Enron sets are one company's, and enron2 shares spam with spamassassin.
RELATIVES = [{"enron1", "enron2", "enron3"}, {"enron2", "spamassassin"}]


def name_of(index: str) -> str:
    """Return a set's name, which is its folder's."""
    return Path(index).resolve().parent.name


def add_options(options: argparse.ArgumentParser) -> None:
    """Add the options that `starter_for` reads."""
    options.add_argument(
        "--starter", nargs="+", default=[], metavar="INDEX", help="build starters from these sets"
    )
    options.add_argument(
        "--newsletters", metavar="INDEX", help="half of its senders join each starter"
    )


def starter_for(name: str, args: argparse.Namespace, folder: Path) -> str | bool:
    """Return the `starter` setting for a set: a file made without it and its relatives."""
    related = {name}.union(*(group for group in RELATIVES if name in group))
    if not args.starter:
        return False
    if not (path := folder / f"{name}.starter").exists():
        lessons = [each for i in args.starter if name_of(i) not in related for each in labelled(i)]
        lessons += [(raw, "ham") for raw in split_by_sender(args.newsletters)[0]]
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(build(lessons))
    return str(path)


def split_by_sender(index: str | None) -> tuple[list[bytes], list[bytes]]:
    """Return the mail of a random half of the sending domains, and that of the others."""
    raws = [raw for raw, _ in labelled(index)] if index else []
    domains = [domain_of("".join(read_message(r).senders[:1])) for r in raws]
    known = set(Random(0).sample(sorted(set(domains)), len(set(domains)) // 2))
    first, second = (
        [raw for raw, domain in zip(raws, domains, strict=True) if (domain in known) == side]
        for side in (True, False)
    )
    return first, second
