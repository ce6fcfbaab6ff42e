"""One worker's event loop: it accepts clients, keeps them to their limits, and runs their jobs."""

import os
import select
import selectors
import socket
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from spamfilter.errors import StoreError
from spamfilter.mail.verdict_headers import error_code
from spamfilter.serve.connection import Connection, Need
from spamfilter.serve.conversation import Conversation, Deferred, Job, Outcome, failure
from spamfilter.serve.log import cause, log, log_job

GRACE = 20.0  # seconds for the messages in flight to finish, once told to stop
TICK = 0.1

_EVENTS = {Need.READ: selectors.EVENT_READ, Need.WRITE: selectors.EVENT_WRITE}


@dataclass(frozen=True, eq=False)
class Listener:
    """A listening socket, what is spoken on it, and its limits."""

    socket: socket.socket
    converse: Callable[[], Conversation]
    idle_timeout: float
    max_connections: int


@dataclass(frozen=True, slots=True)
class _Waiting:
    job: Job
    started: float
    deferred: Deferred


class Worker:
    """Serves many clients on one thread. `start` does a job at once, or defers it."""

    def __init__(
        self, listeners: Sequence[Listener], start: Callable[[Job], Outcome | Deferred]
    ) -> None:
        self._start = start
        self._selector = selectors.DefaultSelector()
        self._clients: dict[Listener, set[Connection]] = {each: set() for each in listeners}
        self._watched: dict[Connection, int] = {}
        self._waiting: dict[Connection, _Waiting] = {}
        self._turns: deque[Connection] = deque()
        self._stopping = False
        self._bell, self._bell_rope = os.pipe()  # other threads wake the loop with it
        os.set_blocking(self._bell_rope, False)
        self._selector.register(self._bell, selectors.EVENT_READ, self._answer_bell)
        for listener in listeners:
            accept = partial(self._accept, listener)
            self._selector.register(listener.socket, selectors.EVENT_READ, accept)
            _wake_one_worker(self._selector, listener.socket)

    def stop(self) -> None:
        """Have `run` finish the messages in flight and return. Safe in a signal handler."""
        self._stopping = True

    def run(self) -> None:
        """Serve until stopped."""
        self._serve_while(lambda: not self._stopping)
        for listener in self._clients:
            for _ in range(listener.max_connections):  # these clients have connected already
                if not self._accept(listener):
                    break
            self._selector.unregister(listener.socket)
            listener.socket.close()
        log(f"worker no longer listening, pid {os.getpid()}")
        deadline = time.monotonic() + GRACE
        self._serve_while(lambda: any(self._clients.values()) and time.monotonic() < deadline)

    def _serve_while(self, wanted: Callable[[], bool]) -> None:
        next_sweep = 0.0
        while wanted():
            for key, _ in self._selector.select(0 if self._turns else TICK):
                key.data()
            for _ in range(len(self._turns)):
                self._advance(self._turns.popleft())
            if (now := time.monotonic()) >= next_sweep:
                next_sweep = now + TICK
                self._collect(now)
                self._close_idle(now)

    def _accept(self, listener: Listener) -> bool:
        # One at a time, so that the next client goes to whichever worker is free.
        try:
            client, _ = listener.socket.accept()
        except (BlockingIOError, ConnectionError):
            return False
        except OSError as fault:
            log(f"cannot accept a client: {cause(fault)}")
            self._make_room(listener)
            return False
        if len(self._clients[listener]) >= listener.max_connections:
            self._make_room(listener)
        connection = Connection(client, listener.converse())
        self._clients[listener].add(connection)
        self._advance(connection)
        return True

    def _make_room(self, listener: Listener) -> None:
        # Turning the newcomer away would let silent clients lock out all the others.
        if clients := self._clients[listener]:
            quietest = min(clients, key=lambda each: (each in self._waiting, each.last_active))
            self._close(quietest, "too many connections")

    def _advance(self, connection: Connection, outcome: Outcome | None = None) -> None:
        if connection.socket.fileno() < 0:  # closed earlier in this round
            return
        need = connection.advance(outcome)
        while not isinstance(need, Need):
            started = time.monotonic()
            try:
                answer = self._start(need)
            except Exception as fault:
                answer = _failed(need, fault)
            if isinstance(answer, Deferred):
                self._watch(connection, 0)
                self._waiting[connection] = _Waiting(need, started, answer)
                answer.future.add_done_callback(self._ring_bell)
                return
            log_job(connection.conversation.name, need, answer, time.monotonic() - started)
            need = connection.advance(answer)
        between_messages = need is Need.TURN and not connection.in_flight
        if need is Need.CLOSE or (self._stopping and between_messages):
            self._close(connection)
            return
        self._watch(connection, _EVENTS.get(need, 0))
        if need is Need.TURN:
            self._turns.append(connection)

    def _watch(self, connection: Connection, events: int) -> None:
        if self._watched.get(connection, 0) == events:
            return
        if self._watched.pop(connection, 0):
            self._selector.unregister(connection.socket)
        if events:
            self._watched[connection] = events
            self._selector.register(connection.socket, events, partial(self._advance, connection))

    def _ring_bell(self, _: object) -> None:
        with suppress(BlockingIOError):
            os.write(self._bell_rope, b".")

    def _answer_bell(self) -> None:
        os.read(self._bell, 4096)
        self._collect(time.monotonic())

    def _collect(self, now: float) -> None:
        """Resume each client whose deferred job is done, or has run out of time."""
        for connection, waiting in list(self._waiting.items()):
            deferred, elapsed = waiting.deferred, now - waiting.started
            if not deferred.future.done() and elapsed < deferred.patience:
                continue
            try:
                outcome = deferred.future.result(timeout=0)
            except TimeoutError:
                deferred.future.cancel()
                outcome = failure(waiting.job, StoreError.code)
            except Exception as fault:
                outcome = _failed(waiting.job, fault)
            del self._waiting[connection]
            connection.last_active = now
            log_job(connection.conversation.name, waiting.job, outcome, elapsed)
            self._advance(connection, outcome)

    def _close_idle(self, now: float) -> None:
        for listener, clients in self._clients.items():
            for connection in clients.difference(self._waiting):
                silence = now - connection.last_active
                if silence > listener.idle_timeout:
                    self._close(connection, "idle for too long")
                elif self._stopping and not connection.in_flight and silence > TICK:
                    self._close(connection)

    def _close(self, connection: Connection, reason: str | None = None) -> None:
        if connection.fault:
            reason = cause(connection.fault)
        if reason:
            log(f"{connection.conversation.name} closed a connection: {reason}")
        self._watch(connection, 0)
        if waiting := self._waiting.pop(connection, None):
            waiting.deferred.future.cancel()
        for clients in self._clients.values():
            clients.discard(connection)
        connection.close()


def _wake_one_worker(selector: selectors.BaseSelector, listener: socket.socket) -> None:
    """On Linux, have a new client wake only the first idle worker, whose caches are warm."""
    if sys.platform == "linux" and isinstance(selector, selectors.EpollSelector):
        with select.epoll.fromfd(os.dup(selector.fileno())) as epoll:
            epoll.unregister(listener)
            epoll.register(listener, select.EPOLLIN | select.EPOLLEXCLUSIVE)


def _failed(job: Job, fault: Exception) -> Outcome:
    log(cause(fault))
    return failure(job, error_code(fault))
