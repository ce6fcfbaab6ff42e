import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from tests.servers.dovecot import IMAP_PORT, PASSWORD
from tests.servers.sandbox import wait_for
from tests.watch.owners import SEEN, MaildirOwner
from tests.watch.server import FULL, PORT

SERVER = f"{FULL}:{PORT}"
QUICK = ("--yes", "--no-preview", "--cron")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def listed(person):
    return tomllib.loads(person.settings.read_text("utf-8-sig"))["watch"]["mailboxes"]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def cron(person, output):
    """Run the printed line as cron does."""
    [line] = [line for line in output.splitlines() if line.startswith("*/5 * * * * ")]
    assert "%" not in line.replace(r"\%", "")
    command = line.split(" ", 5)[5].replace(r"\%", "%")
    environment = {"HOME": str(person.home), "PATH": "/usr/bin:/bin"}
    subprocess.run(command, shell=True, env=environment, check=True)


@pytest.fixture
def trained(person, trained_db):
    person.store.parent.mkdir(parents=True)
    shutil.copy(trained_db, person.store)


def test_from_an_address_to_junked_spam_and_back(person, account, sample, unseen):
    for raw, label in sample:
        account.deliver(raw, "Junk" if label == "spam" else "INBOX", [SEEN])
    old, new = unseen["spam-en"], b"X-Copy: 2\n" + unseen["spam-en"] + b"Act now.\n"
    account.deliver(old)
    mistyped = "not-the-password"
    screen = person.talk(
        ["setup", "--ca-file", account.server.certificate],
        ("Your mail address", account.location),
        ("Password", mistyped),
        ("Password", PASSWORD),
        ("from now on?", ""),
        ("in the Inbox now?", ""),
    )
    assert "would move" in screen
    assert mistyped not in screen
    assert f": {PASSWORD}" not in screen
    [stored] = person.passwords.iterdir()
    assert (stored.read_text(), mode(stored), mode(stored.parent)) == (
        f"{PASSWORD}\n",
        0o600,
        0o700,
    )
    assert listed(person) == [
        {
            "location": account.location,
            "ca_file": str(account.server.certificate),
            "password_file": str(stored),
        }
    ]
    assert (person.home / "service.enabled").read_text() == "default.target"
    wait_for(lambda: "--sweep" in person.log)  # the first run has ended
    account.deliver(new)
    wait_for(lambda: account.folders_of(new) == ["Junk"])
    assert account.folders_of(old) == ["INBOX"]

    person.talk(["setup", "--remove"], ("Stop watching", "y"), ("the 1 that it moved", "y"))
    assert account.folders_of(new) == ["INBOX"]
    assert not person.has_service
    assert [path for path in (person.unit, person.settings, stored) if path.exists()] == []
    person.run("doctor")


@pytest.mark.parametrize("last", ["n", "\x03"])
def test_nothing_changes_until_you_agree(person, account, last):
    person.talk(
        ["setup", "--ca-file", account.server.certificate],
        ("Your mail address", f"{account.user}@example.com"),
        ("Its IMAP server", SERVER),
        ("Password", PASSWORD),
        ("from now on?", last),
        code=0 if last == "n" else 1,
    )
    assert person.files() == []


def test_every_answer_can_be_an_option_and_twice_is_as_once(person, account):
    secret = write(person.home / "secret", f"\ufeff{PASSWORD}\r\n")
    shutil.copy(account.server.certificate, person.home / "cert.pem")
    before = "\ufeff# mine\r\njunk_cost = 20  # wary\r\n\r\n[serve]\r\nworkers = 2\r\n"
    write(person.settings, before).chmod(0o640)
    options = ["--password-file", "secret", "--ca-file", "cert.pem", "--junk", "Junk", "--yes"]
    person.run("setup", account.location, *options, "--no-sweep")
    secret.unlink()
    once = person.settings.read_bytes(), person.unit.read_bytes()
    assert once[0].startswith(before.encode())
    assert (listed(person)[0]["ca_file"], mode(person.settings)) == (
        f"{person.home}/cert.pem",
        0o640,
    )
    person.run("setup", account.location, "--yes")
    assert (person.settings.read_bytes(), person.unit.read_bytes()) == once
    for _ in range(2):
        person.run("setup", "--remove", "--yes")
        assert person.settings.read_bytes() == before.encode()


