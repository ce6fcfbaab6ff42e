"""HTTP with rspamd's scanning protocol, as rspamc, Haraka, maddy, Postal and OpenSMTPD speak it.

A message is the body of a POST, its envelope is in the request's headers, and the answer is JSON.
Exim speaks an older form, which differs only in the request's first line and in the answer.
"""

from collections import Counter, deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import orjson
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from spamfilter.errors import NotAllowedError
from spamfilter.mail.verdict_headers import Judgement, reasons
from spamfilter.serve.conversation import (
    IN_MEMORY,
    MAX_ENVELOPE,
    MAX_RECIPIENTS,
    PROBE_ID,
    Inbox,
    MessageBuffer,
    Outgoing,
    Policy,
    ProtocolError,
    Receipt,
    Steps,
    Teach,
    Upload,
    Wait,
)
from spamfilter.settings.serve import SPAM_POINTS

EXIM_REQUEST = b"CHECK RSPAMC/1.3"
OK = "200 OK"
JSON, TEXT = "application/json", "text/plain; version=0.0.4; charset=utf-8"
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"

_LABELS = {b"/learnspam": "spam", b"/learnham": "ham"}
# Browsers put these on whatever a page posts, and the page cannot leave them off.
_FROM_BROWSER = {b"origin", b"sec-fetch-site"}
# With these, rspamd would read the message from the server's own disk or memory.
_NAMES_A_FILE = {b"file", b"path", b"shm"}
_WANTED = {b"user", b"rcpt", b"deliver-to", b"queue-id", b"compression", b"content-encoding"}
_WANTED |= {b"expect", b"key"} | _FROM_BROWSER | _NAMES_A_FILE


@dataclass(slots=True)
class Request:
    """A request's head. It has only the headers that we read, by their names in lower case."""

    method: str = ""
    target: bytes = b""
    headers: dict[bytes, list[str]] = field(default_factory=dict)
    keep_alive: bool = False
    expects_continue: bool = False

    def values(self, name: bytes) -> list[str]:
        """Each value of a header."""
        return self.headers.get(name, [])

    def value(self, name: bytes) -> str:
        """A header's first value, or nothing."""
        return self.headers[name][0] if name in self.headers else ""


class Requests:
    """Reads one connection's requests: for each, `head`, and then `piece` until the body ends.

    llhttp does the parsing, in 5 microseconds a request. h11 takes 140.
    """

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._parser = HttpRequestParser(self)
        self._queue: deque[Request | bytes | ProtocolError | None] = deque()
        self._request: Request | None = None  # whose head is being read
        self._unaccounted = 0  # bytes parsed since the last event

    def close(self) -> None:
        """Part the parser from its callbacks, so that neither waits for the garbage collector."""
        del self._parser

    def is_finished(self) -> Steps[bool]:
        """Wait for another request, and say whether the client has hung up instead."""
        if self._queue or self._request:
            return False
        return (yield from self._inbox.is_empty())

    def head(self) -> Steps[Request]:
        """Read up to a request's body."""
        request = yield from self._next()
        assert isinstance(request, Request)
        return request

    def piece(self) -> Steps[bytes]:
        """Read some of the body. No bytes means that it has ended."""
        piece = yield from self._next()
        return piece if isinstance(piece, bytes) else b""

    def _next(self) -> Steps[Request | bytes | None]:
        queue, inbox = self._queue, self._inbox
        while not queue:
            if inbox.buffer:
                self._parse()
            elif inbox.ended:
                raise ProtocolError("request cut short")
            else:
                yield Wait.INPUT
        if isinstance(event := queue.popleft(), ProtocolError):
            raise event
        return event

    def _parse(self) -> None:
        # A fault takes its place in the queue, after the good requests that came before it.
        queue, buffer = self._queue, self._inbox.buffer
        try:
            self._parser.feed_data(buffer)
        except (HttpParserError, HttpParserUpgrade):
            queue.append(ProtocolError("bad HTTP request"))
        self._unaccounted = 0 if queue else self._unaccounted + len(buffer)
        if self._unaccounted > MAX_ENVELOPE:
            queue.append(ProtocolError("headers too large", 431))
        buffer.clear()

    # The parser's callbacks. They queue a Request, the pieces of its body, and None.

    def on_message_begin(self) -> None:
        self._request = Request()

    def on_url(self, piece: bytes) -> None:
        if self._request:
            self._request.target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._request and (name := name.lower()) in _WANTED:  # a trailer has no request
            text = value.strip().decode(errors="replace")
            self._request.headers.setdefault(name, []).append(text)

    def on_headers_complete(self) -> None:
        request, parser, self._request = self._request, self._parser, None
        assert request
        request.method = parser.get_method().decode()
        request.keep_alive = parser.should_keep_alive()
        request.expects_continue = (
            request.value(b"expect").lower() == "100-continue"
            and parser.get_http_version() == "1.1"
        )
        # The parser would skip such a request's body, and an empty message would be judged.
        self._queue.append(ProtocolError("no upgrades") if parser.should_upgrade() else request)

    def on_body(self, piece: bytes) -> None:
        if piece:
            self._queue.append(piece)

    def on_message_complete(self) -> None:
        self._queue.append(None)


