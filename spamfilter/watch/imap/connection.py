"""One verified, logged-in IMAP connection, and what its errors mean."""

import os
import re
import select
import socket
import ssl
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from threading import Event
from typing import Any, NamedTuple

from imapclient import DELETED, IMAPClient, SocketTimeout, exceptions
from imapclient.response_parser import parse_fetch_response, parse_message_list

from spamfilter.errors import SettingsError
from spamfilter.settings.watch import Account, MailboxSettings
from spamfilter.watch.mailbox import BusyError, LoginError, MailboxError, RefusedError, decode_name
from spamfilter.watch.target import read_secret

TIMEOUT_SECONDS = 120
GREETING_SECONDS = 15  # a port that expects TLS says nothing at all
SEARCH_MESSAGES = 50_000  # imaplib refuses a reply line of over a million bytes
# Dovecot answers a request for a message that it cannot read by closing the connection.
HANG_UPS = (exceptions.IMAPClientAbortError, ConnectionError, ssl.SSLEOFError)
# How servers say "not now": by the codes of RFC 5530, or in Gmail's and Microsoft's words.
_BUSY = re.compile(
    r"\[(?:UNAVAILABLE|INUSE|LIMIT)\]|throttl|bandwidth|try again later|but not connected"
    r"|(?:too many|maximum number of) (?:\w+ )*(?:connections|sessions)",
    re.IGNORECASE,
)

_USE_OAUTH = "use --oauth2, with a --password-command that prints an access token"
_VERSION = version("spamfilter")

Reply = dict[bytes, Any]


class Opened(NamedTuple):
    """A folder as it was when opened. With a `modseq`, any change at all shows here."""

    folder: str = ""
    readonly: bool = True
    validity: int = 0
    exists: int = 0
    next_uid: int | None = None
    modseq: int | None = None

    def name(self, uid: int) -> str:
        """Return a copy's name."""
        return f"{self.validity}/{uid}"

    def uids(self, names: Iterable[str]) -> list[int]:
        """Return the UIDs that still mean the same messages."""
        parts = (name.partition("/") for name in names)
        return [int(uid) for validity, _, uid in parts if int(validity) == self.validity]


