"""Other filters' opinions never become tokens."""

import pytest

from spamfilter import SpamFilter
from spamfilter.mail.identity import identity
from spamfilter.mail.reading import read_message
from tests.support import html, mail, multipart

tokens = SpamFilter().tokens

NOTICE = (
    'The spam filter running on "mx1.example.org" has identified this email as possible spam.\n'
    "If you have questions, contact postmaster@example.org.\n\n"
)
PREVIEW = "Content preview:  Lovely tulips are in bloom at the\n   nurs [...]\n\n"
RULES = """Content analysis details:   (9.1 points, 5.0 required)

 pts rule name              description
---- ---------------------- --------------------------------------------------
 3.5 BAYES_99               BODY: Bayes thinks so
                            [score: 1.0000]
-0.0 RCVD_IN_SOMEWHERE      RBL: Listed at https://list.example/
 100 GTUBE                  A test string
"""
ORIGINAL = mail("Lovely tulips are in bloom at the nursery", headers="Message-ID: <1@a>\n")


def wrapped(original, report=NOTICE + PREVIEW + RULES, kind="message/rfc822", more=()):
    attached = f"Content-Type: {kind}; x-spam-type=original\n\n".encode() + original
    parts = b"Content-Type: text/plain\n\n" + report.encode(), attached, *more
    raw = multipart("mixed", *parts, boundary=f"w{len(original)}x")
    return b"Received: from localhost with SpamAssassin\n" + raw.replace(b": ", b": [SPAM] ", 1)


@pytest.mark.parametrize(
    "wrap",
    [
        wrapped,
        lambda raw: wrapped(raw, kind="text/plain"),
        lambda raw: wrapped(wrapped(raw)),
        lambda raw: wrapped(b"From a@example.com Tue Mar  5 10:00:00 2024\n" + raw),
        lambda raw: wrapped(raw).replace(b"\n", b"\r\n"),
    ],
)
@pytest.mark.parametrize("original", [ORIGINAL, multipart("alternative", ORIGINAL, html("Roses"))])
def test_a_wrapped_message_is_its_original(wrap, original):
    assert tokens(wrap(original)) == tokens(original)
    assert identity(wrap(original)) == identity(original)


@pytest.mark.parametrize(
    "raw",
    [
        wrapped(ORIGINAL, "Replica watches overnight"),
        wrapped(ORIGINAL, f"{NOTICE}Replica watches overnight\n{RULES}"),
        wrapped(ORIGINAL, f"{NOTICE}{RULES}Replica watches overnight"),
        wrapped(ORIGINAL, f"{NOTICE}Content preview: Replica watches overnight\n\n{RULES}"),
        wrapped(html("<p hidden>Replica watches overnight</p>hi"), "Replica watches overnight"),
        wrapped(ORIGINAL, more=[mail("Replica watches overnight")]),
        wrapped(ORIGINAL, "<p>Replica watches").replace(b"text/plain", b"text/html", 1),
        wrapped(ORIGINAL).replace(b"[SPAM] note", b"Replica watches overnight"),
        wrapped(mail("meadow " * 9000), "Replica watches overnight"),
    ],
)
def test_a_forged_wrapper_hides_no_pitch(raw):
    assert "replica watches" in tokens(raw)


def test_a_forged_wrapper_hides_no_link_and_no_chinese():
    assert "site:pay.example" in tokens(wrapped(ORIGINAL, f"{NOTICE}see http://pay.example"))
    assert "发 票" in tokens(wrapped(ORIGINAL, f"{NOTICE}代开各类发票"))


def test_an_ordinary_forward_is_its_own_message():
    raw = multipart("mixed", mail("see this"), b"Content-Type: message/rfc822\n\n" + ORIGINAL)
    assert identity(raw) != identity(ORIGINAL)
    assert {"see this", "lovely tulips"} <= set(tokens(raw))


@pytest.mark.parametrize(
    "name",
    [
        *("X-SASI-Hits", "X-Bayes-Prob", "X-CanIt-Geo", "X-TM-AS-Result", "X-TMASE-Result"),
        *("X-FEAS-SURL", "X-IPAS-Result", "X-CTCH-RefID", "X-KLMS-Rule-ID", "X-purgate-type"),
        *("X-Recommended-Action", "X-SA-Exim-Scanned", "X-Acme-Score", "X-Acme-Verdict"),
    ],
)
def test_a_gateways_header_is_not_a_token(name):
    assert tokens(mail(headers=f"{name}: bad\n")) == tokens(mail())


@pytest.mark.parametrize(
    "tag",
    [
        *("***SPAM***", "[SPAM]", "*****SPAM(5.2)*****", "{Spam?}", "*** SPAM ***", "SPAM:"),
        *("[Suspected Spam]", "[?? Probable Spam]", "[SPAM score: 7.1/5]", "[**JUNK**]", "(spam)"),
        *("[SPAM][SPAM]", "=?utf-8?b?W1NQQU1d?="),
    ],
)
@pytest.mark.parametrize("before", ["", "Re: ", "Fwd: AW: ", "[EXTERNAL] ", "RE: [choir-list] "])
def test_a_subject_tag_is_not_a_token(tag, before):
    assert tokens(mail(subject=f"{before}{tag} choir")) == tokens(mail(subject=f"{before}choir"))


@pytest.mark.parametrize(
    "subject", ["[spam cheap pills]", "Spam filters", "this mail (spam) again", "Re: [Spambayes] a"]
)
def test_other_talk_of_spam_stays(subject):
    assert read_message(mail(subject=subject)).subject == subject
