import json
from functools import partial

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.mail.verdict_headers import Judgement, verdict_headers
from spamfilter.serve.conversation import Outgoing, Receipt
from spamfilter.serve.rspamd import Http
from spamfilter.serve.spamd import Spamd
from tests.serve.driver import HAM, SPAM, converse, cuts, damaged, policy
from tests.servers.clients import http_replies, http_request

MESSAGE = (
    b"x-spam-FLAG : NO\r\nSubject: hello\r\nX-Spam: no\r\nX-Mailer: a\r\n\r\nX-Spam-Level: *\r\n"
)
CHECK = http_request("/checkv2", MESSAGE)


def rspamd(local=True, **options):
    return partial(Http, policy(local, **options), metrics=lambda: "counts\n")


def ask(wire, judgement=SPAM, **options):
    """The only reply, and the jobs."""
    transcript = converse(rspamd(**options), wire, judgement=judgement)
    [(status, answer)] = http_replies(transcript.sent)
    return status, answer, transcript.jobs


def compressed(path, raw):
    return http_request(path, zstandard.compress(raw), "Compression: zstd")


def chunked(path, raw):
    pieces = (raw[at : at + 50_000] for at in range(0, len(raw), 50_000))
    body = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)
    head = f"POST {path} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
    return head + body + b"0\r\nUser: a trailer\r\n\r\n"


@pytest.mark.parametrize("request_for", [http_request, compressed, chunked])
def test_spam(request_for):
    transcript = converse(rspamd(), request_for("/checkv2", MESSAGE))
    assert transcript.messages == [MESSAGE]
    symbol = {"name": "SPAMFILTER_SPAM", "score": 7.5, "options": ["body=+4.9", "subject=+2.0"]}
    symbol["description"] = "spamfilter: spam"
    answer = {
        "is_skipped": False,
        "score": 7.5,
        "required_score": 5.0,
        "action": "add header",
        "symbols": {"SPAMFILTER_SPAM": symbol},
        "messages": {},
        "milter": {
            "add_headers": dict(verdict_headers(SPAM)),
            "remove_headers": {"x-spam-FLAG ": 0, "X-Spam": 0},
        },
    }
    assert http_replies(transcript.sent) == [(200, answer)]


@pytest.mark.parametrize(
    ("judgement", "limit", "action"),
    [
        (HAM, 5.0, "no action"),
        (Judgement("unsure", 0.9, 4.9), 5.0, "no action"),
        (Judgement(error="store-locked"), 5.0, "no action"),
        (SPAM, 7.6, "add header"),
        (SPAM, 7.5, "reject"),
    ],
)
def test_actions(judgement, limit, action):
    status, answer, _ = ask(CHECK, judgement, reject_score=limit)
    assert (status, answer["action"]) == (200, action)
    assert answer["milter"]["add_headers"] == dict(verdict_headers(judgement))


@pytest.mark.parametrize("judgement", [SPAM, HAM, Judgement(error="store-locked")])
def test_postal_finds_the_score_in_the_symbols_that_have_a_description(judgement):
    symbols = ask(http_request("/checkv2", MESSAGE, "User: ", "Ip: "), judgement)[1]["symbols"]
    described = [each["score"] for each in symbols.values() if each["description"].strip()]
    assert described == [judgement.points]


@pytest.mark.parametrize("protocol", [Http, Spamd])
@given(cuts=cuts)
def test_exims_older_form_is_served_at_either_address(protocol, cuts):
    head = b"CHECK RSPAMC/1.3\r\nContent-length: %d\r\nQueue-Id: Q1\r\nRcpt: <Ann@a.test>\r\n\r\n"
    transcript = converse(partial(protocol, policy()), head % len(MESSAGE) + MESSAGE, cuts)
    assert transcript.sent == (
        b"RSPAMD/1.3 0 EX_OK\r\nMetric: default; True; 7.50 / 5.00 / 0.0\r\n"
        b"Action: add header\r\nSymbol: SPAMFILTER_SPAM(7.50)\r\n"
        b"Message: body=+4.9, subject=+2.0\r\n"
    )
    assert transcript.messages == [MESSAGE]
    assert (transcript.jobs[0].queue_id, transcript.jobs[0].user) == ("Q1", "ann@a.test")


