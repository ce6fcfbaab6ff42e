"""Whether users agree on some mail.

Copies of one message share nearly every token, so even a light lesson would junk them for everyone.
One person's newsletter is another's spam. So reports of like mail are held to a small cap, until
enough users have made them.
"""

from collections.abc import Callable, Sequence

import numpy as np

from spamfilter.mail.packing import unpack_reading
from spamfilter.models.adaptive import distinct_tokens, field_numbers, log_ratios
from spamfilter.models.calibration import Scale
from spamfilter.models.counts import Rows
from spamfilter.models.settling import Numbered
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.tokens.tokenizer import FIELD_MASK, Integers, tokenize

QUORUM = 3  # users
# In thousandths of a message, for each user short of that. A rescue may save others' copies.
LONE_WEIGHT = {"spam": 12, "ham": 50}
ALIKE = 0.3  # the share of two messages' words that both have
BACKING = 1.5  # log-odds

_WORDS = field_numbers("body", "from", "link")


def is_report(entry: Entry) -> bool:
    """Whether a lesson is one user's word, in the shared model, that mail is spam or was not."""
    return entry.bounded and (entry.label == "spam" or entry.correction)


def is_backed(label: str, log_odds: float) -> bool:
    """Whether the model leans far enough to a label to stand in for other users."""
    return (log_odds if label == "spam" else -log_odds) >= BACKING


def capped(
    ledger: Ledger,
    report: Entry,
    recent: Sequence[Entry],
    known: Callable[[Integers], Rows],
    scale: Scale,
) -> list[Entry]:
    """Return a new report, and then the `recent` ones that are like it, each with its cap."""
    entries = [report, *recent]
    tokens = tokenize(list(map(unpack_reading, ledger.readings(entries))))
    found = Numbered.of(distinct_tokens(tokens))
    keys = np.split(found.keys.take(found.numbers), found.bounds[1:-1])
    own, *others = (set(each[np.isin(each & FIELD_MASK, _WORDS)].tolist()) for each in keys)
    pairs = zip(recent, others, strict=True)
    alike = [entry for entry, words in pairs if len(own & words) > ALIKE * len(own | words)]
    users = len({entry.author for entry in (report, *alike)})
    score = float(log_ratios(known(keys[0])) @ found.shares[: len(keys[0])])
    is_sure = is_backed(report.label, scale.log_odds(score)) and all(e.cap is None for e in alike)
    # At least 1, since 0 marks a report that has not been compared with others.
    lone = max(1, LONE_WEIGHT[report.label] * users // (1 + len(alike)))
    cap = None if users >= QUORUM or is_sure else lone
    return [entry._replace(cap=cap) for entry in (report, *alike)]
