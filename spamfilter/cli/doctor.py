"""`spamfilter doctor`."""

import json

import click

from spamfilter.cli.options import Options
from spamfilter.cli.output import EXIT_ERROR, progress_bars
from spamfilter.system.parallel import cores
from spamfilter.system.terminal import printable

_COLOURS = {"ok": "green", "note": "yellow", "fault": "red"}


@click.command("doctor")
@click.option("--milter", metavar="ADDR", help="The milter's address, if not in the settings.")
@click.option("--spamd", metavar="ADDR", help="The same for spamd.")
@click.option("--http", metavar="ADDR", help="The same for HTTP.")
@click.option("--repair", "mends", is_flag=True, help="Mend a damaged store, and say what is lost.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
@click.pass_obj
def command(options: Options, /, mends: bool, as_json: bool, **addresses: str | None) -> None:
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
    findings += probe(settings.serve, spam_filter.location)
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
