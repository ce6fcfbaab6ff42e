"""Learn from what the owner has done, and from what the owner has let be.

A lesson is stored before its state, and teaching it again changes nothing, so a crash is harmless.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable

from spamfilter.errors import UnreadableError
from spamfilter.filter import SpamFilter
from spamfilter.watch import policy
from spamfilter.watch.folders import FolderRole
from spamfilter.watch.log import MailboxLog
from spamfilter.watch.policy import Labelling, MessageState, Side, Stage
from spamfilter.watch.tracker import Tracker

MAX_RESCUES = 20  # more than this, all into one new folder, is a folder that was renamed
_TEACHING_SECONDS = 0.3  # lessons beyond this wait a turn, so that new mail need not
_LESSONS_PER_FETCH = 10
_SENT_PER_FETCH = 500


class Teacher:
    """Reviews the messages that the tracker has touched, and those whose time has come."""

    def __init__(
        self, tracker: Tracker, spam_filter: SpamFilter, log: MailboxLog, grace: float
    ) -> None:
        self._tracker, self._filter, self._log, self._grace = tracker, spam_filter, log, grace
        self._memory = tracker.memory
        self._timers: dict[bytes, float] = {}
        self._half_moves: dict[bytes, int] = {}

    def next_due(self) -> float:
        """When the passing of time alone will next matter."""
        return min(self._timers.values(), default=math.inf)

    def last_half_move(self) -> int:
        """When a move was last seen to begin that has not ended, or 0."""
        return max(self._half_moves.values(), default=0)

    def wake(self, now: int) -> None:
        """Have the messages whose time has come reviewed."""
        self._tracker.touched.update(key for key, due in self._timers.items() if due <= now)

    def review(self, messages: Iterable[bytes], now: int) -> bool:
        """Learn from what has changed. Return true if time ran out first."""
        tracker = self._tracker
        lessons: dict[bytes, tuple[MessageState, Labelling]] = {}
        for message in messages:
            where = tracker.where(message)
            state, lesson = policy.review(self._memory.states[message], where, now, self._grace)
            # Only a whole message can be learned, and only the owner's act is worth a large one.
            was_let_be = lesson and lesson.reason in ("grace period", "left in Junk")
            if lesson and not (was_let_be and tracker.is_large(message)):
                lessons[message] = state, lesson
            else:
                self._settle(message, state, now)
        for message in self._renamed(lessons):
            del lessons[message]
            self._settle(
                message, policy.accept(self._memory.states[message], tracker.where(message)), now
            )

        waiting = sorted(lessons, key=lambda message: lessons[message][1].reason != "move")
        deadline = time.monotonic() + _TEACHING_SECONDS
        for start in range(0, len(waiting), _LESSONS_PER_FETCH):
            if time.monotonic() > deadline:
                return True
            for message, raw in tracker.read(waiting[start : start + _LESSONS_PER_FETCH]):
                state, lesson = lessons[message]
                try:
                    self._teach(message, raw, lesson)
                except UnreadableError as error:
                    self._log.error(f"learned nothing from {tracker.address(message)}: {error}")
                self._settle(message, state, now)
            self._memory.save()
        return False

    def learn_sent(self, messages: Iterable[bytes], keep: int) -> int:
        """Learn whom the owner wrote to, from the newest of these that were sent. Count them."""
        tracker, memory, states = self._tracker, self._memory, self._memory.states
        folders = [
            folder for folder, role in tracker.layout.roles.items() if role is FolderRole.SENT
        ]
        in_sent = set().union(*map(memory.messages, folders)).intersection(messages)
        # Gmail shows spam that is forged in the owner's name as sent.
        sent = memory.newest_first(
            key for key in in_sent if not states[key].is_sent and not tracker.where(key).junk
        )
        newest, used = sent[:keep], 0
        for start in range(0, len(newest), _SENT_PER_FETCH):
            heads = dict(tracker.read(newest[start : start + _SENT_PER_FETCH], "headers"))
            used += len(heads) if self._log.dry_run else self._filter.train_sent(heads.values())
            for message in heads:
                memory.note(message, policy.note_sent(states[message]))
            self._memory.save()
        for message in sent[keep:]:
            memory.note(message, policy.note_sent(states[message]))
        return used

    def _renamed(self, lessons: dict[bytes, tuple[MessageState, Labelling]]) -> list[bytes]:
        """Return the seeming rescues that came of renaming Junk, or the folder of unsure mail."""
        tracker, layout = self._tracker, self._tracker.layout
        rescues = defaultdict(list)
        for message, (_, lesson) in lessons.items():
            if lesson == ("ham", "move") and (copy := tracker.best_copy(message)):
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
        self._half_moves.pop(message, None)
        due = policy.due_at(state, self._grace)
        if state.stage is Stage.GONE and due <= now:
            self._memory.forget(message)
            return
        self._memory.note(message, state)
        if state.since:
            self._timers[message] = due
            if state.stage is Stage.HALF_MOVED:
                self._half_moves[message] = state.since

    def _teach(self, message: bytes, raw: bytes, lesson: Labelling) -> None:
        label, reason = lesson
        moved, address = reason == "move", self._tracker.address(message)
        if doubt := self._doubt(message, raw, lesson):
            self._log.about(f"did not learn {label} ({reason}), as {doubt}", address, raw)
        elif self._log.dry_run:
            self._log.about(f"would learn {label} ({reason})", address, raw)
        elif self._filter.train(
            raw, label, teacher=f"watch: {reason}", inferred=not moved, correction=moved
        ):
            self._log.about(f"learned {label} ({reason})", address, raw)

    def _doubt(self, message: bytes, raw: bytes, lesson: Labelling) -> str | None:
        """Say why it means nothing that the owner has left a message where it is."""
        if lesson.reason == "left in Junk":
            judged = self._filter.judgement(raw)
            return "its sender is known" if judged.rule and judged.verdict == "ham" else None
        if lesson.reason != "grace period" or self._filter.missing:
            return None
        result = self._filter.classify(raw)
        leans = result.verdict == "unsure" and result.log_odds > 0
        return "it looks like spam" if result.verdict == "spam" or leans else None
