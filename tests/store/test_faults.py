"""Whatever is wrong with a store or its surroundings, the error names the cause."""

import os
import shutil
import subprocess
import threading
from contextlib import contextmanager

import pytest

from spamfilter import Settings, SpamFilter, StoreError
from spamfilter.errors import StoreCorruptError
from spamfilter.settings import MODELS
from tests.learning.test_lessons import stream
from tests.support import TABLES, mail, run
from tests.upkeep.helpers import call, execute

DAMAGE = {
    f"{table.name}.{column.name}": column
    for table in TABLES
    for column in table.columns
    if not table.name.startswith(
        ("watched", "retired", "announced", "mailbox", "judged", "senders")
    )
    and column.name != "owner"
}


@pytest.fixture(scope="module")
def journalled(trained_template, tmp_path_factory, unseen):
    path = shutil.copy(trained_template, tmp_path_factory.mktemp("journalled") / "store.db")
    with SpamFilter(path) as spam_filter:
        spam_filter.train(unseen["ham-en"], "spam")
    return path


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_column_never_gives_a_traceback(journalled, tmp_path, sample, name):
    column, raw = DAMAGE[name], sample[0][0]
    for number, value in enumerate(("'eggs'", "x'00ff'", "-7", "1e300", f"x'{'ff' * 32}'")):
        db = shutil.copy(journalled, tmp_path / f"{number}.db")  # an upgrade may hold the last
        execute(db, f'UPDATE OR IGNORE {column.table.name} SET "{column.name}" = {value}')
        commands = [("--model", model, "explain", "-") for model in MODELS]
        for words in (*commands, ("history",), ("status",), ("doctor",), ("forget", "-")):
            code, output, errors = call(db, *words, input=raw)
            assert code in (0, 3)
            assert " nan " not in output
            assert len(errors.splitlines()) <= 1


def test_another_applications_file_is_not_called_corrupt(tmp_path):
    execute(db := tmp_path / "other.db", "CREATE TABLE alembic_version (version_num)")
    execute(db, "INSERT INTO alembic_version VALUES ('0001')")
    with SpamFilter(db) as spam_filter, pytest.raises(StoreError) as raised:
        spam_filter.train(mail(), "ham")
    assert not isinstance(raised.value, StoreCorruptError)
    assert raised.value.cause == f"{db} is not a spamfilter store: it holds other tables"
    assert raised.value.fix == "check the path"


def test_a_huge_lock_timeout_still_waits(db):
    with SpamFilter(db, settings=Settings(lock_timeout=1e14)) as spam_filter:
        learned = []
        waiter = threading.Thread(target=lambda: learned.append(spam_filter.train(mail(), "ham")))
        with spam_filter._store.writing():
            waiter.start()
            waiter.join(0.5)
            assert waiter.is_alive()
        waiter.join()
    assert learned == [True]


@contextmanager
def tiny_disk(folder):
    folder.mkdir()
    if os.geteuid() or subprocess.call(["mount", "-t", "tmpfs", "-o", "size=8k", "none", folder]):
        pytest.skip("mounting a small disk needs root")
    try:
        yield {**os.environ, "TMPDIR": str(folder)}
    finally:
        subprocess.check_call(["umount", folder])


def test_a_full_temporary_folder_is_named(tmp_path):
    db, raws = tmp_path / "store.db", [(os.urandom(1200).hex(" ", 4), n) for n in range(700)]
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many([*stream(2), *((mail(*each), "ham") for each in raws)])
    assert run("--db", db, "export", tmp_path / "copy")[0] == 0
    with tiny_disk(tmp_path / "scratch") as env:
        for args in (("import", "--replace", tmp_path / "copy"), ("history", "--undo", "1")):
            code, _, errors = run("--db", db, *args, env=env)
            assert code == 3
            assert f"temporary folder {tmp_path}/scratch" in errors
            assert "TMPDIR" in errors
