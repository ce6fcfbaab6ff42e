import time

import pytest

from spamfilter import SpamFilter
from spamfilter.store import ledger
from tests.learning.test_lessons import assert_counts_match_ledger
from tests.support import mail, state, stored_counts
from tests.upkeep.helpers import call, contents, execute, records


def listed(db, *args, options=()):
    code, output, _ = call(db, *options, "history", "--json", *args)
    assert code == 0
    return records(output)


def ids(db, *args):
    return [lesson["id"] for lesson in listed(db, *args)]


def test_a_lesson_shows_who_taught_what_and_the_score_that_it_had(db, sample):
    raw = mail("a cheap watch", "Offer")
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(sample)
        before, old = spam_filter.classify(raw), state(spam_filter)
        spam_filter.train(raw, "spam", teacher="watch: move", correction=True)
        new = state(spam_filter)
    score = before.log_odds / old.scale + old.middle
    lessons = listed(db)
    assert [lesson["id"] for lesson in lessons] == list(range(len(sample) - 18, len(sample) + 2))
    last = lessons[-1]
    assert last.pop("weight") > 0
    assert last == {
        "id": len(sample) + 1,
        "taught_at": pytest.approx(time.time(), abs=120),
        "label": "spam",
        "teacher": "watch: move",
        "author": "",
        "inferred": False,
        "correction": True,
        "log_odds": pytest.approx(new.scale * (score - new.middle), abs=1e-4),
        "sender": "sender@example.com",
        "subject": "Offer",
    }
    line = call(db, "history")[1].splitlines()[-1]
    assert line.split()[3:5] == ["spam*", f"{last['log_odds']:+.1f}"]
    assert line.endswith("sender@example.com | Offer")


def test_filters_and_limits(db, monkeypatch):
    monkeypatch.setattr(ledger, "_PER_QUERY", 2)
    with SpamFilter(db) as spam_filter:
        for number, teacher in enumerate(("train", "watch: move", "watch: kept", "watcher", "%")):
            label = "ham" if number % 2 else "spam"
            spam_filter.train(mail(number), label, teacher=teacher, correction=number == 1)
    execute(db, "UPDATE lessons SET taught_at = 1000000000 WHERE id < 3")
    assert ids(db, "-n", 0) == ids(db, "--since", "2001-01-01") == [1, 2, 3, 4, 5]
    assert ids(db, "-n", 3) == ids(db, "--since", "7d") == ids(db, "--since", "2002-01-01T10:00")
    assert ids(db, "-n", 3) == [3, 4, 5]
    assert ids(db, "--label", "SPAM", "-n", 2) == [3, 5]
    assert ids(db, "--teacher", "watch") == [2, 3]
    assert ids(db, "--teacher", "watch: move") == ids(db, "--corrections") == [2]
    assert ids(db, "--teacher", "%") == [5]
    assert ids(db, "--ids", "2-4") == [2, 3, 4]
    assert call(db, "history", "--ids", 9) == (0, "", "spamfilter: no lessons to show\n")


def test_text_from_mail_cannot_drive_the_terminal(trained_db):
    with SpamFilter(trained_db) as spam_filter:
        raw = mail(subject="=?utf-8?q?a=1B[2Jb=07c=C2=9Bd=0Ae?=").replace(b"sender", b"x\x1b[2J")
        spam_filter.train(raw, "spam", teacher="a\x07b")
    _, output, _ = call(trained_db, "history", "-n", 1, color=True)
    _, line = output.splitlines()
    assert line.isprintable()
    assert r"a\x07b" in line
    assert "[2Jbcd e" in line


def test_undoing_a_range_leaves_the_counts_as_they_were(db, sample):
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(sample)
        before = stored_counts(spam_filter)
        for number in range(3):
            spam_filter.train(mail(f"slip {number}"), "spam")
        assert stored_counts(spam_filter) != before
        code, output, _ = call(db, "history", "--undo", f"{len(sample) + 1}-999")
        assert (code, output) == (0, f"{spam_filter.location}: 3 forgotten\n")
        assert stored_counts(spam_filter)[1] == before[1]  # older lessons' weights have settled
        assert_counts_match_ledger(spam_filter)
    assert ids(db)[-1] == len(sample)


def test_filters_narrow_an_undo_and_the_limit_does_not(trained_db, sample):
    spam = [number for number, (_, label) in enumerate(sample, 1) if label == "spam"]
    assert listed(trained_db, "--undo", "1-999", "--label", "spam") == [{"forgotten": spam}]
    assert len(ids(trained_db, "-n", 0)) == len(sample) - len(spam)


def test_each_user_sees_and_undoes_only_their_own(shared_db, teachers):
    def subjects(*user):
        lessons = listed(shared_db, "-n", 0, options=(*teachers, *user))
        return {lesson["subject"].split()[0] for lesson in lessons if "word" in lesson["subject"]}

    for name in ("alice", "bob", "tess"):
        assert subjects("--user", name) == {f"{name}word"}
        assert len(listed(shared_db, options=(*teachers, "--user", name))) == 9
    assert subjects("--user", "' OR ''='") == set()
    assert {"adminword", "tessword"} <= subjects()
    assert not {"aliceword", "bobword"} & subjects()

    before = execute(shared_db, "SELECT owner, id, author FROM lessons")
    for name in ("alice", "tess"):
        assert call(shared_db, *teachers, "--user", name, "history", "--undo", "1-999")[0] == 0
    after = execute(shared_db, "SELECT owner, id, author FROM lessons")
    assert set(after) == {row for row in before if row[2] in ("", "bob")}


@pytest.mark.parametrize(
    "args",
    [
        ("--undo", "5-2"),
        ("--undo", "-5"),
        ("--undo", "all"),
        ("--undo", "9" * 30),
        ("--undo", "900-999"),
        ("--undo", "1", "--ids", "2"),
        ("--undo", "1", "--since", "01/02/2026"),
    ],
)
def test_a_bad_request_changes_nothing(trained_db, args):
    before = contents(trained_db)
    code, output, errors = call(trained_db, "history", *args)
    assert (code, output, bool(errors)) == (3, "", True)
    assert contents(trained_db) == before


def test_a_damaged_lesson_is_still_listed(trained_db):
    execute(trained_db, "DELETE FROM readings WHERE id = 1")
    assert "damaged" in call(trained_db, "history", "--ids", 2)[1]


@pytest.mark.parametrize(
    "args", [("history",), ("history", "--undo", 1), ("export", "out"), ("report", "out")]
)
def test_a_mistyped_store_is_an_error_and_is_not_created(tmp_path, monkeypatch, args):
    monkeypatch.chdir(tmp_path)
    code, _, errors = call("typo.db", *args)
    assert code == 3
    assert "nothing has been learned" in errors
    assert not list(tmp_path.iterdir())
