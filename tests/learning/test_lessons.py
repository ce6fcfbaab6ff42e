import random
import re
import shutil
from pathlib import Path

import pytest
import zstandard

from spamfilter import Settings, SpamFilter
from spamfilter.errors import StoreLockedError
from spamfilter.learning import updating
from spamfilter.learning.counting import recount
from spamfilter.learning.updating import YOUNG_ROUND_EVERY
from spamfilter.results import Selection, Tally
from spamfilter.settings import MODELS, RetrainSettings
from spamfilter.store import revision, words
from spamfilter.store.ledger import Ledger
from spamfilter.store.reader import JOURNAL_STEPS
from tests.support import as_dict, mail, scores, state, stored_counts
from tests.upkeep.helpers import execute

OTHER = {"spam": "ham", "ham": "spam"}


def entries(spam_filter, owner=""):
    with spam_filter._store.reading() as transaction:
        return Ledger(transaction, owner).entries()


def assert_counts_match_ledger(spam_filter, owner=""):
    with spam_filter._store.reading() as transaction:
        ledger = Ledger(transaction, owner)
        counted = recount(ledger.entries(), ledger.readings)
    rows = {key: row for counts, _ in counted.words for key, row in as_dict(counts).items()}
    assert stored_counts(spam_filter, owner) == (as_dict(counted.change), rows)


def stream(count, seed=0):
    """Mail in which the classes share most of their words, so that order matters."""
    chance = random.Random(seed)
    for number in range(count):
        label = ("spam", "ham")[number % 2]
        text = [f"common{chance.randrange(60)}" for _ in range(30)]
        text += [f"{label}{chance.randrange(150)}" for _ in range(6)]
        yield mail(" ".join(text), subject=f"s{seed}n{number}"), label


def test_a_message_counts_once_by_any_route(db):
    raw = mail("From the start\nhello")
    delivered = b"Return-Path: <a@example.com>\r\n" + raw.replace(b"\n", b"\r\n")
    with SpamFilter(db) as spam_filter:
        assert spam_filter.train(raw, "spam")
        before = stored_counts(spam_filter)
        assert not spam_filter.train(delivered, "spam")
        assert spam_filter.train_many([(raw, "spam")] * 2) == Tally(known=2)
        assert stored_counts(spam_filter) == before
        assert spam_filter.status().spam == 1


def test_finding_a_message_or_an_author_does_not_read_the_whole_ledger(tmp_path):
    def steps(size):
        """Count SQLite's instructions, which unlike time are the same on every run."""
        taken = []
        with SpamFilter(tmp_path / f"{size}.db") as spam_filter:
            spam_filter.for_user("ann", personal=False).train(mail("first"), "spam")
            spam_filter.train_many(stream(size))
            with spam_filter._store.reading() as transaction:
                ledger = Ledger(transaction, "")
                transaction.reader.driver.set_progress_handler(lambda: taken.append(1), 1)
                [own] = ledger.counted(10, Selection("ann", label="spam"))
                assert ledger.find([own.identity]) == {own.identity: [own]}
        return len(taken)

    assert steps(400) == steps(20)


def test_a_wrong_label_is_refused(tmp_path):
    with pytest.raises(ValueError, match="'spam' or 'ham'"):
        SpamFilter(tmp_path / "store.db").train(mail(), "junk")


def test_the_last_label_in_a_batch_wins(db):
    with SpamFilter(db) as spam_filter:
        tally = spam_filter.train_many([(mail(), "spam"), (mail(), "ham")])
        assert (tally.new, tally.moved) == (1, 1)
        assert [(e.label, e.correction) for e in entries(spam_filter)] == [("ham", False)]


def test_a_move_sticks_even_among_near_copies(db, sample):
    text = "limited offer claim your prize today " * 5
    copies = [mail(f"{text} {number}") for number in range(40)]
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(sample + [(copy, "spam") for copy in copies])
        assert spam_filter.classify(copies[0]).verdict == "spam"
        assert spam_filter.train(copies[0], "ham")
        assert spam_filter.classify(copies[0]).verdict == "ham"
        spam_filter.train_many((mail(f"{text} more{number}"), "spam") for number in range(40))
        spam_filter.retrain()
        assert spam_filter.classify(copies[0]).verdict != "spam"


def test_a_correction_sticks_whatever_is_learned_later(db, sample):
    text = "limited offer claim your prize today " * 5
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many([*sample, (mail(text), "ham")])
        assert not spam_filter.train(mail(text), "ham", correction=True)
        for number in range(5):
            spam_filter.train(mail(f"{text} {number}"), "spam", correction=True)
        assert spam_filter.classify(mail(text)).verdict == "ham"
        assert spam_filter.status().ham == 31