class ImapConnection(IMAPClient):  # type: ignore[misc]
    """Never leaves a folder with CLOSE, which would expunge what the owner has flagged."""

    def __init__(self, account: Account, settings: MailboxSettings, secret: str) -> None:
        self._account, self._settings = account, settings
        self.opened = Opened()
        self.keywords: list[str] = []
        self._storable: set[bytes] = set()
        self._ranges: list[str] = []
        self._missed_news = False
        self._connect(secret)

    def reconnect(self) -> None:
        """Log in afresh, and open the same folder. Any failure ends the session."""
        last, folder = self.opened, decode_name(self.opened.folder)
        self.close()
        try:
            self._connect(read_secret(self._settings, self._account))
            with plain_errors(f"open {folder} again"):
                self.open(last.folder, last.readonly)
        except RefusedError as error:
            raise MailboxError(str(error)) from error
        if self.opened.validity != last.validity:
            raise MailboxError(f"{folder} has been numbered afresh")
        self._missed_news = True

    def close(self) -> None:
        """Hang up. LOGOUT on a dead connection would only wait for the time-out."""
        with suppress(OSError):
            self.shutdown()

    def open(self, folder: str, readonly: bool) -> Opened:
        """Open a folder."""
        self.opened = Opened()
        reply = self.select_folder(folder, readonly)
        self.opened = Opened(
            folder,
            readonly,
            reply[b"UIDVALIDITY"],
            reply[b"EXISTS"],
            reply.get(b"UIDNEXT"),
            reply.get(b"HIGHESTMODSEQ"),
        )
        self._storable = set(reply.get(b"PERMANENTFLAGS", ()))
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

    def search(self, criteria: str) -> list[int]:
        """Return the UIDs that match. Some servers answer in several lines."""
        lines = self._raw_command_untagged(b"SEARCH", [criteria.encode()])
        return [uid for line in lines for uid in parse_message_list([line])]

    def holds(self, name: str) -> bool:
        """Whether a copy is still in the open folder."""
        self.noop()
        return any(self.search(f"UID {uid} UNDELETED") for uid in self.opened.uids([name]))

    def fetch_some(self, uids: Sequence[int], items: str) -> tuple[dict[int, Reply], str]:
        """Return what the server gave, even if it then refused the rest, and its last words."""
        tag = self._imap._command("UID", "FETCH", ",".join(map(str, uids)), f"({items})")
        try:
            words = self._imap._command_complete("FETCH", tag)[1][0].decode("utf-8", "replace")
        except exceptions.IMAPClientAbortError:
            raise
        except exceptions.IMAPClientError as error:
            words = str(error)
        lines = self._imap.untagged_responses.pop("FETCH", [None])
        return dict(parse_fetch_response(lines, normalise_times=False)), words

    def move_one(self, uid: int, target: str) -> str | None:
        """Move a message, by MOVE or else by UIDPLUS. Return its new name, if that is told."""
        self._imap.untagged_responses.pop("COPYUID", None)
        (self.move if self.has_capability("MOVE") else self.copy)([uid], target)
        told = self._imap.untagged_responses.pop("COPYUID", [b""])[-1] or b""
        if not self.has_capability("MOVE"):
            self.expunge_one(uid)
        found = re.fullmatch(rb"(\d+) \d+ (\d+)", told)
        return b"/".join(found.groups()).decode() if found else None

    def expunge_one(self, uid: int) -> None:
        """Remove a message, and none of those that the owner has flagged as deleted."""
        self.add_flags([uid], [DELETED], silent=True)
        self.uid_expunge([uid])

    def set_keyword(self, uid: int, keyword: str, is_on: bool) -> None:
        """Give a message a keyword or take it away, if the folder can keep one. Exchange cannot."""
        if self._storable & {b"\\*", keyword.encode()}:
            # A refusal is no reason to leave the message. A lost connection will show again.
            with suppress(exceptions.IMAPClientError):
                (self.add_flags if is_on else self.remove_flags)([uid], [keyword], silent=True)

    def idle(self) -> None:
        """Begin IDLE. Microsoft's servers give any news before they agree to it."""
        tag = self._idle_tag = self._imap._command("IDLE")
        while self._imap._get_response() is not None:
            if refusal := self._imap.tagged_commands[tag]:
                raise exceptions.IMAPClientError(refusal[1][0].decode("utf-8", "replace"))

    def take_news(self) -> bool:
        """Whether the open folder may have changed since the last call."""
        news = self._imap.untagged_responses
        if "FLAGS" in news:
            self.keywords = news["FLAGS"][-1].decode("ascii", "replace").strip("()").split()
        changed = self._missed_news or not news.keys().isdisjoint(("EXISTS", "EXPUNGE", "FETCH"))
        news.clear()
        self._missed_news = False
        return changed

    def listen(self, seconds: float, stop: Event) -> bool:
        """Sit in IDLE. Return true as soon as the server says anything."""
        deadline = time.monotonic() + seconds
        self.idle()
        heard = self.take_news() or bool(self.idle_check())
        while not heard and not stop.is_set() and (left := deadline - time.monotonic()) > 0:
            heard = bool(select.select([self.socket()], [], [], min(left, 0.5))[0])
        # This awaits a reply, and so finds out if the connection has silently died.
        return bool(self.idle_done()[1]) or heard

    def _connect(self, secret: str) -> None:
        account, context = self._account, _tls_context(self._settings.ca_file)
        has_tls = account.scheme == "imaps"
        timeout = SocketTimeout(GREETING_SECONDS, TIMEOUT_SECONDS)
        with plain_errors("connect"), _naming_a_wrong_port(account, context):
            super().__init__(
                account.host, account.port, ssl=has_tls, ssl_context=context, timeout=timeout
            )
            # imaplib sends some commands in pieces, and each would wait for an ACK.
            self.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._imap.debug = 0  # imapclient has it describe all traffic, for a debug log
        self._imap._encoding = "utf-8"  # or LOGIN would fail on a password that is not ASCII
        self.folder_encode = False  # names go back to the server just as they came
        try:
            if not has_tls:
                self._start_tls(context)
            self._log_in(account.user, secret, bool(self._settings.oauth2))
        except BaseException:
            self.close()
            raise

    def _start_tls(self, context: ssl.SSLContext) -> None:
        with plain_errors("start TLS"):
            if self._imap.state != "NONAUTH" or not self.has_capability("STARTTLS"):
                raise SettingsError(
                    "the server does not offer STARTTLS, and nothing is sent in plain text",
                    "use imaps:// with its TLS port, which is usually 993",
                )
            self.starttls(context)

    def _log_in(self, user: str, secret: str, oauth2: bool) -> None:
        with plain_errors("log in"):
            wants_token = not oauth2 and self.has_capability("LOGINDISABLED")
            try:
                if oauth2 and self.has_capability("AUTH=XOAUTH2"):
                    self.oauth2_login(user, secret)
                elif oauth2:
                    self.oauthbearer_login(user, secret)
                else:
                    self._log_in_by_password(user, secret)
            except exceptions.LoginError as error:
                reason = str(error).replace(secret, "...")
                dropped = isinstance(error.__context__, exceptions.IMAPClientAbortError)
                if dropped or is_busy(error):
                    raise MailboxError(f"cannot log in: {reason}") from None
                fix = _USE_OAUTH if wants_token else None
                raise LoginError(f"cannot log in: {reason}", fix) from None
            if self.has_capability("ID"):  # some servers open no folder until they have it
                self._imap._simple_command("ID", f'("name" "spamfilter" "version" "{_VERSION}")')
            if self.has_capability("CONDSTORE") and self.has_capability("ENABLE"):
                self.enable("CONDSTORE")

    def _log_in_by_password(self, user: str, secret: str) -> None:
        """Prefer LOGIN, as iCloud offers PLAIN but can refuse it. Only PLAIN is made for UTF-8."""
        may_log_in = not self.has_capability("LOGINDISABLED")
        is_ascii = (user + secret).isascii() and (user + secret).isprintable()
        if self.has_capability("AUTH=PLAIN") and not (may_log_in and is_ascii):
            self.plain_login(user, secret)
        elif may_log_in:
            self.login(self._imap._quote(user), secret)  # imaplib quotes only the password
        else:
            raise LoginError("cannot log in: the server takes no passwords", _USE_OAUTH)

    def _poll_socket(self, sock: Any, timeout: Any = None) -> bool:
        """Make `idle_check` read at once: news can come with "+ idling", and wait in a buffer."""
        return True


