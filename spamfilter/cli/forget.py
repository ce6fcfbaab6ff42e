"""`spamfilter forget`."""

from collections.abc import Iterator

import click

from spamfilter.cli.inputs import PATH, MailCommand, messages
from spamfilter.cli.options import Options
from spamfilter.cli.output import Skipped
from spamfilter.system.terminal import printable


@click.command("forget", cls=MailCommand)
@click.argument("paths", type=PATH, nargs=-1, metavar="PATH...")
@click.option("--everything", is_flag=True, help="Remove all the data of the --user instead.")
@click.pass_obj
def command(options: Options, paths: tuple[str, ...], everything: bool) -> None:
    """Unlearn messages, and erase their text from the store.

    \b
    Example:
      spamfilter forget message.eml
      spamfilter --user alice forget --everything
    """
    if bool(paths) == everything:
        raise click.UsageError("name some mail, or else give --everything")
    skipped = Skipped()
    named = 0

    def raws() -> Iterator[bytes]:
        nonlocal named
        for message in messages(paths, skipped):
            named += 1
            yield message.raw

    with options.open() as spam_filter:
        forgotten = spam_filter.forget_user() if everything else spam_filter.forget_many(raws())
        unknown = "" if everything else f", {named - forgotten} not known"
        print(f"{printable(spam_filter.location)}: {forgotten} forgotten{unknown}")
    skipped.fail_if_any()