def test_an_inferred_label_never_overrules_a_taught_one(db):
    with SpamFilter(db) as spam_filter:
        assert spam_filter.train(mail(), "ham", inferred=True)
        assert spam_filter.train(mail(), "spam", inferred=True)
        assert not spam_filter.train(mail(), "spam")
        assert not spam_filter.train(mail(), "ham", inferred=True)
        assert [(e.label, e.inferred) for e in entries(spam_filter)] == [("spam", False)]


def test_forgetting_the_last_lesson_restores_every_score(db, sample, unseen):
    """Unless it set off a round of settling, which moves other lessons' weights too."""
    probes = list(unseen.values())
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(sample[:46])
        for number, (raw, label) in enumerate(sample[46:54], 17):
            before = scores(db, probes)
            spam_filter.train(raw, label)
            assert scores(db, probes) != before
            assert spam_filter.forget(raw)
            assert scores(db, probes) == before or number % YOUNG_ROUND_EVERY == 0
            assert_counts_match_ledger(spam_filter)
            spam_filter.train(raw, label)


def test_forgetting_restores_a_calibrated_scale(db):
    (raw, label), *lessons = stream(201)
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(lessons)
        assert state(spam_filter).scale
        before = scores(db, [raw])
        spam_filter.train(raw, OTHER[label])
        spam_filter.forget(raw)
        assert scores(db, [raw]) == before


@pytest.mark.parametrize("seed", range(3))
def test_any_training_moving_and_forgetting_leaves_counts_that_match(db, sample, seed, monkeypatch):
    monkeypatch.setattr(revision, "MAX_JOURNAL_KEYS", 500)
    chance = random.Random(seed)
    raws = [raw for raw, _ in chance.sample(sample, 25)]
    taught = {}
    with SpamFilter(db) as spam_filter, SpamFilter(db) as follower:
        for _ in range(60):
            raw, label, action = chance.choice(raws), chance.choice(list(OTHER)), chance.random()
            if action < 0.7:
                assert spam_filter.train(raw, label) == (taught.get(raw) != label)
                taught[raw] = label
            elif action < 0.8:
                batch = [(raw, chance.choice(list(OTHER))) for raw in chance.choices(raws, k=4)]
                spam_filter.train_many(batch)
                taught.update(batch)
            else:
                assert spam_filter.forget(raw) == (taught.pop(raw, None) is not None)
            follower.preload()
            with SpamFilter(db) as cold:
                assert follower.classify(raw) == cold.classify(raw) == spam_filter.classify(raw)
        status, labels = spam_filter.status(), list(taught.values())
        assert (status.spam, status.ham) == (labels.count("spam"), labels.count("ham"))
        assert_counts_match_ledger(spam_filter)
        spam_filter.forget_many(taught)
        assert stored_counts(spam_filter) == ({}, {})
        assert scores(db, raws) == scores(":memory:", raws)


def test_the_weights_are_whole_at_every_step_of_the_journal(db):
    probe = mail("common1 common2 spam3 ham4")
    with SpamFilter(db) as spam_filter, SpamFilter(db) as close, SpamFilter(db) as behind:
        for number, (raw, label) in enumerate(stream(JOURNAL_STEPS + 50)):
            spam_filter.train(raw, label)
            close.preload()
            if number == 5:
                behind.preload()
            if number < 70:
                with SpamFilter(db) as cold:
                    assert close.classify(probe) == cold.classify(probe)
        assert state(spam_filter).step > JOURNAL_STEPS + 10
        assert behind.classify(probe) == close.classify(probe)
        assert_counts_match_ledger(spam_filter)


def test_forgetting_erases_the_text_from_every_file(tmp_path):
    secrets = [mail(f"secret{number}word", subject=f"private{number}line") for number in range(5)]
    with (
        SpamFilter(tmp_path / "store.db") as spam_filter,
        SpamFilter(tmp_path / "store.db") as other,
    ):
        for secret in secrets:
            spam_filter.train(secret, "ham")
        other.classify(mail())  # an open connection keeps the write-ahead log in being
        for raw, label in stream(150):
            spam_filter.train(raw, label)
        blocks = execute(tmp_path / "store.db", "SELECT data FROM readings WHERE id <= 5")
        packed = [data for (data,) in blocks]

        def on_disk():
            return b"".join(map(Path.read_bytes, tmp_path.glob("store.db*")))

        assert b"secret0word" in on_disk()
        assert packed[0] in on_disk()
        spam_filter.forget_many(secrets)
        assert not any(text in on_disk() for text in (b"secret", b"private", *packed))


