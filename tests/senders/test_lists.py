"""The lists of allowed and blocked senders, and what is learned from sent mail."""

import json

import pytest

from spamfilter import SpamFilter, SpamFilterError
from spamfilter.learning.senders import learn_sent
from spamfilter.senders.rules import GTUBE
from spamfilter.settings import MODELS
from tests.senders.letters import PASSES, case, favour, letter, outcome
from tests.support import stored_counts
from tests.upkeep.helpers import call, contents, records


@pytest.mark.parametrize("model", MODELS)
def test_the_lists_decide_for_every_model(db, sample, spam, ham, model):
    with SpamFilter(db, model) as spam_filter:
        spam_filter.train_many(sample)
        assert spam_filter.allow(["Ann@Good.example"]) == spam_filter.block(["@bad.example"]) == 1
        assert outcome(spam_filter, spam("A <ANN@good.example>")) == ("ham", "allowed-sender")
        assert outcome(spam_filter, ham("x@mx.bad.example")) == ("spam", "blocked-sender")
        assert outcome(spam_filter, ham("x@notbad.example")) == ("ham", None)
        assert spam_filter.remove_senders(["ann@good.example", "no@one.example"]) == 1
        assert outcome(spam_filter, spam("ann@good.example")) == ("spam", None)


def test_the_lists_and_the_test_string_need_no_lessons(tmp_path, ham):
    with SpamFilter(tmp_path / "store.db") as spam_filter:
        assert outcome(spam_filter, f"Subject: t\n\n{GTUBE}\n".encode()) == ("spam", "gtube")
        assert not list(tmp_path.iterdir())
        spam_filter.block(["bad@example.com"])
        assert outcome(spam_filter, ham("bad@example.com")) == ("spam", "blocked-sender")


def test_a_user_outranks_the_site_and_an_address_its_domain(site, spam):
    alice = site.for_user("alice")
    site.block(["@x.example", "boss@y.example"])
    site.allow(["friend@x.example", "@sub.x.example"])
    alice.allow(["@y.example"])
    alice.block(["friend@x.example"])
    senders = ("friend@x.example", "other@x.example", "a@b.sub.x.example", "boss@y.example")
    for reader, verdicts in {
        site: ["ham", "spam", "ham", "spam"],
        site.for_user("bob"): ["ham", "spam", "ham", "spam"],
        alice: ["spam", "spam", "ham", "ham"],
        site.for_user("alice", personal=False): ["spam", "spam", "ham", "ham"],
    }.items():
        assert [reader.classify(spam(sender)).verdict for sender in senders] == verdicts


@pytest.mark.parametrize(
    "sender",
    [
        '"ann@good.example" <evil@bad.example>',
        "ann@good.example <evil@bad.example>",
        '"<ann@good.example>" <evil@bad.example>',
        "=?utf-8?q?=3Cann=40good.example=3E?=",
        "=?utf-8?q?=3Cann=40good.example=3E?= <evil@bad.example>",
        "evil@bad.example (ann@good.example)",
        "evil@bad.example, Ann <ann@good.example>",
        "<ann@good.example>" + " " * 300 + "<evil@bad.example>",
        "ann@good.example\nFrom: evil@bad.example",
        "ann@good.example.bad.example",
        "ann@good.example\u200b",
    ],
)
def test_only_the_one_real_address_counts(site, spam, sender):
    site.allow(["ann@good.example", "@good.example"])
    assert outcome(site, spam(sender)) == ("spam", None)


@pytest.mark.parametrize("name", ["x" * 300, "=?utf-8?q?=22=3C?=", '"Doe, J. (x)"', "Doe, J."])
def test_no_display_name_hides_a_blocked_sender(site, ham, name):
    site.block(["@bücher.example"])
    assert outcome(site, ham(f"{name} <a@xn--bcher-kva.example>")) == ("spam", "blocked-sender")


@pytest.mark.parametrize(
    "sender",
    [
        "Win :) <x@evil.example>",
        "Win <x@evil.example>;",
        "Win <x@evil.example",
        'Win <"x"@evil.example>',
        "ann@good.example, x@evil.example",
        "ann@good.example\n" + "X-Pad: 1\n" * 500 + "From: x@evil.example",
        "".join(f"{number}@good.example, " for number in range(99)) + "x@evil.example",
        "x@evil.example\u200b",
        "Win <x@ev\u00adil.example>",
        "=?utf-8?q?Win_=3Cx=40evil.example=3E?=",
        "w" * 9000 + " <x@evil.example>",
    ],
    ids=lambda sender: sender[:30],
)
def test_a_block_holds_however_the_from_is_written(site, ham, sender):
    site.allow(["ann@good.example"])
    site.block(["x@evil.example"])
    assert outcome(site, ham(sender)) == ("spam", "blocked-sender")


