import struct
from email.utils import parsedate_to_datetime
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.mail.identity import identity
from spamfilter.mail.verdict_headers import Judgement
from spamfilter.serve.conversation import Outgoing, Score
from spamfilter.serve.milter import Envelope, Milter, date_at, received_header
from tests.serve.driver import HAM, SPAM, converse, cuts, damaged, policy
from tests.servers.clients import (
    POSTFIX_OFFER,
    added_headers,
    agreed_flags,
    frame,
    frames,
    milter_rounds,
    negotiation,
)

MESSAGE = (
    b"X-Spam-Flag: NO\nSubject: a folded\n\tsubject\nx-spam-flag: no\nFrom: a@example.net\n"
    b"X-Bogosity: Ham\n\nfirst line\nX-Spam-Flag: in the body\n"
)


def milter(**options):
    return partial(Milter, policy(**options))


def session(raw=MESSAGE, offer=POSTFIX_OFFER, **envelope):
    flags = agreed_flags(converse(milter(), negotiation(offer)).sent)
    return negotiation(offer) + b"".join(milter_rounds(raw, flags, **envelope))


def deletions(wire):
    return [(d[4:-2], int.from_bytes(d[:4])) for command, d in frames(wire) if command == b"m"]


def test_forged_verdicts_go_highest_first_and_then_ours_are_inserted():
    sent = converse(milter(), session()).sent
    assert b"".join(command for command, _ in frames(sent)) == b"Ocmmmiiiiiic"
    assert deletions(sent) == [(b"x-spam-flag", 2), (b"x-spam-flag", 1), (b"x-bogosity", 1)]
    assert frames(sent)[-2] == (b"i", b"\0\0\0\0X-Spam-Flag\0 YES\0")
    assert added_headers(sent)["X-Spam-Status"] == "Yes, score=7.5 required=5.0"


@pytest.mark.parametrize("offer", [POSTFIX_OFFER, (2, 0x3F, 0x7F), (4, 0x3F, 0x3FF)])
def test_the_scored_copy_is_the_message_under_a_received_header(offer):
    transcript = converse(milter(), session(offer=offer))
    copy = transcript.messages[0].replace(b"\r\n", b"\n")
    assert copy.startswith(
        b"Received: from helo.example.net (out.example.net [192.0.2.7])\n"
        b"\tby mx.example.test (Postfix) with ESMTP id 4ABC123\n\tfor <reader@example.test>; "
    )
    assert copy.endswith(MESSAGE)
    assert identity(copy) == identity(MESSAGE)
    assert transcript.jobs[0].queue_id == "4ABC123"
    assert b"Received" not in transcript.sent


def test_an_old_server_gets_an_answer_to_every_command_and_appended_headers():
    sent = converse(milter(), session(offer=(2, 0x3F, 0x7F))).sent
    assert frames(sent)[0] == (b"O", struct.pack("!III", 2, 0x11, 0))
    assert b"".join(command for command, _ in frames(sent)) == b"O" + b"c" * 12 + b"mmmhhhhhhc"
    assert (b"h", b"X-Spam-Flag\0YES\0") in frames(sent)


def test_nothing_carries_over_to_the_next_message():
    flags = agreed_flags(converse(milter(), negotiation()).sent)
    aborted = b"".join(milter_rounds(MESSAGE, flags))[:-5] + frame(b"A")
    second = b"".join(milter_rounds(b"Subject: two\n\nbody\n", flags, b"SECOND", connect=False))
    transcript = converse(milter(), negotiation() + aborted + second + frame(b"Q"))
    assert deletions(transcript.sent) == []
    assert [job.queue_id for job in transcript.jobs] == ["SECOND"]
    assert b"helo.example.net" in transcript.messages[0]
    assert b"folded" not in transcript.messages[0]


@pytest.mark.parametrize(
    ("limit", "judgement", "answer"),
    [
        (None, SPAM, (b"c", b"")),
        (7.6, SPAM, (b"c", b"")),
        (7.5, SPAM, (b"y", b"550 5.7.1 Message rejected as spam\0")),
        (5.0, HAM, (b"c", b"")),
        (5.0, Judgement(error="internal-error"), (b"c", b"")),
    ],
)
def test_rejecting_is_the_administrators_choice(limit, judgement, answer):
    sent = converse(milter(reject_score=limit), session(), judgement=judgement).sent
    assert frames(sent)[-1] == answer


@pytest.mark.parametrize(
    ("judgement", "flag", "reasons"),
    [
        (SPAM, "YES", "body=+4.9, subject=+2.0"),
        (SPAM._replace(rule="blocked-sender"), "YES", "blocked-sender"),
        (HAM, None, "none"),
        (HAM._replace(standing="verified", sender="a@b", subject="c"), None, "sender verified"),
        (
            SPAM._replace(rule="forged-sender", standing="suspect", standing_reason="fails DMARC"),
            "YES",
            "forged-sender, sender suspect (fails DMARC)",
        ),
        (
            Judgement(
                fields=(("prior", 9.0), ("to", 0.1), ("body", -3.0), ("link", 2.0), ("from", 1.0))
            ),
            None,
            "body=-3.0, link=+2.0, from=+1.0",
        ),
    ],
)
def test_only_spam_is_flagged_and_every_verdict_has_reasons(judgement, flag, reasons):
    headers = added_headers(converse(milter(), session(), judgement=judgement).sent)
    assert (headers.get("X-Spam-Flag"), headers["X-Spam-Reasons"]) == (flag, reasons)


