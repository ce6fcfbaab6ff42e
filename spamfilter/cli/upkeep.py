"""`spamfilter status`, `doctor`, `retrain`, `export` and `import`: looking after a store."""

import json
import signal
from typing import IO

import click

from spamfilter.cli.inputs import PATH
from spamfilter.cli.options import Options
from spamfilter.cli.output import EXIT_ERROR, Skipped, complain, progress_bars
from spamfilter.errors import InputError
from spamfilter.system.parallel import cores
from spamfilter.system.terminal import printable, when

DAYS_SHOWN = 7
_COLOURS = {"ok": "green", "note": "yellow", "fault": "red"}


@click.command("status")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with times in Unix seconds.")
@click.pass_obj
def status(options: Options, as_json: bool) -> None:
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


@click.command("doctor")
@click.option("--milter", metavar="ADDR", help="The milter's address, if not in the settings.")
@click.option("--spamd", metavar="ADDR", help="The same for spamd.")
@click.option("--http", metavar="ADDR", help="The same for HTTP.")
@click.option("--repair", "mends", is_flag=True, help="Mend a damaged store, and say what is lost.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
@click.pass_obj
def doctor(options: Options, /, mends: bool, as_json: bool, **addresses: str | None) -> None:
    """Check the store and the daemon, and name the fix for each fault.

    It changes nothing unless you give --repair, and is safe while others write. It exits with 3 if
    it finds a fault; a note is no fault. The daemon must score a test message at each address.

    \b
    Example:
      spamfilter doctor --spamd unix:/run/spamfilter/spamd.sock
    """
    from spamfilter.filter import SpamFilter
    from spamfilter.serve.probe import probe
    from spamfilter.upkeep.doctor import REPAIR, examine, repair
    from spamfilter.upkeep.findings import Finding

    settings = options.settings(serve={name: given or None for name, given in addresses.items()})
    with SpamFilter(settings=settings) as spam_filter, progress_bars() as progress:
        findings = list(examine(settings, cores(), progress))
        if mends and (damage := [finding for finding in findings if finding.fix == REPAIR]):
            findings = list(repair(settings, cores(), progress))
            findings += (Finding("repair", "ok", f"dealt with: {each.text}") for each in damage)
            findings += examine(settings, cores(), progress)
    has_watcher = bool(settings.watch.mailboxes) or any(f.check == "mailbox" for f in findings)
    findings += probe(settings.serve, spam_filter.location, has_watcher=has_watcher)
    for finding in findings:
        if as_json:
            print(json.dumps(finding._asdict()))
            continue
        level = click.style(f"{finding.level:<6}", fg=_COLOURS[finding.level])
        click.echo(f"{level} {finding.check:<12} {printable(finding.text)}")
        if finding.fix:
            word = "fix" if finding.level == "fault" else "tip"
            click.echo(f"{'':<20}{word}: {printable(finding.fix)}")
    if any(finding.level == "fault" for finding in findings):
        raise click.exceptions.Exit(EXIT_ERROR)


@click.command("retrain")
@click.option("--every", metavar="TIME", help="Keep running, and repeat this often, such as 24h.")
@click.pass_obj
def retrain(options: Options, every: str | None) -> None:
    """Rebuild the model from the messages that it has learned.

    It first takes in the folders named under [retrain] in the settings, and keeps only the newest
    messages of each class. Mail goes on being judged meanwhile.

    \b
    Example:
      spamfilter retrain --every 24h
    """
    if every is not None:
        from spamfilter.schedule import retrain_every
        from spamfilter.system.process import stop_on

        settings = options.settings(retrain={"every": every})
        retrain_every(settings, stop_on(signal.SIGTERM), _say, complain, cores(), at_once=True)
        return
    skipped = Skipped()
    with options.open() as spam_filter, progress_bars() as progress:
        retraining = spam_filter.retrain(cores(), progress)
    for unreadable in retraining.unreadable:
        skipped(unreadable)
    print(retraining)
    skipped.fail_if_any()


def _say(line: str) -> None:
    print(printable(line), flush=True)


@click.command("export")
@click.argument("file", type=PATH)
@click.option("--skip-damaged", is_flag=True, help="Leave out lessons that cannot be read.")
@click.pass_obj
def export(options: Options, file: str, skip_damaged: bool) -> None:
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


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--replace", is_flag=True, help="Discard all that the store holds now.")
@click.pass_obj
def import_(options: Options, file: IO[bytes], replace: bool) -> None:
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
