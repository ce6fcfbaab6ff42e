"""Lessons that wait in a folder, so that a mail server's hook need not find the daemon running.

A file is one lesson: `spam USER` or `ham USER` on the first line, then the message. Names sort
in the order of the lessons. One that starts with a dot is still being written. The folder's
permissions say who may teach, as a socket's do; contrib/dovecot/spamfilter-learn is the writer.
"""

import os
import re
import stat
import time
from collections.abc import Callable
from pathlib import Path

from spamfilter.errors import InputError, StoreError
from spamfilter.mail.limits import MAX_BYTES
from spamfilter.system.log import cause, log

POLL, RETRY = 0.2, 5.0
ABANDONED = 3600  # seconds after which nobody will finish a half-written file
MAX_LINE = 1024

_FIRST_LINE = re.compile(rb"(spam|ham) (.+)\n")

# Takes a message, its label and its user. Raises StoreError or OSError if it may succeed later.
Learn = Callable[[bytes, str, str], object]


def take_spooled(folder: Path, learn: Learn) -> None:
    """Learn what is in `folder`, and whatever comes, for ever."""
    reported = None
    while True:
        try:
            drain(folder, learn)
            reported = None
        except (StoreError, OSError) as fault:
            if reported != (reported := cause(fault)):
                log.warning(f"spooled lessons must wait: {reported}")
        time.sleep(RETRY if reported else POLL)


def drain(folder: Path, learn: Learn) -> None:
    """Learn each lesson, oldest first, and only then delete it. None overtakes one that waits."""
    for path in sorted(folder.iterdir()):
        try:
            found = path.lstat()
        except FileNotFoundError:  # its writer has just given it its final name
            continue
        if stat.S_ISDIR(found.st_mode):
            continue
        if not path.name.startswith("."):
            _take(path, learn)
        elif time.time() - found.st_mtime < ABANDONED:
            continue
        path.unlink(missing_ok=True)


def _take(path: Path, learn: Learn) -> None:
    try:
        learn(*_read(path))
    except (StoreError, OSError):
        raise
    except Exception as fault:  # it would fail again, and hold up all the others
        log.warning(f"dropped a spooled lesson: {cause(fault)}")


def _read(path: Path) -> tuple[bytes, str, str]:
    # A link would have us read, with our rights, a file that its maker cannot.
    found = path.lstat()
    if not stat.S_ISREG(found.st_mode) or found.st_nlink > 1:
        raise InputError("it is not a plain file")
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        first = _FIRST_LINE.fullmatch(file.readline(MAX_LINE))
        if not first:
            raise InputError("its first line is not a label and a user")
        return file.read(MAX_BYTES), first[1].decode(), first[2].decode()
