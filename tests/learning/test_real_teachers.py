"""The worst that real people do to a filter, on made-up mail with senders and topics."""

import json
from random import Random

import pytest

from spamfilter import Settings, SpamFilter
from spamfilter.learning import counting
from spamfilter.models import tuning
from spamfilter.models.calibration import end_of
from spamfilter.models.reference import reference_scores
from tests.learning.test_lessons import assert_counts_match_ledger, entries
from tests.upkeep.helpers import call, records


def letters(label, count, seed=0, topics=range(8)):
    """Each class has its own topics, and half of every message is words that all mail shares."""
    chance = Random(f"{label} {seed}")
    for number in range(count):
        topic = chance.choice(topics)
        words = [f"the{int(chance.paretovariate(0.5)) % 900}" for _ in range(40)]
        words += [f"{label}{int(chance.paretovariate(0.6)) % 300}" for _ in range(10)]
        words += [f"{label}{topic}x{int(chance.paretovariate(0.6)) % 200}" for _ in range(25)]
        chance.shuffle(words)
        sender = f"{label}{chance.randrange(400 if label == 'ham' else 10**9)}@example.com"
        head = f"From: {sender}\nMessage-ID: <{seed}.{number}@x>\nSubject: {' '.join(words[:4])}"
        yield f"{head}\n\n{' '.join(words)}\n".encode()


def taught(spam, ham, db=":memory:"):
    spam_filter = SpamFilter(db, settings=Settings(starter=False))
    past = (("spam", spam), ("ham", ham))
    spam_filter.train_many((raw, label) for label, count in past for raw in letters(label, count))
    return spam_filter


def junked(spam_filter, raws):
    verdicts = [result.verdict for result in spam_filter.classify_many(raws)]
    return verdicts.count("spam") / len(verdicts)


SPAM, HAM = list(letters("spam", 200, 1)), list(letters("ham", 400, 1))


def test_a_mailbox_with_a_small_junk_folder_is_useful_on_day_one():
    spam_filter = taught(50, 2000)
    assert junked(spam_filter, SPAM) > 0.8
    assert junked(spam_filter, HAM) == 0


def test_ten_good_messages_in_junk_harm_no_others_and_are_listed(tmp_path):
    with taught(300, 600, tmp_path / "store.db") as spam_filter:
        slips = list(letters("ham", 10, 2))
        for raw in slips:
            spam_filter.train(raw, "spam", correction=True)
        assert junked(spam_filter, slips) == 1
        assert junked(spam_filter, HAM) == 0
    doubtful = records(call(tmp_path / "store.db", "history", "--doubtful", "--json")[1])
    assert [each["id"] for each in doubtful] == list(range(901, 911))
    code, output, _ = call(tmp_path / "store.db", "doctor")
    assert (code, "10 contradicted" in output, "history --doubtful" in output) == (0, True, True)


def test_fifty_spam_that_were_only_read_leave_the_catch_as_it_was():
    spam_filter = taught(300, 600)
    before = junked(spam_filter, SPAM)
    for raw in letters("spam", 50, 2):
        spam_filter.train(raw, "ham", inferred=True)
    assert junked(spam_filter, SPAM) >= before - 0.03 > 0.9
    assert_counts_match_ledger(spam_filter)


def test_an_odd_good_message_is_believed_while_good_mail_is_scarce():
    def weight(spam, ham):
        spam_filter = taught(spam, ham)
        spam_filter.train(next(letters("spam", 1, 2)), "ham")
        spam_filter.retrain()
        return entries(spam_filter)[-1].weight

    assert weight(300, 100) > 5 * weight(300, 2000) > 0


def campaign(count, seed):
    """Spam of a new kind, with none of the words of the old."""
    return (raw.replace(b"spam", b"new") for raw in letters("spam", count, seed, topics=[0]))


def test_a_new_kind_of_spam_is_learned_from_a_few_reports():
    spam_filter = taught(300, 600)
    assert junked(spam_filter, campaign(50, 3)) == 0
    for raw in campaign(6, 2):
        spam_filter.train(raw, "spam", correction=True)
    assert junked(spam_filter, campaign(50, 3)) > 0.5
    assert junked(spam_filter, HAM) == 0


