"""What a watcher says: one line an event, with news on stdout and trouble on stderr."""

import logging
import sys
import time
from collections.abc import MutableMapping
from typing import Any

from spamfilter.mail.reading import read_message
from spamfilter.system.log import Outlet, log, log_to

_REPEAT_SECONDS = 3600


def start_log(quiet: bool, dry_run: bool) -> None:
    """A dry run holds up no mail, and its lines are its whole result, so it waits for a reader."""
    news = Outlet(sys.__stdout__, str, may_wait=dry_run)
    news.addFilter(lambda record: record.levelno < logging.WARNING and not quiet)
    trouble = Outlet(sys.__stderr__, "spamfilter: {}".format, may_wait=dry_run)
    trouble.setLevel(logging.WARNING)
    log_to(news, trouble)


class MailboxLog(logging.LoggerAdapter[logging.Logger]):
    """Starts each line with its subject. What every scan will find again is told hourly."""

    def __init__(self, subject: str, dry_run: bool = False) -> None:
        super().__init__(log)
        self._subject, self.dry_run = subject, dry_run
        self._told: set[str] = set()
        self._told_since = time.monotonic()
        self._state = ""

    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[str, Any]:
        return f"{self._subject}: {msg}", kwargs

    def about(self, event: str, address: str, raw: bytes) -> None:
        """Tell of a message. Only a dry run gives its subject, which a log should not keep."""
        if self.dry_run:
            address += f' "{read_message(raw).subject[:70]}"'
        self.info(f"{event}: {address}")

    def state(self, text: str) -> None:
        """Log how things stand, unless that is as it was last logged."""
        if text != self._state:
            self._state = text
            self.info(text)

    def hourly(self, text: str, level: int = logging.INFO) -> None:
        """Log a line, unless it has been logged this hour."""
        if time.monotonic() - self._told_since > _REPEAT_SECONDS:
            self._told, self._told_since = set(), time.monotonic()
        if text not in self._told:
            self._told.add(text)
            self.log(level, text)

    def warn_hourly(self, text: str) -> None:
        """Like `hourly`, for trouble."""
        self.hourly(text, logging.WARNING)
