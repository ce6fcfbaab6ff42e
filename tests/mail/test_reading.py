import base64
import json
import re
import unicodedata
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spamfilter import SpamFilter
from spamfilter.mail.excerpts import beginning, both_ends
from spamfilter.mail.identity import identity
from spamfilter.mail.normalising import normalise
from spamfilter.mail.reading import read_message, read_messages
from spamfilter.sources.finding import find_mail, open_mail
from tests.mail.outsize import OUTSIZE
from tests.support import html, mail, multipart

# Small awkward messages, model-written.
CASES = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text(encoding="utf-8"))
tokens = SpamFilter().tokens


def seen(raw):
    return " ".join(read_message(raw).text.split())


@pytest.mark.parametrize("name", EXPECTED)
def test_awkward_case(name, trained_db):
    expected = EXPECTED[name]
    raws = [message.raw for file in find_mail(str(CASES / name)) for message in open_mail(file)]
    assert len(raws) == expected.get("messages", 1)
    for result in SpamFilter(trained_db).classify_many(raws):
        assert result.verdict in ("spam", "ham", "unsure")
    found = [token for raw in raws for token in tokens(raw)]
    shown = [token for token in found if not re.search(r" |^[a-z]+:.", token)]
    for phrase in expected["reads"] if expected["must_read"] else ():
        for word in unicodedata.normalize("NFKC", phrase).lower().split():
            assert word in (shown if word.encode().isalpha() else "".join(shown))
    assert set(expected.get("tokens", ())) <= set(found)
    for word in expected.get("unseen", ()):
        assert word.lower() not in " ".join(found)


@pytest.mark.parametrize(
    "resave",
    [
        lambda raw: raw.replace(b"\n", b"\r\n"),
        lambda raw: raw.replace(b"\n", b"\r"),
        lambda raw: b"\xef\xbb\xbf" + raw,
        lambda raw: b"\n\n" + raw + b"\n\n",
        lambda raw: b"From sender@example.com Tue Mar  5 10:00:00 2024\n" + raw,
        lambda raw: raw.replace(b"\nSubject:", b"\nSUBJECT:").replace(b"-Type:", b"-type:", 1),
        lambda raw: b"Return-Path: <a@example.com>\nDelivered-To: reader@example.org\n" + raw,
        lambda raw: b"X-Original-To: b@example.org\nReceived: by mx\n\twith LMTP id 1\n" + raw,
        lambda raw: b"X-Spam-Status: Yes\nX-Bogosity: Spam\nX-Rspamd-Score: 9\n" + raw,
        lambda raw: b"X-Forefront-Antispam-Report: SFV:SPM\nX-Barracuda-Spam-Flag: YES\n" + raw,
        lambda raw: b"Status: RO\nX-Keywords: Junk\nX-Mozilla-Status: 0001\nX-UID: 7\n" + raw,
    ],
)
def test_the_route_changes_neither_tokens_nor_identity(resave, unseen):
    for raw in unseen.values():
        assert tokens(resave(raw)) == tokens(raw)
        assert identity(resave(raw)) == identity(raw)


def test_identity_ignores_mbox_quoting_and_folding():
    assert identity(mail("a\n>From here", "one\n two")) == identity(mail("a\nFrom here", "one two"))
    assert identity(mail("x" * 1500)) == identity(mail("x" * 998 + "\r\n " + "x" * 502))
    assert identity(mail("a b")) != identity(mail("a\nb"))
    assert identity(mail("a\n>From here")) != identity(mail("a\nTo here"))


@pytest.mark.parametrize("name", ["From", "To", "Date", "Subject", "Message-ID"])
def test_identity_depends_on(name):
    assert identity(f"{name}: a\n\ntext".encode()) != identity(f"{name}: b\n\ntext".encode())


def test_identity_is_the_one_that_stores_hold():
    assert identity(b"To: b\nFrom: a\n\nhi\n") == sha256(b"from:a\nto:b\n\nhi").digest()[:16]


def test_links_and_attachment_names_are_tokens():
    attachment = b'Content-Type: application/zip; name="Invoice.exe.zip"\n\nUEsDBA=='
    raw = multipart("mixed", html('<a href="https://pay.example.net/claim">go</a>'), attachment)
    expected = {"site:pay.example.net", "link:claim", "attachment:invoice", "attachment:exe"}
    assert expected <= set(tokens(raw))
    assert "site:example.org" in tokens(mail("see http://example.org/a"))


def test_an_attached_text_file_is_not_read():
    attached = b'Content-Disposition: attachment; filename="a.txt"\n\nprivate ledger'
    assert "private" not in str(read_message(multipart("mixed", mail("hello"), attached)))


