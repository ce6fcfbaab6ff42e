"""`spamfilter report`."""

import click

from spamfilter.cli.inputs import PATH
from spamfilter.cli.options import Options
from spamfilter.system.terminal import printable


@click.command("report")
@click.argument("file", type=PATH)
@click.pass_obj
def command(options: Options, file: str) -> None:
    """Write one HTML page on how the filter is doing.

    The page shows subjects and words from mail, so only its owner may read it. With --user,
    it draws on that user's lessons alone. FILE may be -.

    \b
    Example:
      spamfilter report report.html
    """
    from spamfilter.review.report import render
    from spamfilter.system.private_file import private_file

    with options.open() as spam_filter:
        page = render(spam_filter.overview())
        with private_file(file, spam_filter.location) as output:
            output.write(page.encode())
    if file != "-":
        click.echo(f"{printable(file)}: report written", err=True)
