"""What is particular to IMAP, against Dovecot."""

import logging
import os
import re
import signal
import socket
from threading import Event

import pytest

from spamfilter.errors import SettingsError
from spamfilter.watch import imap
from spamfilter.watch.imap import connection, fetching
from spamfilter.watch.mailbox import READ, MailboxError
from tests.servers.dovecot import PASSWORD
from tests.watch.harness import Watch, connect, variant
from tests.watch.owners import DELETED, SEEN, ImapOwner
from tests.watch.server import BARE, FULL, MISNAMED


@pytest.fixture
def kind():
    return "imap"


def test_the_certificate_and_its_name_are_verified(owner):
    with pytest.raises(SettingsError, match=r"certificate is not trusted.*--ca-file"):
        connect(owner, ca_file=None)
    owner.location = owner.location.replace(FULL, MISNAMED)
    with pytest.raises(SettingsError, match=r"certificate is not trusted.*mismatch"):
        connect(owner)


@pytest.mark.parametrize("oauth2", [False, True])
def test_logging_in_keeps_the_secret(owner, dovecot, oauth2, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("SPAMFILTER_IMAP_PASSWORD", PASSWORD)
    with connect(owner, password_file=None, oauth2=oauth2) as mailbox:
        assert "INBOX" in [folder.path for folder in mailbox.folders()]
    monkeypatch.setenv("SPAMFILTER_IMAP_PASSWORD", "fälsch")
    with pytest.raises(SettingsError, match="cannot log in") as refusal:
        connect(owner, password_file=None, oauth2=oauth2)
    assert "lsch" not in str(refusal.value) + caplog.text
    assert PASSWORD not in caplog.text
    method = "XOAUTH2" if oauth2 else "PLAIN"
    assert f"user=<{owner.user}>, method={method}" in (dovecot.folder / "log").read_text()


def test_special_use_flags_outrank_names(owner, unstarted, spam, capfd):
    owner.create("Quarantine")
    owner.create("Everything")
    unstarted()
    owner.deliver(spam)
    unstarted()
    assert owner.folders_of(spam) == ["Quarantine"]
    said = capfd.readouterr().out
    assert 'Junk is "Quarantine" (by its special-use flag)' in said
    assert '0 in "Everything": good mail, where it is in no other folder' in said


def test_without_move_or_uidplus_spam_stays(dovecot, trained_db, spam, ham, capfd):
    owner = ImapOwner(dovecot, BARE)
    watch = Watch(owner, trained_db)
    watch()
    owner.deliver(spam)
    owner.deliver(ham, "INBOX", [DELETED])
    before = owner.contents()
    watch()
    watch()
    assert owner.contents() == before
    assert capfd.readouterr().err.count("neither MOVE nor UIDPLUS") == 1
    owner.move(spam, "INBOX", "Junk")
    watch()
    assert watch.lesson(spam) == "spam by watch: move"


def test_long_listings_and_fetches_come_in_parts(owner, ham, monkeypatch):
    monkeypatch.setattr(connection, "SEARCH_MESSAGES", 3)
    monkeypatch.setattr(imap, "FETCH_MESSAGES", 4)
    monkeypatch.setattr(imap, "FETCH_BYTES", 2000)
    mail = [variant(ham, number) for number in range(10)]
    for number, raw in enumerate(mail):
        owner.deliver(raw, "INBOX", [SEEN] * (number % 2))
    owner.delete(mail.pop(0), "INBOX")
    with connect(owner) as mailbox:
        listing = mailbox.listing("INBOX")
        assert list(listing.values()) == [READ, 0] * 4 + [READ]
        assert mailbox.listing("INBOX") is listing
        owner.delete(mail.pop(3), "INBOX")  # it vanishes after the listing
        read = [raw for _, raw in mailbox.read("INBOX", list(listing))]
        assert [raw.replace(b"\r\n", b"\n") for raw in read] == mail
        assert not mailbox.move("INBOX", list(listing)[3], "Junk")


def deliver_damaged(owner, raw, folder="INBOX"):
    """Deliver a message whose file the server cannot open."""
    maildir = owner.server.maildir(owner.user)
    before = set(maildir.rglob("*,S=*"))
    owner.deliver(raw, folder)
    [file] = set(maildir.rglob("*,S=*")) - before
    file.chmod(0)


def repair(owner):
    for file in owner.server.maildir(owner.user).rglob("*,S=*"):
        file.chmod(0o600)


@pytest.mark.parametrize("folder", ["INBOX", "Junk", "Archive"])
def test_a_damaged_message_holds_up_no_other(owner, unstarted, spam, ham, folder, capfd):
    deliver_damaged(owner, variant(ham, 1), folder)
    owner.deliver(ham, folder, [SEEN])
    unstarted()
    assert unstarted.lesson(ham).endswith("first run")
    owner.deliver(spam)
    unstarted()
    assert f"cannot read UID 1 in {folder}: the server hangs up" in capfd.readouterr().err
    # Once in the batch and once alone, and not again at each pass.
    log = (owner.server.folder / "log").read_text()
    assert len(re.findall(rf"imap\({owner.user}\).*Disconnected: FETCH failed", log)) == 2
    repair(owner)
    assert owner.folders_of(spam) == ["Junk"]


def test_much_damage_hides_no_new_mail_and_is_tried_again(owner, watch, spam, capfd, monkeypatch):
    monkeypatch.setattr(fetching, "MAX_DAMAGED", 2)
    monkeypatch.setattr(fetching, "DAMAGED_SECONDS", 0)
    for number in range(3):
        deliver_damaged(owner, variant(spam, number))
    owner.deliver(spam)
    watch()
    said = capfd.readouterr()
    assert said.out.count("moved spam") == 1
    assert "too much of it is damaged" in said.err
    assert "UID 1 " not in said.err
    repair(owner)
    watch()
    assert capfd.readouterr().out.count("moved spam") == 3


def test_a_connection_lost_in_a_fetch_is_not_blamed_on_the_message(owner, ham):
    owner.deliver(ham)
    with connect(owner) as mailbox:
        names = list(mailbox.listing("INBOX"))
        mailbox._inbox_connection.socket().shutdown(socket.SHUT_RDWR)
        assert [name for name, _ in mailbox.read("INBOX", names)] == names
        assert mailbox.wait(0, Event())  # mail may have come while it was away


@pytest.mark.parametrize("user", ["ann", "ann@example.test", "ann%20lee", "corp%5Cann"])
def test_a_server_without_sasl_gets_login(owner, user, monkeypatch):
    real = connection.ImapConnection.has_capability
    monkeypatch.setattr(
        connection.ImapConnection,
        "has_capability",
        lambda self, name: not name.startswith("AUTH=") and real(self, name),
    )
    owner.location = owner.location.replace(owner.user, user)
    with connect(owner) as mailbox:
        assert mailbox.listing("INBOX") == {}
    monkeypatch.setenv("SPAMFILTER_IMAP_PASSWORD", 'fäl"sch')
    with pytest.raises(SettingsError, match="AUTHENTICATIONFAILED"):
        connect(owner, password_file=None)


def test_idle_hears_mail_that_came_just_before_it(owner, ham, monkeypatch):
    with connect(owner) as mailbox:
        mailbox.listing("INBOX")
        real = mailbox._inbox_connection.idle
        monkeypatch.setattr(mailbox._inbox_connection, "idle", lambda: (owner.deliver(ham), real()))
        monkeypatch.setattr(connection.select, "select", lambda *_: pytest.fail("it went to sleep"))
        assert mailbox.wait(3600, Event())


def test_renewing_idle_finds_a_connection_that_died_silently(owner, dovecot, monkeypatch):
    monkeypatch.setattr(imap, "IDLE_SECONDS", 0.1)
    monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 1)
    owner.client.logout()
    with connect(owner) as mailbox:
        mailbox.listing("INBOX")
        assert not mailbox.wait(3600, Event())
        frozen = [
            int(row.split()[2]) for row in dovecot.admin("who", "-1", owner.user).splitlines()[1:]
        ]
        assert len(frozen) == 2

        def tell(number):
            for pid in frozen:
                os.kill(pid, number)

        real = mailbox._inbox_connection.idle
        monkeypatch.setattr(
            mailbox._inbox_connection, "idle", lambda: (real(), tell(signal.SIGSTOP))
        )
        try:
            with pytest.raises(MailboxError, match="timed out"):
                mailbox.wait(3600, Event())
        finally:
            tell(signal.SIGCONT)


def test_a_server_that_is_down_is_a_passing_fault(owner):
    with socket.socket() as unused:
        unused.bind((FULL, 0))
        owner.location = f"imaps://me@{FULL}:{unused.getsockname()[1]}"
        with pytest.raises(MailboxError, match="cannot connect"):
            connect(owner)
