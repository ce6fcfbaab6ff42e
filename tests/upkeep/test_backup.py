import gzip
import io
import json
import os
import shutil
from hashlib import sha256
from pathlib import Path

import pytest

from spamfilter import SpamFilter
from spamfilter.errors import StoreError, StoreLockedError
from spamfilter.learning.lessons import prepare
from spamfilter.learning.roles import Source
from spamfilter.learning.teaching import enrol
from spamfilter.mail.verdict_headers import Judgement
from spamfilter.store import schema, transfer
from spamfilter.store.ledger import Ledger
from spamfilter.upkeep import backup
from spamfilter.watch.policy import MessageState, Side
from tests.support import TABLES, mail, run, scores
from tests.upkeep.helpers import call, contents, execute, records


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def exported(trained_template):
    code, output, _ = call(trained_template, "export", "-")
    assert code == 0
    return output.encode()


def rows(db):
    """An export without its header and its closing record."""
    return records(call(db, "export", "-")[1])[1:-1]


def resealed(export, edit):
    """An export that `edit` has changed, under a closing record that suits it."""
    found = records(export.decode())[:-1]
    edit(found)
    body = "".join(f"{json.dumps(record)}\n" for record in found).encode()
    end = {"type": "end", "records": len(found), "sha256": sha256(body).hexdigest()}
    return body + json.dumps(end).encode()


def test_everything_survives_a_move_to_the_other_database(shared_db, postgres, sample, unseen):
    record = (*MessageState(Side.JUNK, copies=2, filing="né", since=5), None, 1, 2)
    with SpamFilter(shared_db) as spam_filter:
        store = spam_filter._store
        spam_filter.train(sample[0][0], "ham")
        spam_filter.train(mail("a\0b \x9b \u2028 \U0001f600", "\0"), "spam", inferred=True)
        spam_filter.forget(sample[1][0])
        enrol(store, {"": Source("train")}, [prepare(mail("pending"), "ham")])
        spam_filter.allow(["@example.org"])
        spam_filter.verdicts.add(
            "serve", {("bob", "2099-01-01", "ham"): 3}, [Judgement().recorded("bob")]
        )
        with store.writing() as transaction:
            Ledger(transaction, "").set_retired({b"\0\xff" * 8})
            transaction.insert(schema.announced_moves, [("bob", "/mail/bob", b"i" * 16, True, 5)])
            transaction.insert(schema.mailbox_checks, [("bob", "/mail/bob", 5, 6, None, "down")])
        memory = spam_filter.for_user("bob").mailbox_memory("/mail/bob")
        with memory.claim():
            memory.save({"junk": "Junk"}, {("INBOX", "1"): b"m" * 24}, {b"m" * 24: record})
    other = "other.db" if "://" in shared_db else postgres.new_database()
    assert call(shared_db, "export", "copy")[0] == call(other, "import", "copy")[0] == 0

    assert {row["type"] for row in rows(other)} == set(transfer.KINDS)
    assert rows(other) == rows(shared_db)
    raws = [*unseen.values(), mail("alicewordspam bobwordham")]
    for user in (None, "alice", "bob"):
        assert scores(other, raws, user=user) == scores(shared_db, raws, user=user)
    with SpamFilter(other) as spam_filter:
        assert spam_filter.for_user("bob").mailbox_memory("/mail/bob").load() == memory.load()
        assert spam_filter.train(mail("one more"), "spam")
    assert call(other, "doctor")[0] == 0


def test_every_table_is_exported_or_rebuilt():
    left_out = {table.name for table in TABLES} - {t.name for t in transfer.KINDS.values()}
    assert left_out == {
        "readings",
        "words",
        "weights",
        "changes",
        "verdict_texts",
    }


def test_the_manual_names_every_key(exported):
    manual = (Path(__file__).parents[2] / "docs" / "upkeep.md").read_text()
    keys = {column.name for columns in transfer.COLUMNS.values() for column in columns}
    for record in records(exported.decode()):
        keys |= {*record, *record.get("reading", ())}
    assert [key for key in sorted(keys | set(transfer.KINDS)) if f"`{key}`" not in manual] == []


