"""A private PostgreSQL on a free loopback port, which asks for a password."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.servers.sandbox import Unavailable, program, scratch, wait_for

PASSWORD = "open-sesame"
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "shared_buffers": "32MB",
    "autovacuum": "off",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "full_page_writes": "off",
}


class Postgres:
    """Runs for the length of a `with` block. Skips the test where it cannot run."""

    def __init__(self):
        self._server = None
        self._numbers = count(1)

    def __enter__(self):
        self._psycopg = pytest.importorskip("psycopg")
        versions = Path("/usr/lib/postgresql").glob("*/bin")
        newest_first = sorted(versions, key=lambda path: -float(path.parent.name))
        try:
            self._programs = Path(program("initdb", *map(str, newest_first))).resolve().parent
            self._account = _account()
        except Unavailable as reason:
            pytest.skip(f"PostgreSQL cannot run here: {reason}")
        self.folder = Path(tempfile.mkdtemp(prefix="spamfilter-", dir=scratch()))
        try:
            self._create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        """Start the server, unless it runs, and wait until it takes connections."""
        if self._server:
            return
        command = [self._programs / "postgres", "-D", "data", "-p", str(self.port)]
        command += [f"--{name}={value}" for name, value in SETTINGS.items()]
        log = self.folder / "log"
        with log.open("ab") as output:
            self._server = subprocess.Popen(
                command, stdout=output, stderr=output, cwd=self.folder, **self._account
            )
        wait_for(lambda: self._server.poll() is not None or self._is_ready())
        if self._server.poll() is not None:
            raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")

    def stop(self):
        """Cut every client off, and stop. The data and the port stay for `start`."""
        server, self._server = self._server, None
        if server:
            server.send_signal(signal.SIGINT)
            server.wait()

    def new_database(self, password=PASSWORD):
        """The URL of an empty database, which a new and unprivileged user owns."""
        name = f"store{next(self._numbers)}"
        with self._connect() as admin:
            literal = self._psycopg.sql.quote(password)
            admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD {literal}")
            admin.execute(f"CREATE DATABASE {name} OWNER {name}")
        return self._url(name, password)

    def _create(self):
        (self.folder / "password").write_text(PASSWORD)
        if self._account:
            for path in (self.folder, self.folder / "password"):
                os.chown(path, self._account["user"], self._account["group"])
        options = "-D data -U postgres -A scram-sha-256 --pwfile password -E UTF8 --no-locale -N"
        command = [self._programs / "initdb", *options.split()]
        subprocess.run(
            command, check=True, stdout=subprocess.DEVNULL, cwd=self.folder, **self._account
        )
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def _url(self, name, password):
        return f"postgresql://{name}:{quote(password, safe='')}@127.0.0.1:{self.port}/{name}"

    def _connect(self):
        return self._psycopg.connect(self._url("postgres", PASSWORD), autocommit=True)

    def _is_ready(self):
        try:
            self._connect().close()
        except self._psycopg.OperationalError:
            return False
        return True


def _account():
    """Arguments for `subprocess` that leave root, as which PostgreSQL refuses to run."""
    if os.geteuid():
        return {}
    try:
        user = pwd.getpwnam("postgres")
    except KeyError:
        raise Unavailable("there is no user named postgres") from None
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
