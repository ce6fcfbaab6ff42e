"""The daemon's part in the record of verdicts."""

import os
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from spamfilter import SpamFilter
from spamfilter.results import VerdictQuery
from tests.servers.daemon import SPAMFILTER, daemon, started
from tests.servers.sandbox import wait_for
from tests.support import run

ANN, BOB = "ann@example.test", "bob@example.test"
RAW = (
    b"Authentication-Results: mx; dmarc=pass header.from=acme.example\n"
    b"From: Acme <billing@acme.example>\nSubject: =?utf-8?q?Invoice_=E2=84=96?= %d\n"
    b"Message-ID: <%d@acme.example>\n\nThe body holds a xylophone.\n"
)


def invoice(number=1):
    return RAW % (number, number)


def recorded(db):
    """Oldest first."""
    with SpamFilter(db) as spam_filter:
        return spam_filter.verdicts.find(VerdictQuery())[::-1]


def test_each_protocol_records_what_was_decided_and_no_body(folder, trained_db):
    began, options = int(time.time()), {"http": f"unix:{folder}/http.sock", "personal_models": True}
    with daemon(folder, trained_db, top={"authserv_id": "mx"}, **options) as server:
        headers = server.milter(invoice(1), to=["Ann+x@example.test"])
        server.points(b"Received: by mx id Q2;\n" + invoice(2), "User: Bob@Example.test")
        server.http("/checkv2", invoice(3), "Queue-Id: Q3")
        server.milter(invoice(4), login=ANN)
        server.points(invoice(5), "User: \a")
        assert run("--config", folder / "config.toml", "doctor")[1].count("it scores") == 3
        wait_for(lambda: len(recorded(trained_db)) == 3)
    rows = recorded(trained_db)
    assert [(row.user, row.queue_id, row.subject, row.message_id) for row in rows] == [
        (ANN, "4ABC123", "Invoice № 1", "1@acme.example"),
        (BOB, "Q2", "Invoice № 2", "2@acme.example"),
        ("", "Q3", "Invoice № 3", "3@acme.example"),
    ]
    first = rows[0]
    assert (first.sender, first.standing) == ("billing@acme.example", "verified")
    assert first.verdict == headers["X-Spam-Verdict"]
    assert headers["X-Spam-Reasons"].split(",")[0].replace("=", " ") in first.reasons
    assert began <= first.judged_at <= time.time()
    assert not any(b"xylophone" in file.read_bytes() for file in trained_db.parent.glob("*.db*"))


def test_mail_for_several_users_is_recorded_for_each_and_goes_with_each(folder, trained_db):
    with daemon(folder, trained_db) as server:
        server.milter(invoice(), to=[ANN, BOB, "ann+x@example.test"])
    assert sorted(row.user for row in recorded(trained_db)) == [ANN, BOB]
    with SpamFilter(trained_db, user=ANN) as spam_filter:
        spam_filter.forget_user()
    assert [row.user for row in recorded(trained_db)] == [BOB]


@pytest.mark.parametrize("order", [1, -1])
def test_delivery_adds_a_row_only_if_its_verdict_differs(folder, trained_db, ham, order):
    with SpamFilter(trained_db, user=BOB) as spam_filter:
        spam_filter.train(ham, "spam", correction=True)
    tagged = b"Received: by mx id 4ABC123;\nX-Spam-Verdict: ham\n" + ham
    with daemon(folder, trained_db, personal_models=True) as server:
        steps = [
            lambda: server.milter(ham, to=[ANN, BOB]),
            lambda: [server.points(tagged, f"User: {user}") for user in (ANN, BOB)],
        ][::order]
        steps[0]()
        wait_for(lambda: recorded(trained_db))
        steps[1]()
    rows = sorted((row.user, row.verdict) for row in recorded(trained_db))
    assert rows == [(ANN, "ham"), (BOB, "ham"), (BOB, "spam")]


def test_with_no_time_to_keep_them_only_the_counts_are_written(folder, trained_db):
    with daemon(folder, trained_db, top={"keep_verdicts": "0d"}) as server:
        server.points(invoice())
    assert recorded(trained_db) == []
    with SpamFilter(trained_db) as spam_filter:
        assert sum(spam_filter.status().judged[0][1:]) == 1


def test_mail_waits_for_neither_the_trainer_nor_the_store_and_the_newest_are_kept(
    folder, trained_db
):
    script = "import spamfilter.serve.traffic as t; t.MAX_VERDICTS, t.FLUSH = 20, 0.05\n"
    script += "from spamfilter.cli import run; run()"
    (config := folder / "config.toml").write_text(f'db = "{trained_db}"\nlock_timeout = 0.2\n')
    command = [SPAMFILTER[0], "-c", script, "--config", config, "serve", "--workers", "1"]
    with (
        started([*command, "--spamd", f"unix:{folder}/spamd.sock"], folder / "log") as server,
        closing(sqlite3.connect(trained_db)) as rival,
    ):
        [trainer] = wait_for(lambda: server.pids("trainer"))
        rival.execute("BEGIN IMMEDIATE")
        os.kill(trainer, signal.SIGSTOP)
        for number in range(15):
            server.points(invoice(number))
        os.kill(trainer, signal.SIGCONT)
        wait_for(lambda: "must wait" in server.log)
        for number in range(15, 30):
            server.points(invoice(number))
        wait_for(lambda: "verdicts before they were written" in server.log)
        assert (server.log.count(" verdict="), recorded(trained_db)) == (30, [])
        rival.rollback()
    numbers = [int(row.subject.split()[-1]) for row in recorded(trained_db)]
    assert numbers == [*range(30 - len(numbers), 30)]
    assert 20 <= len(numbers) < 30
    with SpamFilter(trained_db) as spam_filter:
        assert sum(spam_filter.status().judged[0][1:]) == 30