@pytest.mark.parametrize(
    "hider",
    [
        '<div style="display: NONE">{}</div>',
        '<span style="color:red;font-size:0">{}</span>',
        '<span style="font-size:1px"><b>{}</b></span>',
        '<p style="opacity:0.0">{}</p>',
        '<p style="max-height:0;overflow:hidden">{}</p>',
        "<p hidden>{}</p>",
        "<iframe>{}</iframe>",
        '<p style="display:/**/none !important">{}</p>',
        '<p style="overflow:hidden;max-height:0px">{}</p>',
        '<p style="color:rgba(0, 0, 0, 0)">{}</p>',
        '<p style="position:absolute;left:-9999px">{}</p>',
        '<p style="visibility:hidden">{}</p>',
        '<style>@media x{{p{{a:b}}}} /* c */ #y{{FONT-SIZE:0}}</style><p id="y">{}</p>',
        '<style>.x, .y {{display:none}}</style><p class="y">{}</p>',
    ],
)
def test_hidden_text_cannot_crowd_out_what_shows(hider):
    filler = hider.format("meadow " * 50_000)
    raw = html(f"{filler}cheap pills{filler}")
    assert seen(raw) == "cheap pills"
    assert "hidden:meadow" in tokens(raw)


@pytest.mark.parametrize(
    "markup",
    [
        '<p style="font-size:0.9em;opacity:0.5;line-height:0">shown</p>',
        '<p style="background-color:transparent">shown</p>',
        '<style>@media (max-width:9px){.x{display:none}}</style><p class="x">shown</p>',
        '<p style="font-size:0"><font size="2">shown</font></p>',
        '<p style="display:none;display:block">shown</p>',
        '<p style="display:nonex">shown</p>',
        '<p style="visibility:hidden"><b style="visibility:visible">shown</b></p>',
        '<p style="font-size:0"><b style="font:14px Arial">shown</b></p>',
        '<style>.x{display:none}</style><p class="x" style="display:block">shown</p>',
        '<style>.x{display:none} @media x{.x{display:block}}</style><p class="x">shown</p>',
        '<style media="print">.x{display:none}</style><p class="x">shown</p>',
    ],
)
def test_honest_styles_hide_nothing(markup):
    assert seen(html(markup)) == "shown"


def test_an_unshown_alternative_cannot_crowd_out_what_shows():
    raw = multipart("alternative", mail("meadow " * 900_000), html("cheap pills"))
    assert seen(raw) == "cheap pills"
    assert "unshown:meadow" in tokens(raw)


@pytest.mark.parametrize(
    "filler", [" ", "\n", "\u200c\u00a0", "\0", "\x01 ", "\x1b\x7f", "\x9f", "\ufff9"]
)
def test_blank_filler_cannot_crowd_out_what_shows(filler):
    assert seen(mail(f"a {filler * 50_000} cheap pills {filler * 50_000} b")) == "a cheap pills b"


@pytest.mark.parametrize(
    "last",
    [
        html(""),
        html(" \n" * 50),
        html("<html><body><p>&nbsp;&zwnj;\u3164.</p><img src=a.png></body></html>"),
        html("<p hidden>meadow</p>"),
        multipart("related", boundary="in"),
        multipart("related", html("<br>"), b"Content-Type: image/png\n\nAAAA", boundary="in"),
        b"Content-Type: application/x-unknown\n\nmeadow",
    ],
)
@pytest.mark.parametrize("first", [mail, html])
def test_an_alternative_without_text_does_not_hide_the_one_before(first, last):
    raw = multipart("alternative", mail("decoy"), first("cheap pills"), last, last)
    assert {"cheap pills", "unshown:decoy"} <= set(tokens(raw))


def test_a_huge_part_leaves_room_for_the_next():
    assert seen(multipart("mixed", mail(" " * 5_000_000), mail("cheap pills"))) == "cheap pills"


@settings(max_examples=300)
@given(st.lists(st.sampled_from(["a", "bc", " ", "\n\t", "\x01", "\u200b", " " * 150, "x" * 90])))
def test_an_excerpt_is_the_ends_of_the_tidied_text(pieces):
    text = " " * 200 + "".join(pieces)
    tidy = " ".join(text.replace("\x01", "").replace("\u200b", "").split())
    head, _, tail = both_ends(text, 120, 40).partition("\n")
    if len(tidy) < 160:
        assert (head, tail) == (tidy, "")
    elif tail:
        assert tidy.startswith(head)
        assert tidy.endswith(tail)
        assert 100 <= len(head) <= 120
        assert 20 <= len(tail) <= 40
    else:
        assert (head, len(head)) == (tidy, 160)
    assert beginning(text, 120) == tidy[:120].rstrip()


