"""A sender's standing, and whose checks are believed."""

import json

import pytest

from spamfilter import Settings, SpamFilter
from spamfilter.learning.refitting import recent_checks
from spamfilter.mail.verdict_headers import verdict_headers
from spamfilter.store.ledger import Ledger
from tests.senders.letters import FAILS, MX, PASSES, UNSIGNED, checked, favour, letter, signed
from tests.upkeep.helpers import call

POST = "List-Id: <talk.lists.example>\nList-Post: <mailto:talk@lists.example>\n"


@pytest.fixture
def unset(trained_db):
    """A trained filter that must learn which server to believe."""
    with SpamFilter(trained_db) as spam_filter:
        yield spam_filter


def teach(spam_filter, make, label, *headers, lessons=40):
    cycled = (headers[number % len(headers)] for number in range(lessons))
    spam_filter.train_many((make("a@x.example", each), label) for each in cycled)


@pytest.mark.parametrize(
    ("headers", "standing"),
    [
        ("", "unknown"),
        (checked("none"), "unknown"),
        (checked("dmarc=pass header.from=news.shop.co.uk"), "verified"),
        (checked("dmarc=pass header.from=evil.example"), "unknown"),
        (signed("mail.shop.co.uk"), "verified"),
        (signed("evil.co.uk"), "unknown"),
        (checked("dkim=pass"), "unknown"),
        (checked("dkim=fail header.d=shop.co.uk"), "unknown"),
        (checked("spf=pass smtp.mailfrom=b@bounce.shop.co.uk"), "verified"),
        (checked("spf=pass smtp.mailfrom=b@evil.example"), "unknown"),
        (checked("dkim=pass header.d=shop.co.uk;\n\tDMARC = fail (strict)"), "suspect"),
        (checked("dmarc=none; compauth=fail reason=001"), "suspect"),
        (checked("spf=fail; dkim=none"), "suspect"),
        (checked("spf=softfail; dkim=none"), "unknown"),
        (checked("spf=fail; dkim=pass header.d=forwarder.example"), "unknown"),
        (checked("spf=fail; dkim=pass header.d=shop.co.uk"), "verified"),
        (checked("spf=fail; dkim=temperror header.d=shop.co.uk"), "unknown"),
        (checked("spf=fail; dkim=temperror header.d=evil.example"), "suspect"),
        (checked("arc=pass (i=1; dmarc=fail); dmarc=pass"), "verified"),
        (checked("spf=none") + checked("dmarc=fail"), "suspect"),
        (checked("dmarc=fail", "filter.example") + PASSES, "verified"),
        (checked("dmarc=pass", f"{MX}.evil.example"), "unknown"),
        (checked("dmarc=pass", f"evil.{MX}"), "unknown"),
        (FAILS + PASSES, "suspect"),
        (checked("dmarc=fail") + signed("shop.co.uk"), "suspect"),
        (signed("shop.co.uk") + checked("dmarc=fail"), "verified"),
        (UNSIGNED + "Received: by mx\n" + PASSES, "unknown"),
        (checked("spf=none") + "Received: by mx\n" + PASSES, "unknown"),
        (PASSES + "From: b@evil.example\n", "unknown"),
    ],
)
def test_standing_is_by_the_sites_own_checks(site, ham, headers, standing):
    assert site.judgement(ham("a@news.shop.co.uk", headers)).standing == standing


def test_unsigned_mail_is_suspect_while_its_domains_good_mail_always_came_signed(site, ham):
    def standings():
        headers = (UNSIGNED, signed("evil.example"), "")
        return [site.judgement(ham("b@shop.example", each)).standing for each in headers]

    assert standings() == ["unknown"] * 3
    site.train(ham("a@mail.shop.example", signed("shop.example")), "ham")
    site.train(ham("a@shop.example", UNSIGNED), "spam")
    assert standings() == ["suspect", "suspect", "unknown"]
    site.train(ham("a@shop.example", UNSIGNED), "ham")
    assert standings() == ["unknown"] * 3


def test_a_message_wrapped_as_a_report_brings_no_checks_of_its_own(site, spam):
    site.train_sent([letter("bob@b.example")])
    wrapper = (
        f"{signed('evil.example')}From: x@evil.example\nContent-Type: multipart/mixed; boundary=w\n"
        "\n--w\nContent-Type: text/plain\n\nSpam detection software\n"
        "--w\nContent-Type: message/rfc822; x-spam-type=original\n\n"
    )
    raw = wrapper.encode() + spam("bob@b.example", PASSES) + b"\n--w--\n"
    assert site.judgement(raw).standing == "unknown"