def is_busy(answer: object) -> bool:
    """Whether a server's answer means that it wants to be asked later."""
    return bool(_BUSY.search(str(answer)))


def _tls_context(ca_file: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file and os.path.expanduser(ca_file))
    except OSError as error:
        raise SettingsError(f"cannot read certificates from {ca_file}: {error}") from error
    if ca_file:
        # From Python 3.13 on, the default demands extensions that `openssl req -x509` leaves out.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


@contextmanager
def _naming_a_wrong_port(account: Account, context: ssl.SSLContext) -> Iterator[None]:
    port = f"port {account.port}"
    try:
        yield
    except ConnectionRefusedError as error:
        usual = "imaps:// is usually on 993, and imap:// on 143"
        raise MailboxError(f"cannot connect: nothing listens on {port}", usual) from error
    except (OSError, exceptions.IMAPClientError) as error:
        if getattr(error, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            fix = "write imap:// for STARTTLS, or name the TLS port, which is usually 993"
            raise SettingsError(f"{port} does not begin with TLS", fix) from error
        if "unexpected response" in str(error):
            raise SettingsError(f"{port} is not an IMAP server's ({error})") from error
        if account.scheme == "imap" and _begins_with_tls(account, context):
            fix = "write imaps://, or name the STARTTLS port, which is usually 143"
            raise SettingsError(f"{port} expects TLS from the start", fix) from error
        if isinstance(error, exceptions.IMAPClientError):  # BYE in place of a greeting
            raise MailboxError(f"cannot connect: {error}") from error
        raise


def _begins_with_tls(account: Account, context: ssl.SSLContext) -> bool:
    try:
        with socket.create_connection((account.host, account.port), GREETING_SECONDS) as plain:
            context.wrap_socket(plain, server_hostname=account.host).close()
    except OSError as error:
        return isinstance(error, ssl.SSLCertVerificationError)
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
        kind = BusyError if is_busy(error) else RefusedError
        raise kind(f"cannot {action}: {error}") from error
