import asyncio
import errno
import grp
import os
import re
import resource
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import aiospamc
import pytest

from spamfilter import SpamFilter
from spamfilter.errors import SettingsError
from spamfilter.settings.serve import parse_address, spell_address
from tests.servers import clients
from tests.servers.clients import spamd_request, tell_request
from tests.servers.daemon import SPAMFILTER, daemon, started
from tests.servers.daemon import Daemon as RunningDaemon
from tests.servers.sandbox import full_pipe, program, wait_for

PING = b"PING SPAMC/1.5\r\n\r\n"


@pytest.fixture
def server(folder, trained_db):
    with daemon(folder, trained_db) as running:
        yield running


def hung_up(client):
    return client.recv(1) == b""


def is_gone(pid):
    try:
        with open(f"/proc/{pid}/status") as status:
            return "zombie" in status.read()
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.server
def test_spamc(server, folder, trained_db, spam, ham):
    def spamc(raw, *options):
        command = [program("spamc"), "-x", "-s", "20000000", "-U", folder / "spamd.sock", *options]
        done = subprocess.run(command, input=raw, capture_output=True)
        return done.returncode, done.stdout

    piped = subprocess.check_output([*SPAMFILTER, "--db", trained_db, "filter"], input=spam)
    assert spamc(b"X-Spam-Flag: NO\n" + spam) == spamc(spam, "--headers") == (0, piped)
    score = re.search(rb"score=(\S+)", piped)[1]
    assert spamc(spam, "-c") == (1, score + b"/5.0\n")
    assert spamc(ham, "-c")[0] == 0
    assert spamc(spam, "-y") == (0, b"SPAMFILTER_SPAM")
    assert spamc(ham, "-r") == (0, b"")
    assert spamc(b"", "-K") == (0, b"SPAMD/1.5 0\n")
    report = spamc(spam, "-R")[1]
    assert re.fullmatch(rb"\S+\nverdict=spam probability=\S+\n( +[-+][\d.]+ [a-z -]+\n)+", report)

    large = spam + b"filler line\n" * 400_000
    assert spamc(large)[1].split(b"\n", 6)[6] == large

    assert spamc(ham, "-L", "spam") == (0, b"Message successfully un/learned\n")
    assert spamc(ham, "-L", "spam") == (0, b"Message was already un/learned\n")
    assert spamc(ham, "-L", "forget") == (0, b"Message successfully un/learned\n")


def test_aiospamc_with_compression_over_tcp(folder, trained_db, spam):
    with daemon(folder, trained_db, "--spamd", "0", "--tell-over-tcp") as server:
        host, port = parse_address(server.address("spamd"))
        assert host == "127.0.0.1"
        where = {"host": host, "port": port}

        def ask(verb, *arguments):
            return asyncio.run(verb(spam, *arguments, compress=True, **where))

        assert asyncio.run(aiospamc.ping(**where)).message == "PONG"
        for verb in ("check", "symbols", "report", "report_if_spam", "headers"):
            assert ask(getattr(aiospamc, verb)).headers.spam.value is True
        assert ask(aiospamc.process).body.endswith(spam)
        assert ask(aiospamc.tell, "spam", None, "local").headers.did_set.local


def test_tell_over_tcp_is_refused_by_default(folder, trained_db, ham):
    with daemon(folder, trained_db, spamd="127.0.0.1:0") as server:
        large = ham + b"filler\n" * 500_000  # the refusal must survive the unread rest
        assert server.spamd(tell_request(large, "spam")).startswith(b"SPAMD/1.0 77 ")
    with SpamFilter(trained_db) as spam_filter:
        assert spam_filter.status().spam == 30


def test_the_default_addresses_are_loopback(network, folder, trained_db, spam):
    with daemon(folder, trained_db, milter=None, spamd=None) as server:
        assert server.address("milter") == "127.0.0.1:7831"
        assert server.address("spamd") == "127.0.0.1:7830"
        assert server.milter(spam)["X-Spam-Flag"] == "YES"


