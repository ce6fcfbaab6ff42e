"""`spamfilter classify`."""

import sys

import click

from spamfilter.cli.inputs import PATH, MailCommand, mail_at
from spamfilter.cli.options import Options
from spamfilter.cli.output import Skipped, note_if_untrained, progress_bars
from spamfilter.results import Result
from spamfilter.sources.items import Unreadable
from spamfilter.system.parallel import cores
from spamfilter.system.terminal import printable

EXIT_CODES = {"spam": 0, "ham": 1, "unsure": 2}


@click.command("classify", cls=MailCommand)
@click.argument("paths", type=PATH, nargs=-1, required=True, metavar="PATH...")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
@click.option(
    "--exit-code",
    is_flag=True,
    help="Exit as bogofilter does, for the last message: 0 spam, 1 ham, 2 unsure, 3 error.",
)
@click.pass_obj
def command(options: Options, paths: tuple[str, ...], as_json: bool, exit_code: bool) -> None:
    """Print a verdict and a probability for each message.

    A PATH is a message, an mbox, a Maildir, a folder, an IMAP URL, or - for standard input.

    \b
    Example:
      spamfilter classify message.eml ~/Maildir
    """
    skipped = Skipped()
    describe = json_line if as_json else plain_line
    verdict = None
    # On a terminal, the lines themselves show the progress.
    with options.open() as spam_filter, progress_bars(not sys.stdout.isatty()) as progress:
        for judged in spam_filter.classify_mail(mail_at(paths), cores()):
            if isinstance(judged, Unreadable):
                skipped(judged)
            else:
                sys.stdout.write(describe(*judged))
                verdict = judged[1].verdict
            progress("judging", 1, None)
        if verdict:
            note_if_untrained(spam_filter)
    skipped.fail_if_any()
    if exit_code and verdict:
        sys.stdout.flush()
        raise click.exceptions.Exit(EXIT_CODES[verdict])


def plain_line(source: str, result: Result) -> str:
    """Return a result as people read it."""
    return f"{result.verdict:<6} {result.probability:.4f} {printable(source)}\n"


def json_line(source: str, result: Result) -> str:
    """Return a result as programs read it."""
    import json  # most runs need not wait for it

    return json.dumps({"source": source, **result._asdict()}) + "\n"
