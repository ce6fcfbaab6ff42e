"""Find the mail at a path, or in an index of paths, without holding a mailbox in memory.

Finding and opening are two steps, so that worker processes can read small files themselves.
A file that cannot be read is reported in its place, and never stops the rest.
"""

import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from spamfilter.errors import InputError
from spamfilter.mail.formats import BLOCK_BYTES, is_bare_message, is_mail, unpack

__all__ = ["File", "Message", "Unreadable", "find_mail", "is_mail", "open_mail", "read_index"]

# A Maildir name ends in ":2," and its flags; ";" or "!" stands in where a colon is not allowed.
_FLAGGED_DELETED = re.compile(r"[:;!]2,[A-Za-z]*T[A-Za-z]*$")


class Message(NamedTuple):
    """One message. `source` is its path, `path:N` for the Nth of several, or `-`."""

    source: str
    raw: bytes


class Unreadable(NamedTuple):
    """A place that gave no message, and why."""

    source: str
    reason: str


class File(NamedTuple):
    """A small file that has not been opened yet."""

    path: str
    size: int


def find_mail(path: str) -> Iterator[File | Message | Unreadable]:
    """Yield the mail in a file, folder, Maildir or `-`, lazily and in order of name."""
    if path == "-":
        yield from _stream(path)
        return
    try:
        status = os.stat(path)
    except OSError as error:
        yield Unreadable(path, _reason(error))
        return
    if stat.S_ISREG(status.st_mode):
        yield from _file(path, status.st_size)
    elif stat.S_ISDIR(status.st_mode):
        found = _walk(path)
        yield next(found, None) or Unreadable(path, _why_empty(path))
        yield from found
    else:
        yield from _stream(path)


def open_mail(item: File | Message | Unreadable) -> Iterator[Message | Unreadable]:
    """Yield the messages in a File. Anything else passes through."""
    if not isinstance(item, File):
        yield item
        return
    path, size = item
    try:
        with open(path, "rb", buffering=0) as file:
            content = file.read(size + 1)
        if len(content) != size:  # it has changed since it was found
            yield from _stream(path)
        elif is_bare_message(content):
            yield Message(path, content)
        else:
            yield from _messages(path, iter((content,)))
    except OSError as error:
        yield Unreadable(path, _reason(error))


def read_index(path: str) -> Iterator[tuple[str, str]]:
    """Yield (label, path) for each `spam|ham PATH` line; paths start at the index's folder."""
    folder = os.path.dirname(path)
    empty = True
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as lines:
            for number, line in enumerate(lines, 1):
                words = line.strip().split(maxsplit=1)
                if not words or words[0].startswith("#"):
                    continue
                label = words[0].lower()
                if label not in ("spam", "ham") or len(words) < 2 or "\0" in line:
                    raise InputError(
                        f"{path}, line {number}: expected 'spam PATH' or 'ham PATH',"
                        f" not {line.strip()[:60]!r}"
                    )
                empty = False
                listed = os.path.join(folder, words[1])
                yield label, "./-" if listed == "-" else listed
    except OSError as error:
        raise InputError(f"{path}: {_reason(error)}") from error
    if empty:
        raise InputError(f"{path}: the index lists no mail")


def _file(path: str, size: int) -> Iterator[File | Message | Unreadable]:
    # The name only says who reads the file: a small archive may hold a large mailbox.
    if size < BLOCK_BYTES and path[-3:].lower() != ".gz":
        return iter((File(path, size),))
    return _stream(path)


def _stream(path: str) -> Iterator[Message | Unreadable]:
    if path == "-" and sys.stdin is None:
        yield Unreadable(path, "standard input is closed")
        return
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            yield from _messages(path, iter(partial(file.read, BLOCK_BYTES), b""))
    except OSError as error:
        yield Unreadable(path, _reason(error))


def _messages(path: str, blocks: Iterator[bytes]) -> Iterator[Message | Unreadable]:
    for number, (raw, more) in enumerate(unpack(blocks), 1):
        source = f"{path}:{number}" if more or number > 1 else path
        yield Message(source, raw) if is_mail(raw) else Unreadable(source, "not mail")


def _walk(root: str) -> Iterator[File | Message | Unreadable]:
    """Yield the mail under `root`, but none from another Maildir, which may hold another class."""
    maildir = _is_maildir(root)
    seen = {os.path.realpath(root)}
    above = os.path.join(os.path.realpath(root), "")
    tops = [os.path.join(root, name) for name in ("new", "cur")] if maildir else [root]
    stack = [(top, True) for top in tops if os.path.isdir(top)]
    while stack:
        path, enter = stack.pop()
        try:
            if enter:
                prefix = os.path.join(path, "")
                names = sorted(filter(_may_be_mail, os.listdir(path)), reverse=True)
                stack += [(prefix + name, False) for name in names]
                continue
            status = os.stat(path)
        except OSError as error:
            yield Unreadable(path, _reason(error))
            continue
        if stat.S_ISREG(status.st_mode):
            yield from _file(path, status.st_size)
        elif stat.S_ISDIR(status.st_mode) and not maildir and not _is_maildir(path):
            # A link may lead back to a folder already read, or up to the root's neighbours.
            real = os.path.realpath(path)
            if real not in seen and not above.startswith(os.path.join(real, "")):
                seen.add(real)
                stack.append((path, True))


def _may_be_mail(name: str) -> bool:
    return not name.startswith(".") and not _FLAGGED_DELETED.search(name)


def _is_maildir(path: str) -> bool:
    # Copies often lack the empty folders, but "new" alone is too common a name to tell by.
    cur, new, tmp = (os.path.isdir(os.path.join(path, name)) for name in ("cur", "new", "tmp"))
    return cur or (new and tmp)


def _why_empty(root: str) -> str:
    for folder, subfolders, _ in os.walk(root):
        subfolders.sort()
        if folder != root and _is_maildir(folder) and next(_walk(folder), None):
            return f"mail only in subfolders, which must be named one by one, such as {folder}"
    return "no mail in this folder"


def _reason(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return "no such file"
    return (error.strerror or str(error)).lower()
