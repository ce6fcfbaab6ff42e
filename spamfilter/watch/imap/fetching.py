"""Fetch from a server that may hold back, or have damaged messages.

A refusal is put down to the messages only if the server still gives out another one. Otherwise it
is the server's, and is waited out.
"""

import re
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from threading import Event

from imapclient import exceptions

from spamfilter.watch.imap.connection import HANG_UPS, ImapConnection, Opened, Reply, is_busy
from spamfilter.watch.mailbox import BusyError, RefusedError, WithheldError, decode_name

# UIDs, and the items to fetch. The last item must be in a reply.
FetchRequest = tuple[list[int], str]

PAUSES = (1, 2, 4, 8, 15, 30, 60)  # seconds; then the session ends, and is tried again as a whole
MAX_PAUSE_SECONDS = 3600
DAMAGED_SECONDS = 600  # a message that the server could not give is left alone this long
MAX_DAMAGED = 20  # in one reading; each can cost a login, and a failed disk would damage them all
_SUGGESTED = re.compile(r"backoff time: (\d{1,9}) milliseconds", re.IGNORECASE)


class Backoff:
    """Waits for a busy server, for as long as it suggests or else longer each time."""

    def __init__(self, warn: Callable[[str], None], stop: Event) -> None:
        self._warn, self._stop = warn, stop

    def pauses(self) -> Iterator[float]:
        """Begin a new spell of waiting."""
        return iter(PAUSES)

    def wait(self, pauses: Iterator[float], answer: str) -> None:
        """Take the next pause. Raise BusyError if none is left, or on a stop."""
        if (pause := next(pauses, None)) is not None:
            if suggested := _SUGGESTED.search(answer):
                pause = min(max(pause, int(suggested[1]) / 1000), MAX_PAUSE_SECONDS)
            self._warn(f"the server is holding back ({answer}); waiting {pause:.0f} s")
        if pause is None or self._stop.wait(pause):
            kind = BusyError if pause or is_busy(answer) else WithheldError
            raise kind(f"the server is still holding back ({answer})")


class Fetcher:
    """Fetches over the connection that has a folder open, and has it replaced if it drops."""

    def __init__(
        self,
        connection: Callable[[str], ImapConnection],
        reconnect: Callable[[Opened], None],
        backoff: Backoff,
        warn: Callable[[str], None],
    ) -> None:
        self._connection, self._reconnect = connection, reconnect
        self._backoff, self._warn = backoff, warn
        self._damaged: dict[tuple[str, int, int], float] = {}  # when each is next worth a try
        self._withheld: dict[str, float] = {}  # likewise, for a folder that was waited for in vain

    def fetch(
        self, opened: Opened, requests: Iterable[FetchRequest]
    ) -> Iterator[tuple[int, Reply]]:
        """Yield each UID with its reply, unless the message has gone or is damaged."""
        if time.monotonic() < self._withheld.get(opened.folder, 0):
            raise WithheldError(f"the server has been holding back {decode_name(opened.folder)}")
        try:
            yield from self._fetch(opened, requests)
        except BusyError:
            self._withheld[opened.folder] = time.monotonic() + MAX_PAUSE_SECONDS
            raise

    def _fetch(
        self, opened: Opened, requests: Iterable[FetchRequest]
    ) -> Iterator[tuple[int, Reply]]:
        now = time.monotonic()
        self._damaged = {copy: due for copy, due in self._damaged.items() if due > now}
        # One damaged message can fail a whole command.
        suspects: list[tuple[int, str]] = []
        for uids, items in requests:
            waiting = [uid for uid in uids if (*opened[:2], uid) not in self._damaged]
            yield from self._ask(opened, waiting, items)
            suspects += [(uid, items) for uid in waiting]

        folder, damaged = decode_name(opened.folder), 0
        # The newest go first, so that old damage never hides new mail.
        for uid, items in sorted(suspects, reverse=True):
            if damaged == MAX_DAMAGED:
                raise RefusedError(f"cannot read the rest of {folder}: too much of it is damaged")
            if reason := (yield from self._ask(opened, [uid], items)):
                self._warn(f"cannot read UID {uid} in {folder}: {reason}")
                self._damaged[(*opened[:2], uid)] = time.monotonic() + DAMAGED_SECONDS
                damaged += 1

    def _ask(
        self, opened: Opened, waiting: list[int], items: str
    ) -> Generator[tuple[int, Reply], None, str | None]:
        """Yield replies, and take their UIDs out of `waiting`. Return why any are left in it."""
        pauses = self._backoff.pauses()
        while waiting:
            try:
                replies, answer = self._once(opened, waiting, items)
                refused = [uid for uid in waiting if uid not in replies]
                refused = refused and self._still_there(opened, refused)
                is_holding_back = refused and (
                    is_busy(answer) or not self._gives_another(opened, refused, items)
                )
            except HANG_UPS as error:
                if is_holding_back := is_busy(error):
                    self._backoff.wait(pauses, str(error))
                self._reconnect(opened)
                if is_holding_back:
                    continue
                return "the server hangs up on it"
            yield from ((uid, replies[uid]) for uid in waiting if uid in replies)
            waiting[:] = refused
            if not is_holding_back:
                return answer if refused else None
            if replies:
                pauses = self._backoff.pauses()
            self._backoff.wait(pauses, answer)
        return None

    def _once(self, opened: Opened, uids: list[int], items: str) -> tuple[dict[int, Reply], str]:
        replies, answer = self._connection(opened.folder).fetch_some(uids, items)
        last = items.rpartition(" ")[2].encode()
        return {
            uid: reply
            for uid, reply in replies.items()
            if (sections(reply) if "BODY" in items else last in reply)
        }, answer

    def _still_there(self, opened: Opened, uids: list[int]) -> list[int]:
        connection = self._connection(opened.folder)
        try:
            connection.noop()
            there = set(connection.search(f"UID {','.join(map(str, uids))}"))
        except HANG_UPS:
            raise
        except exceptions.IMAPClientError:
            return uids
        return [uid for uid in uids if uid in there]

    def _gives_another(self, opened: Opened, refused: list[int], items: str) -> bool:
        """Ask for the folder's first and last messages. One that is alone there takes the blame."""
        try:
            ends = self._connection(opened.folder).search("1,*")
        except HANG_UPS:
            raise
        except exceptions.IMAPClientError:
            return False
        if "<" in items:
            items = "BODY.PEEK[]<0.16384>"
        others = [uid for uid in ends if [uid] != refused]
        return not others or any(self._once(opened, [uid], items)[0] for uid in others)


def sections(reply: Reply) -> list[bytes]:
    """Return the pieces of a message that a reply holds, in order."""
    pieces = sorted(key for key in reply if key.startswith(b"BODY["))  # "<0>" comes first
    return [reply[key] for key in pieces if isinstance(reply[key], bytes)]
