"""The default model: naive Bayes on weighted counts. `settling.py` says what a lesson weighs.

A message's score is the sum, over its distinct tokens, of

    ln((spam weight + a) / (ham weight + a)) / sqrt((tokens in the field + 4) * (fields + 1))

so that neither a long field nor many fields can shout the rest down. Four signs also have a prior,
which is added whole. There is no class prior: people choose what they train, so the ratio of their
lessons says nothing about their mail.
"""

import numpy as np

from spamfilter.models.calibration import SURE
from spamfilter.models.counts import HAM, SPAM, Rows, run_starts
from spamfilter.models.model import Evidence, Features, Floats, Snapshot
from spamfilter.models.tuning import FIELD_PADDING, LONG_BODY, OPENING_WORDS, SIGN_PRIORS, SMOOTHING
from spamfilter.stats import smoothed_log_ratio
from spamfilter.tokens.fields import FIELDS
from spamfilter.tokens.tokenizer import (
    FIELD_BITS,
    FIELD_MASK,
    Integers,
    Tokens,
    cells_of,
    key_of,
    keys_of,
    messages_of,
    spell_pairs,
    spell_words,
)


def field_numbers(*names: str) -> list[int]:
    """Return these fields' columns in a grid of messages by fields."""
    return [number for number, field in enumerate(FIELDS) if field.name in names]


_BODY, _SIGN = field_numbers("body", "sign")
# Each key, and then the next, between which a search finds every token that has it.
_PRIOR_KEYS = np.array([[key_of(sign, _SIGN)] for sign in SIGN_PRIORS]) + np.arange(2)
_PADDED = field_numbers("body", "pairs", "link", "site")  # the fields that padding fills
_UNPADDED = np.array([field not in _PADDED for field in range(FIELD_MASK + 1)])
_EARLY_WORDS, _EARLY_PAIRS = np.arange(OPENING_WORDS), np.arange(OPENING_WORDS - 1)


class Adaptive:
    """The default model."""

    reads_words = False

    def features(self, tokens: Tokens) -> Features:
        return distinct_tokens(tokens)

    def evidence(self, tokens: Tokens, features: Features, snapshot: Snapshot) -> Evidence:
        slope, middle = snapshot.scale
        ratios = _ratios(features, snapshot)
        for places, prior in priors(features.keys):
            ratios[places] += prior / features.shares[places]
        ratios *= slope
        evidence = Evidence(features, ratios * features.shares, {"prior": -slope * middle or 0.0})
        _weigh_openings(tokens, evidence, ratios, SURE + slope * middle)
        return evidence

    def spell(self, tokens: Tokens) -> list[tuple[int, str]]:
        keys = keys_of(np.concatenate((tokens.words, tokens.pairs)))
        texts = spell_words(keys_of(tokens.words), tokens.spellings) + spell_pairs(tokens)
        return list(zip(keys.tolist(), texts, strict=True))


def distinct_tokens(tokens: Tokens) -> Features:
    """Find the distinct tokens of each message, and normalise them by field."""
    tags = np.concatenate((tokens.words, tokens.pairs))
    tags.sort()
    return features_of(tags.compress(run_starts(tags)), len(tokens.firsts))


def features_of(tags: Integers, messages: int) -> Features:
    """Normalise distinct, sorted tags by field."""
    cells = cells_of(tags)
    sizes = np.bincount(cells, minlength=messages << FIELD_BITS).reshape(messages, -1)
    return Features(tags, keys_of(tags), cells, _shares(sizes).take(cells), sizes)


def log_ratios(rows: Rows) -> Floats:
    """Return how far each token leans to spam, given its weights."""
    return smoothed_log_ratio(rows[:, SPAM], rows[:, HAM], SMOOTHING)


def priors(keys: Integers) -> list[tuple[slice, float]]:
    """Return where each sign that has a prior lies among sorted keys, and that prior."""
    spans = zip(keys.searchsorted(_PRIOR_KEYS).tolist(), SIGN_PRIORS.values(), strict=True)
    return [(slice(start, end), prior) for (start, end), prior in spans if end > start]


def _ratios(features: Features, snapshot: Snapshot) -> Floats:
    """Messages have most of their tokens in common, so each key is looked up once."""
    if len(features.sizes) == 1:
        return log_ratios(snapshot.rows(features.keys))
    is_first = run_starts(features.keys)
    distinct = log_ratios(snapshot.rows(features.keys.compress(is_first)))
    ratios: Floats = distinct.take(is_first.cumsum() - 1)
    return ratios


def _shares(sizes: Integers) -> Floats:
    """Return a token's share of the score, for each cell of a grid of the fields' sizes."""
    fields = np.add.reduce(sizes > 0, axis=1, keepdims=True)
    shares: Floats = ((sizes + FIELD_PADDING) * (fields + 1)) ** -0.5
    return shares


def _weigh_openings(tokens: Tokens, evidence: Evidence, ratios: Floats, enough: float) -> None:
    """Keep only a long message's opening, if that is `enough` for spam and the whole is less.

    Good text after a pitch would otherwise hide it.
    """
    features = evidence.features
    is_long = features.sizes[:, _BODY] >= LONG_BODY
    if not len(firsts := tokens.firsts.compress(is_long)[:, None]):
        return
    # A message's words begin with those of its body, as do its pairs.
    words = tokens.words.take(firsts + _EARLY_WORDS)
    pairs = tokens.pairs.take(tokens.pair_starts.searchsorted(firsts) + _EARLY_PAIRS)
    early = np.concatenate((words, pairs), axis=None)
    early.sort()
    places = features.tags.searchsorted(early.compress(run_starts(early)))

    cells, grid = features.cells.take(places), features.sizes.shape
    sums = np.bincount(features.cells, ratios, features.sizes.size).reshape(grid) * _UNPADDED
    sums += np.bincount(cells, ratios.take(places), sums.size).reshape(grid)
    sizes = features.sizes * _UNPADDED + np.bincount(cells, minlength=sums.size).reshape(grid)
    shares = _shares(sizes)
    opening = np.add.reduce(sums * shares, axis=1)
    if not np.count_nonzero(is_cut := is_long & (opening > enough)):
        return

    is_cut &= opening > np.add.reduce(evidence.by_field(), axis=1)
    cut = is_cut.take(messages_of(features.tags)).nonzero()[0]
    is_kept = _UNPADDED.take(features.keys.take(cut) & FIELD_MASK)
    is_kept[cut.searchsorted(places.compress(is_cut.take(cells >> FIELD_BITS)))] = True
    evidence.values[cut] = ratios.take(cut) * shares.take(features.cells.take(cut)) * is_kept
