"""Mailboxes as the other commands reach them: to read mail, to move it, and to set up a watcher."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import islice
from typing import NamedTuple

from spamfilter.errors import InputError, SettingsError, StoreLockedError
from spamfilter.filter import SpamFilter
from spamfilter.mail.addresses import usual_form
from spamfilter.mail.reading import Reading, read_lesson
from spamfilter.settings import Settings
from spamfilter.settings.watch import Account, MailboxSettings, WatchSettings
from spamfilter.sources.items import Message, Unreadable
from spamfilter.watch import policy
from spamfilter.watch.folders import FolderRole, JunkFolderError, find_folder, lay_out
from spamfilter.watch.imap import Imap, split_url
from spamfilter.watch.log import MailboxLog
from spamfilter.watch.mailbox import FILED, Copy, RefusedError
from spamfilter.watch.maildir import is_linked
from spamfilter.watch.memory import MailboxMemory, MailboxState
from spamfilter.watch.policy import Decision, MessageState
from spamfilter.watch.target import Target, ask_for_password, find_maildirs, find_targets
from spamfilter.watch.watcher import open_mailbox

_GONE = "no such message; it may have been moved or deleted"


class MessageGoneError(InputError):
    """The mailbox is in reach, but the message is not in it."""

    code = "message-gone"


class Located(NamedTuple):
    """A message, and where it lies."""

    place: str  # its address, as the log gives it
    folder: str  # as people write it
    in_junk: bool
    raw: bytes
    identity: bytes
    reading: Reading


def imap_mail(
    url: str, options: MailboxSettings, settings: WatchSettings, warn: Callable[[str], None]
) -> Iterator[Message | Unreadable]:
    """Yield the messages of a folder, or one of them. With no folder, the URL means the Inbox."""
    login, path, validity, uid = split_url(url)
    [target] = find_targets([login], options, settings)
    assert isinstance(target.place, Account)
    ask_for_password(target)
    with closing(Imap(target.place, target.settings, warn, readonly=True)) as mailbox:
        try:
            folder = find_folder(mailbox.folders(), path).name
        except SettingsError as error:
            yield Unreadable(url, str(error))
            return
        names = list(mailbox.listing(folder))
        if uid:
            wanted = f"{validity or (names and names[0].partition('/')[0])}/{uid}"
            names = [wanted] if wanted in names else []
        if not names:
            yield Unreadable(url, _GONE if uid else "no mail in this folder")
        unread = dict.fromkeys(names)
        for name, raw in mailbox.read(folder, names):
            del unread[name]
            yield Message(mailbox.address(folder, name), raw)
        for name in unread:
            yield Unreadable(mailbox.address(folder, name), "the server did not give it")


def mailboxes_of(settings: Settings, user: str | None) -> list[Target]:
    """Return the mailboxes in the settings that are watched for this user, or else for nobody."""
    if not settings.watch.mailboxes:
        return []
    found = []
    for target in find_targets([], MailboxSettings(), settings.watch):
        named = target.settings.user or settings.user or ""
        if target.is_pattern:
            maildirs = find_maildirs(str(target.place), settings)
            theirs = (path for path, name in maildirs.items() if name == user)
            own = (path for path in theirs if not is_linked(path))
            found += [target._replace(place=path, fits_a_pattern=True) for path in own]
        elif (user or "") in (named, settings.user_at(named)):
            found.append(target)
    return found


class MailAccess(ExitStack):
    """One mailbox, open for a `with` block. No watcher learns from the moves made here."""

    def __init__(self, spam_filter: SpamFilter, target: Target) -> None:
        super().__init__()
        self.target = target
        self._memory = MailboxMemory(spam_filter, target.name)
        last = MailboxState(*self._memory.stored.load_mailbox())
        settings = target.settings._replace(learn_only=True)  # Junk may not exist yet
        self._mailbox = self.enter_context(closing(open_mailbox(target, MailboxLog(target.name))))
        try:
            self._layout = lay_out(self._mailbox.folders(), settings, last.junk, last.unsure)
        except BaseException:
            self.close()
            raise

    def find(self, place: str = "", message_id: str = "", identity: bytes = b"") -> Located:
        """Return the message at a place or, if it has moved, the one with this Message-ID."""
        return self._find(place, message_id, identity)[1]

    def from_sender(self, entry: str, in_junk: bool, limit: int = 200) -> list[Located]:
        """Return the newest mail from an address or an @domain, in Junk or else in the Inbox."""
        entry = usual_form(entry)
        folder = self._layout.junk if in_junk else self._layout.inbox

        def is_theirs(address: str) -> bool:
            domain = address.rpartition("@")[2]
            is_in_domain = entry.startswith("@") and f".{domain}".endswith(f".{entry[1:]}")
            return is_in_domain or address == entry

        names = self._mailbox.search(folder, "from", entry.lstrip("@")) if folder else ()
        found = (each for name in names for each in self._read((folder, name)))
        theirs = (each for each in found if any(map(is_theirs, each.reading.senders)))
        return list(islice(theirs, limit))

    def to_junk(self, message: Located) -> Located:
        """Move a message to Junk."""
        if not self._layout.junk:
            raise JunkFolderError("there is no Junk folder", "create one")
        return self.move(message, self._layout.paths[self._layout.junk])

    def to_inbox(self, message: Located) -> Located:
        """Move a message to the Inbox, if it is in Junk or among the unsure mail."""
        is_unsure = message.folder == self._layout.paths.get(self._layout.unsure or "")
        return self.move(message, "INBOX") if message.in_junk or is_unsure else message

    def move(self, message: Located, path: str) -> Located:
        """Move a message to a folder, from wherever it is by now."""
        layout = self._layout
        target = next((name for name, known in layout.paths.items() if known == path), None)
        if target is None:
            raise InputError(f'there is no folder "{path}" any more')
        identity = message.identity
        copy, found = self._find(message.place, message.reading.message_id, identity)
        if copy[0] == target:
            return found
        role = layout.roles[target]
        label = "spam" if role is FolderRole.JUNK else "ham" if role >= FolderRole.ARCHIVE else None
        stored = self._memory.stored
        before = stored.announced_move(identity)
        stored.announce_move(identity, label)  # first, as a watcher can be quick
        try:
            if not (place := self._mailbox.move(*copy, target)):
                raise MessageGoneError("the message has just been moved or deleted")
        except (RefusedError, MessageGoneError):
            stored.announce_move(identity, before)
            raise
        return found._replace(place=place, folder=path, in_junk=role is FolderRole.JUNK)

    def junked(self) -> list[str]:
        """Return the names of the copies in Junk that a watcher has put there."""
        memory, junk = self._memory, self._layout.junk
        memory.load()
        names = []
        for name, marks in (self._mailbox.listing(junk) if junk else {}).items():
            state = memory.states.get(memory.folders[junk].get(name, b""), MessageState())
            is_filed = marks & FILED or state.decision is Decision.FILED
            if is_filed and state.decision is not Decision.MOVED:
                names.append(name)
        return names

    def put_back(self) -> int:
        """Move the mail that a watcher has junked to the Inbox, and count it."""
        memory, layout = self._memory, self._layout
        with memory.stored.claim() as is_ours:
            if not is_ours:
                raise StoreLockedError("a watcher still has this mailbox", "stop it first")
            names = self.junked()
            known = memory.folders[layout.junk]
            for message in {known[name] for name in names if name in known}:
                memory.note(message, policy.put_back(len(memory.names(message, layout.junk))))
            memory.save()
            return sum(bool(self._mailbox.move(layout.junk, name, layout.inbox)) for name in names)

    def _find(self, place: str, message_id: str, identity: bytes) -> tuple[Copy, Located]:
        message_id = message_id.strip("<> ")
        for copy in self._candidates(place, message_id, identity):
            for found in self._read(copy):
                is_same = identity in (b"", found.identity)
                if is_same and message_id in ("", found.reading.message_id):
                    return copy, found
        raise MessageGoneError("the message is no longer in the mailbox")

    def _candidates(self, place: str, message_id: str, identity: bytes) -> Iterator[Copy]:
        roles = self._layout.roles
        if (copy := self._mailbox.copy_at(place)) and copy[0] in roles:
            yield copy
        likeliest = sorted(roles, key=lambda name: (name != self._layout.junk, -roles[name]))
        for folder in likeliest if message_id else ():
            yield from ((folder, n) for n in self._mailbox.search(folder, "message-id", message_id))
        if identity and not message_id:  # only a watcher can have seen where it went
            self._memory.load()
            for folder, name in self._memory.copies_of(identity):
                if folder in roles and name in self._mailbox.listing(folder):
                    yield folder, name

    def _read(self, copy: Copy) -> list[Located]:
        folder, name = copy
        place, path = self._mailbox.address(folder, name), self._layout.paths[folder]
        in_junk, found = folder == self._layout.junk, self._mailbox.read(folder, [name])
        return [Located(place, path, in_junk, raw, *read_lesson(raw)) for _, raw in found]


def check_login(target: Target) -> str:
    """Log in, or open the Maildir, and say which folders are Junk and Trash. No store is needed."""
    with closing(open_mailbox(target, MailboxLog(target.name, dry_run=True))) as mailbox:
        return lay_out(mailbox.folders(), target.settings).summary
