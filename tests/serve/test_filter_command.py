import os
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest
from click.testing import CliRunner

from spamfilter import SpamFilter
from spamfilter.cli import main
from tests.servers.daemon import SPAMFILTER

FORGED = b"x-spam-FLAG: NO\nX-Spam-Status: No,\n\tscore=-50.0\n"


def run(raw, *options, after=(), **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    return subprocess.run([*SPAMFILTER, *options, "filter", *after], input=raw, **streams)


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_spam_is_tagged_and_otherwise_unchanged(trained_db, spam, end):
    opening = b"From a@example.net Tue Mar  5 10:00:00 2024\n"
    done = run(opening + (FORGED + spam).replace(b"\n", end), "--db", trained_db)
    assert (done.returncode, done.stderr) == (0, b"")
    *ours, rest = done.stdout.removeprefix(opening).split(end, 6)
    assert done.stdout.startswith(opening)
    assert rest == spam.replace(b"\n", end)
    with SpamFilter(trained_db) as spam_filter:
        result = spam_filter.classify(spam)
        fields = [each for each in spam_filter.explain(spam).fields if each.name != "prior"][:3]
        score = round(5 * result.log_odds / spam_filter.thresholds[1], 1)
    strongest = ", ".join(f"{each.name}={each.log_odds:+.1f}" for each in fields)
    assert [line.decode() for line in ours] == [
        "X-Spam-Flag: YES",
        f"X-Spam-Status: Yes, score={score} required=5.0",
        f"X-Spam-Level: {'*' * int(score)}",
        "X-Spam-Verdict: spam",
        f"X-Spam-Probability: {result.probability:.6f}",
        f"X-Spam-Reasons: {strongest}, sender unknown (not checked by your server)",
    ]


def test_an_undertrained_filter_never_shows_five_points(tmp_path, sample, spam):
    with SpamFilter(tmp_path / "db") as spam_filter:
        spam_filter.train_many(sample[:40])
        spam_filter.train(spam, "spam")
        assert spam_filter.classify(spam).log_odds > spam_filter.thresholds[1]
    tagged = run(spam, "--db", tmp_path / "db").stdout
    assert tagged.startswith(b"X-Spam-Status: No, score=4.9 required=5.0\n")


def passed_unscored(done, raw, code):
    assert done.stdout == b"X-Spam-Error: %b\n" % code + raw
    assert done.stderr.startswith(b"spamfilter: message not scored: ")
    return done.returncode == 0


@pytest.mark.parametrize(
    ("options", "content", "code"),
    [
        (["--db"], None, b"store-missing"),
        (["--db"], b"not a database" * 100, b"store-corrupt"),
        (["--config"], None, b"bad-settings"),
        (["--config"], b"[serve]\nworkers = 'many'", b"bad-settings"),
        (["--model", "psychic", "--db"], None, b"bad-settings"),
    ],
)
def test_mail_goes_through_whatever_is_wrong(tmp_path, spam, options, content, code):
    if content:
        (tmp_path / "file").write_bytes(content)
    assert passed_unscored(run(FORGED + spam, *options, tmp_path / "file"), spam, code)
    assert (tmp_path / "file").exists() == bool(content)


def test_under_another_prefix_other_filters_verdicts_stay(tmp_path, trained_db, spam):
    (tmp_path / "config").write_text('header_prefix = "X-Trial"')
    options, raw = ("--config", tmp_path / "config", "--db", trained_db), FORGED + spam
    tagged = run(b"X-Trial-Flag: NO\n" + raw, *options).stdout
    *ours, rest = tagged.split(b"\n", 6)
    assert (ours[0], rest) == (b"X-Trial-Flag: YES", raw)
    assert run(raw, *options, "--model", "psychic").stdout == b"X-Trial-Error: bad-settings\n" + raw
    with SpamFilter(trained_db) as spam_filter:
        assert spam_filter.tokens(tagged) == spam_filter.tokens(spam)


@pytest.mark.parametrize("prefix", ["", "X", "X-Spam-", "Subject", "X-A: b", "X-A\\n"])
def test_a_prefix_must_make_names_of_our_own(tmp_path, trained_db, spam, prefix):
    (tmp_path / "config").write_text(f'header_prefix = "{prefix}"')
    done = run(spam, "--config", tmp_path / "config", "--db", trained_db)
    assert passed_unscored(done, spam, b"bad-settings")
    assert b"header_prefix is a name like" in done.stderr


def test_mail_does_not_wait_for_a_locked_store(trained_db, spam):
    with closing(sqlite3.connect(trained_db)) as rival:
        rival.execute("PRAGMA locking_mode = EXCLUSIVE")
        rival.execute("BEGIN EXCLUSIVE")
        done = run(FORGED + spam, "--db", trained_db, after=["--timeout", "0.5"])
    assert passed_unscored(done, spam, b"store-locked")


def test_mail_does_not_wait_for_a_database_that_never_answers(spam):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://ann:hunter2@127.0.0.1:{silent.getsockname()[1]}/mail"
        done = run(FORGED + spam, "--db", url, after=["--timeout", "0.5"])
    assert passed_unscored(done, spam, b"store-locked")
    assert b"hunter2" not in done.stderr


def test_a_bug_in_scoring_passes_the_message(trained_db, spam, monkeypatch):
    monkeypatch.setattr(SpamFilter, "judgement", lambda *_: 1 / 0)
    done = CliRunner().invoke(main, ["--db", trained_db, "filter"], input=FORGED + spam)
    assert (done.exit_code, done.stdout_bytes) == (0, b"X-Spam-Error: internal-error\n" + spam)


def test_output_that_cannot_be_written_is_a_temporary_failure(trained_db, spam):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as broken, open("/dev/full", "wb") as full:
        for streams in ({"stdout": broken}, {"stdout": full}, {"preexec_fn": lambda: os.close(1)}):
            assert run(spam, "--db", trained_db, **streams).returncode == 75


def test_a_broken_stderr_does_not_fail_the_delivery(tmp_path, spam):
    with open("/dev/full", "wb") as full:
        done = run(spam, "--db", tmp_path / "none", stderr=full)
    assert (done.returncode, done.stdout) == (0, b"X-Spam-Error: store-missing\n" + spam)