def test_an_export_is_private_readable_and_safe_to_print(trained_db):
    with SpamFilter(trained_db) as spam_filter:
        spam_filter.train(mail(), "spam", teacher="免费 \x1b[2J \x9b \x85 \u2028 end")
    Path("copy").write_text("an older copy")
    Path("copy").chmod(0o644)
    assert call(trained_db, "export", "copy")[0] == 0
    assert os.stat("copy").st_mode & 0o777 == 0o600
    text = Path("copy").read_text()
    assert r'"teacher":"免费 \u001b[2J \u009b \u0085 \u2028 end"' in text
    *lines, end = text.splitlines(keepends=True)
    digest = sha256("".join(lines).encode()).hexdigest()
    assert json.loads(end) == {"type": "end", "records": len(lines), "sha256": digest}


def test_an_export_is_one_moment_of_a_live_store(db, sample):
    with SpamFilter(db) as writer, SpamFilter(db) as exporter:
        writer.train_many(sample[::10])
        before = rows(db)

        class Busy(io.BytesIO):
            def write(self, line):
                if line.startswith(b'{"type":"model"'):
                    writer.train(sample[0][0], "ham")
                return super().write(line)

        backup.export_store(exporter.settings, file := Busy())
    assert records(file.getvalue().decode())[1:-1] == before != rows(db)


def test_a_pipe_between_two_processes(trained_db):
    code, output, errors = run("--db", trained_db, "export", "/dev/stdout")
    assert code == 0
    code, _, errors = run("--db", "new/new.db", "import", "-", stdin=output.encode())
    assert (code, errors) == (0, "")
    assert rows("new/new.db") == rows(trained_db)


def test_a_full_disk_is_one_clear_line(trained_db):
    code, _, errors = run("--db", trained_db, "export", "/dev/full")
    assert (code, errors) == (3, "spamfilter: cannot write /dev/full: no space left on device\n")


@pytest.mark.parametrize(
    "variant",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"\n" + data.replace(b"\n", b" \n\n"),
        lambda data: data.rstrip(),
    ],
)
def test_line_ends_and_blank_lines_make_no_difference(exported, variant):
    assert call("new.db", "import", "-", input=variant(exported))[0] == 0
    assert rows("new.db") == records(exported.decode())[1:-1]


def without_line(data, number):
    lines = data.splitlines(keepends=True)
    del lines[number]
    return b"".join(lines)


def with_lesson(**changes):
    return lambda data: resealed(data, lambda found: found[5].update(changes))


