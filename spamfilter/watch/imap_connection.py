"""One verified, logged-in IMAP connection, and what its errors mean."""

import os
import select
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event
from typing import Any, NamedTuple

from imapclient import IMAPClient, exceptions

from spamfilter.errors import SettingsError
from spamfilter.settings.watch import Account
from spamfilter.watch.mailbox import MailboxError, RefusedError

TIMEOUT_SECONDS = 120
SEARCH_MESSAGES = 50_000  # imaplib refuses a reply line of over a million bytes
# Dovecot answers a request for a message that it cannot read by closing the connection.
HANG_UPS = (exceptions.IMAPClientAbortError, ConnectionError, ssl.SSLEOFError)


class Opened(NamedTuple):
    """A folder as it was when opened. With a `modseq`, any change at all shows here."""

    folder: str
    validity: int
    exists: int
    next_uid: int | None
    modseq: int | None


class ImapConnection(IMAPClient):  # type: ignore[misc]
    """Never leaves a folder with CLOSE, which would expunge what the owner has flagged."""

    def __init__(self, account: Account, ca_file: str | None) -> None:
        try:
            context = ssl.create_default_context(cafile=ca_file and os.path.expanduser(ca_file))
        except OSError as error:
            raise SettingsError(f"cannot read certificates from {ca_file}: {error}") from error
        with plain_errors("connect"):
            super().__init__(
                account.host, account.port, ssl_context=context, timeout=TIMEOUT_SECONDS
            )
            # imaplib sends some commands in pieces, and each would wait for an ACK.
            self.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._imap.debug = 0  # imapclient has it describe all traffic, for a debug log
        self._imap._encoding = "utf-8"  # or LOGIN would fail on a password that is not ASCII
        self.folder_encode = False  # names go back to the server just as they came
        self.opened: Opened | None = None
        self.keywords: list[str] = []
        self._ranges: list[str] = []

    def log_in(self, user: str, secret: str, oauth2: bool) -> None:
        """Log in with a password, or with an access token."""
        with plain_errors("log in"):
            try:
                if oauth2 and self.has_capability("AUTH=XOAUTH2"):
                    self.oauth2_login(user, secret)
                elif oauth2:
                    self.oauthbearer_login(user, secret)
                elif self.has_capability("AUTH=PLAIN"):
                    self.plain_login(user, secret)
                else:
                    # imaplib quotes only the password.
                    self.login(self._imap._quote(user), secret)
            except exceptions.LoginError as error:
                reason = str(error).replace(secret, "...")
                dropped = isinstance(error.__context__, exceptions.IMAPClientAbortError)
                kind = MailboxError if dropped or "[UNAVAILABLE]" in reason else SettingsError
                raise kind(f"cannot log in: {reason}") from None
            if self.has_capability("CONDSTORE") and self.has_capability("ENABLE"):
                self.enable("CONDSTORE")

    def close(self) -> None:
        """Hang up. LOGOUT on a dead connection would only wait for the time-out."""
        with suppress(OSError):
            self.shutdown()

    def open(self, folder: str, readonly: bool) -> Opened:
        """Open a folder."""
        self.opened = None
        reply = self.select_folder(folder, readonly)
        self.opened = Opened(
            folder,
            reply[b"UIDVALIDITY"],
            reply[b"EXISTS"],
            reply.get(b"UIDNEXT"),
            reply.get(b"HIGHESTMODSEQ"),
        )
        self.take_news()
        # UIDs can be far apart, so ask which ones split the folder evenly.
        numbers = ",".join(map(str, range(SEARCH_MESSAGES, self.opened.exists, SEARCH_MESSAGES)))
        edges = sorted(self.search(numbers)) if numbers else []
        ranges = zip([1, *edges], [*edges, "*"], strict=True)
        self._ranges = [f"UID {first}:{last}" for first, last in ranges] if edges else ["ALL"]
        return self.opened

    def find(self, criteria: str, since: int = 0) -> list[int]:
        """Search the open folder, however large it is, or only from one UID on."""
        parts = [f"UID {since}:*"] if since else self._ranges
        return [uid for part in parts for uid in self.search(f"{part} {criteria}")]

    def take_news(self) -> bool:
        """Whether the server has mentioned a change to the open folder since the last call."""
        news = self._imap.untagged_responses
        if "FLAGS" in news:
            self.keywords = news["FLAGS"][-1].decode("ascii", "replace").strip("()").split()
        changed = not news.keys().isdisjoint(("EXISTS", "EXPUNGE", "FETCH"))
        news.clear()
        return changed

    def listen(self, seconds: float, stop: Event) -> bool:
        """Sit in IDLE. Return true as soon as the server says anything."""
        deadline = time.monotonic() + seconds
        self.idle()
        heard = bool(self.idle_check())
        while not heard and not stop.is_set() and (left := deadline - time.monotonic()) > 0:
            heard = bool(select.select([self.socket()], [], [], min(left, 0.5))[0])
        # This awaits a reply, and so finds out if the connection has silently died.
        return bool(self.idle_done()[1]) or heard

    def _poll_socket(self, sock: Any, timeout: Any = None) -> bool:
        """Make `idle_check` read at once: news can come with "+ idling", and wait in a buffer."""
        return True


@contextmanager
def plain_errors(action: str) -> Iterator[None]:
    """Tell a lost connection from a refusal, and both from a fault in the settings."""
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise SettingsError(
            f"the server's certificate is not trusted ({error.verify_message}); "
            "for a private authority, use --ca-file"
        ) from error
    except (OSError, exceptions.IMAPClientAbortError, exceptions.ProtocolError) as error:
        raise MailboxError(f"cannot {action}: {error}") from error
    except exceptions.IMAPClientError as error:
        raise RefusedError(f"cannot {action}: {error}") from error