class Http:
    """Serves one connection's requests. A refusal is its last answer."""

    def __init__(self, policy: Policy, inbox: Inbox, metrics: Callable[[], str] = str) -> None:
        self._inbox = inbox
        self._policy = policy
        self._metrics = metrics

    def run(self) -> Steps[None]:
        """Answer requests until the client has had enough."""
        self._requests = Requests(self._inbox)
        with closing(self._requests) as requests:
            try:
                if (yield from self._inbox.starts_with(EXIM_REQUEST)):
                    yield (yield from self._answer_exim())
                    return
                while not (yield from requests.is_finished()):
                    self._inbox.in_flight = True
                    request = yield from requests.head()
                    yield (yield from self._answer(request))
                    if not request.keep_alive:
                        return
                    self._inbox.end_message()
                    yield Wait.TURN
            except ProtocolError as fault:
                yield _failure(fault.status or 400, str(fault))
                raise
            except OSError:
                yield _failure(503, "cannot spool the message")
                raise

    def _answer_exim(self) -> Steps[bytes]:
        self._inbox.buffer[: len(EXIM_REQUEST)] = b"POST /checkv2 HTTP/1.0"
        result = yield from self._check((yield from self._requests.head()))
        score, action = result["score"], result["action"]
        lines = [
            "RSPAMD/1.3 0 EX_OK",
            f"Metric: default; {score >= SPAM_POINTS}; {score:.2f} / {SPAM_POINTS:.2f} / 0.0",
            f"Action: {action}",
        ]
        for name, symbol in result["symbols"].items():
            lines += [f"Symbol: {name}({score:.2f})", f"Message: {', '.join(symbol['options'])}"]
        return "".join(f"{line}\r\n" for line in lines).encode()

    def _answer(self, request: Request) -> Steps[bytes]:
        path = request.target.partition(b"?")[0].lower()
        if path in (b"/ping", b"/metrics"):
            while (yield from self._requests.piece()):
                pass
            text = "pong\r\n" if path == b"/ping" else self._metrics()
            return _reply(OK, TEXT, text.encode(), request)
        if path != b"/checkv2" and path not in _LABELS:
            raise ProtocolError("no such path", 404)
        if request.method != "POST":
            raise ProtocolError("send the message by POST", 405)
        if not _FROM_BROWSER.isdisjoint(request.headers):
            raise ProtocolError("web pages are not served", 403)
        if not _NAMES_A_FILE.isdisjoint(request.headers):
            raise ProtocolError("files are never read; send the message as the body")
        if b"key" in request.headers:
            raise ProtocolError("encryption is not supported")
        if path in _LABELS:
            return (yield from self._learn(request, _LABELS[path]))
        return _reply(OK, JSON, orjson.dumps((yield from self._check(request))), request)

    def _check(self, request: Request) -> Steps[dict[str, Any]]:
        policy, queue_id = self._policy, request.value(b"queue-id")
        login, recipients = request.value(b"user"), request.values(b"rcpt")[:MAX_RECIPIENTS]
        if not login:
            recipients = request.values(b"deliver-to") or recipients
        message = yield from self._read_message(request, policy.bytes_needed(login))
        job = policy.job_for(message, queue_id, login, recipients)
        if isinstance(job, Outgoing):
            job.teaches = policy.may_teach
            yield job
            return _result(Judgement(), "no action") | {"is_skipped": True}
        judgement: Judgement = yield job
        forged = self._forged_names(message)
        result = _result(judgement, "add header" if judgement.is_spam else "no action")
        if policy.rejects(judgement):
            result["action"] = "reject"
            result["messages"]["smtp_message"] = "Message rejected as spam"
        # OpenSMTPD's filter adds only plain strings, and removes names only as they are spelt.
        result["milter"] = {
            "add_headers": dict(policy.headers(judgement)),
            "remove_headers": dict.fromkeys(forged, 0),  # 0 stands for every one of that name
        }
        result["symbols"] = _symbols(judgement)
        return result | {"store": policy.digest} if queue_id == PROBE_ID else result

    def _forged_names(self, message: MessageBuffer) -> list[str]:
        try:
            head = message.head(IN_MEMORY)
        except OSError:  # it was not scored either, and the answer says so
            return self._policy.own_names
        forged: Counter[str] = Counter()
        self._policy.count_forged(head, forged)
        is_whole = len(head) < min(IN_MEMORY, message.limit)
        return [*forged] if is_whole else [*self._policy.own_names, *forged]

    def _learn(self, request: Request, label: str) -> Steps[bytes]:
        policy = self._policy
        if not policy.may_teach:
            raise ProtocolError("teaching over TCP is off", 403)
        user = policy.user_at(request.value(b"deliver-to") or request.value(b"user"))
        limit = policy.settings.max_message_bytes
        message = yield from self._read_message(request, limit, too_large=413)
        if not message.size:
            raise ProtocolError("the message is empty")
        queue_id, personal = request.value(b"queue-id"), policy.teaches_personal
        receipt: Receipt = yield Teach(message, queue_id, user, personal, label, "http")
        if receipt.error:
            status = 403 if receipt.error == NotAllowedError.code else 503
            return _failure(status, receipt.error, request)
        answer = {"success": True, "changed": receipt.changed}
        return _reply(OK, JSON, orjson.dumps(answer), request)

    def _read_message(
        self, request: Request, limit: int, too_large: int | None = None
    ) -> Steps[MessageBuffer]:
        coding = (request.value(b"compression") or request.value(b"content-encoding")).lower()
        if coding not in ("", "identity", "zstd"):
            raise ProtocolError("unknown compression", 415)
        message = self._inbox.new_buffer(limit)
        upload = Upload(message, coding, too_large)
        if request.expects_continue:
            yield CONTINUE
        while piece := (yield from self._requests.piece()):
            yield from upload.add(piece)
        upload.finish()
        return message