@pytest.mark.parametrize("sender", ["\u212aim@bank.example", "kim@ban\u212a.example"])
def test_the_kelvin_sign_does_not_match_an_allowed_k(site, spam, sender):
    site.allow(["kim@bank.example"])
    assert outcome(site, spam(sender)) == ("spam", None)


@pytest.mark.parametrize(
    "entry", ["example.com", "@", "a@b@c", "a b@c", "@a..b", "a@b\x1b", "", "@*.b.c"]
)
def test_a_bad_entry_is_named_and_none_is_added(site, entry):
    with pytest.raises(SpamFilterError, match="neither an address nor a domain"):
        site.allow(["fine@example.com", entry])
    assert site.senders() == []


def test_a_wildcard_is_refused_but_may_be_removed(site):
    with pytest.raises(SpamFilterError, match="wildcard"):
        site.block(["news*@example.net"])
    assert site.remove_senders(["news*@example.net"]) == 0


def test_an_entry_may_be_copied_from_a_header(site):
    site.allow(['"Doe, J." <J@x.example>', "Jürgen@Bücher.example"])
    entries = {each.entry for each in site.senders()}
    assert entries == {"j@x.example", "jürgen@xn--bcher-kva.example"}


def test_correspondents_and_replies_count_for_their_user(site, trained_db, spam):
    alice = site.for_user("alice")
    assert alice.train_sent([letter("Bob <bob@b.example>, me@inbox.example")], ["bcc@b.example"])
    for sender in ("bob@b.example", "BCC@b.example"):
        assert outcome(alice, spam(sender, PASSES)) == ("ham", "known-sender")
    reply = spam("new@c.example", f"{PASSES}References: <0@x> <1@home>\n")
    assert favour(alice, reply) == "familiar"
    assert favour(site.for_user("carol"), reply) is None
    assert favour(site.for_user("carol"), spam("bob@b.example", PASSES)) is None
    assert not any(b"bob@b." in path.read_bytes() for path in trained_db.parent.iterdir())
    alice.block(["bob@b.example"])
    assert outcome(alice, spam("bob@b.example", PASSES)) == ("spam", "blocked-sender")


def test_the_last_of_many_recipients_is_a_correspondent(site, spam):
    site.train_sent([letter(",\n ".join(f"n{number}@b.example" for number in range(300)))])
    assert favour(site, spam("n299@b.example")) == "familiar"


def test_what_a_user_sent_for_the_site_goes_with_that_user(site, spam, tmp_path):
    learn_sent(site._store, "alice", [letter("bob@b.example")], [], for_site=True)
    call(site.location, "export", tmp_path / "copy")
    assert call(site.location, "import", "--replace", tmp_path / "copy")[0] == 0
    assert favour(site.for_user("carol"), spam("bob@b.example")) == "familiar"
    site.for_user("alice").forget_user()
    assert favour(site.for_user("carol"), spam("bob@b.example")) is None


def test_a_bounce_of_the_owners_own_message_is_a_reply(site):
    bounce = case("own_bounce")
    assert favour(site, bounce) is None
    site.train_sent([case("own_bounce.sent")])
    assert favour(site, bounce) == "familiar"
    assert site.classify(bounce).verdict == "ham"
    assert favour(site, bounce.replace(b"<s1.", b"<s2.")) is None


@pytest.mark.parametrize("sender", ["MAILER-DAEMON@mx.example.org", "MAILER-DAEMON"])
def test_the_owners_own_bounce_stays_out_of_a_junk_that_is_full_of_bounces(trained_db, sender):
    bounce = case("own_bounce").replace(b"MAILER-DAEMON@mx.example.org", sender.encode())
    others = [bounce.replace(b"<s1.", b"<%d." % number) for number in range(21)]
    with SpamFilter(trained_db) as site:
        site.train_many((raw, "spam") for raw in others[1:])
        site.train_sent([case("own_bounce.sent")])
        assert outcome(site, others[0]) == ("spam", None)
        assert outcome(site, bounce) == ("unsure", "known-sender")


def test_the_owners_own_address_counts_only_if_it_is_verified(site, spam):
    site.allow(["@inbox.example"])
    assert favour(site, spam("me@inbox.example")) is None  # it is also the recipient
    assert favour(site, spam("you@inbox.example")) == "allowed-sender"
    assert favour(site.for_user("You@inbox.example"), spam("you@inbox.example")) is None
    site.allow(["me@inbox.example"])
    site.train_sent([letter("alias@work.example"), letter("x@y.z", sender="alias@work.example")])
    for sender in ("me@inbox.example", "alias@work.example"):
        assert favour(site, spam(sender, "In-Reply-To: <1@home>\n")) is None
    assert favour(site, spam("me@inbox.example", PASSES)) == "allowed-sender"


