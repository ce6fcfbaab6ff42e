"""What is read of attached pages, drawings, invitations and signed mail."""

import base64

import pytest

from spamfilter import SpamFilter
from spamfilter.mail.reading import read_message
from tests.support import html, mail, multipart

tokens = SpamFilter().tokens

PAGE = '<p>confirm password</p><form action="https://collect.example/p">'
DRAWING = '<svg><a href="https://collect.example/v"><text>confirm password</text></a></svg>'
INVITATION = (
    "BEGIN:VCALENDAR\r\nPRODID:machinery\r\nBEGIN:VEVENT\r\n"
    'DESCRIPTION;ALTREP="cid:a":Dear user\\,\\nconfirm pass\r\n word\r\n'
    "URL:https://collect.example/i\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
)


def attachment(kind, name, data):
    head = f'Content-Type: {kind}\nContent-Disposition: attachment; filename="{name}"\n'
    return f"{head}Content-Transfer-Encoding: base64\n\n".encode() + base64.encodebytes(data)


@pytest.mark.parametrize(
    ("kind", "name", "data"),
    [
        ("text/html", "a", PAGE.encode()),
        ("application/octet-stream", "a.pdf.HTM", PAGE.encode()),
        ("text/plain", "a.shtml. ", PAGE.encode("utf-16")),
        ("image/svg+xml", "a", DRAWING.encode()),
        ("image/png", "a.svg", DRAWING.encode()),
        ("text/calendar", "a", INVITATION.encode()),
        ("application/octet-stream", "a.ics", INVITATION.encode()),
        ("application/ics", "a", f"\nX-ALT-DESC;FMTTYPE=text/html:{PAGE}".encode()),
    ],
)
@pytest.mark.parametrize("body", ["", "meadow " * 9000], ids=["empty", "padded"])
def test_an_attached_document_is_read(kind, name, data, body):
    links = "".join(f'<a href="http://decoy{n}.example">x</a>' for n in range(50) if body)
    found = tokens(multipart("mixed", html(body + links), attachment(kind, name, data)))
    assert {"confirm password", "site:collect.example"} <= set(found)
    assert "machinery" not in found


def test_an_attachment_cannot_crowd_out_the_message():
    padding = attachment("text/html", "a.html", b"meadow " * 500_000)
    reading = read_message(multipart("mixed", padding, mail("cheap pills"), padding))
    assert reading.text.startswith("cheap pills")
    assert len(reading.text) < 2700


def test_an_invitation_shows_beside_the_chosen_alternative():
    invitation = "Content-Type: text/calendar\n\n\nSUMMARY:caf\xc3\n \xa9".encode("latin-1")
    raw = multipart("alternative", mail("decoy"), html("hello"), invitation)
    assert read_message(raw).text.split() == ["hello", "café"]


def tagged(tag, content):
    return bytes([tag, 0x83]) + len(content).to_bytes(3) + content


def endless(tag, content):
    return bytes([tag, 0x80]) + content + b"\0\0"


def signed(octets, nest, kind=2):
    """Return CMS content of the given kind, where 2 is signed and 3 is encrypted."""
    pkcs7 = bytes.fromhex("06092a864886f70d0107")
    content = nest(0x30, pkcs7 + b"\1" + nest(0xA0, octets))
    fields = b"\2\1\1\x31\0" + content + tagged(0xA0, tagged(0x30, b"certificate"))
    return nest(0x30, pkcs7 + bytes([kind]) + nest(0xA0, nest(0x30, fields)))


ENTITY = multipart("alternative", mail("decoy"), html(PAGE)).replace(b"\n", b"\r\n")
PIECES = b"".join(tagged(4, ENTITY[at : at + 7]) for at in range(0, len(ENTITY), 7))


@pytest.mark.parametrize(
    "data",
    [
        signed(tagged(4, ENTITY), tagged),
        signed(tagged(0x24, PIECES), tagged),
        signed(endless(0x24, PIECES), endless),
        signed(tagged(4, ENTITY + b"x" * 3_000_000), tagged),
    ],
    ids=["whole", "in pieces", "streamed", "past the limit"],
)
@pytest.mark.parametrize(
    "kind", ["application/pkcs7-mime", "application/x-pkcs7-mime", "application/octet-stream"]
)
def test_signed_mail_is_read(data, kind):
    reading = read_message(attachment(kind, "smime.p7m", data))
    assert (reading.text, reading.unshown) == ("confirm password", "decoy")


def test_encrypted_mail_has_no_text():
    data = signed(tagged(4, ENTITY), tagged, kind=3)
    assert read_message(attachment("application/pkcs7-mime", "smime.p7m", data)).text == ""


@pytest.mark.parametrize("kind", ["application/octet-stream", "text/plain", "message/rfc822"])
@pytest.mark.parametrize("name", ["a.eml", "a.EML", "a.mht"])
def test_an_attached_message_is_read_whatever_its_type(kind, name):
    inner = html(PAGE).replace(b"note", b"mailbox closing").replace(b"\n", b"\r\n")
    found = tokens(multipart("mixed", mail(""), attachment(kind, name, inner)))
    assert {"mailbox closing", "confirm password", "site:collect.example"} <= set(found)


def armoured(kind, more=""):
    lines = base64.encodebytes(bytes(range(200))).decode()
    return f"-----BEGIN PGP {kind}-----\n\n{more}{lines}=Ab3d\n-----END PGP {kind}-----"


@pytest.mark.parametrize("kind", ["MESSAGE", "SIGNATURE", "PUBLIC KEY BLOCK"])
@pytest.mark.parametrize(
    "send",
    [
        mail,
        lambda text: mail(text.replace("\n", "\n> ")),
        lambda text: html(text.replace("\n", "<br>")),
    ],
)
def test_pgp_ciphertext_is_not_words(kind, send):
    text = read_message(send(f"before\n{armoured(kind)}\nafter")).text
    assert text.replace("-", " ").replace(">", " ").split() == [
        *f"before BEGIN PGP {kind} END PGP {kind} after".split()
    ]


def test_pgp_ciphertext_is_not_words_where_it_does_not_show():
    block = armoured("MESSAGE")
    page = html(f'<p>hello</p><div style="display:none">{block}</div>')
    reading = read_message(multipart("alternative", mail(block), page))
    for text in (reading.unshown, reading.hidden):
        assert text == "-----BEGIN PGP MESSAGE----- -----END PGP MESSAGE-----"


def test_armour_hides_no_words():
    assert "cheap pills" in tokens(mail(armoured("MESSAGE", "cheap pills\n")))
