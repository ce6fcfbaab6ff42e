"""Known senders: the lists, correspondents, replies, and what cancels an exemption."""

import json

import pytest

from spamfilter import SpamFilter, SpamFilterError
from spamfilter.senders.rules import GTUBE
from spamfilter.settings import MODELS
from tests.support import stored_counts
from tests.upkeep.helpers import call, contents, records


@pytest.fixture
def site(trained_db):
    with SpamFilter(trained_db) as spam_filter:
        yield spam_filter


def sent_as(raw, sender, headers=""):
    """The same message from another sender, to me@home.example."""
    head, _, body = raw.partition(b"\n\n")
    kept = [line for line in head.split(b"\n") if not line.startswith((b"From:", b"To:"))]
    ours = f"{headers}From: {sender}\nTo: me@home.example\n".encode()
    return ours + b"\n".join(kept) + b"\n\n" + body


@pytest.fixture
def spam(unseen):
    return lambda sender, headers="": sent_as(unseen["spam-en"], sender, headers)


@pytest.fixture
def ham(unseen):
    return lambda sender, headers="": sent_as(unseen["ham-en"], sender, headers)


def outcome(spam_filter, raw):
    explanation, judgement = spam_filter.explain(raw), spam_filter.judgement(raw)
    result = spam_filter.classify(raw)
    assert (explanation.result, explanation.rule) == (result, judgement.rule)
    assert sum(field.log_odds for field in explanation.fields) == pytest.approx(result.log_odds)
    assert (judgement.points >= 5) == (result.probability > 0.97) == (result.verdict == "spam")
    return result.verdict, explanation.rule


def letter(to, headers=""):
    return f"{headers}From: Me <me@home.example>\nTo: {to}\nMessage-ID: <1@home>\n\nHi\n".encode()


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
    ("results", "verdict"),
    [
        ("mx; spf=pass " + "x" * 300 + ";\n\tDMARC = fail (p=none)", "spam"),
        ("spf=fail; dkim=none header.d=none;dmarc=fail action=none", "spam"),
        ("mx; dmarc=fail\nAuthentication-Results: forged; dmarc=pass", "spam"),
        ("mx; dmarc=none", "ham"),
        ("mx; arc=pass (i=1 dmarc=fail); dmarc=pass", "ham"),
    ],
)
def test_a_failed_dmarc_cancels_every_exemption(site, spam, results, verdict):
    site.allow(["ann@good.example"])
    site.train_sent([letter("bob@good.example")])
    header = f"Authentication-Results: {results}\n"
    assert site.classify(spam("ann@good.example", header)).verdict == verdict
    assert site.classify(spam("bob@good.example", header)).verdict == verdict
    assert site.classify(spam("x@y.example", f"{header}In-Reply-To: <1@home>\n")).verdict == verdict
    assert site.classify(spam("x@y.example", header)).verdict == "spam"  # a pass earns nothing


def test_correspondents_and_replies_are_never_junked(site, trained_db, spam):
    alice = site.for_user("alice")
    assert alice.train_sent([letter("Bob <bob@b.example>, me@home.example")], ["bcc@b.example"])
    for sender in ("bob@b.example", "BCC@b.example"):
        assert outcome(alice, spam(sender)) == ("ham", "correspondent")
    assert outcome(alice, spam("new@c.example", "References: <0@x> <1@home>\n")) == ("ham", "reply")
    assert outcome(site.for_user("carol"), spam("bob@b.example")) == ("spam", None)
    assert not any(b"bob@b." in path.read_bytes() for path in trained_db.parent.iterdir())
    alice.block(["bob@b.example"])
    assert outcome(alice, spam("bob@b.example")) == ("spam", "blocked-sender")


def test_the_owners_own_address_never_counts(site, spam):
    site.allow(["@home.example"])
    assert outcome(site, spam("me@home.example")) == ("spam", None)
    assert outcome(site, spam("you@home.example")) == ("ham", "allowed-sender")
    assert outcome(site.for_user("You@home.example"), spam("you@home.example")) == ("spam", None)
    site.allow(["me@home.example"])
    site.train_sent([letter("alias@work.example"), b"From: alias@work.example\nTo: x@y.z\n\n"])
    for sender in ("me@home.example", "alias@work.example"):
        assert outcome(site, spam(sender, "In-Reply-To: <1@home>\n")) == ("spam", None)


@pytest.mark.parametrize(
    "header", ["Auto-Submitted: auto-replied", "Precedence: Bulk", "X-Autoreply: yes"]
)
def test_an_automatic_reply_makes_no_correspondent(site, spam, header):
    assert site.train_sent([letter("evil@bad.example", f"{header}\n")]) == 0
    assert site.train_sent([letter("bob@b.example", "Auto-Submitted: no\n")]) == 1
    assert outcome(site, spam("evil@bad.example")) == ("spam", None)


