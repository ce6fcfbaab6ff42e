"""What earlier releases remembered of a mailbox."""

import os
import resource
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from spamfilter import SpamFilter
from spamfilter.results import VerdictQuery
from spamfilter.store.mailboxes import upgraded_row
from spamfilter.store.transfer import add_rows
from spamfilter.watch.mailbox import fingerprint
from spamfilter.watch.maildir import Maildir
from spamfilter.watch.memory import Details, MailboxState
from spamfilter.watch.policy import Side
from tests.store.test_released import unpacked
from tests.support import run
from tests.watch.harness import DAY, Watch, connect, variant
from tests.watch.owners import SEEN, MaildirOwner
from tests.watch.test_memory import remembered

OUTSIDE = {"in_junk": False, "copies": 1, "strays": 0, "fresh": False, "moved": False}
IN_JUNK = OUTSIDE | {"in_junk": True}


def record_as_released(watch, records):
    """Release 0.1.0 knew messages by their fingerprints alone, and no folder but Junk."""

    def copies(mailbox):
        return {
            (folder.name, name): fingerprint(raw)
            for folder in mailbox.folders()
            for name, raw in mailbox.read(folder.name, list(mailbox.listing(folder.name)))
        }

    owner = watch.owner
    if "://" in owner.location:
        with connect(owner) as mailbox:
            junk, found = "Junk", copies(mailbox)
    else:
        junk, found = ".Junk", copies(Maildir(owner.location, pytest.fail))
    key = {"owner": "", "mailbox": owner.location}
    rows = {
        "mailbox": [{"junk": junk, "unsure": None}],
        "copy": [{"folder": f, "name": name, "message": m} for (f, name), m in found.items()],
        "message": [{"message": fingerprint(raw)} | record for raw, record in records.items()],
    }
    with SpamFilter(watch.db) as spam_filter, spam_filter._store.writing() as transaction:
        for kind, some in rows.items():
            add_rows(transaction, kind, [upgraded_row(kind, key | row) for row in some])


@pytest.mark.parametrize("kind", ["maildir", "imap"])
def test_it_carries_on(owner, unstarted, spam, ham, later):
    small = b"Message-ID: <a@example.org>\n\nlunch\n"
    cases = {
        "old unread spam": (variant(spam, 1), "INBOX", [], OUTSIDE),
        "filed": (variant(small, 2), "Junk", [], IN_JUNK),
        "taken out of Junk long ago": (variant(small, 3), "Lists", [], IN_JUNK),
        "in an own folder": (variant(small, 4), "Lists", [SEEN], OUTSIDE),
        "forgotten": (variant(small, 5), "Archive", [SEEN], OUTSIDE | {"inferred": "ham"}),
        "rescued meanwhile": (variant(spam, 6) + b"large\n" * 50_000, "Junk", [], IN_JUNK),
        "junked afterwards": (variant(ham, 7), "INBOX", [], OUTSIDE),
    }
    for raw, folder, flags, _ in cases.values():
        owner.deliver(raw, folder, flags)
    record_as_released(unstarted, {raw: record for raw, _, _, record in cases.values()})
    mail = {name: case[0] for name, case in cases.items()}
    owner.deliver(new := variant(spam, 8).replace(b"vip@", b"other@"))
    unstarted(dry_run=True)
    owner.move(mail["rescued meanwhile"], "Junk", "INBOX")
    with SpamFilter(unstarted.db) as spam_filter:
        spam_filter.block(["other@fast-profit.example.net"])  # whatever the rescue teaches
    unstarted()
    owner.move(mail["junked afterwards"], "INBOX", "Junk")
    for _ in range(2):
        unstarted()
        later(30 * DAY)

    assert {name: lesson for name, raw in mail.items() if (lesson := unstarted.lesson(raw))} == {
        "in an own folder": "ham by watch: first run",
        "rescued meanwhile": "ham by watch: move",
        "junked afterwards": "spam by watch: move",
    }
    assert owner.folders_of(mail["old unread spam"]) == ["INBOX"]
    assert owner.folders_of(new) == ["Junk"]


# Revision 0003 calls `upgraded_row`. What it gives is released, so these values must never change.
UNCHANGED = {"owner": "ann", "mailbox": "/m", "message": b"m", "copies": 1}
UNCHANGED |= {"alias": b"a", "arrived_at": 3, "size": 900}
AT_REST = {"side": "kept", "stage": "settled", "since": None, "filing": None, "decision": "none"}
AT_REST |= {"copies_across": 0, "copies_kept": 0, "signs": -1, "is_sent": False}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {}),
        ({"fresh": 1}, {"stage": "new"}),
        ({"read_at": 5, "sent": 1}, {"stage": "grace", "since": 5, "is_sent": True}),
        ({"doubled_at": 5, "strays": 2}, {"stage": "half-moved", "since": 5, "copies_across": 2}),
        ({"doubled_at": 5, "read_at": 4}, {"stage": "half-moved", "since": 5}),
        ({"gone_at": 5, "doubled_at": 4, "fresh": 1}, {"stage": "gone", "since": 5}),
        ({"apart": 0}, {"side": "unsure"}),
        ({"apart": 2, "inferred": "ham"}, {"side": "unsure", "copies_kept": 2, "decision": "ham"}),
        ({"moved": 1, "inferred": "ham"}, {"decision": "moved"}),
        ({"in_junk": 1}, {"side": "junk", "decision": "filed"}),
        ({"in_junk": 1, "inferred": "spam"}, {"side": "junk", "decision": "spam"}),
        ({"in_junk": 1, "fresh": 1, "read_at": 5}, {"side": "junk", "stage": "new", "since": 5}),
        ({"in_junk": 1, "filing": "7/1"}, {"side": "junk", "stage": "filing", "filing": "7/1"}),
    ],
)
def test_each_old_record_has_its_row(old, new):
    assert upgraded_row("message", OUTSIDE | UNCHANGED | old) == UNCHANGED | AT_REST | new


