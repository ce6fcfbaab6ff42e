"""How an administrator sees that the daemon works: GTUBE, `doctor`, /metrics and the counts."""

import os
import signal
import socket
import subprocess
import time
from datetime import date
from pathlib import Path

import pytest

from spamfilter import SpamFilter
from spamfilter.senders.rules import GTUBE
from spamfilter.serve.probe import probe
from spamfilter.settings.serve import ServeSettings
from tests.servers.clients import tell_request
from tests.servers.daemon import SPAMFILTER, daemon
from tests.servers.sandbox import wait_for
from tests.support import mail, run

PROTOCOLS = ("milter", "spamd", "http")


def full_daemon(folder, db, **serve):
    return daemon(folder, db, http=f"unix:{folder}/http.sock", **serve)


def addresses(folder):
    return ServeSettings(**{name: f"unix:{folder}/{name}.sock" for name in PROTOCOLS})


def judged(db, user=None):
    with SpamFilter(db, user=user) as spam_filter:
        return spam_filter.status().judged


def faults(settings, db, timeout=20):
    return [each.text for each in probe(settings, str(db), timeout) if each.level == "fault"]


def test_gtube_is_spam_everywhere_before_any_store_exists(folder):
    raw, db = mail(GTUBE), folder / "none.db"
    with full_daemon(folder, db) as server:
        headers = server.milter(raw)
        assert (headers["X-Spam-Flag"], headers["X-Spam-Reasons"][:5]) == ("YES", "gtube")
        assert server.points(raw, "User: ann") >= 5
        assert server.http("/checkv2", raw)[1]["action"] == "add header"
        assert server.milter(mail()) == {"X-Spam-Error": "store-missing"}
    tagged = subprocess.check_output([*SPAMFILTER, "--db", db, "filter"], input=raw)
    assert tagged.startswith(b"X-Spam-Flag: YES\n")
    assert not db.exists()


def test_http_is_off_by_default_and_alone_if_only_it_is_named(network, folder, trained_db):
    with daemon(folder, trained_db, milter=None, spamd=None) as server:
        assert "http listening" not in server.log
    with daemon(folder, trained_db, "--http", "7832", milter=None, spamd=None) as server:
        assert server.log.count("listening on") == 1
        assert server.http("/ping") == (200, b"pong\r\n")


def test_metrics_are_summed_over_protocols_and_workers(folder, trained_db, spam, ham):
    with full_daemon(folder, trained_db, workers=2, max_connections=50) as server:
        wait_for(lambda: server.log.count("worker ready") == 2)
        for resting in server.pids("worker"):
            os.kill(resting, signal.SIGSTOP)
            wait_for(lambda pid=resting: "stopped" in Path(f"/proc/{pid}/status").read_text())
            server.milter(spam)
            server.points(spam)
            server.http("/checkv2", ham)
            os.kill(resting, signal.SIGCONT)
        server.milter(ham, login="ann")
        server.spamd(tell_request(ham, "ham"))
        server.http("/learnspam", spam)
        server.spamd(tell_request(ham, "ham", "User: \a"))
        server.http("/elsewhere")
        wait_for(lambda: server.metrics()["dropped_connections_total"])
        os.kill(server.pids("worker")[0], signal.SIGKILL)
        wait_for(lambda: server.log.count("worker ready") == 3)
        found = wait_for(lambda: "model_age_seconds" in (now := server.metrics()) and now)
    assert {name: value for name, value in found.items() if value and "_total" in name} == {
        'messages_total{verdict="spam"}': 4,
        'messages_total{verdict="ham"}': 2,
        'errors_total{code="bad-settings"}': 1,
        'lessons_total{label="spam"}': 1,
        'lessons_total{label="ham"}': 1,
        "outgoing_messages_total": 1,
        "dropped_connections_total": 1,
    }
    assert (
        found["scan_duration_seconds_count"]
        == found['scan_duration_seconds_bucket{le="+Inf"}']
        == 6
    )
    assert found["scan_duration_seconds_sum"] > 0
    assert 0 <= found["model_age_seconds"] < 3600


def test_verdicts_are_counted_by_day_while_it_runs_and_at_its_exit(folder, db, sample, spam, ham):
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(sample)
    today = str(date.today())
    with full_daemon(folder, db, personal_models=True) as server:
        server.points(spam)
        wait_for(lambda: judged(db) == ((today, 1, 0, 0, 0),))
        server.milter(spam, to=["ann@example.test"])
        server.http("/checkv2", ham)
        server.points(ham, "User: \a")
        server.milter(spam, login="ann")
    assert judged(db) == ((today, 2, 1, 0, 1),)
    assert judged(db, "ann@example.test") == ((today, 1, 0, 0, 0),)


def test_doctor_tries_each_address_and_its_probe_is_not_counted(folder, trained_db):
    def doctor():
        code, output, _ = run("--config", folder / "config.toml", "doctor")
        return code, [line.split()[0] for line in output.splitlines() if " daemon  " in line]

    with full_daemon(folder, trained_db, reject_score=5.0) as server:
        assert doctor() == (0, ["ok"] * 3)
        assert not any(value for name, value in server.metrics().items() if "_total" in name)
        assert server.log.count(" id=spamfilter-doctor verdict=") == 3
        (folder / "milter.sock").unlink()
        assert doctor() == (3, ["fault", "ok", "ok"])
    assert doctor() == (3, ["fault"] * 3)
    assert judged(trained_db) == ()


def test_doctor_fails_a_daemon_that_answers_but_does_not_score(folder, trained_db):
    db = folder / "broken.db"
    db.write_bytes(b"not a database" * 100)
    with full_daemon(folder, db) as server:
        assert ["with store-corrupt" in text for text in faults(addresses(folder), db)] == [
            True
        ] * 3
        other = faults(addresses(folder), trained_db)
        assert ["another store" in text for text in other] == [True] * 3
        assert db.name.encode() not in server.spamd(b"STORE SPAMC/1.5\r\n\r\n")
        mixed = ServeSettings(milter=server.address("http"), http=server.address("spamd"))
        assert ["another program" in text for text in faults(mixed, db)] == [True] * 2


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_doctor_fails_a_daemon_that_hangs(folder, trained_db, protocol):
    with socket.create_server(str(folder / "silent.sock"), family=socket.AF_UNIX):
        silent = ServeSettings(**{protocol: f"unix:{folder}/silent.sock"})
        [text] = faults(silent, trained_db, timeout=0.1)
    assert text.startswith(f"no daemon answers ({protocol}, ")


def test_doctor_fails_a_spool_that_nobody_empties(folder, trained_db, ham):
    spool = folder / "spool"
    settings = ServeSettings(lesson_spool=str(spool))
    assert "cannot list" in faults(settings, trained_db)[0]
    spool.mkdir()
    (spool / "1").write_bytes(b"spam ann\n" + ham)
    assert faults(settings, trained_db) == []
    os.utime(spool / "1", (0, time.time() - 3600))
    assert "the oldest for 60 minutes" in faults(settings, trained_db)[0]
    with full_daemon(folder, trained_db, lesson_spool=str(spool)) as server:
        wait_for(lambda: not faults(settings, trained_db))
        assert server.metrics()['lessons_total{label="spam"}'] == 1
        assert "spool id=- user=ann tell=spam changed=yes " in server.log


def test_doctor_asks_for_the_daemons_address_only_where_no_watcher_runs(trained_db):
    [note] = probe(ServeSettings(), str(trained_db))
    assert (note.level, note.text) == ("note", "no address is configured")
    assert not list(probe(ServeSettings(), str(trained_db), has_watcher=True))