def test_a_refused_password_sets_nothing_up(person, account):
    person.environment["SPAMFILTER_IMAP_PASSWORD"] = "mistyped"
    output = person.run(
        "setup", account.location, "--ca-file", account.server.certificate, "--yes", code=3
    )
    assert "mistyped" not in output
    assert person.files() == []


def test_a_password_that_has_changed_is_asked_for_again(person, account):
    options = ["--ca-file", account.server.certificate, *QUICK]
    person.run("setup", account.location, *options, input=f"{PASSWORD}\n")
    [stored] = person.passwords.iterdir()
    stored.write_text("the old one\n")
    person.talk(["setup", account.location, *QUICK], ("Password", PASSWORD))
    assert stored.read_text() == f"{PASSWORD}\n"


def test_outlook_asks_for_a_command_that_gives_tokens(person, account):
    write(person.home / "bin/token", f"#!/bin/sh\necho {PASSWORD}\n").chmod(0o700)
    address = f"{account.user}@outlook.com"
    options = ["--server", SERVER, "--ca-file", account.server.certificate, *QUICK]
    screen = person.talk(["setup", address, *options], ("access token", "token"))
    assert "only OAuth2" in screen
    [mailbox] = listed(person)
    assert (mailbox["oauth2"], mailbox["password_command"]) == (True, "token")
    assert not person.passwords.exists()
    cron(person, screen)


def test_proton_bridge_asks_for_its_certificate(person, account):
    address = f"{account.user}@proton.me"
    screen = person.talk(
        ["setup", address, "--server", f"imap://{FULL}:{IMAP_PORT}", *QUICK],
        ("certificate:", account.server.certificate),
        ("Password", f" {PASSWORD[:2]} {PASSWORD[2:]}"),
    )
    cron(person, screen)
    person.run("setup", "--remove", address.upper(), "--yes")
    assert list(person.passwords.iterdir()) == []


def test_a_junk_folder_that_is_not_found_is_asked_for(person, tmp_path):
    owner = MaildirOwner(tmp_path / "mail", folders=["Rubbish Heap"])
    assert "--junk" in person.run("setup", owner.location, *QUICK, code=3)
    person.talk(["setup", owner.location, *QUICK], ("The Junk folder:", "Rubbish Heap"))
    assert listed(person) == [{"location": owner.location, "junk": "Rubbish Heap"}]


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize("put_back", ["--put-back", "--no-put-back"])
def test_without_systemd_the_cron_line_does_the_work(person, maildir, unseen, put_back):
    (person.home / "no-bus").touch()
    by_hand, old, new = (unseen["spam-en"] + b"Offer %d.\n" % n for n in range(3))
    maildir.deliver(by_hand, "Junk")
    maildir.deliver(old)
    output = person.run("setup", "../Maildir", "--yes", "--sweep")
    assert "Failed to connect to bus" in output
    assert not person.unit.exists()
    maildir.deliver(new)
    cron(person, output)
    assert maildir.folders_of(old) == maildir.folders_of(new) == ["Junk"]
    assert "crontab -e" in person.run("setup", "--remove", put_back, "--yes")
    folder = ["INBOX" if put_back == "--put-back" else "Junk"]
    assert [maildir.folders_of(raw) for raw in (old, new, by_hand)] == [folder, folder, ["Junk"]]


def test_one_of_two_mailboxes_is_removed(person, maildir, tmp_path):
    other = MaildirOwner(tmp_path / "other")
    person.run("setup", maildir.location, "--yes", "--no-preview")
    person.run("--user", "work", "setup", other.location, "--yes", "--no-preview")
    assert "give it after" in person.run("setup", "--remove", "--yes", code=3)
    assert "is not watched" in person.run("setup", "--remove", "/elsewhere", "--yes", code=3)
    person.run("setup", "--remove", maildir.location, "--yes")
    assert listed(person) == [{"location": other.location, "user": "work"}]
    assert person.has_service


@pytest.mark.usefixtures("trained")
def test_a_mailbox_that_was_watched_by_hand_is_removed(person, account, maildir, unseen):
    login = ["--ca-file", account.server.certificate, "--password-command", f"echo {PASSWORD}"]
    person.run("watch", account.location, "--once", *login)
    account.deliver(spam := unseen["spam-en"] + b"Act now.\n")
    person.run("watch", account.location, "--once", *login)
    assert account.folders_of(spam) == ["Junk"]
    person.run("setup", maildir.location, "--yes", "--no-preview")

    assert account.location in person.run("setup", "--remove", "--yes", code=3)
    person.run("setup", "--remove", account.location, "--put-back", "--yes", *login)
    assert account.folders_of(spam) == ["INBOX"]
    assert account.location not in person.run("status")
    assert (listed(person), person.has_service) == ([{"location": maildir.location}], True)