def test_an_old_mailbox_has_its_row():
    row = upgraded_row("mailbox", {"junk": "Junk", "since": 5, "horizon": "7/1"})
    assert row == {"junk": "Junk", "new_from": 5, "last_old_copy": "7/1"}


@pytest.mark.parametrize("form", ["db", "jsonl"])
@pytest.mark.parametrize("revision", ["0001", "0002"])
def test_released_stores_and_exports_keep_every_message(revision, form, tmp_path):
    db = unpacked(f"{revision}.db", tmp_path)
    with closing(sqlite3.connect(db)) as old:
        old.row_factory = sqlite3.Row
        [mailbox] = map(dict, old.execute("SELECT * FROM watched_mailboxes"))
        records = [dict(row) for row in old.execute("SELECT * FROM watched_messages")]
    if form == "jsonl":
        db = tmp_path / "imported.db"
        assert run("--db", db, "import", unpacked(f"{revision}.jsonl", tmp_path))[0] == 0
    with SpamFilter(db) as spam_filter:
        own, copies, states, details = remembered(spam_filter, mailbox["mailbox"])
    assert own == MailboxState(*map(mailbox.get, ("junk", "unsure", "since", "horizon")))
    assert len(copies) == len(records) == 60
    for record in records:
        state = states[record["message"]]
        assert (state.side is Side.JUNK, state.decision) == (record["in_junk"], record["inferred"])
        assert details[record["message"]] == Details(*map(record.get, Details._fields))


@pytest.mark.parametrize("revision", ["0001", "0002"])
def test_no_mail_is_judged_by_the_counts_of_an_older_release(revision, spam, tmp_path, monkeypatch):
    monkeypatch.setattr("spamfilter.learning.upgrade._start_detached", lambda store: None)
    owner = MaildirOwner(tmp_path / "mail")
    owner.deliver(variant(spam, 1))
    db = unpacked(f"{revision}.db", tmp_path)
    # With a first run to do, teaching would wait for the upgrade anyway.
    mailbox = {"owner": "", "mailbox": owner.location, "junk": ".Junk", "unsure": None, "since": 1}
    with SpamFilter(db) as spam_filter, spam_filter._store.writing() as transaction:
        add_rows(transaction, "mailbox", [upgraded_row("mailbox", mailbox)])
    Watch(owner, db)()
    with SpamFilter(db) as spam_filter:
        [then] = spam_filter.verdicts.find(VerdictQuery(), 0)
        spam_filter.finish_upgrade()
    with SpamFilter(db) as spam_filter:
        assert then.probability == round(spam_filter.classify(variant(spam, 1)).probability, 4)


@pytest.mark.parametrize("revision", ["0001", "0002", "0003"])
def test_a_dry_run_upgrades_nothing(revision, spam, tmp_path):
    owner = MaildirOwner(tmp_path / "mail")
    owner.deliver(variant(spam, 1))
    db = unpacked(f"{revision}.db", tmp_path)
    with closing(sqlite3.connect(db)) as old, old:
        old.execute("UPDATE models SET tokenizer = 1")  # so that even today's tables are outdated
    before = db.read_bytes()
    command = Watch(owner, db).command("--once", "--dry-run", "--sweep")
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "sweep: would file 1 spam" in said
    assert {file.name: file.read_bytes() for file in tmp_path.glob("*.db*")} == {db.name: before}


def test_a_dry_run_that_is_hung_up_on_leaves_no_copy_of_the_store(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    watch = Watch(MaildirOwner(tmp_path / "mail"), unpacked("0002.db", tmp_path))
    with subprocess.Popen(
        watch.command("--dry-run"),
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        assert any(b"watching for new mail" in line for line in process.stdout)
        copies = list(scratch.glob("*/dry-run.db"))
        process.send_signal(signal.SIGHUP)
    assert copies
    assert not list(scratch.iterdir())


def test_a_dry_run_with_no_room_for_its_copy_names_the_copy(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    db = unpacked("0002.db", tmp_path)
    before = db.read_bytes()
    done = subprocess.run(
        Watch(MaildirOwner(tmp_path / "mail"), db).command("--once", "--dry-run"),
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000)),
    )
    assert done.returncode == 3
    assert f"cannot copy the store to {scratch}" in done.stderr
    assert not list(scratch.iterdir())
    assert db.read_bytes() == before
