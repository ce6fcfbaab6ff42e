"""The milter protocol, versions 2 to 6, as Postfix and Sendmail speak it.

A frame is a 4-byte length, a command byte and data. One connection carries many messages.
Edits may be sent only at the end of a message, before the final answer.
"""

import struct
import time
from collections import Counter

from spamfilter.mail.verdict_headers import Judgement
from spamfilter.serve.conversation import (
    CHUNK,
    SENT_HEAD,
    Conversation,
    Outgoing,
    ProtocolError,
    Score,
    Spool,
    Steps,
    Wait,
)
from spamfilter.serve.policy import MAX_FORGED_NAMES, MAX_RECIPIENTS, PROBE_ID, Policy
from spamfilter.serve.received import Envelope, date_at, received_header

VERSION = 6
MAX_FRAME = 2 * 1024 * 1024
FRAMES_PER_TURN = 256
MAX_MACROS = 100
MAX_ADDRESS = 512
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

_LENGTH = struct.Struct("!I")


def frame(command: bytes, data: bytes = b"") -> bytes:
    """One packet, as it goes on the wire."""
    return _LENGTH.pack(len(data) + 1) + command + data


CONTINUE = frame(b"c")


class _Message:
    """The copy that is scored, and a count of the verdict headers that the original came with."""

    def __init__(self, envelope: Envelope, policy: Policy, limit: int, flags: int) -> None:
        self.spool = Spool(limit)
        self._policy = policy
        self.forged: Counter[str] = Counter()
        self._in_body = False
        self._colon = b":" if flags & LEADING_SPACE else b": "
        # Headers gather here, as a write to the spool costs more than the rest of their handling.
        self._head = bytearray(received_header(envelope, date_at(int(time.time()))))

    def add_header(self, data: bytes) -> None:
        name, _, value = data.removesuffix(b"\0").partition(b"\0")
        key = name.decode("latin-1").strip().lower()
        # A flood of made-up names must neither fill memory nor shield a forgery that matters.
        if self._policy.is_replaced(key) and (
            len(self.forged) < MAX_FORGED_NAMES
            or key in self.forged
            or key in map(str.lower, self._policy.own_names)
        ):
            self.forged[key] += 1
        self._head += name + self._colon + value + b"\n"
        if len(self._head) > CHUNK:
            self._write(b"")

    def add_body(self, chunk: bytes) -> None:
        if not self._in_body:
            self._in_body = True
            self._head += b"\n"
        self._write(chunk)

    def _write(self, chunk: bytes) -> None:
        if self._head:
            self.spool.write(bytes(self._head))
            self._head.clear()
        self.spool.write(chunk)