def test_the_log_has_one_line_a_message_and_no_text(server, spam):
    before = server.log
    server.milter(spam)
    server.points(spam)
    lines = server.log.removeprefix(before).splitlines()
    shape = r"\d{4}-\S+ %s verdict=spam score=[\d.]+ bytes=\d+ ms=[\d.]+"
    assert len(lines) == 2
    assert re.fullmatch(shape % "milter id=4ABC123", lines[0])
    assert re.fullmatch(shape % r"spamd id=\S+", lines[1])


def test_lessons_from_any_process_take_effect(server, trained_db, ham):
    before = server.points(ham)
    with SpamFilter(trained_db) as spam_filter:
        spam_filter.train(ham, "spam", correction=True)
        wait_for(lambda: server.points(ham) > 0 > before)
        spam_filter.forget(ham)
    wait_for(lambda: server.points(ham) == before)


def test_scoring_goes_on_while_a_lesson_waits_and_tell_waits_until_it_is_durable(
    server, trained_db, spam, ham
):
    with closing(sqlite3.connect(trained_db)) as rival, ThreadPoolExecutor() as pool:
        rival.execute("BEGIN IMMEDIATE")
        told = pool.submit(server.spamd, tell_request(ham, "spam"))
        assert all(server.points(spam) >= 5 for _ in range(200))
        assert not told.done()
        rival.rollback()
        assert b"DidSet: local" in told.result()
    os.kill(server.pids("trainer")[0], signal.SIGKILL)
    with SpamFilter(trained_db) as spam_filter:
        assert spam_filter.status().spam == 31


def test_a_store_that_appears_later_is_picked_up(folder, trained_db, spam):
    with daemon(folder, folder / "later.db") as server:
        assert server.milter(spam) == {"X-Spam-Error": "store-missing"}
        (folder / "junk").write_bytes(b"not a database" * 100)
        os.rename(folder / "junk", folder / "later.db")
        wait_for(lambda: server.milter(spam) == {"X-Spam-Error": "store-corrupt"})
        assert server.spamd(tell_request(spam, "spam")) == b"SPAMD/1.0 75 store-corrupt\r\n"
        assert str(folder).encode() not in server.spamd(spamd_request("REPORT", spam))
        (folder / "good").write_bytes(trained_db.read_bytes())
        os.rename(folder / "good", folder / "later.db")
        wait_for(lambda: server.milter(spam).get("X-Spam-Flag") == "YES")


def test_a_message_that_cannot_be_spooled_is_accepted(server, spam):
    full_disk = (100_000, 100_000)
    resource.prlimit(server.pids("worker")[0], resource.RLIMIT_FSIZE, full_disk)
    large = spam + b"filler line\n" * 200_000
    assert server.milter(large) == {"X-Spam-Error": "internal-error"}
    assert server.spamd(spamd_request("PROCESS", large)).startswith(b"SPAMD/1.0 74 ")
    assert "milter id=4ABC123 error=internal-error" in server.log
    assert server.points(spam) >= 5


def test_a_textbook_model_is_served(folder, trained_db, spam):
    with SpamFilter(trained_db, "multinomial") as spam_filter:
        expected = spam_filter.classify(spam).log_odds * 5 / spam_filter.thresholds[1]
    with daemon(folder, trained_db, top={"model": "multinomial"}) as server:
        assert server.points(spam) == min(round(expected, 1), 99.9)


def test_slow_and_broken_clients_delay_no_other(server, spam):
    with ExitStack() as stack:
        for protocol, data in [
            ("spamd", b""),
            ("spamd", spamd_request("CHECK", spam)[:-10]),
            ("spamd", spamd_request("PROCESS", spam + b"never read\n" * 300_000)),
            ("milter", clients.negotiation()[:-3]),
            ("milter", b"\xff" * 100),
        ]:
            stack.enter_context(server.connect(protocol)).sendall(data)
        assert server.points(spam) >= 5
        assert server.milter(spam)["X-Spam-Flag"] == "YES"
    assert len(server.pids("worker")) == 1


def test_idle_clients_are_dropped(folder, trained_db):
    with (
        daemon(folder, trained_db, spamd_timeout=0.2, milter_timeout=0.2) as server,
        server.connect("spamd") as spamd,
        server.connect("milter") as milter,
    ):
        assert hung_up(spamd)
        assert hung_up(milter)


