"""Run the watcher on an owner's mailbox, in this process or as the command."""

import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from threading import Event

import pytest

from spamfilter import SpamFilter
from spamfilter.mail.identity import identity
from spamfilter.settings import Settings
from spamfilter.settings.watch import MailboxSettings, WatchSettings
from spamfilter.store.ledger import Ledger
from spamfilter.watch.imap import Imap
from spamfilter.watch.log import start_log
from spamfilter.watch.runner import sessions_for
from spamfilter.watch.target import find_targets

DAY = 86400


def variant(raw, number):
    """Another message, with much the same words."""
    return raw.replace(b"Message-ID: <", b"Message-ID: <%d." % number)


def redelivered(raw):
    """The same message, as it arrives a second time."""
    return b"Received: from a.example.net by mx.example.org; 1 May 2024 10:00 +0000\n" + raw


def connect(owner, warn=pytest.fail, **options):
    """Open an owner's IMAP account, for a `with` block."""
    given = MailboxSettings(**(owner.options | options))
    [target] = find_targets([owner.location], given, WatchSettings())
    return closing(Imap(target.place, target.settings, warn))


class Watch:
    """Calling this catches up. Unless `restarts`, one watcher lives on from call to call."""

    def __init__(self, owner, db, restarts=True, quiet=False):
        self.owner, self.db, self.restarts, self.quiet = owner, db, restarts, quiet
        self.options = dict(owner.options)
        self.settings = Settings()
        self._session = None

    def __call__(self, dry_run=False, sweep=False, **options):
        if options or dry_run or sweep:
            self.close()
            self.options |= options
        if not self._session:
            given = MailboxSettings(**self.options)
            targets = find_targets([self.owner.location], given, WatchSettings())
            settings = self.settings._replace(db=str(self.db))
            start_log(self.quiet, dry_run=True)  # so that each line is out before this returns
            [self._session] = sessions_for(targets, settings, Event(), dry_run, sweep)
        try:
            self._session.catch_up()
        except BaseException:
            self.close()
            raise
        if self.restarts or dry_run:
            self.close()

    def quick_pass(self):
        self._session._watcher.file_new_mail()

    def close(self):
        if self._session:
            self._session.close()
        self._session = None

    def entries(self, owner=""):
        with SpamFilter(self.db) as spam_filter, spam_filter._store.reading() as transaction:
            return Ledger(transaction, owner).entries()

    def lesson(self, raw):
        """What the store has learned of a message, such as "spam by watch: move", or None."""
        wanted = identity(raw)
        found = (f"{e.label} by {e.teacher}" for e in self.entries() if e.identity == wanted)
        return next(found, None)

    def command(self, *arguments):
        options = [f"--{key.replace('_', '-')}={value}" for key, value in self.options.items()]
        start = [sys.executable, "-m", "spamfilter", "--db", str(self.db), "watch"]
        return [*start, self.owner.location, *options, *arguments]

    @contextmanager
    def running(self, log, *arguments):
        """Run the command for the length of the block. It must then stop cleanly."""
        with open(log, "wb") as output:
            process = subprocess.Popen(self.command(*arguments), stdout=output, stderr=output)
        try:
            yield process
            if process.poll() is None:
                process.terminate()
            assert process.wait(20) in (0, -signal.SIGKILL), log.read_text()
            assert "Traceback" not in log.read_text()
        finally:
            process.kill()
            process.wait()
