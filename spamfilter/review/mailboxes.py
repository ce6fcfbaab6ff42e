"""From a recorded verdict to the message itself, in one of the mailboxes in the settings."""

from contextlib import ExitStack
from typing import NamedTuple

from spamfilter.errors import InputError, SpamFilterError
from spamfilter.filter import SpamFilter
from spamfilter.results import PastVerdict
from spamfilter.watch.access import Located, MailAccess, MessageGoneError, mailboxes_of
from spamfilter.watch.target import Target


class NoMailboxError(InputError):
    """The settings do not say where a user's mail is."""

    code = "no-mailbox"


class Reached(NamedTuple):
    """A message, its mailbox, and the filter that learns from it."""

    message: Located
    box: MailAccess
    spam_filter: SpamFilter


class Mailboxes(ExitStack):
    """Opens each mailbox at most once, and closes them all at the end of a `with` block."""

    def __init__(self, spam_filter: SpamFilter) -> None:
        super().__init__()
        self._filter = spam_filter
        self._opened: dict[Target, MailAccess | SpamFilterError] = {}
        self._targets: dict[str, list[Target]] = {}

    def find(self, past: PastVerdict) -> Reached:
        """Return the message that a verdict was about, wherever it has been moved."""
        if not (past.place or past.message_id):
            raise MessageGoneError("the message has no Message-ID to be found by")
        failure: SpamFilterError = MessageGoneError("the message is no longer in the mailbox")
        # A user may have the same message in two accounts.
        targets = self._targets_of(past.user)
        for target in sorted(targets, key=lambda each: not past.place.startswith(str(each.place))):
            try:
                box = self.open(past.user, target)
                message = box.find(past.place, past.message_id, past.identity)
            except MessageGoneError:
                continue
            except SpamFilterError as error:
                failure = error
                continue
            if past.identity or _is_as_recorded(message, past):
                learner = self._learner(past.user, target, by_daemon=not past.place)
                return Reached(message, box, learner)
        raise failure

    def from_sender(self, user: str, entry: str, in_junk: bool) -> list[Reached]:
        """Return a user's mail from an address or an @domain, in Junk or else in the Inbox."""
        found = []
        for target in self._targets_of(user):
            box, learner = self.open(user, target), self._learner(user, target)
            found += [Reached(m, box, learner) for m in box.from_sender(entry, in_junk)]
        return found

    def open(self, user: str, target: Target) -> MailAccess:
        """Return an open mailbox. One that has failed is not waited for again."""
        if target not in self._opened:
            try:
                box = MailAccess(self._learner(user, target), target)
                self._opened[target] = self.enter_context(box)
            except SpamFilterError as error:
                self._opened[target] = error
        if isinstance(opened := self._opened[target], SpamFilterError):
            raise opened
        return opened

    def _targets_of(self, user: str) -> list[Target]:
        if user not in self._targets:
            self._targets[user] = mailboxes_of(self._filter.settings, user or None)
        if not self._targets[user]:
            raise NoMailboxError(f"the settings list no mailbox{user and f' for {user}'}")
        return self._targets[user]

    def _learner(self, user: str, target: Target, by_daemon: bool = False) -> SpamFilter:
        """Lessons go where the watcher's would, and reach the model that gave the verdict."""
        if not user:
            return self._filter
        personal = self._filter.settings.serve.personal_models or not target.fits_a_pattern
        shares = target.fits_a_pattern or by_daemon
        return self._filter.for_user(user, personal=personal, shares=shares)


def _is_as_recorded(message: Located, past: PastVerdict) -> bool:
    """Anyone can reuse a Message-ID. Another filter may have put a tag in the subject."""
    reading = message.reading
    return ", ".join(reading.senders).startswith(past.sender) and past.subject in reading.subject
