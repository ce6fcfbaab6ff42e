"""Learning from the whole mailbox, sweeping, and setting unsure mail apart."""

import os
import re
from itertools import count

import pytest

from spamfilter import SpamFilter
from spamfilter.errors import StoreLockedError
from spamfilter.mail import reading
from spamfilter.mail.identity import identity
from spamfilter.mail.verdict_headers import Judgement
from spamfilter.results import VerdictQuery
from spamfilter.watch import teaching
from tests.watch.harness import DAY, variant
from tests.watch.owners import SEEN
from tests.watch.test_access import opened
from tests.watch.test_crashes import crash_after

UNSURE = b"Message-ID: <q@example.net>\nSubject: qqq\n\nzzz\n"


@pytest.fixture(params=["maildir", "imap-without-move"])
def kind(request):
    return request.param


@pytest.fixture
def doubting(owner, unstarted, monkeypatch):
    """A watcher that sets unsure mail apart, and stays unsure of one kind whatever it learns."""
    judgement = SpamFilter.judgement
    monkeypatch.setattr(
        SpamFilter,
        "judgement",
        lambda self, raw: Judgement("unsure", 0.7) if b"qqq" in raw else judgement(self, raw),
    )
    owner.create("Maybe")
    unstarted(unsure="Maybe")
    return unstarted


def written_to(address):
    return b"From: reader@example.org\nTo: %s\nMessage-ID: <%s>\n\nhello\n" % (address, address)


def test_sent_mail_teaches_correspondents(owner, unstarted, spam):
    unstarted.settings = unstarted.settings._replace(authserv_id="mx")
    before, after = b"before@example.com", b"after@example.com"
    owner.deliver(written_to(before), "Sent", [SEEN])
    unstarted()
    owner.deliver(written_to(after), "Sent", [SEEN])
    verified = b"Authentication-Results: mx; dmarc=pass\n" + spam
    theirs = [re.sub(rb"(?m)^From: .*", b"From: " + sender, verified) for sender in (before, after)]
    for raw in (*theirs, spam):
        owner.deliver(raw)
    owner.deliver(variant(theirs[0], 1), "Junk")
    unstarted(grace="0s")
    assert [owner.folders_of(raw) for raw in (*theirs, spam)] == [["INBOX"], ["INBOX"], ["Junk"]]
    assert len(unstarted.entries()) == 60


def test_what_the_provider_junks_is_spam_once_it_has_stayed(owner, watch, spam, later):
    stays, binned, filed = (variant(spam, number) for number in range(3))
    owner.deliver(stays, "Junk")
    owner.deliver(binned, "Junk")
    owner.deliver(filed)
    watch()
    later(6 * DAY)
    owner.move(binned, "Junk", "Trash")
    watch()
    assert len(watch.entries()) == 60
    later(2 * DAY)
    watch()
    assert watch.lesson(stays) == "spam by watch: left in Junk"
    assert len(watch.entries()) == 61


def test_a_mailbox_with_ten_in_junk_begins_filing(owner, unstarted, sample, spam, later):
    unstarted.db = unstarted.db.with_name("new.db")
    spams = [raw for raw, label in sample if label == "spam"]
    for raw, label in sample[20:]:
        owner.deliver(raw, "Junk" if label == "spam" else "Lists", [SEEN])
    unstarted()
    for raw in spams[:20]:
        owner.deliver(raw, "Junk")
    unstarted()
    later(8 * DAY)
    unstarted()
    owner.deliver(spam)
    unstarted()
    assert owner.folders_of(spam) == ["Junk"]


def test_marking_all_as_read_teaches_no_spam_as_ham(owner, doubting, spam, ham, later):
    for raw in (*(variant(spam, number) for number in range(50)), UNSURE, ham):
        owner.deliver(raw, "INBOX", [SEEN])
    doubting()
    later(8 * DAY)
    doubting()
    assert doubting.lesson(ham) == "ham by watch: grace period"
    assert len(doubting.entries()) == 61


