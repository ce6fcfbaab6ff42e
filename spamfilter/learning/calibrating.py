"""Fitting the scale of a model's scores."""

from spamfilter.learning.marking import learned_authserv_id
from spamfilter.models import calibration
from spamfilter.store.ledger import LABELS
from spamfilter.store.reader import SHARED, State
from spamfilter.store.revision import Revision


def recalibrate(revision: Revision) -> None:
    """Fit the scale to the newest lessons' held-out scores."""
    shared = revision.transaction.reader.state(SHARED) if revision.owner else State(SHARED)
    scale = None
    # Users report only mistakes, whose scores look like no skill, so these are a last resort.
    for with_reports in (False,) if shared.scale else (False, True):
        scores = (revision.ledger.scores(each, calibration.SAMPLE, with_reports) for each in LABELS)
        scale = scale or calibration.fit_scale(
            next(scores), next(scores), shared.ham + revision.model.ham
        )
    revision.set(scale=scale and scale.slope, middle=scale.middle if scale else 0.0)
    revision.set(authserv_id=learned_authserv_id(revision.ledger))
