"""A message's way from bytes to a verdict: a reading, tokens, evidence, and then the rules."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from spamfilter.learning.roles import Role
from spamfilter.mail.reading import read_message
from spamfilter.models import model_named, verdicts
from spamfilter.models.model import Evidence
from spamfilter.models.snapshot import Snapshot
from spamfilter.results import Result
from spamfilter.senders.rules import Case
from spamfilter.settings import Settings
from spamfilter.stats import reject_thresholds
from spamfilter.store.cache import Cache
from spamfilter.tokens.tokenizer import Tokens, tokenize


class Judged(NamedTuple):
    """A batch's results, and how they came about."""

    results: list[Result]
    rules: dict[int, tuple[str, float]]  # by message: the rule that decided, and what it added
    tokens: Tokens
    evidence: Evidence
    snapshot: Snapshot


class Judge:
    """One model, and the costs of its mistakes. It reads snapshots, and changes nothing."""

    def __init__(self, cache: Cache, settings: Settings) -> None:
        self._cache = cache
        self.model = model_named(settings.model, settings.alpha)
        costs = settings.junk_cost, 1, settings.unsure_cost
        self.thresholds = verdicts.Thresholds(*reject_thresholds(*costs))

    def judge(self, raws: Sequence[bytes], role: Role) -> Judged:
        """Judge a batch of messages for their reader."""
        readings = [read_message(raw) for raw in raws]
        tokens = tokenize(readings)
        features = self.model.features(tokens)
        cases = [Case(*message, role.scopes) for message in zip(raws, readings, strict=True)]
        marks = np.array([key for case in cases for key in case.keys], np.int64)
        if self.model.reads_words:
            snapshot = self._cache.words(role.layers, features.keys)
            marked = self._cache.weights(role.layers, marks).rows(marks)
        else:
            snapshot = self._cache.weights(role.layers, features.keys, marks)
            marked = snapshot.rows(marks)
        evidence = self.model.evidence(tokens, features, snapshot)
        results = verdicts.judge(evidence, snapshot, self.thresholds)
        judged = Judged(results, {}, tokens, evidence, snapshot)
        if np.count_nonzero(marked) or any(case.is_test for case in cases):
            self._apply_rules(judged, cases, marked.tolist(), role)
        return judged

    def _apply_rules(
        self, judged: Judged, cases: Sequence[Case], rows: list[list[int]], role: Role
    ) -> None:
        def look_up(wanted: list[int]) -> list[list[int]]:
            keys = np.array(wanted)
            found: list[list[int]] = self._cache.weights(role.layers, keys).rows(keys).tolist()
            return found

        # The textbook models stay exact, so lessons reach them through their counts alone.
        remembers = not self.model.reads_words and not verdicts.missing(judged.snapshot)
        spans = pairwise(accumulate((len(case.keys) for case in cases), initial=0))
        for place, (case, (start, end)) in enumerate(zip(cases, spans, strict=True)):
            result, own = judged.results[place], rows[start:end]
            if not (case.is_test or any(map(any, own))):
                continue
            if ruling := case.ruling(
                own, look_up, role.user, result.verdict if remembers else None
            ):
                name, verdict = ruling
                ruled = judged.results[place] = verdicts.overruled(result, verdict, self.thresholds)
                judged.rules[place] = name, ruled.log_odds - result.log_odds
