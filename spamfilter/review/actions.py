"""What the page's buttons do. Each step notes how to undo it as soon as it has been done."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from spamfilter.errors import SpamFilterError
from spamfilter.filter import SpamFilter
from spamfilter.results import Listed, PastLesson, PastVerdict, Selection, VerdictQuery
from spamfilter.review.mailboxes import Mailboxes, Reached
from spamfilter.watch.access import MessageGoneError

TEACHER = "review"
SEEN = "seen"  # in place of a label: looked at, and left as it is

Step = Callable[[Mailboxes], object]


@dataclass
class Action:
    """What one click came to."""

    summary: str = ""
    failures: Counter[str] = field(default_factory=Counter)  # how many messages had each
    undoing: list[Step] = field(default_factory=list)
    unreached: list[int] = field(default_factory=list)  # the ids of verdicts
    moved: int = 0
    learned: int = 0


def correct(spam_filter: SpamFilter, verdicts: Sequence[PastVerdict], label: str) -> Action:
    """Move the messages of these verdicts to where a label belongs, and teach them."""
    action = Action()
    with Mailboxes(spam_filter) as mailboxes:
        for past in verdicts:
            try:
                reached = mailboxes.find(past)
            except SpamFilterError as error:
                action.failures[f"Not changed: {error}"] += 1
                action.unreached.append(past.id)
                continue
            if _move_and_teach(action, reached, label, past.verdict != label):
                _mark(action, spam_filter, [past], label)
    action.summary = _summary(label, action.learned, action.moved)
    return action


def refile(spam_filter: SpamFilter, mail: Iterable[Reached], label: str) -> Action:
    """Do the same for messages that were found in a mailbox, and are on the wrong side."""
    action = Action()
    settled: dict[tuple[str, str], set[str]] = {}  # Message-IDs, by user and sender
    for reached in mail:
        if _move_and_teach(action, reached, label, is_correction=True):
            reading = reached.message.reading
            user, sender = reached.spam_filter.user or "", "".join(reading.senders[:1])
            settled.setdefault((user, sender), set()).add(reading.message_id)
    for (user, sender), ids in settled.items():
        theirs = spam_filter.verdicts.find(VerdictQuery(sender, user=user), 1000)
        _mark(action, spam_filter, [v for v in theirs if v.message_id in ids - {""}], label)
    action.summary = _summary(label, action.learned, action.moved)
    return action


def dismiss(spam_filter: SpamFilter, verdicts: Sequence[PastVerdict]) -> Action:
    """Take messages off the list of those that need a look."""
    action = Action(f"Dismissed {messages(len(verdicts))}. Nothing was moved or learned.")
    _mark(action, spam_filter, [past for past in verdicts if not past.reviewed], SEEN)
    return action


def list_sender(spam_filter: SpamFilter, entry: str, how: str) -> tuple[Action, str]:
    """Allow, block or remove a sender. Also return the entry as it is stored, if it is new."""
    before = _own_entries(spam_filter)
    _list(spam_filter, entry, how)
    after = _own_entries(spam_filter)
    added, removed = after - before, before - after
    stored = next((each.entry for each in added | removed), entry.strip().lower())
    was = next((each.action for each in removed), "remove")
    state = "no longer listed" if how == "remove" else f"{how}ed"
    whom = f" for {spam_filter.user}" if spam_filter.user else ""
    action = Action(f"{stored} is {state}{whom}.")
    if added or removed:
        action.undoing.append(lambda _: _list(spam_filter, stored, was))
    return action, stored


def change_lesson(spam_filter: SpamFilter, id: int, label: str) -> Action:
    """Give a lesson the other label or, for "nothing", take it back."""
    gone = Action("That lesson has already been changed or taken back.")
    if label == "nothing":
        undone = spam_filter.history.undo(Selection(ids=(id, id)), erase=False)
        return Action("The lesson was taken back.") if undone else gone
    last = _newest_lesson(spam_filter)
    if not spam_filter.history.relabel(id, label, teacher=TEACHER):
        return gone
    action = Action(_summary(label, learned=1, moved=0))
    if (new := _newest_lesson(spam_filter, teacher=TEACHER)) and last and new.id > last.id:
        action.undoing.append(lambda _: _unlearn(spam_filter, new.id))
    return action


def undo(spam_filter: SpamFilter, action: Action) -> Action:
    """Take back as much of an action as can be. A step that fails can be tried again."""
    if not action.undoing:
        return Action("There is nothing left to undo.")
    outcome, failed = Action(), []
    with Mailboxes(spam_filter) as mailboxes:
        for step in reversed(action.undoing):
            try:
                step(mailboxes)
            except SpamFilterError as error:
                outcome.failures[f"Not undone: {error}"] += 1
                if not isinstance(error, MessageGoneError):
                    failed.append(step)
    action.undoing = failed[::-1]
    outcome.summary = "Undone in part." if outcome.failures else "Undone."
    return outcome


def messages(count: int) -> str:
    """Return a count with its noun."""
    return "1 message" if count == 1 else f"{count:,} messages"


def _move_and_teach(action: Action, reached: Reached, label: str, is_correction: bool) -> bool:
    """Try both, as either is of use without the other. Return whether both went well."""
    failures = action.failures.total()
    try:
        _move(action, reached, label)
    except SpamFilterError as error:
        action.failures[f"Not moved: {error}"] += 1
    try:
        _teach(action, reached, label, is_correction)
    except SpamFilterError as error:
        action.failures[f"Not learned: {error}"] += 1
    return action.failures.total() == failures


def _move(action: Action, reached: Reached, label: str) -> None:
    message, box, learner = reached
    moved = box.to_junk(message) if label == "spam" else box.to_inbox(message)
    if moved.folder != message.folder:
        action.moved += 1
        # Undoing finds the message again, so its bytes need not be kept.
        moved, folder = moved._replace(raw=b""), message.folder
        user, target = learner.user or "", box.target
        action.undoing.append(lambda mailboxes: mailboxes.open(user, target).move(moved, folder))


def _teach(action: Action, reached: Reached, label: str, is_correction: bool) -> None:
    learner, raw, identity = reached.spam_filter, reached.message.raw, reached.message.identity
    before = _newest_lesson(learner, identity=identity)
    learner.train(raw, label, teacher=TEACHER, correction=is_correction)
    action.learned += 1
    after = _newest_lesson(learner, identity=identity)
    if after and not (before and before.id == after.id):
        action.undoing.append(lambda _: _unlearn(learner, after.id))
    elif before and before.inferred:  # training has only confirmed the watcher's lesson
        action.undoing.append(lambda _: _infer_again(learner, raw, before))


def _unlearn(learner: SpamFilter, id: int) -> bool:
    return bool(learner.history.undo(Selection(ids=(id, id), teacher=TEACHER), erase=False))


def _infer_again(learner: SpamFilter, raw: bytes, lesson: PastLesson) -> None:
    if _unlearn(learner, lesson.id):
        learner.train(
            raw, lesson.label, teacher=lesson.teacher, inferred=True, correction=lesson.correction
        )


def _newest_lesson(
    learner: SpamFilter, identity: bytes | None = None, teacher: str | None = None
) -> PastLesson | None:
    own = Selection(learner.user or "", teacher=teacher, identity=identity)
    lessons = list(learner.history.find(own, 1))
    return lessons[0] if lessons else None


def _mark(
    action: Action, spam_filter: SpamFilter, verdicts: Sequence[PastVerdict], label: str
) -> None:
    def mark_as_before(_: Mailboxes) -> None:
        for earlier in {past.reviewed for past in verdicts}:
            ids = [past.id for past in verdicts if past.reviewed == earlier]
            spam_filter.verdicts.mark_reviewed(ids, earlier)

    if verdicts:
        spam_filter.verdicts.mark_reviewed([past.id for past in verdicts], label)
        action.undoing.append(mark_as_before)


def _summary(label: str, learned: int, moved: int) -> str:
    name, folder = ("spam", "Junk") if label == "spam" else ("good mail", "the Inbox")
    if not learned:
        return f"Moved {messages(moved)} to {folder}." if moved else ""
    which = moved if moved < learned else "it" if moved == 1 else "them"
    also = f", and moved {which} to {folder}" if moved else ""
    return f"Learned {messages(learned)} as {name}{also}."


def _own_entries(spam_filter: SpamFilter) -> set[Listed]:
    return {each for each in spam_filter.senders() if each.user == (spam_filter.user or "")}


def _list(spam_filter: SpamFilter, entry: str, how: str) -> None:
    ways = {"allow": spam_filter.allow, "block": spam_filter.block}
    ways.get(how, spam_filter.remove_senders)([entry])