def test_mail_from_its_own_recipient_is_no_correspondents(site, spam):
    site.train_sent([letter("me@inbox.example", sender="alice@inbox.example")])
    assert favour(site.for_user("me"), spam("me@inbox.example")) is None
    several = spam("a@x.example, b@x.example", f"{PASSES}In-Reply-To: <1@home>\n")
    assert favour(site.for_user("me"), several) is None


@pytest.mark.parametrize(
    "header", ["Auto-Submitted: auto-replied", "Precedence: Bulk", "X-Autoreply: yes"]
)
def test_an_automatic_reply_makes_no_correspondent(site, spam, header):
    assert site.train_sent([letter("evil@bad.example", f"{header}\n")]) == 0
    assert site.train_sent([letter("bob@b.example", "Auto-Submitted: no\n")]) == 1
    assert favour(site, spam("evil@bad.example")) is None


def test_senders_survive_retraining_and_a_move_and_go_with_their_user(db, sample, spam, tmp_path):
    with SpamFilter(db) as site:
        site.train_many(sample)
        site.allow(["@site.example"])
        before = stored_counts(site)
        (alice := site.for_user("alice")).allow(["@alice.example"])
        alice.train_sent([letter("bob@b.example")])
        alice.verdicts.add("serve", {("alice", "2099-01-01", "spam"): 2})
        assert call(db, "export", tmp_path / "copy")[0] == 0
        assert call(tmp_path / "other.db", "import", tmp_path / "copy")[0] == 0
        for each in (db, tmp_path / "other.db"):
            assert call(each, "doctor")[0] == 0
            with SpamFilter(each, user="alice") as user:
                assert user.status().judged == (("2099-01-01", 2, 0, 0, 0),)
                for sender in ("x@site.example", "x@alice.example"):
                    assert user.classify(spam(sender)).verdict == "ham"
                assert favour(user, spam("bob@b.example")) == "familiar"
        alice.forget_user()
        assert stored_counts(site) == before
        assert "alice" not in repr(contents(db)["senders"] + contents(db)["judged"])
        site.retrain()
        assert site.classify(spam("x@site.example")).verdict == "ham"


def test_the_commands(trained_db, spam):
    typed = "\ufeff# partners\r\n\r\n A@X.example \r\n*@y.example\r\n".encode()
    assert call(trained_db, "senders", "allow", "-", input=typed)[1].endswith(": 2 allowed\n")
    call(trained_db, "--user", "al", "senders", "block", "@y.example")
    listing = "allow  @y.example\nallow  a@x.example\nblock  @y.example  (for al)\n"
    assert call(trained_db, "senders", "list")[1] == listing
    own = records(call(trained_db, "--user", "al", "senders", "list", "--json")[1])
    assert own == [{"user": "al", "action": "block", "entry": "@y.example"}]
    assert "allowed-sender" in call(trained_db, "explain", "-", input=spam("a@x.example"))[1]
    explained = call(trained_db, "explain", "--json", "-", input=spam("a@x.example"))[1]
    assert json.loads(explained)["rule"] == "allowed-sender"
    assert call(trained_db, "senders", "remove", "a@x.example")[1].endswith(": 1 removed\n")


def test_train_learns_sent_mail_and_takes_one_misjudged_message_as_a_correction(
    site, trained_db, spam, ham
):
    code, output, _ = call(trained_db, "train", "--sent", "-", input=letter("bob@b.example"))
    assert (code, output.endswith("recipients of 1 sent\n")) == (0, True)
    assert favour(site, spam("bob@b.example")) == "familiar"
    for label, raw in (("ham", ham("a@x.example")), ("spam", ham("b@x.example"))):
        call(trained_db, "train", f"--{label}", "-", input=raw)
    lessons = records(call(trained_db, "history", "-n", 2, "--json")[1])
    assert [lesson["correction"] for lesson in lessons] == [False, True]


@pytest.mark.parametrize("to", ["(" * 1500 + ")" * 1500, "a:" * 1500, '"' * 9001, "<" * 9000])
def test_no_list_of_recipients_stops_the_scoring(site, spam, to):
    site.allow(["@work.example"])
    raw = spam("a@work.example", f"Cc: {to}\n")
    assert (site.classify(raw).verdict, site.train_sent([raw])) == ("ham", 1)
