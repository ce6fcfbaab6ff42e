"""One worker's event loop: it moves bytes between clients and protocols. Nothing here blocks."""

import os
import selectors
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

from spamfilter.serve.conversation import CHUNK, Inbox, Job, Outcome, Steps, Wait
from spamfilter.serve.dispatcher import BATCH, Deferred, Dispatcher
from spamfilter.serve.monitoring import Reporter
from spamfilter.system.log import cause, log
from spamfilter.system.sockets import acknowledge_now, wake_one_process

GRACE = 20.0  # seconds for the messages in flight to finish, once told to stop
TICK = 0.1


@dataclass(frozen=True, eq=False)
class Listener:
    """A listening socket, what is spoken on it, and its limits."""

    protocol: str
    socket: socket.socket
    is_tcp: bool
    converse: Callable[[Inbox], Steps[None]]
    idle_timeout: float
    max_connections: int


class Connection:
    """One client's socket, joined to its protocol."""

    def __init__(self, client: socket.socket, listener: Listener) -> None:
        client.setblocking(False)
        self.socket = client
        self.listener = listener
        self.inbox = Inbox()
        self.need: Wait | Job = Wait.INPUT
        self.last_active = time.monotonic()
        self.events = 0  # that the worker's selector is watching for
        self.fault: Exception | None = None  # what ended the conversation early
        self.held = 0  # bytes, when they were last counted
        self._counted_at = self._byte_seconds = 0.0
        self._steps = listener.converse(self.inbox)
        self._unsent = memoryview(b"")
        self._finished = False

    def advance(self, outcome: Outcome | None) -> Wait | Job:
        """Go as far as possible with one read at most, so that no client crowds out the others."""
        if self._finished:
            return self._discard_input()
        try:
            if self.need is Wait.INPUT and not self._read():
                return Wait.INPUT
            while not self._unsent or self._flush():
                event, outcome = self._steps.send(outcome), None
                if isinstance(event, bytes):
                    self._unsent = memoryview(event)
                else:
                    return event
            return Wait.OUTPUT
        except StopIteration:
            pass
        except Exception as fault:  # whatever it was, it ends this connection and no other
            self.fault = fault
        self._finished = True
        self.inbox.end_message()
        # Closing with unread input resets the connection, and the client could lose our reply.
        with suppress(OSError):
            if self.fault or self.socket.recv(CHUNK):
                self.socket.shutdown(socket.SHUT_WR)
                return Wait.INPUT
        return Wait.NOTHING

    def count_held(self) -> int:
        """Bring `held` up to date, and return by how much it grew."""
        now, before = time.monotonic(), self.held
        self._byte_seconds, self._counted_at = self.byte_seconds(now) if before else 0.0, now
        self.held = self.inbox.held() + len(self._unsent)
        return self.held - before

    def byte_seconds(self, now: float) -> float:
        """How much it has held, and for how long, since it last held nothing."""
        return self._byte_seconds + self.held * (now - self._counted_at)

    def close(self) -> None:
        """Let go of the socket and of any message."""
        self.need = Wait.NOTHING
        self._steps.close()
        self.inbox.end_message()
        self.socket.close()

    def _read(self) -> bool:
        try:
            self.inbox.feed(self.socket.recv(CHUNK))
        except BlockingIOError:
            return False
        if self.listener.is_tcp:  # Postfix holds its next write until this one is acknowledged
            acknowledge_now(self.socket)
        self.last_active = time.monotonic()
        return True

    def _flush(self) -> bool:
        while self._unsent:
            try:
                self._unsent = self._unsent[self.socket.send(self._unsent) :]
            except BlockingIOError:
                return False
            self.last_active = time.monotonic()
        return True

    def _discard_input(self) -> Wait:
        try:
            return Wait.INPUT if self.socket.recv(CHUNK) else Wait.NOTHING
        except BlockingIOError:
            return Wait.INPUT
        except OSError:
            return Wait.NOTHING