def test_a_sweep(owner, unstarted, spam, ham, capfd):
    unread, read, rescued, listed = (variant(spam, number) for number in range(4))
    owner.deliver(unread)
    owner.deliver(ham)
    owner.deliver(rescued, "Junk")
    owner.deliver(listed, "Lists")
    unstarted()
    assert "--sweep would file 1 of the 2 unread messages" in capfd.readouterr().out
    owner.deliver(read, "INBOX", [SEEN])
    before = owner.contents()
    unstarted(sweep=True, dry_run=True)
    assert owner.contents() == before
    assert len(re.findall('would move spam to Junk.*"Congrat', capfd.readouterr().out)) == 1
    unstarted(sweep=True)
    owner.move(rescued, "Junk", "INBOX")
    unstarted(sweep=True)
    places = [owner.folders_of(raw) for raw in (unread, read, rescued, listed, ham)]
    assert places == [["Junk"], ["INBOX"], ["INBOX"], ["Lists"], ["INBOX"]]
    assert unstarted.lesson(unread) is None


def test_a_dry_run_foresees_a_sweep_before_there_is_a_store(owner, unstarted, sample, spam, capfd):
    unstarted.db = unstarted.db.with_name("new.db")
    for raw, label in sample:
        owner.deliver(raw, "Junk" if label == "spam" else "Lists", [SEEN])
    owner.deliver(spam)
    unstarted(sweep=True, dry_run=True)
    assert "sweep: would file 1 spam" in capfd.readouterr().out
    assert owner.folders_of(spam) == ["INBOX"]
    assert not unstarted.db.exists()


def test_a_move_out_of_the_unsure_folder_teaches_either_way(owner, doubting, later):
    targets = {"Junk": "spam", "INBOX": "ham", "Lists": "ham", "Trash": None, "Maybe": None}
    mail = {target: variant(UNSURE, number) for number, target in enumerate(targets)}
    for raw in mail.values():
        owner.deliver(raw)
    doubting()
    for target, raw in mail.items():
        owner.flag(raw, "Maybe", "work" if target == "INBOX" else SEEN)
        owner.move(raw, "Maybe", target)
    for _ in range(2):
        doubting()
        later(30 * DAY)
    for target, raw in mail.items():
        assert owner.folders_of(raw) == [target]
        assert doubting.lesson(raw) == (targets[target] and f"{targets[target]} by watch: move")


def test_an_untrained_filter_sets_nothing_apart(owner, unstarted, ham):
    unstarted.db = unstarted.db.with_name("new.db")
    unstarted(unsure="Lists")
    owner.deliver(UNSURE)
    unstarted()
    assert owner.folders_of(UNSURE) == ["INBOX"]


@pytest.mark.parametrize("folder", ["", "Lists"])
def test_giving_up_the_unsure_folder_teaches_nothing(owner, doubting, folder):
    owner.deliver(UNSURE)
    doubting()
    doubting(unsure=folder or None)
    assert (owner.folders_of(UNSURE), doubting.lesson(UNSURE)) == (["Maybe"], None)


def test_a_crash_after_each_write_while_setting_apart(owner, doubting):
    for writes in count(1):
        raw = variant(UNSURE, writes)
        owner.deliver(raw)
        crashed = crash_after(doubting, writes)
        doubting()
        assert (owner.folders_of(raw), doubting.lesson(raw)) == (["Maybe"], None)
        if not crashed:
            break
    assert writes > 3


def test_renaming_junk_rescues_nothing(owner, watch, spam, monkeypatch):
    monkeypatch.setattr(teaching, "MAX_RESCUES", 2)
    mail = [variant(spam, number) for number in range(3)]
    for raw in mail:
        owner.deliver(raw)
    watch()
    owner.create("2024")
    for raw in mail:
        owner.move(raw, "Junk", "2024")
    watch()
    assert len(watch.entries()) == 60


@pytest.mark.parametrize("kind", ["maildir"])
def test_mail_restored_into_a_maildir_is_not_new(owner, watch, spam):
    for number, name in enumerate(("cur/restored:2,", "new/delivered")):
        (owner.root / name).write_bytes(variant(spam, number))
        os.utime(owner.root / name, (1e9, 1e9))
    watch()
    assert [owner.folders_of(variant(spam, number)) for number in range(2)] == [["INBOX"], ["Junk"]]