def test_under_another_prefix_other_filters_verdicts_stay():
    wire = http_request("/checkv2", b"X-Trial-Flag: NO\n" + MESSAGE)
    edits = ask(wire, header_prefix="X-Trial")[1]["milter"]
    assert edits["remove_headers"] == {"X-Trial-Flag": 0}
    assert edits["add_headers"] == dict(verdict_headers(SPAM, "X-Trial"))


def test_a_flood_of_headers_does_not_shield_a_forged_flag():
    names = b"".join(b"X-Spam-%d: x\n" % n for n in range(1500))
    for flood, forged in ((names, "x-spam-flag"), (b"A: b\n" * 300_000, "X-Spam-Flag")):
        wire = http_request("/checkv2", flood + forged.encode() + b": NO\n\nbody")
        removed = ask(wire)[1]["milter"]["remove_headers"]
        assert forged in removed
        assert len(removed) < 1100


@pytest.mark.parametrize(
    ("local", "allowed", "teaches"),
    [(True, False, True), (False, False, False), (False, True, True)],
)
def test_authenticated_mail_is_skipped(local, allowed, teaches):
    wire = http_request("/checkv2", MESSAGE, "User: Ann", "Rcpt: a@example.net", "Rcpt: b@c")
    status, answer, [job] = ask(wire, local=local, tell_over_tcp=allowed, reject_score=5.0)
    assert (status, answer["action"], answer["is_skipped"]) == (200, "no action", True)
    assert "milter" not in answer
    assert (type(job), job.user, job.teaches) == (Outgoing, "ann", teaches)
    assert job.recipients == ["a@example.net", "b@c"]


@pytest.mark.parametrize(
    ("headers", "user"),
    [
        ([], None),
        (["Rcpt: <Ann+x@example.test>"], "ann@example.test"),
        (["Rcpt: ann@example.test", "Rcpt: bob@example.test"], None),
        (["Rcpt: ann@example.test", "Rcpt: bob@example.test", "Deliver-To: bob"], "bob"),
    ],
)
def test_mail_for_one_user_is_judged_for_that_user(headers, user):
    [job] = ask(http_request("/checkv2", MESSAGE, "Queue-Id: Q1", *headers))[2]
    assert (job.user, job.queue_id) == (user, "Q1")


@pytest.mark.parametrize(
    ("receipt", "reply"),
    [
        (Receipt(True), (200, {"success": True, "changed": True})),
        (Receipt(False), (200, {"success": True, "changed": False})),
        (Receipt(error="store-locked"), (503, {"error": "store-locked"})),
        (Receipt(error="not-allowed"), (403, {"error": "not-allowed"})),
    ],
)
@pytest.mark.parametrize("label", ["spam", "ham"])
def test_learning(label, receipt, reply):
    wire = http_request(f"/learn{label}", MESSAGE, "Deliver-To: ann")
    transcript = converse(rspamd(), wire, receipt=receipt)
    assert http_replies(transcript.sent) == [reply]
    assert (transcript.jobs[0].label, transcript.jobs[0].user) == (label, "ann")


def test_learning_over_tcp_is_off_until_enabled():
    wire = http_request("/learnham", MESSAGE)
    assert ask(wire, local=False) == (403, {"error": "teaching over TCP is off"}, [])
    assert ask(wire, local=False, tell_over_tcp=True)[0] == 200


def test_a_connection_carries_requests_until_one_closes_it():
    ping, last = b"GET /ping HTTP/1.1\r\n\r\n", http_request("/checkv2", b"last", version="1.0")
    wire = CHECK + ping + b"GET /metrics?x HTTP/1.1\r\n\r\n" + last + CHECK
    transcript = converse(rspamd(), wire)
    assert [body for _, body in http_replies(transcript.sent)][1:3] == [b"pong\r\n", b"counts\n"]
    assert (transcript.messages, transcript.fault) == ([MESSAGE, b"last"], None)
    assert converse(rspamd(), b"HEAD /ping HTTP/1.1\r\n\r\n").sent.endswith(b"\r\n\r\n")


