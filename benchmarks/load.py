"""A load generator for each of the daemon's protocols, light enough to share a CPU with a server.

Each client opens a connection, sends one message, waits for the verdict, and starts again.
"""

import argparse
import math
import re
import selectors
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tests.servers import clients


@dataclass(frozen=True)
class Script:
    """One message's writes to a Unix socket. Each write waits for its answer."""

    path: str
    writes: list[bytes]
    is_whole: Callable[[bytes], bool]  # whether an answer is
    proof: bytes = b""  # of a verdict, in the last answer


@dataclass
class Load:
    """What the clients saw."""

    seconds: float = 0.0
    latencies: list[float] = field(default_factory=list)
    failed: int = 0
    cpu_seconds: float = 0.0  # of the server, if they were measured

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    @property
    def cpu_us(self) -> float:
        return 1e6 * self.cpu_seconds / len(self.latencies)

    @property
    def p99_ms(self) -> float:
        return 1000 * statistics.quantiles(self.latencies, n=100)[-1]


def corpus_parser(description: str) -> argparse.ArgumentParser:
    """A command line that takes corpus indexes."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("indexes", nargs="+", type=Path, metavar="CORPUS_INDEX")
    return parser


def spread(items: list, most: int) -> list:
    """At most `most` items, evenly spaced."""
    count = min(most, len(items))
    return [items[n * len(items) // count] for n in range(count)]


def spamd_scripts(path: Path, messages: list[bytes], *headers: str) -> list[Script]:
    """A CHECK of each message."""
    requests = [clients.spamd_request("CHECK", raw, *headers) for raw in messages]
    return [Script(str(path), [request], _has_head, b"\r\nSpam: ") for request in requests]


def http_scripts(path: Path, messages: list[bytes], *headers: str) -> list[Script]:
    """A POST of each message, as rspamc sends it."""
    requests = [clients.http_request("/checkv2", raw, *headers, version="1.0") for raw in messages]
    return [Script(str(path), [request], _has_body, b'"action"') for request in requests]


def _has_head(reply: bytes) -> bool:
    return b"\r\n\r\n" in reply


def _has_body(reply: bytes) -> bool:
    head, blank, body = reply.partition(b"\r\n\r\n")
    return bool(blank) and len(body) >= int(re.search(rb"Content-Length: (\d+)", head)[1])


def milter_scripts(path: Path, messages: list[bytes], **envelope) -> list[Script]:
    """A session for each message, as Postfix would hold it with this server."""
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(path))
        flags = clients.agreed_flags(clients.exchange(client, clients.negotiation()))
    sessions = (clients.milter_rounds(raw, flags, **envelope) for raw in messages)
    return [Script(str(path), [clients.negotiation(), *s], clients.is_answered) for s in sessions]


def run(load: Load, scripts: Iterator[Script], concurrency: int, seconds: float = math.inf) -> Load:
    """Play scripts until they or the time run out, and add the results to `load`."""
    start = time.perf_counter()
    with selectors.DefaultSelector() as selector:

        def begin() -> None:
            if time.perf_counter() - start < seconds and (script := next(scripts, None)):
                client = socket.socket(socket.AF_UNIX)
                player = _play(client, script, load)
                if (event := next(player, None)) is None:
                    raise ConnectionError(f"nothing answers at {script.path}")
                selector.register(client, event, player)

        for _ in range(concurrency):
            begin()
        while selector.get_map():
            if not (ready := selector.select(30)):
                raise TimeoutError("the server has stopped answering")
            for key, _ in ready:
                event = next(key.data, None)
                if event is None:
                    selector.unregister(key.fileobj)
                    key.fileobj.close()
                    begin()
                elif event != key.events:
                    selector.modify(key.fileobj, event, key.data)
    load.seconds += time.perf_counter() - start
    return load


def _play(client: socket.socket, script: Script, load: Load) -> Iterator[int]:
    """Hold one session, yielding each event that it must wait for."""
    start = time.perf_counter()
    client.connect(script.path)
    client.setblocking(False)
    try:
        for write in script.writes:
            unsent = memoryview(write)
            while unsent := unsent[client.send(unsent) :]:
                yield selectors.EVENT_WRITE
            reply = b""
            while not script.is_whole(reply):
                yield selectors.EVENT_READ
                if not (more := client.recv(65536)):
                    raise ConnectionError
                reply += more
    except ConnectionError:
        load.failed += 1
        yield selectors.EVENT_READ
        return
    if script.proof not in reply:
        raise RuntimeError(f"no verdict from {script.path}: {reply[:100]!r}")
    load.latencies.append(time.perf_counter() - start)


def cpu_seconds(pid: int) -> float:
    """The processor time that a process and its living descendants have used."""
    total = 0.0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            total += int((thread / "schedstat").read_text().split()[0]) / 1e9
            total += sum(map(cpu_seconds, map(int, (thread / "children").read_text().split())))
    return total


def memory_mb(pid: int, measure: str = "Rss") -> float:
    """A process's resident memory. "Pss" shares out the pages that processes have in common."""
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.search(rf"^{measure}: +(\d+)", rollup, re.MULTILINE)[1]) / 1024