BAD_FILES = {
    "empty": (lambda data: b"", "not a spamfilter export"),
    "mail": (lambda data: mail(), "not a spamfilter export"),
    "gzip": (gzip.compress, "compressed"),
    "newer": (lambda data: data.replace(b'"version":3', b'"version":4'), "upgrade spamfilter"),
    "cut in a line": (lambda data: data[: data.index(b'"id":9,')], "cut short at line 11"),
    "cut at a line": (lambda data: without_line(data, -1), "no closing record"),
    "cut in the end": (lambda data: data[:-3], "cut short"),
    "line lost": (lambda data: without_line(data, 9), "lost or added"),
    "edited": (lambda data: data.replace(b'"spam"', b'"ham"', 1), "digest"),
    "two exports": (lambda data: data + data, "after its closing record"),
    "deep": (lambda data: data.replace(b"\n", b"\n" + b"[" * 10**5, 1), "line 2"),
    "label": (with_lesson(label="eggs"), "line 6: its label"),
    "weight": (with_lesson(weight=2**40), "its weight"),
    "null": (with_lesson(teacher=None), "its teacher"),
    "identity": (with_lesson(identity="xyz"), "its identity"),
    "reading": (with_lesson(reading={"text": 1}), "its reading"),
    "type": (with_lesson(type=["lesson"]), "type is unknown"),
    "key": (with_lesson(colour="red"), "'colour' is not a key"),
    "twice": (with_lesson(id=1), "the same lesson twice"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_changes_nothing_and_creates_nothing(trained_db, exported, kind):
    spoil, cause = BAD_FILES[kind]
    before = trained_db.read_bytes()
    for db in (trained_db, "new/new.db"):
        code, _, errors = call(db, "import", "--replace", "-", input=spoil(exported))
        assert (code, len(errors.splitlines())) == (3, 1)
        assert cause in errors
    assert trained_db.read_bytes() == before
    assert not os.path.exists("new")


def test_a_failure_while_loading_changes_nothing(shared_db, exported, monkeypatch):
    def fail(*_):
        raise StoreError("the disk is full")

    before = contents(shared_db)
    monkeypatch.setattr(backup, "recount", fail)
    assert call(shared_db, "import", "--replace", "-", input=exported)[0] == 3
    assert contents(shared_db) == before


def test_only_replace_overwrites_and_running_processes_follow(shared_db, exported, trained_db):
    before = contents(shared_db)
    code, _, errors = call(shared_db, "import", "-", input=exported)
    assert (code, contents(shared_db)) == (3, before)
    assert "--replace" in errors

    raw = mail("alicewordspam tesswordspam")
    with SpamFilter(shared_db, user="alice") as running, SpamFilter(trained_db) as original:
        running.preload()
        memory = running.mailbox_memory("/mail/alice")
        with memory.claim():
            assert running.classify(raw) != original.classify(raw)
            assert call(shared_db, "import", "--replace", "-", input=exported)[0] == 0
            assert running.classify(raw) == original.classify(raw)
            with pytest.raises(StoreLockedError):
                memory.save({"junk": "Junk"}, {}, {})
        assert rows(shared_db) == rows(trained_db)
        assert not any(b"aliceword" in path.read_bytes() for path in Path().glob("store.db*"))


def test_an_export_from_another_tokenizer_is_learned_afresh(exported, trained_db, unseen):
    def age(found):
        found[1]["tokenizer"] += 1
        found[5]["weight"] += 500

    assert call("new.db", "import", "-", input=resealed(exported, age))[0] == 0
    assert rows("new.db") == rows(trained_db)


def test_a_damaged_store_does_not_replace_a_good_backup(two_blocks, exported):
    Path("copy").write_bytes(exported)
    execute(two_blocks, "DELETE FROM readings WHERE id = 33")
    code, _, errors = call(two_blocks, "export", "copy")
    assert (code, Path("copy").read_bytes()) == (3, exported)
    assert "lesson 33 is damaged" in errors
    assert not list(Path().glob("*.partial"))
    assert "lesson 33" in call(two_blocks, "export", "--skip-damaged", "copy")[2]


@pytest.mark.parametrize("command", ["export", "report"])
def test_no_store_is_ever_overwritten(trained_db, command):
    os.symlink(trained_db, "soft")
    os.link(trained_db, "hard")
    shutil.copy(trained_db, "other.db")
    before = trained_db.read_bytes()
    for name in (trained_db.name, f"{trained_db}-wal", "soft", "hard", "other.db"):
        code, _, errors = call(trained_db, command, name)
        assert code == 3
        assert "is a store" in errors
    for name in (".", "nowhere/", "nowhere/file"):
        assert f"cannot write {name}:" in call(trained_db, command, name)[2]
    assert trained_db.read_bytes() == Path("other.db").read_bytes() == before


@pytest.mark.parametrize("args", [("export", "-"), ("import", "--replace", "-")])
def test_a_user_is_not_mistaken_for_the_whole_store(trained_db, exported, args):
    code, output, errors = call(trained_db, "--user", "alice", *args, input=exported)
    assert (code, output) == (3, "")
    assert "leave out --user" in errors
