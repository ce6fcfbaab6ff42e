"""Clients who stop halfway can together hold only so much of a worker's memory and disk."""

import os
import re
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import zstandard

from tests.servers import clients
from tests.servers.daemon import daemon
from tests.servers.sandbox import wait_for

MB = 1 << 20
ROOM = 8 * MB
BIG = b"Subject: big\n\n" + b"filler line\n" * (3 * MB // 12)
BODY_FRAMES = clients.frame(b"B", bytes(65535)) * 48

# Each leaves a worker with about 3 MB, and never finishes.
STALLS = {
    "http": clients.http_request("/checkv2", BIG)[:-1],
    "http zstd": clients.http_request(
        "/checkv2", zstandard.compress(BIG) + b".", "Compression: zstd"
    )[:-1],
    "http headers": b"POST /checkv2 HTTP/1.1\r\n" + b"Rcpt: ab\r\n" * 25_000,
    "http pipelined": b"GET /ping HTTP/1.1\r\n\r\nPOST /checkv2 HTTP/1.1\r\n"
    + b"Rcpt: ab\r\n" * 25_000,
    "spamd": clients.spamd_request("CHECK", BIG)[:-1],
    "spamd zlib": clients.spamd_request("CHECK", zlib.compress(BIG), "Compress: zlib")[:-1],
    "spamd unread": clients.spamd_request("PROCESS", BIG),
    "spamd exim": b"CHECK RSPAMC/1.3\r\nContent-length: 9999999\r\n\r\n" + BIG,
    "milter": clients.negotiation() + BODY_FRAMES,
    "milter frame": clients.negotiation() + clients.frame(b"B", bytes(2 * MB - 10))[:-1],
}


def disk_held(pid):
    """The size of a process's nameless files."""
    total = 0
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            total += descriptor.stat().st_size * os.readlink(descriptor).endswith("(deleted)")
    return total


def memory_held(pid):
    return 1024 * int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.fixture
def server(folder, trained_db):
    with daemon(folder, trained_db, http=f"unix:{folder}/http.sock", max_held_bytes=ROOM) as server:
        yield server


def test_their_sum_is_bounded_and_mail_in_delivery_goes_through(server, spam):
    [worker] = server.pids("worker")
    server.points(BIG)
    before = memory_held(worker)
    for kind, stall in STALLS.items():
        with ExitStack() as stack:
            sender = stack.enter_context(server.connect("milter"))
            flags = clients.agreed_flags(clients.exchange(sender, clients.negotiation()))
            opening, rest = clients.milter_rounds(spam, flags)
            clients.exchange(sender, opening)  # older than any of them

            dropped = server.log.count("out of room")
            for _ in range(20):
                with suppress(ConnectionError):
                    stack.enter_context(server.connect(kind.split()[0])).sendall(stall)
            wait_for(lambda dropped=dropped: server.log.count("out of room") >= dropped + 14)
            assert disk_held(worker) <= ROOM + len(BIG), kind
            assert memory_held(worker) - before < 4 * ROOM, kind

            assert clients.added_headers(clients.exchange(sender, rest))["X-Spam-Flag"] == "YES"
            assert server.points(spam) >= 5
            assert server.http("/checkv2", spam + bytes(MB))[1]["symbols"].keys() <= {
                *("SPAMFILTER_SPAM", "SPAMFILTER_UNSURE")
            }
        wait_for(lambda: not disk_held(worker))


def test_one_message_may_be_larger_than_the_room(server, spam):
    large = spam + BIG * 4
    assert server.spamd(clients.spamd_request("PROCESS", large)).endswith(BIG * 4)
    assert "out of room" not in server.log


def test_a_connection_holds_nothing_between_messages(server):
    with server.connect("http") as client, client.makefile("rb") as replies:
        for _ in range(5):
            client.sendall(clients.http_request("/checkv2", BIG))
            while not replies.readline().isspace():
                pass
            assert b"SPAMFILTER_" in replies.read1()
        wait_for(lambda: not disk_held(server.pids("worker")[0]))
