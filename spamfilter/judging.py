"""A message's way from bytes to a verdict: a reading, tokens, evidence, and then the rules."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from spamfilter.learning.roles import Role
from spamfilter.mail.reading import Reading, read_messages
from spamfilter.mail.verdict_headers import Judgement, points
from spamfilter.models import model_named, verdicts
from spamfilter.models.counts import Counts
from spamfilter.models.model import Evidence, Snapshot
from spamfilter.results import Explanation, FieldEvidence, Result
from spamfilter.senders.rules import Rows, Ruling, owner_of, rule_on
from spamfilter.settings import Settings
from spamfilter.stats import reject_thresholds
from spamfilter.store.cache import Cache
from spamfilter.tokens.tokenizer import Integers, Tokens, tokenize

FAMILIAR_FIELD = "familiar-sender"
_FEW_KEYS = 50  # of one or two messages, which will seldom be marked


class Judged(NamedTuple):
    """A batch's results, and how they came about."""

    results: list[Result]
    by_model: list[Result]  # before the rulings
    rulings: list[Ruling]
    readings: list[Reading]
    tokens: Tokens
    evidence: Evidence


class Judge:
    """One model, and the costs of its mistakes. It reads snapshots, and changes nothing."""

    def __init__(self, cache: Cache, settings: Settings) -> None:
        self._cache = cache
        self._authserv_id = settings.authserv_id
        self.model = model_named(settings.model, settings.alpha)
        costs = settings.junk_cost, 1, settings.unsure_cost
        self.thresholds = verdicts.Thresholds(*reject_thresholds(*costs))

    def judge(self, raws: Sequence[bytes], role: Role) -> Judged:
        """Judge a batch of messages for their reader."""
        readings = read_messages(raws)
        tokens = tokenize(readings)
        features = self.model.features(tokens)
        fetch = self._cache.words if self.model.reads_words else self._cache.weights
        snapshot = fetch(role.layers, features.keys)
        evidence = self.model.evidence(tokens, features, snapshot)
        by_model = verdicts.judge(evidence, snapshot, self.thresholds)
        rulings = self._rulings(raws, readings, by_model, snapshot, role)
        results = list(map(self._ruled, by_model, rulings))
        return Judged(results, by_model, rulings, readings, tokens, evidence)

    def explain(self, raw: bytes, role: Role) -> Explanation:
        """Judge a message, and give the evidence by field and token."""
        judged = self.judge([raw], role)
        [result], [by_model], [ruling] = judged.results, judged.by_model, judged.rulings
        fields = verdicts.itemise(judged.evidence, dict(self.model.spell(judged.tokens)))
        if ruling.rule or ruling.log_odds:
            added = result.log_odds - by_model.log_odds
            fields = FieldEvidence(ruling.rule or FAMILIAR_FIELD, added, ()), *fields
        return Explanation(result, fields, _sender(judged.readings[0]), *ruling.standing)

    def judgements(self, raws: Sequence[bytes], role: Role) -> list[Judgement]:
        """Judge messages for a mail server, which is told none of the learned words."""
        judged = self.judge(raws, role)
        totals = verdicts.field_totals(judged.evidence)
        return list(map(self._judgement, judged.results, judged.rulings, judged.readings, totals))

    def _judgement(
        self, result: Result, ruling: Ruling, reading: Reading, fields: dict[str, float]
    ) -> Judgement:
        if ruling.log_odds:
            fields[FAMILIAR_FIELD] = ruling.log_odds
        return Judgement(
            result.verdict,
            result.probability,
            points(result.verdict, result.log_odds, self.thresholds.spam_from),
            tuple(fields.items()),
            rule=ruling.rule,
            standing=ruling.standing.name,
            standing_reason=ruling.standing.reason,
            sender=_sender(reading),
            name=reading.name,
            subject=reading.subject,
            message_id=reading.message_id,
        )

    def _rulings(
        self,
        raws: Sequence[bytes],
        readings: Sequence[Reading],
        by_model: Sequence[Result],
        snapshot: Snapshot,
        role: Role,
    ) -> list[Ruling]:
        owner = owner_of(role.author, role.scopes, self._authserv_id or snapshot.authserv_id)
        # The textbook models stay exact, so lessons reach them through their counts alone.
        uses_lessons = not (self.model.reads_words or verdicts.missing(snapshot))
        given = [result.verdict if uses_lessons else None for result in by_model]
        return rule_on(raws, readings, given, owner, partial(self._look_up, role, snapshot))

    def _look_up(self, role: Role, snapshot: Snapshot, wanted: list[int]) -> Rows:
        keys = np.array(wanted, np.int64)
        if not snapshot.is_whole:
            snapshot = self._cache.weights(role.layers, keys)
        elif len(wanted) < _FEW_KEYS and not _has_any(snapshot, keys):
            return {}
        rows = snapshot.rows(keys)
        return {wanted[place]: rows[place].tolist() for place in rows.nonzero()[0].tolist()}

    def _ruled(self, result: Result, ruling: Ruling) -> Result:
        if ruling.verdict == "unsure":
            excess = result.log_odds - self.thresholds.spam_from
            return verdicts.lowered(result, excess + verdicts.RULE_MARGIN, self.thresholds)
        if ruling.verdict:
            return verdicts.overruled(result, ruling.verdict, self.thresholds)
        if ruling.log_odds:
            return verdicts.lowered(result, -ruling.log_odds, self.thresholds)
        return result


def _has_any(snapshot: Snapshot, keys: Integers) -> bool:
    """Find out whether any key is present, which is quicker than fetching their rows."""
    for table in snapshot.tables:
        if isinstance(table, Counts) and len(table):  # the starter, which is not, has no marks
            nearest = table.keys.take(table.keys.searchsorted(keys), mode="clip")
            if np.count_nonzero(nearest == keys):
                return True
    return False


def _sender(reading: Reading) -> str:
    return ", ".join(reading.senders)
