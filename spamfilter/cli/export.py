"""`spamfilter export`."""

import click

from spamfilter.cli.inputs import PATH
from spamfilter.cli.options import Options
from spamfilter.cli.output import complain, progress_bars
from spamfilter.system.terminal import printable


@click.command("export")
@click.argument("file", type=PATH)
@click.option("--skip-damaged", is_flag=True, help="Leave out lessons that cannot be read.")
@click.pass_obj
def command(options: Options, file: str, skip_damaged: bool) -> None:
    """Back up the whole store to a JSON Lines file.

    The store can stay in use. The file holds text from every user's mail, so only its owner may
    read it. FILE may be -.

    \b
    Example:
      spamfilter export backup.jsonl
      spamfilter export - | gzip > backup.jsonl.gz
    """
    from spamfilter.system.private_file import private_file
    from spamfilter.upkeep.backup import export_store

    if options.user is not None:
        raise click.UsageError("an export holds every user's lessons; leave out --user")
    on_damaged = complain if skip_damaged else None
    with options.open() as spam_filter, progress_bars(file != "-") as progress:
        spam_filter.require_store()
        with private_file(file, spam_filter.location) as output:
            lessons = export_store(spam_filter.settings, output, on_damaged, progress)
    if file != "-":
        click.echo(f"{printable(file)}: {lessons} lessons exported", err=True)
