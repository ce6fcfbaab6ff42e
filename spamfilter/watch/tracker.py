"""Which message is where. A message is known by its content, and each copy is read only once."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from hashlib import sha256

from spamfilter.mail.headers import head_end
from spamfilter.mail.identity import identity
from spamfilter.mail.mime import normalise
from spamfilter.watch.folders import Layout, Role
from spamfilter.watch.mailbox import Listing, Mailbox, RefusedError
from spamfilter.watch.policy import Whereabouts, locate
from spamfilter.watched import Copy, MailboxMemory, Record

IDENTITY_BYTES = 16
_ROUTE = re.compile(rb"\n(?:received|delivered-to)[ \t]*:(.*(?:\n[ \t].*)*)", re.IGNORECASE)
_ROUTE_BYTES = 1 << 16


def fingerprint(raw: bytes) -> bytes:
    """Return a message's identity, followed by a hash of the route it came by.

    A move keeps both. A second delivery of the same spam has its own route, so it cannot be
    taken for the first one coming back out of Junk.
    """
    start = normalise(raw[:_ROUTE_BYTES])
    hops = _ROUTE.findall(b"\n" + start[: head_end(start, 0, len(start))])
    return identity(raw) + sha256(b"".join(b"".join(hops).split())).digest()[:8]


class Tracker:
    """Keeps the memory of a mailbox in step with the mailbox. `save` makes changes last.

    `touched` gathers the messages whose whereabouts have changed; the caller empties it.
    """

    def __init__(
        self, mailbox: Mailbox, memory: MailboxMemory, warn: Callable[[str], None]
    ) -> None:
        self.mailbox = mailbox
        self._memory = memory
        self._warn = warn
        self.junk, copies, self.records = memory.load()
        self._saved_junk = self.junk
        self._roles: dict[str, Role] = {}
        self._listings: dict[str, Listing] = {}
        self._known: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        self._unknown: dict[str, set[str]] = {}
        self._copies: dict[bytes, tuple[Copy, ...]] = {}
        self._changed_copies: dict[Copy, bytes | None] = {}
        self._changed_records: dict[bytes, Record | None] = {}
        for copy, message in copies.items():
            self._known[copy[0]][copy[1]] = message
            self._copies[message] = (*self._copies.get(message, ()), copy)
        self.touched = self.records.keys() | self._copies.keys()
        self._unrecorded = list(self._copies.keys() - self.records.keys())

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
        self._roles = layout.roles

    def list_folder(self, folder: str, hurry: bool = False) -> None:
        """Notice the copies that have come, gone or been marked."""
        try:
            listing = self.mailbox.listing(folder, hurry)
        except RefusedError as error:
            if self._roles[folder] in (Role.INBOX, Role.JUNK):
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

    def read_unknown(self, folder: str) -> Iterator[tuple[bytes, bytes]]:
        """Read the listed copies that are not yet known. Yield each one's message and bytes."""
        unknown = self._unknown.get(folder, set())
        for name, raw in self._read(folder, list(unknown)):
            message = fingerprint(raw)
            unknown.discard(name)
            self._known[folder][name] = self._changed_copies[folder, name] = message
            self._copies[message] = (*self._copies.get(message, ()), (folder, name))
            self.touched.add(message)
            self._unrecorded.append(message)
            yield message, raw

    def reread(self, messages: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """Yield each of these messages that can still be read, with its bytes."""
        wanted = defaultdict(list)
        for message in messages:
            if copy := self.best_copy(message):
                wanted[copy[0]].append(copy[1])
        for folder, names in wanted.items():
            for name, raw in self._read(folder, names):
                yield self._known[folder][name], raw

    def best_copy(self, message: bytes) -> Copy | None:
        """Return the copy to read or to name: the one in the Inbox, for choice."""
        listed = [copy for copy in self._copies.get(message, ()) if copy[0] in self._listings]
        return max(listed, key=lambda copy: self._roles[copy[0]], default=None)

    def take_unrecorded(self) -> list[bytes]:
        """Return the messages that have no record, in order of arrival. The caller notes one."""
        unrecorded, self._unrecorded = self._unrecorded, []
        return [message for message in dict.fromkeys(unrecorded) if message not in self.records]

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

    def note(self, message: bytes, record: Record | None) -> None:
        """Change a message's record, or forget the message."""
        if record != self.records.get(message):
            self._changed_records[message] = record
            if record is None:
                del self.records[message]
            else:
                self.records[message] = record

    def unsaved(self) -> int:
        """Count the changes since the last save."""
        changed_junk = self.junk != self._saved_junk
        return len(self._changed_copies) + len(self._changed_records) + changed_junk

    def save(self) -> None:
        """Write the changes to the store."""
        if self.unsaved():
            self._memory.save(self.junk, self._changed_copies, self._changed_records)
            self._saved_junk, self._changed_copies, self._changed_records = self.junk, {}, {}

    def _read(self, folder: str, names: list[str]) -> Iterator[tuple[str, bytes]]:
        try:
            yield from self.mailbox.read(folder, names) if names else ()
        except RefusedError as error:
            self._warn(str(error))

    def _drop(self, folder: str, name: str) -> None:
        message = self._known[folder].pop(name)
        rest = tuple(copy for copy in self._copies.pop(message) if copy != (folder, name))
        if rest:
            self._copies[message] = rest
        self._changed_copies[folder, name] = None
        self.touched.add(message)
