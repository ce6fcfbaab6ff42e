"""What a message's whereabouts teach. Pure functions, shared by Maildir and IMAP.

A message belongs on one side: in Junk, or outside it. The owner has moved it when a copy has
arrived on the other side and a copy has left its own, in either order. Only the present state is
compared with the record, so it makes no difference how much happened while nobody watched.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from spamfilter.watch.folders import Role
from spamfilter.watch.mailbox import Mark
from spamfilter.watched import Record

PAIRING_SECONDS = 3600  # a copy whose original outlasts this was not half of a move
MEMORY_SECONDS = 90 * 86400  # how long a message is remembered after its last copy has gone
_BY_WEIGHT = ("junk", "read", "unread")


class Labelling(NamedTuple):
    """A label, and what it rests on."""

    label: Literal["spam", "ham"]
    reason: Literal["move", "grace period", "left in Junk", "$Junk keyword"]


class Whereabouts(NamedTuple):
    """How many copies of a message are where."""

    total: int
    junk: int
    trash: int
    inbox: int
    unsure: int
    sent: int
    kept: int  # in the Inbox and the folders of good mail
    outside: int  # in any folder but Junk, Trash and All Mail
    mark: Mark | None  # the most telling mark among the kept copies


def locate(copies: Iterable[tuple[Role, Mark]]) -> Whereabouts:
    """Sum up a message's copies. All Mail counts only for mail that is nowhere else."""
    counts = [0] * len(Role)
    marks, marks_in_all = [], []
    for role, mark in copies:
        counts[role] += 1
        if role >= Role.GOOD:
            marks.append(mark)
        elif role is Role.ALL:
            marks_in_all.append(mark)
    total, kept = sum(counts), len(marks)
    if total == len(marks_in_all):
        marks = marks_in_all
    telling = min(marks, key=_BY_WEIGHT.index) if marks else None
    junk, trash, inbox = counts[Role.JUNK], counts[Role.TRASH], counts[Role.INBOX]
    unsure, sent = counts[Role.UNSURE], counts[Role.SENT]
    outside = kept + unsure + sent + counts[Role.OTHER]
    return Whereabouts(total, junk, trash, inbox, unsure, sent, kept, outside, telling)


def accept(record: Record, where: Whereabouts, in_junk: bool | None = None) -> Record:
    """Take the present whereabouts as the ones that later moves are measured from."""
    if in_junk is None:
        in_junk = bool(where.junk)
    own, across = _sides(where, in_junk)
    return record._replace(
        in_junk=in_junk,
        copies=own,
        strays=across,
        filing=None,
        doubled_at=None,
        read_at=None,
        apart=where.kept if where.unsure and not in_junk else None,
    )


def first_label(where: Whereabouts) -> Literal["spam", "ham"] | None:
    """The label of mail that was there before the first run."""
    if where.junk:
        return None if where.kept else "spam"
    if where.unsure:
        return None
    if where.mark == "junk":
        return "spam"
    return "ham" if where.mark == "read" else None


def may_file(record: Record, where: Whereabouts) -> bool:
    """Whether this is mail in the Inbox that the owner has not dealt with."""
    was_sorted = record.in_junk or record.moved or record.apart is not None
    is_elsewhere = where.junk or where.unsure
    return bool(where.inbox) and not (was_sorted or is_elsewhere) and where.mark != "read"


def review(
    record: Record, where: Whereabouts, now: int, grace: float
) -> tuple[Record, Labelling | None]:
    """Return the record brought up to date, and the lesson to learn before it is saved."""
    if not where.total:
        return record._replace(fresh=False, read_at=None, gone_at=record.gone_at or now), None
    if where.unsure and not record.in_junk:
        # Its fewest copies elsewhere, but for one that a rule archived on delivery.
        fewest = where.kept if record.apart is None else min(record.apart, where.kept)
        record = record._replace(apart=where.kept - where.inbox if record.fresh else fewest)
    elif record.apart is not None and where.kept > record.apart and not where.junk:
        rescued = accept(record, where)._replace(moved=True, fresh=False, gone_at=None)
        return rescued, Labelling("ham", "move")
    own, across = _sides(where, record.in_junk)
    # A rule that archives all mail leaves a copy, which is found only after the filing.
    archived_on_delivery = record.fresh and record.in_junk and own and not where.inbox
    arrived = across > record.strays and not archived_on_delivery
    left = not own or own < record.copies
    if record.fresh or record.gone_at:
        record = record._replace(fresh=False, gone_at=None)

    # With a second copy already in the Inbox, binning the one in Junk would look like a rescue.
    binned = record.in_junk and record.doubled_at and where.trash
    if arrived and left and not binned:
        lesson = Labelling("ham" if record.in_junk else "spam", "move")
        return accept(record, where, not record.in_junk)._replace(moved=True), lesson
    if arrived and not left and now - (record.doubled_at or now) < PAIRING_SECONDS:
        return record._replace(doubled_at=record.doubled_at or now, read_at=None), None
    if where.junk and not own:  # it had long been on both sides
        return accept(record, where), None
    if own > record.copies or across != record.strays or record.doubled_at:
        record = record._replace(copies=max(own, record.copies), strays=across, doubled_at=None)
    return _infer(record, where, now, grace)


def next_review(record: Record, grace: float) -> float | None:
    """When the passing of time alone will matter to this record."""
    if record.gone_at:
        return record.gone_at + MEMORY_SECONDS
    if record.doubled_at:
        return record.doubled_at + PAIRING_SECONDS
    return record.read_at + grace if record.read_at else None


def _infer(
    record: Record, where: Whereabouts, now: int, grace: float
) -> tuple[Record, Labelling | None]:
    """A label is inferred only once, so a lesson that the owner has undone stays undone."""
    # Only delivery to Junk begins a grace period there, so the watcher's own filing has none.
    if record.in_junk and record.read_at and where.junk and not where.kept:
        if now - record.read_at < grace:
            return record, None
        return record._replace(inferred="spam", read_at=None), Labelling("spam", "left in Junk")
    mark = None if record.moved or record.in_junk or where.junk or where.unsure else where.mark
    if mark == "junk" and record.inferred != "spam":
        return record._replace(inferred="spam", read_at=None), Labelling("spam", "$Junk keyword")
    if mark == "read" and record.inferred != "ham":
        since = record.read_at or now
        if now - since >= grace:
            return record._replace(inferred="ham", read_at=None), Labelling("ham", "grace period")
        return record._replace(read_at=since), None
    return (record._replace(read_at=None) if record.read_at else record), None


def _sides(where: Whereabouts, in_junk: bool) -> tuple[int, int]:
    """Count the copies on the message's own side, and those where a move would teach."""
    return (where.junk, where.kept) if in_junk else (where.outside, where.junk)
