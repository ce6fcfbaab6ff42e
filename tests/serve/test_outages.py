"""Mail keeps flowing while PostgreSQL is down or hangs, and the daemon recovers by itself."""

import re
import socket
import threading
import time
from contextlib import suppress

import pytest

from spamfilter import SpamFilter
from spamfilter.serve import trainer
from tests.servers.clients import spamd_request, tell_request
from tests.servers.daemon import daemon
from tests.servers.postgres import PASSWORD, Postgres
from tests.servers.sandbox import wait_for


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def url(postgres, sample):
    postgres.start()
    address = postgres.new_database()
    with SpamFilter(address) as spam_filter:
        spam_filter.train_many(sample)
    return address


class Relay:
    """A proxy that can hang. A connection that has hung stays open, and never answers again."""

    def __init__(self, port):
        self.hangs = False
        self._target = port
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.port = self._sockets[0].getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for each in self._sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                pair = self._sockets[0].accept()[0], socket.socket()
                self._sockets += pair
                pair[1].connect(("127.0.0.1", self._target))
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and not self.hangs:
                sink.sendall(data)


@pytest.fixture
def relay(postgres):
    relay = Relay(postgres.port)
    yield relay
    relay.close()


def through(relay, url):
    return re.sub(r":\d+/", f":{relay.port}/", url)


def teach(url, raw, user=None):
    with SpamFilter(url, user=user) as spam_filter:
        spam_filter.train(raw, "spam", correction=True)


def test_a_database_that_is_down(postgres, url, folder, spam, ham):
    with daemon(folder, url) as server:
        before = server.points(spam)
        assert b"DidSet" in server.spamd(tell_request(spam, "spam"))
        postgres.stop()
        wait_for(lambda: "cannot use the store" in server.log)
        assert min(server.points(spam), before) >= 5
        assert server.spamd(tell_request(ham, "spam")) == b"SPAMD/1.0 75 store-unavailable\r\n"

        (folder / "late").mkdir()
        with daemon(folder / "late", url) as late:
            assert late.milter(spam) == {"X-Spam-Error": "store-unavailable"}
            postgres.start()
            assert b"DidSet" in server.spamd(tell_request(ham, "spam"))
            wait_for(lambda: server.points(ham) > 0 and late.points(ham) > 0)
        assert PASSWORD not in server.log + late.log


def test_a_database_that_hangs(url, relay, folder, spam, ham):
    for user in ("known", "unseen"):
        teach(url, ham, user)
    with daemon(folder, through(relay, url), personal_models=True) as server:
        assert b"DidSet" in server.spamd(tell_request(ham, "spam", "User: other"))
        before = server.points(spam), server.points(ham, "User: Known")
        assert min(before) > 0
        relay.hangs = True

        def noticed():
            assert (server.points(spam), server.points(ham, "User: Known")) == before
            return "slow to answer" in server.log

        wait_for(noticed)
        assert server.points(spam, "User: newcomer") == before[0]
        # Judging by the shared model alone could junk what this user has taught as good.
        report = server.spamd(spamd_request("REPORT", spam, "User: unseen"))
        assert report.endswith(b"False ; 0.0 / 5.0\r\n\r\nerror=store-unavailable\n")

        time.sleep(trainer.IDLE)
        relay.hangs = False
        assert b"DidSet" in server.spamd(tell_request(ham, "spam"))
        wait_for(lambda: "answers again" in server.log and server.points(ham) > 0, seconds=30)
        assert server.points(ham, "User: unseen") > 0