def test_a_client_that_expects_to_be_asked_for_the_body_is_asked():
    def opening(path, **options):
        wire = http_request(path, MESSAGE, "Expect: 100-continue").removesuffix(MESSAGE)
        return converse(rspamd(**options), wire).sent

    assert opening("/checkv2").startswith(b"HTTP/1.1 100 Continue\r\n\r\n")
    assert opening("/learnham", local=False).startswith(b"HTTP/1.1 403 ")


@pytest.mark.parametrize(
    ("wire", "status"),
    [
        (b"CHECK SPAMC/1.5\r\n\r\n", 400),
        (b"GET /checkv2 HTTP/1.1\r\n\r\n", 405),
        (b"GET /learnspam HTTP/1.1\r\n\r\n", 405),
        (http_request("/stat", MESSAGE), 404),
        (CHECK[:-1], 400),
        (chunked("/learnspam", MESSAGE)[:-30], 400),
        (http_request("/learnspam", b""), 400),
        (http_request("/learnspam", MESSAGE, "Origin: null"), 403),
        (http_request("/checkv2", MESSAGE, "User: ann", "Sec-Fetch-Site: cross-site"), 403),
        *(
            (http_request("/checkv2", b"", f"{name}: a.eml"), 400)
            for name in ("File", "Path", "Shm")
        ),
        (http_request("/checkv2", MESSAGE, "Key: abc"), 400),
        (http_request("/checkv2", MESSAGE, "Transfer-Encoding: chunked"), 400),
        (http_request("/checkv2", MESSAGE, "Connection: Upgrade", "Upgrade: h2c"), 400),
        (http_request("/checkv2", MESSAGE, "Content-Encoding: gzip"), 415),
        (http_request("/checkv2", MESSAGE, "Compression: zstd"), 400),
        (http_request("/checkv2", zstandard.compress(MESSAGE)[:-3], "Compression: zstd"), 400),
        (http_request("/checkv2", zstandard.compress(b"a") * 2, "Compression: zstd"), 400),
        (b"POST /checkv2 HTTP/1.1\r\nA: " + b"b" * 300_000, 431),
        (b"POST /checkv2 HTTP/1.1\r\n" + b"A: b\r\n" * 50_000, 431),
    ],
    ids=lambda value: repr(value)[:60],
)
def test_a_bad_request_is_refused_and_does_nothing(wire, status):
    got, answer, jobs = ask(wire)
    assert (got, list(answer), jobs) == (status, ["error"], [])


def test_the_body_of_a_refused_request_is_never_taken_for_another():
    hidden = http_request("/learnham", MESSAGE)
    assert ask(http_request("/learnham", hidden, "Origin: null") + hidden)[::2] == (403, [])


@pytest.mark.parametrize("request_for", [http_request, compressed, chunked])
def test_size_limits(request_for):
    big = MESSAGE + b"filler\n" * 500_000
    limits = {"max_scan_bytes": 1000, "max_message_bytes": len(big)}
    assert converse(rspamd(**limits), request_for("/checkv2", big * 2)).messages == [big[:1000]]
    assert converse(rspamd(**limits), request_for("/learnham", big)).messages == [big]
    assert ask(request_for("/learnham", big + b"x"), **limits)[::2] == (413, [])


def test_a_bomb_is_not_inflated_past_the_limit():
    [job] = ask(compressed("/checkv2", bytes(100_000_000)), max_scan_bytes=1000)[2]
    assert job.message.size < 5_000_000


wires = st.sampled_from(
    [CHECK + CHECK, compressed("/checkv2", MESSAGE) + CHECK, chunked("/learnspam", MESSAGE) + CHECK]
)


@given(wires, cuts)
def test_splits_make_no_difference(wire, cuts):
    split = converse(rspamd(), wire, cuts)
    assert split == converse(rspamd(), wire)
    assert split.messages == [MESSAGE] * 2


@given(wires.flatmap(damaged) | st.binary(min_size=1), cuts)
def test_malformed_input_gets_replies_in_form(wire, cuts):
    transcript = converse(rspamd(), wire, cuts)
    refusals = [json.dumps(body) for status, body in http_replies(transcript.sent) if status != 200]
    assert refusals == [json.dumps({"error": transcript.fault})] * bool(transcript.fault)
