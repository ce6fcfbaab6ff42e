"""Each user's teaching is their own."""

import pytest

from spamfilter import Settings, SpamFilter
from spamfilter.errors import NotAllowedError
from tests.learning.test_lessons import assert_counts_match_ledger, entries
from tests.support import mail
from tests.upkeep.helpers import call, records


@pytest.fixture
def site(db, sample):
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(sample)
        yield spam_filter


def given(spam_filter, owner=""):
    return [(e.author, e.label) for e in entries(spam_filter, owner) if e.author]


@pytest.mark.parametrize("personal", [True, False])
def test_a_co_recipients_move_does_not_erase_a_rescue(site, unseen, personal):
    alice, bob = (site.for_user(n, personal=personal, shares=True) for n in ("alice", "bob"))
    raw = unseen["spam-en"]
    assert alice.train(raw, "ham", correction=True)
    assert bob.train(raw, "spam", correction=True)
    assert given(site) == [("alice", "ham"), ("bob", "spam")]
    assert [each.classify(raw).verdict for each in (alice, bob)] == ["ham", "spam"]
    assert bob.forget(raw)
    assert given(site) == [("alice", "ham")]
    assert_counts_match_ledger(site)


def test_one_users_dislike_of_a_sender_is_their_own(db, site, unseen):
    site = SpamFilter(db, settings=Settings(authserv_id="mx"))
    mallory = site.for_user("mallory", personal=False)
    letter = b"Authentication-Results: mx; dmarc=pass\n" + unseen["ham-en"]
    letter = letter.replace(b"release@", b"newcomer@")  # none of whose mail was kept
    first, second, third = (b"Date: %d\n" % n + letter for n in range(3))
    for raw in (first, second):
        mallory.train(raw, "spam", correction=True)
    assert mallory.classify(third).verdict == "spam"
    for reader in (site, site.for_user("bob")):
        assert "spam" not in {reader.classify(raw).verdict for raw in (first, third)}


def test_teachers_restricts_who_teaches_the_shared_model(db, site):
    with SpamFilter(db, settings=Settings(teachers=("tess",))) as strict:
        assert strict.for_user("alice", shares=True).train(mail(), "spam")
        with pytest.raises(NotAllowedError, match="bob may not teach"):
            strict.for_user("bob", personal=False).train(mail(), "spam")
        assert strict.for_user("tess", personal=False).train(mail(), "ham")
    assert (given(site), given(site, "alice")) == ([("tess", "ham")], [("alice", "spam")])


def test_mail_that_many_users_merely_keep_counts_once(site):
    for name in ("alice", "bob"):
        site.for_user(name, personal=False).train(mail(), "ham", inferred=True)
    assert given(site) == [("alice", "ham")]


def test_undoing_brings_back_the_label_that_was_replaced(db, site, sample):
    (raw, _), before = sample[0], entries(site)[0]
    for label in ("ham", "spam", "ham"):
        site.train(raw, label)
    for label in ("spam", "ham", "spam"):
        code, output, _ = call(db, "history", "--undo", max(e.id for e in entries(site)))
        assert (code, "earlier label again: 1" in output) == (0, True)
        assert site.classify(raw).verdict == label
    assert entries(site)[0][:-4] == before[:-4]
    assert_counts_match_ledger(site)


def test_an_authors_lessons_are_found_and_undone_in_both_models(db, site, sample, unseen):
    mallory = site.for_user("mallory", shares=True)
    for label in ("ham", "spam"):
        mallory.train(unseen["ham-en"], label, correction=True)
    mallory.train(sample[40][0], "spam", correction=True)
    site.for_user("bob", shares=True).train(mail(), "spam")
    found = records(call(db, "history", "--author", "mallory", "--json")[1])
    assert [(each["author"], each["label"]) for each in found] == [("mallory", "spam")] * 2
    assert call(db, "history", "--undo")[0] == 3
    assert call(db, "--user", "bob", "history", "--author", "mallory", "--undo")[0] == 3
    assert call(db, "history", "--author", "mallory", "--undo")[0] == 0
    assert (given(site), given(site, "mallory")) == ([("bob", "spam")], [])
    assert site.status()[1:3] == (31, 30)
    assert call(db, "doctor")[0] == 0


def test_the_site_overrules_its_teachers_and_a_removed_user_leaves_no_record(db, site, unseen):
    raw = unseen["spam-en"]
    with SpamFilter(db, settings=Settings(teachers=("tess", "tom"))) as strict:
        site.for_user("tess").train(raw, "spam", correction=True)  # before she was a teacher
        for name in ("tess", "tom"):
            strict.for_user(name).train(raw, "ham")
        assert strict.for_user("tess").classify(raw).verdict == "ham"
        strict.train(raw, "spam")
        assert (given(site), strict.classify(raw).verdict) == ([], "spam")
        for name in ("tess", "tom"):
            strict.for_user(name).forget_user()
    assert [entry.replaced for entry in entries(site) if entry.replaced] == []


def test_the_site_forgets_a_shared_lesson_in_its_authors_model_too(site):
    site.for_user("alice", shares=True).train(mail(), "spam")
    assert site.forget(mail())
    assert given(site) == given(site, "alice") == []


def test_a_rebuild_notices_a_lesson_that_is_swapped_for_another(site):
    alice, swaps = site.for_user("alice"), [mail("second")]
    alice.train(mail("first"), "spam")

    def swap(stage, done, total):
        while swaps:
            alice.forget_user()
            alice.train(swaps.pop(), "spam")

    alice.retrain(progress=swap)
    assert_counts_match_ledger(site, "alice")


def test_a_lesson_is_found_by_its_sender_or_subject(db, site):
    site.train_many([(mail(subject="Größe 100%_x"), "ham"), (mail(subject="other"), "ham")])
    for text, count in (("GRÖSSE", 1), ("%_", 1), ("sender@EXAMPLE.com", 2), ("hello", 0)):
        assert len(records(call(db, "history", "--json", "--search", text)[1])) == count
