"""SpamAssassin's spamd protocol, as spamc, Exim and aiospamc speak it.

One request a connection: `VERB SPAMC/1.5`, headers, a blank line, then the message.
STORE is our own verb, and Probe our own header. Both ask which store the daemon reads.
"""

import re
from typing import NamedTuple

from spamfilter.errors import NotAllowedError
from spamfilter.mail.header_names import is_last_hop
from spamfilter.mail.verdict_headers import Judgement, tagged_head
from spamfilter.serve.conversation import (
    CHUNK,
    Inbox,
    MessageBuffer,
    ProtocolError,
    Receipt,
    Score,
    Steps,
    Teach,
    Upload,
    Wait,
)
from spamfilter.serve.policy import PROBE_ID, Policy
from spamfilter.serve.rspamd import EXIM_REQUEST, Http
from spamfilter.settings import is_user_name
from spamfilter.settings.serve import SPAM_POINTS

MAX_LINE = 8192
MAX_HEADERS = 64
SCORING_VERBS = {"CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS"}

# Statuses are those of sysexits.h.
EX_DATAERR, EX_IOERR, EX_TEMPFAIL, EX_PROTOCOL, EX_NOPERM = 65, 74, 75, 76, 77
OK = b"SPAMD/1.1 0 EX_OK\r\n"

_REQUEST_LINE = re.compile(r"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})\s*", re.ASCII)
# The protocol has no queue id, but the mail server's Received header names it.
_RECEIVED = re.compile(r"\n(?i:Received:).*+(?:\n[ \t].*+)*+")
_QUEUE_ID = re.compile(r"id (?<=\sid )([\w+/-]{1,64})", re.ASCII)


class _Command(NamedTuple):
    verb: str
    version: tuple[int, int]
    headers: dict[str, str]


