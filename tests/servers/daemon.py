"""Our own daemon, as a real process."""

import json
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from spamfilter.settings.serve import parse_address
from spamfilter.system.sockets import connect
from tests.servers import clients
from tests.servers.sandbox import wait_for

SPAMFILTER = [sys.executable, "-m", "spamfilter"]


@dataclass(frozen=True)
class Daemon:
    process: subprocess.Popen
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()

    def address(self, protocol):
        return re.findall(rf"{protocol} listening on (\S+)", self._opening())[-1]

    def pids(self, name):
        """Each process of this kind that has been started, oldest first."""
        return [int(pid) for pid in re.findall(rf"{name} started, pid (\d+)", self.log)]

    def connect(self, protocol):
        return connect(parse_address(self.address(protocol)), timeout=20)

    def spamd(self, request):
        """Send a request as spamc does, and return the reply."""
        return self._ask("spamd", request)

    def http(self, path, raw=b"", *headers):
        """Post a message, and return the status and the answer."""
        [reply] = clients.http_replies(self._ask("http", clients.http_request(path, raw, *headers)))
        return reply

    def metrics(self):
        lines = self.http("/metrics")[1].decode().splitlines()
        samples = (line.removeprefix("spamfilter_").split() for line in lines if line[0] != "#")
        return {name: float(value) for name, value in samples}

    def points(self, raw, *headers):
        return clients.spamd_points(self.spamd(clients.spamd_request("CHECK", raw, *headers)))

    def milter(self, raw, **envelope):
        """Send a message as Postfix does, and return the headers that are added."""
        with self.connect("milter") as client:
            flags = clients.agreed_flags(clients.exchange(client, clients.negotiation()))
            rounds = clients.milter_rounds(raw, flags, **envelope)
            answers = [clients.exchange(client, data) for data in rounds]
        return clients.added_headers(answers[-1])

    def _ask(self, protocol, request):
        with self.connect(protocol) as client, client.makefile("rb") as replies:
            client.sendall(request)
            client.shutdown(socket.SHUT_WR)
            return replies.read()

    def _opening(self):
        with open(self.log_file) as log:
            return log.read(4096)


@contextmanager
def started(command, log_file):
    """Run a `spamfilter serve` command line, from when a worker is ready until the block ends."""
    with open(log_file, "wb") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    daemon = Daemon(process, log_file)
    try:
        wait_for(lambda: process.poll() is not None or "worker ready" in daemon.log, 60)
        if process.poll() is not None:
            raise RuntimeError(f"the daemon did not start:\n{daemon.log}")
        yield daemon
    finally:
        process.terminate()
        process.wait()


def daemon(folder, db, *options, top=None, **serve):
    """Run the daemon with `top` and [serve] settings; by default, on Unix sockets in `folder`."""
    sockets = {name: f"unix:{folder}/{name}.sock" for name in ("milter", "spamd")}
    settings = {"db": str(db), **(top or {})}
    settings |= {f"serve.{key}": value for key, value in {"workers": 1, **sockets, **serve}.items()}
    lines = [
        f"{key} = {json.dumps(value)}\n" for key, value in settings.items() if value is not None
    ]
    config = folder / "config.toml"
    config.write_text("".join(lines))
    return started([*SPAMFILTER, "--config", config, "serve", *options], folder / "daemon.log")
