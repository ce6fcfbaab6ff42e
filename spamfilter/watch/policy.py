"""The state of each message, and every change to it. Pure functions, shared by Maildir and IMAP.

A message belongs on one side: in Junk, or outside it. The owner has moved it when a copy has
arrived on the other side and a copy has left its own, in either order. Only the present copies are
compared with the state, so it makes no difference how much happened while nobody watched.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, NamedTuple

from spamfilter.watch.folders import FolderRole
from spamfilter.watch.mailbox import ANSWERED, FILED, FLAGGED, JUNK, NOT_JUNK, READ, Marks

PAIRING_SECONDS = 3600  # a copy whose original outlasts this was not half of a move
MEMORY_SECONDS = 90 * 86400  # how long a message is remembered after its last copy has gone
IN_OWN_FOLDER = 64  # a sign beside the marks
_WANTED = ANSWERED | FLAGGED | NOT_JUNK
_BOTH_KEYWORDS = JUNK | NOT_JUNK

Label = Literal["spam", "ham"]
Reason = Literal[
    "move",
    "answered",
    "flagged",
    "$NotJunk keyword",
    "own folder",
    "grace period",
    "left in Junk",
    "$Junk keyword",
]
# The signs that the owner wants a message, strongest first.
SIGNS: dict[int, Reason] = {
    ANSWERED: "answered",
    FLAGGED: "flagged",
    NOT_JUNK: "$NotJunk keyword",
    IN_OWN_FOLDER: "own folder",
}


class Side(StrEnum):
    """Where a message belongs. Trash is no side, so a move can pass through it."""

    KEPT = "kept"
    UNSURE = "unsure"  # outside Junk, but a move to the kept mail also teaches
    JUNK = "junk"


class Stage(StrEnum):
    """What a message is waiting for."""

    NEW = "new"  # a verdict, and a scan of every folder for other copies
    FILING = "filing"  # the end of the watcher's own move
    GRACE = "grace"  # the end of its grace period
    HALF_MOVED = "half-moved"  # the original to go, now that a copy is on the other side
    SETTLED = "settled"  # nothing
    GONE = "gone"  # to be forgotten, as it has no copy left


class Decision(StrEnum):
    """What has been concluded. It is concluded once, so a lesson that is undone stays undone."""

    NONE = "none"
    SPAM = "spam"  # this and HAM were inferred, though the lesson may have been passed over
    HAM = "ham"
    FILED = "filed"  # a watcher has moved it, so its place says nothing
    MOVED = "moved"  # the owner has moved it, so nothing more is inferred


class MessageState(NamedTuple):
    """The counts of copies are those that the next move is measured from."""

    side: Side = Side.KEPT
    stage: Stage = Stage.SETTLED
    since: int | None = None  # when the stage began, if it ends with time
    filing: str | None = None  # while FILING, the name of the copy in the Inbox
    decision: Decision = Decision.NONE
    copies: int = 0  # the most that it has had on its side
    copies_across: int = 0
    copies_kept: int = 0  # while UNSURE
    signs: int = 0  # those that it has now, so that each teaches only when it appears
    is_sent: bool = False  # its recipients have been learned


class Labelling(NamedTuple):
    """A label, and what it rests on."""

    label: Label
    reason: Reason
    is_inferred: bool = True


class Whereabouts(NamedTuple):
    """How many copies of a message are where."""

    total: int
    junk: int
    trash: int
    inbox: int
    unsure: int
    kept: int  # in the Inbox and the folders of good mail
    outside: int  # in any folder but Junk, Trash and All Mail
    marks: Marks  # of the kept copies
    junk_marks: Marks
    signs: int  # the SIGNS that it shows outside Junk and Trash
    is_filed: bool  # it lies where a watcher has put it


def locate(copies: Iterable[tuple[FolderRole, Marks]]) -> Whereabouts:
    """Sum up a message's copies. All Mail counts only for mail that is nowhere else."""
    counts, marks = [0] * len(FolderRole), [0] * len(FolderRole)
    for role, marked in copies:
        counts[role] += 1
        # A copy that has both keywords has neither (RFC 9051, 2.3.2).
        marks[role] |= marked ^ _BOTH_KEYWORDS if marked & JUNK and marked & NOT_JUNK else marked
    # In the order of FolderRole. Unpacking is quicker than looking up each role.
    in_all, _, _, trash, junk, unsure, archive, own, inbox = counts
    of_all, _, _, _, of_junk, of_unsure, of_archive, of_own, of_inbox = marks
    total, kept = sum(counts), archive + own + inbox
    of_kept = of_all if total == in_all else of_archive | of_own | of_inbox
    signs = (of_kept | of_unsure) & _WANTED | (IN_OWN_FOLDER if own else 0)
    is_filed = bool((of_junk | of_unsure | of_archive | of_own) & FILED)
    outside = total - junk - trash - in_all
    return Whereabouts(
        total, junk, trash, inbox, unsure, kept, outside, of_kept, of_junk, signs, is_filed
    )