@pytest.mark.parametrize("in_bulk", [False, True])
def test_one_user_who_junks_good_mail_harms_nobody_else(in_bulk):
    site = taught(200, 200)
    mallory, slips = site.for_user("mallory", personal=False), list(letters("ham", 120, 2))
    if in_bulk:
        mallory.train_many((raw, "spam") for raw in slips)
    for number, raw in enumerate(slips, 1):
        mallory.train(raw, "spam", correction=True)
        if number in (3, 6, 12, 30, 120):
            assert junked(site.for_user("bob"), HAM) == 0
    assert junked(mallory, slips) == 1
    assert junked(site, SPAM) > 0.7
    site.retrain()
    assert junked(site, HAM) == 0
    assert_counts_match_ledger(site)


@pytest.mark.parametrize("personal", [False, True])
def test_a_campaign_that_three_users_report_is_caught_for_a_fourth(personal):
    site = taught(300, 600)
    head, _, text = next(letters("ham", 1, 5)).partition(b"\n\n")  # it is written as good mail is
    copies = [b"Date: %d\n%b\n\n%b\n%d" % (n, head, text, n) for n in range(4)]
    fourth = site.for_user("dora", personal=personal)
    for name, raw in zip(("alice", "bob", "carol"), copies, strict=False):
        assert fourth.classify(copies[3]).verdict != "spam"
        site.for_user(name, personal=personal, shares=True).train(raw, "spam", correction=True)
    assert fourth.classify(copies[3]).verdict == "spam"


def test_one_reader_junks_a_newsletter_for_themselves_alone():
    site = taught(300, 600)
    words = " ".join(f"unknown{number}" for number in range(150))
    issues = [f"From: n{n}@example.org\n\n{words} {n}".encode() for n in range(5)]
    alice = site.for_user("alice", shares=True)
    for raw in issues[:4]:
        alice.train(raw, "spam", correction=True)
        verdicts = [each.classify(issues[4]).verdict for each in (alice, site.for_user("bob"))]
        assert verdicts == ["spam", "unsure"]
    site.retrain()
    assert site.classify(issues[4]).verdict == "unsure"


def test_lessons_that_one_user_gives_in_bulk_are_held_as_light():
    site = taught(300, 600)
    words = " ".join(f"unknown{number}" for number in range(150))
    first, second = (f"From: n{n}@example.org\n\n{words} {n}".encode() for n in range(2))
    mallory = site.for_user("mallory", personal=False)
    mallory.train_many([(first, "spam"), (next(letters("spam", 1, 7)), "spam")])
    for raw in letters("spam", 100, 2):
        mallory.train(raw, "ham", inferred=True)
    for _ in range(2):
        assert site.classify(second).verdict != "spam"
        assert junked(site, SPAM) > 0.9
        site.retrain()


def test_good_text_after_the_pitch_does_not_hide_it():
    spam_filter = taught(300, 600)
    padding = b" ".join(raw.partition(b"\n\n")[2] for raw in HAM[:12])
    padding += b" ".join(b"ham%d" % number for number in range(150))
    padded = [raw + padding for raw in SPAM]
    assert junked(spam_filter, padded) > 0.8
    assert junked(spam_filter, [raw + padding for raw in HAM]) == 0
    explanation = spam_filter.explain(padded[0])
    assert explanation.result == next(spam_filter.classify_many([padded[0], HAM[0], padded[1]]))
    assert sum(field.log_odds for field in explanation.fields) == pytest.approx(
        explanation.result.log_odds
    )


def test_single_lessons_settle_older_ones():
    spam_filter = taught(40, 40)
    before = [entry.weight for entry in entries(spam_filter)]
    for spam, ham in zip(letters("spam", 100, 2), letters("ham", 100, 2), strict=True):
        spam_filter.train(spam, "spam")
        spam_filter.train(ham, "ham")
    assert sum(entry.weight for entry in entries(spam_filter)[:80]) < 0.8 * sum(before)
    assert_counts_match_ledger(spam_filter)


