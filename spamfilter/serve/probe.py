"""Have the daemon score a message at each of its addresses, and see which store it reads."""

import os
import re
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import suppress

from spamfilter.serve import milter
from spamfilter.serve.policy import PROBE_ID, store_digest
from spamfilter.settings.serve import ServeSettings, parse_address
from spamfilter.system.sockets import connect
from spamfilter.upkeep.findings import Finding

TIMEOUT = 8.0  # longer than the daemon waits for its store
STALE = 600  # seconds that a lesson may wait in the spool
MAX_REPLY = 65536
BODY = b"This is spamfilter doctor's test.\r\n"

# What the milter, spamd and HTTP each put before these in a reply.
_DIGEST = re.compile(rb'(?:-Store\0 |\nStore: |"store":")(\w+)')
_ERROR = re.compile(rb'(?:-Error\0 |\nerror=|-Error":")([\w-]+)')


def probe(
    settings: ServeSettings, location: str, timeout: float = TIMEOUT, *, has_watcher: bool = False
) -> Iterator[Finding]:
    """Ask at each address that is configured, and at no other."""
    for protocol, address in settings.addresses.items():
        yield _examine(protocol, address, location, timeout)
    if not (settings.addresses or has_watcher):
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
            reply = _exchange(daemon, _request(protocol))
    except PermissionError:
        text = f"this user may not open the daemon's socket ({protocol}, {address})"
        return Finding("daemon", "note", text, "run doctor as the daemon's user, or in its group")
    except (OSError, UnicodeError):
        return fault("no daemon answers", "start `spamfilter serve`, or correct the address")
    if not (digest := _DIGEST.search(reply)):  # another filter, or an older release
        fix = "correct the address, or restart `spamfilter serve` if you have upgraded it"
        return fault("another program answers", fix)
    if digest[1].decode() != store_digest(location):
        fix = f"restart the daemon with --db {location}, or use its store for training too"
        return fault("the daemon reads another store", fix)
    if found := _ERROR.search(reply):
        error = found[1].decode()
        fix = "train it" if error == "store-missing" else "read the daemon's log"
        return fault(f"the daemon passes mail unscored, with {error}", fix)
    return Finding("daemon", "ok", f"it scores with this store ({protocol}, {address})")


def _request(protocol: str) -> bytes:
    if protocol == "milter":
        # Each command but the last waives its answer, so all can go at once.
        offer = struct.pack("!III", milter.VERSION, milter.ADD_HEADERS, milter.WANTED_FLAGS)
        frames = [(b"O", offer), (b"D", b"Ei\0%b\0" % PROBE_ID.encode())]
        frames += [(b"L", b"Subject\0 test\0"), (b"E", BODY), (b"Q", b"")]
        return b"".join(milter.frame(*each) for each in frames)
    message = b"Subject: test\r\n\r\n" + BODY
    if protocol == "spamd":
        head = "REPORT SPAMC/1.5\r\nProbe: yes"
    else:
        head = f"POST /checkv2 HTTP/1.0\r\nQueue-Id: {PROBE_ID}"
    return f"{head}\r\nContent-length: {len(message)}\r\n\r\n".encode() + message


def _exchange(daemon: socket.socket, request: bytes) -> bytes:
    daemon.sendall(request)
    with daemon.makefile("rb") as replies:
        if reply := replies.read(MAX_REPLY):
            return reply
    raise ConnectionError
