"""The rules, and the ways in which a forger or a slip of the owner might turn them."""

import re

import pytest

from spamfilter import Settings, SpamFilter
from spamfilter.senders.rules import FAMILIAR_LOG_ODDS
from tests.senders.letters import (
    BULK,
    FAILS,
    MX,
    PASSES,
    UNSIGNED,
    case,
    checked,
    favour,
    letter,
    outcome,
    sent_as,
    signed,
)
from tests.support import stored_counts

FORGED = ("spam", "forged-sender")
JUNKED = ("spam", "junked-sender")
KNOWN = ("ham", "known-sender")
POST = "List-Id: <talk.lists.example>\nList-Post: <mailto:talk@lists.example>\n"


def junk(spam_filter, *raws):
    for raw in raws:
        assert spam_filter.train(raw, "spam", correction=True)


def rescue(spam_filter, raw):
    assert spam_filter.train(raw, "ham", correction=True)


def titled(raw, subject):
    return re.sub(rb"(?m)^Subject:.*(\n[ \t].*)*", f"Subject: {subject}".encode(), raw, count=1)


def relayed_by(domain):
    return checked(f"dkim=pass header.d={domain}; dmarc=fail")


@pytest.fixture
def familiar(site, spam):
    """Make mail with these checks: from a correspondent, in reply, and from a rescued sender."""
    site.train_sent([letter("bob@b.example")])
    rescue(site, spam("shop@c.example"))
    return lambda checks: [
        spam("bob@b.example", checks),
        spam("new@d.example", f"{checks}In-Reply-To: <1@home>\n"),
        spam("shop@c.example", checks),
    ]


# In a sender's favour.


def test_a_verified_sender_who_is_familiar_overrules_the_model(site, spam, familiar):
    correspondent, _, rescued = familiar(PASSES)
    assert outcome(site, correspondent) == outcome(site, rescued) == KNOWN
    # The rescue has taught the model these words too, but no rule helps a stranger.
    assert outcome(site, spam("stranger@c.example", PASSES)) in (("spam", None), ("unsure", None))


@pytest.mark.parametrize("checks", ["", UNSIGNED, signed("evil.example")])
def test_an_unknown_sender_who_looks_familiar_gets_bounded_evidence(site, familiar, checks):
    for raw in familiar(checks):
        explanation = site.explain(raw)
        assert explanation.rule is None
        assert explanation.fields[0][:2] == ("familiar-sender", pytest.approx(FAMILIAR_LOG_ODDS))


@pytest.mark.parametrize(
    ("sender", "headers"),
    [("bob@b.example", ""), ("x@evil.example", f"{PASSES}References: <1@home>\n")],
    ids=["in a colleague's name", "that quotes a sent Message-ID"],
)
def test_blatant_spam_is_still_junked(site, sample, sender, headers):
    site.train_sent([letter("bob@b.example")])
    raws = [sent_as(raw, sender, headers) for raw, label in sample if label == "spam"]
    blatant = max(raws, key=lambda raw: site.classify(raw).log_odds)
    assert (favour(site, blatant), site.classify(blatant).verdict) == ("familiar", "spam")


@pytest.mark.parametrize("results", ["dmarc=fail", "dmarc=none; compauth=fail", "spf=fail"])
def test_suspect_mail_gets_nothing(site, spam, familiar, results):
    site.allow(["ann@a.example", "@e.example"])
    allowed = [spam(sender, checked(results)) for sender in ("ann@a.example", "x@e.example")]
    assert [favour(site, raw) for raw in allowed + familiar(checked(results))] == [None] * 5


def test_an_unsigned_copy_of_a_signed_senders_mail_gets_nothing(site, spam):
    site.allow(["@shop.example"])
    rescue(site, spam("a@shop.example", signed("shop.example")))
    assert favour(site, spam("a@shop.example", UNSIGNED)) is None


