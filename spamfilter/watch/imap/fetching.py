"""Fetch from a server that may hold back, or have damaged messages.

A refusal is put down to the messages only if the server still gives out another one. Otherwise it
is the server's, and is waited out.
"""

import re
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from threading import Event

from imapclient import exceptions

from spamfilter.watch.imap.connection import HANG_UPS, ImapConnection, Reply, is_busy
from spamfilter.watch.mailbox import BusyError, Listing, RefusedError, WithheldError, decode_name

# UIDs, and the items to fetch. The last item must be in a reply.
FetchRequest = tuple[list[int], str]

PAUSES = (1, 2, 4, 8, 15, 30, 60)  # seconds; then the session ends, and is tried again as a whole
MAX_PAUSE_SECONDS = 3600
DAMAGED_SECONDS = 600  # a message that the server could not give is left alone this long
MAX_DAMAGED = 20  # in one reading; each can cost a login, and a failed disk would damage them all
_SUGGESTED = re.compile(r"backoff time: (\d{1,9}) milliseconds", re.IGNORECASE)


class Fetcher:
    """Fetches from a connection's open folder, and remembers what is not yet worth another try."""

    def __init__(self, warn: Callable[[str], None], stop: Event) -> None:
        self._warn, self._stop = warn, stop
        self._damaged: dict[tuple[str, str], float] = {}  # when each copy is next worth a try
        self._withheld: dict[str, float] = {}  # likewise, for a folder that was waited for in vain

    def fetch(
        self, connection: ImapConnection, requests: Iterable[FetchRequest]
    ) -> Iterator[tuple[int, Reply]]:
        """Yield each UID with its reply, unless the message has gone or is damaged."""
        folder = connection.opened.folder
        if time.monotonic() < self._withheld.get(folder, 0):
            raise WithheldError(f"the server has been holding back {decode_name(folder)}")
        try:
            yield from self._fetch(connection, requests)
        except BusyError:
            self._withheld[folder] = time.monotonic() + MAX_PAUSE_SECONDS
            raise

    def patiently(self, listing: Callable[[], Listing]) -> Listing:
        """List a folder, again and again while the server is busy."""
        pauses = iter(PAUSES)
        while True:
            try:
                return listing()
            except BusyError as error:
                self._back_off(pauses, str(error))

    def _back_off(self, pauses: Iterator[float], answer: str) -> None:
        """Take the next pause, or the server's own. Raise BusyError after the last or a stop."""
        if (pause := next(pauses, None)) is not None:
            if suggested := _SUGGESTED.search(answer):
                pause = min(max(pause, int(suggested[1]) / 1000), MAX_PAUSE_SECONDS)
            self._warn(f"the server is holding back ({answer}); waiting {pause:.0f} s")
        if pause is None or self._stop.wait(pause):
            kind = BusyError if pause or is_busy(answer) else WithheldError
            raise kind(f"the server is still holding back ({answer})")

    def _fetch(
        self, connection: ImapConnection, requests: Iterable[FetchRequest]
    ) -> Iterator[tuple[int, Reply]]:
        opened, now = connection.opened, time.monotonic()
        self._damaged = {copy: due for copy, due in self._damaged.items() if due > now}
        # One damaged message can fail a whole command.
        suspects: list[tuple[int, str]] = []
        for uids, items in requests:
            waiting = [u for u in uids if (opened.folder, opened.name(u)) not in self._damaged]
            yield from self._ask(connection, waiting, items)
            suspects += [(uid, items) for uid in waiting]

        folder, damaged = decode_name(opened.folder), 0
        # The newest go first, so that old damage never hides new mail.
        for uid, items in sorted(suspects, reverse=True):
            if damaged == MAX_DAMAGED:
                raise RefusedError(f"cannot read the rest of {folder}: too much of it is damaged")
            if reason := (yield from self._ask(connection, [uid], items)):
                self._warn(f"cannot read UID {uid} in {folder}: {reason}")
                self._damaged[opened.folder, opened.name(uid)] = time.monotonic() + DAMAGED_SECONDS
                damaged += 1

    def _ask(
        self, connection: ImapConnection, waiting: list[int], items: str
    ) -> Generator[tuple[int, Reply], None, str | None]:
        """Yield replies, and take their UIDs out of `waiting`. Return why any are left in it."""
        pauses = iter(PAUSES)
        while waiting:
            try:
                replies, answer = _fetch_once(connection, waiting, items)
                missing = [uid for uid in waiting if uid not in replies]
                refused, gives_others = _probe(connection, missing, items, answer)
            except HANG_UPS as error:
                if not is_busy(error):
                    connection.reconnect()
                    return "the server hangs up on it"
                self._back_off(pauses, str(error))
                connection.reconnect()
                continue
            yield from ((uid, replies[uid]) for uid in waiting if uid in replies)
            waiting[:] = refused
            if not refused:
                break
            if gives_others:
                return answer
            if replies:
                pauses = iter(PAUSES)
            self._back_off(pauses, answer)
        return None


def _fetch_once(
    connection: ImapConnection, uids: list[int], items: str
) -> tuple[dict[int, Reply], str]:
    replies, answer = connection.fetch_some(uids, items)
    last = items.rpartition(" ")[2].encode()
    return {
        uid: reply
        for uid, reply in replies.items()
        if (sections(reply) if "BODY" in items else last in reply)
    }, answer


def _search(connection: ImapConnection, criteria: str) -> list[int] | None:
    """Return the UIDs that match by now, or None if the server refuses to say."""
    try:
        connection.noop()
        return list(connection.search(criteria))
    except HANG_UPS:
        raise
    except exceptions.IMAPClientError:
        return None


def _probe(
    connection: ImapConnection, missing: list[int], items: str, answer: str
) -> tuple[list[int], bool]:
    """Return the missing messages that are still there, and whether the server gives out others."""
    if not missing:
        return [], True
    if (there := _search(connection, f"UID {','.join(map(str, missing))}")) is not None:
        missing = [uid for uid in missing if uid in there]
    if not missing or is_busy(answer) or (ends := _search(connection, "1,*")) is None:
        return missing, False
    others = [uid for uid in ends if [uid] != missing]
    if "<" in items:
        items = "BODY.PEEK[]<0.16384>"
    # A message that is alone in its folder takes the blame.
    return missing, not others or any(_fetch_once(connection, [uid], items)[0] for uid in others)


def sections(reply: Reply) -> list[bytes]:
    """Return the pieces of a message that a reply holds, in order."""
    pieces = sorted(key for key in reply if key.startswith(b"BODY["))  # "<0>" comes first
    return [reply[key] for key in pieces if isinstance(reply[key], bytes)]
