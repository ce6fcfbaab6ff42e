"""The mathematics of settled weights, of the scale, and of the starter."""

import os

import numpy as np
import pytest

from corpora.build_starter import build, fingerprint
from spamfilter import Settings, SpamFilter, SpamFilterError
from spamfilter.mail.reading import read_message
from spamfilter.models import reference, settling, tuning
from spamfilter.models.adaptive import distinct_tokens, log_ratios
from spamfilter.models.calibration import SURE, Scale, own_threshold
from spamfilter.models.counts import Counts
from spamfilter.models.settling import Numbered
from spamfilter.models.starter import BUNDLED, Starter
from spamfilter.tokens.tokenizer import tokenize
from tests.learning.test_lessons import stream
from tests.support import as_dict


def numbered(raws):
    return Numbered.of(distinct_tokens(tokenize([read_message(raw) for raw in raws])))


def settled(lessons, sweeps=12):
    mail, is_spam = numbered(raw for raw, _ in lessons), [label == "spam" for _, label in lessons]
    aims = [settling.aim(each, False, False, 100, 100) for each in is_spam]
    rows, weights = np.zeros((len(mail.keys), 2), np.int32), [0] * len(lessons)
    for _ in range(sweeps):
        weights, scores = settling.settle(mail, rows, aims, weights, tuning.LATER_STEP)
    return mail, is_spam, rows, weights, scores


def test_the_counts_are_the_sum_of_the_weights_and_a_score_is_held_out():
    mail, is_spam, rows, weights, scores = settled(list(stream(60)))
    assert as_dict(mail.counts(rows)) == as_dict(mail.weighed(is_spam, weights))
    others = mail.weighed(is_spam, [*weights[:-1], 0]).get(mail.keys)
    last = slice(mail.bounds[-2], None)
    assert scores[-1] == pytest.approx(log_ratios(others)[mail.numbers[last]] @ mail.shares[last])


def test_the_order_of_the_lessons_hardly_matters():
    lessons = list(stream(200))
    forward = settled(lessons)[3]
    backward = settled(sorted(lessons, key=lambda lesson: lesson[1]))[3]
    by_class = [
        weight for _, weight in sorted(zip(lessons, forward, strict=True), key=lambda p: p[0][1])
    ]
    assert np.corrcoef(by_class, backward)[0, 1] > 0.9


def test_runs_of_lessons_join_and_part_without_loss():
    raws = [raw for raw, _ in stream(9)]
    joined = Numbered.joined([numbered(raws[:4]), numbered(raws[4:])])
    for ours, due in ((joined, raws), (joined.only(np.arange(9) % 2 == 0), raws[::2])):
        assert all(map(np.array_equal, ours, numbered(due)))


def test_the_threshold_holds_at_any_ratio_of_the_classes_and_despite_slips():
    normal = np.random.default_rng(0).normal
    spam, ham = normal(5, 1.5, 1000).tolist(), normal(-5, 1.5, 1000).tolist()
    usual = own_threshold(spam, ham, 1000, 0)
    assert max(ham) < usual < np.quantile(spam, 0.05)
    assert own_threshold(spam[:50], ham, 1000, 0) == pytest.approx(usual, abs=0.2)
    assert own_threshold(spam + ham[:100], ham + spam[:50], 1000, 0) == pytest.approx(
        usual, abs=0.3
    )
    assert own_threshold(spam, ham, 30, 0) > usual + 1  # scarce ham asks for more evidence
    assert max(ham) < own_threshold(spam, ham, 30, 0.8) < 0.5  # unless its signs protect it
    assert own_threshold(ham, spam, 1000, 1) > np.quantile(spam, 0.99)


@pytest.mark.parametrize("threshold", [-0.5, 0.4, 1, 3])
def test_a_scale_is_sure_at_its_threshold(threshold):
    scale = Scale.sure_from(threshold)
    assert (scale.threshold, scale.log_odds(threshold)) == pytest.approx((threshold, SURE))
    assert (scale.log_odds(0) == 0) == (threshold >= 1)


def test_the_reference_mail_is_small_and_suits_this_tokenizer():
    """Its messages all have these tokens, whose keys would change with the tokenizer."""
    assert os.path.getsize(reference.BUNDLED) <= 1_000_000
    keys = numbered([b"MIME-Version: 1.0\nFrom: a@example.org\n\n."]).keys
    spam = Counts(keys, np.tile(np.array([[3000, 0]], np.int32), (len(keys), 1)))
    assert reference.reference_scores(Counts.empty().get) == [0.0] * 256
    assert min(reference.reference_scores(spam.get)) > 0


def test_the_bundled_starter_is_small_and_suits_this_tokenizer():
    assert os.path.getsize(BUNDLED) <= 3_000_000
    assert Starter().fingerprint == fingerprint(), "stale: run corpora/build_starter.py"


def test_the_starter_has_an_opinion_but_never_junks(unseen):
    spam_filter = SpamFilter(":memory:")
    spam, ham = (spam_filter.explain(unseen[name]) for name in ("spam-en", "ham-en"))
    assert spam.result.probability > 0.9 > 0.5 > ham.result.probability
    assert spam.fields[0].tokens
    shouting = spam_filter.classify("free viagra pills click here now best price guaranteed " * 9)
    assert (shouting.verdict, shouting.probability > 0.97) == ("unsure", True)


def test_another_starter_is_built_and_used(tmp_path):
    (path := tmp_path / "starter").write_bytes(build(list(stream(300))))
    counts = (starter := Starter(path)).counts()
    assert np.array_equal(starter.get(counts.keys), counts.rows)
    assert not starter.get(counts.keys ^ 1 << 20).any()
    spam_filter = SpamFilter(":memory:", settings=Settings(starter=str(path)))
    right = [(spam_filter.classify(raw).log_odds > 0) == (x == "spam") for raw, x in stream(50, 1)]
    assert sum(right) >= 48
    path.unlink()
    path.write_bytes(bytes(16))
    with pytest.raises(SpamFilterError, match="no starter model for this release"):
        SpamFilter(":memory:", settings=Settings(starter=str(path))).classify("hello")