@pytest.mark.parametrize("name", ["", 'Müller 12" Vinyl', "Win :)", "=?utf-8?q?=22=3C?="])
def test_a_rescue_holds_for_any_name(site, spam, unseen, name):
    rescue(site, spam(sender := f"{name} <shop@x.example>", PASSES))
    assert outcome(site, spam(sender, PASSES)) == KNOWN
    assert outcome(site, sent_as(unseen["spam-ja"], sender, PASSES)) == ("unsure", "known-sender")


def test_a_rescue_makes_ham_of_the_same_subject_with_other_numbers(site, ham, unseen):
    rescue(site, titled(ham("shop@x.example", PASSES), "Order 1"))
    later = sent_as(unseen["spam-ja"], "shop@x.example", PASSES)
    assert outcome(site, titled(later, "Order 22")) == KNOWN


def test_a_lesson_outranks_its_senders_record(site, ham):
    site.train_sent([letter("bob@b.example")])
    for checks in (PASSES, ""):
        junk(site, raw := ham("bob@b.example", checks))
        assert outcome(site, raw) == ("spam", "taught")


# Forgeries.


@pytest.mark.parametrize("known_by", ["sent mail", "user name", "server", "recipients"])
def test_a_forgery_of_the_owners_domain_is_junked(site, ham, known_by):
    boss = "boss@home.example" if known_by == "server" else "boss@hr.inbox.example"
    if known_by != "server":
        assert favour(site, ham(boss, FAILS)) is None
    if known_by == "sent mail":
        site.train_sent([letter("bob@b.example")])
    elif known_by == "user name":
        site = site.for_user("Ann@Inbox.example")
    elif known_by == "recipients":
        site.train_many((ham(f"friend{number}@x.example"), "ham") for number in range(5))
    site.allow([boss])
    for sender in (boss, f"{boss}, x@evil.example"):
        assert outcome(site, ham(sender, FAILS)) == FORGED
    assert outcome(site, ham("boss@elsewhere.example", FAILS)) == ("ham", None)


def test_a_forged_copy_of_a_rescued_invoice_is_junked(site, ham):
    rescue(site, invoice := ham("billing@shop.example", PASSES))
    assert outcome(site, invoice.replace(PASSES.encode(), FAILS.encode())) == FORGED
    assert outcome(site, ham("billing@mail.shop.example", FAILS + POST)) == FORGED
    assert outcome(site, ham("billing@shop.example", PASSES)) == KNOWN


@pytest.mark.parametrize("checks", [checked("spf=fail"), checked("compauth=fail"), UNSIGNED])
def test_a_suspect_copy_of_a_rescued_message_gets_nothing(site, spam, checks):
    own = signed("shop.example")
    rescue(site, invoice := spam("billing@shop.example", own))
    assert favour(site, invoice.replace(own.encode(), checks.encode())) is None


def test_a_rescued_message_stays_ham_though_it_is_suspect(site, spam):
    site.train_many((spam("a@x.example", FAILS), "spam") for _ in range(30))
    site.train(raw := spam("a@x.example", FAILS), "ham")
    assert outcome(site, raw) == ("ham", "taught")


def test_a_relay_is_excused_for_the_owners_domain_only_by_that_domains_own_mail(site, ham):
    relayed = relayed_by("service.example")
    rescue(site, ham("shop@small.example", relayed))
    assert outcome(site, ham("boss@home.example", relayed)) == FORGED
    assert outcome(site, ham("boss@home.example", relayed + POST)) == FORGED
    site.train(ham("a@other.example", relayed + POST), "ham")
    assert outcome(site, ham("boss@home.example", relayed + POST)) == ("ham", None)
    rescue(site, ham("news@home.example", relayed))
    assert outcome(site, ham("boss@home.example", relayed)) == ("ham", None)


