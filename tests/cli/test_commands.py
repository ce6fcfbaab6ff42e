import json
import os
import pty
import re
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest
from click.testing import CliRunner

from spamfilter import SpamFilter
from spamfilter.cli import main
from tests.conftest import SAMPLE
from tests.support import command, mail, run

SPAM, HAM = SAMPLE / "new" / "spam-en.eml", SAMPLE / "new" / "ham-en.eml"


def call(*args, **options):
    """Run a command in this process, which is quicker than `run`."""
    done = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False, **options)
    return done.exit_code, done.stdout, done.stderr


def assert_one_line(outcome, text):
    code, _, errors = outcome
    assert code == 3
    assert len(errors.splitlines()) == 1
    assert text in errors


def test_train_then_classify(tmp_path):
    db = tmp_path / "store.db"
    both = ["--spam", SAMPLE / "spam.mbox", SPAM, "--ham", SAMPLE / "ham.mbox"]
    assert run("--db", db, "train", *both) == (
        0,
        f"{db}: 61 new, 0 moved, 0 already known, 0 unreadable; 31 spam and 30 ham in all\n",
        "",
    )
    again = run("--db", db, "train", "--ham", "-", SAMPLE / "ham.mbox", stdin=SPAM.read_bytes())
    assert "0 new, 1 moved, 30 already known" in again[1]
    code, output, _ = run("--db", db, "classify", "--json", HAM, SAMPLE / "spam.mbox")
    first, second, *rest = map(json.loads, output.splitlines())
    assert (code, len(rest)) == (0, 29)
    assert first == {"source": str(HAM), **SpamFilter(db).classify(HAM.read_bytes())._asdict()}
    assert second["source"] == f"{SAMPLE}/spam.mbox:1"


def test_many_messages_keep_their_order_across_workers(trained_db, tmp_path):
    paths = [tmp_path / f"{number:03}.eml" for number in range(500)]
    for number, path in enumerate(paths):
        path.write_bytes((HAM if number % 3 else SPAM).read_bytes())
    for model in ("adaptive", "bernoulli"):
        lines = run("--db", trained_db, "--model", model, "classify", *paths)[1].splitlines()
        assert [line.split()[::2] for line in lines] == [
            ["ham" if number % 3 else "spam", str(path)] for number, path in enumerate(paths)
        ]


def test_exit_codes(trained_db, tmp_path):
    def code(db, *args):
        return call("--db", db, "classify", *args)[0]

    assert [code(trained_db, "--exit-code", path) for path in (SPAM, HAM, "absent")] == [0, 1, 3]
    assert code(tmp_path / "none.db", "--exit-code", SPAM) == 2
    assert code(trained_db, "--exit-code", "--no-such-option") == 3
    assert code(trained_db, HAM) == 0


def test_an_untrained_filter_says_what_it_lacks(tmp_path):
    db = tmp_path / "store.db"
    assert "19 more spam and 20 more ham" in call("--db", db, "train", "--spam", SPAM)[1]
    code, output, errors = call("--db", db, "classify", SPAM)
    assert (code, output.split()[0]) == (0, "unsure")
    assert "19 more spam and 20 more ham" in errors
    status = json.loads(call("--db", db, "status", "--json")[1])
    assert (status["store"], status["spam"], status["ham"]) == (str(db), 1, 0)
    assert status["missing"] in call("--db", db, "status")[1]


def test_the_default_store_is_in_the_data_folder(tmp_path):
    call("train", "--spam", SPAM, env={"XDG_DATA_HOME": str(tmp_path)})
    assert (tmp_path / "spamfilter" / "spamfilter.db").exists()


def test_explain_adds_up(trained_db):
    output = call("--db", trained_db, "explain", "--top", "2", SPAM)[1]
    *fields, total = map(float, re.findall(r"^ {0,6}([-+][\d.]+)", output, re.M))
    tokens = map(float, re.findall(r"^ {7,}([-+][\d.]+)", output, re.M))
    assert sum(fields) == pytest.approx(total, abs=0.02)
    whole = json.loads(call("--db", trained_db, "explain", "--json", SPAM)[1])
    assert whole.keys() >= {"source", "verdict", "rule", "sender", "standing", "standing_reason"}
    values = [value for field in whole["fields"] for value in field["tokens"].values()]
    # A prior of zero is not listed.
    prior = sum(field["log_odds"] for field in whole["fields"] if field["name"] == "prior")
    assert sum(tokens) + prior == pytest.approx(total, abs=0.03)
    assert sum(values) + prior == pytest.approx(whole["log_odds"])
    assert "more)" not in call("--db", trained_db, "explain", "--top", "0", SPAM)[1]
    assert_one_line(call("--db", trained_db, "explain", SAMPLE / "ham.mbox"), "several messages")


