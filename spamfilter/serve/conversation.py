"""What the protocols share. None sees a socket.

A protocol is a generator. It reads from an Inbox, and yields:

- bytes, to be sent before it is resumed;
- a job, and is resumed with the job's Outcome;
- Wait.INPUT when the Inbox has run dry, or Wait.TURN to let other clients go first.

When it returns, or raises ProtocolError, the connection is closed.
"""

import io
import re
import zlib
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from tempfile import TemporaryFile
from typing import IO, Any, Self, TypeAlias, TypeVar

import zstandard

from spamfilter.errors import SpamFilterError
from spamfilter.filter import SpamFilter
from spamfilter.mail.limits import MAX_BYTES
from spamfilter.mail.verdict_headers import Judgement

CHUNK = 96 * 1024  # below the size at which each allocation becomes a system call
IN_MEMORY = 1024 * 1024  # a larger message waits on disk
MAX_WINDOW = 8 << 20  # the most that RFC 8878 asks of a zstd decoder
_ZSTD_STEP = 128  # bytes; each four can stand for 128 kB

# An envelope that has been parsed takes about eight times its own size, and has a limit.
_PARSED_FACTOR, MAX_ENVELOPE = 8, 256 * 1024

_BLANK_LINE = re.compile(rb"\n\r?\n")


class ProtocolError(SpamFilterError):
    """A request that will not be served. The reason is fixed text, never the client's own.

    Without a `status`, the protocol answers with its usual one for a bad request.
    """

    def __init__(self, reason: str, status: int | None = None) -> None:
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
                self._file.write(memoryview(data)[: self.limit - self.size])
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
        file = self.rewound()
        if isinstance(file, io.BytesIO):
            return file.getvalue()[:most]  # for the whole message, this copies nothing
        return file.read(min(most, self.size))

    def head(self, most: int) -> bytes:
        """The message's headers, or as many of them as fit."""
        start = self.read(most)
        blank = _BLANK_LINE.search(start)
        return start[: blank.start() + 1] if blank else start

    def held(self) -> int:
        """About how many bytes of memory and disk it takes."""
        kept = min(self.size, self.limit)
        return kept + min(kept, self.window)


@dataclass(slots=True, eq=False)
class Job:
    """What a protocol wants done with a message."""

    message: MessageBuffer
    queue_id: str
    user: str | None = None
    personal: bool = False  # whether the user's own model takes part

    def filter_from(self, spam_filter: SpamFilter) -> SpamFilter:
        """The filter for this job. A daemon that was started with --user stays that user's."""
        if self.user and (self.personal or spam_filter.user is None):
            return spam_filter.for_user(self.user, personal=self.personal, shares=True)
        return spam_filter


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

    head: bytes = b""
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


class Upload:
    """Fills a buffer from a request's body, which may be compressed by "zlib" or "zstd".

    Whatever does not fit is passed over, unless there is a status for a message that is
    `too_large`.
    """

    def __init__(
        self, message: MessageBuffer, compression: str | None, too_large: int | None
    ) -> None:
        self._message, self._compression, self._too_large = message, compression, too_large
        self._inflater: Any = None
        if compression == "zlib":
            self._inflater = zlib.decompressobj()
        elif compression == "zstd":
            self._inflater = zstandard.ZstdDecompressor(max_window_size=MAX_WINDOW).decompressobj()
            message.window = MAX_WINDOW

    def add(self, data: bytes | bytearray) -> Steps[None]:
        """Take the next piece of the body."""
        if not self._inflater:
            self._message.write(data)
        elif not self._message.overflowed:
            yield from self._inflate(data)
        if self._too_large and self._message.overflowed:
            raise ProtocolError("message too large", self._too_large)

    def finish(self) -> None:
        """Refuse a compressed body that has ended too soon."""
        if self._inflater and not (self._inflater.eof or self._message.overflowed):
            raise ProtocolError("message cut short")

    def _inflate(self, data: bytes | bytearray) -> Steps[None]:
        """Decompress no further than the buffer can hold, and let other clients take turns."""
        message, bad_data = self._message, f"bad {self._compression} data"
        pause_at = message.size + CHUNK
        try:
            for plain in self._inflated_pieces(data):
                message.write(plain)
                if message.overflowed:
                    return
                if message.size >= pause_at:
                    pause_at = message.size + CHUNK
                    yield Wait.TURN
        except (zlib.error, zstandard.ZstdError):
            raise ProtocolError(bad_data) from None
        if self._inflater.unused_data:
            raise ProtocolError(bad_data)

    def _inflated_pieces(self, data: bytes | bytearray) -> Iterator[bytes]:
        if self._compression == "zlib":
            while plain := self._inflater.decompress(data, CHUNK):
                yield plain
                data = self._inflater.unconsumed_tail
        else:  # it cannot limit its output, so it gets little input
            for start in range(0, len(data), _ZSTD_STEP):
                yield self._inflater.decompress(data[start : start + _ZSTD_STEP])


class Inbox:
    """What a client has sent: bytes that its protocol has yet to read, and the current message."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self.ended = False
        self.in_flight = True  # whether closing now could cut a message off
        self._received = 0  # since the client was last between messages
        self._messages: list[MessageBuffer] = []

    def feed(self, data: bytes) -> None:
        """Add what has arrived; no bytes means that the client has finished."""
        self.buffer += data
        self._received += len(data)
        self.ended = not data

    def begin_request(self) -> None:
        """Stop counting what was parsed so far. The protocol must hold none of it any more."""
        self._received = len(self.buffer)

    def is_empty(self) -> Steps[bool]:
        """Wait for another request, and say whether the client has finished instead."""
        self.begin_request()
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

    def new_buffer(self, limit: int) -> MessageBuffer:
        """Room for a message, until `end_message`."""
        self._messages.append(MessageBuffer(limit))
        return self._messages[-1]

    def end_message(self) -> None:
        """Let go of all that belongs to the current message."""
        while self._messages:
            self._messages.pop().close()
        self.in_flight = False

    def held(self) -> int:
        """About how many bytes of memory and disk this client takes."""
        parsed = _PARSED_FACTOR * min(self._received, MAX_ENVELOPE)
        return parsed + len(self.buffer) + sum(map(MessageBuffer.held, self._messages))
