import email.policy

import compressed_rtf
import pytest

from spamfilter.mail.identity import identity
from spamfilter.sources.finding import Unreadable
from tests.sources.making import mail, msg_of, ole_of, properties, raws, read, write

HEADERS, SUBJECT, BODY, RTF, HTML = 0x007D, 0x0037, 0x1000, 0x1009, 0x1013


def converted(values):
    (raw,) = raws(write("a.msg", msg_of(values)))
    return email.message_from_bytes(raw, policy=email.policy.default)


def test_a_received_text_message_is_the_one_that_arrived():
    headers = (
        "Microsoft Mail Internet Headers Version 2.0\r\nFrom: sender@example.com\r\n"
        "Content-Type: multipart/mixed;\r\n boundary=gone\r\nSubject: Hello\r\n\r\n--gone\r\n"
    )
    (raw,) = raws(write("a.msg", msg_of({HEADERS: headers, BODY: "Grüße\r\n"})))
    assert identity(raw) == identity(mail(body="Grüße\n".encode()))
    assert b"gone" not in raw


def test_headers_are_made_for_a_message_that_has_none():
    message = converted(
        {
            SUBJECT: "Счет\nBcc: x",
            0x0C1A: "Zoë",
            0x0C1F: "/O=EXAMPLE/CN=ZOE",
            0x5D01: "zoe@example.com",
            0x0039: 133541064000000000,
            "__recip_version1.0_#00000000": properties({0x0C15: 1, 0x3003: "bo@example.org"}, 8),
        }
    )
    assert [message[name] for name in ("From", "To", "Subject", "Date", "Bcc")] == [
        "Zoë <zoe@example.com>",
        "bo@example.org",
        "Счет Bcc: x",
        "Tue, 05 Mar 2024 10:00:00 +0000",
        None,
    ]


def test_text_is_read_in_its_code_page():
    message = converted(
        {
            0x3FFD: 1251,
            0x3FDE: 20866,
            "__substg1.0_0037001E": "Счет\0".encode("cp1251"),
            HTML: "<p>оплата".encode("koi8-r"),
        }
    )
    assert (message["Subject"], message.get_content()) == ("Счет", "<p>оплата")


@pytest.mark.parametrize("packed", [True, False])
def test_html_is_taken_out_of_rtf(packed):
    rtf = (
        rb"{\rtf1\ansi\ansicpg932\fromhtml1{\fonttbl{\f0 Arial;}}"
        rb'{\*\htmltag84 <a href="https://example.net/">}\htmlrtf {\field LINK}\htmlrtf0 '
        rb"\'83e\'83X\'83g \u-10179?\u-8704? \{x\}{\*\mhtmltag1 twice}{\*\htmltag92 </a>}}"
    )
    message = converted({SUBJECT: "a", RTF: compressed_rtf.compress(rtf, packed)})
    assert message.get_content_type() == "text/html"
    assert message.get_content() == '<a href="https://example.net/">テスト 😀 {x}</a>'


def test_text_is_taken_out_of_rtf():
    rtf = compressed_rtf.compress(rb"{\rtf1\ansi{\colortbl;}Caf\'e9 {\b at} ten\par Bye}")
    assert converted({SUBJECT: "a", RTF: rtf}).get_content() == "Café at ten\nBye"


def test_attachments_keep_their_names_and_content():
    file = properties({0x3707: "Rechnung März.pdf", 0x3701: b"%PDF" * 2000}, 8)
    inner = properties({"__substg1.0_3701000D": properties({SUBJECT: "Inner"}, 24)}, 8)
    message = converted(
        {BODY: "text", "__attach_version1.0_#00000000": file, "__attach_version1.0_#1": inner}
    )
    pdf, forwarded = message.iter_attachments()
    assert (pdf.get_filename(), pdf.get_content()) == ("Rechnung März.pdf", b"%PDF" * 2000)
    assert forwarded.get_content()["Subject"] == "Inner"


def test_other_ole_files_are_not_mail():
    assert read(write("a.doc", ole_of({"WordDocument": b"x"}))) == [Unreadable("a.doc", "not mail")]


def test_a_file_cut_short_is_damaged():
    content = msg_of({SUBJECT: "Hello", BODY: "text " * 2000})
    assert raws(write("a.msg", content[:-2000])) == ["damaged Outlook .msg file"]