# Meeting a message.


def arrive(where: Whereabouts, is_new: bool, now: int | None = None) -> MessageState:
    """Return a message's first state. Given `now`, one that is in Junk begins a grace period."""
    state = accept(MessageState(stage=Stage.NEW if is_new else Stage.SETTLED), where)
    if where.is_filed:
        return state._replace(decision=Decision.FILED)
    if now and state.side is Side.JUNK:
        return _enter(state, Stage.NEW if is_new else Stage.GRACE, now)
    return state._replace(signs=0) if is_new else state


def accept(state: MessageState, where: Whereabouts, in_junk: bool | None = None) -> MessageState:
    """Take the present copies as the ones that later moves are measured from."""
    if in_junk is None:
        in_junk = bool(where.junk)
    side = Side.JUNK if in_junk else Side.UNSURE if where.unsure else Side.KEPT
    own, across = _count_sides(where, side)
    state = state._replace(side=side, copies=own, copies_across=across, copies_kept=where.kept)
    state = ignore_signs(state, where)
    return _enter(state, Stage.NEW if state.stage is Stage.NEW else Stage.SETTLED)


def first_label(where: Whereabouts) -> Label | None:
    """The label of mail that was there before the first run."""
    if where.is_filed:  # or a new store would take the last one's verdicts for the owner's
        return None
    if where.junk:
        return None if where.kept or where.junk_marks & (ANSWERED | NOT_JUNK) else "spam"
    if where.unsure:
        return None
    if where.marks & JUNK:
        return "spam"
    return "ham" if where.marks & (READ | _WANTED) else None


def ignore_signs(state: MessageState, where: Whereabouts) -> MessageState:
    """Take a message's present signs as no news."""
    return state._replace(signs=where.signs)


def conclude(state: MessageState, label: Label) -> MessageState:
    """Note that a label has been inferred."""
    if state.decision is Decision.MOVED:
        return state
    return state._replace(decision=Decision(label))


def postpone(state: MessageState, now: int) -> MessageState:
    """Give a message that could not be read another chance, after the grace period."""
    return _enter(state, Stage.GRACE, now)


def note_sent(state: MessageState) -> MessageState:
    """Note that a message has been dealt with as sent mail."""
    return state._replace(is_sent=True)


# The watcher's own moves.


def may_file(state: MessageState, where: Whereabouts) -> bool:
    """Whether this is mail in the Inbox that the owner has not dealt with."""
    was_sorted = state.side is not Side.KEPT or state.decision is Decision.MOVED
    is_elsewhere = where.junk or where.unsure
    # $NotJunk alone is not enough: a client's own filter gives it to unread mail.
    was_seen = where.marks & (READ | FLAGGED | ANSWERED) and not where.marks & JUNK
    return bool(where.inbox) and not (was_sorted or is_elsewhere or was_seen)


