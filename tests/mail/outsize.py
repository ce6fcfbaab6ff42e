"""Messages past each limit. All have the subject "note" and show the word "visible"."""

from functools import reduce

from tests.mail.hostile import HEAVY, fill
from tests.support import html, mail, multipart


def nested(depth):
    levels = (f"Content-Type: multipart/mixed; boundary=b{n}x\n\n--b{n}x\n" for n in range(depth))
    return multipart("mixed", mail("visible"), "".join(levels).encode() + mail("deep"))


def with_headers(headers, line_end=b"\n"):
    """Put headers after the usual ones."""
    return mail("visible").replace(b"\n\n", b"\n" + headers + b"\n").replace(b"\n", line_end)


def wrapped(original, headers):
    attached = b"Content-Type: message/rfc822; x-spam-type=original\n\n" + original
    raw = multipart("mixed", b"\nspam", attached, boundary=f"w{len(original)}x")
    return raw.replace(b"\n--", b"\nX: x-spam-type=original\n" + headers + b"\n--", 1)


def named_in_unknown_charsets(first):
    name = "".join(f"=?cp{number}?q?a?=" for number in range(first, first + 70))
    return mail(kind=f"a/b; name={name}")


def chinese_sender(number):
    domain = "".join(chr(0x4E00 + (number * 253 + n) % 20_000) for n in range(253))
    return f"From: a@{domain}\n".encode()


SELECTORS = "".join(f"{'a ' * 2490}b{n} *{{display:none}}" for n in range(400))

OUTSIZE = {
    "50 MB attachment": lambda: multipart(
        "mixed", b"Content-Type: image/png\n\n" + (b"A" * 76 + b"\n") * 680_000, mail("visible")
    ),
    "10,000 parts": lambda: multipart("mixed", mail("visible"), *[mail("x")] * 10_000),
    "1,000 nested parts": lambda: nested(1000),
    "1,000 nested forwards": lambda: multipart(
        "mixed", mail("visible"), b"Content-Type: message/rfc822\n\n" * 1000
    ),
    "1 MB header": lambda: mail("visible", headers=f"X-Long: {'=?utf-8?q?a?= ' * 80_000}\n"),
    "100,000 headers": lambda: mail("visible", headers="X-Many: a\n" * 100_000),
    "5 MB of headers": lambda: mail("visible").replace(
        b"\n\n", b"\n" + b"a:\n" * 1_700_000 + b"\n"
    ),
    "1,000,000 false boundaries": lambda: multipart(
        "mixed", mail("visible"), mail("--cutx\n" * 1_000_000)
    ),
    "500 long file names": lambda: multipart(
        "mixed", mail("visible"), *[mail(kind=f"a/b; name={'=?a?q?b?=' * 400}")] * 500
    ),
    "35,000 unknown charsets": lambda: multipart(
        "mixed", mail("visible"), *map(named_in_unknown_charsets, range(0, 35_000, 70))
    ),
    "30 encoded forwards": lambda: multipart(
        "mixed",
        mail("visible"),
        b"Content-Type: message/rfc822\nContent-Transfer-Encoding: quoted-printable\n\n" * 30
        + b"=3D " * 1_000_000,
    ),
    "30 long redirects": lambda: mail(
        "visible" + "".join(f" https://urldefense.com/v3/__http{'_' * 9000}{n}" for n in range(30))
    ),
    "100,000 nested tags": lambda: html("<div>" * 100_000 + "visible"),
    "33,000 nested tables": lambda: html("<table><tr><td>" * 33_000 + "visible"),
    "100,000 hidden tags": lambda: html("visible " + '<b style="font-size:0">x' * 100_000),
    "5,000 copies of a long style": lambda: html(
        f'<p><b style="{"a:b;" * 25_000}"></p>{"<p>visible</p>" * 5000}'
    ),
    "16 heavy tags, reopened 149,000 times": lambda: html(f"<p>{HEAVY}{'<p>x' * 149_000} visible"),
    "10,000 misnested end tags": lambda: html(f"<b>{'<ul>' * 80_000}{'</b>' * 10_000}visible"),
    "40,000 searches of 40,000 open tags": lambda: html(
        f"{'<span>' * 40_000}{'<li></li>' * 40_000}visible"
    ),
    "100,000 attributes": lambda: html(f"<a {' '.join(f'a{n}=1' for n in range(100_000))}>visible"),
    "400 rules of 2,490 selectors": lambda: html(f"<a>visible</a><style>{SELECTORS}</style>"),
    "100 copies of a 2 MB option": lambda: html(
        f"visible<select>{'<selectedcontent></selectedcontent>' * 100}"
        f"<option selected>{'word ' * 360_000}</option></select>"
    ),
    "340 From headers in Chinese": lambda: with_headers(b"".join(map(chinese_sender, range(340)))),
    "a From of 1,000,000 addresses": lambda: with_headers(b"From: " + b"@," * 1_000_000 + b"\n"),
    "300,000 From headers": lambda: with_headers(b"From:@\n" * 300_000),
    "400 long checks and signatures": lambda: with_headers(
        b"Authentication-Results: a%b\nDKIM-Signature:%b\n" % (b";dkim=x" * 2500, b"; " * 2500) * 90
    ),
    "3 wrappers of 300,000 headers": lambda: reduce(
        wrapped, [b"From:@\n" * 290_000] * 3, with_headers(b"From:@\n" * 290_000)
    ),
    "500 parts of 400 headers": lambda: multipart(
        "mixed", mail("visible"), *[b"a:\n" * 40_000 + b"\nx"] * 500
    ),
    "2 MB of bytes that are not UTF-8": lambda: mail("visible ") + b"\xffa" * 1_000_000,
    "2 MB of links": lambda: mail("visible " + fill(2_000_000, "://@ ")),
    "2 MB of armour": lambda: mail("visible -----BEGIN PGP " + "a" * 2_000_000),
    "2 MB of zero-width characters": lambda: mail("visible" + "\u200b \u2060" * 300_000),
    "a bounce of 1,000,000 IDs": lambda: mail(
        "visible" + "\nMessage-ID:\n" * 1_000_000, headers="Return-Path: <>\n"
    ),
}

# These are too large for the tests, and need show nothing.
LARGEST = {
    "60 MB of headers that end in bare CRs": lambda: b"X-Many: a\r" * 6_000_000 + b"\n\nx",
    "60 MB of headers with CRs alone": lambda: b"\r" + b"X-Many: a\r" * 6_000_000,
    "60 MB of headers after an mbox line": lambda: b"From a\r\n" + b"X-Many: a\r\n" * 5_500_000,
    "64 MB with CR LF, and a tag of 300,000 attributes": lambda: multipart(
        "mixed", html(f"<p {fill(1_800_000, 'a@ ')}>"), b"\n" + (b"A" * 76 + b"\n") * 820_000
    ).replace(b"\n", b"\r\n"),
    "12 MB with CR LF, and that tag": lambda: multipart(
        "mixed", html(f"<p {fill(1_800_000, 'a@ ')}>"), b"\n" + (b"A" * 76 + b"\n") * 135_000
    ).replace(b"\n", b"\r\n"),
    "64 MB of line ends": lambda: mail() + b"\r\n" * 32_000_000,
    "64 MB of line ends, some bare": lambda: mail() + (b"\r\n" * 1000 + b"\r ") * 32_000,
    "64 MB of dashes, 30 parts deep": lambda: nested(29)[:-9] + b"\n--b" * 16_000_000,
    "64 MB of blank lines first": lambda: b"\n" * 64_000_000 + mail(),
}
