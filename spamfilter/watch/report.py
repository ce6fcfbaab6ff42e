"""What a watcher says."""

import sys
import time
from contextlib import suppress
from typing import TextIO

from spamfilter.terminal import printable

_REPEAT_SECONDS = 3600


class Report:
    """One line for each event: news to stdout unless `quiet`, and trouble to stderr."""

    def __init__(self, subject: str, quiet: bool = False) -> None:
        self.subject = printable(subject)
        self._quiet = quiet
        self._told: set[str] = set()
        self._told_since = time.monotonic()

    def say(self, text: str) -> None:
        """Tell what was chosen, learned or moved."""
        if not self._quiet:
            _write(sys.stdout, f"{self.subject}: {text}")

    def complain(self, text: str) -> None:
        """Tell of trouble."""
        _write(sys.stderr, f"spamfilter: {self.subject}: {text}")

    def note(self, text: str) -> None:
        """Like `say`, for what every scan will find again: at most once an hour."""
        if self._is_news(text):
            self.say(text)

    def warn(self, text: str) -> None:
        """Like `complain`, for what every scan will find again: at most once an hour."""
        if self._is_news(text):
            self.complain(text)

    def _is_news(self, text: str) -> bool:
        if time.monotonic() - self._told_since > _REPEAT_SECONDS:
            self._told, self._told_since = set(), time.monotonic()
        is_news = text not in self._told
        self._told.add(text)
        return is_news


def _write(stream: TextIO, line: str) -> None:
    # A log that is full or closed is no reason to stop filing mail.
    with suppress(OSError, UnicodeError):
        stream.write(f"{printable(line)}\n")
        stream.flush()
