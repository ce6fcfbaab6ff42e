"""`spamfilter senders`."""

import json
import sys
from collections.abc import Iterator

import click

from spamfilter.cli.options import Options
from spamfilter.cli.output import complain
from spamfilter.system.terminal import printable

_ENTRIES = click.argument("entries", nargs=-1, required=True, metavar="ENTRY...")


@click.group("senders")
def command() -> None:
    """Allow or block senders.

    An ENTRY is an address, or @domain with its subdomains. - reads an entry from each line of
    standard input. An entry holds for everyone, or with --user for that user alone.

    \b
    Example:
      spamfilter senders allow billing@example.com @example.org
      spamfilter --user alice senders block @example.net
    """


@command.command()
@_ENTRIES
@click.pass_obj
def allow(options: Options, entries: tuple[str, ...]) -> None:
    """Call these senders' mail ham."""
    with options.open() as spam_filter:
        print(f"{printable(spam_filter.location)}: {spam_filter.allow(_typed(entries))} allowed")


@command.command()
@_ENTRIES
@click.pass_obj
def block(options: Options, entries: tuple[str, ...]) -> None:
    """Call these senders' mail spam."""
    with options.open() as spam_filter:
        print(f"{printable(spam_filter.location)}: {spam_filter.block(_typed(entries))} blocked")


@command.command()
@_ENTRIES
@click.pass_obj
def remove(options: Options, entries: tuple[str, ...]) -> None:
    """Take entries off both lists."""
    with options.open() as spam_filter:
        removed = spam_filter.remove_senders(_typed(entries))
        print(f"{printable(spam_filter.location)}: {removed} removed")


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
@click.pass_obj
def show(options: Options, as_json: bool) -> None:
    """Print the site's entries and every user's, or with --user that user's."""
    with options.open() as spam_filter:
        entries = spam_filter.senders()
    for each in entries:
        line = f"{each.action:<6} {each.entry}{f'  (for {each.user})' if each.user else ''}"
        print(json.dumps(each._asdict()) if as_json else printable(line))
    if not entries:
        complain("no sender is allowed or blocked")


def _typed(entries: tuple[str, ...]) -> Iterator[str]:
    yield from (entry for entry in entries if entry != "-")
    if "-" in entries:
        lines = sys.stdin.buffer.read().decode("utf-8-sig", "replace").splitlines()
        yield from filter(
            None, (line.strip() for line in lines if not line.lstrip().startswith("#"))
        )
