"""A watcher that dies anywhere loses nothing and does nothing twice."""

import random
import subprocess
import sys
import time
from collections import Counter
from itertools import count

import pytest
from imapclient import IMAPClient

from spamfilter import SpamFilter
from spamfilter.mail.identity import identity
from spamfilter.store.mailboxes import StoredMailbox
from spamfilter.watch import first_run, tracker
from spamfilter.watch.imap import Imap
from spamfilter.watch.mailbox import MailboxError
from spamfilter.watch.maildir import Maildir
from tests.watch.harness import variant
from tests.watch.owners import SEEN

WRITES = [
    (StoredMailbox, "save"),
    (SpamFilter, "train"),
    (Maildir, "move"),
    (IMAPClient, "move"),
    (IMAPClient, "copy"),
    (IMAPClient, "add_flags"),
    (IMAPClient, "uid_expunge"),
]


class Crash(BaseException):
    pass


def crash_after(watch, writes, methods=WRITES):
    """Catch up, but die after so many writes. Return whether that point was reached."""
    done = count(1)

    def fatal(real):
        def method(*arguments, **options):
            result = real(*arguments, **options)
            if next(done) == writes:
                raise Crash
            return result

        return method

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in methods:
            patch.setattr(owner, name, fatal(getattr(owner, name)))
        try:
            watch()
        except Crash:
            return True
    return False


def test_a_crash_after_each_write(owner, watch, spam, ham):
    for writes in count(1):
        new, missed = variant(spam, writes), variant(spam, 100 + writes)
        owner.deliver(missed, "Lists")
        watch()
        owner.move(missed, "Lists", "Junk")
        owner.deliver(new)
        crashed = crash_after(watch, writes)
        watch()
        assert owner.folders_of(new) == owner.folders_of(missed) == ["Junk"]
        assert (watch.lesson(new), watch.lesson(missed)) == (None, "spam by watch: move")
        if not crashed:
            break
    assert writes > 5


def test_a_rescue_between_filing_and_recording_it(owner, watch, spam):
    owner.deliver(spam)
    assert crash_after(watch, 1, [(Maildir, "move"), (Imap, "move")])
    owner.move(spam, "Junk", "INBOX")
    watch()
    assert (owner.folders_of(spam), watch.lesson(spam)) == (["INBOX"], "ham by watch: move")


def test_reading_spam_between_deciding_and_filing_keeps_it(owner, watch, spam):
    owner.deliver(spam)
    assert crash_after(watch, 1, [(StoredMailbox, "save")])
    owner.flag(spam, "INBOX", SEEN)
    watch()
    assert (owner.folders_of(spam), watch.lesson(spam)) == (["INBOX"], None)


@pytest.mark.parametrize("kind", ["imap"])
def test_renumbering_between_deciding_and_filing_is_no_rescue(owner, watch, spam):
    owner.deliver(spam)
    assert crash_after(watch, 1, [(StoredMailbox, "save")])
    owner.renumber("INBOX")
    watch()
    assert (owner.folders_of(spam), watch.lesson(spam)) == (["INBOX"], None)


@pytest.mark.parametrize("fault", [Crash, MailboxError])
def test_an_interrupted_first_run_carries_on(owner, unstarted, spam, ham, fault, monkeypatch):
    owner.deliver(spam)
    for number in range(1, 5):
        owner.deliver(variant(ham, number), "Archive", [SEEN])
        owner.deliver(variant(spam, number), "Junk")
    before, reads, real = owner.contents(), Counter(), tracker.fingerprint

    def fingerprint(raw):
        if reads.total() == 6 and not reads["faults"]:
            reads["faults"] = 1
            raise fault("lost")
        reads[raw] += 1
        return real(raw)

    monkeypatch.setattr(tracker, "fingerprint", fingerprint)
    if fault is Crash:
        monkeypatch.setattr(first_run, "BATCH_SECONDS", 0)
    with pytest.raises(fault):
        unstarted()
    unstarted()
    assert owner.contents() == before
    assert Counter(entry.label for entry in unstarted.entries()) == {"spam": 34, "ham": 34}
    assert set(reads.values()) == {1}


@pytest.mark.parametrize("kind", ["maildir", "imap"])
def test_a_first_run_that_is_stopped_carries_on(owner, unstarted, ham, monkeypatch):
    mail, reads, real = [variant(ham, number) for number in range(6)], count(1), tracker.fingerprint
    for raw in mail:
        owner.deliver(raw, "Archive", [SEEN])

    def fingerprint(raw):
        if next(reads) == 3:
            unstarted._session._stop.set()
        return real(raw)

    monkeypatch.setattr(tracker, "fingerprint", fingerprint)
    unstarted()
    unstarted.close()
    assert not all(map(unstarted.lesson, mail))
    unstarted()
    assert set(map(unstarted.lesson, mail)) == {"ham by watch: first run"}


def test_new_mail_is_still_new_after_a_crash_in_a_long_scan(owner, watch, spam, monkeypatch):
    monkeypatch.setattr(tracker, "_COPIES_AT_ONCE", 2)
    monkeypatch.setattr(tracker, "_UNSAVED_CHANGES", 1)
    mail = [variant(spam, number) for number in range(5)]
    for raw in mail:
        owner.deliver(raw)
    assert crash_after(watch, 2, [(StoredMailbox, "save")])
    assert [owner.folders_of(raw) for raw in mail] == [["INBOX"]] * 5
    watch()
    assert [(owner.folders_of(raw), watch.lesson(raw)) for raw in mail] == [(["Junk"], None)] * 5


@pytest.mark.parametrize("kind", ["maildir", "imap-without-move"])
def test_kill_9_at_random_points(owner, unstarted, spam, unseen):
    watch, chance = unstarted, random.Random(5)

    def kill_after(cue, seconds):
        """Kill a watcher some time after it has said `cue`, and return all that it said."""
        with subprocess.Popen(watch.command(), stdout=subprocess.PIPE, text=True) as process:
            said = ""
            while cue not in said and (line := process.stdout.readline()):
                said += line
            time.sleep(chance.uniform(0, seconds))
            process.kill()
            return said + process.stdout.read()

    old = [variant(unseen["ham-en"], number) for number in range(100)]
    missed = [variant(unseen["spam-ja"], number) for number in range(30)]
    for raw in old:
        owner.deliver(raw, "Archive", [SEEN])
    for raw in missed:
        owner.deliver(raw, "Lists")
    for _ in range(2):
        kill_after("Junk is", 0.25)
    watch()
    watch.close()

    new, acknowledged = [], 0
    for turn in range(5):
        new += [variant(spam, 10 * turn + number) for number in range(10)]
        for raw in new[-10:]:
            owner.deliver(raw)
        for raw in missed[6 * turn : 6 * turn + 6]:
            owner.move(raw, "Lists", "Junk")
        said = kill_after("moved spam" if turn % 2 else "learned spam", 0.03)
        acknowledged += said.count("learned spam")
        assert sum(entry.teacher == "watch: move" for entry in watch.entries()) >= acknowledged
    watch()

    expected = [("Archive", raw, [SEEN]) for raw in old] + [("Junk", r, []) for r in new + missed]
    assert owner.contents() == sorted(expected)
    taught = [(e.identity, e.label) for e in watch.entries() if e.teacher.startswith("watch")]
    wanted = [(identity(raw), "ham") for raw in old] + [(identity(raw), "spam") for raw in missed]
    assert sorted(taught) == sorted(wanted)
    doctor = [sys.executable, "-m", "spamfilter", "--db", watch.db, "doctor"]
    checked = subprocess.run(doctor, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
