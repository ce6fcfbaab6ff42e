import io
import random
import sys

import pytest

from spamfilter.sources import mbox
from spamfilter.sources.items import Message, Unreadable
from tests.sources.making import SEPARATOR, crlf, mail, mailbox, raws, read, write

SEPARATORS = [
    SEPARATOR,
    b"From \n",
    b"From\n",
    b"From - \n",
    b"From MAILER-DAEMON\n",
    b"From sender@example.com\n",
    b"From sender@example.com 2024-03-05T10:00:00Z\n",
    b"From sender@example.com 1709632800\n",
    b"From root 2024-03-05 10:00:00 +0100\n",
    b"From Tue Mar  5 10:00:00 2024\n",
    b"From ???@??? Tue Mar 05 10:00:00 2024\n",
    "From - Di. 5 März 2024 10:00:00\n".encode(),
    b"\xef\xbb\xbf" + SEPARATOR,
    SEPARATOR.replace(b" ", b"\xc2\xa0"),
]
PASTED = b"See below.\n\n" + SEPARATOR + mail("Pasted")


def counted(body, length=None):
    return mail(body=body, headers=f"Content-Length: {len(body) if length is None else length}\n")


@pytest.mark.parametrize("line_ends", [bytes, crlf])
@pytest.mark.parametrize("gap", [b"", b"\n"])
@pytest.mark.parametrize("first", SEPARATORS)
def test_any_separator_may_follow_any_other(first, gap, line_ends):
    lines = [first, *SEPARATORS]
    content = b"".join(line + mail(n) + gap for n, line in enumerate(lines))
    assert raws(write("box", line_ends(content))) == [line_ends(mail(n)) for n in range(len(lines))]


@pytest.mark.parametrize("separator", SEPARATORS)
@pytest.mark.parametrize(
    "body",
    [
        b"\nFrom my colleague:\nFrom: a@example.com\nSubject: lunch\n\nShall we?\n",
        b"\nFrom Berlin\nTo: Paris\nDate: Tuesday\n\nSafe travels.\n",
        b"\nFrom 9:00 to 17:00 on weekdays\nSubject: opening hours\n",
        b"\nFrom a@example.com we heard at 10:00 that it is off\nTo: all\n",
        b"\nFrom a@example.com\nSubject: this one\nwas what it said.\n",
        b"\nFrom \nhere on\n",
        b"\nFrom " + b"5a" * 20 + b" Mon Sep 17 00:00:00 2001\n" + mail("[PATCH] mend"),
    ],
)
def test_a_body_line_is_no_separator(body, separator):
    messages = [mail(body=body), mail()]
    assert raws(write("box", mailbox(messages, separator))) == messages


def test_a_series_of_patches_is_split():
    separator = b"From " + b"5a" * 20 + b" Mon Sep 17 00:00:00 2001\n"
    assert raws(write("box", mailbox([mail(1), mail(2)], separator))) == [mail(1), mail(2)]


def test_a_writers_own_form_of_separator_is_learned_from_the_first():
    content = mailbox([mail(1), mail(2)], b"From the export tool, version 3\n")
    assert raws(write("box", content)) == [mail(1), mail(2)]


def test_a_bare_user_name_separates_delivered_mail():
    delivered = mail(2, headers="Received: by example.org\n")
    content = mailbox([mail(1)]) + mailbox([delivered], b"From root\n")
    assert raws(write("box", content)) == [mail(1), delivered]


def test_the_line_ends_of_classic_mac_os():
    content = mailbox([mail(1), mail(2)]).replace(b"\n", b"\r")
    assert raws(write("box", content)) == [mail(1), mail(2)]


@pytest.mark.parametrize("line_ends", [bytes, crlf])
@pytest.mark.parametrize("gap", [b"", b"\n"])
def test_content_length_covers_a_pasted_message(line_ends, gap):
    messages = [counted(PASTED), mail(), counted(PASTED * 3)]
    content = b"".join(SEPARATOR + raw + gap for raw in messages)
    assert raws(write("box", line_ends(content))) == list(map(line_ends, messages))


@pytest.mark.parametrize("length", [0, 3, 30, 100, 10**6, 10**12, -1, "many"])
def test_a_wrong_content_length_is_ignored(length):
    messages = [counted(b"Some text.\n", length), mail(2), mail(3)]
    assert raws(write("box", mailbox(messages))) == messages


@pytest.mark.parametrize("seed", range(10))
def test_where_blocks_end_makes_no_difference(seed):
    rng = random.Random(seed)
    messages = [
        counted(PASTED * rng.randrange(900)) if rng.random() < 0.5 else mail(n, b"text\n" * n * 999)
        for n in range(12)
    ]
    content = SEPARATOR + b"".join(raw + b"\n" + rng.choice(SEPARATORS) for raw in messages)
    content += mail()
    size = rng.choice([13, 1000, 32768, 50000])
    blocks = (content[at : at + size] for at in range(100, len(content), size))
    assert [raw for raw, *_ in mbox.split_mbox(content[:100], blocks)] == [*messages, mail()]


@pytest.mark.parametrize("line_ends", [bytes, crlf])
@pytest.mark.parametrize(
    ("marks", "deleted"),
    [
        ("X-Mozilla-Status: 0009\nX-Mozilla-Status2: 00000000", True),
        ("x-mozilla-status: 100B", True),
        ("X-Mozilla-Status: 0001\nX-Mozilla-Status2: 00200000", True),
        ("X-Mozilla-Status: 8001\nX-Mozilla-Status2: 10000008", False),
        ("X-Mozilla-Status: 0001\nX-Mozilla-Status: 0008\nX-Status: D", False),
        ("X-Mozilla-Status: ????", False),
        ("Status: RO\nX-Status: AD", True),
        ("X-Status: AF", False),
        ("X-Status: Delivered", False),
        ("X-Evolution: 0000002a-0012", True),
        ("X-Evolution: 00000002-0010", False),
        ("X-IMAP: 1 2\nSubject: DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL DATA", True),
    ],
)
def test_deleted_mail_is_passed_over_but_keeps_its_number(marks, deleted, line_ends):
    messages = [mail(1), mail(2, headers=f"{marks}\n"), mail(3, f"{marks}\n".encode())]
    write("box", line_ends(mailbox(messages)))
    numbers = (1, 3) if deleted else (1, 2, 3)
    assert [item.source for item in read("box")] == [f"box:{n}" for n in numbers]
    assert raws("box:2") == [line_ends(messages[1])]


def test_a_mailbox_of_deleted_mail_says_so_when_named():
    write("top/Inbox", mailbox([mail(headers="X-Mozilla-Status: 0009\n")]))
    assert read("top/Inbox") == [Unreadable("top/Inbox", "holds only deleted mail")]
    assert read("top") == []


def test_a_sender_cannot_escape_a_verdict_by_marking_mail_as_deleted(monkeypatch):
    forged = mail(headers="X-Mozilla-Status: 0008\n")
    delivered = b"Received: by example.org\n" + forged
    assert raws(write("bare", forged)) == [forged]
    assert raws(write("piped", SEPARATOR + delivered)) == [delivered]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SEPARATOR + forged)))
    assert read("-") == [Message("-", forged)]


def test_apple_mails_deleted_messages_are_passed_over():
    for name, flags in (("1", 8590195713), ("2", 8590195715)):
        plist = b'<?xml version="1.0"?><plist><dict><key>flags</key>\n\t<integer>%d</integer>'
        write(f"top/{name}.emlx", b"%d\n" % len(mail()) + mail() + plist % flags)
    assert read("top") == [Message("top/1.emlx", mail())]
