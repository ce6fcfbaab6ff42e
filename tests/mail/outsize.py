"""Messages past each limit. All have the subject "note" and show the word "visible"."""

from tests.mail.hostile import HEAVY
from tests.support import html, mail, multipart


def nested(depth):
    levels = (f"Content-Type: multipart/mixed; boundary=b{n}x\n\n--b{n}x\n" for n in range(depth))
    return multipart("mixed", mail("visible"), "".join(levels).encode() + mail("deep"))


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
}