def test_lessons_too_many_to_sweep_in_memory_settle_the_same(monkeypatch):
    whole = entries(taught(300, 300))
    monkeypatch.setattr(counting, "MAX_SWEPT_TOKENS", 5000)
    assert [e[-2:] for e in entries(taught(300, 300))] == [e[-2:] for e in whole]


@pytest.mark.parametrize(
    ("scenario", "stages"), [("inbox", ["day one", "lived in"]), ("server", ["server"])]
)
def test_evaluate_replays_a_scenario(tmp_path, scenario, stages):
    for label, raws in (("spam", SPAM), ("ham", HAM)):
        opening = b"From x@example.com Mon Jan  1 00:00:00 2024\n"
        (tmp_path / label).write_bytes(b"\n".join(opening + raw for raw in raws))
    words = "evaluate", "--as", scenario, "--spam", tmp_path / "spam", "--ham", tmp_path / "ham"
    found = json.loads(call(tmp_path / "unused.db", *words, "--json")[1])["stages"]
    assert list(found) == stages
    for stage in found.values():
        assert (stage["ham_lost"]["events"], stage["ham_lost"]["trials"]) == (0, 200)
        assert stage["spam_caught"]["share"] > {"inbox": 0.6, "server": 0.4}[scenario]  # 100 ham
    assert call(tmp_path / "unused.db", *words, "--delay", 5)[0] == 3
    assert not (tmp_path / "unused.db").exists()


def phishing(count):
    """Imitations of codes and receipts, from senders whose parts do not agree."""
    chance = Random(0)
    words = """confirm verify reset change your email address account password order invoice code
    click here the link below button thank you for if did not request this please ignore , . !"""
    for number in range(count):
        head = f"Authentication-Results: mx; dkim=none\nFrom: Support <a@x{number}.example>"
        pitch = " ".join(chance.choices(words.split(), k=40))
        kind = 'MIME-Version: 1.0\nContent-Type: text/html; charset="utf-8"'
        page = f'<p>{pitch}</p><a href="https://y{number}.com/account/confirm">Confirm</a>'
        yield f"{head}\n{kind}\nSubject: {pitch[:30]}\n\n{page}\n".encode()


RECEIPT = (
    b"Authentication-Results: mx; dkim=pass header.d=kestrelbay.example\n"
    b"From: Kestrel Bay <orders@kestrelbay.example>\nSubject: Thank you for your order\n\n"
    b"Your payment has been received. View your order at https://kestrelbay.example/7\n"
)


@pytest.mark.parametrize("user", [None, "alice"])
def test_phishing_raises_the_threshold_and_a_real_receipt_is_kept(user, monkeypatch):
    monkeypatch.setattr(tuning, "UNMET", 0)  # as in a mailbox with very many ham lessons
    site = SpamFilter(":memory:")
    site.train_many((raw, label) for label in ("spam", "ham") for raw in letters(label, 300))
    owner = site.for_user(user) if user else site
    layers, cache = owner._role.layers, owner._store.cache
    before = cache.totals(layers).scale.threshold
    *past, later = phishing(41)
    for raw in past:
        owner.train(raw, "spam", correction=True)
    floor = end_of(reference_scores(lambda keys: cache.weights(layers, keys).rows(keys)))
    assert before < cache.totals(layers).scale.threshold == pytest.approx(floor)
    assert owner.classify(RECEIPT).verdict != "spam" == owner.classify(later).verdict


def test_a_lessons_held_out_score_has_its_signs_prior_but_its_weight_does_not():
    def lesson(raw):
        spam_filter = SpamFilter(":memory:", settings=Settings(starter=False))
        spam_filter.train(raw, "ham")
        return entries(spam_filter)[-1]

    coherent, bare = lesson(RECEIPT), lesson(RECEIPT.partition(b"\n\n")[2].decode())
    assert (coherent.score, bare.score) == pytest.approx((tuning.SIGN_PRIORS["coherent"], 0))
    assert coherent.weight == bare.weight > 0
