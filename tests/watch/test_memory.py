"""The watcher's memory, in SQLite and in PostgreSQL."""

import subprocess

import pytest
from alembic.command import upgrade
from alembic.config import Config
from sqlalchemy import MetaData, Table

from spamfilter import SpamFilter
from spamfilter.errors import StoreLockedError
from spamfilter.store.store import database_at
from spamfilter.store.transactions import migrating
from spamfilter.system.bundled import bundled
from spamfilter.watch.memory import Details, MailboxMemory, MailboxState
from spamfilter.watch.policy import Decision, MessageState, Side, Stage
from tests.watch.harness import DAY, Watch
from tests.watch.owners import SEEN, MaildirOwner

MAILBOX = MailboxState("Junk", "Unsure", 2**33, "7/12")
STATE = MessageState(Side.UNSURE, Stage.FILING, 2**33, "7/12", Decision.HAM, 2, 1, 3, 5, True)
NOTHING = MailboxState(), {}, {}, {}


def remembered(spam_filter, mailbox="box"):
    memory = MailboxMemory(spam_filter, mailbox)
    memory.load()
    return memory.mailbox, memory.copies, memory.states, memory.details


def remember(memory, number):
    message = number.to_bytes(24)
    memory.mailbox = MAILBOX
    memory.describe(message, Details(b"tag%d" % number, 4, 2**32))
    memory.note(message, STATE)
    memory.add_copy("INBOX", str(number), message)


def test_what_is_saved_is_loaded_for_its_owner_and_mailbox_alone(db):
    with SpamFilter(db) as site:
        ann = site.for_user("ann")
        remember(unclaimed := MailboxMemory(ann, "box"), 1)
        unclaimed.save()
        assert remembered(ann) == NOTHING
        assert not site.status().size
        memory = MailboxMemory(ann, "box")
        with memory.stored.claim() as ours:
            assert ours
            for number in range(450):
                remember(memory, number)
            memory.save()
            memory.forget((0).to_bytes(24))
            memory.drop_copy("INBOX", "1")
            memory.save()
        assert remembered(ann) == (MAILBOX, memory.copies, memory.states, memory.details)
        assert (len(memory.copies), len(memory.states)) == (448, 449)
        assert remembered(site) == remembered(ann, "other") == NOTHING


def test_a_watcher_that_lost_its_claim_cannot_write(db):
    with SpamFilter(db) as spam_filter:
        first, second = (MailboxMemory(spam_filter, "box") for _ in range(2))
        with first.stored.claim():
            remember(first, 1)
        with second.stored.claim(), pytest.raises(StoreLockedError):
            first.save()
        assert remembered(spam_filter) == NOTHING


def test_a_mailbox_from_first_run_to_forgetting(db, tmp_path, sample, spam, later):
    owner = MaildirOwner(tmp_path / "mail")
    for raw, label in sample:
        owner.deliver(raw, "Junk" if label == "spam" else "INBOX", [SEEN])
    watch = Watch(owner, db, restarts=False)
    watch()
    owner.deliver(spam)
    rival = subprocess.run(watch.command("--once"), capture_output=True, text=True, check=True)
    assert "another watcher has this mailbox" in rival.stdout
    watch()
    owner.move(spam, "Junk", "INBOX")
    watch()
    assert watch.lesson(spam) == "ham by watch: move"

    owner.delete(spam, "INBOX")
    sizes = []
    for days in (0, 89, 2):
        later(days * DAY)
        watch()
        with SpamFilter(db) as spam_filter:
            _, copies, states, _ = remembered(spam_filter, owner.location)
        sizes.append((len(copies), len(states)))
    watch.close()
    assert sizes == [(60, 61), (60, 61), (60, 60)]


def create_as_of(revision, transaction):
    config = Config(attributes={"transaction": transaction})
    config.set_main_option("script_location", bundled("alembic"))
    upgrade(config, revision)


def test_a_dry_run_migrates_neither_database(db, tmp_path):
    with migrating(database_at(db), 10) as transaction:
        create_as_of("0002", transaction)
    command = Watch(MaildirOwner(tmp_path / "mail"), db).command("--once", "--dry-run")
    done = subprocess.run(command, capture_output=True, text=True)
    outcome = done.returncode, "upgrade it first" in done.stderr
    assert outcome == ((3, True) if "://" in str(db) else (0, False))
    with SpamFilter(db) as spam_filter:
        assert spam_filter._store.format() == "0002"


def test_many_old_records_migrate_in_either_database(db):
    with migrating(database_at(db), 10) as transaction:
        create_as_of("0002", transaction)
        table = Table("watched_messages", MetaData(), autoload_with=transaction.connection)
        old = {"in_junk": True, "copies": 1, "strays": 0, "fresh": False, "moved": False}
        keys = [{"owner": "", "mailbox": "box", "message": n.to_bytes(24)} for n in range(2500)]
        transaction.connection.execute(table.insert(), [key | old for key in keys])
    with SpamFilter(db) as spam_filter:
        _, _, states, _ = remembered(spam_filter)
    filed = MessageState(Side.JUNK, decision=Decision.FILED, copies=1, signs=-1)
    assert states == {key["message"]: filed for key in keys}
