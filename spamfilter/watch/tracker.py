"""Which message is where. A copy is looked at only once, and downloaded only if need be."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from spamfilter.watch.fingerprints import fingerprint, is_tag
from spamfilter.watch.folders import Layout, Role
from spamfilter.watch.mailbox import BusyError, Extent, Listing, Mailbox, RefusedError, Summary
from spamfilter.watch.policy import Whereabouts, locate
from spamfilter.watched import Copy, MailboxMemory, Record

Item = TypeVar("Item")

_COPIES_AT_ONCE = 500
_KEPT_BYTES = 32 << 20  # of mail just read, to save fetching it again
_SLACK_SECONDS = 86400  # new mail that was fetched from another account can bear an earlier date


class Tracker:
    """Keeps the memory of a mailbox in step with the mailbox. `save` makes changes last.

    `touched` gathers the messages whose whereabouts have changed; the caller empties it.
    `new_folders` held no known mail when the layout was last adopted.
    """

    layout: Layout

    def __init__(
        self, mailbox: Mailbox, memory: MailboxMemory, warn: Callable[[str], None]
    ) -> None:
        self.mailbox = mailbox
        self._memory = memory
        self._warn = warn
        self.landmarks, copies, self.records = memory.load()
        self._saved_landmarks = self.landmarks
        self._aliases = {record.alias: key for key, record in self.records.items() if record.alias}
        self._roles: dict[str, Role] = {}
        self._listings: dict[str, Listing] = {}
        self._known: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        self._unknown: dict[str, set[str]] = {}
        self._copies: dict[bytes, tuple[Copy, ...]] = {}
        self._unrecorded: dict[bytes, Record] = {}
        self._recent: dict[bytes, bytes] = {}
        self._room = _KEPT_BYTES
        self._changed_copies: dict[Copy, bytes | None] = {}
        self._changed_records: dict[bytes, Record | None] = {}
        for copy, message in copies.items():
            if message in self.records:
                self._known[copy[0]][copy[1]] = message
                self._copies[message] = (*self._copies.get(message, ()), copy)
            else:
                self._changed_copies[copy] = None
        self.touched = set(self.records)
        self.new_folders: set[str] = set()
        self._boundary = self.landmarks.since, self.landmarks.horizon

    def adopt(self, layout: Layout) -> None:
        """Follow the folders of this layout, and no others."""
        for folder, known in self._known.items():
            if folder not in layout.roles:
                for name in list(known):
                    self._drop(folder, name)
                self._listings.pop(folder, None)
                self._unknown.pop(folder, None)
            elif layout.roles[folder] != self._roles.get(folder):
                self.touched.update(known.values())
        self.layout, self._roles = layout, layout.roles
        self.new_folders = {folder for folder in layout.roles if not self._known.get(folder)}

    def list_folder(self, folder: str, hurry: bool = False) -> None:
        """Notice the copies that have come, gone or been marked."""
        try:
            listing = self.mailbox.listing(folder, hurry)
        except RefusedError as error:
            if self._roles[folder] in (Role.INBOX, Role.JUNK) or isinstance(error, BusyError):
                raise
            self._warn(str(error))
            return
        last = self._listings.get(folder, {})
        if listing is last:
            return
        known = self._known[folder]
        for name in known.keys() - listing.keys():
            self._drop(folder, name)
        changed = [name for name, mark in listing.items() if last.get(name) != mark]
        self.touched.update(known[name] for name in changed if name in known)
        waiting = (*self._unknown.get(folder, ()), *changed)
        self._unknown[folder] = {name for name in waiting if name in listing and name not in known}
        self._listings[folder] = listing

    def identify(self, folder: str, up_to: float) -> Iterator[bytes]:
        """Yield the message in each listed copy that is not yet known.

        A copy with an unknown tag is downloaded if it has `up_to` bytes, as it may still prove
        to be a known message. So is any copy that has no tag.
        """
        for summaries in self._summaries(folder, self._unknown.get(folder, ())):
            wanted = []
            for name, summary in summaries.items():
                message = self._find(summary.tag)
                if summary.tag and (message or summary.size > up_to):
                    yield self._add(folder, name, message or summary.tag, summary)
                else:
                    wanted.append(name)
            for name, raw in self._read(folder, wanted):
                tag, content = summaries[name].tag, fingerprint(raw)
                message = self._find(tag) or self._find(content) or tag or content
                self._add(folder, name, message, summaries[name])
                self._link(message, content)
                if len(raw) <= self._room:
                    self._recent[message] = raw
                    self._room -= len(raw)
                yield message

    def complete_records(self, folder: str) -> None:
        """Add the summaries that release 0.1.0 did not keep."""
        known, records = self._known[folder], self.records
        listed = known.keys() & self._listings.get(folder, {}).keys()
        bare = [name for name in listed if records[known[name]].size is None]
        for summaries in self._summaries(folder, bare):
            for name, (tag, size, arrived_at, _) in summaries.items():
                message = known[name]
                self.note(message, records[message]._replace(size=size, arrived_at=arrived_at))
                self._link(message, tag or message)

    def read(
        self, messages: Iterable[bytes], extent: Extent = "whole"
    ) -> Iterator[tuple[bytes, bytes]]:
        """Yield each of these messages that can still be read, with its bytes."""
        wanted = defaultdict(list)
        for message in messages:
            if message in self._recent:
                yield message, self._recent[message]
            elif copy := self.best_copy(message):
                wanted[copy[0]].append(copy[1])
        for folder, names in wanted.items():
            for name, raw in self._read(folder, names, extent):
                message = self._known[folder][name]
                if extent == "whole" and is_tag(message) and not self.records[message].alias:
                    self._link(message, fingerprint(raw))
                yield message, raw

    def drop_recent(self) -> None:
        """Let go of the mail that was kept at hand."""
        self._recent, self._room = {}, _KEPT_BYTES

    def is_large(self, message: bytes) -> bool:
        """Whether a message is too costly to read whole, unless the owner has acted on it."""
        return (self.records[message].size or 0) > self.mailbox.large_bytes

    def cost(self, message: bytes) -> int:
        """Return about how many bytes are downloaded to judge a message."""
        size = self.records[message].size or 0
        return (
            int(min(size, self.mailbox.large_bytes))
            if math.isfinite(self.mailbox.large_bytes)
            else 0
        )

    def address(self, message: bytes) -> str:
        """Name a message as other commands take it."""
        copy = self.best_copy(message)
        return self.mailbox.address(*copy) if copy else ""

    def newest_first(self, messages: Iterable[bytes]) -> list[bytes]:
        """Sort messages by arrival. Within one second, their names tell the order."""

        def arrival(message: bytes) -> tuple[int, int, str]:
            name = self._copies.get(message, [("", "")])[0][1]
            return self.records[message].arrived_at or 0, len(name), name

        return sorted(messages, key=arrival, reverse=True)

    def best_copy(self, message: bytes) -> Copy | None:
        """Return the copy to read or to name: the one in the Inbox, for choice."""
        listed = [copy for copy in self._copies.get(message, ()) if copy[0] in self._listings]
        return max(listed, key=lambda copy: self._roles[copy[0]], default=None)

    def take_unrecorded(self) -> dict[bytes, Record]:
        """Return the messages that have no record, in order, with the one to start from."""
        unrecorded, self._unrecorded = self._unrecorded, {}
        return unrecorded

    def draw_boundary(self) -> tuple[int, str | None]:
        """Take all mail up to what is known now as old. Return the `since` and the `horizon`."""
        now = int(time.time())
        newest = max((record.arrived_at or 0 for record in self.records.values()), default=0)
        numbered = [name for name in self._known[self.layout.inbox] if "/" in name]
        since = min(now, newest or now) - _SLACK_SECONDS
        self._boundary = since, max(numbered, key=_number, default=None)
        return since, self._boundary[1]

    def has_unknown(self) -> bool:
        """Whether a copy was listed that could not then be read."""
        return any(self._unknown.values())

    def where(self, message: bytes) -> Whereabouts:
        """Return a message's whereabouts at the last listing."""
        return locate(
            (self._roles[folder], self._listings.get(folder, {}).get(name, "unread"))
            for folder, name in self._copies.get(message, ())
        )

    def names(self, message: bytes, folder: str) -> list[str]:
        """Return the names of a message's copies in a folder."""
        return [name for place, name in self._copies.get(message, ()) if place == folder]

    def messages(self, folder: str) -> set[bytes]:
        """Return the messages in a folder."""
        return set(self._known[folder].values())

    def count(self, folder: str) -> int:
        """Count the copies in a folder at its last listing."""
        return len(self._listings.get(folder, ()))

    def note(self, message: bytes, record: Record | None) -> None:
        """Change a message's record, or forget the message. An alias, once known, stays."""
        last = self.records.get(message)
        if record and last and last.alias and not record.alias:
            record = record._replace(alias=last.alias)
        if record != last:
            self._changed_records[message] = record
            if record:
                self.records[message] = record
            elif (alias := self.records.pop(message).alias) and self._find(alias) == message:
                del self._aliases[alias]

    def unsaved(self) -> int:
        """Count the changes since the last save."""
        moved_on = self.landmarks != self._saved_landmarks
        return len(self._changed_copies) + len(self._changed_records) + moved_on

    def save(self) -> None:
        """Write the changes to the store."""
        if self.unsaved():
            self._memory.save(self.landmarks, self._changed_copies, self._changed_records)
            self._saved_landmarks = self.landmarks
            self._changed_copies, self._changed_records = {}, {}

    def _find(self, key: bytes | None) -> bytes | None:
        if key in self.records or key in self._unrecorded:
            return key
        return self._aliases.get(key or b"")

    def _link(self, message: bytes, alias: bytes) -> None:
        record = self.records.get(message) or self._unrecorded[message]
        if not record.alias and not self._find(alias):
            self._aliases[alias] = message
            if message in self.records:
                self.note(message, record._replace(alias=alias))
            else:
                self._unrecorded[message] = record._replace(alias=alias)

    def _add(self, folder: str, name: str, message: bytes, summary: Summary) -> bytes:
        self._unknown[folder].discard(name)
        self._known[folder][name] = self._changed_copies[folder, name] = message
        self._copies[message] = (*self._copies.get(message, ()), (folder, name))
        self.touched.add(message)
        if message not in self.records:
            record = Record(fresh=True, arrived_at=summary.arrived_at, size=summary.size)
            record = self._unrecorded.setdefault(message, record)
            if self._is_old(folder, name, summary):
                self._unrecorded[message] = record._replace(fresh=False)
        return message

    def _is_old(self, folder: str, name: str, summary: Summary) -> bool:
        """Some servers show only part of a folder, and old mail can be imported or restored."""
        since, horizon = self._boundary
        if since is None or (summary.arrived_at < since and not summary.is_delivery):
            return True
        if folder != self.layout.inbox or not horizon:
            return False
        (series, number), (last_series, last) = _number(name), _number(horizon)
        return series == last_series and number <= last

    def _summaries(self, folder: str, names: Iterable[str]) -> Iterator[dict[str, Summary]]:
        ordered = sorted(names, key=lambda name: (len(name) if "/" in name else 0, name))
        for start in range(0, len(ordered), _COPIES_AT_ONCE):
            some = ordered[start : start + _COPIES_AT_ONCE]
            yield dict(self._tolerating(folder, self.mailbox.summaries(folder, some)))

    def _read(
        self, folder: str, names: list[str], extent: Extent = "whole"
    ) -> Iterator[tuple[str, bytes]]:
        return self._tolerating(folder, self.mailbox.read(folder, names, extent) if names else ())

    def _tolerating(self, folder: str, reading: Iterable[Item]) -> Iterator[Item]:
        """Carry on without a folder's mail, unless the watcher's work depends on it."""
        try:
            yield from reading
        except RefusedError as error:
            role = self._roles[folder]
            if self.landmarks.junk is None and role not in (Role.OTHER, Role.TRASH):
                raise
            if isinstance(error, BusyError) and role in (Role.INBOX, Role.JUNK):
                raise
            self._warn(str(error))

    def _drop(self, folder: str, name: str) -> None:
        message = self._known[folder].pop(name)
        rest = tuple(copy for copy in self._copies.pop(message) if copy != (folder, name))
        if rest:
            self._copies[message] = rest
        self._changed_copies[folder, name] = None
        self.touched.add(message)


def _number(name: str) -> tuple[str, int]:
    series, _, number = name.partition("/")
    return series, int(number)
