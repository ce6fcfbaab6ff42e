"""What commands print: complaints, progress and figures."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from spamfilter.system.parallel import Progress, no_progress
from spamfilter.system.terminal import printable

if TYPE_CHECKING:
    from spamfilter.filter import SpamFilter
    from spamfilter.sources.items import Unreadable

EXIT_ERROR = 3


def complain(text: str) -> None:
    """Print one line on stderr."""
    print(f"spamfilter: {printable(text)}", file=sys.stderr)


class Skipped:
    """Reports mail that cannot be read. The command goes on, and fails at its end."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, unreadable: "Unreadable") -> None:
        self.count += 1
        complain(f"{unreadable.source}: {unreadable.reason}")

    def fail_if_any(self) -> None:
        """End the command with an error if anything was skipped."""
        if self.count:
            raise click.exceptions.Exit(EXIT_ERROR)


@contextmanager
def progress_bars(wanted: bool = True) -> Iterator[Progress]:
    """Show a bar for each stage on a terminal, and nothing in a pipe."""
    if not (wanted and sys.stderr.isatty()):
        yield no_progress
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, TaskID, TimeElapsedColumn
    from rich.progress import Progress as Bars

    columns = ("{task.description:<9}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    # Drawn from this thread alone, since workers are forked while it shows.
    bars = Bars(
        *columns,
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )
    tasks: dict[str, TaskID] = {}
    drawn = 0.0

    def advance(stage: str, done: int, total: int | None) -> None:
        nonlocal drawn
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage, total=total)
        bars.advance(tasks[stage], done)
        if time.monotonic() - drawn > 0.1:
            bars.refresh()
            drawn = time.monotonic()

    with bars:
        yield advance


def note_if_untrained(spam_filter: "SpamFilter") -> None:
    """Say on stderr why every verdict is "unsure", if it is."""
    if missing := spam_filter.missing:
        complain(
            f'verdicts stay "unsure" until {spam_filter.location} has learned {missing}'
            "; see `spamfilter train --help`"
        )