@pytest.mark.parametrize(
    ("headers", "like", "unlike"),
    [
        (relayed_by("lists.example") + POST, "b@shop.example", FAILS + POST),
        (FAILS + POST, "b@shop.example", FAILS),
        (relayed_by("forwarder.example"), "b@shop.example", relayed_by("evil.example")),
        (checked("spf=none smtp.mailfrom=www@web.example; dmarc=fail"), "b@shop.example", FAILS),
        (FAILS, "scanner@shop.example", None),
    ],
    ids=[
        "a list that signs",
        "a list",
        "a forwarder",
        "a web form",
        "a sender that is badly set up",
    ],
)
def test_the_like_of_kept_mail_is_not_junked_for_failing(site, ham, headers, like, unlike):
    site.train(ham("a@shop.example", PASSES), "ham")
    assert outcome(site, ham(like, headers)) == FORGED
    site.train(kept := ham("scanner@shop.example", headers), "ham", inferred=True)
    assert outcome(site, ham(like, headers)) == ("ham", None)
    assert outcome(site, ham("boss@shop.example", unlike or headers)) == FORGED
    site.forget(kept)
    assert outcome(site, ham(like, headers)) == FORGED


def test_a_list_that_the_owner_reads_may_relay_a_post_that_fails(site, ham):
    site.train(ham("a@shop.example", PASSES), "ham")
    site.train(ham("c@other.example", signed("lists.example") + POST), "ham")
    assert outcome(site, ham("b@shop.example", relayed_by("lists.example") + POST))[1] is None


# Junking.


def test_junking_a_verified_newsletter_twice_stops_it_until_a_rescue(site, ham):
    def issue(number, checks=PASSES):
        return ham(
            f"Writer {number} <news@x.example>", f"{checks}{BULK}Reply-To: {number}@r.x.example\n"
        )

    site.train_many((issue(number), "ham") for number in range(20, 80))
    junk(site, issue(15))
    assert outcome(site, issue(16))[1] is None
    junk(site, issue(16))
    assert outcome(site, issue(17)) == outcome(site, issue(17, FAILS.replace("fail", "none")))
    assert outcome(site, issue(17)) == JUNKED
    assert outcome(site, ham("News <news@x.example>", PASSES))[1] is None  # such as a receipt
    assert outcome(site, ham("other@x.example", PASSES + BULK))[1] is None
    rescue(site, issue(17))
    assert outcome(site, issue(18)) == ("ham", None)


@pytest.mark.parametrize(
    ("headers", "footer"),
    [(BULK + "Reply-To: {}@service.example\n", ""), ("", "Unsubscribe here.")],
    ids=["replies go to its mail service", "only its text says so"],
)
def test_any_newsletter_is_stopped(site, headers, footer):
    template = f"{PASSES}{headers}From: News <news@x.example>\nSubject: {{}}\n\nOur week. {footer}"
    issues = [template.replace("{}", topic).encode() for topic in ("roses", "tulips", "ferns")]
    junk(site, *issues[:2])
    assert outcome(site, issues[2]) == JUNKED


@pytest.mark.parametrize("own", [checked("dmarc=fail"), checked("dmarc=fail", "x.example")])
def test_a_sender_does_not_escape_by_adding_a_failure(site, ham, own):
    pest = [ham("pest@x.example", signed("x.example") + own) for _ in range(3)]
    junk(site, *pest[:2])
    assert outcome(site, pest[2]) == JUNKED


@pytest.mark.parametrize(
    ("sender", "headers"),
    [
        ("bank@x.example", ""),
        ("bank@x.example", FAILS),
        ("bank@x.example", signed("evil.example")),
        ("bank@x.example", checked("dmarc=pass", "evil.example")),
        ("bank@x.example", UNSIGNED + checked("dmarc=pass", "mx2.home.example")),
        ("bank@x.example, e@evil.example", PASSES),
        (f"=?utf-8?q?=3Cbank=40x.example=3E{'_' * 200}?= <e@evil.example>", PASSES),
    ],
)
def test_junking_counts_only_against_whoever_sent_it(trained_db, spam, ham, sender, headers):
    with SpamFilter(trained_db, settings=Settings(authserv_id=f"{MX} mx2.home.example")) as site:
        junk(site, *(spam(sender, headers) for _ in range(3)))
        for checks in (PASSES, ""):
            assert outcome(site, ham("bank@x.example", checks)) == ("ham", None)
        rescue(site, ham("bank@x.example", PASSES))
        assert outcome(site, ham("bank@x.example", PASSES)) == KNOWN


