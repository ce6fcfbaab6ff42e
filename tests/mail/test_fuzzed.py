"""Any bytes are read. `benchmarks/fuzz.py` runs `check` under a fuzzer."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spamfilter import SpamFilter
from spamfilter.mail.identity import identity
from spamfilter.mail.packing import intact, pack_reading
from spamfilter.mail.reading import read_lesson, read_message
from spamfilter.tokens.tokenizer import tokenize

CASES = Path(__file__).parent / "cases"
FRAGMENTS = [
    *(b"\n", b"\r", b"\n\n", b" ", b"\0", b"\xff", b"\xed\xa0\x80", b"--b", b"--b--", b"="),
    *(b"Content-Type: ", b"multipart/alternative; boundary=b", b"message/rfc822", b"text/html"),
    *(b"; charset=", b"utf-7", b"utf-16", b'"', b"Content-Transfer-Encoding: ", b"base64"),
    *(b"quoted-printable", b"Subject: ", b"=?utf-8?b?", b"=?x?q?=0A=00", b"?=", b"From ", b"12\n"),
    *(b"<", b">", b"<style>", b".a{display:none}", b"<p hidden>", b"&#xD800;", b"<frameset>"),
    *(
        b"text/calendar",
        b"\nURL:",
        b"application/pkcs7-mime",
        b"; name=",
        b"; name*0*=",
        b"''",
        b"%",
    ),
    *(b"multipart/mixed; boundary=b", b"; x-spam-type=original", b"+2AA-", b"\xff\xfe", b"a.svg"),
    *(b"https://", b"www.google.com/url?q=", b"@", "ᴀ".encode(), "о".encode(), "ก".encode()),
    *(b"From: ", b"Reply-To: ", b"References: ", b"Received: ", b"List-Id: ", b"Return-Path: <>"),
    *(b"Authentication-Results: ", b"; dkim=pass header.d=", b"DKIM-Signature: d=", b"(", b")"),
    *(b"\nMessage-ID: <", b"multipart/report", b"multipart/digest", b"a.eml", b"a.p7m", b"\\"),
    *(b"-----BEGIN PGP", b"[SPAM]", b"<?xml", b"<plist", b">From ", b"iso-2022-jp", b"\x1b$B"),
]


def check(raw):
    """A message can be read, stored and tokenized, and its line ends make no difference."""
    message, reading = read_lesson(raw)
    assert (message, reading) == (identity(raw), read_message(raw))
    assert intact(pack_reading(reading)) == reading
    assert all(tokenize([reading]).spellings)
    if b"\r" not in raw:
        assert read_lesson(raw.replace(b"\n", b"\r\n")) == (message, reading)


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=6), max_size=40).map(b"".join))
def test_any_bytes_are_read_and_can_be_stored(raw):
    check(raw)


@settings(max_examples=300)
@given(data=st.data())
def test_damaged_mail_gets_a_verdict(data, trained_template):
    raw = bytearray(data.draw(st.sampled_from(sorted(CASES.glob("*.eml")))).read_bytes())
    for _ in range(data.draw(st.integers(1, 6))):
        place = data.draw(st.integers(0, len(raw)))
        raw[place : place + data.draw(st.integers(0, 9))] = data.draw(st.sampled_from(FRAGMENTS))
    with SpamFilter(trained_template) as spam_filter:
        assert 0 <= spam_filter.classify(bytes(raw)).probability <= 1


ORIGINAL = b"Subject: pills\n\ncheap"


def wrapper(declared, mark=b"x-spam-type=original"):
    head = b"Content-Type: multipart/mixed; boundary=%b\n" % declared
    attached = b"Content-Type: message/rfc822; %b\n\n%b" % (mark, ORIGINAL)
    return b"%b\n--b\n\nspam\n--b\n%b\n--b--\n" % (head, attached)


@pytest.mark.parametrize(
    ("raw", "is_unwrapped"),
    [
        (wrapper(b"b", b"x-spam-type=original\n\tjunk"), True),
        (wrapper(b"other"), False),  # the body's own boundary counts only from a part with a type
    ],
)
def test_a_broken_wrapper_has_the_identity_that_stores_hold(raw, is_unwrapped):
    assert (identity(raw) == identity(ORIGINAL)) is is_unwrapped
