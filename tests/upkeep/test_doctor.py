import os
import re
import shlex
import subprocess
import time
from datetime import date, timedelta
from pathlib import Path

import pytest

from spamfilter import Settings, SpamFilter
from spamfilter.learning.lessons import prepare
from spamfilter.learning.roles import Source
from spamfilter.learning.teaching import enrol
from spamfilter.store.reader import REVISIONS
from spamfilter.upkeep import doctor
from tests.servers.daemon import daemon
from tests.support import mail
from tests.upkeep.helpers import call, contents, execute, records


def examine(db, *args):
    """Return the faults and the notes by check, once the exit code has proved to agree."""
    code, output, _ = call(db, "doctor", "--json", *args)
    faults, notes = (
        {found["check"]: found for found in records(output) if found["level"] == level}
        for level in ("fault", "note")
    )
    assert code == (3 if faults else 0)
    assert all(fault["fix"] for fault in faults.values())
    return faults, notes


def only_fault(db, check, *args):
    faults, _ = examine(db, *args)
    assert list(faults) == [check]
    return faults[check]


def follow(db, fix):
    """Run a fix as it is written, and see that it has worked."""
    for step in fix.split(" && "):
        program, *args = shlex.split(step)
        if program == "spamfilter":
            assert call(db, *args)[0] == 0
        else:
            subprocess.run([program, *args], check=True)
    assert not examine(db)[0]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_sound_store_passes_and_is_not_changed(shared_db, sample):
    with SpamFilter(shared_db) as spam_filter:
        spam_filter.forget(sample[3][0])
        spam_filter.train(sample[0][0], "ham")
    before = contents(shared_db)
    code, output, _ = call(shared_db, "doctor")
    assert code == 0
    passed = [line.split()[1] for line in output.splitlines() if line.startswith("ok")]
    assert passed == ["store", "permissions", "schema", "integrity", "counts", "balance"]
    assert f"match all {len(sample) + 27} lessons, in the shared model and 2 personal" in output
    assert contents(shared_db) == before


def test_not_a_byte_of_a_restored_file_changes(trained_db):
    execute(trained_db, "PRAGMA journal_mode = DELETE")
    before = trained_db.read_bytes()
    assert not examine(trained_db)[0]
    assert trained_db.read_bytes() == before


def test_a_missing_store_is_a_fault_and_is_not_created(db, tmp_path):
    assert "nothing has been learned" in only_fault(db, "store")["text"]
    assert not list(tmp_path.iterdir())
    assert not SpamFilter(db).status().size


def test_a_path_that_cannot_be_a_store(tmp_path, trained_db):
    assert "not a file" in only_fault(tmp_path, "store")["text"]
    assert "Not a directory" in only_fault(trained_db / "store.db", "store")["text"]


FIRST_PAGE = "page = (SELECT min(page) FROM weights WHERE owner = '')"


@pytest.mark.parametrize(
    ("damage", "part"),
    [
        (f"DELETE FROM weights WHERE {FIRST_PAGE}", "weights"),
        (f"UPDATE weights SET page = -1 WHERE {FIRST_PAGE}", "weights"),
        (f"UPDATE weights SET data = x'00' WHERE {FIRST_PAGE}", "weights"),
        ("UPDATE lessons SET weight = weight + 1 WHERE id = 1", "weights"),
        ("UPDATE words SET ham = ham + 1 WHERE word = 'the'", "words"),
        ("DELETE FROM words WHERE word = 'the'", "words"),
        ("UPDATE models SET spam_words = spam_words + 1", "vocabulary"),
        ("UPDATE models SET histogram = x''", "vocabulary"),
        ("UPDATE models SET ham = ham + 1", "totals"),
    ],
)
def test_wrong_counts_are_found_and_mended(trained_db, damage, part):
    execute(trained_db, damage)
    fault = only_fault(trained_db, "counts")
    assert f"the shared model ({part})" in fault["text"]
    follow(trained_db, fault["fix"])


def test_a_users_journal_is_checked_too(shared_db):
    execute(shared_db, "DELETE FROM changes WHERE owner = 'bob'")
    fault = only_fault(shared_db, "counts")
    assert fault["text"].endswith("in bob's model (weights)")
    follow(shared_db, fault["fix"])


