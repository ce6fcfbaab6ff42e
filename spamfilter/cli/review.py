"""`spamfilter review`."""

import click

from spamfilter.cli.options import Options

ANY_LOCAL_PORT = "127.0.0.1:0"


@click.command("review")
@click.option(
    "--listen",
    default=ANY_LOCAL_PORT,
    metavar="ADDR",
    help="HOST:PORT, or PORT for this machine alone. By default, a free port on this machine.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.pass_obj
def command(options: Options, listen: str, no_browser: bool) -> None:
    """See what was junked and why, and put it right, in a web page.

    It prints the page's address, and opens it where there is a desktop. The address holds a key,
    which is new each time. With --user, only that user's mail shows.

    \b
    Example:
      spamfilter review
    """
    from spamfilter.review.server import serve

    with options.open() as spam_filter:
        serve(spam_filter, listen, opens=not no_browser)