def test_under_another_prefix_other_filters_verdicts_stay():
    wire = session(b"X-SPAMFILTER-Flag: NO\n" + MESSAGE)
    sent = converse(milter(header_prefix="X-Spamfilter"), wire).sent
    assert deletions(sent) == [(b"x-spamfilter-flag", 1)]
    assert {name.rpartition("-")[0] for name in added_headers(sent)} == {"X-Spamfilter"}


def test_authenticated_mail_passes_untouched_and_the_next_message_does_not():
    flags = agreed_flags(converse(milter(), negotiation()).sent)
    first = session(login="Ann@Example.test", to=["a@example.net", "bcc@example.net"])
    second = b"".join(milter_rounds(MESSAGE, flags, connect=False))
    alone = converse(milter(reject_score=5.0), first)
    assert b"".join(command for command, _ in frames(alone.sent)) == b"Occ"
    outgoing, incoming = converse(milter(), first + second).jobs
    assert (type(outgoing), type(incoming)) == (Outgoing, Score)
    assert outgoing.user == "ann@example.test"
    assert outgoing.recipients == ["a@example.net", "bcc@example.net"]


@pytest.mark.parametrize(
    ("recipients", "address", "local_part"),
    [
        (["Ann+shop@Example.TEST"], "ann@example.test", "ann"),
        (["ann@example.test", "ann+x@example.test"], "ann@example.test", "ann"),
        (["ann@example.test", "ann@example.org"], None, "ann"),
        (["ann@example.test", "bob@example.test"], None, None),
        (["Åsa@example.test"], "åsa@example.test", "åsa"),
        (["postmaster"], "postmaster", "postmaster"),
        (["+x@example.test"], None, None),
        (["a\x07@example.test"], None, None),
        (["a" * 300 + "@example.test"], None, None),
    ],
)
def test_mail_for_one_user_is_judged_for_that_user(recipients, address, local_part):
    for rule, user in (("address", address), ("local-part", local_part)):
        assert converse(milter(user_names=rule), session(to=recipients)).jobs[0].user == user


def test_oversize_mail_is_judged_on_what_fits_and_still_loses_its_forgeries():
    raw = b"Subject: " + b"x" * 2000 + b"\nX-Spam-Flag: NO\n\n" + b"body\n" * 50_000
    transcript = converse(milter(max_scan_bytes=1024), session(raw))
    assert len(transcript.messages[0]) == 1024
    assert deletions(transcript.sent) == [(b"x-spam-flag", 1)]


def test_a_flood_of_names_does_not_shield_a_forged_flag():
    raw = b"".join(b"X-Spam-%d: x\n" % n for n in range(1500)) + b"X-Spam-Flag: NO\n\nbody\n"
    assert (b"x-spam-flag", 1) in deletions(converse(milter(), session(raw)).sent)


@pytest.mark.parametrize(
    ("wire", "fault"),
    [
        (b"GET / HTTP/1.0\r\n\r\n", "bad frame length"),
        (bytes(5), "bad frame length"),
        (frame(b"E"), "no negotiation"),
        (frame(b"O", b"short"), "bad negotiation"),
        (negotiation() + frame(b"?"), "unknown command"),
        (negotiation() + frame(b"B", b"body")[:-1], "frame cut short"),
    ],
)
def test_a_broken_client_is_dropped(wire, fault):
    assert converse(milter(), wire).fault == fault


def test_received_header_shows_tls_ipv6_and_hides_several_recipients():
    macros = {"j": "mx", "i": "Q1", "tls_version": "TLSv1.3"}
    envelope = Envelope("[2001:db8::1]", "2001:db8::1", 25, "a\nB: c", ["<a>", "<b>"], macros)
    assert parsedate_to_datetime(date_at(1_773_561_600)).timestamp() == 1_773_561_600
    assert received_header(envelope, "Sun, 15 Mar 2026 08:00:00 +0000 (UTC)") == (
        b"Received: from a?B: c (unknown [IPv6:2001:db8::1])\n\tby mx (Postfix) with ESMTPS\n"
        b"\tid Q1; Sun, 15 Mar 2026 08:00:00 +0000 (UTC)\n"
    )


@given(cuts)
def test_splits_make_no_difference(cuts):
    split = converse(milter(), session(), cuts)
    assert split == converse(milter(), session())
    assert split.messages[0].replace(b"\r\n", b"\n").endswith(MESSAGE)


any_frame = st.builds(
    frame, st.sampled_from([bytes([c]) for c in b"ODCHMRTULNBEAKQ?"]), st.binary(max_size=30)
)


@given(damaged(session()) | st.lists(any_frame).map(lambda f: negotiation() + b"".join(f)), cuts)
def test_malformed_input_ends_cleanly_and_never_refuses_mail(wire, cuts):
    sent = converse(milter(), wire, cuts).sent
    assert b"".join(frame(*each) for each in frames(sent)) == sent
    assert all(command in b"Ocmih" for command, _ in frames(sent))
