"""The milter protocol, versions 2 to 6, as Postfix and Sendmail speak it.

A frame is a 4-byte length, a command byte and data. One connection carries many messages.
Edits may be sent only at the end of a message, before the final answer.
"""

import struct
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from email.utils import format_datetime
from functools import lru_cache

from spamfilter.mail.verdict_headers import Judgement
from spamfilter.serve.conversation import Inbox, MessageBuffer, Outgoing, ProtocolError, Steps, Wait
from spamfilter.serve.policy import MAX_RECIPIENTS, PROBE_ID, Policy

VERSION = 6
MAX_FRAME = 2 * 1024 * 1024
MAX_VALUE = 512  # characters of an address, a host name or a macro
REJECTION = b"550 5.7.1 Message rejected as spam"

# Commands from the mail server.
NEGOTIATE, MACROS, CONNECT, HELO, MAIL, RECIPIENT, DATA, UNKNOWN = b"ODCHMRTU"
HEADER, END_OF_HEADERS, BODY, END_OF_MESSAGE, ABORT, QUIT, NEXT_CLIENT = b"LNBEAQK"

# Actions that we ask leave for.
ADD_HEADERS, CHANGE_HEADERS = 0x01, 0x10

# For each command that is answered, the protocol flag that waives the answer. MAIL is always
# answered: otherwise it sits in Postfix's buffer, and a shutdown would miss its message.
NO_ANSWER = {
    HEADER: 0x80,
    CONNECT: 0x1000,
    HELO: 0x2000,
    MAIL: 0,
    RECIPIENT: 0x8000,
    DATA: 0x10000,
    UNKNOWN: 0x20000,
    END_OF_HEADERS: 0x40000,
    BODY: 0x80000,
}
SKIP_UNKNOWN, LEADING_SPACE = 0x100, 0x100000
WANTED_FLAGS = sum(NO_ANSWER.values()) | SKIP_UNKNOWN | LEADING_SPACE

_PREFIX = struct.Struct("!IB")  # a frame's length and command
_MACROS_USED = {"i", "j", "tls_version", "auth_authen"}


def frame(command: bytes, data: bytes = b"") -> bytes:
    """One packet, as it goes on the wire."""
    return (len(data) + 1).to_bytes(4) + command + data


CONTINUE = frame(b"c")


@dataclass(slots=True)
class Envelope:
    """What the mail server has said about the client and the current message."""

    client_name: str = ""
    client_address: str = ""
    client_port: int = 0
    helo: str = ""
    recipients: list[str] = field(default_factory=list)
    macros: dict[str, str] = field(default_factory=dict)
    login: str = ""  # of the sender, if the mail server has checked it