def test_tokens_needs_no_store(tmp_path):
    (tmp_path / "bad.db").write_text("not a store")
    output = call("--db", tmp_path / "bad.db", "tokens", SPAM)[1]
    assert output.splitlines() == SpamFilter().tokens(SPAM.read_bytes())


def test_forget(trained_db):
    output = call("--db", trained_db, "forget", SAMPLE / "spam.mbox", HAM)[1]
    assert "30 forgotten, 1 not known" in output
    call("--db", trained_db, "--user", "alice", "train", "--ham", HAM)
    assert "1 forgotten" in call("--db", trained_db, "--user", "alice", "forget", "--everything")[1]
    assert_one_line(call("--db", trained_db, "forget", "--everything"), "name the user")
    assert SpamFilter(trained_db).status()[1:3] == (0, 30)


def test_demo_leaves_the_users_store_alone(tmp_path):
    code, output, _ = call("--db", tmp_path / "store.db", "demo")
    assert code == 0
    assert len(re.findall(r"^(spam|ham) +[\d.]+ \1-", output, re.M)) == 7
    assert not list(tmp_path.iterdir())


def test_control_characters_never_reach_the_terminal(trained_db, tmp_path):
    path = tmp_path / os.fsdecode(b"a\x1b[2J\n\xff.eml")
    path.write_bytes(mail("\x1b]0;x\x07 \x9b2J \u202e", subject="=?utf-8?q?=1B[2J=C2=9B?="))
    for args in (
        ["train", "--spam"],
        ["classify"],
        ["classify", "--json"],
        ["explain"],
        ["tokens"],
    ):
        _, output, errors = call("--db", trained_db, *args, path)
        assert output
        assert (output + errors).replace("\n", "").isprintable()
    assert call("classify", f"{path}x")[2].rstrip().isprintable()


@pytest.mark.parametrize("args", [["train", "--spam"], ["classify"], ["explain"], ["forget"]])
def test_bad_input_gets_one_line(tmp_path, args):
    (tmp_path / "empty").mkdir()
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    for name, text in (("absent", "no such"), ("empty", "no mail"), ("photo.png", "not mail")):
        assert_one_line(call("--db", tmp_path / "store.db", *args, tmp_path / name), text)
    assert not (tmp_path / "store.db").exists()


def test_one_unreadable_file_does_not_stop_a_batch(tmp_path):
    outcome = call("--db", tmp_path / "store.db", "train", "--spam", SPAM, "absent", "--ham", HAM)
    assert_one_line(outcome, "absent")
    assert "2 new, 0 moved, 0 already known, 1 unreadable" in outcome[1]


@pytest.mark.parametrize("args", [[], ["--spam"], ["--spam", "--ham", HAM], [HAM]])
def test_train_refuses_mail_without_a_label(tmp_path, args):
    assert call("--db", tmp_path / "store.db", "train", *args)[0] == 3
    assert not list(tmp_path.iterdir())


def test_paths_gather_after_their_option_however_it_is_written(tmp_path):
    args = [f"--spam={SPAM}", SAMPLE / "spam.mbox", "--ham", HAM, "--ham", SAMPLE / "ham.mbox"]
    assert "31 spam and 31 ham" in call("--db", tmp_path / "store.db", "train", *args)[1]
    code, _, errors = call("--db", tmp_path / "store.db", "train", "--sent", "-", "--ham", "-")
    assert (code, "can be read only once" in errors) == (3, True)


def test_train_says_that_a_bare_path_needs_a_label(tmp_path):
    code, _, errors = call("--db", tmp_path / "store.db", "train", "stray.eml", "--ham", HAM)
    assert code == 3
    assert "'stray.eml' has no label: put --spam before it" in errors
    assert not list(tmp_path.iterdir())


