"""What a reading takes from the headers, and what it leaves."""

import base64
import re
from pathlib import Path

import pytest

from spamfilter import SpamFilter
from spamfilter.mail import mime
from spamfilter.mail.identity import identity
from spamfilter.mail.reading import read_lesson, read_message
from tests.support import mail, multipart

CASES = Path(__file__).parent / "cases"


def tokens(raw):
    """Leave out the signs, which do weigh the checks and the signatures."""
    return [token for token in SpamFilter().tokens(raw) if not token.startswith("sign:")]


def read(headers):
    return read_message(f"{headers}\n\nhello".encode())


def encoded(text):
    return f"=?utf-8?b?{base64.b64encode(text.encode()).decode()}?="


def test_the_fields_of_a_list_post():
    reading = read(
        f'From: "Zoë" <Zoe@Example.org>\nSubject:\n {encoded("Grüße")}\n again\n'
        "Reply-To: Choir <choir@example.net>\nTo: a@example.org,\n b@example.org\n"
        "Cc: c@example.org\nMessage-ID:\n <3@example.org>\nDate: Tue, 5 Mar 2024 10:00:00 +0100\n"
        "References: <1@example.org>\n <2@example.org>\nIn-Reply-To: <2@example.org>\n"
        "DKIM-Signature: v=1; bh=d=x;\n\td = Example.NET; b=abc\nDKIM-Signature: d=example.org\n"
        "List-Id: The choir <Choir.example.net>\nList-Post: <mailto:choir@example.net>"
    )
    assert reading[:14] == (
        *("Grüße again", "Zoë", ["zoe@example.org"], "choir@example.net"),
        *("a@example.org, b@example.org, c@example.org", "3@example.org"),
        *("Tue, 5 Mar 2024 10:00:00 +0100", ["1@example.org", "2@example.org"], []),
        *(["example.net", "example.org"], "choir.example.net", True, True, False),
    )


@pytest.mark.parametrize(
    "name",
    ['"ann@example.org"', "example.org", encoded("<ann@example.org>,"), '"<ann@example.org>"'],
)
def test_a_display_name_is_no_address_and_counts_apart(name):
    raw = f"From: {name} <x@bulk.example>\n\nhello".encode()
    assert read_message(raw).senders == ["x@bulk.example"]
    found = tokens(raw)
    assert [token for token in found if token.startswith("from:")] == [
        "from:x",
        "from:bulk.example",
    ]
    assert "name:example.org" in found


@pytest.mark.parametrize(
    "padding", ["", "X-Many: a\n" * 5000, "From: a@example.org\n" * 5000], ids=len
)
def test_essential_headers_count_however_far_down(padding):
    late = "FROM : x@evil.example\nSubject: pills\nContent-Transfer-Encoding: base64\n\nY2hlYXA="
    reading = read_message(f"From: a@example.org\n{padding}{late}".encode())
    assert reading.senders == ["a@example.org", "x@evil.example"]
    assert (reading.subject, reading.text) == ("pills", "cheap")


def test_spaces_after_a_header_change_no_token():
    assert tokens(b"To: a@example.org \t\nDate: today \n") == tokens(
        b"To: a@example.org\nDate: today\n"
    )


def test_a_long_name_hides_no_address():
    assert read(f"From: {'name ' * 20_000}<x@evil.example>").senders == ["x@evil.example"]


def test_a_long_thread_keeps_its_newest_ids():
    ids = [f"{number}@example.org" for number in range(1000)]
    references = "\n ".join(f"<{each}>" for each in ids)
    assert read(f"References: {references}").replied == ids[-20:]


SENT = b"From: ann@example.org\nMessage-ID:\n <s1@example.org>\nSubject: seeds\n"


@pytest.mark.parametrize(
    "bounce",
    [
        multipart("report", mail("sorry"), b"Content-Type: message/rfc822\n\n" + SENT + b"\nhi"),
        multipart("report", mail("sorry"), b"Content-Type: text/rfc822-headers\n\n" + SENT),
        b"Return-Path: <>\n\nThis is a copy of the message.\n\n" + SENT,
        b"From: MAILER-DAEMON@example.org\n\nThis is a copy of the message.\n\n" + SENT,
    ],
)
def test_a_bounce_answers_the_message_that_it_encloses(bounce):
    reading = read_message(bounce)
    assert (reading.replied, reading.is_automatic) == (["s1@example.org"], True)