class Milter:
    """Tags each message, or rejects it at `reject_score`. A user's own mail passes as it is."""

    def __init__(self, policy: Policy, inbox: Inbox) -> None:
        inbox.in_flight = False  # a mail server connects long before it has a message
        self._inbox = inbox
        self._policy = policy
        self._version = self._actions = self._flags = 0
        self._envelope = Envelope()
        self._message: MessageBuffer | None = None  # the copy that is scored
        self._in_body = False
        self._forged: Counter[str] = Counter()  # the verdict headers that it came with

    def run(self) -> Steps[None]:
        """Answer frames until the mail server quits."""
        inbox = self._inbox
        while True:
            headers, command, data = self._take_frames()
            if headers:
                self._add_headers(headers)
                if not self._flags & NO_ANSWER[HEADER]:
                    yield CONTINUE * len(headers)
            if command is None:
                if not inbox.ended:
                    yield Wait.INPUT
                elif inbox.buffer:
                    raise ProtocolError("frame cut short")
                else:
                    return
            elif command == QUIT:
                return
            elif command == NEGOTIATE:
                yield self._negotiate(data)
            elif not self._version:
                raise ProtocolError("no negotiation")
            elif command == END_OF_MESSAGE:
                yield from self._finish(data)
                yield Wait.TURN
            else:
                self._note(command, data)
                if command in NO_ANSWER and not self._flags & NO_ANSWER[command]:
                    yield CONTINUE

    def _end_message(self) -> None:
        self._inbox.end_message()
        self._inbox.begin_request()
        self._message, self._in_body = None, False
        self._forged.clear()
        self._envelope.login, self._envelope.recipients = "", []

    def _take_frames(self) -> tuple[list[bytearray], int | None, bytearray]:
        """Take any headers that have arrived, and the next other command with its data, if it has.

        Most frames are headers, and they cost far less when they are handled together.
        """
        headers: list[bytearray] = []
        buffer, start, size = self._inbox.buffer, 0, len(self._inbox.buffer)
        while start + 5 <= size:
            length, command = _PREFIX.unpack_from(buffer, start)
            if not 0 < length <= MAX_FRAME - 4:
                raise ProtocolError("bad frame length")
            if (end := start + 4 + length) > size:
                break
            if command != HEADER or not self._version:
                data = buffer[start + 5 : end]
                del buffer[:end]
                return headers, command, data
            headers.append(buffer[start + 5 : end - 1])  # without the NUL that ends it
            start = end
        del buffer[:start]
        return headers, None, bytearray()

    def _negotiate(self, data: bytearray) -> bytes:
        if len(data) < 12:
            raise ProtocolError("bad negotiation")
        version, actions, flags = struct.unpack_from("!III", data)
        if version < 2:
            raise ProtocolError("milter version too old")
        self._version = min(version, VERSION)
        self._actions = actions & (ADD_HEADERS | CHANGE_HEADERS)
        self._flags = flags & WANTED_FLAGS
        return frame(b"O", struct.pack("!III", self._version, self._actions, self._flags))

    def _note(self, command: int, data: bytearray) -> None:
        envelope = self._envelope
        if command == BODY:
            self._add_body(data)
        elif command == MACROS:
            words = data[1:8192].decode("latin-1").split("\0")
            for name, value in zip(words[::2], words[1::2], strict=False):
                if (name := name.strip("{}")) in _MACROS_USED:
                    envelope.macros[name] = value[:MAX_VALUE]
        elif command == CONNECT:
            host, _, rest = data.partition(b"\0")  # then a family byte, a port and an address
            envelope.client_name, envelope.client_address = _first(host), _first(rest[3:])
            envelope.client_port = int.from_bytes(rest[1:3])
        elif command == HELO:
            envelope.helo = _first(data)
        elif command == MAIL:
            self._end_message()
            envelope.login = envelope.macros.pop("auth_authen", "")  # it comes with each MAIL
            self._inbox.in_flight = True
        elif command == RECIPIENT:
            if len(envelope.recipients) < MAX_RECIPIENTS:
                envelope.recipients.append(_first(data))
        elif command == ABORT:
            self._end_message()
            envelope.macros.pop("i", None)
        elif command == NEXT_CLIENT:
            self._end_message()
            self._envelope = Envelope()
        elif command not in NO_ANSWER:
            raise ProtocolError("unknown command")

    def _add_headers(self, headers: list[bytearray]) -> None:
        """Each is a name, a NUL and a value."""
        colon = b":" if self._flags & LEADING_SPACE else b": "
        lines = b"\n".join([*headers, b""]).replace(b"\0", colon)
        self._current().write(lines)
        self._policy.count_forged(lines, self._forged)

    def _add_body(self, chunk: bytearray) -> None:
        message = self._current()
        if not self._in_body:
            self._in_body = True
            message.write(b"\n")
        message.write(chunk)

    def _finish(self, last_chunk: bytearray) -> Steps[None]:
        policy, envelope = self._policy, self._envelope
        self._add_body(last_chunk)
        queue_id, recipients = envelope.macros.pop("i", ""), [*map(_utf8, envelope.recipients)]
        job = policy.job_for(self._current(), queue_id, _utf8(envelope.login), recipients)
        judgement: Judgement = yield job
        if isinstance(job, Outgoing):
            yield CONTINUE
        elif queue_id == PROBE_ID:
            store = f"{policy.prefix}-Store", policy.digest
            yield self._edits([*policy.headers(judgement), store]) + CONTINUE
        elif policy.rejects(judgement):
            yield frame(b"y", REJECTION + b"\0")
        else:
            yield self._edits(policy.headers(judgement)) + CONTINUE
        self._end_message()

    def _edits(self, added: list[tuple[str, str]]) -> bytes:
        edits = []
        if self._actions & CHANGE_HEADERS:
            forged = Counter(name.rstrip().lower() for name in self._forged.elements())
            for name, count in forged.items():
                # Highest first: each deletion renumbers those after it.
                for index in range(count, 0, -1):
                    edits.append(frame(b"m", index.to_bytes(4) + name.encode("latin-1") + b"\0\0"))
        if self._actions & ADD_HEADERS:
            space = " " if self._flags & LEADING_SPACE else ""
            headers = [f"{name}\0{space}{value}\0".encode() for name, value in added]
            if self._version > 2:
                edits += [frame(b"i", bytes(4) + header) for header in reversed(headers)]
            else:  # inserting at the top came later
                edits += [frame(b"h", header) for header in headers]
        return b"".join(edits)

    def _current(self) -> MessageBuffer:
        if self._message is None:
            self._message = self._inbox.new_buffer(self._policy.bytes_needed(self._envelope.login))
            self._message.write(received_header(self._envelope, date_at(int(time.time()))))
            self._inbox.in_flight = True
        return self._message


def received_header(envelope: Envelope, date: str) -> bytes:
    """The Received header that Postfix writes, but hides from its milters.

    Mail that is learned from a mailbox has that header, and it is strong evidence. So the copy
    that is scored has one too. It never reaches the delivered message.
    """
    macros = envelope.macros
    by = f"by {macros.get('j', 'localhost')} (Postfix)"
    queue_id = f"id {macros.get('i', '')}"
    if not envelope.client_port:  # handed to the sendmail command, not sent by SMTP
        lines = [by, f"{queue_id}; {date}"]
    else:
        by += " with ESMTPS" if macros.get("tls_version") else " with ESMTP"
        if len(envelope.recipients) == 1:
            rest = [f"{by} {queue_id}", f"for {envelope.recipients[0]}; {date}"]
        else:
            rest = [by, f"{queue_id}; {date}"]
        lines = [f"from {_client(envelope)}", *rest]
    # The client chose its HELO name, and must not start a header of its own with it.
    folded = "\n\t".join(line.replace("\r", "?").replace("\n", "?") for line in lines)
    return f"Received: {folded}\n".encode("latin-1", "replace")


def _client(envelope: Envelope) -> str:
    name = "unknown" if envelope.client_name.startswith("[") else envelope.client_name
    address = envelope.client_address.removeprefix("IPv6:")
    return f"{envelope.helo or name} ({name} [{'IPv6:' if ':' in address else ''}{address}])"


@lru_cache(1)
def date_at(second: int) -> str:
    """A moment as a Received header gives it, in the local time zone."""
    now = datetime.fromtimestamp(second).astimezone()
    return f"{format_datetime(now)} ({now.tzname()})"


def _first(data: bytearray) -> str:
    """The first of some NUL-separated values."""
    return data[:MAX_VALUE].decode("latin-1").partition("\0")[0]


def _utf8(text: str) -> str:
    """An address as SMTPUTF8 means it."""
    return text if text.isascii() else text.encode("latin-1").decode(errors="replace")