def test_at_the_connection_limit_the_quietest_client_makes_way(folder, trained_db):
    with daemon(folder, trained_db, max_connections=2) as server, ExitStack() as stack:
        milter = stack.enter_context(server.connect("milter"))
        first, second = (stack.enter_context(server.connect("spamd")) for _ in range(2))
        assert b"PONG" in server.spamd(PING)
        assert hung_up(first)
        second.sendall(PING)
        assert b"PONG" in second.recv(100)
        assert clients.exchange(milter, clients.negotiation())


def test_dead_children_are_replaced(server, spam, ham):
    for name in ("worker", "trainer"):
        os.kill(server.pids(name)[0], signal.SIGKILL)
    wait_for(lambda: server.log.count("died with status -9") == 2)
    assert server.points(spam) >= 5
    assert b"DidSet" in server.spamd(tell_request(ham, "ham"))


def test_sigterm_finishes_the_messages_in_flight(server, folder, spam, ham):
    with (
        server.connect("milter") as milter,
        server.connect("milter") as idle,
        server.connect("spamd") as spamd,
    ):
        flags = clients.agreed_flags(clients.exchange(milter, clients.negotiation()))
        opening, rest = clients.milter_rounds(spam, flags)
        clients.exchange(milter, opening)
        lesson = tell_request(ham, "ham")
        spamd.sendall(lesson[:100])
        server.process.terminate()
        assert hung_up(idle)
        with socket.socket(socket.AF_UNIX) as late:
            wait_for(lambda: "no longer listening" in server.log)
            assert late.connect_ex(str(folder / "spamd.sock")) == errno.ECONNREFUSED
        assert clients.added_headers(clients.exchange(milter, rest))["X-Spam-Flag"] == "YES"
        spamd.sendall(lesson[100:])
        assert b"DidSet" in spamd.recv(100)
    assert server.process.wait(10) == 0
    assert not list(folder.glob("*.sock"))


def test_a_killed_daemon_leaves_no_process_and_its_socket_blocks_no_restart(
    server, folder, trained_db, spam
):
    children = server.pids("worker") + wait_for(lambda: server.pids("trainer"))
    server.process.kill()
    wait_for(lambda: all(map(is_gone, children)))
    assert (folder / "spamd.sock").is_socket()
    with daemon(folder, trained_db) as again:
        assert again.points(spam) >= 5


def test_a_live_socket_or_another_file_is_never_replaced(server, folder, trained_db):
    for name, reason in [("spamd.sock", "another daemon"), ("config.toml", "not a socket")]:
        command = [*SPAMFILTER, "--db", trained_db, "serve", "--spamd", f"unix:{folder / name}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=20)
        assert (done.returncode, reason in done.stderr) == (3, True)
    assert b"PONG" in server.spamd(PING)
    assert (folder / "config.toml").is_file()


def test_a_store_in_memory_is_refused(folder):
    command = [*SPAMFILTER, "--db", ":memory:", "serve", "--spamd", f"unix:{folder}/spamd.sock"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=20)
    assert (done.returncode, "cannot share :memory:" in done.stderr) == (3, True)


def test_socket_mode_group_workers_and_scheduled_retraining(folder, trained_db, spam):
    group = grp.getgrgid(1 if os.getuid() == 0 else os.getgid())
    options = ["--socket-group", group.gr_name, "--retrain-every", "0.5s"]
    with daemon(folder, trained_db, *options, workers=None) as server:
        found = (folder / "spamd.sock").stat()
        assert (stat.S_IMODE(found.st_mode), found.st_gid) == (0o660, group.gr_gid)

        def retrained():
            assert server.points(spam) >= 5
            with SpamFilter(trained_db) as spam_filter:
                return spam_filter.status().last_retraining != first

        with SpamFilter(trained_db) as spam_filter:
            first = spam_filter.status().last_retraining
        wait_for(retrained)
        assert len(server.pids("worker")) == len(os.sched_getaffinity(0))


def patched_daemon(folder, db, patch):
    """The command line of a daemon in which `patch` has run first."""
    script = f"{patch}\nfrom spamfilter.cli import run\nrun()"
    options = ["--workers", "2", "--spamd", f"unix:{folder}/spamd.sock"]
    return [sys.executable, "-c", script, "--db", db, "serve", *options]


def test_a_python_without_epollexclusive_serves(folder, trained_db, spam):
    patch = "import select; vars(select).pop('EPOLLEXCLUSIVE', None)"
    with started(patched_daemon(folder, trained_db, patch), folder / "log") as server:
        assert server.points(spam) >= 5
        assert "died" not in server.log


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("1 / 0", "ZeroDivisionError: division by zero"), ("os._exit(9)", "it died while starting")],
)
def test_a_daemon_whose_workers_cannot_start_exits_with_the_cause(folder, trained_db, fault, cause):
    patch = f"import os, spamfilter.serve.daemon as d; d.Worker = lambda *_: {fault}"
    command = patched_daemon(folder, trained_db, patch)
    done = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert done.returncode == 3
    assert done.stderr.endswith(f"spamfilter: no worker can start: {cause}\n")
    assert not list(folder.glob("*.sock"))


