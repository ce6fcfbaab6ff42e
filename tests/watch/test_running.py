"""The command, left running."""

import os
import pty
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.servers.dovecot import PASSWORD
from tests.servers.sandbox import full_pipe, wait_for
from tests.support import command
from tests.watch.harness import variant
from tests.watch.owners import ImapOwner, MaildirOwner
from tests.watch.server import FULL

both = pytest.mark.parametrize("kind", ["maildir", "imap"])


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def wait_to_hear(log, text, times=1):
    wait_for(lambda: log.read_text().count(text) >= times)


@both
def test_it_reacts_without_polling(owner, unstarted, spam, log):
    with unstarted.running(log, "--poll=1h"):
        wait_to_hear(log, "first run: learned")
        wait_to_hear(log, "watching for new mail")
        owner.deliver(spam)
        wait_to_hear(log, "moved spam to Junk")
        owner.copy(spam, "Junk", "INBOX")
        time.sleep(1)  # so that the second half comes alone, where IDLE does not listen
        owner.delete(spam, "Junk")
        wait_to_hear(log, "learned ham (move)")
    assert owner.folders_of(spam) == ["INBOX"]
    assert "Congratulations" not in log.read_text()


@pytest.mark.parametrize("kind", ["imap"])
def test_a_dropped_connection_and_a_server_restart(owner, dovecot, watch, spam, unseen, log):
    watch.close()
    with watch.running(log, "--poll=1h") as process:
        owner.deliver(spam)
        wait_to_hear(log, "moved spam to Junk")
        # Until the first catch-up is over, a lost connection is tried again without that word.
        wait_for(lambda: len(os.listdir(f"/proc/{process.pid}/task")) > 1)
        dovecot.admin("kick", owner.user)
        wait_to_hear(log, "trying again in 1 s")
        owner.connect()
        owner.move(spam, "Junk", "Archive")
        wait_to_hear(log, "learned ham (move)")

        dovecot.stop()
        wait_to_hear(log, "trying again in 2 s")
        dovecot.start()
        owner.connect()
        owner.deliver(unseen["spam-ja"])
        wait_to_hear(log, "moved spam to Junk", 2)
    assert (owner.folders_of(spam), owner.folders_of(unseen["spam-ja"])) == (["Archive"], ["Junk"])
    assert "secret" not in log.read_text()


@pytest.mark.parametrize("kind", ["maildir"])
def test_a_second_watcher_stands_by_and_takes_over(owner, watch, spam, log, capfd):
    watch.close()
    second_log = log.with_name("second")
    with watch.running(log) as first:
        wait_to_hear(log, "Junk is")
        watch()
        assert "another watcher has this mailbox" in capfd.readouterr().out
        with watch.running(second_log):
            wait_to_hear(second_log, "another watcher has this mailbox")
            owner.deliver(spam)
            wait_to_hear(log, "moved spam to Junk")
            first.kill()
            owner.deliver(variant(spam, 1))
            wait_to_hear(second_log, "moved spam to Junk")
    assert second_log.read_text().count("moved spam") == 1
    assert [folder for folder, _, _ in owner.contents()] == ["Junk", "Junk"]
    assert len(watch.entries()) == 60