@pytest.mark.parametrize(
    ("damage", "check", "lost"),
    [
        ("DELETE FROM readings WHERE id = 1", "integrity", 32),
        ("DELETE FROM lessons WHERE id <= 32", "integrity", 32),
        ("UPDATE lessons SET label = 'eggs' WHERE id = 7", "integrity", 1),
        ("UPDATE readings SET data = substr(data, 1, 20) WHERE id = 1", "lessons", 32),
        ("UPDATE models SET last_id = 5", "integrity", 0),
        ("DELETE FROM models", "integrity", 0),
        ("UPDATE models SET spam = 'eggs'", "integrity", 0),
        ("UPDATE lessons SET weight = -1 WHERE id = 7", "lessons", 1),
    ],
)
def test_a_damaged_ledger_is_repaired(two_blocks, sample, damage, check, lost):
    execute(two_blocks, damage)
    follow(two_blocks, only_fault(two_blocks, check)["fix"])
    status = SpamFilter(two_blocks).status()
    assert status.spam + status.ham == len(sample) - lost


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        ("DROP TABLE words", "table words"),
        ("DROP INDEX lessons_by_identity", "index lessons_by_identity"),
        ("ALTER TABLE models DROP COLUMN histogram", "column models.histogram"),
    ],
)
def test_a_broken_schema_is_mended(db, sample, damage, named):
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(sample[::10])
    execute(db, damage)
    fault = only_fault(db, "schema")
    assert fault["text"] == f"missing: {named}"
    if "column" in named:
        assert call(db, "export", "--skip-damaged", "FILE")[0] == 0
        follow("new.db", "spamfilter import FILE")
    else:
        follow(db, fault["fix"])
        assert SpamFilter(db).status()[1:3] == (3, 3)


