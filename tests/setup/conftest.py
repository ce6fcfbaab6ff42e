import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest

from tests.watch.conftest import dovecot  # noqa: F401
from tests.watch.owners import ImapOwner, MaildirOwner
from tests.watch.server import FULL

HERE = Path(__file__).parent
SPAMFILTER = Path(sys.executable).with_name("spamfilter")


class Person:
    """Someone with a home of their own, whose `systemctl` is the stand-in."""

    def __init__(self, home):
        self.home = home
        self.settings = home / ".config/spamfilter/config.toml"
        self.unit = home / ".config/systemd/user/spamfilter-watch.service"
        self.store = home / ".local/share/spamfilter/spamfilter.db"
        self.passwords = self.store.with_name("passwords")
        path = f"{home}/bin:{HERE}:{SPAMFILTER.parent}:/usr/bin:/bin"
        self.environment = {"HOME": str(home), "PATH": path}
        home.mkdir()

    @property
    def has_service(self):
        return (self.home / "service.pid").exists()

    @property
    def log(self):
        return (self.home / "service.log").read_text()

    def files(self):
        return sorted(path for path in self.home.rglob("*") if path.is_file())

    def run(self, *arguments, code=0, input=""):
        """Run a command with no terminal, and return all that it prints."""
        done = subprocess.run(
            [SPAMFILTER, *arguments],
            input=input,
            env=self.environment,
            cwd=self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == code, done.stdout
        return done.stdout

    def talk(self, arguments, *turns, code=0):
        """Run a command on a terminal. Each turn is what to wait for, and what to type then."""
        ours, theirs = pty.openpty()
        process = subprocess.Popen(
            ["setsid", "--ctty", SPAMFILTER, *arguments],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=self.environment,
            cwd=self.home,
        )
        os.close(theirs)
        screen, shown, answered = "", "nothing", 0
        turns = list(turns)
        try:
            while select.select([ours], [], [], 30)[0] and (shown := _read(ours)):
                screen += shown
                if turns and turns[0][0] in screen[answered:] and screen.endswith(" "):
                    os.write(ours, f"{turns.pop(0)[1]}\n".encode())
                    answered = len(screen)
            assert (turns, shown) == ([], ""), screen
            assert process.wait(30) == code, screen
        finally:
            process.kill()
            os.close(ours)
        return screen


def _read(terminal):
    try:
        return os.read(terminal, 65536).decode(errors="replace")
    except OSError:  # the other side has closed
        return ""


@pytest.fixture
def person(tmp_path):
    person = Person(tmp_path / "home 100%")
    yield person
    (person.home / "no-bus").unlink(missing_ok=True)
    subprocess.run([HERE / "systemctl", "--user", "stop"], env=person.environment, check=True)


@pytest.fixture
def maildir(tmp_path):
    return MaildirOwner(tmp_path / "Maildir")


@pytest.fixture
def account(dovecot):  # noqa: F811
    """An account on a Dovecot whose network has only loopback, as has all that the test starts."""
    owner = ImapOwner(dovecot, FULL)
    yield owner
    owner.client.shutdown()
