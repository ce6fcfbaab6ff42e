"""HTTP with rspamd's scanning protocol, as rspamc, Haraka, maddy, Postal and OpenSMTPD speak it.

A message is the body of a POST, its envelope is in the request's headers, and the answer is JSON.
Exim speaks an older form, which differs only in the request's first line and in the answer.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import Any

import orjson

from spamfilter.errors import NotAllowedError
from spamfilter.mail.verdict_headers import Judgement, reasons
from spamfilter.serve.conversation import (
    IN_MEMORY,
    Inbox,
    MessageBuffer,
    Outgoing,
    ProtocolError,
    Receipt,
    Steps,
    Teach,
    Upload,
    Wait,
)
from spamfilter.serve.http import CONTINUE, OK, Request, Requests, reply
from spamfilter.serve.policy import MAX_RECIPIENTS, PROBE_ID, Policy
from spamfilter.settings.serve import SPAM_POINTS

EXIM_REQUEST = b"CHECK RSPAMC/1.3"
JSON, TEXT = "application/json", "text/plain; version=0.0.4; charset=utf-8"

_LABELS = {b"/learnspam": "spam", b"/learnham": "ham"}
# Browsers put these on whatever a page posts, and the page cannot leave them off.
_FROM_BROWSER = {b"origin", b"sec-fetch-site"}
# With these, rspamd would read the message from the server's own disk or memory.
_NAMES_A_FILE = {b"file", b"path", b"shm"}
_WANTED = {b"user", b"rcpt", b"deliver-to", b"queue-id", b"compression", b"content-encoding"}
_WANTED |= {b"expect", b"key"} | _FROM_BROWSER | _NAMES_A_FILE


class Http:
    """Serves one connection's requests. A refusal is its last answer."""

    def __init__(self, policy: Policy, inbox: Inbox, metrics: Callable[[], str] = str) -> None:
        self._inbox = inbox
        self._policy = policy
        self._metrics = metrics

    def run(self) -> Steps[None]:
        """Answer requests until the client has had enough."""
        self._requests = Requests(self._inbox, _WANTED)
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
            return reply(OK, TEXT, text.encode(), request)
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
        return reply(OK, JSON, orjson.dumps((yield from self._check(request))), request)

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
        return reply(OK, JSON, orjson.dumps(answer), request)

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
    return reply(f"{status} {reason}", JSON, orjson.dumps({"error": reason}), request)
