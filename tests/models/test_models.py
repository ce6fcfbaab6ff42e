from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

from spamfilter import Settings, SpamFilter
from spamfilter.mail.reading import read_message
from spamfilter.models import counts, tuning
from spamfilter.models.calibration import Scale
from spamfilter.models.counts import Counts, total
from spamfilter.settings import MODELS
from spamfilter.tokens.tokenizer import KEY_MASK, keys_of, spell_words, tokenize
from tests.support import as_dict, mail


@pytest.mark.parametrize("alpha", [1.0, 0.1])
@pytest.mark.parametrize(
    ("model", "oracle"), [("multinomial", MultinomialNB), ("bernoulli", BernoulliNB)]
)
@pytest.mark.parametrize("user", [None, "alice"])
def test_textbook_models_equal_scikit_learn(db, sample, unseen, model, oracle, alpha, user):
    lessons = sample[7:]
    with SpamFilter(db, model, settings=Settings(alpha=alpha)) as shared:
        shared.train_many(sample[:50])
        shared.forget_many(raw for raw, _ in sample[:7])
        spam_filter = shared.for_user(user) if user else shared
        for raw, label in sample[50:]:
            spam_filter.train(raw, label)
        words = CountVectorizer(analyzer=list)
        fitted = oracle(alpha=alpha).fit(
            words.fit_transform([spam_filter.tokens(raw) for raw, _ in lessons]),
            [label for _, label in lessons],
        )
        raws = [*unseen.values(), b"", mail("zzyzx")]
        ham, spam = fitted.predict_joint_log_proba(words.transform(map(spam_filter.tokens, raws))).T
        ours = [spam_filter.classify(raw).log_odds for raw in raws]
    assert ours == pytest.approx(spam - ham, abs=1e-6)


def test_textbook_models_count_single_words_with_repeats():
    found = SpamFilter(model="multinomial").tokens(mail("buy now buy", subject=""))
    assert found == ["buy", "now", "buy", "from:sender", "from:example.com"]


def test_adaptive_score_is_the_documented_formula():
    with SpamFilter(":memory:", settings=Settings(starter=False)) as spam_filter:
        spam_filter.train("buy", "spam")
        score = spam_filter.classify("buy").log_odds
    # The lesson is half a surprise, and takes its first step towards that weight.
    goal = tuning.FULL_WEIGHT * 0.5 * (1 - tuning.SLIP_CHANCE["spam"])
    weight = round(tuning.FIRST_STEP * goal)
    # Three fields of one token each: the word in the body and in its opening, and the MIME type.
    each = np.log((weight + tuning.SMOOTHING) / tuning.SMOOTHING) / np.sqrt((1 + 4) * (3 + 1))
    assert score == pytest.approx(Scale().slope * 3 * each)


@pytest.mark.parametrize("model", MODELS)
def test_new_mail_in_three_languages(trained_db, unseen, model):
    with SpamFilter(trained_db, model) as spam_filter:
        for name, raw in unseen.items():
            assert spam_filter.classify(raw).verdict == name.partition("-")[0]


@pytest.mark.parametrize("model", MODELS)
def test_single_bulk_cold_and_warm_scores_are_the_same(trained_db, sample, model):
    raws = [raw for raw, _ in sample] * 5
    cold = [SpamFilter(trained_db, model).classify(raw) for raw in raws[:60]]
    with SpamFilter(trained_db, model) as warm:
        warm.preload()
        assert list(warm.classify_many(raws)) == cold * 5


@pytest.mark.parametrize("model", MODELS)
def test_the_evidence_adds_up(trained_db, unseen, model):
    with SpamFilter(trained_db, model) as spam_filter:
        for raw in unseen.values():
            result, fields, *_ = spam_filter.explain(raw)
            assert result == spam_filter.classify(raw)
            assert sum(field.log_odds for field in fields) == pytest.approx(result.log_odds)
            assert dict(spam_filter.judgement(raw).fields) == {f.name: f.log_odds for f in fields}
            for field in filter(lambda field: field.tokens, fields):
                assert sum(value for _, value in field.tokens) == pytest.approx(field.log_odds)
                assert {token for token, _ in field.tokens} <= set(spam_filter.tokens(raw))


@pytest.mark.parametrize("model", MODELS)
def test_an_empty_filter_has_no_opinion_and_makes_no_store(tmp_path, model):
    with SpamFilter(tmp_path / "store.db", model, settings=Settings(starter=False)) as spam_filter:
        assert spam_filter.classify(mail()) == ("unsure", 0.5, 0.0)
        assert not spam_filter.forget(mail())
    assert not list(tmp_path.iterdir())


def test_no_verdict_until_twenty_of_each(tmp_path, sample, unseen):
    with SpamFilter(tmp_path / "store.db") as spam_filter:
        spam_filter.train_many(sample[:49])
        assert spam_filter.missing == "1 more ham"
        early = spam_filter.classify(unseen["spam-en"])
        assert early.verdict == "unsure"
        assert early.log_odds > spam_filter.thresholds[1]
        spam_filter.train(*sample[49])
        assert spam_filter.classify(unseen["spam-en"]).verdict == "spam"


def test_a_higher_cost_of_junking_good_mail_raises_the_threshold(trained_db, unseen):
    careful = SpamFilter(trained_db, settings=Settings(junk_cost=1e12))
    assert careful.classify(unseen["spam-en"]).verdict == "unsure"
    assert SpamFilter().thresholds == pytest.approx((np.log(0.3 / 0.7), np.log(9.7 / 0.3)))


def test_words_that_differ_anywhere_have_different_keys():
    stem = "abcdefghijklmnopqrstuvwxyz012345"
    words = {
        stem[:i] + a + stem[i + 1 : j] + b + stem[j + 1 :]
        for i in range(32)
        for j in range(i + 1, 32)
        for a in "aq9"
        for b in "ai1"
    }
    found = tokenize([read_message(mail())._replace(text=" ".join(words))])
    assert words <= set(spell_words(found.words, found.spellings))
    assert len(set(keys := keys_of(found.words))) == len(set(spell_words(keys, found.spellings)))


ROWS = st.dictionaries(
    st.integers(0, 30) | st.integers(0, KEY_MASK), st.tuples(st.integers(-2, 2), st.integers(-2, 2))
)


@given(st.lists(ROWS, min_size=1, max_size=4), st.booleans(), st.sampled_from([2, 1000]))
def test_counts_behave_as_a_dictionary(parts, indexed, at_once):
    spam, ham = Counter(), Counter()
    tables = []
    for part in parts:
        keys = sorted(part)
        rows = np.array([part[key] for key in keys], np.int32).reshape(-1, 2)
        tables.append(Counts(np.array(keys, np.int64), rows))
        spam.update({key: row[0] for key, row in part.items()})
        ham.update({key: row[1] for key, row in part.items()})
    with patch.object(counts, "_AT_ONCE", at_once):
        summed = Counts.unpack(total(tables).pack())
    assert as_dict(summed) == {k: (spam[k], ham[k]) for k in spam if spam[k] or ham[k]}
    if indexed:
        summed.index()
    wanted = [*spam, 0, 17, KEY_MASK]
    assert summed.get(np.array(wanted)).tolist() == [[spam[key], ham[key]] for key in wanted]