def test_a_forward_answers_nothing():
    raw = multipart("mixed", mail("look"), b"Content-Type: message/rfc822\n\n" + SENT)
    assert read_message(raw).replied == []


@pytest.mark.parametrize(
    ("header", "is_automatic"),
    [
        ("Auto-Submitted: auto-replied", True),
        ("Auto-Submitted: No", False),
        ("Precedence: Bulk", True),
        ("Precedence: first-class", False),
        ("X-Autoreply: yes", True),
    ],
)
def test_mail_from_a_program(header, is_automatic):
    assert read(header).is_automatic is is_automatic


@pytest.mark.parametrize("value", ["NO", "<https://news.example/issue>"])
def test_a_newsletter_is_no_list_post(value):
    assert not read(f"List-Post: {value}").is_list_post


def test_a_result_below_the_servers_own_hop_is_not_its_own():
    real, forged = (f"Authentication-Results: mx; {it}\n" for it in ("dkim=fail", "dmarc=pass"))
    assert [check[1] for check in read(f"{real}{forged}X: y").checks] == ["dkim", "dmarc"]
    assert [check[1] for check in read(f"{real}Received: by mx\n{forged}X: y").checks] == ["dkim"]


@pytest.mark.parametrize(
    "name",
    [
        *("X-MS-Exchange-CrossTenant-Id", "X-MS-TrafficTypeDiagnostic", "X-EOPAttributedMessage"),
        *("ARC-Seal", "ARC-Authentication-Results", "Authentication-Results", "Received-SPF"),
        *("X-Google-Smtp-Source", "X-Gm-Message-State", "X-Google-DKIM-Signature", "X-Received"),
        *("DomainKey-Signature", "Thread-Index", "X-YMail-OSG", "X-CSE-MsgGUID", "traceparent"),
        *("X-Exchange-RoutingPolicyChecked", "X-Gmail-Fetch-Info", "X-ICLOUD-HME"),
        *("X-OriginalArrivalTime", "X-OriginatorOrg", "IronPort-SDR", "X-Apparently-To"),
    ],
)
def test_bookkeeping_is_no_evidence(name):
    assert tokens(mail(headers=f"{name}: mx; dkim=pass 4F2A\n")) == tokens(mail())


def test_a_signature_counts_by_its_domain_alone():
    signed = tokens(mail(headers="DKIM-Signature: v=1; d=shop.example; s=a; bh=AAAA; b=BBBB\n"))
    assert set(signed) ^ set(tokens(mail())) == {"signer:shop.example", "signer:1", "signer:0"}


def test_a_hop_counts_without_its_id_cipher_and_date():
    hop = "from a (using TLSv1.3) by b with ESMTPS id\n 4F2A (version=TLS1_3) for <c>; Tue, 5 Mar"
    assert read(f"Received: {hop}").received.split() == "from a by b with ESMTPS for <c>".split()  # noqa: SIM905


def test_exchanges_headers_do_not_junk_good_mail(tmp_path, sample):
    """Even where only spam has come by way of Exchange."""
    good = (CASES / "vd_exchange_headers.eml").read_bytes()
    exchange = good[: good.index(b"\nFrom:") + 1]
    with SpamFilter(tmp_path / "store.db") as spam_filter:
        spam_filter.train_many(
            (exchange + raw if label == "spam" else raw, label) for raw, label in sample
        )
        assert spam_filter.classify(good).verdict != "spam"
    assert not re.search("exchange|microsoft|frontend|tls|https", " ".join(tokens(good)))


def test_a_lesson_is_normalised_and_split_once(monkeypatch):
    raw, calls = mail().replace(b"\n", b"\r\n"), []
    expected = identity(raw), read_message(raw)
    for name in ("find_message", "split_headers"):
        real = getattr(mime, name)
        monkeypatch.setattr(mime, name, lambda *given, f=real: calls.append(f) or f(*given))
    assert read_lesson(raw) == expected
    assert len(calls) == 2
