"""What is remembered of one mailbox, held in memory. `save` writes the changes to the store.

A message is named by its fingerprint or its tag, whichever was known first.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from spamfilter.filter import SpamFilter
from spamfilter.watch.mailbox import Copy
from spamfilter.watch.policy import Decision, MessageState, Side, Stage


class MailboxState(NamedTuple):
    """The folders that were last in use, and where old mail ends. The first run sets them."""

    junk: str | None = None
    unsure: str | None = None
    new_from: int | None = None  # mail that arrived before this time is not new
    last_old_copy: str | None = None  # nor is mail that the Inbox numbers up to this copy


class Details(NamedTuple):
    """What never changes about a message."""

    alias: bytes | None = None  # its fingerprint if it is named by its tag, and the reverse
    arrived_at: int | None = None
    size: int | None = None


class MailboxMemory:
    """Read the attributes freely, and change them through the methods.

    Nothing is written until `stored.claim` has succeeded. A message that has been given details
    but no state yet is not saved.
    """

    def __init__(self, spam_filter: SpamFilter, mailbox: str) -> None:
        self.stored = spam_filter.mailbox_memory(mailbox)
        self.mailbox = self._saved_mailbox = MailboxState()
        self.states: dict[bytes, MessageState] = {}
        self.details: dict[bytes, Details] = {}
        self.folders: defaultdict[str, dict[str, bytes]] = defaultdict(dict)  # by copy's name
        self.copies: dict[bytes, tuple[Copy, ...]] = {}
        self._aliases: dict[bytes, bytes] = {}
        self._changed_messages: set[bytes] = set()
        self._changed_copies: dict[Copy, bytes | None] = {}

    def load(self) -> None:
        """Read everything from the store."""
        mailbox, copies, messages = self.stored.load()
        self.mailbox = self._saved_mailbox = MailboxState(*mailbox)
        for known in (self.states, self.details, self.folders, self.copies, self._aliases):
            known.clear()
        for message, side, stage, since, filing, decision, *rest, alias, time, size in messages:
            state = MessageState(Side(side), Stage(stage), since, filing, Decision(decision), *rest)
            self.states[message] = state
            self.describe(message, Details(alias, time, size))
        for folder, name, message in copies:
            if message in self.states:
                self.add_copy(folder, name, message)
        self._changed_messages = set()
        self._changed_copies = {
            (f, name): None for f, name, key in copies if key not in self.states
        }

    def unsaved(self) -> int:
        """Count the changes since the last save."""
        changes = len(self._changed_copies) + len(self._changed_messages)
        return changes + (self.mailbox != self._saved_mailbox)

    def save(self) -> None:
        """Write the changes, all or none."""
        if self.unsaved():
            rows = {
                key: (*self.states[key], *self.details[key]) if key in self.states else None
                for key in self._changed_messages
            }
            self.stored.save(self.mailbox._asdict(), self._changed_copies, rows)
            self._saved_mailbox = self.mailbox
            self._changed_messages, self._changed_copies = set(), {}

    def find(self, key: bytes | None) -> bytes | None:
        """Return the message that has this fingerprint or tag, if there is one."""
        return key if key in self.details else self._aliases.get(key or b"")

    def describe(self, message: bytes, details: Details) -> None:
        """Set a message's details."""
        self.details[message] = details
        self._changed_messages.add(message)
        if details.alias:
            self._aliases[details.alias] = message

    def link(self, message: bytes, alias: bytes) -> None:
        """Give a message its second name, unless it has one or that name is taken."""
        if not self.details[message].alias and not self.find(alias):
            self.describe(message, self.details[message]._replace(alias=alias))

    def note(self, message: bytes, state: MessageState) -> None:
        """Set a message's state to one that the policy gave."""
        if state != self.states.get(message):
            self.states[message] = state
            self._changed_messages.add(message)

    def forget(self, message: bytes) -> None:
        """Forget a message and its copies."""
        for copy in self.copies.get(message, ()):
            self.drop_copy(*copy)
        del self.states[message]
        self._aliases.pop(self.details.pop(message).alias or b"", None)
        self._changed_messages.add(message)

    def add_copy(self, folder: str, name: str, message: bytes) -> None:
        """Remember which message a copy holds."""
        self.folders[folder][name] = self._changed_copies[folder, name] = message
        self.copies[message] = (*self.copies.get(message, ()), (folder, name))

    def drop_copy(self, folder: str, name: str) -> bytes:
        """Forget a copy, and return the message that it held."""
        message = self.folders[folder].pop(name)
        if rest := tuple(copy for copy in self.copies.pop(message) if copy != (folder, name)):
            self.copies[message] = rest
        self._changed_copies[folder, name] = None
        return message

    def copies_of(self, identity: bytes) -> list[Copy]:
        """Return the copies of each delivery of a message whose content is known."""
        named = {key: key for key in self.copies} | self._aliases
        messages = {message for name, message in named.items() if name.startswith(identity)}
        return [copy for message in messages for copy in self.copies.get(message, ())]

    def having(self, state: Side | Stage) -> list[bytes]:
        """Return the messages that are on a side, or at a stage."""
        return [key for key, of in self.states.items() if of.side is state or of.stage is state]

    def messages(self, folder: str) -> set[bytes]:
        """Return the messages in a folder."""
        return set(self.folders[folder].values())

    def names(self, message: bytes, folder: str) -> list[str]:
        """Return the names of a message's copies in a folder."""
        return [name for place, name in self.copies.get(message, ()) if place == folder]

    def newest_first(self, messages: Iterable[bytes]) -> list[bytes]:
        """Sort messages by arrival. Within one second, their names tell the order."""

        def arrival(message: bytes) -> tuple[int, int, str]:
            name = self.copies.get(message, [("", "")])[0][1]
            return self.details[message].arrived_at or 0, len(name), name

        return sorted(messages, key=arrival, reverse=True)
