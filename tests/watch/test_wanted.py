"""The signs that an owner wants a message teach ham, even of mail that the filter would junk."""

import re

import pytest

from spamfilter import SpamFilter
from spamfilter.watch import teaching
from tests.watch.harness import DAY, variant
from tests.watch.owners import ANSWERED, FLAGGED, SEEN


@pytest.fixture(params=["maildir", "imap-without-move"])
def kind(request):
    return request.param


def learned(watch):
    return [(e.label, e.teacher, e.inferred) for e in watch.entries() if "watch" in e.teacher]


def wait_out_the_grace(watch, later):
    watch()
    later(8 * DAY)
    watch()


@pytest.mark.parametrize(
    ("flag", "reason"),
    [(FLAGGED, "flagged"), (ANSWERED, "answered"), ("$NotJunk", "$NotJunk keyword")],
)
def test_a_mark_teaches_ham_where_reading_did_not(owner, watch, spam, flag, reason, later):
    owner.deliver(spam, "INBOX", [SEEN])
    wait_out_the_grace(watch, later)
    assert learned(watch) == []
    owner.flag(spam, "INBOX", flag)
    watch()
    assert learned(watch) == [("ham", f"watch: {reason}", False)]

    with SpamFilter(watch.db) as spam_filter:
        spam_filter.forget(spam)
    wait_out_the_grace(watch, later)
    assert learned(watch) == []


def test_filing_in_an_own_folder_teaches_ham_until_it_is_junked(owner, watch, spam):
    owner.deliver(spam, "INBOX", [SEEN])
    watch()
    owner.move(spam, "INBOX", "Lists")
    watch()
    assert learned(watch) == [("ham", "watch: own folder", False)]
    owner.move(spam, "Lists", "Junk")
    watch()
    assert learned(watch) == [("spam", "watch: move", False)]


def test_what_is_done_between_two_runs_counts(owner, watch, spam):
    flagged, filed, answered = (variant(spam, number) for number in range(3))
    owner.deliver(answered, "INBOX", [ANSWERED])
    owner.deliver(flagged, "INBOX", [FLAGGED])
    owner.deliver(filed, "Lists", [SEEN])
    watch()
    assert owner.folders_of(flagged) == ["INBOX"]
    assert sorted(learned(watch)) == [
        ("ham", "watch: answered", False),
        ("ham", "watch: flagged", True),
        ("ham", "watch: own folder", True),
    ]


def test_the_first_run_takes_flagged_mail_for_ham_and_answered_junk_for_nothing(
    owner, unstarted, spam
):
    owner.deliver(spam, "INBOX", [FLAGGED])
    owner.deliver(variant(spam, 1), "Junk", [ANSWERED])
    unstarted()
    assert learned(unstarted) == [("ham", "watch: first run", True)]


def test_flagging_unsure_mail_teaches_ham(owner, unstarted, spam):
    owner.deliver(spam, "Lists")
    unstarted(unsure="Lists")
    owner.flag(spam, "Lists", FLAGGED)
    unstarted()
    assert learned(unstarted) == [("ham", "watch: flagged", False)]


def test_what_rules_and_a_clients_filter_do_teaches_nothing(owner, watch, spam, later):
    by_server, by_client, backed_up, passed = (variant(spam, number) for number in range(4))
    owner.deliver(by_server, "Lists")
    owner.deliver(by_client, "Trash")
    for folder in ("Lists", "INBOX"):
        owner.deliver(backed_up, folder, [SEEN])
    owner.deliver(passed, "INBOX", ["$NotJunk"])
    watch()
    owner.move(by_client, "Trash", "Lists")
    owner.delete(backed_up, "INBOX")
    watch()
    for raw in (by_server, by_client):
        owner.flag(raw, "Lists", SEEN)
    wait_out_the_grace(watch, later)
    assert (learned(watch), owner.folders_of(passed)) == ([], ["Junk"])


def test_archiving_is_only_keeping(owner, watch, spam, later):
    owner.deliver(spam, "INBOX", [SEEN])
    watch()
    owner.move(spam, "INBOX", "Archive")
    wait_out_the_grace(watch, later)
    assert learned(watch) == []


@pytest.mark.parametrize("act", ["file", "flag"])
def test_select_all_teaches_no_spam_as_ham(owner, watch, spam, ham, act, later):
    mail = [ham, *(variant(spam, number) for number in range(5))]
    for raw in mail:
        owner.deliver(raw, "INBOX", [SEEN])
    watch()
    for raw in mail:
        owner.move(raw, "INBOX", "Lists") if act == "file" else owner.flag(raw, "INBOX", FLAGGED)
    wait_out_the_grace(watch, later)
    assert (watch.lesson(ham), len(learned(watch))) == ("ham by watch: grace period", 1)


@pytest.mark.parametrize("kind", ["maildir"])
@pytest.mark.parametrize(("turns", "lessons"), [([8], 8), ([21], 0), ([2, 19, 3], 2)])
def test_a_selection_teaches_unless_it_is_large(owner, watch, spam, turns, lessons, monkeypatch):
    monkeypatch.setattr(teaching, "_BULK_SECONDS", 3600)
    mail = [variant(spam, number) for number in range(50)]
    for raw in mail:
        owner.deliver(raw, "INBOX", [SEEN])
    watch()
    for count in turns:
        for _ in range(count):
            owner.move(mail.pop(), "INBOX", "Lists")
        watch()
    assert len(learned(watch)) == lessons