class Milter(Conversation):
    """Tags each message, or rejects it at `reject_score`. A user's own mail passes as it is."""

    name = "milter"

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._policy = policy
        self._login = ""  # of the current message's sender, if the mail server has checked it
        self._version = self._actions = self._flags = 0
        self._envelope = Envelope()
        self._message: _Message | None = None

    def run(self) -> Steps[None]:
        """Answer frames until the mail server quits."""
        try:
            while True:
                packets = self._take_packets()
                for command, data in packets:
                    if command == HEADER and self._message and self._flags & NO_ANSWER[HEADER]:
                        self._message.add_header(data)  # most frames, so they go the shortest way
                    elif command == QUIT:
                        return
                    elif command == END_OF_MESSAGE and self._version:
                        yield from self._finish(data)
                    elif answer := self._handle(command, data):
                        yield answer
                if packets:
                    if command == END_OF_MESSAGE or len(packets) == FRAMES_PER_TURN:
                        yield Wait.TURN
                elif not self.inbox.ended:
                    yield Wait.INPUT
                elif self.inbox.buffer:
                    raise ProtocolError("frame cut short")
                else:
                    return
        finally:
            self._drop_message()

    def _take_packets(self) -> list[tuple[int, bytes]]:
        """Take the commands and data that have arrived whole, up to the end of one message."""
        buffer, start = self.inbox.buffer, 0
        packets: list[tuple[int, bytes]] = []
        with memoryview(buffer) as view:
            size = len(view)
            for _ in range(FRAMES_PER_TURN):
                if start + 4 > size:
                    break
                [length] = _LENGTH.unpack_from(view, start)
                if not 0 < length <= MAX_FRAME - 4:
                    if packets:
                        break
                    raise ProtocolError("bad frame length")
                if (end := start + 4 + length) > size:
                    break
                command = view[start + 4]
                packets.append((command, view[start + 5 : end].tobytes()))
                start = end
                if command == END_OF_MESSAGE:
                    break
        del buffer[:start]
        return packets

    def _handle(self, command: int, data: bytes) -> bytes:
        """Take in one command, and return its answer, if it has one."""
        if command == NEGOTIATE:
            return self._negotiate(data)
        if not self._version:
            raise ProtocolError("no negotiation")
        self._note(command, data)
        return CONTINUE if command in NO_ANSWER and not self._flags & NO_ANSWER[command] else b""

    def _negotiate(self, data: bytes) -> bytes:
        if len(data) < 12:
            raise ProtocolError("bad negotiation")
        version, actions, flags = struct.unpack_from("!III", data)
        if version < 2:
            raise ProtocolError("milter version too old")
        self._version = min(version, VERSION)
        self._actions = actions & (ADD_HEADERS | CHANGE_HEADERS)
        self._flags = flags & WANTED_FLAGS
        return frame(b"O", struct.pack("!III", self._version, self._actions, self._flags))

    def _note(self, command: int, data: bytes) -> None:
        envelope = self._envelope
        if command == HEADER:
            self._current().add_header(data)
        elif command == BODY:
            self._current().add_body(data)
        elif command == MACROS:
            words = _strings(data[1:])
            for macro, text in zip(words[::2], words[1::2], strict=False):
                macro = macro.strip("{}")
                if len(envelope.macros) < MAX_MACROS or macro in envelope.macros:
                    envelope.macros[macro] = text
        elif command == CONNECT:
            host, _, rest = data.partition(b"\0")  # then a family byte, a port and an address
            envelope.client_name = _strings(host)[0]
            envelope.client_port = int.from_bytes(rest[1:3])
            envelope.client_address = _strings(rest[3:])[0]
        elif command == HELO:
            envelope.helo = _strings(data)[0]
        elif command == MAIL:
            self._drop_message()
            self._login = envelope.macros.pop("auth_authen", "")  # it comes with each MAIL
            self.in_flight = True
        elif command == RECIPIENT:
            if len(envelope.recipients) < MAX_RECIPIENTS:
                envelope.recipients.append(_strings(data)[0][:MAX_ADDRESS])
        elif command == ABORT:
            self._drop_message()
            envelope.macros.pop("i", None)
        elif command == NEXT_CLIENT:
            self._drop_message()
            self._envelope = Envelope()
        elif command not in NO_ANSWER:
            raise ProtocolError("unknown command")

    def _finish(self, last_chunk: bytes) -> Steps[None]:
        policy, recipients, message = self._policy, self._envelope.recipients, self._current()
        message.add_body(last_chunk)
        queue_id, personal = self._envelope.macros.pop("i", ""), policy.settings.personal_models
        if self._login:
            addresses = [_utf8(recipient).strip("<>") for recipient in recipients]
            sender = policy.user_at(_utf8(self._login))
            yield Outgoing(message.spool, queue_id, sender, personal, addresses)
            yield CONTINUE
        else:
            user, is_probe = policy.sole_user(map(_utf8, recipients)), queue_id == PROBE_ID
            judgement: Judgement = yield Score(
                message.spool, queue_id, user, personal, not is_probe
            )
            headers = policy.headers(judgement)
            if is_probe:
                headers.append((f"{policy.prefix}-Store", policy.digest))
            if policy.rejects(judgement) and not is_probe:
                yield frame(b"y", REJECTION + b"\0")
            else:
                yield self._edits(message.forged, headers) + CONTINUE
        self._drop_message()

    def _edits(self, forged: Counter[str], added: list[tuple[str, str]]) -> bytes:
        edits = []
        if self._actions & CHANGE_HEADERS:
            for name, count in forged.items():
                # Highest first: each deletion renumbers those after it.
                for index in range(count, 0, -1):
                    edits.append(frame(b"m", index.to_bytes(4) + name.encode("latin-1") + b"\0\0"))
        if self._actions & ADD_HEADERS:
            space = " " if self._flags & LEADING_SPACE else ""
            headers = [f"{n}\0{space}{v}\0".encode() for n, v in added]
            if self._version > 2:
                edits += [frame(b"i", bytes(4) + header) for header in reversed(headers)]
            else:  # inserting at the top came later
                edits += [frame(b"h", header) for header in headers]
        return b"".join(edits)

    def _current(self) -> _Message:
        if self._message is None:
            limit = SENT_HEAD if self._login else self._policy.settings.max_scan_bytes
            self._message = _Message(self._envelope, self._policy, limit, self._flags)
            self.in_flight = True
        return self._message

    def _drop_message(self) -> None:
        if self._message:
            self._message.spool.close()
        self._message = None
        self._envelope.recipients = []
        self._login = ""
        self.in_flight = False


def _utf8(text: str) -> str:
    """An address as SMTPUTF8 means it."""
    return text if text.isascii() else text.encode("latin-1").decode(errors="replace")


def _strings(data: bytes) -> list[str]:
    """NUL-separated envelope values. Real ones are short."""
    return data[:8192].decode("latin-1").split("\0")