def test_junking_one_author_does_not_stop_a_list_that_sends_in_its_own_name(site, ham):
    junk(site, *(ham("Troll via Talk <talk@x.example>", PASSES + POST) for _ in range(2)))
    assert outcome(site, ham("Troll via Talk <talk@x.example>", PASSES + POST)) == JUNKED
    assert favour(site, ham("Ann via Talk <talk@x.example>", PASSES + POST)) is None


def test_only_junking_the_senders_verified_mail_undoes_a_rescue(site, spam):
    rescue(site, spam("shop@x.example"))
    junk(site, spam("shop@x.example"))
    assert favour(site, spam("shop@x.example")) == "familiar"
    junk(site, spam("shop@x.example", PASSES))
    assert favour(site, spam("shop@x.example")) is None


@pytest.fixture(params=["set", "learned", "unknown"])
def payee(request, trained_db, ham):
    """A filter to which the server that checked the payment service's mail is..."""
    server = "mx.example.org"
    settings = Settings(authserv_id=server) if request.param == "set" else Settings()
    with SpamFilter(trained_db, settings=settings) as site:
        if request.param == "learned":
            checks = checked("dmarc=pass", server)
            site.train_many((ham("a@x.example", checks), "ham") for _ in range(25))
        yield site


@pytest.fixture(params=[b"Reply-To:", b"X-Desk:"])
def scams(request):
    return [case(f"shared_sender.scam{n}").replace(b"Reply-To:", request.param) for n in (1, 2)]


def test_a_rescued_receipt_does_not_make_a_payment_services_scams_ham(payee, scams):
    rescue(payee, receipt := case("shared_sender"))
    assert favour(payee, receipt.replace(b"case23", b"case24")) in ("known-sender", "familiar")
    for scam in scams:
        assert payee.classify(scam).verdict != "ham" or favour(payee, scam) is None


def test_two_junked_scams_do_not_junk_a_payment_services_receipts(payee, scams):
    junk(payee, *scams)
    verdict, rule = outcome(payee, case("shared_sender"))
    assert (verdict != "spam", rule) == (True, None)


def test_nor_do_scams_with_the_very_subject_of_kept_receipts(site, spam, ham):
    def paid(make):
        return titled(make("pay@x.example", PASSES), "Your receipt")

    site.train_many((paid(ham), "ham") for _ in range(3))
    junk(site, paid(spam), paid(spam))
    assert outcome(site, paid(ham)) == ("ham", None)


def test_slips_do_not_junk_a_feed_that_has_hundreds_of_good_lessons(site, ham):
    # Its lessons may be older than the server's checks.
    site.train_many((ham("feed@x.example", BULK), "ham") for _ in range(200))
    junk(site, *(ham("feed@x.example", PASSES + BULK) for _ in range(10)))
    verdict, rule = outcome(site, ham("feed@x.example", PASSES + BULK))
    assert (verdict != "spam", rule) == (True, None)


def test_a_users_junkings_outrank_the_sites_correspondents_but_not_their_own(site, ham):
    site.train_sent([letter("deals@shop.example")])
    bob, raws = site.for_user("bob"), [ham("deals@shop.example", PASSES) for _ in range(3)]
    junk(bob, *raws[:2])
    assert outcome(bob, raws[2]) == JUNKED
    assert outcome(site.for_user("carol"), raws[2]) == KNOWN


def test_a_friends_hijacked_account_is_not_junked_for_good(site, spam, ham):
    site.train_sent([letter("bob@b.example")])
    junk(site, spam("bob@b.example", PASSES), spam("bob@b.example", PASSES))
    assert outcome(site, ham("bob@b.example", PASSES)) == KNOWN


def test_forgetting_is_exact_whichever_server_is_believed(site, trained_db, spam, ham):
    before = stored_counts(site)
    junked, rescued = spam("a@x.example", PASSES), ham("a@x.example", FAILS + POST)
    junk(site, junked)
    rescue(site, rescued)
    with SpamFilter(trained_db, settings=Settings(authserv_id="other")) as later:
        assert later.forget_many([junked, rescued]) == 2
        assert stored_counts(later) == before
