import email
import io
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spamfilter.mail.verdict_headers import (
    MAX_ODD_LINES,
    Judgement,
    points,
    tagged_head,
    verdict_headers,
)

LONG = b"x" * (65536 - len(b"Subject: "))


def tag(raw):
    message = io.BytesIO(raw)
    return b"".join(tagged_head(message, [("X-Spam-Flag", "YES")])) + message.read()


@pytest.mark.parametrize(
    ("raw", "tagged"),
    [
        (b"", b"@\n"),
        (b"A: b", b"@\nA: b"),
        (b"\nX-Spam-Flag: body\n", b"@\n\nX-Spam-Flag: body\n"),
        (b"A: b\r\n\r\nX-Spam: body\n", b"@\r\nA: b\r\n\r\nX-Spam: body\n"),
        (b"From a Tue\nA: b\r\n\r\n", b"From a Tue\n@\r\nA: b\r\n\r\n"),
        (b"From : a\n\n", b"@\nFrom : a\n\n"),
        (b"\xef\xbb\xbfX-Spam: no\nA: b\n\n", b"\xef\xbb\xbf@\nA: b\n\n"),
        (b" stray\nA: b\n\n", b" stray\n@\nA: b\n\n"),
        (b"x-SPAM-status: No,\n\tscore=-9\n more\nA: b\n c\n\n", b"@\nA: b\n c\n\n"),
        (b"X-Spam-Flag \t: NO\nX-Spam-Level\n : *\nA: b\n\n", b"@\nA: b\n\n"),
        (b"From a\n>From b\nX-Spam: no\nA: b\n\n", b"From a\n@\n>From b\nA: b\n\n"),
        # After a bare CR, some readers see a new header.
        (b"A: b\rX-Spam-Flag: NO\nC: d\n\n", b"@\nA: b\nC: d\n\n"),
        (b"A: b\rX-Spam: no\r\n more\r\nC: d\r\n\r\n", b"@\nA: b\r\nC: d\r\n\r\n"),
        (b"A: b\n c\rX-Spam: no\r more\rC: d\n\n", b"@\nA: b\n c\rC: d\n\n"),
        (b"X-Spam: no\rX-Spam: no\nA: b\rc\n\n", b"@\nA: b\rc\n\n"),
        (b"From a\rX-Spam: no\nA: b\n\n", b"@\nFrom a\nA: b\n\n"),
        (b"Subject: " + LONG[3:] + b"\rX-Spam: no\n\n", b"@\nSubject: " + LONG[3:] + b"\n\n"),
        (b"Subject: " + LONG[1:] + b"\r\nX-Spam: no\n\n", b"@\nSubject: " + LONG[1:] + b"\r\n\n"),
        # No line of a body is dropped, whatever ends the headers.
        (b"X-Spam: no\rA: b\r\rhi\rX-Spam: body\r", b"@\nA: b\r\rhi\rX-Spam: body\r"),
        (b"A: b\r\r\n\r\r\nX-Spam: body\r\r\n", b"@\r\nA: b\r\r\n\r\r\nX-Spam: body\r\r\n"),
        (b"A: b\nhi there\n\nX-Spam: body\n", b"@\nA: b\nhi there\n\nX-Spam: body\n"),
        # A blank line is added where a lenient reader would take one of them for a verdict.
        (b"A: b\nhi there\nX-Spam: body\n\n", b"@\nA: b\n\nhi there\nX-Spam: body\n\n"),
        (b"A: b\n\rX-Spam: body\n\n", b"@\nA: b\n\n\rX-Spam: body\n\n"),
        (b"A: b\n\r\r\nX-Spam: body\n\n", b"@\nA: b\n\n\r\r\nX-Spam: body\n\n"),
        (b"Hi\nX-Spam: body\n", b"@\n\nHi\nX-Spam: body\n"),
        (
            b"A: b\n X-Spam-Flag: NO\nX-Spammer: c\n\n",
            b"@\nA: b\n X-Spam-Flag: NO\nX-Spammer: c\n\n",
        ),
        (b"X-Spam-Report: " + LONG * 3 + b"\nA: b\n\n", b"@\nA: b\n\n"),
        (b"Subject: " + LONG + b"\nX-Spam: no\n\n", b"@\nSubject: " + LONG + b"\n\n"),
        (b"Subject: " + LONG + b"X-Spam: no\n\n", b"@\nSubject: " + LONG + b"X-Spam: no\n\n"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_only_verdict_headers_change(raw, tagged):
    assert tag(raw) == tagged.replace(b"@", b"X-Spam-Flag: YES")


@given(st.lists(st.sampled_from([b"A: b", b" ", b"\n", b"\r\n", b"\r", b"\0\xff", b"From a"])))
def test_every_other_byte_is_kept(pieces):
    raw = b"".join(pieces)
    kept = tag(raw).replace(b"X-Spam-Flag: YES\n", b"").replace(b"X-Spam-Flag: YES\r\n", b"")
    assert kept == raw


@settings(max_examples=1000)
@given(st.lists(st.sampled_from([b"A: b", b" ", b"\n", b"\r\n", b"\r", b"c", b"X-Spam: no"])))
def test_no_reader_finds_a_forged_verdict(pieces):
    tagged = tag(b"Received: by mx\n" + b"".join(pieces))
    up_to_blank_line = re.split(rb"\n\r?\n", tagged)[0]
    assert b"\nX-Spam:" not in up_to_blank_line
    assert "X-Spam" not in email.message_from_bytes(tagged)


@pytest.mark.parametrize(
    ("verdict", "log_odds", "shown"),
    [
        ("spam", 4.0, "5.0"),
        ("spam", 8.0, "10.0"),
        ("spam", math.inf, "99.9"),
        ("unsure", 3.9999, "4.9"),
        ("unsure", 50.0, "4.9"),
        ("unsure", -0.001, "0.0"),
        ("ham", -8.0, "-10.0"),
    ],
)
def test_points(verdict, log_odds, shown):
    assert f"{points(verdict, log_odds, 4.0):.1f}" == shown


@given(st.sampled_from(["spam", "ham", "unsure"]), st.floats(-1e6, 1e6), st.floats(0.01, 100))
def test_shown_points_agree_with_the_verdict(verdict, log_odds, threshold):
    judgement = Judgement(verdict, 0.5, points(verdict, log_odds, threshold))
    headers = dict(verdict_headers(judgement))
    shown = float(headers["X-Spam-Status"].split("score=")[1].split()[0])
    assert (shown >= 5) == (len(headers["X-Spam-Level"]) >= 5) == (verdict == "spam")
    assert all(name.startswith("X-Spam-") for name in headers)


@pytest.mark.parametrize("line", [b"A :\n", b"\xff:\n", b"A:\r", b"X-Spam: a\n", b"X-Spam: a\r"])
def test_a_flood_of_odd_lines_ends_the_headers(line):
    rest = line * MAX_ODD_LINES + b"\nX-Spam-Flag: NO\n\nbody"
    message = io.BytesIO(b"A: b\n" + line * MAX_ODD_LINES + rest)
    head = b"".join(tagged_head(message, [("X-Spam-Flag", "YES")]))
    assert head.endswith(b"\n\n")
    assert head.count(b"X-Spam") == 1
    assert message.read().endswith(rest[1:])


@pytest.mark.parametrize(
    "raw", [b"A: b\n" * 300_000 + b"\nbody", b"A: b\r\r" + b"body\r" * 300_000]
)
def test_many_ordinary_lines_are_no_flood(raw):
    assert tag(raw) == b"X-Spam-Flag: YES\n" + raw
