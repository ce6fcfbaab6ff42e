"""One worker's event loop: it accepts clients, keeps them to their limits, and runs their jobs."""

import os
import selectors
import socket
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from spamfilter.errors import StoreError
from spamfilter.mail.verdict_headers import error_code
from spamfilter.serve.client import Client, Need
from spamfilter.serve.conversation import Conversation, Deferred, Job, Outcome, failure
from spamfilter.serve.log import Record
from spamfilter.system.log import cause, log
from spamfilter.system.sockets import wake_one_process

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
        self,
        listeners: Sequence[Listener],
        start: Callable[[Job], Outcome | Deferred],
        record: Record,
    ) -> None:
        self._start = start
        self._record = record
        self._selector = selectors.DefaultSelector()
        self._clients: dict[Listener, set[Client]] = {each: set() for each in listeners}
        self._waiting: dict[Client, _Waiting] = {}
        self._turns: deque[Client] = deque()
        self._stopping = False
        self._wake_reader, self._wake_writer = os.pipe()  # other threads wake the loop with it
        os.set_blocking(self._wake_writer, False)
        self._selector.register(self._wake_reader, selectors.EVENT_READ, self._on_wake)
        for listener in listeners:
            accept = partial(self._accept, listener)
            self._selector.register(listener.socket, selectors.EVENT_READ, accept)
            wake_one_process(self._selector, listener.socket)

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
        log.info(f"worker no longer listening, pid {os.getpid()}")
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
            accepted, _ = listener.socket.accept()
        except (BlockingIOError, ConnectionError):
            return False
        except OSError as fault:
            log.warning(f"cannot accept a client: {cause(fault)}")
            self._make_room(listener)
            return False
        if len(self._clients[listener]) >= listener.max_connections:
            self._make_room(listener)
        client = Client(accepted, listener.converse())
        self._clients[listener].add(client)
        self._advance(client)
        return True

    def _make_room(self, listener: Listener) -> None:
        # Turning the newcomer away would let silent clients lock out all the others.
        if clients := self._clients[listener]:
            quietest = min(clients, key=lambda each: (each in self._waiting, each.last_active))
            self._close(quietest, "too many connections")

    def _advance(self, client: Client, outcome: Outcome | None = None) -> None:
        if client.socket.fileno() < 0:  # closed earlier in this round
            return
        need = client.advance(outcome)
        while not isinstance(need, Need):
            started = time.monotonic()
            try:
                answer = self._start(need)
            except Exception as fault:
                answer = _failed(need, fault)
            if isinstance(answer, Deferred):
                self._watch(client, 0)
                self._waiting[client] = _Waiting(need, started, answer)
                answer.future.add_done_callback(self._wake)
                return
            self._record.job(client.conversation.name, need, answer, time.monotonic() - started)
            need = client.advance(answer)
        between_messages = need is Need.TURN and not client.in_flight
        if need is Need.CLOSE or (self._stopping and between_messages):
            self._close(client)
            return
        self._watch(client, _EVENTS.get(need, 0))
        if need is Need.TURN:
            self._turns.append(client)

    def _watch(self, client: Client, events: int) -> None:
        if client.events == events:
            return
        if client.events:
            self._selector.unregister(client.socket)
        if events:
            self._selector.register(client.socket, events, partial(self._advance, client))
        client.events = events

    def _wake(self, _: object) -> None:
        with suppress(BlockingIOError):
            os.write(self._wake_writer, b".")

    def _on_wake(self) -> None:
        os.read(self._wake_reader, 4096)
        self._collect(time.monotonic())

    def _collect(self, now: float) -> None:
        """Resume each client whose deferred job is done, or has run out of time."""
        for client, waiting in list(self._waiting.items()):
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
            del self._waiting[client]
            client.last_active = now
            self._record.job(client.conversation.name, waiting.job, outcome, elapsed)
            self._advance(client, outcome)

    def _close_idle(self, now: float) -> None:
        for listener, clients in self._clients.items():
            for client in clients.difference(self._waiting):
                silence = now - client.last_active
                if silence > listener.idle_timeout:
                    self._close(client, "idle for too long" if client.in_flight else None)
                elif self._stopping and not client.in_flight and silence > TICK:
                    self._close(client)

    def _close(self, client: Client, reason: str | None = None) -> None:
        if client.fault:
            reason = cause(client.fault)
        if reason:
            self._record.dropped(client.conversation.name, reason)
        self._watch(client, 0)
        if waiting := self._waiting.pop(client, None):
            waiting.deferred.future.cancel()
        for clients in self._clients.values():
            clients.discard(client)
        client.close()


def _failed(job: Job, fault: Exception) -> Outcome:
    log.warning(cause(fault))
    return failure(job, error_code(fault))