def test_doctor_fails_if_the_cron_line_was_never_added(person, maildir):
    person.run("setup", maildir.location, *QUICK)
    assert maildir.location in person.run("status")
    person.run("doctor")
    with closing(sqlite3.connect(person.store)) as db, db:
        db.execute("UPDATE mailbox_checks SET checked_at = checked_at - 2 * 86400")
    assert "overdue" in person.run("doctor", code=3)


def test_removing_nothing_makes_no_store(person):
    assert "lists no mailbox" in person.run("setup", "--remove")
    assert person.files() == []


def test_a_service_is_kept_while_systemd_is_out_of_reach(person, maildir):
    person.run("setup", maildir.location, "--yes", "--no-preview")
    (person.home / "no-bus").touch()
    for arguments in ([maildir.location, "--no-preview"], ["--remove"]):
        assert "Failed to connect" in person.run("setup", *arguments, "--yes", code=3)
        assert (person.unit.exists(), len(listed(person))) == (True, 1)


def test_a_mailbox_that_has_gone_can_be_removed(person, maildir):
    person.run("setup", maildir.location, *QUICK)
    shutil.rmtree(maildir.root)
    person.run("setup", "--remove", input="y\n")
    assert not person.settings.exists()


def test_the_watcher_gets_the_store_that_the_shell_has(person, maildir):
    person.environment["XDG_DATA_HOME"] = str(person.home / "data")
    cron(person, person.run("setup", maildir.location, *QUICK))
    assert (person.home / "data/spamfilter/spamfilter.db").exists()
    assert "--db differs" in person.run("--db", "b.db", "setup", maildir.location, *QUICK, code=3)
    person.environment["SPAMFILTER_DB"] = "a.db"
    cron(person, person.run("--config", "own.toml", "setup", maildir.location, *QUICK))
    assert (person.home / "a.db").exists()
    assert not person.store.exists()


def test_what_others_wrote_is_kept(person, maildir):
    real = write(person.home / "dotfiles/spamfilter.toml", "# mine\n")
    person.settings.parent.mkdir(parents=True)
    person.settings.symlink_to(real)
    unit = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=default.target\n"
    write(person.unit, unit)
    person.run("setup", maildir.location, "--yes", "--no-preview")
    assert maildir.location in real.read_text()
    person.run("setup", "--remove", "--yes")
    assert (person.settings.is_symlink(), real.read_text()) == (True, "# mine\n")
    assert person.unit.read_text() == unit


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give it after `setup`"),
        (["ann@example.com"], "give --server"),
        (["nowhere"], "neither a mail address nor a folder"),
        (["../Maildir", "--no-preview"], "give --yes"),
        (["../Maildir", "--server", "example.com"], "--server goes with a mail address"),
        (["--put-back"], "goes with --remove"),
    ],
)
@pytest.mark.usefixtures("maildir")
def test_a_script_is_told_what_is_missing(person, arguments, words):
    assert words in person.run("setup", *arguments, code=3)
    assert person.files() == []


def test_broken_settings_are_left_alone(person, maildir):
    write(person.settings, "junk_cost = = 3\n")
    assert "config.toml" in person.run("setup", maildir.location, *QUICK, code=3)
    assert person.settings.read_text() == "junk_cost = = 3\n"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(person, maildir):
    person.environment["XDG_DATA_HOME"] = str(person.home / 'my "data"')
    person.run("--config", "$HOME's.toml", "setup", maildir.location, "--yes", "--no-preview")
    wait_for(lambda: "Junk is" in person.log)
    [unit] = person.unit.parent.iterdir()
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, unit.name in done.stderr) == (0, False), done.stderr


def test_it_installs_from_a_git_url(tmp_path):
    """pipx and uv do the same, and also fetch the dependencies."""
    url = f"git+{Path(__file__).parents[2].as_uri()}"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile", "--quiet"]
    install = [sys.executable, "-m", "pip", "install", *offline, "--target", tmp_path, url]
    subprocess.run(install, check=True)
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    demo = subprocess.check_output(
        [tmp_path / "bin/spamfilter", "demo"], env=environment, text=True
    )
    assert "Learned 30 spam and 30 ham" in demo
