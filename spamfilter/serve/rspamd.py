"""rspamd's scanning protocol, as rspamc, Haraka, maddy, Postal and OpenSMTPD's filter speak it.

A message is the body of a POST, its envelope is in the request's headers, and the answer is JSON.
Exim speaks an older form, which differs only in the request's first line and in the answer.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import Any

import orjson
import zstandard

from spamfilter.errors import NotAllowedError
from spamfilter.mail.verdict_headers import Judgement, reasons
from spamfilter.serve.conversation import (
    CHUNK,
    IN_MEMORY,
    Conversation,
    MessageBuffer,
    Outgoing,
    Receipt,
    Refusal,
    Steps,
    Teach,
    Wait,
)
from spamfilter.serve.http import CONTINUE, Request, Requests, reply
from spamfilter.serve.policy import MAX_RECIPIENTS, PROBE_ID, Policy
from spamfilter.settings.serve import SPAM_POINTS

EXIM_REQUEST = b"CHECK RSPAMC/1.3"
OK = "200 OK"
JSON, TEXT = "application/json", "text/plain; version=0.0.4; charset=utf-8"
MAX_WINDOW = 8 << 20  # the most that RFC 8878 asks of a decoder
ZSTD_STEP = 128  # bytes; each four can stand for 128 kB

_LABELS = {b"/learnspam": "spam", b"/learnham": "ham"}
# Browsers put these on whatever a page posts, and the page cannot leave them off.
_FROM_BROWSER = {b"origin", b"sec-fetch-site"}
# With these, rspamd would read the message from the server's own disk or memory.
_NAMES_A_FILE = {b"file", b"path", b"shm"}
_WANTED = frozenset(
    {b"user", b"rcpt", b"deliver-to", b"queue-id", b"compression", b"content-encoding", b"key"}
    | _FROM_BROWSER
    | _NAMES_A_FILE
)


class Rspamd(Conversation):
    """Serves one connection's requests. A refusal is its last answer."""

    name = "http"

    def __init__(self, policy: Policy, metrics: Callable[[], str] = str) -> None:
        super().__init__()
        self.in_flight = True
        self._policy = policy
        self._metrics = metrics

    def run(self) -> Steps[None]:
        """Answer requests until the client has had enough."""
        self._requests = Requests(self.inbox, _WANTED)
        with closing(self._requests) as requests:
            try:
                if (yield from self.inbox.starts_with(EXIM_REQUEST)):
                    yield (yield from self._answer_exim())
                    return
                while not (yield from requests.is_finished()):
                    self.in_flight = True
                    request = yield from requests.head()
                    yield (yield from self._answer(request))
                    if not request.keep_alive:
                        return
                    self.end_message()
                    yield Wait.TURN
            except Refusal as refusal:
                yield _failure(refusal.status, str(refusal))
                raise
            except OSError:
                yield _failure(503, "cannot spool the message")
                raise

    def _answer_exim(self) -> Steps[bytes]:
        self.inbox.buffer[: len(EXIM_REQUEST)] = b"POST /checkv2 HTTP/1.0"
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
            return reply(OK, TEXT, text.encode(), request)
        if path != b"/checkv2" and path not in _LABELS:
            raise Refusal(404, "no such path")
        if request.method != "POST":
            raise Refusal(405, "send the message by POST")
        if not _FROM_BROWSER.isdisjoint(request.headers):
            raise Refusal(403, "web pages are not served")
        if not _NAMES_A_FILE.isdisjoint(request.headers):
            raise Refusal(400, "files are never read; send the message as the body")
        if b"key" in request.headers:
            raise Refusal(400, "encryption is not supported")
        if path in _LABELS:
            return (yield from self._learn(request, _LABELS[path]))
        return reply(OK, JSON, orjson.dumps((yield from self._check(request))), request)

    def _check(self, request: Request) -> Steps[dict[str, Any]]:
        policy, queue_id = self._policy, request.value(b"queue-id")
        login, recipients = request.value(b"user"), request.values(b"rcpt")[:MAX_RECIPIENTS]
        if not login:
            recipients = request.values(b"deliver-to") or recipients
        message = self.new_buffer(policy.bytes_needed(login))
        yield from self._read_message(request, message, whole=False)
        job = policy.job_for(message, queue_id, login, recipients)
        if isinstance(job, Outgoing):
            job.teaches = policy.may_teach
            yield job
            return _result(Judgement(), "no action") | {"is_skipped": True}
        judgement: Judgement = yield job
        forged = self._forged_names(message)
        result = _result(judgement, policy.action(judgement))
        if policy.rejects(judgement):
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
            raise Refusal(403, "teaching over TCP is off")
        user = policy.user_at(request.value(b"deliver-to") or request.value(b"user"))
        message = self.new_buffer(policy.settings.max_message_bytes)
        yield from self._read_message(request, message, whole=True)
        if not message.size:
            raise Refusal(400, "the message is empty")
        queue_id, personal = request.value(b"queue-id"), policy.teaches_personal
        receipt: Receipt = yield Teach(message, queue_id, user, personal, label, self.name)
        if receipt.error:
            status = 403 if receipt.error == NotAllowedError.code else 503
            return _failure(status, receipt.error, request)
        answer = {"success": True, "changed": receipt.changed}
        return reply(OK, JSON, orjson.dumps(answer), request)

    def _read_message(
        self, request: Request, message: MessageBuffer, *, whole: bool
    ) -> Steps[None]:
        """Fill `message` with what fits. If it is needed `whole`, refuse one that does not."""
        coding = (request.value(b"compression") or request.value(b"content-encoding")).lower()
        if coding not in ("", "identity", "zstd"):
            raise Refusal(415, "unknown compression")
        inflater = None
        if coding == "zstd":
            message.window = MAX_WINDOW
            inflater = zstandard.ZstdDecompressor(max_window_size=MAX_WINDOW).decompressobj()
        if request.expects_continue:
            yield CONTINUE
        while piece := (yield from self._requests.piece()):
            if inflater:
                yield from _inflate(inflater, piece, message)
            else:
                message.write(piece)
            if whole and message.overflowed:
                raise Refusal(413, "message too large")
        if inflater and not (inflater.eof or message.overflowed):
            raise Refusal(400, "message cut short")


def _inflate(
    inflater: "zstandard.ZstdDecompressionObj", data: bytes, into: MessageBuffer
) -> Steps[None]:
    """Decompress a little at a time, and no further than the buffer can hold."""
    pause_at = into.size + CHUNK
    for start in range(0, len(data), ZSTD_STEP):
        if into.overflowed:
            return
        try:
            into.write(inflater.decompress(data[start : start + ZSTD_STEP]))
            if inflater.unused_data:
                raise Refusal(400, "bad zstd data")
        except zstandard.ZstdError:
            raise Refusal(400, "bad zstd data") from None
        if into.size >= pause_at:
            pause_at = into.size + CHUNK
            yield Wait.TURN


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
    return reply(f"{status} {reason}", JSON, orjson.dumps({"error": reason}), request)
