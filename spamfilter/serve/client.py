"""One client's socket, joined to its protocol. Nothing here ever blocks."""

import socket
import time
from contextlib import suppress
from enum import Enum, auto

from spamfilter.serve.conversation import CHUNK, Conversation, Job, Outcome, Wait
from spamfilter.system.sockets import acknowledge_now

# A client that sends without a pause still leaves room for the others.
READS_PER_TURN = 4


class Need(Enum):
    """What a client must have before it can go on."""

    READ = auto()
    WRITE = auto()
    TURN = auto()
    CLOSE = auto()


class Client:
    """Moves bytes between a socket and a Conversation."""

    def __init__(self, client: socket.socket, conversation: Conversation) -> None:
        client.setblocking(False)
        self.socket = client
        self.conversation = conversation
        self.last_active = time.monotonic()
        self.events = 0  # that the worker's selector is watching for
        self.fault: Exception | None = None  # what ended the conversation early
        self._steps = conversation.run()
        self._unsent = memoryview(b"")
        self._finished = False
        self._over_tcp = client.family != socket.AF_UNIX

    @property
    def in_flight(self) -> bool:
        """Whether closing now would cut a message off."""
        return self.conversation.in_flight and not self._finished

    def advance(self, outcome: Outcome | None = None) -> Need | Job:
        """Go as far as possible without waiting. After a Job, call again with its outcome."""
        if self._finished:
            return self._linger()
        reads = 0
        try:
            while self._flush():
                event = self._steps.send(outcome)
                outcome = None
                if isinstance(event, bytes):
                    self._unsent = memoryview(event)
                elif event is Wait.INPUT:
                    reads += 1
                    if reads > READS_PER_TURN or not self._read():
                        return Need.READ
                elif event is Wait.TURN:
                    return Need.TURN
                else:
                    return event
            return Need.WRITE
        except StopIteration:
            pass
        except Exception as fault:  # whatever it was, it ends this connection and no other
            self.fault = fault
        self._finished = True
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)
        return self._linger()

    def close(self) -> None:
        """Let go of the socket and of any message."""
        self._steps.close()
        self.socket.close()

    def _read(self) -> bool:
        try:
            self.conversation.inbox.feed(self.socket.recv(CHUNK))
        except BlockingIOError:
            return False
        if self._over_tcp:  # Postfix holds its next write until this one is acknowledged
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

    def _linger(self) -> Need:
        # Closing with unread input resets the connection, and the client could lose our reply.
        try:
            return Need.READ if self.socket.recv(CHUNK) else Need.CLOSE
        except BlockingIOError:
            return Need.READ
        except OSError:
            return Need.CLOSE
