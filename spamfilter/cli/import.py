"""`spamfilter import`."""

from typing import IO

import click

from spamfilter.cli.options import Options
from spamfilter.cli.output import progress_bars
from spamfilter.errors import InputError
from spamfilter.system.parallel import cores
from spamfilter.system.terminal import printable


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--replace", is_flag=True, help="Discard all that the store holds now.")
@click.pass_obj
def command(options: Options, file: IO[bytes], replace: bool) -> None:
    """Fill a store from an export, so that it gives the same scores.

    A file that is cut short or damaged changes nothing. FILE may be -.

    \b
    Example:
      spamfilter import --replace backup.jsonl
      spamfilter export - | spamfilter --db postgresql://mail@db/spam import -
    """
    from spamfilter.upkeep.backup import import_store

    if options.user is not None:
        raise click.UsageError("an import fills the store for every user; leave out --user")
    with options.open() as spam_filter, progress_bars() as progress:
        try:
            lessons = import_store(spam_filter.settings, file, replace, cores(), progress)
        except InputError as error:
            raise InputError(f"{error}; nothing was imported") from None
    print(f"{printable(spam_filter.location)}: {lessons} lessons imported")
