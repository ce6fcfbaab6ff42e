"""Which message is where. A copy is identified only once, and downloaded only if need be."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from threading import Event
from typing import TypeVar

from spamfilter.watch import policy
from spamfilter.watch.folders import FolderRole, Layout
from spamfilter.watch.log import MailboxLog
from spamfilter.watch.mailbox import (
    BusyError,
    Copy,
    Extent,
    Listing,
    Mailbox,
    RefusedError,
    Summary,
    WithheldError,
    fingerprint,
    is_tag,
)
from spamfilter.watch.memory import Details, MailboxMemory, MailboxState
from spamfilter.watch.policy import Stage, Whereabouts
from spamfilter.watch.target import Target

Item = TypeVar("Item")

_COPIES_AT_ONCE = 500
_UNSAVED_CHANGES = 5000
_CACHE_BYTES = 32 << 20  # of mail just read, to save fetching it again
_SLACK_SECONDS = 86400  # new mail that was fetched from another account can bear an earlier date
_ESSENTIAL = (FolderRole.INBOX, FolderRole.JUNK)


class Tracker:
    """Keeps the memory of a mailbox in step with the mailbox.

    `touched` gathers the messages whose copies have changed, and `unjudged` the new ones, in order
    of arrival; their users empty them. `new_folders` held no known mail at the last `adopt`.
    """

    def __init__(
        self, target: Target, mailbox: Mailbox, memory: MailboxMemory, log: MailboxLog, stop: Event
    ) -> None:
        self.target, self.mailbox, self.memory = target, mailbox, memory
        self.log, self.stop = log, stop
        self.layout = Layout({}, {}, "", "", None, "")
        self.touched = set(memory.states)
        self.unjudged = dict.fromkeys(memory.having(Stage.NEW))
        self.new_folders: set[str] = set()
        self.listings: dict[str, Listing] = {}
        self._arrivals: dict[bytes, bool] = {}  # whether each message without a state is new
        self._cache: dict[bytes, bytes] = {}
        self._room = _CACHE_BYTES
        self._old_mail = (
            memory.mailbox
        )  # where old mail ends; a migration sets this before it saves

    def adopt(self, layout: Layout) -> None:
        """Follow the folders of this layout, and no others."""
        for folder, known in self.memory.folders.items():
            if layout.roles.get(folder) != self.layout.roles.get(folder):
                self.touched.update(known.values())
            if folder not in layout.roles:
                self._drop(folder, list(known))
                self.listings.pop(folder, None)
        self.layout = layout
        self.new_folders = {folder for folder in layout.roles if not self.memory.folders[folder]}

    def scan(self, folders: Iterable[str], hurry: bool = False, up_to: float | None = None) -> None:
        """List these folders, and give each message that is not yet known its first state.

        A copy with an unknown tag is downloaded if it has `up_to` bytes, as it may still prove
        to be a known message. So is any copy that has no tag.
        """
        self.drop_cache()
        up_to = self.mailbox.large_bytes if up_to is None else up_to
        for folder in folders:
            if self.stop.is_set():
                return
            self.list_folder(folder, hurry)
            for summaries in self.summaries(folder, self._unknown(folder)):
                self._identify(folder, summaries, up_to)
                if self.memory.unsaved() >= _UNSAVED_CHANGES:
                    self.record_arrivals()
                    self.memory.save()
                if self.stop.is_set():
                    return
        self.record_arrivals()

    def list_folder(self, folder: str, hurry: bool = False) -> None:
        """Notice the copies that have come, gone or been marked."""
        try:
            listing = self.mailbox.listing(folder, hurry)
        except RefusedError as error:
            if self.layout.roles[folder] in _ESSENTIAL or isinstance(error, BusyError):
                raise
            self.log.warn_hourly(str(error))
            return
        last = self.listings.get(folder, {})
        if listing is last:
            return
        known = self.memory.folders[folder]
        self._drop(folder, known.keys() - listing.keys())
        changed = [name for name, marks in listing.items() if last.get(name) != marks]
        self.touched.update(known[name] for name in changed if name in known)
        self.listings[folder] = listing

    def record_arrivals(self) -> None:
        """Give a state to each message that has been found since the last call."""
        # Where this filter judges mail on delivery, none is filed and Junk teaches nothing.
        learn_only = self.target.settings.learn_only
        now = None if learn_only else int(time.time())
        for message, is_new in self._arrivals.items():
            is_new = is_new and not learn_only
            self.memory.note(message, policy.arrive(self.where(message), is_new, now))
            if is_new:
                self.unjudged[message] = None
        self._arrivals = {}

    def accept(self, messages: Iterable[bytes]) -> None:
        """Take these messages as they lie, and learn nothing from how they got there."""
        for message in messages:
            state = self.memory.states[message]
            self.memory.note(message, policy.accept(state, self.where(message)))

    def end_old_mail(self) -> MailboxState:
        """Count all the mail that is known now as old. Return the mailbox's state that says so."""
        now, memory = int(time.time()), self.memory
        newest = max((each.arrived_at or 0 for each in memory.details.values()), default=0)
        numbered = [name for name in memory.folders[self.layout.inbox] if "/" in name]
        self._old_mail = memory.mailbox._replace(
            new_from=min(now, newest or now) - _SLACK_SECONDS,
            last_old_copy=max(numbered, key=_number, default=None),
        )
        return self._old_mail

    def where(self, message: bytes) -> Whereabouts:
        """Return a message's whereabouts at the last listing."""
        return policy.locate(
            (self.layout.roles[folder], self.listings.get(folder, {}).get(name, 0))
            for folder, name in self.memory.copies.get(message, ())
        )

    def messages_in(self, *roles: FolderRole) -> set[bytes]:
        """Return the messages in the folders that have these roles."""
        folders = (folder for folder, role in self.layout.roles.items() if role in roles)
        return set().union(*map(self.memory.messages, folders))

    def best_copy(self, message: bytes) -> Copy | None:
        """Return the copy to read or to name: the one in the Inbox, for choice."""
        listed = [copy for copy in self.memory.copies.get(message, ()) if copy[0] in self.listings]
        return max(listed, key=lambda copy: self.layout.roles[copy[0]], default=None)

    def address(self, message: bytes) -> str:
        """Name a message as other commands take it."""
        copy = self.best_copy(message)
        return self.mailbox.address(*copy) if copy else ""

    def is_large(self, message: bytes) -> bool:
        """Whether a message is too costly to read whole, unless the owner has acted on it."""
        return (self.memory.details[message].size or 0) > self.mailbox.large_bytes

    def affordable(self, messages: Iterable[bytes], room: float) -> list[bytes]:
        """Return as many of these, from the first, as can be judged by downloading `room` bytes."""
        large_bytes = self.mailbox.large_bytes
        if math.isinf(large_bytes):  # nothing is downloaded
            return list(messages)
        chosen = []
        for message in messages:
            room -= min(self.memory.details[message].size or 0, large_bytes)
            if room < 0:
                break
            chosen.append(message)
        return chosen

    def read(
        self, messages: Iterable[bytes], extent: Extent = "whole"
    ) -> Iterator[tuple[bytes, bytes]]:
        """Yield each of these messages that can still be read, with its bytes."""
        wanted = defaultdict(list)
        for message in messages:
            if message in self._cache:
                yield message, self._cache[message]
            elif copy := self.best_copy(message):
                wanted[copy[0]].append(copy[1])
        for folder, names in wanted.items():
            for name, raw in self._read(folder, names, extent):
                message = self.memory.folders[folder][name]
                if extent == "whole" and is_tag(message) and not self.memory.details[message].alias:
                    self.memory.link(message, fingerprint(raw))
                yield message, raw

    def summaries(self, folder: str, names: Iterable[str]) -> Iterator[dict[str, Summary]]:
        """Yield the summaries of these copies, oldest first and some at a time."""
        ordered = sorted(names, key=lambda name: (len(name) if "/" in name else 0, name))
        for start in range(0, len(ordered), _COPIES_AT_ONCE):
            some = ordered[start : start + _COPIES_AT_ONCE]
            yield dict(self._tolerating(folder, self.mailbox.summaries(folder, some)))

    def drop_cache(self) -> None:
        """Let go of the mail that was kept at hand."""
        self._cache, self._room = {}, _CACHE_BYTES

    def _unknown(self, folder: str) -> set[str]:
        """Return the copies that are listed but not yet identified. Each known one is listed."""
        listing, known = self.listings.get(folder, {}), self.memory.folders[folder]
        return listing.keys() - known.keys() if len(listing) > len(known) else set()

    def _identify(self, folder: str, summaries: dict[str, Summary], up_to: float) -> None:
        """Find the message in each of these copies."""
        find, wanted = self.memory.find, []
        for name, summary in summaries.items():
            message = find(summary.tag)
            if summary.tag and (message or summary.size > up_to):
                self._add(folder, name, message or summary.tag, summary)
            else:
                wanted.append(name)
        for name, raw in self._read(folder, wanted):
            tag, content = summaries[name].tag, fingerprint(raw)
            message = find(tag) or find(content) or tag or content
            self._add(folder, name, message, summaries[name])
            self.memory.link(message, content)
            if len(raw) <= self._room:
                self._cache[message] = raw
                self._room -= len(raw)
            if self.stop.is_set():
                return

    def _add(self, folder: str, name: str, message: bytes, summary: Summary) -> None:
        self.memory.add_copy(folder, name, message)
        self.touched.add(message)
        if message not in self.memory.details:
            self.memory.describe(message, Details(None, summary.arrived_at, summary.size))
            self._arrivals[message] = True
        if message in self._arrivals and self._is_old(folder, name, summary):
            self._arrivals[message] = False

    def _drop(self, folder: str, names: Iterable[str]) -> None:
        self.touched.update(self.memory.drop_copy(folder, name) for name in names)

    def _is_old(self, folder: str, name: str, summary: Summary) -> bool:
        """Some servers show only part of a folder, and old mail can be imported or restored."""
        new_from, last_old_copy = self._old_mail.new_from, self._old_mail.last_old_copy
        if new_from is None or (summary.arrived_at < new_from and not summary.is_delivery):
            return True
        if folder != self.layout.inbox or not last_old_copy:
            return False
        (validity, uid), (last_validity, last_uid) = _number(name), _number(last_old_copy)
        return validity == last_validity and uid <= last_uid

    def _read(
        self, folder: str, names: list[str], extent: Extent = "whole"
    ) -> Iterator[tuple[str, bytes]]:
        return self._tolerating(folder, self.mailbox.read(folder, names, extent) if names else ())

    def _tolerating(self, folder: str, reading: Iterable[Item]) -> Iterator[Item]:
        """Carry on without a folder's mail, unless the watcher's work depends on it."""
        try:
            yield from reading
        except RefusedError as error:
            role, is_first_run = self.layout.roles[folder], self.memory.mailbox.junk is None
            is_busy = isinstance(error, BusyError)
            if role in _ESSENTIAL and (is_busy or is_first_run):
                raise
            # Exchange withholds its calendars for ever, so a first run cannot wait for those.
            will_pass = is_busy and not isinstance(error, WithheldError)
            if is_first_run and will_pass and role not in (FolderRole.OTHER, FolderRole.TRASH):
                raise
            self.log.warn_hourly(str(error))


def _number(name: str) -> tuple[str, int]:
    validity, _, uid = name.partition("/")
    return validity, int(uid)
