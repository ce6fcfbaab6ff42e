"""The forms in which Python programs hold mail, and a store in memory."""

import email
import email.policy
import gzip
import mailbox
import pickle
from email.message import EmailMessage

import pytest

from spamfilter import SpamFilter
from spamfilter.mail import reading
from spamfilter.results import Selection
from spamfilter.sources.finding import find_mail
from spamfilter.sources.items import Message, Unreadable
from tests.learning.test_lessons import assert_counts_match_ledger, stream
from tests.store.test_threads import all_at_once
from tests.support import mail
from tests.upkeep.helpers import call

PARSERS = {
    "compat32": email.message_from_bytes,
    "modern": lambda raw: email.message_from_bytes(raw, policy=email.policy.default),
    "smtp": lambda raw: email.message_from_bytes(raw, policy=email.policy.SMTP),
    "mbox": mailbox.mboxMessage,
    "bytearray": bytearray,
}


@pytest.mark.parametrize("parse", PARSERS)
def test_a_parsed_message_is_the_message_of_its_bytes(trained_db, sample, parse):
    with SpamFilter(trained_db) as spam_filter:
        for raw, label in sample:
            message = PARSERS[parse](raw)
            assert spam_filter.classify(message) == spam_filter.classify(raw)
            assert spam_filter.explain(message).result == spam_filter.classify(raw)
            assert not spam_filter.train(message, label)
        assert spam_filter.forget(message)


def test_a_message_that_was_built_or_parsed_from_text_is_read():
    built = EmailMessage()
    built["Subject"] = "Größe"
    built.set_content("Größe")
    text, policies = "Subject: Größe\n\nGröße \ud800", (email.policy.compat32, email.policy.default)
    for message in (built, *(email.message_from_string(text, policy=each) for each in policies)):
        assert {"größe", "subject:größe"} <= set(SpamFilter(":memory:").tokens(message))


@pytest.mark.parametrize("text", ["URGENT: you won", "From me to\nyou: won", "\n\nX: y\r\nyou won"])
def test_a_str_is_plain_text_with_no_headers(text):
    with SpamFilter(":memory:") as spam_filter:
        found = spam_filter.tokens(text)
        assert {"you", "won"} <= set(found)
        assert not [token for token in found if token.startswith(("header:", "from:"))]
        before = spam_filter.classify(text).log_odds
        assert spam_filter.train_many([(text, "spam"), ("café \ud800", "ham")]).new == 2
        assert spam_filter.classify(text).log_odds > before
        assert spam_filter.forget(text)


@pytest.mark.parametrize("wrong", [None, 7, ["a"], ("a", b"b"), pytest])
def test_any_other_type_is_named(wrong):
    spam_filter = SpamFilter(":memory:")
    uses = [spam_filter.classify, spam_filter.explain, spam_filter.tokens, spam_filter.forget]
    uses += [lambda m: spam_filter.train(m, "ham"), lambda m: spam_filter.train_many([(m, "ham")])]
    for use in uses:
        with pytest.raises(TypeError, match=f"must be bytes.*not {type(wrong).__name__}"):
            use(wrong)


def test_a_store_in_memory_is_whole_and_private_and_writes_no_file(tmp_path, monkeypatch, sample):
    monkeypatch.chdir(tmp_path)
    with SpamFilter(":memory:") as spam_filter:
        spam_filter.train_many(sample)
    assert SpamFilter(":memory:").status().spam == 0

    def work(seed):
        for raw, label in stream(6, seed):
            assert spam_filter.train(raw, label)
            spam_filter.classify(raw)

    all_at_once(work)
    assert spam_filter.retrain()[:2] == (54, 54)
    assert spam_filter.forget(sample[0][0])
    assert len(list(spam_filter.history.find(Selection()))) == 107
    assert_counts_match_ledger(spam_filter)
    assert not list(tmp_path.iterdir())
    with pytest.raises(TypeError, match="in memory"):
        pickle.dumps(spam_filter)


def test_a_message_that_cannot_be_read_is_named_and_the_rest_go_on(trained_db, monkeypatch):
    sound = reading.parse

    def failing(raw, *room):
        if b"poison" in raw:
            raise MemoryError
        return sound(raw, *room)

    monkeypatch.setattr(reading, "parse", failing)
    found = [Message(text, mail(text)) for text in ("first", "poison", "last")]
    named, reported = Unreadable("poison", "the message could not be read (MemoryError)"), []
    with SpamFilter(trained_db) as spam_filter:
        first, middle, last = spam_filter.classify_mail(found)
        assert (first[0], middle, last[0]) == ("first", named, "last")
        tally = spam_filter.train_many(((m, "ham") for m in found), on_unreadable=reported.append)
    assert (tally.new, reported) == (2, [named])
    assert call(trained_db, "classify", "--exit-code", "-", input=mail("poison"))[0] == 3


def test_any_number_of_messages_can_be_judged_for_a_server(trained_db):
    raws = [mail(number) for number in range(300)]
    with SpamFilter(trained_db) as spam_filter:
        expected = [result.probability for result in spam_filter.classify_many(raws)]
        assert [each.probability for each in spam_filter.judgements(raws)] == expected


@pytest.mark.parametrize("job", ["train", "classify"])
def test_small_files_that_unpack_to_large_mail_are_not_all_held_at_once(
    job, trained_db, tmp_path, monkeypatch
):
    (folder := tmp_path / "packed").mkdir()
    for number in range(4):
        (folder / str(number)).write_bytes(gzip.compress(mail(number) + b"word " * 300_000))
    sizes, read = [], reading._read
    monkeypatch.setattr(reading, "_read", lambda roots: sizes.append(len(roots)) or read(roots))
    with SpamFilter(trained_db) as spam_filter:
        if job == "train":
            spam_filter.train_many((found, "ham") for found in find_mail(str(folder)))
        else:
            list(spam_filter.classify_mail(find_mail(str(folder))))
    assert sizes == [1] * 4
