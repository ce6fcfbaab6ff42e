"""One flipped bit costs one block of lessons, and stops nothing."""

import pytest
import zstandard

from spamfilter import SpamFilter
from spamfilter.results import Selection
from spamfilter.serve.trainer import drain
from tests.learning.test_lessons import assert_counts_match_ledger, stream
from tests.support import mail
from tests.upkeep.helpers import call, contents, execute, flip_a_bit, records

LOST = [(mail(f"secret{number}word"), "spam") for number in range(4)]


@pytest.fixture
def damaged(db, sample):
    """A filter that has learned the sample, and then LOST in a block that is damaged."""
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(sample)
        spam_filter.train_many(LOST, teacher="train", inferred=True)
        flip_a_bit(db, block=61)
        yield spam_filter


def counted(spam_filter):
    return spam_filter.status()[1:4]


def test_learning_goes_on(damaged):
    lessons = list(stream(116))
    for raw, label in lessons[:10]:
        assert damaged.train(raw, label)
    assert damaged.train_many(lessons[10:16]).new == 6  # a step
    assert counted(damaged) == (42, 38, 0)
    assert damaged.train_many(lessons[16:]).new == 100  # a rebuild
    assert counted(damaged) == (88, 88, 4)
    assert_counts_match_ledger(damaged)


def test_a_report_is_not_compared_with_a_damaged_one(db, damaged):
    ann = damaged.for_user("ann", personal=False)
    ann.train(mail("first"), "spam", correction=True)
    flip_a_bit(db, block=65)
    assert ann.train(mail("second"), "spam", correction=True)


def test_retraining_keeps_the_rest(damaged):
    assert damaged.retrain()[:2] == (30, 30)
    assert_counts_match_ledger(damaged)


@pytest.mark.parametrize("way", ["forget", "undo"])
def test_a_damaged_lesson_is_forgotten_with_its_words(db, damaged, sample, way):
    assert damaged.forget(sample[0][0])
    assert (
        damaged.forget(LOST[0][0])
        if way == "forget"
        else damaged.history.undo(Selection(ids=(61, 61)))
    )
    assert counted(damaged) == (29, 30, 3)
    assert execute(db, "SELECT * FROM words WHERE word = 'secret0word'") == []
    assert execute(db, "SELECT * FROM readings WHERE id = 61") == []
    assert_counts_match_ledger(damaged)


@pytest.mark.parametrize(("label", "expected"), [("spam", (31, 30, 3)), ("ham", (30, 31, 3))])
def test_a_damaged_lesson_can_be_taught_again(damaged, label, expected):
    assert damaged.train(LOST[0][0], label)
    assert counted(damaged) == expected
    assert_counts_match_ledger(damaged)


def test_a_user_with_a_damaged_lesson_is_erased(db, damaged):
    ann = damaged.for_user("ann", shares=True)
    ann.train(mail("annsword"), "spam")
    flip_a_bit(db, block=65)
    flip_a_bit(db, block=1, owner="ann")
    assert ann.forget_user() == 1
    assert execute(db, "SELECT * FROM lessons WHERE author = 'ann'") == []
    assert execute(db, "SELECT * FROM words WHERE word = 'annsword'") == []


def test_repair_mends_in_place_and_says_what_was_lost(db, damaged, unseen):
    damaged.for_user("ann").train(mail("hers"), "ham")
    code, output, _ = call(db, "doctor")
    assert (code, "fix: spamfilter doctor --repair" in output) == (3, True)
    code, output, _ = call(db, "doctor", "--repair", "--json")
    assert code == 0
    lost = "lost from the shared model: 4 lessons, ids 61 to 64 (4 spam taught by train on "
    assert records(output)[0]["text"].startswith(lost)
    assert (counted(damaged), counted(damaged.for_user("ann"))) == ((30, 30, 0), (0, 1, 0))
    assert damaged.classify(unseen["spam-en"]).verdict == "spam"

    before = contents(db)
    assert call(db, "doctor", "--repair")[0] == 0
    assert contents(db) == before


def test_repair_leaves_a_newer_releases_lessons_alone(db, damaged):
    execute(db, "UPDATE models SET tokenizer = 999, last_id = 5")
    assert call(db, "doctor", "--repair")[0] == 3
    assert execute(db, "SELECT count(*) FROM lessons") == [(64,)]


def test_a_lesson_whose_text_has_changed_unnoticed_is_forgotten(trained_db):
    """The blocks of release 0.1.0 have no checksum."""
    with SpamFilter(trained_db) as spam_filter:
        spam_filter.train(mail("secretword"), "spam")
        [(block,)] = execute(trained_db, "SELECT data FROM readings WHERE id = 61")
        changed = zstandard.compress(zstandard.decompress(block).replace(b"secret", b"secrat"))
        execute(trained_db, f"UPDATE readings SET data = x'{changed.hex()}' WHERE id = 61")
        assert spam_filter.forget(mail("secretword"))
        assert_counts_match_ledger(spam_filter)


def test_the_spool_does_not_stall(db, damaged, sample, tmp_path):
    execute(db, "UPDATE lessons SET label = 'eggs' WHERE id = 1")
    raws = [LOST[0][0], sample[0][0], *(mail(number) for number in range(6))]
    (spool := tmp_path / "spool").mkdir()
    for number, raw in enumerate(raws):
        (spool / str(number)).write_bytes(b"ham ann\n" + raw)
    drain(spool, lambda raw, label, user: damaged.train(raw, label, correction=True))
    assert not any(spool.iterdir())
    assert counted(damaged)[1] == 30 + len(raws)
