import pytest

from spamfilter import Settings, SpamFilter, SpamFilterError
from spamfilter.store import cache
from tests.learning.test_lessons import assert_counts_match_ledger
from tests.support import mail, scores, state, stored_counts


@pytest.fixture
def shared(db, sample):
    with SpamFilter(db, settings=Settings(teachers=("postmaster",))) as spam_filter:
        spam_filter.train_many(sample)
        yield spam_filter


def test_a_new_user_has_the_shared_model_at_once(db, shared, unseen):
    assert scores(db, unseen.values(), user="alice") == scores(db, unseen.values())
    assert shared.for_user("alice").missing is None


@pytest.mark.parametrize("name", ["alice", "../../etc/passwd", "x'; DROP TABLE words; --", "%s?"])
def test_a_users_lesson_changes_only_their_own_verdicts(db, shared, unseen, name):
    raw, before = unseen["spam-en"], scores(db, unseen.values())
    user = shared.for_user(name)
    assert user.train(raw, "ham", correction=True)
    assert user.classify(raw).verdict == "ham"
    assert shared.for_user("bob").classify(raw).verdict == "spam"
    assert scores(db, unseen.values()) == before
    shared.retrain()
    assert user.classify(raw).verdict == "ham"
    assert_counts_match_ledger(shared, name)


def test_a_user_overrules_a_shared_lesson_for_themselves(shared, sample):
    raw, _ = sample[0]
    alice = shared.for_user("alice")
    alice.train(raw, "ham")
    assert (alice.classify(raw).verdict, shared.classify(raw).verdict) == ("ham", "spam")


def test_a_user_cannot_forget_a_shared_lesson(shared, sample):
    assert not shared.for_user("alice").forget(sample[0][0])
    assert shared.status().spam == 30


def test_a_listed_teacher_teaches_everyone(shared, unseen):
    shared.for_user("postmaster").train(unseen["spam-en"], "ham", correction=True)
    assert shared.for_user("bob").classify(unseen["spam-en"]).verdict == "ham"


def test_explain_shows_nothing_of_another_users_mail(shared):
    shared.for_user("alice").train(mail("heliotrope"), "spam")

    def known(user):
        fields = shared.for_user(user).explain(mail("heliotrope")).fields
        return {token for field in fields for token, _ in field.tokens}

    assert "heliotrope" in known("alice") - known("bob")


@pytest.mark.parametrize("name", ["alice", "postmaster"])
def test_a_user_is_removed_whole(db, shared, unseen, name):
    before = scores(db, unseen.values())
    user = shared.for_user(name)
    user.train(unseen["spam-en"], "ham")
    user.train(mail("heliotrope"), "spam")
    assert scores(db, unseen.values(), user=name) != before
    assert user.forget_user() == 2
    assert scores(db, unseen.values(), user=name) == before
    assert user.classify(unseen["spam-en"]) == shared.classify(unseen["spam-en"])
    assert state(shared, name).revision == 0


@pytest.mark.parametrize("name", ["", "a\nb", "a\0", "a" * 300])
def test_an_unusable_name_is_refused(name):
    with pytest.raises(SpamFilterError, match="name"):
        SpamFilter(user=name)


def test_personal_models_leave_memory_and_come_back(shared, unseen, monkeypatch):
    monkeypatch.setattr(cache, "MAX_PERSONAL_KEYS", 1500)
    raw = unseen["spam-en"]
    users = [shared.for_user(f"user{number}") for number in range(12)]
    for user in users:
        user.train(raw, "ham", correction=True)
        user.preload()
    assert len(shared._store.cache._held) < 8
    assert {user.classify(raw).verdict for user in users} == {"ham"}


def test_the_model_used_longest_ago_leaves_memory_first(db, shared, unseen, monkeypatch):
    for name in "abc":
        shared.for_user(name).train(unseen["spam-en"], "ham", correction=True)
    size = len(stored_counts(shared, "a")[0]) + cache.MIN_CHARGE
    monkeypatch.setattr(cache, "MAX_PERSONAL_KEYS", 2 * size)
    with SpamFilter(db, max_age=60) as spam_filter:
        spam_filter.preload()
        for name in "abac":
            if not (user := spam_filter.for_user(name)).is_in_memory:
                user.preload()
        held = [spam_filter.for_user(name).is_in_memory for name in ("a", "b", "c", "newcomer")]
    assert held == [True, False, True, True]
