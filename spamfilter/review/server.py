"""Serving the page to the one person who has its key.

The key is the first part of every path. A cookie would not do: browsers send it to every port of a
host, and so to any other user's server on this machine.
"""

import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
import webbrowser
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hmac import compare_digest
from html import escape
from ipaddress import ip_address
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from waitress.server import create_server

from spamfilter.errors import SettingsError
from spamfilter.filter import SpamFilter
from spamfilter.review.pages import create_app
from spamfilter.settings.serve import parse_address, spell_address
from spamfilter.system.sockets import listening

MAX_REQUEST_BYTES = 1 << 20
_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self';"
    " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "same-origin",  # with "no-referrer", our own forms would name no Origin
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


class Guard:
    """Passes on only those requests that have the key, and come from our own pages."""

    def __init__(self, app: WSGIApplication, key: str, host: str, is_local: bool) -> None:
        self._app, self._key, self._is_local = app, key, is_local
        self._names = {"localhost", host.lower()}
        if not is_local:
            self._names.add(socket.gethostname().lower())

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        def respond(
            status: str, headers: list[tuple[str, str]], *_: object
        ) -> Callable[[bytes], object]:
            others = [header for header in headers if header[0] not in _HEADERS]
            return start_response(status, [*others, *_HEADERS.items()])

        key, _, path = environ["PATH_INFO"].removeprefix("/").partition("/")
        if refusal := self._refusal(environ, key):
            respond("403 Forbidden", [("Content-Type", "text/plain; charset=utf-8")])
            return [f"{refusal}\n".encode()]
        return self._app(environ | {"SCRIPT_NAME": f"/{key}", "PATH_INFO": f"/{path}"}, respond)

    def _refusal(self, environ: WSGIEnvironment, key: str) -> str | None:
        host, origin = environ.get("HTTP_HOST", ""), environ.get("HTTP_ORIGIN")
        if not self._is_our_host(host):
            return "This page is not served under that name. To allow it, give it to --listen."
        if not compare_digest(key.encode(), self._key.encode()):
            return "Open the whole address that `spamfilter review` printed. It is new each time."
        only_reads = environ["REQUEST_METHOD"] in ("GET", "HEAD")
        if origin not in (f"http://{host}", f"https://{host}") and (origin or not only_reads):
            return "That request did not come from this page."
        return None

    def _is_our_host(self, host: str) -> bool:
        """Anyone can point a name of theirs at this machine. The port may be a tunnel's."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or ip_address(name).is_loopback or not self._is_local
        except ValueError:
            return False


def serve(spam_filter: SpamFilter, listen: str, opens: bool) -> None:
    """Print the page's address, and serve it until a signal stops it."""
    address = parse_address(listen)
    if isinstance(address, str):
        raise SettingsError("a browser cannot reach a Unix socket", "give HOST:PORT or PORT")
    with listening(address, 0, None) as listener, ExitStack() as stack:
        bound, port = listener.getsockname()[:2]
        key, is_local = secrets.token_urlsafe(24), ip_address(bound).is_loopback
        shown = socket.gethostname() if ip_address(bound).is_unspecified else address[0]
        url = f"http://{spell_address((shown, port))}/{key}/"
        server = create_server(
            Guard(create_app(spam_filter), key, address[0], is_local),
            sockets=[listener],
            threads=8,  # some may be waiting for a mail server
            max_request_body_size=MAX_REQUEST_BYTES,
            outbuf_overflow=1 << 30,  # or a long page would wait in a temporary file
        )
        logging.getLogger("waitress").setLevel(logging.CRITICAL)  # it logs paths, with the key
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                signal.signal(number, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            print(url, flush=True)
            if not is_local:
                print("This is plain HTTP: the network can read the key and mail.", file=sys.stderr)
            print("Keep that address to yourself. Press Ctrl-C to stop.", file=sys.stderr)
            if opens and _has_desktop():
                stack.enter_context(_opened_in_browser(url))
            server.run()
    spam_filter.history.erase()


def _has_desktop() -> bool:
    is_mac = sys.platform == "darwin" and "SSH_CONNECTION" not in os.environ
    return is_mac or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


@contextmanager
def _opened_in_browser(url: str) -> Iterator[None]:
    """Every user can see a command's arguments, so the browser gets a private file instead."""
    with tempfile.NamedTemporaryFile("w", prefix="spamfilter-", suffix=".html") as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={escape(url)}">')
        file.flush()
        # Some browsers return only when they are closed.
        Thread(target=webbrowser.open, args=[Path(file.name).as_uri()], daemon=True).start()
        yield
