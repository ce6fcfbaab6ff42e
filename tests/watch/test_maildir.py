"""What is particular to Maildirs."""

import errno
import os
import subprocess
from threading import Event

import pytest

from spamfilter.errors import InputError
from spamfilter.watch import maildir
from spamfilter.watch.maildir import Maildir
from tests.servers.dovecot import IMAP_PORT, PASSWORD
from tests.servers.sandbox import Unavailable, program
from tests.watch.harness import Watch, variant
from tests.watch.owners import SEEN, ImapOwner, MaildirOwner
from tests.watch.server import FULL


@pytest.fixture
def kind():
    return "maildir"


@pytest.mark.parametrize(
    "places",
    [
        [".", ".Archive.2024", ".Entw&APw-rfe"],
        [".", "Archive/2024", "Entwürfe"],
        ["INBOX", "Archive/2024", "Entwürfe"],
        ["Inbox", "Archive/.2024", "Entw&APw-rfe"],
        [".", "INBOX", "Archive.2024", "Entwürfe", "..DOVECOT-TRASHED"],
    ],
)
def test_layouts(tmp_path, places):
    for place in places:
        (tmp_path / place / "cur").mkdir(parents=True)
    (tmp_path / ".Alias").symlink_to(tmp_path / places[1])
    (tmp_path / ".notmuch").mkdir()
    paths = [folder.path for folder in Maildir(str(tmp_path), pytest.fail).folders()]
    assert sorted(paths) == ["Archive/2024", "Entwürfe", "INBOX"]


def test_a_plain_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a Maildir"):
        Maildir(str(tmp_path), pytest.fail).folders()


def test_a_filed_name_keeps_flags_and_size_but_no_uid(owner, watch, spam):
    (owner.root / "dovecot-keywords").write_text("0 work\n1 $label1\n")
    (owner.root / ".Junk/dovecot-keywords").write_text("0 other\n1 more\n2 work\n")
    (owner.root / "cur/1.2.host,S=99,U=12:2,Pab").write_bytes(spam)
    watch()
    [filed] = (owner.root / ".Junk/cur").iterdir()
    assert filed.name.endswith(".spamfilter,S=99:2,Pc")
    assert filed.read_bytes() == spam


def test_odd_files_stop_nothing(owner, watch, spam, capfd):
    new = owner.root / "new"
    os.mkfifo(new / "pipe")
    (new / "directory").mkdir()
    (new / "binary").write_bytes(bytes(range(256)))
    (owner.root / "outside").write_bytes(variant(spam, 1))
    (new / "link").symlink_to(owner.root / "outside")
    (new / ".hidden").write_bytes(variant(spam, 2))
    (new / "slow").touch()
    (new / os.fsdecode(b"\xff\x1b[2J")).write_bytes(spam)
    watch()
    (new / "slow").write_bytes(variant(spam, 3))
    watch()
    assert sorted(os.listdir(new)) == [".hidden", "binary", "directory", "link", "pipe"]
    said = capfd.readouterr()
    assert "\x1b" not in said.out
    assert said.err.count("cannot read") == 1


@pytest.mark.parametrize("step", ["_read", "_new_name"])
def test_a_file_that_is_renamed_at_the_worst_moment(owner, watch, spam, step, monkeypatch):
    real = getattr(maildir, step)

    def racing(*arguments):
        monkeypatch.setattr(maildir, step, real)
        owner.flag(spam, "INBOX", "work")
        return real(*arguments)

    owner.deliver(spam)
    monkeypatch.setattr(maildir, step, racing)
    watch()
    watch()
    assert (owner.folders_of(spam), watch.lesson(spam)) == (["Junk"], None)


def test_mail_that_moves_during_the_first_run_is_not_new(owner, unstarted, spam, monkeypatch):
    real = maildir._read

    def racing(*arguments):
        monkeypatch.setattr(maildir, "_read", real)
        owner.move(spam, "Lists", "INBOX")
        return real(*arguments)

    owner.deliver(spam, "Lists")
    monkeypatch.setattr(maildir, "_read", racing)
    unstarted()
    assert owner.folders_of(spam) == ["INBOX"]


def test_a_refused_move_leaves_the_mail_and_teaches_nothing(owner, watch, spam, capfd):
    def full(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    owner.deliver(spam)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "rename", full)
        watch()
    assert "left spam in the Inbox" in capfd.readouterr().err
    owner.move(spam, "INBOX", "Archive")
    watch()
    assert (owner.folders_of(spam), watch.lesson(spam)) == (["Archive"], None)


def test_a_folder_that_was_quiet_is_still_seen_to_change(owner, watch, spam, monkeypatch):
    monkeypatch.setattr(maildir, "_CLOCK_TICK_NS", 10_000_000)
    Event().wait(0.03)
    watch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(maildir, "_keywords", lambda place: pytest.fail("it was listed again"))
        watch()
    owner.deliver(spam)
    watch()
    assert owner.folders_of(spam) == ["Junk"]


def test_without_file_events_it_wakes_by_itself(tmp_path, monkeypatch):
    def exhausted(self):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr(maildir.Observer, "start", exhausted)
    warnings = []
    assert maildir.FileEvents(str(tmp_path), warnings.append).wait(3600, Event())
    assert "inotify watch limit reached" in warnings[0]


def test_under_a_real_mbsync(dovecot, tmp_path, trained_db, spam, ham):
    try:
        mbsync = program("mbsync")
    except Unavailable as reason:
        pytest.skip(str(reason))
    remote = ImapOwner(dovecot, FULL)
    local = MaildirOwner(tmp_path / "mail", mbsync=True)
    (tmp_path / "rc").write_text(
        f"IMAPStore far\nHost {FULL}\nPort {IMAP_PORT}\nUser {remote.user}\nPass {PASSWORD}\n"
        "SSLType None\nAuthMechs LOGIN\n\n"
        f"MaildirStore near\nPath {local.root}/\nInbox {local.root}/INBOX\nSubFolders Verbatim\n\n"
        "Channel all\nFar :far:\nNear :near:\nPatterns *\nExpunge Both\nSyncState *\n"
    )
    watch = Watch(local, trained_db)

    def sync_and_watch():
        for _ in range(2):
            subprocess.run([mbsync, "-q", "-c", tmp_path / "rc", "all"], check=True)
            watch()
        return sorted((folder, b"Claim your" in raw) for folder, raw, _ in remote.contents())

    remote.deliver(ham, "INBOX", [SEEN])
    sync_and_watch()
    remote.deliver(spam)
    assert sync_and_watch() == [("INBOX", False), ("Junk", True)]
    assert watch.lesson(spam) is None
    [uploaded] = [raw for folder, raw, _ in remote.contents() if folder == "Junk"]
    remote.move(uploaded, "Junk", "INBOX")
    assert sync_and_watch() == [("INBOX", False), ("INBOX", True)]
    assert watch.lesson(spam) == "ham by watch: move"
