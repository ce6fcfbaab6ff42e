"""An IMAP account, over TLS.

Folders are opened read-only except to move mail, and are never left with CLOSE, which would
expunge what the owner has flagged as deleted.
"""

import os
import select
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Event
from typing import Any, NamedTuple

from imapclient import DELETED, IMAPClient, exceptions

from spamfilter.errors import SettingsError
from spamfilter.mail.limits import MAX_BYTES
from spamfilter.watch.mailbox import (
    JUNK_KEYWORDS,
    NOT_JUNK_KEYWORDS,
    Folder,
    Listing,
    MailboxError,
    Mark,
    RefusedError,
    decode_name,
)
from spamfilter.watch.target import Account, Target, read_secret

TIMEOUT_SECONDS = 120
IDLE_SECONDS = 240  # servers allow 29 minutes, but routers forget a quiet connection far sooner
SEARCH_MESSAGES = 50_000  # imaplib refuses a reply line of over a million bytes
FETCH_MESSAGES = 500
FETCH_BYTES = 8 << 20


class _Client(IMAPClient):  # type: ignore[misc]
    def _create_IMAP4(self) -> Any:
        imap = super()._create_IMAP4()
        imap._encoding = "utf-8"  # or LOGIN would fail on a password that is not ASCII
        return imap

    def _poll_socket(self, sock: object, timeout: object = None) -> bool:
        """Make `idle_check` read at once: news can come with "+ idling", and wait in a buffer."""
        return True


class _State(NamedTuple):
    """What opening a folder tells. With a `modseq`, any change at all shows here."""

    validity: int
    exists: int
    next_uid: int | None
    modseq: int | None


