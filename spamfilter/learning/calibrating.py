"""Placing a model's threshold, as its weights now stand."""

from spamfilter.models.calibration import fit_scale
from spamfilter.models.reference import reference_scores
from spamfilter.models.tuning import HAM_SAMPLE, MIN_LESSONS
from spamfilter.store.reader import SHARED, State
from spamfilter.store.revision import Revision


def recalibrate(revision: Revision) -> None:
    """Fit the scale to the reference mail, and to the newest good lessons' held-out scores."""
    shared = revision.transaction.reader.state(SHARED) if revision.owner else State(SHARED)
    ham = revision.ledger.scores("ham", HAM_SAMPLE, with_reports=False)
    # Users report only mistakes, whose scores look like no skill, so these are a last resort.
    if len(ham) < MIN_LESSONS and not shared.scale:
        ham = revision.ledger.scores("ham", HAM_SAMPLE, with_reports=True)
    reference = reference_scores(revision.weights)
    if len(ham) >= MIN_LESSONS:
        fitted = fit_scale(reference, ham, shared.ham + revision.model.ham)
        revision.set(scale=fitted.slope, middle=fitted.middle)
    else:
        # Too little for a fit of its own. But a user's spam may still raise their threshold.
        revision.set(scale=None, middle=max(0.0, fit_scale(reference).middle - shared.middle))