def test_forgetting_takes_a_text_out_of_the_block_that_it_shares(db):
    lessons = [(mail("secretword"), "ham"), *stream(5)]
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(lessons)
        spam_filter.forget(lessons[0][0])
        [(block,)] = execute(db, "SELECT data FROM readings")
        assert b"secretword" not in zstandard.decompress(block)
        assert_counts_match_ledger(spam_filter)
        spam_filter.forget_many(raw for raw, _ in lessons)
    assert execute(db, "SELECT * FROM readings") == []


def test_forgetting_erases_the_copies_that_page_splits_leave(tmp_path):
    raws = [mail(" ".join(f"w{n}q{word}" for word in range(40))) for n in range(200)]
    with SpamFilter(tmp_path / "store.db") as spam_filter:
        for number, raw in enumerate(raws):
            spam_filter.train(raw, ("spam", "ham")[number % 2])
        spam_filter.forget_many(raws[::3])
    left = set(re.findall(rb"w(\d+)q\d", (tmp_path / "store.db").read_bytes()))
    assert set(map(int, left)) == {number for number in range(200) if number % 3}


def test_a_vocabulary_too_large_for_memory_is_stored_the_same(tmp_path, monkeypatch):
    def trained(name):
        with SpamFilter(tmp_path / name) as spam_filter:
            spam_filter.train_many(stream(700))
        queries = "SELECT * FROM words", "SELECT histogram FROM models"
        return [execute(tmp_path / name, sql) for sql in queries]

    in_memory = trained("in_memory.db")
    monkeypatch.setattr(words, "MAX_IN_MEMORY", 1000)
    assert trained("on_disk.db") == in_memory


def test_two_bulk_commands_give_the_model_of_one_mixed_command(tmp_path):
    lessons, probes = list(stream(300)), [raw for raw, _ in stream(20, seed=1)]
    with SpamFilter(tmp_path / "mixed.db") as mixed, SpamFilter(tmp_path / "sorted.db") as apart:
        mixed.train_many(lessons, workers=2)
        apart.train_many(lessons[0::2])
        apart.train_many(lessons[1::2])
    assert scores(tmp_path / "sorted.db", probes) == scores(tmp_path / "mixed.db", probes)


@pytest.mark.parametrize("first", ["spam", "ham"])
def test_one_class_and_then_the_other_message_by_message(tmp_path, first):
    raws, labels = zip(*stream(400, seed=1), strict=True)

    def right(name, lessons):
        with SpamFilter(tmp_path / name) as spam_filter:
            for raw, label in lessons:
                spam_filter.train(raw, label)
            found = ["spam" if r.log_odds > 0 else "ham" for r in spam_filter.classify_many(raws)]
        return sum(map(str.__eq__, found, labels)) / len(labels)

    apart = sorted(stream(300), key=lambda lesson: lesson[1] != first)
    assert right("apart.db", apart) + 0.01 >= right("mixed.db", stream(300)) > 0.95


