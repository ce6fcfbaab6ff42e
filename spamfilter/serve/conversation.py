"""What the protocols share. None sees a socket.

A protocol is a generator. It reads from an Inbox, and yields:

- bytes, to be sent before it is resumed;
- a job, and is resumed with the job's Outcome;
- Wait.INPUT when the Inbox has run dry, or Wait.TURN to let other clients go first.

When it returns, or raises ProtocolError, the connection is closed.
"""

import io
import re
from collections.abc import Collection, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from tempfile import TemporaryFile
from typing import IO, Any, Self, TypeAlias, TypeVar

from spamfilter.errors import SpamFilterError
from spamfilter.mail.limits import MAX_BYTES
from spamfilter.mail.verdict_headers import Judgement

CHUNK = 96 * 1024  # below the size at which each allocation becomes a system call
IN_MEMORY = 1024 * 1024  # a larger message waits on disk
SENT_HEAD = 64 * 1024  # the most that is learned of an outgoing message's headers

# An envelope that has been parsed takes about eight times its own size, and has a limit.
_PARSED_FACTOR, MAX_ENVELOPE = 8, 256 * 1024

_BLANK_LINE = re.compile(rb"\n\r?\n")


class ProtocolError(SpamFilterError):
    """The client broke the protocol. The message is fixed text, never the client's own."""


class Refusal(ProtocolError):
    """A request that will not be served, with the status that its protocol gives for that."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Wait(Enum):
    """What a client waits for, unless that is a job's outcome."""

    INPUT = auto()
    TURN = auto()
    OUTPUT = auto()  # room to send
    NOTHING = auto()  # it is done, and is to be closed


class MessageBuffer:
    """The first `limit` bytes of a message. A large one waits in a nameless temporary file."""

    def __init__(self, limit: int) -> None:
        self._file: IO[bytes] = io.BytesIO()  # SpooledTemporaryFile is slower for small mail
        self.limit = limit
        self.size = 0  # of all that was offered, kept or not
        self.kept = 0
        self.window = 0  # the most of it that a decompressor keeps too
        self._fault: OSError | None = None

    @classmethod
    def holding(cls, raw: bytes) -> Self:
        """A buffer around a message that is in memory already."""
        buffer = cls(len(raw))
        buffer._file, buffer.size = io.BytesIO(raw), len(raw)
        return buffer

    def __reduce__(self) -> tuple[Any, ...]:
        return self.holding, (self.read(MAX_BYTES),)

    def close(self) -> None:
        """Drop the message."""
        self.kept = 0
        with suppress(OSError):  # bytes that a full disk refused are no longer wanted
            self._file.close()

    @property
    def overflowed(self) -> bool:
        """Whether some of the message was left out."""
        return self.size > self.limit

    def write(self, data: bytes | bytearray) -> None:
        """Keep as much of `data` as fits. A full disk shows later, when the message is read."""
        if self.size < self.limit and not self._fault:
            try:
                if self.size <= IN_MEMORY < min(self.size + len(data), self.limit):
                    kept, self._file = self.read(IN_MEMORY), TemporaryFile()  # noqa: SIM115
                    self._file.write(kept)
                self.kept += self._file.write(memoryview(data)[: self.limit - self.size])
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


@dataclass(slots=True, eq=False)
class Job:
    """What a protocol wants done with a message."""

    message: MessageBuffer
    queue_id: str
    user: str | None = None
    personal: bool = False  # whether the user's own model takes part


@dataclass(slots=True, eq=False)
class Score(Job):
    """Judge a message. The outcome is a Judgement."""

    users: Collection[str] = ()  # whom it is for, if that is several
    is_probe: bool = False  # from `doctor`, and no mail
    is_repeat: bool = False  # judged already, on its way in, and now again at delivery


@dataclass(slots=True, eq=False)
class Teach(Job):
    """Learn a message as `label`, or forget it if that is None. The outcome is a Receipt."""

    label: str | None = None
    teacher: str = "spamd"


@dataclass(slots=True, eq=False)
class Outgoing(Job):
    """Let a user's own message pass, and learn whom it is for. The outcome says nothing."""

    recipients: Sequence[str] = ()
    teaches: bool = True


@dataclass(frozen=True, slots=True)
class Receipt:
    """Whether a lesson changed the store. Without an `error`, it is durable."""

    changed: bool = False
    error: str | None = None


Outcome: TypeAlias = Judgement | Receipt
T = TypeVar("T")
Steps: TypeAlias = Generator[bytes | Job | Wait, Any, T]


class Inbox:
    """The bytes that a client has sent and its protocol has yet to read."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self.ended = False
        self.received = 0  # since the client was last between messages

    def feed(self, data: bytes) -> None:
        """Add what has arrived; no bytes means that the client has finished."""
        self.buffer += data
        self.received += len(data)
        self.ended = not data

    def is_empty(self) -> Steps[bool]:
        """Wait for another request, and say whether the client has finished instead."""
        self.received = len(self.buffer)
        while not (self.buffer or self.ended):
            yield Wait.INPUT
        return not self.buffer

    def starts_with(self, prefix: bytes) -> Steps[bool]:
        """Wait until it is clear whether these bytes come next. They stay unread."""
        while len(self.buffer) < len(prefix) and prefix.startswith(self.buffer) and not self.ended:
            yield Wait.INPUT
        return self.buffer.startswith(prefix)

    def take(self, most: int) -> Steps[bytearray]:
        """Read what has arrived, up to `most` bytes. No bytes means that the client is done."""
        while not (self.buffer or self.ended):
            yield Wait.INPUT
        data = self.buffer[:most]
        del self.buffer[:most]
        return data

    def line(self, limit: int) -> Steps[str]:
        """Read a line of at most `limit` bytes, and drop its ending."""
        while (end := self.buffer.find(b"\n", 0, limit)) < 0:
            if len(self.buffer) >= limit:
                raise ProtocolError("line too long")
            if self.ended:
                raise ProtocolError("request cut short")
            yield Wait.INPUT
        line = self.buffer[:end].decode(errors="surrogateescape")
        del self.buffer[: end + 1]
        return line.removesuffix("\r")


class Conversation:
    """One client's side of a protocol."""

    name: str

    def __init__(self) -> None:
        self.inbox = Inbox()
        self.in_flight = False  # whether closing now would cut a message off
        self._buffers: list[MessageBuffer] = []

    def run(self) -> Steps[None]:
        """Talk to the client until either side has finished."""
        raise NotImplementedError

    def new_buffer(self, limit: int) -> MessageBuffer:
        """Room for a message, until `end_message`."""
        self._buffers.append(MessageBuffer(limit))
        return self._buffers[-1]

    def end_message(self) -> None:
        """Let go of all that belongs to the current message."""
        while self._buffers:
            self._buffers.pop().close()
        self.in_flight = False

    def held(self) -> int:
        """About how many bytes of memory and disk this client takes."""
        parsed = _PARSED_FACTOR * min(self.inbox.received, MAX_ENVELOPE)
        messages = [each.kept + min(each.kept, each.window) for each in self._buffers]
        return parsed + len(self.inbox.buffer) + sum(messages)

    def hand_over(self, other: "Conversation") -> Steps[None]:
        """Let another protocol serve this client."""
        other.inbox, other._buffers = self.inbox, self._buffers
        return other.run()
