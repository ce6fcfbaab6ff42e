"""`spamfilter retrain`."""

import signal

import click

from spamfilter.cli.options import Options
from spamfilter.cli.output import Skipped, complain, progress_bars
from spamfilter.system.parallel import cores
from spamfilter.system.terminal import printable


@click.command("retrain")
@click.option("--every", metavar="TIME", help="Keep running, and repeat this often, such as 24h.")
@click.pass_obj
def command(options: Options, every: str | None) -> None:
    """Rebuild the model from the messages that it has learned.

    It first takes in the folders named under [retrain] in the settings, and keeps only the newest
    messages of each class. Mail goes on being judged meanwhile.

    \b
    Example:
      spamfilter retrain --every 24h
    """
    if every is not None:
        from spamfilter.schedule import retrain_every
        from spamfilter.system.process import stop_on

        settings = options.settings(retrain={"every": every})
        retrain_every(settings, stop_on(signal.SIGTERM), _say, complain, cores(), at_once=True)
        return
    skipped = Skipped()
    with options.open() as spam_filter, progress_bars() as progress:
        retraining = spam_filter.retrain(cores(), progress)
    for unreadable in retraining.unreadable:
        skipped(unreadable)
    print(retraining)
    skipped.fail_if_any()


def _say(line: str) -> None:
    print(printable(line), flush=True)
