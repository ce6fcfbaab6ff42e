import zlib
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.mail.verdict_headers import Judgement
from spamfilter.serve.conversation import Inbox, Receipt, Score, Wait
from spamfilter.serve.spamd import Spamd
from tests.serve.driver import HAM, converse, cuts, damaged, policy
from tests.servers.clients import spamd_request, tell_request

MESSAGE = b"Received: from a\n\tby b id 4ABC;\nX-Spam-Flag: NO\nSubject: hello\n\nbody\n"
TAGGED_HEAD = (
    b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=7.5 required=5.0\nX-Spam-Level: *******\n"
    b"X-Spam-Verdict: spam\nX-Spam-Probability: 0.999000\nX-Spam-Reasons: body=+4.9, subject=+2.0\n"
    b"Received: from a\n\tby b id 4ABC;\nSubject: hello\n\n"
)
REPORT = b"verdict=spam probability=0.999000\n   +2.00 subject\n   +4.90 body\n"
OK = b"SPAMD/1.1 0 EX_OK\r\n"
IS_SPAM = b"Spam: True ; 7.5 / 5.0\r\n\r\n"


def spamd(local=True, **options):
    return partial(Spamd, policy(local, **options))


def compressed(verb, raw):
    return spamd_request(verb, zlib.compress(raw), "Compress: zlib")


@pytest.mark.parametrize("request_for", [spamd_request, compressed])
@pytest.mark.parametrize(
    ("verb", "body"),
    [
        ("SYMBOLS", b"SPAMFILTER_SPAM"),
        ("REPORT", REPORT),
        ("REPORT_IFSPAM", REPORT),
        ("HEADERS", TAGGED_HEAD),
        ("PROCESS", TAGGED_HEAD + b"body\n"),
    ],
)
def test_verbs_with_a_body(request_for, verb, body):
    transcript = converse(spamd(), request_for(verb, MESSAGE))
    assert transcript.sent == OK + b"Content-length: %d\r\n" % len(body) + IS_SPAM + body
    assert transcript.messages == [MESSAGE]
    assert transcript.jobs[0].queue_id == "4ABC"


@pytest.mark.parametrize(
    ("wire", "reply"),
    [
        (spamd_request("CHECK", MESSAGE), OK + IS_SPAM),
        (b"CHECK SPAMC/1.0\n\n" + MESSAGE, OK + IS_SPAM),
        (spamd_request("REPORT", MESSAGE, version="1.2"), OK + IS_SPAM + REPORT),
        (b"PING SPAMC/1.5\r\n", b"SPAMD/1.5 0 PONG\r\n"),
        (b"SKIP SPAMC/1.5\r\n\r\n", b""),
        (b"", b""),
    ],
)
def test_replies_without_a_length(wire, reply):
    transcript = converse(spamd(), wire)
    assert (transcript.sent, transcript.fault) == (reply, None)


def test_no_report_for_ham_if_only_spam_is_wanted():
    sent = converse(spamd(), spamd_request("REPORT_IFSPAM", MESSAGE), judgement=HAM).sent
    assert sent == OK + b"Content-length: 0\r\nSpam: False ; -7.5 / 5.0\r\n\r\n"


def test_a_message_that_cannot_be_scored_comes_back_without_its_forgery():
    failed = Judgement(error="store-locked")
    sent = converse(spamd(), spamd_request("PROCESS", MESSAGE), judgement=failed).sent
    body = b"X-Spam-Error: store-locked\n" + MESSAGE.replace(b"X-Spam-Flag: NO\n", b"")
    assert sent.endswith(b"Spam: False ; 0.0 / 5.0\r\n\r\n" + body)


@pytest.mark.parametrize(
    ("label", "receipt", "reply"),
    [
        ("spam", Receipt(True), OK + b"DidSet: local\r\n\r\n"),
        ("ham", Receipt(False), OK + b"\r\n"),
        (None, Receipt(True), OK + b"DidRemove: local\r\n\r\n"),
        ("spam", Receipt(error="store-locked"), b"SPAMD/1.0 75 store-locked\r\n"),
        ("spam", Receipt(error="not-allowed"), b"SPAMD/1.0 77 not-allowed\r\n"),
    ],
)
def test_tell(label, receipt, reply):
    transcript = converse(spamd(), tell_request(MESSAGE, label), receipt=receipt)
    assert (transcript.sent, transcript.jobs[0].label) == (reply, label)


def test_tell_over_tcp_is_off_until_enabled():
    refused = converse(spamd(local=False), tell_request(MESSAGE, "spam"))
    assert (refused.sent, refused.jobs) == (b"SPAMD/1.0 77 TELL over TCP is off\r\n", [])
    allowed = converse(spamd(local=False, tell_over_tcp=True), tell_request(MESSAGE, "spam"))
    assert b"DidSet" in allowed.sent