@pytest.mark.parametrize("header", [PASSES, "Authentication-Results: spf=none; dmarc=pass\n"])
def test_the_server_that_tops_most_recent_good_mail_is_believed(unset, ham, header, tmp_path):
    raw = ham("b@y.example", header)
    assert unset.judgement(raw).standing == "unknown"
    teach(unset, ham, "ham", header + checked("dmarc=pass", "lower.example"))
    assert unset.judgement(raw).standing == "verified"
    lower = ham("b@y.example", checked("dmarc=pass", "lower.example"))
    assert unset.judgement(lower).standing == "unknown"
    call(unset.location, "export", tmp_path / "copy")
    call(tmp_path / "other.db", "import", tmp_path / "copy")
    with SpamFilter(tmp_path / "other.db") as other:
        assert other.judgement(raw).standing == "verified"
    teach(unset, ham, "ham", checked("dmarc=pass", "new.example"))
    assert unset.judgement(raw).standing == "unknown"


def test_several_servers_of_one_site_are_believed(unset, ham):
    first, second, forged = (checked("dmarc=pass", f"mx{n}.home.example") for n in (1, 2, 3))
    teach(unset, ham, "ham", first, second)
    standings = [unset.judgement(ham("b@y.z", each)).standing for each in (first, second, forged)]
    assert standings == ["verified", "verified", "unknown"]


def test_the_server_is_found_among_many_list_posts(unset, ham):
    teach(unset, ham, "ham", PASSES)
    teach(unset, ham, "ham", PASSES + POST, lessons=100)
    assert unset.judgement(ham("b@y.example", PASSES)).standing == "verified"


def test_the_setting_outranks_the_lessons(unset, trained_db, ham):
    teach(unset, ham, "ham", PASSES)
    with SpamFilter(trained_db, settings=Settings(authserv_id="a.example B.example")) as site:
        assert site.judgement(ham("b@y.z", PASSES)).standing == "unknown"
        assert (
            site.judgement(ham("b@y.z", checked("dmarc=pass", "b.example"))).standing == "verified"
        )


@pytest.mark.parametrize("source", ["spam", "a list", "a few", "senders' servers", "one user"])
def test_on_a_server_that_writes_none_a_forged_header_moves_no_rule(unset, spam, ham, source):
    if source == "spam":
        teach(unset, spam, "spam", PASSES, lessons=100)
    elif source == "a list":
        teach(unset, ham, "ham", PASSES + POST, lessons=100)
    elif source == "a few":
        teach(unset, ham, "ham", PASSES, "", "")
    elif source == "senders' servers":
        teach(unset, ham, "ham", checked("dkim=none; dmarc=none"))
    else:
        teach(unset.for_user("eve", personal=False), ham, "ham", PASSES)
    unset.train_sent([letter("bob@b.example")])
    unset.allow(["ann@a.example"])
    for _ in range(2):
        unset.train(spam("bank@c.example", PASSES), "spam", correction=True)
    assert favour(unset, spam("bob@b.example", PASSES)) == "familiar"
    assert favour(unset, spam("ann@a.example", FAILS)) == "allowed-sender"
    assert favour(unset, ham("boss@inbox.example", FAILS)) is None
    assert favour(unset, ham("bank@c.example", PASSES)) is None


def test_recent_checks_are_counted(site, ham):
    teach(site, ham, "ham", PASSES, lessons=10)
    with site._store.reading() as transaction:
        assert recent_checks(Ledger(transaction, ""), MX) == (10, 40)
        assert recent_checks(Ledger(transaction, ""), "") == (0, 40)


def test_the_standing_is_said_in_plain_words(unset, trained_db, ham):
    teach(unset, ham, "ham", PASSES)
    raw = ham("Bob \x1b <b@y.example>", FAILS)
    text = call(trained_db, "explain", "-", input=raw)[1]
    assert "The sender b@y.example is suspect (fails DMARC).\n" in text
    explained = json.loads(call(trained_db, "explain", "--json", "-", input=raw)[1])
    named = [explained[key] for key in ("sender", "standing", "standing_reason")]
    assert named == ["b@y.example", "suspect", "fails DMARC"]
    reasons = dict(verdict_headers(unset.judgement(raw)))["X-Spam-Reasons"]
    assert reasons.endswith("sender suspect (fails DMARC)")


def test_a_judgement_names_the_message(site):
    raw = b"From: =?utf-8?q?J=C3=B6rg?= <J@y.example>\nSubject: Hi\nMessage-ID: <1@y>\n\nHello"
    judgement = site.judgement(raw)
    named = judgement.sender, judgement.name, judgement.subject, judgement.message_id
    assert named == ("j@y.example", "Jörg", "Hi", "1@y")
