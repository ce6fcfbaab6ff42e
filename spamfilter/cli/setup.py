"""`spamfilter setup`: its questions, and the order of its steps."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import Any

import click

from spamfilter.cli.inputs import login_options
from spamfilter.cli.options import Options
from spamfilter.cli.output import complain
from spamfilter.errors import InputError, SpamFilterError
from spamfilter.settings.file import SYSTEM_FILE
from spamfilter.settings.watch import (
    PASSWORD_VARIABLE,
    Account,
    MailboxSettings,
    resolve_location,
)
from spamfilter.setup.installation import Installation, Place, place_of
from spamfilter.setup.providers import PROVIDERS, account_at, provider_at, provider_of
from spamfilter.setup.service import Service, ServiceError, usual_settings_file
from spamfilter.system.process import clean_up_on_hangup
from spamfilter.system.terminal import printable
from spamfilter.watch.access import MailAccess, check_login
from spamfilter.watch.folders import JunkFolderError
from spamfilter.watch.log import start_log
from spamfilter.watch.mailbox import LoginError
from spamfilter.watch.runner import watch
from spamfilter.watch.target import Target, ask_for_password, read_secret, use_password

_TRIES = 3  # of a password, or of a Junk folder


@click.command("setup")
@click.argument("mailbox", required=False, metavar="[ADDRESS_OR_MAILDIR]")
@click.option("--server", metavar="HOST[:PORT]", help=f"Or one of {', '.join(PROVIDERS)}.")
@click.option("--junk", metavar="FOLDER", help="The Junk folder, if it is not found.")
@click.option("--preview/--no-preview", default=True, help="Show a dry run first.")
@click.option(
    "--sweep/--no-sweep", default=None, help="Also move the unread spam that is in the Inbox now."
)
@click.option("--cron", is_flag=True, help="Print a cron line, and start no service.")
@click.option("--remove", is_flag=True, help="Stop watching the mailbox, and forget its password.")
@click.option(
    "--put-back/--no-put-back", default=None, help="With --remove, move back what was junked."
)
@click.option("--yes", "-y", is_flag=True, help="Go ahead, and take each question's default.")
@click.pass_obj
def command(
    options: Options,
    /,
    mailbox: str | None,
    server: str | None,
    preview: bool,
    sweep: bool | None,
    cron: bool,
    remove: bool,
    put_back: bool | None,
    yes: bool,
    **given: Any,
) -> None:
    """Have new spam in your mailbox moved to Junk from now on.

    It asks for whatever the options leave open, tries the login and shows a dry run. Nothing
    changes until you agree. Run it again for another mailbox, or for a new password.

    \b
    Examples:
      spamfilter setup
      spamfilter setup me@example.com --server mail.example.com --password-file secret --yes
      spamfilter setup --remove
    """
    if put_back is not None and not remove:
        raise click.UsageError("--put-back goes with --remove")
    file = Path(os.path.abspath(options.config or usual_settings_file()))
    dialog = _Dialog(Installation(file, options.db, options.model), yes)
    if given["ca_file"]:
        given["ca_file"] = _absolute(given["ca_file"])
    chosen = MailboxSettings(user=options.user, **{key: given[key] for key in given if given[key]})
    if remove:
        dialog.remove(mailbox, chosen, put_back)
    else:
        dialog.add(mailbox, server, chosen, preview, sweep, cron)


command.params += login_options()


class _Dialog:
    def __init__(self, installation: Installation, yes: bool) -> None:
        self._installation = installation
        self._service = Service(installation.file)
        self._yes = yes

    def add(
        self,
        mailbox: str | None,
        server: str | None,
        chosen: MailboxSettings,
        preview: bool,
        sweep: bool | None,
        cron: bool,
    ) -> None:
        installation = self._installation
        installation.check()
        mailbox = mailbox or _ask("Your mail address, or your Maildir", "it after `setup`")
        place = self._place(mailbox, server)
        chosen, password = self._log_in(place, self._for_provider(place, chosen))
        target = installation.target(place, chosen)
        if preview:
            _say("\nThis is a dry run, which changes nothing. A large mailbox takes some minutes.")
            start_log(quiet=False, dry_run=True)
            clean_up_on_hangup()
            settings = installation.settings
            if not watch([target], settings, Event(), once=True, dry_run=True, sweep=True):
                raise InputError("the dry run failed, so nothing was set up")
        if not (self._yes or _confirm(f"\nWatch {place} from now on?", "--yes", default=True)):
            _say("Nothing was changed.")
            return
        if sweep is None and preview and not self._yes:
            sweep = _confirm("Also move the spam that is in the Inbox now?", "--sweep", False)

        if not installation.file.exists() and os.path.exists(SYSTEM_FILE):
            _say(f"Your own settings will take the place of {SYSTEM_FILE}.")
        if stored := installation.save(place, chosen, password):
            _say(f"The password is in {stored}, which only you can read.")
        _say(f"The settings are in {installation.file}.")
        if sweep:
            self._service.tell("stop")
            if subprocess.call([*self._service.command, "--once", "--sweep", str(place)]):
                complain("the spam in the Inbox was not all moved; see `spamfilter watch --sweep`")
        targets = [target, *installation.listed]
        self._keep_running(cron, needs_path=any(t.settings.password_command for t in targets))
        _say(
            "\nTo teach it, move mail into Junk or out of it. Turn off your mail client's own junk"
            " filter.\n`spamfilter status` says when the mailbox was last checked."
        )

    def remove(self, mailbox: str | None, chosen: MailboxSettings, put_back: bool | None) -> None:
        installation, service = self._installation, self._service
        target = self._to_remove(mailbox, installation.watched(chosen))
        if target is None:
            _say(f"{installation.file} lists no mailbox.")
        elif self._yes or _confirm(f"Stop watching {target.place}?", "--yes", default=True):
            service.tell("stop")
            try:
                if put_back or (put_back is None and not self._yes):
                    self._put_back(target, asks=not put_back)
                installation.remove(target)
            except BaseException:
                service.tell("restart")
                raise
            _say(f"{target.place} is no longer watched.")
            _say("What was learned stays in the store, which `spamfilter status` names.")
        else:
            _say("Nothing was changed.")
            return
        if installation.listed:
            service.tell("restart")
        elif service.is_installed:
            service.uninstall()
            _say(f"{service.name} is stopped and removed.")
        elif target:
            _say("If cron runs `spamfilter watch`, delete that line with `crontab -e`.")

    def _place(self, mailbox: str, server: str | None) -> Place:
        """Return the account or the Maildir that someone means, and ask for an unknown server."""
        if not _is_address(mailbox):
            if server:
                raise click.UsageError("--server goes with a mail address")
            place = resolve_location(mailbox)
            if isinstance(place, str) and not os.path.isdir(place):
                raise InputError(f"{mailbox} is neither a mail address nor a folder")
            return place
        listed = (target.place for target in self._installation.listed)
        if not server and (known := place_of(mailbox, listed)):
            return known
        if not server and (provider := provider_of(mailbox)):
            server = provider.server
        question = f"Its IMAP server, as HOST[:PORT] or one of {', '.join(PROVIDERS)}"
        return account_at(mailbox, server or _ask(question, "--server"))

    def _for_provider(self, place: Place, chosen: MailboxSettings) -> MailboxSettings:
        """Add the certificate and the source of tokens that the account needs and lacks."""
        if not isinstance(place, Account):
            return chosen
        provider = provider_at(place)
        if provider and provider.oauth2:
            chosen = chosen._replace(oauth2=True)
        known = self._installation.target(place, chosen).settings
        if provider and not (known.password_command or known.password_file):
            _say(provider.advice)
        if provider and provider.own_certificate and not known.ca_file:
            chosen = chosen._replace(ca_file=_absolute(_ask("Its certificate", "--ca-file")))
        if known.oauth2 and not known.password_command:  # a stored token would soon expire
            command = _ask("The command that prints an access token", "--password-command")
            chosen = chosen._replace(
                password_command=command, password_file=None, password_env=None
            )
        return chosen

    def _log_in(self, place: Place, chosen: MailboxSettings) -> tuple[MailboxSettings, str | None]:
        """Return the options that work, and the password if it is one to store."""
        target = self._installation.target(place, chosen)
        password = _password_to_store(target, chosen)
        tries = 0
        while True:
            tries += 1
            can_ask_again = tries < _TRIES and sys.stdin.isatty()
            if password is not None:
                use_password(target, password)
            try:
                _say(check_login(target))
                return chosen, password
            except LoginError as error:
                if not can_ask_again or target.settings.password_command:
                    raise
                complain(str(error))
                password = _ask_password(place)
            except JunkFolderError as error:
                if not can_ask_again:
                    raise
                complain(str(error))
                chosen = chosen._replace(junk=_ask("The Junk folder", "--junk"))
                target = self._installation.target(place, chosen)

    def _keep_running(self, cron: bool, needs_path: bool) -> None:
        service = self._service
        was_installed = service.is_installed
        if cron and was_installed:
            service.uninstall()
        elif not cron:
            try:
                service.install(needs_path)
            except ServiceError as error:
                if was_installed:  # it may be running, and cron would add a second watcher
                    raise
                _say(f"No service was started, as {error}")
                if service.is_installed:
                    with suppress(ServiceError):
                        service.uninstall()
            else:
                _say(f"It is running. For its log: journalctl --user -u {service.name}")
                _say("To keep it running while you are logged out: loginctl enable-linger")
                return
        _say("To run it every five minutes, add this line with `crontab -e`, unless it is there:\n")
        print(service.cron_line(needs_path))

    def _to_remove(self, mailbox: str | None, watched: dict[Place, Target]) -> Target | None:
        if not watched or (len(watched) == 1 and not mailbox):
            return next(iter(watched.values()), None)
        names = ", ".join(map(str, watched))
        mailbox = mailbox or _ask(f"Which of {names}", "it after `setup --remove`")
        place = place_of(mailbox, watched) if _is_address(mailbox) else resolve_location(mailbox)
        if place is None or place not in watched:
            raise InputError(f"{place or mailbox} is not watched, only {names}")
        return watched[place]

    def _put_back(self, target: Target, asks: bool) -> None:
        ask_for_password(target)
        with self._installation.open(target) as spam_filter:
            if asks:
                try:
                    with MailAccess(spam_filter, target) as mail:
                        count = len(mail.junked())
                except SpamFilterError as error:  # as for an account that has been closed
                    complain(f"what was junked stays in Junk: {error}")
                    return
                question = f"Move back to the Inbox the {count} that it moved to Junk?"
                if not (count and _confirm(question, "--put-back", default=False)):
                    return
            with MailAccess(spam_filter, target) as mail:
                _say(f"Moved {mail.put_back()} back to the Inbox.")


def _password_to_store(target: Target, chosen: MailboxSettings) -> str | None:
    """Return the password, unless the settings already give a service the way to get it."""
    known = target.settings
    if not isinstance(target.place, Account) or known.password_command:
        return None
    if chosen.password_file or chosen.password_env:
        return read_secret(known)
    if known.password_file and os.path.exists(os.path.expanduser(known.password_file)):
        return None
    if (known.password_env or PASSWORD_VARIABLE) in os.environ:
        return read_secret(known._replace(password_file=None))
    return _ask_password(target.place)


def _ask_password(place: Place) -> str:
    with _answered_or("--password-file or --password-command"):
        password: str = click.prompt(f"Password for {place}", hide_input=sys.stdin.isatty())
    is_generated = isinstance(place, Account) and provider_at(place)
    return "".join(password.split()) if is_generated else password  # Gmail shows it in fours


def _ask(question: str, option: str) -> str:
    with _answered_or(option):
        answer: str = click.prompt(question)
    return answer.strip()


def _confirm(question: str, option: str, default: bool) -> bool:
    with _answered_or(option):
        return click.confirm(question, default)


@contextmanager
def _answered_or(option: str) -> Iterator[None]:
    """Tell a script that gives no answer which option would."""
    try:
        yield
    except click.Abort:
        if sys.stdin.isatty():
            raise
        _say("")
        raise InputError("that question got no answer", f"give {option}") from None


def _say(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), flush=True)


def _is_address(mailbox: str) -> bool:
    return "@" in mailbox and "/" not in mailbox and not os.path.isdir(mailbox)


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