@pytest.mark.parametrize("offset", range(-3, 2))
def test_line_ends_are_the_same_wherever_they_fall(offset):
    start = b"x" * ((1 << 20) + offset)
    assert normalise(start + b"\r\r\na\rb\r\n\r") == start + b"\na b\n "


def test_a_batch_is_read_as_each_message_is_alone():
    raws = [path.read_bytes() for path in sorted(CASES.glob("*.eml"))]
    assert read_messages(raws) == list(map(read_message, raws))


def test_an_outsize_message_with_cr_lf_is_judged_on_its_ends_and_identified_by_all_of_it():
    picture = b"Content-Type: image/png\n\n" + (b"A" * 76 + b"\n") * 260_000
    raw = multipart("mixed", mail("first"), picture, mail("middle"), picture, mail("last"))
    sent = raw.replace(b"\n", b"\r\n")
    assert (seen(raw), seen(sent)) == ("first middle last", "first last")
    assert identity(sent) == identity(raw)


def test_a_large_message_has_less_room_for_text():
    text = mail(f"first {' ' * 1_000_000} last")
    picture = b"Content-Type: image/png\n\n" + b"A" * 13_000_000
    assert (seen(text), seen(multipart("mixed", text, picture))) == ("first last", "first")


def test_both_ends_of_a_long_text_are_read():
    assert {"first", "last"} <= set(tokens(mail(f"first {'middle ' * 5000} last")))


@pytest.mark.parametrize(
    "body",
    [
        base64.b64encode(b"cheap pills today") + b"\n-- \nlist footer!",
        base64.b64encode(b"cheap pills today").replace(b"A", b"*A"),
        b"!" * 80 + b"\n" + base64.b64encode(b"cheap pills today"),
        b"cheap pills, never encoded!",
        b"cheap\npills, never encoded!",
    ],
)
def test_broken_base64_is_read(body):
    assert seen(b"Content-Transfer-Encoding: base64\n\n" + body).startswith("cheap pills")


@pytest.mark.parametrize(
    "declared",
    [
        "(note) multipart/mixed; boundary=ab",
        "multipart/mixed; boundary*0=a; boundary*1=b",
        "multipart/mixed; boundary=ab; boundary=zz",
        'multipart/mixed; boundary="a\\b"',
        "multipart/mixed",
    ],
)
def test_oddly_declared_parts_are_decoded(declared):
    part = "Content-Transfer-Encoding: (x) BASE64 (y)\n\nY2hlYXAgcGlsbHM="
    decoys = "--abc\n" * 20_000
    raw = f"Content-Type: {declared}\n\n--ab\nContent-Type: image/png\n\n{decoys}--ab\n{part}"
    assert seen(raw.encode()) == "cheap pills"


def test_quoted_printable_keeps_raw_text_and_padded_breaks():
    headers = "Content-Transfer-Encoding: quoted-printable\n"
    assert seen(mail("免费 caf=C3=A9 via= \ngra", headers=headers)) == "免费 café viagra"


def test_what_is_unseen_crowds_out_no_link_part_or_subject():
    decoys = "".join(f'<a href="http://decoy{n}.example">x</a>' for n in range(50))
    assert "site:pay.example" in tokens(
        html(f'<p hidden>{decoys}</p><a href="//pay.example">go</a>')
    )
    assert "site:pay.example" in tokens(mail(f"{'a ' * 5000}http://pay.example {'b ' * 5000}"))
    crowd = multipart("mixed", *[mail("x")] * 600, boundary="one")
    assert (
        seen(multipart("alternative", crowd, multipart("related", mail("go"), boundary="two")))
        == "go"
    )
    assert "subject:pills" in tokens(mail(subject=f"hi{' ' * 300}pills"))


@pytest.mark.parametrize("name", OUTSIZE)
def test_outsize_mail_is_read_as_far_as_the_limits(name):
    raw = OUTSIZE[name]()
    assert {"visible", "subject:note"} <= set(tokens(raw))
    assert len(str(read_message(raw))) < 60_000


@pytest.mark.parametrize("padding", [b"", b" ", b"\t", b"\t \t"])
def test_a_padded_soft_line_break_joins_a_word(padding):
    raw = b"Content-Transfer-Encoding: quoted-printable\n\nche=%b\nap\tpills" % padding
    assert read_message(raw).text == "cheap\tpills"