@pytest.mark.parametrize("enabled", [False, True])
@pytest.mark.parametrize("local", [False, True])
def test_a_personal_model_is_used_only_when_enabled_and_on_the_unix_socket(enabled, local):
    def job(wire):
        return converse(spamd(local, personal_models=enabled, tell_over_tcp=True), wire).jobs[0]

    score = job(spamd_request("CHECK", MESSAGE, "User: ann"))
    assert (score.user, score.personal) == ("ann" if local else None, enabled)
    lesson = job(tell_request(MESSAGE, "ham", "User: ann"))
    assert (lesson.user, lesson.personal) == ("ann", enabled and local)


def test_under_another_prefix_other_filters_verdicts_stay():
    wire = spamd_request("PROCESS", b"x-trial-FLAG: NO\nX-Trials: 2\n" + MESSAGE)
    body = converse(spamd(header_prefix="X-Trial"), wire).sent.partition(IS_SPAM)[2]
    ours = TAGGED_HEAD.partition(b"Received")[0].replace(b"X-Spam", b"X-Trial")
    assert body == ours + b"X-Trials: 2\n" + MESSAGE


@pytest.mark.parametrize(("milter", "counts"), [("7831", False), (None, True)])
def test_mail_that_our_milter_has_judged_is_not_counted_again(milter, counts):
    for raw, expected in ((TAGGED_HEAD, counts), (MESSAGE, True)):
        wire = spamd_request("PROCESS", raw, "User: ann")
        assert converse(spamd(milter=milter), wire).jobs[0].is_repeat is not expected


@pytest.mark.parametrize(
    "wire",
    [
        b"GET / HTTP/1.0\r\n\r\n",
        b"DANCE SPAMC/1.5\r\n\r\n",
        b"x" * 10_000,
        b"CHECK SPAMC/1.5\r\n" + b"A: b\r\n" * 100,
        b"CHECK SPAMC/1.5\r\nno colon\r\n\r\n",
        b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n",
        b"CHECK SPAMC/1.5\r\nContent-length: " + b"9" * 5000 + b"\r\n\r\n",
        spamd_request("CHECK", MESSAGE, "Compress: zlib"),
        spamd_request("CHECK", MESSAGE, "Compress: lzma"),
        spamd_request("CHECK", zlib.compress(MESSAGE)[:-5], "Compress: zlib"),
        spamd_request("PROCESS", zlib.compress(MESSAGE) * 2, "Compress: zlib"),
        tell_request(MESSAGE, "spam")[:-1],
        tell_request(MESSAGE, "eggs"),
        tell_request(MESSAGE, "spam", "Remove: local"),
    ],
    ids=lambda wire: repr(wire[:40]),
)
def test_a_bad_request_is_refused_and_does_nothing(wire):
    transcript = converse(spamd(), wire)
    assert transcript.sent.startswith(b"SPAMD/1.0 76 ")
    assert transcript.jobs == []


@pytest.mark.parametrize("request_for", [spamd_request, compressed])
def test_size_limits(request_for):
    big = MESSAGE + b"filler\n" * 500_000
    limits = {"max_scan_bytes": 1000, "max_message_bytes": len(big)}
    checked = converse(spamd(**limits), request_for("CHECK", big * 2))
    assert (checked.sent, checked.messages) == (OK + IS_SPAM, [big[:1000]])
    whole = converse(spamd(**limits), request_for("PROCESS", big)).sent
    assert whole.endswith(TAGGED_HEAD + big[big.index(b"body") :])
    refused = converse(spamd(**limits), request_for("PROCESS", big + b"x"))
    assert refused.sent == b"SPAMD/1.0 65 message too large\r\n"


def test_a_bomb_is_not_inflated_past_the_limit():
    transcript = converse(spamd(max_scan_bytes=1000), compressed("CHECK", bytes(20_000_000)))
    assert transcript.jobs[0].message.size < 1_000_000


@pytest.mark.parametrize("line", [b"X-Spam: no\n", b"A: b\r"])
def test_tagging_a_flood_of_headers_gives_other_clients_their_turn(line):
    inbox = Inbox()
    inbox.feed(spamd_request("PROCESS", line * 5000 + MESSAGE))
    steps = spamd()(inbox).run()
    assert isinstance(next(steps), Score)
    assert [steps.send(HAM), *steps].count(Wait.TURN) > 10


requests = st.sampled_from(
    [
        spamd_request("PROCESS", MESSAGE, "User: ann"),
        compressed("REPORT", MESSAGE),
        tell_request(MESSAGE, "spam"),
    ]
)


@given(requests, cuts)
def test_splits_make_no_difference(wire, cuts):
    split = converse(spamd(), wire, cuts)
    assert split == converse(spamd(), wire)
    assert split.messages == [MESSAGE]


@given(requests.flatmap(damaged) | st.binary(min_size=1), cuts)
def test_malformed_input_gets_a_reply_in_form(wire, cuts):
    transcript = converse(spamd(), wire, cuts)
    assert transcript.sent.startswith(b"SPAMD/1.0 76 " if transcript.fault else OK)
