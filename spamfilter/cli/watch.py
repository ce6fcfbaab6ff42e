"""`spamfilter watch`: file new spam, and learn from what a mailbox's owner does."""

import signal
from typing import Any

import click

from spamfilter.cli.inputs import login_options
from spamfilter.cli.options import Options
from spamfilter.cli.output import EXIT_ERROR
from spamfilter.settings.watch import MailboxSettings


@click.command("watch")
@click.argument("locations", nargs=-1, metavar="[MAILDIR_OR_IMAP_URL]...")
@click.option("--once", is_flag=True, help="Catch up and exit, as from cron.")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
@click.option("--sweep", is_flag=True, help="Also file the unread spam that is in the Inbox now.")
@click.option(
    "--learn-only/--no-learn-only",
    default=None,
    help="Move nothing, as mail is judged on delivery.  [default: only for a pattern]",
)
@click.option("--quiet", is_flag=True, help="Report only trouble.")
@click.option("--junk", metavar="FOLDER", help="The Junk folder.")
@click.option("--trash", metavar="FOLDER", help="The Trash folder.")
@click.option("--unsure", metavar="FOLDER", help="Set unsure mail apart in this folder.")
@click.option(
    "--ham-folder",
    "ham_folders",
    multiple=True,
    metavar="FOLDER",
    help="A folder of good mail, whatever its name suggests. Repeatable.",
)
@click.option(
    "--ignore-folder",
    "ignore_folders",
    multiple=True,
    metavar="FOLDER",
    help="A folder that is never read. Repeatable.",
)
@click.option(
    "--grace", metavar="TIME", help="Mail left in place this long is learned.  [default: 7d]"
)
@click.option("--poll", metavar="TIME", help="Check every folder this often.  [default: 60s]")
@click.option(
    "--retrain-every", metavar="TIME", help="Retrain this often.  [default: retrain.every]"
)
@click.pass_obj
def command(
    options: Options,
    /,
    locations: tuple[str, ...],
    once: bool,
    dry_run: bool,
    sweep: bool,
    quiet: bool,
    retrain_every: str | None,
    **overrides: Any,
) -> None:
    """Move new spam to Junk, and learn from what you move.

    The first run learns from the mail that is there, and moves none of it. After that, move a
    message into Junk to teach that it is spam, and out of Junk to teach that it is good mail.

    With no argument, the mailboxes come from the settings. A path with {user} in it means every
    user's Maildir. On a terminal, it asks for an IMAP password that nothing else supplies.

    \b
    Examples:
      spamfilter watch ~/Maildir
      spamfilter watch imaps://me@mail.example.com --once --dry-run
      spamfilter watch imaps://me@mail.example.com --password-command 'pass show mail'
      spamfilter watch '/var/vmail/{domain}/{user}/Maildir'
    """
    from spamfilter.system.process import clean_up_on_hangup, stop_on
    from spamfilter.watch.log import start_log
    from spamfilter.watch.runner import watch
    from spamfilter.watch.target import ask_for_password, find_targets

    if once and retrain_every:
        raise click.UsageError("--once leaves no time to retrain; run `spamfilter retrain` instead")
    settings = options.settings(retrain={"every": retrain_every or None})
    given = MailboxSettings(
        **{name: each for name, each in overrides.items() if each not in ("", ())}
    )
    targets = find_targets(locations, given, settings.watch)
    for target in targets:  # now, while Ctrl-C still ends the process at once
        ask_for_password(target)
    start_log(quiet, dry_run)
    if dry_run:
        clean_up_on_hangup()
    stop = stop_on(signal.SIGTERM, signal.SIGINT)
    if not watch(targets, settings, stop, once, dry_run, sweep):
        raise click.exceptions.Exit(EXIT_ERROR)


command.params += login_options()