def test_keeping_what_was_taught_as_spam_changes_nothing(owner, watch, spam):
    with SpamFilter(watch.db) as spam_filter:
        spam_filter.train(spam, "spam", teacher="train")
    owner.deliver(spam, "INBOX", [SEEN])
    watch()
    owner.move(spam, "INBOX", "Lists")
    watch()
    assert watch.lesson(spam) == "spam by train"


@pytest.mark.parametrize("is_first_run", [True, False])
def test_a_new_store_learns_none_of_the_watchers_own_moves(
    owner, watch, spam, is_first_run, trained_template, later
):
    filed, junked = variant(spam, 1), variant(spam, 2)
    first, second = watch.db, watch.db.with_name("second.db")
    second.write_bytes(trained_template.read_bytes())

    def run(db):
        watch.close()
        watch.db = db
        watch()

    if not is_first_run:  # as when a backup is restored
        run(second)
    owner.deliver(filed)
    owner.deliver(junked, "Junk")
    run(first)
    owner.flag(filed, "Junk", SEEN)
    run(second)
    wait_out_the_grace(watch, later)
    assert (watch.lesson(filed), watch.lesson(junked)[:4]) == (None, "spam")
    owner.move(filed, "Junk", "INBOX")
    watch()
    assert watch.lesson(filed) == "ham by watch: move"


ITEMS = {
    "Kalender": b"From: Microsoft Exchange Server\nTo: <ann@example.org>\nSubject: Retrieval using"
    b" the IMAP4 protocol failed for the following message: 7\n\nThe server couldn't retrieve it",
    "Calendrier": b'From: <bob@example.org>\nContent-Type: multipart/alternative; boundary="b"\n\n'
    b"--b\n\nlunch\n--b\nContent-Type: text/calendar\n\nBEGIN:VCALENDAR\n--b--\n",
    "Contactos": b"Content-Class: urn:content-classes:person\nSubject: Bob\n\nBob",
    "Kontakte": b"Content-Type: text/x-vcard\nSubject: Bob\n\nBEGIN:VCARD",
    "Synchronisierungsprobleme": b"From: Ann <ann@example.org>\nTo: Ann <ann@example.org>\n"
    b"Subject: Synchronisierungsprotokoll:\n\n10:00:00 Fertig",
    "Historique": b"From: <bob@example.org>\nX-MS-Has-Attach:\nSubject: Conversation\n\nsalut",
    "Notes": b"From: <ann@example.org>\nX-Uniform-Type-Identifier: com.apple.mail-note\n\nmilk",
}


@pytest.mark.parametrize("is_first_run", [True, False])
def test_what_is_not_mail_is_known_by_its_content(owner, unstarted, is_first_run, later):
    if not is_first_run:
        unstarted()
    for folder, raw in ITEMS.items():
        owner.create(folder)
        owner.deliver(raw, folder, [SEEN])
    invitation = b"Received: from a.example.org by mx.example.org\n" + ITEMS["Calendrier"] + b"\n"
    owner.create("Calendar")
    owner.deliver(invitation.replace(b"lunch", b"dinner"), "Calendar", [SEEN])
    wait_out_the_grace(unstarted, later)
    assert len(learned(unstarted)) == 1
    assert unstarted.lesson(invitation.replace(b"lunch", b"dinner"))


def from_a_shop(spam, name=b"Acme", result=b"pass"):
    head = b"Authentication-Results: mx; dkim=%s header.d=acme.com; dmarc=%s\n" % (result, result)
    return head + re.sub(rb"(?m)^From: .*", b"From: %s <shop@acme.com>" % name, spam)


@pytest.fixture
def misled(unstarted, spam):
    """A watcher whose filter is sure that the shop's mail is spam, whatever its signs say."""
    unstarted.settings = unstarted.settings._replace(authserv_id="mx", model="multinomial")
    with SpamFilter(unstarted.db, settings=unstarted.settings) as spam_filter:
        judged = spam_filter.judgement(from_a_shop(spam))
    assert (judged.verdict, judged.standing) == ("spam", "verified")
    unstarted()
    return unstarted


def test_kept_mail_is_ham_if_its_sender_is_verified_and_coherent(owner, misled, spam, later):
    shop = from_a_shop(spam)
    others = from_a_shop(spam, name=b"Your Bank"), from_a_shop(variant(spam, 1), result=b"none")
    for raw in (*others, shop):
        owner.deliver(raw, "INBOX", [SEEN])
    owner.deliver(from_a_shop(variant(spam, 2)), "Lists")  # never read
    wait_out_the_grace(misled, later)
    assert (misled.lesson(shop), len(learned(misled))) == ("ham by watch: grace period", 1)


def test_marking_all_as_read_teaches_no_verified_spam_either(owner, misled, spam, later):
    for number in range(6):
        owner.deliver(from_a_shop(variant(spam, number)), "INBOX", [SEEN])
    wait_out_the_grace(misled, later)
    assert learned(misled) == []