class Imap:
    """A `Mailbox` on a server. A copy's name is `UIDVALIDITY/UID`."""

    def __init__(self, account: Account, target: Target, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._listings: dict[str, tuple[_State, Listing]] = {}
        self._opened: tuple[str, _State] | None = None
        self._keywords: list[str] = []
        secret, context = read_secret(target), _context(target.ca_file)
        with _errors("connect"):
            self._client = _Client(
                account.host, account.port, ssl_context=context, timeout=TIMEOUT_SECONDS
            )
        try:
            with _errors("log in"):
                self._start(account.user, secret, target.oauth2)
        except BaseException:
            self.close()
            raise

    def folders(self) -> list[Folder]:
        with _errors("list the folders"):
            listed = self._client.list_folders()
        folders = []
        for raw_flags, delimiter, raw_name in listed:
            flags = frozenset(flag.decode("ascii", "replace").lower() for flag in raw_flags)
            name = os.fsdecode(raw_name)
            foreign = name.startswith(self._foreign)
            if foreign or flags & {r"\noselect", r"\nonexistent"} or not name.isascii():
                continue
            parts = name.split(delimiter.decode()) if delimiter else [name]
            path = "INBOX" if name.upper() == "INBOX" else "/".join(map(decode_name, parts))
            folders.append(Folder(name, path, flags))
        return folders

    def listing(self, folder: str) -> Listing:
        with _errors(f"list {decode_name(folder)}"):
            state = self._open(folder)
            last_state, last = self._listings.get(folder, (None, None))
            if last is not None and state == last_state and state.modseq:
                return last
            listing = self._search(state)
        self._listings[folder] = state, (last if last is not None and listing == last else listing)
        return self._listings[folder][1]

    def read(self, folder: str, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        with _errors(f"read {decode_name(folder)}"):
            state = self._opened[1] if self._opened and self._opened[0] == folder else None
            state = state or self._open(folder)
            uids = _uids(names, state)
            for start in range(0, len(uids), FETCH_MESSAGES):
                for batch in self._batches(uids[start : start + FETCH_MESSAGES]):
                    for uid, raw in self._fetch(folder, batch):
                        yield f"{state.validity}/{uid}", raw

    def move(self, folder: str, name: str, target: str) -> bool:
        client = self._client
        with _errors("move it"):
            if not client.has_capability("MOVE") and not client.has_capability("UIDPLUS"):
                raise RefusedError(
                    "the server has neither MOVE nor UIDPLUS, so a move could expunge other mail"
                )
            uids = _uids([name], self._open(folder, readonly=False))
            # Moving a message that has gone is no error in IMAP.
            if not uids or not client.search(["UID", uids[0], "UNDELETED"]):
                return False
            if client.has_capability("MOVE"):
                client.move(uids, target)
            else:
                client.copy(uids, target)
                self._remove(uids)
        return True

    def finish_move(self, folder: str, name: str) -> None:
        with _errors("finish a move"):
            uids = _uids([name], self._open(folder, readonly=False))
            if uids and self._client.has_capability("UIDPLUS"):
                self._remove(uids)

    def wait(self, inbox: str, seconds: float, stop: Event) -> bool:
        client = self._client
        with _errors("wait for mail"):
            if self._open(inbox) != self._listings[inbox][0]:
                return True
            if not client.has_capability("IDLE"):
                stop.wait(min(seconds, IDLE_SECONDS))
                return False
            deadline = time.monotonic() + min(seconds, IDLE_SECONDS)
            client.idle()
            heard = bool(client.idle_check())
            while not heard and not stop.is_set() and (left := deadline - time.monotonic()) > 0:
                heard = bool(select.select([client.socket()], [], [], min(left, 0.5))[0])
            # This awaits a reply, and so finds out if the connection has silently died.
            return bool(client.idle_done()[1]) or heard

    def close(self) -> None:
        # LOGOUT on a dead connection would only wait for the time-out.
        with suppress(OSError):
            self._client.shutdown()

    def _start(self, user: str, secret: str, oauth2: bool) -> None:
        client = self._client
        client._imap.debug = 0  # imapclient has it describe all traffic, for a debug log
        client.folder_encode = False  # names go back to the server just as they came
        try:
            if oauth2 and client.has_capability("AUTH=XOAUTH2"):
                client.oauth2_login(user, secret)
            elif oauth2:
                client.oauthbearer_login(user, secret)
            elif client.has_capability("AUTH=PLAIN"):
                client.plain_login(user, secret)
            else:
                client.login(user, secret)
        except exceptions.LoginError as error:
            reason = str(error).replace(secret, "...")
            passing = isinstance(error.__context__, exceptions.IMAPClientAbortError)
            kind = MailboxError if passing or "[UNAVAILABLE]" in reason else SettingsError
            raise kind(f"cannot log in: {reason}") from None
        if client.has_capability("CONDSTORE") and client.has_capability("ENABLE"):
            client.enable("CONDSTORE")
        # Other people's folders, and shared ones, are not the owner's to teach from.
        spaces = client.namespace()[1:] if client.has_capability("NAMESPACE") else ()
        prefixes = [os.fsdecode(prefix) for space in spaces for prefix, _ in space or ()]
        self._foreign = tuple(filter(None, prefixes))

    def _open(self, folder: str, readonly: bool = True) -> _State:
        self._opened = None
        reply = self._client.select_folder(folder, readonly)
        self._keywords = [flag.decode("ascii", "replace") for flag in reply.get(b"FLAGS", ())]
        state = _State(
            reply[b"UIDVALIDITY"],
            reply[b"EXISTS"],
            reply.get(b"UIDNEXT"),
            reply.get(b"HIGHESTMODSEQ"),
        )
        self._opened = folder, state
        return state

    def _search(self, state: _State) -> Listing:
        """List the open folder. Searches are many times quicker than fetching every flag."""
        if not state.exists:
            return {}
        numbers = ",".join(map(str, range(SEARCH_MESSAGES, state.exists, SEARCH_MESSAGES)))
        edges = sorted(self._client.search(numbers)) if numbers else []
        junk = [word for word in self._keywords if word.lower() in JUNK_KEYWORDS]
        not_junk = [word for word in self._keywords if word.lower() in NOT_JUNK_KEYWORDS]
        listing: Listing = {}
        prefix = f"{state.validity}/"
        for first, last in zip([1, *edges], [*edges, "*"], strict=True):
            live = f"UID {first}:{last} UNDELETED"
            uids = self._client.search(live)
            marks: dict[int, Mark] = dict.fromkeys(self._client.search(f"{live} UNSEEN"), "unread")
            for word in junk:
                query = " UNKEYWORD ".join([f"{live} KEYWORD {word}", *not_junk])
                marks |= dict.fromkeys(self._client.search(query), "junk")
            listing |= {f"{prefix}{uid}": marks.get(uid, "read") for uid in uids}
        return listing

    def _batches(self, uids: list[int]) -> Iterator[list[int]]:
        """Group messages so that no reply fills the memory."""
        sizes = self._client.fetch(uids, ["RFC822.SIZE"]) if len(uids) > 1 else {}
        batch: list[int] = []
        total = 0
        for uid in uids:
            size = sizes.get(uid, {}).get(b"RFC822.SIZE", 0)
            if batch and total + size > FETCH_BYTES:
                yield batch
                batch, total = [], 0
            batch.append(uid)
            total += size
        yield batch

    def _fetch(self, folder: str, uids: list[int]) -> Iterator[tuple[int, bytes]]:
        try:
            replies = self._client.fetch(uids, [f"BODY.PEEK[]<0.{MAX_BYTES}>"])
        except exceptions.IMAPClientAbortError:
            raise
        except exceptions.IMAPClientError as error:
            # One damaged or newly expunged message fails the whole command.
            if len(uids) == 1:
                self._warn(f"cannot read UID {uids[0]} in {decode_name(folder)}: {error}")
            else:
                for uid in uids:
                    yield from self._fetch(folder, [uid])
            return
        for uid, reply in replies.items():
            raw = reply.get(b"BODY[]<0>") or reply.get(b"BODY[]")
            if isinstance(raw, bytes):
                yield uid, raw

    def _remove(self, uids: list[int]) -> None:
        self._client.add_flags(uids, [DELETED], silent=True)
        self._client.uid_expunge(uids)


def _uids(names: Sequence[str], state: _State) -> list[int]:
    """Return the UIDs that still mean the same messages."""
    parts = (name.partition("/") for name in names)
    return sorted(int(uid) for validity, _, uid in parts if int(validity) == state.validity)


def _context(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file and os.path.expanduser(ca_file))
    except OSError as error:
        raise SettingsError(f"cannot read certificates from {ca_file}: {error}") from error


@contextmanager
def _errors(action: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise SettingsError(
            f"the server's certificate is not trusted ({error.verify_message}); "
            "for a private authority, use --ca-file"
        ) from error
    except exceptions.IMAPClientReadOnlyError as error:
        raise RefusedError(f"cannot {action}: {error}") from error
    except (OSError, exceptions.IMAPClientAbortError, exceptions.ProtocolError) as error:
        raise MailboxError(f"cannot {action}: {error}") from error
    except exceptions.IMAPClientError as error:
        raise RefusedError(f"cannot {action}: {error}") from error
