"""`spamfilter review`, `report` and `verdicts`, which show what the filter has done."""

import json

import click

from spamfilter.cli.inputs import PATH
from spamfilter.cli.options import Options, limit_option
from spamfilter.cli.output import complain
from spamfilter.results import PastVerdict, VerdictQuery
from spamfilter.system.terminal import printable, when

ANY_LOCAL_PORT = "127.0.0.1:0"
_ROW = "{:<16}  {:<7} {:>5}  {}"


@click.command("review")
@click.option(
    "--listen",
    default=ANY_LOCAL_PORT,
    metavar="ADDR",
    help="HOST:PORT, or PORT for this machine alone. By default, a free port on this machine.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.pass_obj
def review(options: Options, listen: str, no_browser: bool) -> None:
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


@click.command("report")
@click.argument("file", type=PATH)
@click.pass_obj
def report(options: Options, file: str) -> None:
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


@click.command("verdicts")
@click.option(
    "--search",
    default="",
    metavar="TEXT",
    help="Only mail with each of these words in its sender, subject, Message-ID or queue id.",
)
@click.option(
    "--verdict", type=click.Choice(["spam", "unsure", "ham"], False), help="Only this verdict."
)
@limit_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, with every detail.")
@click.pass_obj
def verdicts(options: Options, search: str, verdict: str | None, limit: int, as_json: bool) -> None:
    """List what the daemon and the watcher decided, newest first.

    Each verdict has the reasons that it had then. With --user, only that user's mail shows.

    \b
    Example:
      spamfilter verdicts --search acme --verdict spam
    """
    with options.open() as spam_filter:
        spam_filter.require_store()
        found = spam_filter.verdicts.find(VerdictQuery(search, verdict), limit)
    if not found:
        complain("no verdicts to show; `serve` and `watch` record them")
    elif not as_json:
        print(_ROW.format("when", "verdict", "spam", "sender | subject"))
    for each in found:
        print(_json(each) if as_json else _lines(each))


def _json(past: PastVerdict) -> str:
    fields = {"reasons": past.all_reasons, "identity": past.identity.hex()}
    return json.dumps(past._asdict() | fields)


def _lines(past: PastVerdict) -> str:
    sender = f"{past.name} <{past.sender}>" if past.name else past.sender
    text = f"{sender or '-'} | {past.subject or '-'}"
    first = _ROW.format(when(past.judged_at), past.verdict, f"{past.probability:.3f}", text)
    details = (
        past.user and f"for {past.user}",
        past.all_reasons,
        past.queue_id or past.place,
        past.reviewed and f"reviewed as {past.reviewed}",
    )
    second = _ROW.format("", "", "", "; ".join(filter(None, details)))
    return f"{printable(first)}\n{printable(second)}"
