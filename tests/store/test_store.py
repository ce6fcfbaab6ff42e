import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from spamfilter import Settings, SpamFilter
from spamfilter.errors import StoreLockedError, StoreVersionError
from spamfilter.store.reader import REVISIONS
from spamfilter.store.store import database_at
from spamfilter.system.bundled import bundled
from tests.learning.test_lessons import assert_counts_match_ledger, entries, stream
from tests.support import TABLES, command, mail, run
from tests.upkeep.helpers import call

ROOT = Path(__file__).parents[2]


def execute(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


def test_the_migrations_make_the_schema(db):
    alembic = [sys.executable, "-m", "alembic", "upgrade", "head"]
    subprocess.run(alembic, cwd=ROOT, env={**os.environ, "SPAMFILTER_DB": db}, check=True)
    with SpamFilter(db) as spam_filter, spam_filter._store.reading() as transaction:
        options = {"version_table": transaction.reader.version_table()[0]}
        context = MigrationContext.configure(transaction.connection, opts=options)
        assert compare_metadata(context, TABLES[0].metadata) == []
    scripts = ScriptDirectory(bundled("alembic")).walk_revisions()
    assert tuple(script.revision for script in scripts)[::-1] == REVISIONS


def test_a_new_store_is_private_and_its_words_are_readable(tmp_path):
    path = tmp_path / "new" / "odd ?#%.db"
    with SpamFilter(path) as spam_filter:
        spam_filter.train(mail("Größe größe"), "spam")
        assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}
    sql = "SELECT spam, ham, spam_messages, ham_messages FROM words WHERE word = 'größe'"
    assert execute(path, sql) == [(2, 0, 1, 0)]


@pytest.mark.parametrize(
    "sql", ["UPDATE alembic_version SET version_num = '9999'", "UPDATE models SET tokenizer = 9999"]
)
def test_a_store_from_a_newer_release_is_refused_untouched(trained_db, sql):
    execute(trained_db, sql)
    before = trained_db.read_bytes()
    with SpamFilter(trained_db) as spam_filter:
        for attempt in (
            spam_filter.classify,
            spam_filter.forget,
            lambda m: spam_filter.train(m, "ham"),
        ):
            with pytest.raises(StoreVersionError, match="newer release"):
                attempt(mail())
    assert trained_db.read_bytes() == before


def test_scoring_does_not_wait_for_a_writer_and_a_second_writer_is_told(db, sample, unseen):
    with SpamFilter(db) as holder, SpamFilter(db, settings=Settings(lock_timeout=0.1)) as other:
        holder.train_many(sample)
        with holder._store.writing():
            assert other.classify(unseen["spam-en"]).verdict == "spam"
            with pytest.raises(StoreLockedError):
                other.train(mail(), "ham")
        assert other.train(mail(), "ham")


def test_a_running_filter_follows_a_store_that_is_replaced(trained_db, tmp_path, unseen):
    path = tmp_path / "live.db"
    with SpamFilter(path, max_age=0) as spam_filter:
        assert spam_filter.classify(unseen["spam-en"]).verdict == "unsure"
        shutil.copy(trained_db, path)
        assert spam_filter.classify(unseen["spam-en"]).verdict == "spam"


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("postgres://filter:p%40ss@db/mail", "postgresql://filter:***@db/mail"),
        (
            "postgresql+psycopg://db/mail?port=5&password=x&y",
            "postgresql://db/mail?port=5&password=***",
        ),
        ("sqlite:////var/mail.db", "/var/mail.db"),
    ],
)
def test_an_address_is_shown_without_its_password(given, shown):
    assert str(database_at(given)) == shown


def train_and_classify(db, seed):
    with SpamFilter(db) as spam_filter:
        lessons = list(stream(24, seed))
        for raw, label in lessons[:12]:
            assert spam_filter.train(raw, label)
            spam_filter.classify(raw)
        assert spam_filter.train_many(lessons[12:]).new == 12
        spam_filter.train(mail("taught by all"), "spam")


def test_eight_processes_at_once_lose_no_lesson(db):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "psycopg", "spamfilter.learning.teaching"])
    with context.Pool(8) as pool:
        pool.starmap(train_and_classify, [(db, seed) for seed in range(8)], chunksize=1)
    with SpamFilter(db) as spam_filter:
        assert spam_filter.status()[1:4] == (8 * 12 + 1, 8 * 12, 0)
        assert_counts_match_ledger(spam_filter)


def kill_at_random(args, chance, seconds):
    process = subprocess.Popen(args, stdout=subprocess.PIPE)
    time.sleep(chance.uniform(0.3, 1) * seconds)
    process.send_signal(signal.SIGKILL)
    return process.communicate(timeout=30)[0]  # this waits for any orphaned worker too


@pytest.mark.parametrize("job", ["train", "retrain"])
def test_a_kill_at_any_point_loses_and_doubles_nothing(tmp_path, trained_db, job):
    for number, (raw, label) in enumerate(stream(2500)):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{number:04}.eml").write_bytes(raw)
    train = ["train", "--spam", tmp_path / "spam", "--ham", tmp_path / "ham"]
    rehearsal = trained_db if job == "retrain" else tmp_path / "rehearsal.db"
    began = time.monotonic()
    assert run("--db", rehearsal, *train)[0] == 0
    seconds, chance = time.monotonic() - began, random.Random(0)
    with SpamFilter(trained_db) as spam_filter:
        acknowledged = {entry.identity for entry in entries(spam_filter)}
        for _ in range(5):
            args = train if job == "train" else ["retrain"]
            kill_at_random(command("--db", trained_db, *args), chance, seconds * 0.9)
            assert acknowledged <= {entry.identity for entry in entries(spam_filter)}
            assert call(trained_db, "doctor")[0] == 0
        assert run("--db", trained_db, *train)[0] == 0
        assert spam_filter.status()[1:4] == (1280, 1280, 0)
        assert_counts_match_ledger(spam_filter)


ACKNOWLEDGER = """
import sys, time
from spamfilter import SpamFilter
spam_filter = SpamFilter(sys.argv[1])
while True:
    subject = time.time_ns()
    spam_filter.train(b"Subject: %d\\n\\ntext" % subject, ("spam", "ham")[subject // 1000 % 5 == 0])
    print(subject, flush=True)
"""


def test_an_acknowledged_lesson_survives_a_kill(db):
    chance, subjects = random.Random(0), []
    for _ in range(3):
        with subprocess.Popen(
            [sys.executable, "-c", ACKNOWLEDGER, db], stdout=subprocess.PIPE
        ) as child:
            subjects.append(child.stdout.readline().strip())
            time.sleep(chance.uniform(0, 0.2))
            child.kill()
            subjects += child.stdout.read().split()
    with SpamFilter(db) as spam_filter:
        assert_counts_match_ledger(spam_filter)
        assert spam_filter.forget_many(b"Subject: %s\n\ntext" % s for s in subjects) == len(
            subjects
        )