@pytest.mark.parametrize("kind", ["maildir"])
def test_several_mailboxes_from_the_settings_and_retraining(dovecot, owner, unstarted, spam, log):
    remote, broken = ImapOwner(dovecot, FULL), MaildirOwner(log.with_name("broken"), folders=())
    config = log.with_name("config.toml")
    config.write_text(f"""
        [retrain]
        every = "1s"
        [watch]
        ca_file = "{dovecot.certificate}"
        [[watch.mailboxes]]
        location = "{broken.location}"
        [[watch.mailboxes]]
        location = "{owner.location}"
        user = "ann"
        [[watch.mailboxes]]
        location = "{remote.location}"
        password_command = "echo secret"
    """)
    command = [*unstarted.command()[:5], "--config", config, "watch"]
    once = subprocess.run([*command, "--once", "--quiet"], capture_output=True, text=True)
    assert (once.returncode, once.stdout) == (3, "")
    assert once.stderr.startswith(f"spamfilter: {broken.location}: there is no Junk folder")

    unstarted.command = lambda: command
    with unstarted.running(log):
        owner.deliver(spam)
        remote.deliver(spam)
        wait_to_hear(log, "moved spam to Junk", 2)
        owner.move(spam, "Junk", "INBOX")
        wait_to_hear(log, "learned ham (move)")
        wait_to_hear(log, "retrain: ")
    assert "failed" not in log.read_text()
    assert remote.folders_of(spam) == ["Junk"]
    assert (len(unstarted.entries()), len(unstarted.entries("ann"))) == (60, 1)


@pytest.mark.parametrize("kind", ["maildir"])
def test_a_mistyped_path_ends_it_and_creates_nothing(owner, unstarted, tmp_path):
    owner.location, unstarted.db = str(tmp_path / "typo"), tmp_path / "new" / "store.db"
    done = subprocess.run(unstarted.command(), capture_output=True, text=True, timeout=20)
    assert done.returncode == 3
    assert done.stderr == (
        f"spamfilter: {owner.location}: cannot open the Maildir: No such file or directory\n"
    )
    assert not unstarted.db.parent.exists()


@pytest.mark.parametrize("kind", ["maildir"])
def test_a_log_that_nobody_reads_stops_no_filing_and_no_exit(owner, watch, spam):
    watch.close()
    owner.deliver(spam)
    with full_pipe() as (_, writer):
        subprocess.run(
            watch.command("--once"), stdout=writer, stderr=writer, timeout=30, check=True
        )
    assert owner.folders_of(spam) == ["Junk"]


@pytest.mark.parametrize("kind", ["maildir"])
def test_the_last_lines_reach_a_pipe(owner, watch, spam):
    watch.close()
    for number in range(5):
        owner.deliver(variant(spam, number))
    assert subprocess.check_output(watch.command("--once")).count(b"moved spam to Junk") == 5


@contextmanager
def typing_the_password(arguments, log):
    """Run a command with a terminal for its input, and answer its prompt once."""
    keyboard, terminal = pty.openpty()
    with open(log, "wb") as output:
        # In a session of its own it cannot reach the terminal on which the tests were started.
        process = subprocess.Popen(
            arguments, stdin=terminal, stdout=output, stderr=output, start_new_session=True
        )
    try:
        wait_to_hear(log, "Password for imaps://")
        os.write(keyboard, f"{PASSWORD}\n".encode())
        yield process
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(terminal)
    assert log.read_text().count("Password for") == 1
    assert PASSWORD not in log.read_text()


@pytest.mark.parametrize("kind", ["imap"])
def test_a_typed_password_serves_each_later_login(owner, dovecot, unstarted, spam, log):
    del unstarted.options["password_file"]
    with typing_the_password(unstarted.command(), log):
        wait_to_hear(log, "watching for new mail")
        dovecot.admin("kick", owner.user)
        wait_to_hear(log, "watching for new mail", 2)
        owner.connect()
        owner.deliver(spam)
        wait_to_hear(log, "moved spam to Junk")

    junk, trust = f"{owner.location}/Junk", f"--ca-file={dovecot.certificate}"
    classify = command("--db", unstarted.db, "classify", junk, junk, trust)
    with typing_the_password(classify, log) as process:
        assert process.wait(20) == 0
    assert log.read_text().count(f"{junk}:") == 2


@pytest.mark.parametrize("kind", ["imap"])
def test_with_no_terminal_nothing_waits_for_a_password(unstarted):
    del unstarted.options["password_file"]
    done = subprocess.run(unstarted.command(), input=b"x\n", capture_output=True, timeout=20)
    assert (done.returncode, b"no password: set" in done.stderr) == (3, True)
