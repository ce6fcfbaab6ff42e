"""Tokens and a store's counts become evidence, and evidence becomes verdicts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spamfilter.models import adaptive, textbook
from spamfilter.models.adaptive import Floats
from spamfilter.models.calibration import CAUTIOUS_SCALE, caution
from spamfilter.models.counts import run_starts
from spamfilter.results import Explanation, FieldEvidence, Result, Verdict
from spamfilter.settings import Settings
from spamfilter.stats import logistic, reject_thresholds
from spamfilter.store.reader import State
from spamfilter.store.store import Store
from spamfilter.tokens.fields import FIELDS
from spamfilter.tokens.tokenizer import (
    FIELD_MASK,
    KEY_MASK,
    Integers,
    Tokens,
    cells_of,
    spell_pairs,
    spell_words,
)

MIN_LESSONS = 20  # of each class, before any verdict but "unsure"


class Evidence(NamedTuple):
    """What each distinct token of a batch adds to its message's log-odds."""

    messages: int
    keys: Integers
    cells: Integers
    values: Floats
    baseline: dict[str, float]  # what every message starts from

    def by_field(self) -> Floats:
        """Return the sums, with a row for each message and a column for each field."""
        sums = np.bincount(self.cells, self.values, self.messages * (FIELD_MASK + 1))
        return sums.astype(np.float64, copy=False).reshape(self.messages, -1)


class Scorer:
    """One model of one store, for one user or for all."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._least_loss = reject_thresholds(settings.junk_cost, 1, settings.unsure_cost)
        self._vocabulary: tuple[Sequence[State], textbook.Vocabulary] | None = None

    def weigh(self, tokens: Tokens, layers: Sequence[State]) -> Evidence:
        """Weigh a batch against the shared model's state, and a user's on top if there is one."""
        if self._settings.model != "adaptive":
            return self._weigh_words(tokens, layers)
        found = adaptive.features(tokens)
        values = adaptive.evidence(found, self._store.weights(layers[-1].owner, found.keys))
        values *= scale_of(layers)
        return Evidence(tokens.messages, found.keys, found.cells, values, {})

    def thresholds(self, layers: Sequence[State]) -> tuple[float, float]:
        """Return the log-odds below which mail is ham, and from which it is spam."""
        ham_below, spam_from = self._least_loss
        return ham_below, spam_from + caution(*_learned(layers))

    def judge(self, evidence: Evidence, layers: Sequence[State]) -> list[Result]:
        """Return each message's result."""
        ham_below, spam_from = self.thresholds(layers)
        is_ready = min(_learned(layers)) >= MIN_LESSONS
        baseline = sum(evidence.baseline.values())
        results = []
        for summed in np.add.reduce(evidence.by_field(), axis=1).tolist():
            log_odds = summed + baseline
            verdict: Verdict = "unsure"
            if is_ready and not ham_below <= log_odds < spam_from:
                verdict = "spam" if log_odds >= spam_from else "ham"
            results.append(Result(verdict, logistic(log_odds), log_odds))
        return results

    def spell(self, tokens: Tokens) -> list[tuple[int, str]]:
        """Return the key and text of each token that this model counts, with repeats."""
        is_adaptive = self._settings.model == "adaptive"
        places = slice(None) if is_adaptive else textbook.counted(tokens)
        tags = tokens.words[places]
        texts = spell_words(tags, tokens.spellings[places])
        if is_adaptive:
            tags, texts = np.concatenate((tags, tokens.pairs)), texts + spell_pairs(tokens)
        return list(zip((tags & KEY_MASK).tolist(), texts, strict=True))

    def explain(self, tokens: Tokens, layers: Sequence[State]) -> Explanation:
        """Return the evidence for a batch of one message."""
        evidence = self.weigh(tokens, layers)
        texts = dict(self.spell(tokens))
        groups: dict[int, list[tuple[str, float]]] = {}
        for place in np.argsort(-np.abs(evidence.values), kind="stable").tolist():
            key, value = int(evidence.keys[place]), float(evidence.values[place])
            if value:
                groups.setdefault(key & FIELD_MASK, []).append((texts[key], value))
        sums = evidence.by_field()[0].tolist()
        fields = [FieldEvidence(name, value, ()) for name, value in evidence.baseline.items()]
        fields += [FieldEvidence(FIELDS[f].name, sums[f], tuple(groups[f])) for f in groups]
        fields.sort(key=lambda field: -abs(field.log_odds))
        return Explanation(self.judge(evidence, layers)[0], tuple(fields))

    def _weigh_words(self, tokens: Tokens, layers: Sequence[State]) -> Evidence:
        alpha = self._settings.alpha
        tags = np.sort(tokens.words.take(textbook.counted(tokens)))
        firsts = run_starts(tags).nonzero()[0]
        repeats, tags = np.diff(firsts, append=len(tags)), tags.take(firsts)
        keys = tags & KEY_MASK
        wanted = np.sort(keys)
        wanted = wanted[run_starts(wanted)]
        reader = self._store.reader
        rows, *personal = (reader.words(layer.owner, wanted).get(keys) for layer in layers)
        rows = sum(personal, rows)
        vocabulary = self._vocabulary_of(layers)
        messages = np.array(_learned(layers))
        baseline = {"prior": textbook.prior(messages)}
        if self._settings.model == "multinomial":
            values = repeats * textbook.multinomial(rows, vocabulary, alpha)
        else:
            values = textbook.bernoulli(rows, messages, alpha)
            baseline["absent words"] = textbook.all_absent(vocabulary, messages, alpha)
        return Evidence(tokens.messages, keys, cells_of(tags), values, baseline)

    def _vocabulary_of(self, layers: Sequence[State]) -> textbook.Vocabulary:
        if self._vocabulary is None or self._vocabulary[0] != layers:
            reader = self._store.reader
            shared, *personal = layers
            vocabulary = reader.vocabulary(shared)
            for layer in personal:
                own = reader.words(layer.owner)
                beneath = reader.words(shared.owner, own.keys).get(own.keys)
                vocabulary = vocabulary.after(beneath, beneath + own.rows)
            self._vocabulary = layers, vocabulary
        return self._vocabulary[1]


def missing(layers: Sequence[State]) -> str | None:
    """Say what the filter lacks before it will give verdicts, if anything."""
    short = zip(("spam", "ham"), (MIN_LESSONS - n for n in _learned(layers)), strict=True)
    return " and ".join(f"{n} more {label}" for label, n in short if n > 0) or None


def scale_of(layers: Sequence[State]) -> float:
    """Return what the adaptive model's scores are multiplied by: the topmost scale there is."""
    return layers[-1].scale or layers[0].scale or CAUTIOUS_SCALE


def _learned(layers: Sequence[State]) -> tuple[int, int]:
    spam = ham = 0
    for layer in layers:
        spam, ham = spam + layer.spam, ham + layer.ham
    return spam, ham