@pytest.mark.parametrize("entry", ["example.com", "@", "a@b@c", "a b@c", "@a..b", "a@b\x1b", ""])
def test_a_bad_entry_is_named_and_none_is_added(site, entry):
    with pytest.raises(SpamFilterError, match="neither an address nor a domain"):
        site.allow(["fine@example.com", entry])
    assert site.senders() == []


def test_senders_survive_retraining_and_a_move_and_go_with_their_user(db, sample, spam, tmp_path):
    with SpamFilter(db) as site:
        site.train_many(sample)
        site.allow(["@site.example"])
        before = stored_counts(site)
        (alice := site.for_user("alice")).allow(["@alice.example"])
        alice.train_sent([letter("bob@b.example")])
        alice.note_judged("serve", {("alice", "2099-01-01", "spam"): 2})
        assert call(db, "export", tmp_path / "copy")[0] == 0
        assert call(tmp_path / "other.db", "import", tmp_path / "copy")[0] == 0
        for each in (db, tmp_path / "other.db"):
            assert call(each, "doctor")[0] == 0
            with SpamFilter(each, user="alice") as user:
                assert user.status().judged == (("2099-01-01", 2, 0, 0, 0),)
                for sender in ("x@site.example", "x@alice.example", "bob@b.example"):
                    assert user.classify(spam(sender)).verdict == "ham"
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
    assert outcome(site, spam("bob@b.example")) == ("ham", "correspondent")
    for label, raw in (("ham", ham("a@x.example")), ("spam", ham("b@x.example"))):
        call(trained_db, "train", f"--{label}", "-", input=raw)
    lessons = records(call(trained_db, "history", "-n", 2, "--json")[1])
    assert [lesson["correction"] for lesson in lessons] == [False, True]


def test_mail_from_its_own_recipient_is_no_correspondents(site, spam):
    site.train_sent([b"From: alice@home.example\nTo: me@home.example\nMessage-ID: <1@home>\n\n"])
    assert outcome(site.for_user("me"), spam("me@home.example")) == ("spam", None)
    several = spam("a@x.example, b@x.example", "In-Reply-To: <1@home>\n")
    assert outcome(site.for_user("me"), several) == ("spam", None)


def test_a_users_junkings_outrank_the_sites_correspondents(site, ham):
    site.train_sent([letter("deals@shop.example")])
    nth = [ham("deals@shop.example", f"Date: {number}\n") for number in range(3)]
    for raw in nth[:2]:
        site.for_user("bob").train(raw, "spam", correction=True)
    assert outcome(site.for_user("bob"), nth[2]) == ("spam", "junked-sender")
    assert outcome(site.for_user("carol"), nth[2]) == ("ham", "correspondent")


@pytest.mark.parametrize(
    ("sender", "results"), [("bank@x.example", "dmarc=fail"), ("me@home.example", "dmarc=none")]
)
def test_junking_forgeries_does_not_junk_the_real_sender(site, spam, ham, sender, results):
    site.train_sent([letter("bob@b.example")])
    for number in range(2):
        headers = f"Date: {number}\nAuthentication-Results: mx; {'x' * 300}; {results}\n"
        site.train(spam(sender, headers), "spam", correction=True)
    site.retrain()
    assert outcome(site, ham(sender)) == ("ham", None)


@pytest.mark.parametrize("to", ["(" * 1500 + ")" * 1500, "a:" * 1500, '"' * 9001, "<" * 9000])
def test_no_list_of_recipients_stops_the_scoring(site, spam, to):
    site.allow(["@work.example"])
    raw = spam("a@work.example", f"Cc: {to}\n")
    assert (site.classify(raw).verdict, site.train_sent([raw])) == ("ham", 1)


def test_a_rescue_protects_the_senders_next_message(site, spam, unseen):
    site.train(spam("shop@x.example"), "ham", correction=True)
    following = unseen["spam-ja"]
    assert outcome(site, sent_as(following, "shop@x.example")) == ("ham", "rescued-sender")
    assert outcome(site, sent_as(following, "other@x.example")) == ("spam", None)


def test_junking_a_sender_twice_catches_the_third_until_a_rescue(site, ham):
    nth = [ham("pest@x.example", f"Date: {number}\n") for number in range(4)]
    site.train(nth[0], "spam", correction=True)
    assert outcome(site, nth[0]) == ("spam", "taught")
    assert site.classify(nth[1]).verdict != "spam"
    site.train(nth[1], "spam", correction=True)
    assert outcome(site, nth[2]) == ("spam", "junked-sender")
    assert site.classify(ham("other@x.example", "Date: 9\n")).verdict != "spam"
    site.train(nth[2], "ham", correction=True)
    assert site.classify(nth[3]).verdict == "ham"


def test_ten_slips_do_not_block_a_busy_list(site, ham):
    posts = [ham("list@x.example", f"Date: {number}\n") for number in range(211)]
    site.train_many((raw, "ham") for raw in posts[:200])
    for raw in posts[200:210]:
        site.train(raw, "spam", correction=True)
    assert site.classify(posts[210]).verdict != "spam"