class Spamd:
    """Serves one request."""

    def __init__(self, policy: Policy, inbox: Inbox) -> None:
        self._inbox = inbox
        self._policy = policy
        self._settings = policy.settings

    def run(self) -> Steps[None]:
        """Read the request and answer it. On any refusal, spamc passes the message on as it is."""
        if (yield from self._inbox.starts_with(EXIM_REQUEST)):  # with variant=rspamd
            yield from Http(self._policy, self._inbox).run()
            return
        try:
            yield from self._serve()
        except ProtocolError as fault:
            yield _failure(fault.status or EX_PROTOCOL, str(fault))
            raise
        except OSError:
            yield _failure(EX_IOERR, "cannot spool the message")
            raise

    def _serve(self) -> Steps[None]:
        if (yield from self._inbox.is_empty()):
            return  # a health check that only connects
        found = _REQUEST_LINE.fullmatch((yield from self._inbox.line(MAX_LINE)))
        if not found:
            raise ProtocolError("bad request line")
        verb = found[1]
        if verb == "PING":
            yield b"SPAMD/1.5 0 PONG\r\n"
        elif verb == "STORE":
            yield OK + f"Store: {self._policy.digest}\r\n\r\n".encode()
        elif verb == "TELL" or verb in SCORING_VERBS:
            request = _Command(verb, (int(found[2]), int(found[3])), (yield from self._headers()))
            yield from self._tell(request) if verb == "TELL" else self._score(request)
        elif verb != "SKIP":
            raise ProtocolError("unknown verb")

    def _headers(self) -> Steps[dict[str, str]]:
        headers: dict[str, str] = {}
        for _ in range(MAX_HEADERS):
            line = yield from self._inbox.line(MAX_LINE)
            if not line:
                return headers
            name, colon, value = line.partition(":")
            if not colon:
                raise ProtocolError("bad header line")
            headers[name.strip().lower()] = value.strip()
        raise ProtocolError("too many headers")

    def _score(self, request: _Command) -> Steps[None]:
        policy, settings = self._policy, self._settings
        echoes = request.verb in ("PROCESS", "HEADERS")
        limit = settings.max_message_bytes if echoes else settings.max_scan_bytes
        # Any client can claim any name, so only a Unix socket's clients are believed.
        user = _user(request) if policy.local else None
        if user and not (settings.personal_models or is_user_name(user)):
            user = None  # nobody has a list under such a name, and the shared model needs none
        message = yield from self._read_message(request, limit, EX_DATAERR if echoes else None)
        head = message.head(4096).decode("latin-1")
        is_repeat = bool(settings.milter and user) and f"{policy.prefix}-Verdict: " in head
        is_probe = "probe" in request.headers
        queue_id = PROBE_ID if is_probe else _queue_id(head)
        judgement: Judgement = yield Score(
            message, queue_id, user, settings.personal_models, (), is_probe, is_repeat
        )
        if echoes:
            yield from self._echo(request, judgement, message)
        else:
            body = _summary(request.verb, judgement).encode()
            store = f"Store: {policy.digest}\r\n" if is_probe else ""
            yield _reply_head(request, judgement, len(body), store) + body

    def _echo(self, request: _Command, judgement: Judgement, message: MessageBuffer) -> Steps[None]:
        """Send the tagged header block, and for PROCESS the body after it."""
        source = message.rewound()
        head = self._inbox.new_buffer(message.size + CHUNK)
        pieces = tagged_head(source, self._policy.headers(judgement), self._policy.prefix)
        for count, piece in enumerate(pieces, 1):
            head.write(piece)
            if count % 256 == 0:
                yield Wait.TURN
        files, length = [head.rewound()], head.size
        if request.verb == "PROCESS":
            files.append(source)
            length += message.size - source.tell()
        reply = _reply_head(request, judgement, length)
        for file in files:
            while chunk := file.read(CHUNK):
                reply += chunk
                if len(reply) >= CHUNK:
                    yield reply
                    reply = b""
        yield reply

    def _tell(self, request: _Command) -> Steps[None]:
        if not self._policy.may_teach:
            raise ProtocolError("TELL over TCP is off", EX_NOPERM)
        learn, forget = (_names_local(request.headers.get(name, "")) for name in ("set", "remove"))
        label = request.headers.get("message-class", "").lower()
        if learn and forget:
            raise ProtocolError("cannot both set and remove")
        if learn and label not in ("spam", "ham"):
            raise ProtocolError("Message-class must be spam or ham")
        receipt = Receipt()  # "remote" means shared blocklists, and we report to none
        limit = self._settings.max_message_bytes
        message = yield from self._read_message(request, limit, too_large=EX_DATAERR)
        if learn or forget:
            queue_id = _queue_id(message.head(4096).decode("latin-1"))
            author = _user(request), self._policy.teaches_personal
            receipt = yield Teach(message, queue_id, *author, label if learn else None)
        if receipt.error:
            is_final = receipt.error == NotAllowedError.code
            yield _failure(EX_NOPERM if is_final else EX_TEMPFAIL, receipt.error)
        elif receipt.changed:
            yield OK + (b"DidSet" if learn else b"DidRemove") + b": local\r\n\r\n"
        else:
            yield OK + b"\r\n"

    def _read_message(
        self, request: _Command, limit: int, too_large: int | None
    ) -> Steps[MessageBuffer]:
        left = _content_length(request)
        compression = request.headers.get("compress")
        if compression is not None and compression.lower() != "zlib":
            raise ProtocolError("unknown compression")
        message = self._inbox.new_buffer(limit)
        upload = Upload(message, compression and "zlib", too_large)
        while left != 0:
            chunk = yield from self._inbox.take(CHUNK if left is None else min(CHUNK, left))
            if not chunk:
                break
            if left is not None:
                left -= len(chunk)
            yield from upload.add(chunk)
        if left:
            raise ProtocolError("message cut short")
        upload.finish()
        return message


def _reply_head(request: _Command, judgement: Judgement, length: int, more: str = "") -> bytes:
    head = f"Spam: {judgement.is_spam} ; {judgement.points:.1f} / {SPAM_POINTS:.1f}\r\n{more}\r\n"
    # Before 1.3 a reply has one header, and Exim holds us to that.
    if request.verb != "CHECK" and request.version >= (1, 3):
        head = f"Content-length: {length}\r\n{head}"
    return OK + head.encode()


def _summary(verb: str, judgement: Judgement) -> str:
    if verb == "SYMBOLS":
        return judgement.symbol
    if verb == "CHECK" or (verb == "REPORT_IFSPAM" and not judgement.is_spam):
        return ""
    if judgement.error:
        return f"error={judgement.error}\n"
    fields = "".join(f"{log_odds:+8.2f} {name}\n" for name, log_odds in judgement.fields)
    rule = f" rule={judgement.rule}" if judgement.rule else ""
    return f"verdict={judgement.verdict} probability={judgement.probability:.6f}{rule}\n{fields}"


def _failure(status: int, reason: str) -> bytes:
    return f"SPAMD/1.0 {status} {reason}\r\n".encode()


def _content_length(request: _Command) -> int | None:
    text = request.headers.get("content-length")
    if text is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise ProtocolError("bad Content-length")
    return int(text)


def _names_local(targets: str) -> bool:
    return "local" in (target.strip() for target in targets.lower().split(","))


def _user(request: _Command) -> str | None:
    return request.headers.get("user") or None


def _queue_id(head: str) -> str:
    for header in _RECEIVED.finditer(f"\n{head}"):
        if not is_last_hop(header[0]):
            found = _QUEUE_ID.search(header[0])
            return found[1] if found else ""
    return ""
