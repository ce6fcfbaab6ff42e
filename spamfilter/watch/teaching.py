"""Learn from what the owner has done, and from what the owner has let be.

A lesson is stored before its state, and teaching it again changes nothing, so a crash is harmless.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable

from spamfilter.errors import UnreadableError
from spamfilter.filter import SpamFilter
from spamfilter.mail.identity import identity
from spamfilter.mail.mime import Splitter, parse
from spamfilter.mail.reading import read_message
from spamfilter.tokens.signs import is_coherent
from spamfilter.watch import policy
from spamfilter.watch.folders import FolderRole
from spamfilter.watch.policy import Labelling, MessageState, Side, Stage
from spamfilter.watch.tracker import Tracker

MAX_RESCUES = 20  # more than this, all into one new folder, is a folder that was renamed
# The same act on this many messages at once is no judgement of each. The lower number holds where
# they outnumber the rest of the Inbox, as after "select all".
BULK, BULK_OF_MOST = 21, 6
_BULK_SECONDS = 60  # a client can take a while over it
_TEACHING_SECONDS = 0.3  # lessons beyond this wait a turn, so that new mail need not
_LESSONS_PER_FETCH = 10
_SENT_PER_FETCH = 500
# Exchange's own headers, and that of Apple's notes.
_ITEM_HEADERS = ("content-class", "x-ms-", "x-uniform-type-identifier")
_ITEM_TYPES = ("text/calendar", "text/vcard", "text/x-vcard")

_Lessons = dict[bytes, tuple[MessageState, Labelling]]


class Teacher:
    """Reviews the messages that the tracker has touched, and those whose time has come."""

    def __init__(self, tracker: Tracker, spam_filter: SpamFilter) -> None:
        self._tracker, self._memory, self._log = tracker, tracker.memory, tracker.log
        self._filter, self._grace = spam_filter, tracker.target.grace
        self.keep = tracker.target.keep or spam_filter.settings.retrain.keep
        self._timers: dict[bytes, float] = {}
        self.last_half_move = 0  # when a move was last seen to begin
        self._recent_acts: dict[bytes, tuple[int, str, str]] = {}  # when, what and in which folder

    def next_due(self) -> float:
        """When the passing of time alone will next matter."""
        return min(self._timers.values(), default=math.inf)

    def wake(self, now: int) -> None:
        """Have the messages whose time has come reviewed."""
        self._tracker.touched.update(key for key, due in self._timers.items() if due <= now)

    def review(self, messages: Iterable[bytes], now: int) -> bool:
        """Learn from what has changed. Return true if time ran out first."""
        tracker, states = self._tracker, self._memory.states
        lessons: _Lessons = {}
        for message in messages:
            self._review_one(message, states[message], now, lessons)
        for message in self._renamed(lessons):
            del lessons[message]
            self._settle(message, policy.accept(states[message], tracker.where(message)), now)
        in_bulk = self._in_bulk(lessons, now)
        for message in in_bulk:
            if lessons[message][1].reason in policy.SIGNS.values():
                del lessons[message]
                unsigned = policy.ignore_signs(states[message], tracker.where(message))
                self._review_one(message, unsigned, now, lessons)

        waiting = sorted(lessons, key=lambda message: lessons[message][1].reason != "move")
        deadline = time.monotonic() + _TEACHING_SECONDS
        for start in range(0, len(waiting), _LESSONS_PER_FETCH):
            if time.monotonic() > deadline:
                return True
            for message, raw in tracker.read(waiting[start : start + _LESSONS_PER_FETCH]):
                state, lesson = lessons[message]
                try:
                    self._teach(message, raw, lesson, message in in_bulk)
                except UnreadableError as error:
                    self._log.error(f"learned nothing from {tracker.address(message)}: {error}")
                self._settle(message, state, now)
            self._memory.save()
        return False

    def learn_sent(self, messages: Iterable[bytes]) -> int:
        """Learn whom the owner wrote to, from the newest of these that were sent. Count them."""
        tracker, memory, states = self._tracker, self._memory, self._memory.states
        in_sent = tracker.messages_in(FolderRole.SENT).intersection(messages)
        # Gmail shows spam that is forged in the owner's name as sent.
        sent = memory.newest_first(
            key for key in in_sent if not states[key].is_sent and not tracker.where(key).junk
        )
        newest, used = sent[: self.keep], 0
        for start in range(0, len(newest), _SENT_PER_FETCH):
            heads = dict(tracker.read(newest[start : start + _SENT_PER_FETCH], "headers"))
            used += len(heads) if self._log.dry_run else self._filter.train_sent(heads.values())
            for message in heads:
                memory.note(message, policy.note_sent(states[message]))
            self._memory.save()
        for message in sent[self.keep :]:
            memory.note(message, policy.note_sent(states[message]))
        return used

    def _review_one(self, message: bytes, state: MessageState, now: int, lessons: _Lessons) -> None:
        state, lesson = policy.review(state, self._tracker.where(message), now, self._grace)
        # Only a whole message can be learned, and only the owner's act is worth a large one.
        was_let_be = lesson and lesson.is_inferred and lesson.reason != "$Junk keyword"
        if lesson and not (was_let_be and self._tracker.is_large(message)):
            lessons[message] = state, lesson
        else:
            self._settle(message, state, now)

    def _in_bulk(self, lessons: _Lessons, now: int) -> set[bytes]:
        """Return the messages that were read, marked or filed along with too many others."""
        acts = {key: act for key, act in self._recent_acts.items() if now < act[0] + _BULK_SECONDS}
        for message, (_, lesson) in lessons.items():
            if lesson.label == "ham" and lesson.reason != "move":
                folder, _ = self._tracker.best_copy(message) or ("", "")
                acts[message] = now, lesson.reason, folder
        self._recent_acts = acts
        groups = defaultdict(set)
        for message, (_, reason, folder) in acts.items():
            groups[reason, folder].add(message)
        in_bulk: set[bytes] = set()
        for group in groups.values():
            if len(group) >= BULK_OF_MOST:
                rest = self._memory.messages(self._tracker.layout.inbox) - group
                if len(group) >= BULK or len(group) > len(rest):
                    in_bulk |= group
        return {key for key in in_bulk & lessons.keys() if lessons[key][1].reason != "move"}

    def _renamed(self, lessons: _Lessons) -> list[bytes]:
        """Return the seeming rescues that came of renaming Junk, or the folder of unsure mail."""
        tracker, layout = self._tracker, self._tracker.layout
        rescues = defaultdict(list)
        for message, (_, lesson) in lessons.items():
            if lesson[:2] == ("ham", "move") and (copy := tracker.best_copy(message)):
                was_junk = self._memory.states[message].side is Side.JUNK
                source = layout.junk if was_junk else layout.unsure
                rescues[source or "", copy[0]].append(message)
        return [
            message
            for (source, target), messages in rescues.items()
            if target in tracker.new_folders - {layout.inbox}
            and len(messages) > max(MAX_RESCUES, len(tracker.listings.get(source, ())))
            for message in messages
        ]

    def _settle(self, message: bytes, state: MessageState, now: int) -> None:
        """Save the state that a review gave, and set the time of the next one."""
        self._tracker.touched.discard(message)
        self._timers.pop(message, None)
        due = policy.due_at(state, self._grace)
        if state.stage is Stage.GONE and due <= now:
            self._memory.forget(message)
            return
        self._memory.note(message, state)
        if state.since:
            self._timers[message] = due
            if state.stage is Stage.HALF_MOVED:
                self.last_half_move = max(self.last_half_move, state.since)

    def _teach(self, message: bytes, raw: bytes, lesson: Labelling, in_bulk: bool) -> None:
        label, reason, is_inferred = lesson
        address = self._tracker.address(message)
        if doubt := self._doubt(raw, lesson, in_bulk):
            self._log.about(f"did not learn {label} ({reason}), as {doubt}", address, raw)
        elif self._log.dry_run:
            self._log.about(f"would learn {label} ({reason})", address, raw)
        else:
            teacher, is_move = f"watch: {reason}", reason == "move"
            if self._filter.train(
                raw, label, teacher=teacher, inferred=is_inferred, correction=is_move
            ):
                self._log.about(f"learned {label} ({reason})", address, raw)
            if is_move:
                self._memory.stored.announce_move(identity(raw), None)

    def _doubt(self, raw: bytes, lesson: Labelling, in_bulk: bool) -> str | None:
        """Say why a message is not to be learned after all."""
        stored = self._memory.stored
        if lesson.reason == "move":
            is_announced = stored.announced_move(identity(raw)) == lesson.label
            return "`review` has seen to that" if is_announced else None
        if lesson.label == "spam":
            is_known = lesson.reason == "left in Junk" and self._is_from_known_sender(raw)
            return "its sender is known" if is_known else None
        if not is_mail(raw):
            return "it is not mail"
        if lesson.reason != "grace period":
            is_spam = stored.is_taught(identity(raw), "spam", outright=True)
            return "it was taught as spam" if is_spam else None
        return "it looks like spam" if self._looks_like_spam(raw, in_bulk) else None

    def _is_from_known_sender(self, raw: bytes) -> bool:
        judged = self._filter.judgement(raw)
        is_ruled_good = bool(judged.rule) and judged.verdict != "spam"
        return is_ruled_good or "familiar-sender" in dict(judged.fields)

    def _looks_like_spam(self, raw: bytes, in_bulk: bool) -> bool:
        """Reading and keeping a message says little, so the filter may object."""
        judged = self._filter.judgement(raw)
        if self._filter.missing or judged.verdict == "ham":
            return False
        if judged.verdict == "unsure" and judged.probability <= 0.5:
            return False
        # Some spam is verified and coherent too, and "mark all as read" would take it along.
        if judged.rule or (in_bulk and judged.verdict == "spam"):
            return True
        return not (judged.standing == "verified" and is_coherent(read_message(raw)))


def is_mail(raw: bytes) -> bool:
    """Tell mail from the appointments, contacts, notes and logs that also lie in IMAP folders.

    Those were never delivered. That alone would also rule out mail that was imported.
    """
    root = parse(raw)
    headers = root.headers
    if "received" in headers:
        return True
    sender = headers.first("from")
    # Exchange stands in for most items with a notice from "Microsoft Exchange Server".
    has_no_correspondent = sender and ("@" not in sender or sender == headers.first("to"))
    is_made_by_a_program = any(name.startswith(_ITEM_HEADERS) for name in headers)
    if has_no_correspondent or is_made_by_a_program:
        return False
    parts = Splitter().parts(root) if root.type == "multipart/alternative" else [root]
    return not any(part.type in _ITEM_TYPES for part in parts)