def _result(judgement: Judgement, action: str) -> dict[str, Any]:
    return {
        "is_skipped": False,
        "score": judgement.points,
        "required_score": SPAM_POINTS,
        "action": action,
        "symbols": {},
        "messages": {},
    }


def _symbols(judgement: Judgement) -> dict[str, Any]:
    name, options = judgement.symbol, [judgement.error] if judgement.error else reasons(judgement)
    # Postal adds up the symbols' scores, and passes over any that has no description.
    description = f"spamfilter: {judgement.error or judgement.verdict}"
    symbol = {"name": name, "score": judgement.points, "description": description}
    return {name: symbol | {"options": options}}


def _failure(status: int, reason: str, request: Request | None = None) -> bytes:
    # rspamc shows only the status line.
    return _reply(f"{status} {reason}", JSON, orjson.dumps({"error": reason}), request)


def _reply(status: str, kind: str, body: bytes, request: Request | None) -> bytes:
    """A whole reply, with a `status` such as "200 OK". With no `request`, it is the last."""
    connection = "keep-alive" if request and request.keep_alive else "close"
    allow = "Allow: POST\r\n" if status.startswith("405") else ""
    head = (
        f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n"
        f"Connection: {connection}\r\n{allow}\r\n"
    )
    return head.encode() + (b"" if request and request.method == "HEAD" else body)