class Worker:
    """Serves many clients on one thread, and keeps them to their limits."""

    def __init__(
        self, listeners: Sequence[Listener], dispatcher: Dispatcher, reporter: Reporter, room: int
    ) -> None:
        self._dispatcher = dispatcher
        self._reporter = reporter
        self._selector = selectors.DefaultSelector()
        self._clients: dict[Listener, set[Connection]] = {each: set() for each in listeners}
        self._turns: list[Connection] = []
        self._ready: dict[Job, Connection] = {}  # jobs that have yet to start
        self._deferred: dict[Connection, Deferred] = {}
        self._room, self._held = room, 0  # in bytes, for all clients together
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
            self._poll(0 if self._turns or self._ready else TICK)
            # Messages cost less in a batch, so take in those that are here. Never wait for more.
            for _ in range(BATCH):
                if not (0 < len(self._ready) < BATCH and self._poll(0)):
                    break
            if self._ready:
                self._start_jobs()
            turns, self._turns = self._turns, []
            for client in turns:
                self._advance(client)
                self._keep_within_room()
            if (now := time.monotonic()) >= next_sweep:
                next_sweep = now + TICK
                self._collect(now)
                self._close_idle(now)

    def _poll(self, seconds: float) -> bool:
        events = self._selector.select(seconds)
        for key, _ in events:
            key.data()
            self._keep_within_room()
        return bool(events)

    def _accept(self, listener: Listener) -> bool:
        # One at a time, so that the next client goes to whichever worker is free.
        try:
            accepted, _ = listener.socket.accept()
        except (BlockingIOError, ConnectionError):
            return False
        except OSError as fault:
            log.warning(f"cannot accept a client: {cause(fault)}")
            self._drop_quietest(listener)
            return False
        if len(self._clients[listener]) >= listener.max_connections:
            self._drop_quietest(listener)
        client = Connection(accepted, listener)
        self._clients[listener].add(client)
        self._advance(client)
        return True

    def _drop_quietest(self, listener: Listener) -> None:
        # Turning the newcomer away would let silent clients lock out all the others.
        if clients := self._clients[listener]:
            quietest = min(clients, key=lambda each: (isinstance(each.need, Job), each.last_active))
            self._close(quietest, "too many connections")

    def _keep_within_room(self) -> None:
        """Drop those who have held the most for the longest. Mail in delivery is soon gone."""
        while self._held > self._room:
            clients, now = [*chain(*self._clients.values())], time.monotonic()
            if self._held - max(each.held for each in clients) <= self._room:
                return  # one message of any size that is allowed comes on top
            self._close(max(clients, key=lambda each: each.byte_seconds(now)), "out of room")

    def _on_event(self, client: Connection) -> None:
        if client.need in (Wait.INPUT, Wait.OUTPUT):
            self._advance(client)
        else:  # most clients are silent while they wait, so they stay watched until they speak
            self._watch(client, 0)

    def _advance(self, client: Connection, outcome: Outcome | None = None) -> None:
        if client.need is Wait.NOTHING:  # closed earlier in this round
            return
        need = client.need = client.advance(outcome)
        self._held += client.count_held()
        if isinstance(need, Job):
            self._ready[need] = client
            client.last_active = time.monotonic()
        elif need is Wait.INPUT:
            self._watch(client, selectors.EVENT_READ)
        elif need is Wait.OUTPUT:
            self._watch(client, selectors.EVENT_WRITE)
        elif need is Wait.NOTHING or (self._stopping and not client.inbox.in_flight):
            self._close(client)
        else:
            self._turns.append(client)

    def _watch(self, client: Connection, events: int) -> None:
        if client.events == events:
            return
        if client.events:
            self._selector.unregister(client.socket.fileno())
        if events:
            self._selector.register(client.socket.fileno(), events, partial(self._on_event, client))
        client.events = events

    def _start_jobs(self) -> None:
        ready, self._ready = self._ready, {}
        for job, answer in self._dispatcher.start(ready):
            if isinstance(answer, Deferred):
                self._deferred[ready[job]] = answer
                answer.future.add_done_callback(self._wake)
            else:
                self._finish_job(ready[job], job, answer)

    def _finish_job(self, client: Connection, job: Job, outcome: Outcome) -> None:
        now = time.monotonic()
        # Before the reply, so that no message is delivered without its line in the log.
        self._reporter.job(client.listener.protocol, job, outcome, now - client.last_active)
        client.last_active = now
        self._advance(client, outcome)

    def _wake(self, _: object) -> None:
        with suppress(BlockingIOError):
            os.write(self._wake_writer, b".")

    def _on_wake(self) -> None:
        os.read(self._wake_reader, 4096)
        self._collect(time.monotonic())

    def _collect(self, now: float) -> None:
        """Resume each client whose deferred job is done, or has run out of time."""
        for client, deferred in list(self._deferred.items()):
            if deferred.future.done() or now - client.last_active >= deferred.timeout:
                del self._deferred[client]
                self._finish_job(client, deferred.job, deferred.outcome())

    def _close_idle(self, now: float) -> None:
        for listener, clients in self._clients.items():
            for client in [each for each in clients if not isinstance(each.need, Job)]:
                silence = now - client.last_active
                if silence > listener.idle_timeout:
                    self._close(client, "idle for too long" if client.inbox.in_flight else None)
                elif self._stopping and not client.inbox.in_flight and silence > TICK:
                    self._close(client)

    def _close(self, client: Connection, reason: str | None = None) -> None:
        if client.fault:
            reason = cause(client.fault)
        if reason:
            self._reporter.dropped(client.listener.protocol, reason)
        self._watch(client, 0)
        if isinstance(client.need, Job):
            self._ready.pop(client.need, None)
        if deferred := self._deferred.pop(client, None):
            deferred.future.cancel()
        self._clients[client.listener].discard(client)
        self._held -= client.held
        client.close()
