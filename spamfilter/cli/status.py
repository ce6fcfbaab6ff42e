"""`spamfilter status`."""

import json

import click

from spamfilter.cli.options import Options
from spamfilter.cli.output import when
from spamfilter.system.terminal import printable

DAYS_SHOWN = 7


@click.command("status")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with times in Unix seconds.")
@click.pass_obj
def command(options: Options, as_json: bool) -> None:
    """Show what has been learned and judged, and where the store is.

    \b
    Example:
      spamfilter status --json
    """
    from spamfilter.upkeep.status import describe

    with options.open() as spam_filter:
        status = spam_filter.status()
    if as_json:
        days = [day._asdict() for day in status.judged]
        mailboxes = [mailbox._asdict() for mailbox in status.mailboxes]
        print(json.dumps(status._asdict() | {"judged": days, "mailboxes": mailboxes}))
        return
    lines = {
        "store": printable(status.store),
        "size": f"{status.size / 1e6:.1f} MB" if status.size else "not created yet",
        "spam": status.spam,
        "ham": status.ham,
        "last lesson": when(status.last_lesson),
        "last retraining": when(status.last_retraining),
        "missing": status.missing or "nothing",
    }
    if status.pending:
        lines["not yet counted"] = f"{status.pending}; doctor says what to do"
    for name, value in lines.items():
        print(f"{name + ':':<17}{value}")
    for mailbox in status.mailboxes:
        print(f"{'mailbox:':<17}{printable(f'{mailbox.mailbox}: {describe(mailbox)}')}")
    if status.judged:
        print(
            "\n{:<10}{:>11}{:>11}{:>11}{:>11}".format("judged", "spam", "ham", "unsure", "errors")
        )
    for day, *counts in status.judged[-DAYS_SHOWN:]:
        print(day + "".join(f"{count:>11,}" for count in counts))