def begin_filing(
    state: MessageState, where: Whereabouts, side: Side, name: str, count: int
) -> MessageState:
    """Expect the copies as they will be once `count` have left the Inbox, the last being `name`."""
    state = _enter(state, Stage.FILING)._replace(side=side, filing=name, signs=where.signs)
    if side is Side.JUNK:
        return state._replace(copies=count, copies_across=where.kept - count)
    return state._replace(copies=where.outside, copies_kept=where.kept - count)


def end_filing(state: MessageState) -> MessageState:
    """Note that the copy has arrived."""
    decision = Decision.FILED if state.side is Side.JUNK else state.decision
    return _enter(state, Stage.NEW)._replace(decision=decision)


def put_back(in_junk: int) -> MessageState:
    """Expect a message's copies to leave Junk, as neither a rescue nor new mail."""
    return MessageState(decision=Decision.FILED, copies_across=in_junk, signs=sum(SIGNS))


def has_arrived(state: MessageState, where: Whereabouts, in_inbox: list[str]) -> bool:
    """Whether an interrupted filing got as far as making its copy."""
    if state.side is Side.JUNK:
        return where.junk >= state.copies
    return bool(where.unsure) and (where.outside > state.copies or state.filing not in in_inbox)


def abandon_filing(state: MessageState, where: Whereabouts, in_inbox: list[str]) -> MessageState:
    """Settle an interrupted filing whose copy is not where it was sent."""
    expected = state.copies_across if state.side is Side.JUNK else state.copies_kept
    if state.filing in in_inbox and where.kept <= expected + 1:  # it never left
        return _enter(accept(state, where), Stage.NEW)
    numbering = (state.filing or "").rpartition("/")[0]
    if any(name.rpartition("/")[0] != numbering for name in in_inbox):
        return accept(state, where)  # there is no telling whether it stayed or was rescued
    return _enter(state, Stage.NEW)  # the owner has moved it on, as the review will find


# The owner's moves, and the passing of time.


def review(
    state: MessageState, where: Whereabouts, now: int, grace: float
) -> tuple[MessageState, Labelling | None]:
    """Return the state brought up to date, and the lesson to learn before it is saved."""
    if not where.total:
        return (state if state.stage is Stage.GONE else _enter(state, Stage.GONE, now)), None
    is_new = state.stage is Stage.NEW
    if is_new and state.since:
        state = _enter(state, Stage.GRACE, state.since)
    elif is_new or state.stage is Stage.GONE:
        state = _enter(state, Stage.SETTLED)

    in_junk = state.side is Side.JUNK
    if where.unsure and not in_junk:
        state = _set_apart(state, where, is_new)
    elif state.side is Side.UNSURE and where.kept > state.copies_kept and not where.junk:
        return _move(state, where, "ham")

    own, across = _count_sides(where, state.side)
    # A rule that archives all mail leaves a copy, which is found only after the filing.
    archived_on_delivery = is_new and in_junk and own and not where.inbox
    arrived = across > state.copies_across and not archived_on_delivery
    left = not own or own < state.copies
    is_half_moved = state.stage is Stage.HALF_MOVED
    # With a second copy already in the Inbox, binning the one in Junk would look like a rescue.
    binned = in_junk and is_half_moved and where.trash
    if arrived and left and not binned:
        return _move(state, where, "ham" if in_junk else "spam")
    if arrived and not left and not is_half_moved:
        return _enter(state, Stage.HALF_MOVED, now), None
    if arrived and not left and now < due_at(state, grace):
        return state, None
    if where.junk and not own:  # it had long been on both sides
        return accept(state, where), None
    if is_half_moved:
        state = _enter(state, Stage.SETTLED)
    if own > state.copies or across != state.copies_across:
        state = state._replace(copies=max(own, state.copies), copies_across=across)
    # Signs outlast a stay in Trash, or coming back from there would teach again.
    if where.signs != state.signs and (where.kept or where.unsure or where.signs):
        lesson = _new_sign(state, where, is_new)
        state = ignore_signs(state, where)
        if lesson:
            return conclude(_enter(state, Stage.SETTLED), "ham"), lesson
    return _infer(state, where, now, grace)


