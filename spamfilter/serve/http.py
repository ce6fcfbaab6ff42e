"""HTTP/1.1 requests and replies, as bytes in and bytes out."""

from collections import deque
from collections.abc import Container
from dataclasses import dataclass, field

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from spamfilter.serve.conversation import MAX_ENVELOPE, Inbox, ProtocolError, Steps, Wait

OK = "200 OK"
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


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

    def __init__(self, inbox: Inbox, wanted: Container[bytes]) -> None:
        self._inbox = inbox
        self._wanted = wanted  # the names of the headers to keep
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
        if self._request and (name := name.lower()) in self._wanted:  # a trailer has no request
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


def reply(status: str, kind: str, body: bytes, request: Request | None) -> bytes:
    """A whole reply, with a `status` such as "200 OK". With no `request`, it is the last."""
    connection = "keep-alive" if request and request.keep_alive else "close"
    allow = "Allow: POST\r\n" if status.startswith("405") else ""
    head = (
        f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n"
        f"Connection: {connection}\r\n{allow}\r\n"
    )
    return head.encode() + (b"" if request and request.method == "HEAD" else body)
