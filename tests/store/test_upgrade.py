"""Mail is scored all through an upgrade, which needs no step from the user."""

import math
import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from sqlalchemy import MetaData

from spamfilter import Settings, SpamFilter
from spamfilter.store.reader import REVISIONS
from spamfilter.store.store import database_at
from spamfilter.store.transactions import migrating
from spamfilter.system.bundled import bundled
from spamfilter.tokens.fields import TOKENIZER_VERSION
from tests.servers.daemon import daemon
from tests.servers.sandbox import wait_for
from tests.store.test_released import RELEASED_REVISIONS, assert_whole, unpacked
from tests.support import mail, run
from tests.upkeep.helpers import execute, flip_a_bit


@pytest.fixture(params=[each for each in RELEASED_REVISIONS if each != REVISIONS[-1]])
def old(request, db, tmp_path):
    """The store that a release made. PostgreSQL gets its tables, and the same rows."""
    revision = request.param
    released = unpacked(f"{revision}.db", tmp_path)
    if "://" not in db:
        os.rename(released, db)
    else:
        with migrating(database_at(db), 5) as held, closing(sqlite3.connect(released)) as source:
            with Operations.context(MigrationContext.configure(held.connection)):
                for each in REVISIONS[: REVISIONS.index(revision) + 1]:
                    ScriptDirectory(bundled("alembic")).get_revision(each).module.upgrade()
            (tables := MetaData()).reflect(held.connection)
            for table in tables.sorted_tables:
                names = ", ".join(f'"{column.name}"' for column in table.columns)
                rows = source.execute(f"SELECT {names} FROM {table.name}")
                named = [dict(zip(table.columns.keys(), row, strict=True)) for row in rows]
                if named:
                    held.connection.execute(table.insert(), named)
        version = f"SELECT '{revision}'::varchar(32) AS version_num"
        execute(db, f"CREATE TABLE alembic_version AS {version}")
    yield db
    for pid in upgraders(db):
        os.kill(pid, signal.SIGKILL)


def upgraders(db):
    """The background processes that were started for this store."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"SPAMFILTER_UPGRADE={db}\0".encode() in (process / "environ").read_bytes():
                found.append(int(process.name))
    return found


def is_upgraded(db):
    return execute(db, "SELECT DISTINCT tokenizer FROM models") == [(TOKENIZER_VERSION,)]


def is_held(db, name):
    with database_at(db).lock(name) as is_free:
        return not is_free


def verdict(db, raw):
    code, output, errors = run("--db", db, "filter", stdin=raw)
    assert (code, errors) == (0, "")
    return output.partition("X-Spam-Verdict: ")[2].split()[0]


def test_filter_alone_upgrades_and_survives_a_kill(old, sample, unseen):
    with migrating(database_at(old), 5):  # no writer can finish meanwhile
        assert verdict(old, unseen["spam-en"]) == "spam"
        wait_for(lambda: is_held(old, "upgrade"))
        [first] = upgraders(old)
        assert verdict(old, unseen["ham-en"]) == "ham"
        assert upgraders(old) == [first]
        os.kill(first, signal.SIGKILL)
        wait_for(lambda: not is_held(old, "background"))
    assert not is_upgraded(old)
    assert verdict(old, unseen["spam-ja"]) == "spam"
    wait_for(lambda: is_upgraded(old) and not upgraders(old), 60)
    assert_whole(old, sample, unseen)


def test_the_daemon_scores_from_the_old_counts_until_the_new_are_there(old, tmp_path, unseen):
    spam, ham = unseen["spam-en"], unseen["ham-en"]
    with ExitStack() as stack:
        with migrating(database_at(old), 5):
            server = stack.enter_context(daemon(tmp_path, old, workers=2, personal_models=True))
            wait_for(lambda: is_held(old, "upgrade") and len(upgraders(old)) == 1)
            assert server.points(spam) >= 5 > 0 > server.points(spam, "User: alice")

        def is_done():
            assert server.milter(spam)["X-Spam-Verdict"] == "spam"
            assert server.milter(ham)["X-Spam-Verdict"] == "ham"
            return is_upgraded(old)

        wait_for(is_done, 60)
        with SpamFilter(old) as fresh:
            wait_for(lambda: server.points(spam) == fresh.judgement(spam).points)
    assert "error=" not in server.log


def test_old_counts_keep_their_margin_while_ham_is_scarce(old, unseen):
    with database_at(old).lock("background"), SpamFilter(old, max_age=0) as spam_filter:
        before = spam_filter.classify(unseen["spam-en"]).log_odds
        execute(old, "UPDATE models SET spam = 619, revision = revision + 1")
        after = spam_filter.classify(unseen["spam-en"]).log_odds
    assert before - after == pytest.approx(1.5 * math.log(620 / 31))


def test_lessons_wait_for_the_upgrade_and_none_is_lost(old, sample):
    with SpamFilter(old) as spam_filter, ThreadPoolExecutor(4) as threads:
        forgotten = threads.submit(spam_filter.forget, sample[0][0])
        assert all(threads.map(lambda n: spam_filter.train(mail(n), "ham"), range(3)))
        assert forgotten.result()
        assert spam_filter.status()[1:4] == (29, 33, 0)
    assert run("--db", old, "doctor")[0] == 0


def test_an_upgrade_that_fails_is_not_begun_again_for_each_message(old, unseen):
    execute(old, "DROP TABLE words")
    assert verdict(old, unseen["spam-en"]) == "spam"
    wait_for(lambda: is_held(old, "background"))
    resting = upgraders(old)
    for _ in range(3):
        assert verdict(old, unseen["spam-en"]) == "spam"
    assert upgraders(old) == resting
    assert "words" in run("--db", old, "train", "--ham", "-", stdin=mail())[2]


def test_a_damaged_reading_does_not_block_the_upgrade(old, unseen):
    [(block,)] = execute(old, "SELECT id FROM readings WHERE owner = 'alice'")
    flip_a_bit(old, block, "alice", byte=0)
    assert verdict(old, unseen["spam-en"]) == "spam"
    wait_for(lambda: is_upgraded(old) and not upgraders(old), 60)
    with SpamFilter(old) as spam_filter:
        assert spam_filter.train(mail(), "ham")
        assert spam_filter.status()[1:4] == (30, 31, 0)
        assert spam_filter.for_user("alice").status()[1:4] == (0, 0, 1)
    code, output, _ = run("--db", old, "doctor")
    assert (code, "unreadable in alice's model" in output) == (3, True)
    assert run("--db", old, "doctor", "--repair")[0] == 0


def test_the_rest_of_a_model_is_kept_around_a_damaged_reading(tmp_path, unseen):
    flip_a_bit(old := unpacked("0001.db", tmp_path), block=7, byte=0)
    with SpamFilter(old) as spam_filter:
        assert spam_filter.train(mail(), "ham")
        assert sum(spam_filter.status()[1:3]) == 60
        assert spam_filter.classify(unseen["spam-en"]).verdict == "spam"
    assert "1 lesson, id 7 (" in run("--db", old, "doctor")[1]


def test_the_starter_lies_under_old_counts(old):
    pitch = "URGENT: you won! Click here for your free prize"
    with database_at(old).lock("background"):
        under, bare = (SpamFilter(old, settings=Settings(starter=on)) for on in (True, False))
        assert under.classify(pitch).log_odds > bare.classify(pitch).log_odds + 1
