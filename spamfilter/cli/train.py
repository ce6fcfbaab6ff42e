"""`spamfilter train`."""

import click

from spamfilter.cli.inputs import LabelledCommand, labelled_mail
from spamfilter.cli.options import Options
from spamfilter.cli.output import Skipped, progress_bars
from spamfilter.system.parallel import cores
from spamfilter.terminal import printable


@click.command("train", cls=LabelledCommand)
@click.pass_obj
def command(options: Options, /, **mail: tuple[str, ...]) -> None:
    """Learn from mail that you have sorted.

    A message counts once, however often it is trained. Training it with the other label
    moves it. The order of the classes does not matter.

    \b
    Example:
      spamfilter train --spam ~/Maildir/.Junk --ham ~/Maildir archive.mbox.gz
    """
    skipped = Skipped()
    with options.open() as spam_filter:
        with progress_bars() as progress:
            tally = spam_filter.train_many(
                labelled_mail(**mail),
                teacher="train",
                workers=cores(),
                on_unreadable=skipped,
                progress=progress,
            )
        if (missing := spam_filter.missing) and tally.unreadable < sum(tally):
            print(f'Verdicts stay "unsure" until it has learned {missing}.')
        print(
            f"{printable(spam_filter.location)}: {tally.new} new, {tally.moved} moved,"
            f" {tally.known} already known, {tally.unreadable} unreadable"
        )
    skipped.fail_if_any()
