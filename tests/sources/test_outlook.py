import codecs
import email.policy

import compressed_rtf
import pytest

from spamfilter.mail.identity import identity
from spamfilter.sources import code_pages, outlook
from spamfilter.sources.items import Unreadable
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


@pytest.mark.parametrize(
    ("code_page", "codec", "text"),
    [
        (28591, "latin-1", "Gebühr"),
        (28605, "iso8859-15", "œuvre €"),
        (38598, "iso8859-8", "שלום"),
        (10000, "mac-roman", "Gebühr"),
        (20932, "euc_jp", "請求書"),
        (51936, "gb2312", "会议"),
        (65000, "utf-7", "Gebühr"),
        (1201, "utf-16-be", "Gebühr"),
        (99999, "utf-8", "Gebühr"),
    ],
)
def test_html_is_read_in_the_internet_code_page(code_page, codec, text):
    assert converted({0x3FDE: code_page, HTML: text.encode(codec)}).get_content() == text


def test_each_code_page_has_a_codec():
    named = [name for page in range(1 << 16) if (name := code_pages.codec_of(page))]
    assert all(map(codecs.lookup, named))
    assert all(map(code_pages.codec_of, code_pages.FONT_CHARSETS.values()))


@pytest.mark.parametrize(
    ("numbers", "codec", "text"),
    [
        ({0x3FF1: 1041, 0x3FDE: 50220}, "cp932", "請求書"),
        ({0x3FF1: 0x0804, 0x3FDE: 65001}, "cp936", "会议"),
        ({0x3FF1: 0x0404}, "cp950", "會議"),
        ({0x3FF1: 0x041A}, "cp1250", "račun"),
        ({0x3FF1: 0x281A}, "cp1251", "рачун"),
        ({0x3FF1: 0x0407, 0x3FDE: 65001}, "cp1252", "Gebühr"),
        ({0x3FFD: 1253, 0x3FF1: 0x0409}, "cp1253", "λογαριασμός"),
        ({0x3FFD: 1200, 0x3FF1: 0x0419}, "cp1251", "Счет"),
        ({0x3FDE: 1251}, "cp1251", "Счет"),
        ({}, "cp1252", "Gebühr"),
    ],
)
def test_ansi_strings_are_read_in_the_code_page_of_their_locale(numbers, codec, text):
    assert converted({**numbers, "__substg1.0_0037001E": text.encode(codec)})["Subject"] == text


def test_rtf_is_read_in_the_code_page_of_each_font():
    rtf = (
        rb"{\rtf1\ansi\ansicpg1252\fromhtml1\deff2{\fonttbl{\f0\fcharset1 A;}"
        rb"{\f1\fcharset134 B;}{\f2\fcharset204 C;}{\f3\cpg1253 D;}}"
        rb"\'e4\htmlrtf {\f1\htmlrtf0 \'bb\'e1{\*\htmltag4 <a title=\'e4>}\'d2\'e9}\htmlrtf0 "
        rb"\'e4\f0\'e4\f3\'e4\plain\'e4}"
    )
    message = converted({SUBJECT: "a", RTF: compressed_rtf.compress(rtf)})
    assert message.get_content() == "д会<a title=ä>议дäδд"


def test_the_limit_on_rtf_is_for_the_whole_file(monkeypatch):
    monkeypatch.setattr(outlook, "_MAX_RTF", 150)
    rtf = {SUBJECT: "a", RTF: compressed_rtf.compress(rb"{\rtf1 " + b"x" * 100 + b"}")}
    inner = properties({"__substg1.0_3701000D": properties(rtf, 24)}, 8)
    (raw,) = raws(write("a.msg", msg_of({**rtf, "__attach_version1.0_#1": inner})))
    assert b"x" * 100 in raw
    assert raw.count(b"x" * 50) == 2


@pytest.mark.parametrize("limit", range(100, 140, 2))
def test_packed_rtf_may_be_cut_anywhere(limit, monkeypatch):
    monkeypatch.setattr(outlook, "_MAX_RTF", limit)
    words = b" ".join(b"word%d" % n for n in range(200))
    rtf = compressed_rtf.compress(rb"{\rtf1 " + words + b"}")
    text = converted({SUBJECT: "a", RTF: rtf}).get_content().rstrip()
    assert len(text) > 20
    assert words.decode().startswith(text)  # anything added would change the message's identity


def test_a_file_of_too_many_parts_is_refused():
    streams = {str(group): {str(n): b"" for n in range(100)} for group in range(90)}
    assert "too many parts" in raws(write("a.msg", msg_of({SUBJECT: "a", **streams})))[0]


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