def test_a_log_that_nobody_reads_stops_no_mail(folder, trained_db, spam):
    with full_pipe() as (reader, writer):
        patch = "import spamfilter.system.log as log; log.BACKLOG = 10"
        process = subprocess.Popen(patched_daemon(folder, trained_db, patch), stderr=writer)
        try:
            (folder / "log").write_text(f"spamd listening on unix:{folder}/spamd.sock")
            server = RunningDaemon(process, folder / "log")
            with socket.socket(socket.AF_UNIX) as client:
                wait_for(lambda: client.connect_ex(f"{folder}/spamd.sock") == 0)
            assert all(server.points(spam) >= 5 for _ in range(100))
            assert os.get_blocking(writer.fileno())
        finally:
            writer.close()
            process.terminate()
            log = reader.read().decode()
            process.wait()
    dropped = sum(map(int, re.findall(r"dropped (\d+) lines", log)))
    assert dropped > 50
    assert log.count("verdict=spam") + dropped == 100
    assert log.count("using the store") == 1  # no child repeats what its parent had yet to write
    assert log.endswith(" stopped\n")


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("unix:/run/a.sock", "unix:/run/a.sock"),
        ("/run/a.sock", "unix:/run/a.sock"),
        ("783", "127.0.0.1:783"),
        (":783", "127.0.0.1:783"),
        ("inet:localhost:783", "localhost:783"),
        ("[::1]:783", "[::1]:783"),
    ],
)
def test_addresses(text, meaning):
    assert spell_address(parse_address(text)) == meaning


@pytest.mark.parametrize("text", ["", "unix:", "localhost", "host:70000", "host:-1"])
def test_bad_addresses(text):
    with pytest.raises(SettingsError, match="unix:PATH or HOST:PORT"):
        parse_address(text)


def together(server, requests):
    """The replies to spamd requests that all arrive while the worker is busy."""
    [worker] = server.pids("worker")
    with ExitStack() as stack:
        os.kill(worker, signal.SIGSTOP)
        waiting = [stack.enter_context(server.connect("spamd")) for _ in requests]
        for client, request in zip(waiting, requests, strict=True):
            client.sendall(request)
        os.kill(worker, signal.SIGCONT)
        return [client.recv(65536) for client in waiting]


def test_messages_that_wait_together_each_get_their_own_verdict(server, unseen):
    requests = [spamd_request("REPORT", raw) for raw in [*unseen.values()] * 3]
    alone = [server.spamd(request) for request in requests]
    assert len(set(alone)) > 2
    assert together(server, requests) == alone


FAILS_ON_BAD = """
from spamfilter import SpamFilter
judgements = SpamFilter.judgements
SpamFilter.judgements = lambda self, raws: 1 / 0 if b"bad" in raws else judgements(self, raws)
"""


def test_a_message_that_cannot_be_judged_fails_no_other(folder, trained_db, spam, ham):
    command = [*patched_daemon(folder, trained_db, FAILS_ON_BAD), "--workers", "1"]
    with started(command, folder / "log") as server:
        replies = together(server, [spamd_request("SYMBOLS", raw) for raw in (spam, b"bad", ham)])
    assert [reply.rpartition(b"_")[2] for reply in replies] == [b"SPAM", b"ERROR", b"HAM"]
