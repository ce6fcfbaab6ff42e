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
    with options.open() as spam_filter:
        status = spam_filter.status()
    if as_json:
        print(json.dumps(status._asdict() | {"judged": [day._asdict() for day in status.judged]}))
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
        lines["not yet counted"] = f"{status.pending}; train again, or retrain, to finish"
    for name, value in lines.items():
        print(f"{name + ':':<17}{value}")
    if status.judged:
        print(
            "\n{:<10}{:>11}{:>11}{:>11}{:>11}".format("judged", "spam", "ham", "unsure", "errors")
        )
    for day, *counts in status.judged[-DAYS_SHOWN:]:
        print(day + "".join(f"{count:>11,}" for count in counts))
