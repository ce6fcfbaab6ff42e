"""Have the daemon score a message at each of its addresses, and see which store it reads."""

import os
import re
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from spamfilter.serve import milter
from spamfilter.serve.milter import frame
from spamfilter.serve.policy import PROBE_ID, store_digest
from spamfilter.settings.serve import ServeSettings, parse_address
from spamfilter.system.sockets import connect
from spamfilter.upkeep.findings import Finding

TIMEOUT = 8.0  # longer than the daemon waits for its store
STALE = 600  # seconds that a lesson may wait in the spool
MAX_REPLY = 65536
MESSAGE = b"Subject: test\r\n\r\nThis is spamfilter doctor's test.\r\n"


class Answer(NamedTuple):
    """What a daemon said. Another filter, or an older release, gives no `digest`."""

    digest: str | None
    error: str | None


def probe(settings: ServeSettings, location: str, timeout: float = TIMEOUT) -> Iterator[Finding]:
    """Ask at each address that is configured, and at no other."""
    for protocol, address in settings.addresses.items():
        yield _examine(protocol, address, location, timeout)
    if not settings.addresses:
        advice = "if you run a daemon, give its addresses with --milter, --spamd or --http"
        yield Finding("daemon", "note", "no address is configured", advice)
    if settings.lesson_spool:
        yield _examine_spool(settings.lesson_spool)


def _examine_spool(folder: str) -> Finding:
    ages = []
    try:
        for entry in list(os.scandir(folder)):
            with suppress(FileNotFoundError):  # it has just been learned
                if entry.is_file() and not entry.name.startswith("."):
                    ages.append(time.time() - entry.stat().st_mtime)
    except OSError as fault:
        fix = "create it for the daemon's user, and run doctor as that user"
        return Finding("spool", "fault", f"cannot list {folder}: {fault.strerror}", fix)
    if max(ages, default=0) > STALE:
        text = f"{len(ages):,} waiting in {folder}, the oldest for {max(ages) / 60:,.0f} minutes"
        return Finding("spool", "fault", text, "start the daemon, or read its log")
    return Finding("spool", "ok", f"no lesson has waited long in {folder}")


def _examine(protocol: str, address: str, location: str, timeout: float) -> Finding:
    def fault(text: str, fix: str) -> Finding:
        return Finding("daemon", "fault", f"{text} ({protocol}, {address})", fix)

    try:
        with connect(parse_address(address), timeout) as daemon:
            answer = _ASK[protocol](daemon)
    except PermissionError:
        text = f"this user may not open the daemon's socket ({protocol}, {address})"
        return Finding("daemon", "note", text, "run doctor as the daemon's user, or in its group")
    except (OSError, UnicodeError):
        return fault("no daemon answers", "start `spamfilter serve`, or correct the address")
    if answer.digest is None:
        fix = "correct the address, or restart `spamfilter serve` if you have upgraded it"
        return fault("another program answers", fix)
    if answer.digest != store_digest(location):
        fix = f"restart the daemon with --db {location}, or use its store for training too"
        return fault("the daemon reads another store", fix)
    if answer.error:
        fix = "train it" if answer.error == "store-missing" else "read the daemon's log"
        return fault(f"the daemon passes mail unscored, with {answer.error}", fix)
    return Finding("daemon", "ok", f"it scores with this store ({protocol}, {address})")


def _ask_milter(daemon: socket.socket) -> Answer:
    # Each command but the last waives its answer, so all can go at once.
    offer = struct.pack("!III", milter.VERSION, milter.ADD_HEADERS, milter.WANTED_FLAGS)
    frames = [(b"O", offer), (b"D", b"Ei\0%b\0" % PROBE_ID.encode()), (b"L", b"Subject\0 test\0")]
    frames += [(b"E", MESSAGE.partition(b"\r\n\r\n")[2]), (b"Q", b"")]
    reply = _exchange(daemon, b"".join(frame(*each) for each in frames))
    return Answer(_find(r"-Store\0 (\w+)", reply), _find(r"-Error\0 ([\w-]+)", reply))


def _ask_spamd(daemon: socket.socket) -> Answer:
    head = f"REPORT SPAMC/1.5\r\nProbe: yes\r\nContent-length: {len(MESSAGE)}\r\n\r\n"
    reply = _exchange(daemon, head.encode() + MESSAGE)
    return Answer(_find(r"\nStore: (\w+)", reply), _find(r"\nerror=([\w-]+)", reply))


def _ask_http(daemon: socket.socket) -> Answer:
    head = f"POST /checkv2 HTTP/1.0\r\nQueue-Id: {PROBE_ID}\r\nContent-Length: {len(MESSAGE)}\r\n"
    reply = _exchange(daemon, f"{head}\r\n".encode() + MESSAGE)
    return Answer(_find(r'"store":"(\w+)', reply), _find(r'-Error":"([\w-]+)', reply))


def _exchange(daemon: socket.socket, request: bytes) -> str:
    daemon.sendall(request)
    with daemon.makefile("rb") as replies:
        if reply := replies.read(MAX_REPLY):
            return reply.decode("latin-1")
    raise ConnectionError


def _find(pattern: str, reply: str) -> str | None:
    found = re.search(pattern, reply)
    return found[1] if found else None


_ASK: dict[str, Callable[[socket.socket], Answer]] = {
    "milter": _ask_milter,
    "spamd": _ask_spamd,
    "http": _ask_http,
}