def test_an_interrupted_run_is_finished_by_the_next(db, sample, unseen, trained_db, monkeypatch):
    with SpamFilter(db) as spam_filter:
        with monkeypatch.context() as patch:
            patch.setattr(updating, "_install", lambda *args: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                spam_filter.train_many(sample)
        assert spam_filter.status()[1:4] == (0, 0, 60)
        spam_filter.train_many(sample[:1])
        assert spam_filter.status()[1:4] == (1, 0, 59)
        spam_filter.train_many(sample)
    assert scores(db, unseen.values()) == scores(trained_db, unseen.values())


def test_retraining_is_the_rebuild_that_bulk_training_uses(db):
    probes = [raw for raw, _ in stream(10, seed=1)]
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(stream(200))
        before = scores(db, probes)
        retraining = spam_filter.retrain()
        assert spam_filter.status().last_retraining
    assert scores(db, probes) == before
    assert retraining.errors_before == retraining.errors_after
    assert retraining.errors_after.trials == 200
    assert "95% interval" in str(retraining)


@pytest.mark.parametrize("meddles", [1, 2])
@pytest.mark.parametrize("action", ["train", "move", "forget"])
def test_lessons_that_arrive_during_retraining_are_kept(db, sample, unseen, action, meddles):
    remaining = list(range(meddles))
    with SpamFilter(db) as spam_filter, SpamFilter(db) as other:
        spam_filter.train_many(sample)

        def meddle(stage, done, total):
            if stage == "learning" and remaining:
                number = remaining.pop()
                assert other.classify(unseen["spam-ja"]).verdict == "spam"
                if action == "forget":
                    other.forget(sample[number][0])
                else:
                    other.train(sample[number][0] if action == "move" else mail(number), "ham")

        spam_filter.retrain(progress=meddle)
        done = meddles - len(remaining)
        expected = {
            "train": (30, 30 + done),
            "move": (30 - done, 30 + done),
            "forget": (30 - done, 30),
        }
        assert done
        assert spam_filter.status()[1:4] == (*expected[action], 0)
        assert_counts_match_ledger(spam_filter)


def test_retraining_keeps_the_newest_and_corrections_longest(db):
    lessons = list(stream(100))
    with SpamFilter(db, settings=Settings(retrain=RetrainSettings(keep=20))) as spam_filter:
        spam_filter.train(*lessons[0], correction=True)
        spam_filter.train_many(lessons[1:])
        assert spam_filter.retrain().dropped == 60
        assert [entry.id for entry in entries(spam_filter)] == [1, 62, *range(63, 101)]
        assert spam_filter.retrain().dropped == 0
        assert_counts_match_ledger(spam_filter)


def test_retraining_takes_in_folders_once_and_overrules_no_correction(db, tmp_path):
    lessons = list(stream(60))
    for number, (raw, label) in enumerate(lessons):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{number:02}.eml").write_bytes(raw)
    folders = RetrainSettings(None, 20, (str(tmp_path / "spam"),), (str(tmp_path / "ham"),))
    with SpamFilter(db, settings=Settings(retrain=folders)) as spam_filter:
        assert spam_filter.retrain()[:4] == (20, 20, 60, 20)
        spam_filter.train(lessons[58][0], "ham")
        assert spam_filter.retrain()[:4] == (19, 20, 0, 1)
        assert spam_filter.retrain()[:4] == (19, 20, 0, 0)


def test_what_a_correction_writes_does_not_depend_on_the_model(trained_db, tmp_path, sample):
    written = []
    for model in MODELS:
        with SpamFilter(shutil.copy(trained_db, tmp_path / model), model) as spam_filter:
            for raw, label in stream(60):
                spam_filter.train(raw, "ham" if b"n1" in raw else label)
            for raw, label in stream(60):
                spam_filter.train(raw, "ham" if b"n1" in raw else label, correction=True)
            written.append(stored_counts(spam_filter))
    assert written[0] == written[1] == written[2]


def test_forgetting_an_unknown_message_rewrites_nothing(trained_db, sample):
    with SpamFilter(trained_db) as spam_filter:
        assert spam_filter.forget(sample[0][0])
    before = trained_db.read_bytes()
    with SpamFilter(trained_db) as spam_filter:
        assert not spam_filter.forget(sample[0][0])
    assert trained_db.read_bytes() == before


def test_an_erasure_that_was_held_up_is_finished_by_the_next_forget(tmp_path):
    path, secret = tmp_path / "store.db", mail("secretword")
    with SpamFilter(path, settings=Settings(lock_timeout=0.1)) as spam_filter:
        spam_filter.train(secret, "ham")
        with spam_filter._store.reading() as held:
            held.reader.state("")
            with pytest.raises(StoreLockedError, match="not yet erased"):
                spam_filter.forget(secret)
        assert not spam_filter.forget(secret)
        assert not any(b"secretword" in file.read_bytes() for file in tmp_path.iterdir())


def test_bulk_training_with_repeats_gives_the_model_of_a_retraining(db):
    given = list(stream(500))
    repeats = [(b"Received: by another.example\n" + raw, label) for raw, label in given[100:130]]
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(given[:10])
        tally = spam_filter.train_many(given[:200] + repeats + given[200:])
        assert (tally.new, tally.known) == (490, 40)
        assert_counts_match_ledger(spam_filter)
        trained = stored_counts(spam_filter)
        spam_filter.retrain()
        assert stored_counts(spam_filter) == trained


def test_a_small_batch_takes_a_step_that_settles_older_lessons(db):
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(stream(400))
        before, epoch = entries(spam_filter), state(spam_filter).epoch
        spam_filter.train_many(stream(32, seed=1))
        assert state(spam_filter).epoch == epoch  # which a rebuild would change
        assert entries(spam_filter)[:400] != before
        assert spam_filter.status()[1:4] == (216, 216, 0)
        assert_counts_match_ledger(spam_filter)
