"""`spamfilter train`."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

import click

from spamfilter.cli.inputs import (
    PATH,
    LabelledCommand,
    check_standard_input,
    labelled_paths,
    lessons_at,
)
from spamfilter.cli.options import Options
from spamfilter.cli.output import Skipped, progress_bars
from spamfilter.mail.batches import Found
from spamfilter.mail.labelled import find_takeout
from spamfilter.system.parallel import cores
from spamfilter.terminal import printable


@click.command("train", cls=LabelledCommand)
@click.option(
    "--takeout",
    type=PATH,
    multiple=True,
    metavar="PATH...",
    help="A Google Takeout of Gmail, packed or not. Its labels say which mail is spam.",
)
@click.option(
    "--attached",
    is_flag=True,
    help="Learn the messages that are attached to these, as when spam is forwarded to you.",
)
@click.pass_obj
def command(
    options: Options, /, takeout: tuple[str, ...], attached: bool, **mail: tuple[str, ...]
) -> None:
    """Learn from mail that you have sorted.

    A message counts once, however often it is trained. Training it with the other label
    moves it. The order of the classes does not matter.

    \b
    Example:
      spamfilter train --spam ~/Maildir/.Junk --ham ~/Maildir archive.mbox.gz
      spamfilter train --takeout takeout.zip
      spamfilter train --attached --spam ~/Maildir/.Reported
    """
    if attached and takeout:
        raise click.UsageError("--attached cannot go with --takeout")
    check_standard_input([*takeout, *mail["spam"], *mail["ham"]])
    paths = labelled_paths(**mail)
    if not (paths or takeout):
        raise click.UsageError("name some mail with --spam, --ham, --index or --takeout")
    skipped = Skipped()
    with options.open() as spam_filter:
        with progress_bars() as progress:
            tally = spam_filter.train_many(
                # The owner's own labels come last, and so overrule Gmail's.
                chain(*map(_takeout, takeout), lessons_at(paths, attached)),
                teacher="train",
                workers=cores(),
                on_unreadable=skipped,
                progress=progress,
            )
        if (missing := spam_filter.missing) and tally.unreadable < sum(tally):
            print(f'Verdicts stay "unsure" until it has learned {missing}.')
        status = spam_filter.status()
        print(
            f"{printable(spam_filter.location)}: {tally.new} new, {tally.moved} moved,"
            f" {tally.known} already known, {tally.unreadable} unreadable;"
            f" {status.spam} spam and {status.ham} ham in all"
        )
    skipped.fail_if_any()


def _takeout(path: str) -> Iterator[tuple[Found, str]]:
    passed_over: Counter[str] = Counter()
    yield from find_takeout(path, passed_over)
    if passed_over:
        counts = ", ".join(f"{n} in {kind.title()}" for kind, n in passed_over.most_common())
        print(f"{printable(path)}: passed over {counts}", flush=True)