@pytest.mark.parametrize("damage", ["header", "page", "tail"])
def test_a_corrupt_file_is_mended_from_a_backup(trained_db, damage):
    call(trained_db, "export", "backup")
    [(root,)] = execute(trained_db, "SELECT rootpage FROM sqlite_master WHERE name = 'words'")
    [(size,)] = execute(trained_db, "PRAGMA page_size")
    with trained_db.open("r+b") as file:
        if damage == "tail":
            file.truncate(trained_db.stat().st_size // 2)
        else:
            file.seek((root - 1) * size if damage == "page" else 0)
            file.write(b"\xff" * 200)
    assert "move the store aside" in only_fault(trained_db, "integrity")["fix"]
    follow(trained_db, f"mv {trained_db} aside && spamfilter import backup")


@pytest.mark.parametrize("mode", [0o644, 0o666, 0o400])
def test_a_wrong_mode_is_found_and_mended(trained_db, mode):
    awkward = trained_db.rename(trained_db.with_name("it's here.db"))
    awkward.chmod(mode)
    follow(awkward, only_fault(awkward, "permissions")["fix"])


@pytest.mark.skipif(os.geteuid(), reason="only root can give a file away")
def test_a_log_that_another_user_left_is_found(trained_db):
    Path(f"{trained_db}-shm").touch(0o600)
    os.chown(f"{trained_db}-shm", 65534, -1)
    assert only_fault(trained_db, "permissions")["fix"] == f"chown root {trained_db}-shm"


def test_missing_privileges_are_found_and_mended(postgres):
    db = postgres.new_database()
    with SpamFilter(db) as spam_filter:
        spam_filter.train(mail(), "ham")
    execute(db, "REVOKE UPDATE ON words FROM CURRENT_USER")
    execute(db, only_fault(db, "permissions")["fix"])
    assert not examine(db)[0]
    execute(db, "ALTER ROLE CURRENT_USER SET default_transaction_read_only = on")
    assert "read-only" in only_fault(db, "permissions")["text"]


def test_other_releases_stores_are_left_as_they_are(trained_db, monkeypatch):
    execute(trained_db, "UPDATE models SET tokenizer = 999")
    assert only_fault(trained_db, "counts")["fix"] == "upgrade spamfilter"
    execute(trained_db, "UPDATE models SET tokenizer = 0")
    faults, notes = examine(trained_db)
    assert not faults
    assert execute(trained_db, "SELECT tokenizer FROM models") == [(0,)]
    follow(trained_db, notes["counts"]["fix"])
    assert "counts" not in examine(trained_db)[1]

    monkeypatch.setattr(doctor, "REVISIONS", (*REVISIONS, "next"))
    assert "older format" in examine(trained_db)[1]["schema"]["text"]
    execute(trained_db, "UPDATE alembic_version SET version_num = '9999'")
    assert only_fault(trained_db, "schema")["fix"] == "upgrade spamfilter"


def test_pending_lessons_and_imbalance_are_only_notes(trained_db):
    with SpamFilter(trained_db) as spam_filter:
        lessons = (prepare(mail(number), "ham") for number in range(700))
        enrol(spam_filter._store, {"": Source("train")}, lessons)
    faults, notes = examine(trained_db)
    assert (faults, set(notes)) == ({}, {"lessons", "checks", "daemon"})
    follow(trained_db, notes["lessons"]["fix"])
    faults, notes = examine(trained_db)
    assert (faults, set(notes)) == ({}, {"balance", "checks", "daemon"})
    assert notes["balance"]["fix"] == "train more spam"


def test_it_sees_one_moment_while_others_write(db, sample):
    with SpamFilter(db) as writer, SpamFilter(db) as examined:
        writer.train_many(sample[::4])
        levels = []
        for number, finding in enumerate(doctor.examine(examined.settings)):
            levels.append(finding.level)
            writer.train(mail(f"meanwhile {number}"), "spam")

        def teach_while_counting(*_):
            writer.train(mail(f"counting {len(levels)}"), "ham")
            writer.retrain()

        levels += [
            finding.level for finding in doctor.examine(examined.settings, 1, teach_while_counting)
        ]
    assert "fault" not in levels


def test_the_daemon_must_read_the_same_store(trained_db, tmp_path, trained_template):
    address = ("--spamd", f"unix:{tmp_path}/spamd.sock")
    assert "no daemon answers" in examine(trained_db, *address)[0]["daemon"]["text"]
    with daemon(tmp_path, trained_db):
        faults, notes = examine(trained_db, *address)
        assert (faults, notes["traffic"]["text"]) == ({}, "no message has been judged yet")
        assert "another store" in only_fault(trained_template, "daemon", *address)["text"]


@pytest.mark.parametrize("keep", ["30d", "0d"])
def test_it_says_when_the_last_message_was_judged(db, keep):
    def traffic():
        return next(line for line in call(db, "doctor")[1].splitlines() if " traffic " in line)

    today, earlier = date.today(), date.today() - timedelta(3)
    with SpamFilter(db, settings=Settings(keep_verdicts=keep)) as spam_filter:
        spam_filter.train(mail(), "ham")
        row = spam_filter.judgement(mail()).recorded("")
        old = row._replace(judged_at=row.judged_at - 3 * 86400)
        spam_filter.verdicts.add("serve", {("", str(earlier), "ham"): 1}, [old])
        assert re.match(f"note .* judged on {earlier}", traffic())
        spam_filter.verdicts.add("serve", {("", str(today), "ham"): 1}, [row])
        assert re.match(f"ok .* judged on {today}", traffic())


def test_it_says_if_recent_mail_has_no_checks(db):
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many((mail(number), "ham") for number in range(5))
        assert "only 0 of the last 5 " in examine(db)[1]["checks"]["text"]
        checked = "Authentication-Results: mx.example.org; dmarc=pass\n"
        spam_filter.train_many((mail(n, headers=checked), "ham") for n in range(5, 50))
    assert "checks" not in examine(db)[1]


def test_it_gives_each_mailboxs_last_check_and_fails_once_that_is_overdue(db):
    def check(checked_at, error="NULL"):
        execute(db, "DELETE FROM mailbox_checks")
        values = f"'', '/mail/ann', {checked_at}, {now}, 60, {error}"
        execute(db, f"INSERT INTO mailbox_checks VALUES ({values})")
        minute = time.strftime("%Y-%m-%d %H:%M", time.localtime(checked_at))
        for command in ("status", "doctor"):
            assert re.search(f"/mail/ann: .*last good check {minute}", call(db, command)[1])

    now = int(time.time())
    with SpamFilter(db) as spam_filter:
        spam_filter.train(mail(), "ham")
    assert "daemon" in examine(db)[1]
    check(now)
    faults, notes = examine(db)
    assert not faults
    assert "daemon" not in notes  # someone with a watcher needs none
    check(now - 3600, "'the login was refused'")
    assert only_fault(db, "mailbox")["text"].endswith(": the login was refused")
    [mailbox] = records(call(db, "status", "--json")[1])[0]["mailboxes"]
    assert (mailbox["checked_at"], mailbox["is_overdue"]) == (now - 3600, True)