def test_what_is_judged_is_counted(owner, doubting, spam, ham):
    for raw in (spam, variant(spam, 1), ham, UNSURE):
        owner.deliver(raw)
    doubting(dry_run=True)
    doubting()
    doubting()
    with SpamFilter(doubting.db) as spam_filter:
        days = spam_filter.status().judged
    assert [sum(counts) for counts in list(zip(*days, strict=True))[1:]] == [2, 1, 1, 0]


def test_a_message_that_cannot_be_read_is_named_and_stays(owner, unstarted, spam, ham, capfd):
    def fails_on_one_kind(raw, *room):
        if b"X-Fatal" in raw:
            raise MemoryError
        return real(raw, *room)

    real = reading.parse
    old, new, moved = (b"X-Fatal: yes\n" + variant(spam, number) for number in range(3))
    owner.deliver(old, "Junk")
    owner.deliver(ham, "INBOX", [SEEN])
    owner.deliver(moved, "Lists")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "parse", fails_on_one_kind)
        unstarted()
        owner.deliver(new)
        owner.deliver(spam)
        owner.move(moved, "Lists", "Junk")
        for _ in range(2):
            unstarted()
            unstarted.close()
    said = capfd.readouterr()
    assert "learned 0 spam and 1 ham" in said.out
    assert len(re.findall(r"learned nothing from \S+Junk", said.err)) == 2
    assert said.err.count("left in the Inbox") == 1
    assert (owner.folders_of(new), owner.folders_of(spam)) == (["INBOX"], ["Junk"])


def recorded(watch):
    with SpamFilter(watch.db) as spam_filter:
        return spam_filter.verdicts.find(VerdictQuery())


def test_each_verdict_is_recorded_with_the_place_that_the_mail_has_now(owner, unstarted, spam, ham):
    owner.deliver(swept := variant(spam, 1))
    unstarted(user="ann")
    owner.deliver(spam)
    owner.deliver(ham)
    unstarted(sweep=True, dry_run=True)
    assert recorded(unstarted) == []
    unstarted(sweep=True)
    unstarted()
    rows = {row.identity: row for row in recorded(unstarted)}
    assert len(recorded(unstarted)) == 3
    with opened(unstarted) as box:
        for raw, verdict in ((swept, "spam"), (spam, "spam"), (ham, "ham")):
            row, read = rows[identity(raw)], reading.read_message(raw)
            assert (row.user, row.verdict, row.standing) == ("ann", verdict, "unknown")
            assert (row.sender, row.subject) == (read.senders[0], read.subject)
            assert (row.message_id, bool(row.reasons)) == (read.message_id, True)
            assert box.find(row.place).in_junk == (verdict == "spam")


@pytest.mark.parametrize("kind", ["maildir"])
def test_filing_goes_on_while_verdicts_cannot_be_recorded(owner, watch, spam, capfd):
    def locked(*_):
        assert owner.folders_of(spam) == ["Junk"]  # so it has not had to wait
        raise StoreLockedError("it is locked")

    owner.deliver(spam)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spamfilter.store.verdicts.VerdictRecord.add", locked)
        watch()
    assert "cannot record the verdicts yet" in capfd.readouterr().err
    watch()
    assert [row.verdict for row in recorded(watch)] == ["spam"]


@pytest.mark.parametrize("kind", ["maildir"])
def test_an_unverified_correspondents_mail_is_not_inferred_to_be_spam(owner, watch, spam):
    owner.deliver(written_to(b"bob@example.com"), "Sent", [SEEN])
    watch()
    owner.deliver(theirs := re.sub(rb"(?m)^From: .*", b"From: bob@example.com", spam), "Junk")
    owner.deliver(spam, "Junk")
    watch(grace="0s")
    assert (watch.lesson(theirs), watch.lesson(spam)) == (None, "spam by watch: left in Junk")