def due_at(state: MessageState, grace: float) -> float:
    """When the passing of time alone will end this state's stage, which may be never."""
    if state.since is None:
        return float("inf")
    lasts = {Stage.GONE: MEMORY_SECONDS, Stage.HALF_MOVED: PAIRING_SECONDS}
    return state.since + lasts.get(state.stage, grace)


def _set_apart(state: MessageState, where: Whereabouts, is_new: bool) -> MessageState:
    """Measure a rescue from the fewest kept copies, but for one that was archived on delivery."""
    fewest = min(state.copies_kept, where.kept) if state.side is Side.UNSURE else where.kept
    kept = where.kept - where.inbox if is_new else fewest
    return state._replace(side=Side.UNSURE, copies_kept=kept)


def _move(state: MessageState, where: Whereabouts, label: Label) -> tuple[MessageState, Labelling]:
    moved = accept(state, where, label == "spam")._replace(decision=Decision.MOVED)
    return moved, Labelling(label, "move", is_inferred=False)


def _new_sign(state: MessageState, where: Whereabouts, is_new: bool) -> Labelling | None:
    """Return what a sign teaches that has appeared since the last review."""
    if not _is_left_alone(state, where) or where.marks & JUNK:
        return None
    signs = where.signs & ~state.signs
    # Rules sort mail too. But they do not read it, and they may leave a copy in the Inbox.
    if not where.marks & READ or (is_new and where.inbox):
        signs &= ~IN_OWN_FOLDER
    for sign, reason in SIGNS.items():
        if signs & sign:
            # What was done before the watcher met a message may have been done on delivery.
            return Labelling("ham", reason, is_inferred=is_new and sign != ANSWERED)
    return None


def _is_left_alone(state: MessageState, where: Whereabouts) -> bool:
    """Whether a message is outside Junk, and not because the owner took it out."""
    return not (state.decision is Decision.MOVED or state.side is Side.JUNK or where.junk)


def _infer(
    state: MessageState, where: Whereabouts, now: int, grace: float
) -> tuple[MessageState, Labelling | None]:
    """Conclude what can be concluded of a message that has not moved."""
    settled = state if state.stage is Stage.SETTLED else _enter(state, Stage.SETTLED)
    # Only delivery to Junk begins a grace period there, so the watcher's own filing has none.
    if state.side is Side.JUNK and state.stage is Stage.GRACE and where.junk and not where.kept:
        if where.junk_marks & (ANSWERED | NOT_JUNK):
            return settled, None
        lesson = Labelling("spam", "left in Junk")
    elif not _is_left_alone(state, where) or where.unsure or where.is_filed:
        return settled, None
    elif where.marks & JUNK:
        if state.decision is Decision.SPAM:
            return settled, None
        return conclude(settled, "spam"), Labelling("spam", "$Junk keyword")
    elif where.marks & READ and state.decision is not Decision.HAM:
        lesson = Labelling("ham", "grace period")
    else:
        return settled, None
    waiting = _enter(state, Stage.GRACE, state.since or now)
    if now < due_at(waiting, grace):
        return waiting, None
    return conclude(settled, lesson.label), lesson


def _enter(state: MessageState, stage: Stage, since: int | None = None) -> MessageState:
    return state._replace(stage=stage, since=since, filing=None)


def _count_sides(where: Whereabouts, side: Side) -> tuple[int, int]:
    """Count the copies on the message's own side, and those where a move would teach."""
    return (where.junk, where.kept) if side is Side.JUNK else (where.outside, where.junk)
