"""The watcher's memory, in SQLite and in PostgreSQL."""

import subprocess

import pytest

from spamfilter import SpamFilter
from spamfilter.errors import StoreLockedError
from spamfilter.store.mailboxes import StoredMailbox
from spamfilter.watched import Landmarks, Record, Remembered
from tests.watch.harness import DAY, Watch
from tests.watch.owners import SEEN, MaildirOwner

MARKS = Landmarks("Junk", "Unsure", 2**33, "7/12")


def test_what_is_saved_is_loaded_for_its_owner_and_mailbox_alone(db):
    record = Record(True, 2, 1, True, "7/12", True, "ham", 1, 2**33, 3, b"tag", 4, 2**32, 0, True)
    records = {number.to_bytes(24): record for number in range(450)}
    with SpamFilter(db) as spam_filter:
        memory = StoredMailbox(spam_filter._store, "ann", "box")
        memory.save(MARKS, {("INBOX", "1"): b"a"}, records)
        assert memory.load() == Remembered(Landmarks(), {}, {})
        assert not spam_filter.status().size
        with memory.claim() as ours:
            assert ours
            memory.save(Landmarks(), {("INBOX", "1"): b"a", ("INBOX", "2"): b"b"}, {b"a": Record()})
            memory.save(MARKS, {("INBOX", "1"): None}, records | {b"a": None})
        assert memory.load() == Remembered(MARKS, {("INBOX", "2"): b"b"}, records)
        for key in (("", "box"), ("ann", "other")):
            assert StoredMailbox(spam_filter._store, *key).load() == Remembered(Landmarks(), {}, {})


def test_a_watcher_that_lost_its_claim_cannot_write(db):
    with SpamFilter(db) as spam_filter:
        first, second = (StoredMailbox(spam_filter._store, "", "box") for _ in range(2))
        with first.claim():
            pass
        with second.claim(), pytest.raises(StoreLockedError):
            first.save(MARKS, {}, {b"a": Record()})
        assert second.load() == Remembered(Landmarks(), {}, {})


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
            _, copies, records = StoredMailbox(spam_filter._store, "", owner.location).load()
        sizes.append((len(copies), len(records)))
    watch.close()
    assert sizes == [(60, 61), (60, 61), (60, 60)]
