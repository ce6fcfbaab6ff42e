"""What lessons and known senders leave in a model: their marks, and the servers to believe."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from spamfilter.mail.packing import intact
from spamfilter.mail.reading import Reading
from spamfilter.models.counts import Counts, sum_by_key
from spamfilter.results import Selection
from spamfilter.senders import marks
from spamfilter.senders.marks import SITE, digest, key, scope_of
from spamfilter.senders.standing import believed_server, usual_servers
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.store.senders import FOR_SITE, Known

RECENT_LESSONS = 40  # of good mail, which show the servers that check it
MAX_SEARCHED = 200  # lessons, for so many that are not list posts

_KINDS = {
    "block": marks.BLOCKED,
    "allow": marks.ALLOWED,
    "own": marks.OWN,
    "correspondent": marks.WRITTEN_TO,
    "sent": marks.SENT,
}


def lesson_marks(entries: Sequence[Entry], readings: Sequence[Reading]) -> Counts:
    """Return the marks of some lessons. Those of a bounded lesson hold for its author alone."""
    cells = []
    for entry, reading in zip(entries, readings, strict=True):
        whose = entry.owner or (entry.author if entry.bounded else "")
        scope = scope_of(whose, in_own_model=bool(entry.owner))
        found = [*marks.marks_of_lesson(reading, entry.label, entry.correction)]
        if not entry.inferred:
            found.append((marks.MAYBE[entry.label], marks.hint_of(reading)))
            found.append((marks.TAUGHT[entry.label], entry.identity.hex()))
        cells += [(key(mark, scope, digest(clue)), mark.column) for mark, clue in found]
    return _counted(cells)


def sender_marks(senders: Iterable[Known]) -> Counts:
    """Return the marks of known senders. They all lie in the shared model."""
    cells = []
    for each in senders:
        if mark := _KINDS.get(each.kind.removeprefix(FOR_SITE)):
            scopes = [scope_of(each.owner), *([SITE] if each.kind.startswith(FOR_SITE) else [])]
            cells += [(key(mark, scope, each.digest), mark.column) for scope in scopes]
    return _counted(cells)


def learned_authserv_id(ledger: Ledger) -> str:
    """Return the servers to believe, between spaces. One user cannot choose them for everyone."""
    return " ".join(usual_servers(_recent_good_mail(ledger, bounded=False)))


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


def _counted(cells: list[tuple[int, int]]) -> Counts:
    keys, columns = np.array(cells, np.int64).reshape(-1, 2).T
    return sum_by_key(keys, np.eye(2, dtype=np.int32)[columns])[0]