def test_the_list_of_commands_cuts_no_summary_short():
    listed = call("--help", terminal_width=78)[1].partition("Commands:")[2]
    assert "train" in listed
    assert "..." not in listed


def other_database(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE accounts (name)")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"not a database, but somebody's notes"),
        lambda path: path.write_bytes(path.read_bytes()[:20_000]),
        other_database,
    ],
)
@pytest.mark.parametrize("args", [["train", "--ham", HAM], ["classify", HAM], ["status"]])
def test_a_corrupt_store_gets_one_line_and_is_left_alone(trained_db, damage, args):
    damage(trained_db)
    before = trained_db.read_bytes()
    assert_one_line(call("--db", trained_db, *args), "corrupt")
    assert trained_db.read_bytes() == before


def test_a_locked_store_gets_one_line(trained_db, tmp_path):
    (tmp_path / "quick.toml").write_text("lock_timeout = 0.1")
    with closing(sqlite3.connect(trained_db, isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        args = ["--db", trained_db, "--config", tmp_path / "quick.toml", "train", "--ham", HAM]
        assert_one_line(call(*args), "locked")


def test_a_read_only_store_gets_one_line_and_no_stray_files(trained_db):
    trained_db.chmod(0o400)
    # Permissions bind root only once it has given up its capabilities.
    plain = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    args = [*plain, *command("--db", trained_db, "train", "--ham", HAM)]
    done = subprocess.run(args, capture_output=True, text=True)
    assert_one_line((done.returncode, "", done.stderr), "read-only")
    assert list(trained_db.parent.iterdir()) == [trained_db]


def test_a_full_disk_gets_one_line_and_loses_nothing(trained_db):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    before = SpamFilter(trained_db).classify(HAM.read_bytes())
    assert_one_line(
        run("--db", trained_db, "train", "--spam", HAM, preexec_fn=fill), "disk is full"
    )
    assert SpamFilter(trained_db).classify(HAM.read_bytes()) == before


def test_a_terminal_gets_progress_bars(tmp_path):
    screen, terminal = pty.openpty()
    args = command("--db", tmp_path / "store.db", "train", "--spam", SAMPLE / "spam.mbox")
    shown = b""
    with subprocess.Popen(args, stderr=terminal, env={**os.environ, "TERM": "xterm"}):
        os.close(terminal)
        with suppress(OSError):  # the terminal closes with the command
            while block := os.read(screen, 4096):
                shown += block
    os.close(screen)
    assert b"learning" in shown


def test_classify_loads_nothing_heavy(trained_db):
    args = [sys.executable, "-X", "importtime", *command("--db", trained_db, "classify", SPAM)[1:]]
    imports = subprocess.run(args, capture_output=True, text=True, check=True).stderr
    assert "numpy" in imports
    assert not re.search(r"sqlalchemy|alembic|scipy|rich|multiprocessing", imports)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("cla", "classify"), ("train --sp", "--spam"), ("--model be", "bernoulli")],
)
def test_shell_completion(typed, offered):
    words = {"COMP_WORDS": f"spamfilter {typed}", "COMP_CWORD": str(len(typed.split()))}
    output = run(env={**os.environ, "_SPAMFILTER_COMPLETE": "bash_complete", **words})[1]
    assert output == f"plain,{offered}\n"


def test_an_option_in_the_wrong_place_is_told_its_place():
    code, _, errors = run("classify", "message.eml", "--db", "store.db")
    assert code == 3
    assert "--db goes before the command's name" in errors


FORK_AFTER_START = """
import contextlib, gc, os
from spamfilter.cli import run

with contextlib.suppress(SystemExit):
    run()
gc.unfreeze()
if os.fork() == 0:
    os._exit(0 if gc.get_freeze_count() else 1)
print("worker's status:", os.wait()[1], "frozen here:", gc.get_freeze_count())
"""


def test_starting_a_worker_freezes_its_objects_and_not_ours():
    # What is frozen is never collected, so `retrain --every` would grow with each round.
    args = [sys.executable, "-c", FORK_AFTER_START, "--version"]
    said = subprocess.run(args, capture_output=True, text=True, check=True).stdout
    assert said.endswith("worker's status: 0 frozen here: 0\n")
