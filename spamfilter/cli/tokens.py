"""`spamfilter tokens`."""

import click

from spamfilter.cli.inputs import PATH, MailCommand, messages
from spamfilter.cli.options import Options
from spamfilter.cli.output import Skipped
from spamfilter.system.terminal import printable


@click.command("tokens", cls=MailCommand)
@click.argument("path", type=PATH)
@click.pass_obj
def command(options: Options, path: str) -> None:
    """List the tokens that the model counts, one a line. No store is needed.

    \b
    Example:
      spamfilter --model multinomial tokens message.eml
    """
    skipped = Skipped()
    with options.open() as spam_filter:
        for message in messages([path], skipped):
            print(*(f"{printable(t)}\n" for t in spam_filter.tokens(message.raw)), sep="", end="")
    skipped.fail_if_any()
