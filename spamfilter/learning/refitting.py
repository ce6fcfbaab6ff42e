"""What follows from a model's newest lessons as a whole: its threshold, and whom to believe."""

from itertools import islice

import numpy as np

from spamfilter.mail.packing import intact
from spamfilter.mail.reading import Reading
from spamfilter.models.adaptive import field_numbers
from spamfilter.models.calibration import Scale, end_of, own_threshold
from spamfilter.models.counts import HAM
from spamfilter.models.reference import reference_scores
from spamfilter.models.tuning import MIN_LESSONS, SAMPLE
from spamfilter.results import Selection
from spamfilter.senders.standing import believed_server, usual_servers
from spamfilter.store.cache import snapshot_of
from spamfilter.store.ledger import LABELS, Ledger
from spamfilter.store.reader import SHARED, State
from spamfilter.store.revision import Revision
from spamfilter.tokens.signs import AGREEMENTS, COHERENT, PARTLY_COHERENT
from spamfilter.tokens.tokenizer import key_of

RECENT_LESSONS = 40  # of good mail, which show the servers that check it
MAX_SEARCHED = 200  # lessons, for so many that are not list posts


def refit(revision: Revision) -> None:
    """Learn the threshold and the servers again. One user cannot choose those for everyone."""
    recalibrate(revision)
    servers = usual_servers(_recent_good_mail(revision.ledger, bounded=False))
    revision.set(authserv_id=" ".join(servers))


def recalibrate(revision: Revision) -> None:
    """Put the threshold above both the mailbox's own good mail and the reference mail.

    A mailbox may hold no receipts, and yet be taught their imitations. The reference mail is of
    such kinds, so it keeps the threshold from sinking until all that is unfamiliar is spam.
    """
    shared = revision.transaction.reader.state(SHARED) if revision.owner else State(SHARED)
    floor = end_of(reference_scores(revision.weights))
    if scores := _held_out_scores(revision, shared):
        own = own_threshold(*scores, shared.ham + revision.model.ham, _coherent_share(revision))
        scale = Scale.sure_from(max(own, floor))
        revision.set(scale=scale.slope, middle=scale.middle)
    else:  # the scale beneath serves, but these few lessons may still call for a higher threshold
        beneath = snapshot_of([shared]).scale
        revision.set(scale=None, middle=max(0.0, floor - beneath.threshold))


def recent_checks(ledger: Ledger, authserv_id: str) -> tuple[int, int]:
    """Return how many recent good lessons these servers have checked, and how many there are."""
    good_mail, servers = _recent_good_mail(ledger), authserv_id.lower().split()
    checked = [each for each in good_mail if believed_server(each, servers)]
    return len(checked), len(good_mail)


def _recent_good_mail(ledger: Ledger, bounded: bool | None = None) -> list[Reading]:
    """Leave out list posts, which bear the checks of their list's server."""
    entries = ledger.counted(MAX_SEARCHED, Selection(label="ham", bounded=bounded))
    readings = filter(None, (intact(data) for _, data in ledger.with_readings(entries)))
    return [*islice((each for each in readings if not each.is_list_post), RECENT_LESSONS)]


def _held_out_scores(revision: Revision, shared: State) -> tuple[list[float], list[float]] | None:
    """Return those of the newest spam and ham, if there are enough of each."""
    # Users report only mistakes, whose scores look like no skill, so these are a last resort.
    for with_reports in (False,) if shared.scale else (False, True):
        spam, ham = (revision.ledger.scores(each, SAMPLE, with_reports) for each in LABELS)
        if min(len(spam), len(ham)) >= MIN_LESSONS:
            return spam, ham
    return None


def _coherent_share(revision: Revision) -> float:
    """Return the share of the good lessons' weight that came from coherent senders."""
    [field] = field_numbers("sign")
    keys = np.array([key_of(sign, field) for sign in AGREEMENTS])
    weights = dict(zip(AGREEMENTS, revision.weights(keys)[:, HAM].tolist(), strict=True))
    return float((weights[COHERENT] + weights[PARTLY_COHERENT]) / max(1, sum(weights.values())))
