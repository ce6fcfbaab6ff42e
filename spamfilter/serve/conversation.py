"""What the protocols share. None sees a socket.

A protocol is a generator. It reads from an Inbox, and yields:

- bytes, to be sent before it is resumed;
- a job, and is resumed with the job's Outcome;
- Wait.INPUT when the Inbox has run dry, or Wait.TURN to let other clients go first.

When it returns, or raises ProtocolError, the connection is closed.
"""

import io
import re
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from tempfile import TemporaryFile
from typing import IO, Any, TypeAlias, TypeVar

from spamfilter.errors import SpamFilterError
from spamfilter.mail.verdict_headers import Judgement

CHUNK = 96 * 1024  # below the size at which each allocation becomes a system call
# The most of one message that a connection holds in memory.
IN_MEMORY = 1024 * 1024
SENT_HEAD = 64 * 1024  # the most that is learned of an outgoing message's headers

_BLANK_LINE = re.compile(rb"\n\r?\n")


class ProtocolError(SpamFilterError):
    """The client broke the protocol. The message is fixed text, never the client's own."""


class Refusal(ProtocolError):
    """A request that will not be served, with the status that its protocol gives for that."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Wait(Enum):
    """Why a protocol pauses."""

    INPUT = auto()
    TURN = auto()


class Spool:
    """The first `limit` bytes of a message. A large one waits in a nameless temporary file."""

    def __init__(self, limit: int) -> None:
        self._file: IO[bytes] = io.BytesIO()  # SpooledTemporaryFile is slower for small mail
        self.limit = limit
        self.size = 0  # of all that was offered, kept or not
        self._fault: OSError | None = None

    def close(self) -> None:
        """Drop the message."""
        with suppress(OSError):  # bytes that a full disk refused are no longer wanted
            self._file.close()

    @property
    def overflowed(self) -> bool:
        """Whether some of the message was left out."""
        return self.size > self.limit

    def write(self, data: bytes) -> None:
        """Keep as much of `data` as fits. A full disk shows later, when the message is read."""
        if self.size < self.limit and not self._fault:
            try:
                if self.size <= IN_MEMORY < min(self.size + len(data), self.limit):
                    kept, self._file = self.read(IN_MEMORY), TemporaryFile()  # noqa: SIM115
                    self._file.write(kept)
                self._file.write(data[: self.limit - self.size])
            except OSError as fault:
                self._fault = fault
        self.size += len(data)

    def rewound(self) -> IO[bytes]:
        """The message as a file, at its start. Raises OSError if it could not be kept."""
        if self._fault:
            raise self._fault
        self._file.seek(0)
        return self._file

    def read(self, most: int) -> bytes:
        """The start of the message."""
        return self.rewound().read(min(most, self.size))

    def head(self, most: int) -> bytes:
        """The message's headers, or as many of them as fit."""
        start = self.read(most)
        blank = _BLANK_LINE.search(start)
        return start[: blank.start() + 1] if blank else start


@dataclass(slots=True)
class _Job:
    message: Spool
    queue_id: str
    user: str | None = None
    personal: bool = False  # whether the user's own model takes part


@dataclass(slots=True)
class Score(_Job):
    """Judge a message. The outcome is a Judgement."""

    counts: bool = True  # as mail: a probe does not, nor does a message that is judged again


@dataclass(slots=True)
class Teach(_Job):
    """Learn a message as `label`, or forget it if that is None. The outcome is a Receipt."""

    label: str | None = None
    teacher: str = "spamd"


@dataclass(slots=True)
class Outgoing(_Job):
    """Let a user's own message pass, and learn whom it is for. The outcome says nothing."""

    recipients: Sequence[str] = ()
    teaches: bool = True


@dataclass(frozen=True, slots=True)
class Receipt:
    """Whether a lesson changed the store. Without an `error`, it is durable."""

    changed: bool = False
    error: str | None = None


Job: TypeAlias = Score | Teach | Outgoing
Outcome: TypeAlias = Judgement | Receipt
T = TypeVar("T")
Steps: TypeAlias = Generator[bytes | Job | Wait, Any, T]


def failure(job: Job, code: str) -> Outcome:
    """The outcome of a job that could not be done."""
    return Judgement(error=code) if isinstance(job, Score) else Receipt(error=code)


@dataclass(frozen=True, slots=True)
class Deferred:
    """A job on another thread. It is given up after `patience` seconds."""

    future: Future[Judgement] | Future[Receipt]
    patience: float


class Inbox:
    """The bytes that a client has sent and its protocol has yet to read."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self.ended = False

    def feed(self, data: bytes) -> None:
        """Add what has arrived; no bytes means that the client has finished."""
        self.buffer += data
        self.ended = not data

    def is_empty(self) -> Steps[bool]:
        """Whether the client has finished with nothing left to read."""
        while not (self.buffer or self.ended):
            yield Wait.INPUT
        return not self.buffer

    def take(self, size: int) -> Steps[bytes]:
        """Read `size` bytes, or fewer if the client finishes first."""
        while len(self.buffer) < size and not self.ended:
            yield Wait.INPUT
        data = bytes(self.buffer if size >= len(self.buffer) else self.buffer[:size])
        del self.buffer[:size]
        return data

    def line(self, limit: int) -> Steps[bytes]:
        """Read a line of at most `limit` bytes, and drop its ending."""
        while (end := self.buffer.find(b"\n", 0, limit)) < 0:
            if len(self.buffer) >= limit:
                raise ProtocolError("line too long")
            if self.ended:
                raise ProtocolError("request cut short")
            yield Wait.INPUT
        line = bytes(self.buffer[:end])
        del self.buffer[: end + 1]
        return line.removesuffix(b"\r")


class Conversation:
    """One client's side of a protocol."""

    name: str

    def __init__(self) -> None:
        self.inbox = Inbox()
        self.in_flight = False  # whether closing now would cut a message off

    def run(self) -> Steps[None]:
        """Talk to the client until either side has finished."""
        raise NotImplementedError
