"""Find the mail at a path, or in an index of paths, without holding a mailbox in memory.

Finding and opening are two steps, so that worker processes can read small files themselves.
A file that cannot be read is reported in its place, and never stops the rest.
"""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from io import BytesIO

from spamfilter.errors import InputError
from spamfilter.sources.formats import is_bare_message, is_mail
from spamfilter.sources.items import (
    NO_RULES,
    File,
    Message,
    Opened,
    Rules,
    Unreadable,
    reason_for,
)
from spamfilter.sources.layout import is_maildir, mail_names, why_empty
from spamfilter.sources.streams import BLOCK_BYTES

__all__ = ["File", "Message", "Unreadable", "find_mail", "is_mail", "open_mail", "read_index"]

_PACKED = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst")


def find_mail(path: str, rules: Rules = NO_RULES) -> Iterator[File | Opened]:
    """Yield the mail in a file, folder, Maildir, `file:place` or `-`, lazily and in order."""
    if path == "-":
        yield from _stream(path, rules)
        return
    try:
        status = os.stat(path)
    except OSError as error:
        from spamfilter.sources.places import file_holding, open_place

        if file := file_holding(path):
            yield from _sifted(open_place(file, path, rules), rules)
        else:
            yield Unreadable(path, reason_for(error))
        return
    if stat.S_ISREG(status.st_mode) and _is_small(path, status.st_size):
        yield File(path, status.st_size, rules)
    elif stat.S_ISDIR(status.st_mode):
        found = _walk(path, rules)
        yield next(found, None) or Unreadable(path, why_empty(_maildir_with_mail(path)))
        yield from found
    else:
        yield from _stream(path, rules)


def open_mail(item: File | Opened) -> Iterator[Opened]:
    """Return the messages in a File. Anything else passes through."""
    if not isinstance(item, File):
        return iter((item,))
    path, size, rules, named = item
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            content = os.read(descriptor, size + 1)
        finally:
            os.close(descriptor)
    except OSError as error:
        return iter((Unreadable(path, reason_for(error)),))
    if len(content) != size:  # it has changed since it was found
        return _stream(path, rules, named)
    is_text = content.find(0, 0, 157) < 0  # and not a tar that opens with "To: all.eml"
    if is_text and is_bare_message(content):
        return _sifted((Message(path, content),), rules)

    from spamfilter.sources.opener import Opener  # one plain message need not wait for it

    if is_text and content.startswith(b"From "):
        return _sifted(_or_why(Opener().text(path, content, iter(())), path, named), rules)
    return _sifted(_or_why(Opener(rules).open(path, BytesIO(content)), path, named), rules)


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
                if "\0" in line:
                    raise InputError(
                        f"{path}, line {number}: expected text, but found a NUL;"
                        " save the index as UTF-8"
                    )
                label = words[0].lower()
                if label not in ("spam", "ham") or len(words) < 2:
                    raise InputError(
                        f"{path}, line {number}: expected 'spam PATH' or 'ham PATH',"
                        f" not {line.strip()[:60]!r}"
                    )
                empty = False
                listed = os.path.join(folder, words[1])
                yield label, "./-" if listed == "-" else listed
    except OSError as error:
        raise InputError(f"{path}: {reason_for(error)}") from error
    if empty:
        raise InputError(f"{path}: the index lists no mail")


def _is_small(path: str, size: int) -> bool:
    # The name only says who reads the file: a small archive may hold a large mailbox.
    return size < BLOCK_BYTES and not path[-5:].lower().endswith(_PACKED)


def _stream(path: str, rules: Rules, named: bool = True) -> Iterator[Opened]:
    from spamfilter.sources.opener import Opener

    if path == "-" and sys.stdin is None:
        yield Unreadable(path, "standard input is closed")
        return
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            yield from _sifted(_or_why(Opener(rules).open(path, file), path, named), rules)
    except OSError as error:
        yield Unreadable(path, reason_for(error))


def _or_why(found: Iterator[Opened], path: str, named: bool) -> Iterator[Opened]:
    if named:
        yield next(found, None) or Unreadable(path, "holds only deleted mail")
    yield from found


def _sifted(opened: Iterable[Opened], rules: Rules) -> Iterator[Opened]:
    return rules.sift(opened) if rules.sift else iter(opened)


def _walk(root: str, rules: Rules) -> Iterator[File | Opened]:
    """Yield the mail under `root`, but none from another Maildir, which may hold another class."""
    maildir = _is_maildir(root)
    objection = None if maildir else rules.objection
    seen = {os.path.realpath(root)}
    above = os.path.join(os.path.realpath(root), "")
    tops = [os.path.join(root, name) for name in ("new", "cur")] if maildir else [root]
    stack = [(top, "") for top in tops if os.path.isdir(top)]  # with no name, a folder to enter
    while stack:
        path, name = stack.pop()
        try:
            if not name:
                prefix = os.path.join(path, "")
                stack += [(prefix + name, name) for name in reversed(mail_names(os.listdir(path)))]
                continue
            status = os.stat(path)
        except OSError as error:
            yield Unreadable(path, reason_for(error))
            continue
        if stat.S_ISREG(status.st_mode):
            if not status.st_size and os.path.exists(f"{path}.msf"):
                continue  # an empty folder of Thunderbird's
            if objection and (reason := objection(name)):
                yield Unreadable(path, reason)
            elif _is_small(path, status.st_size):
                yield File(path, status.st_size, rules, False)
            else:
                yield from _stream(path, rules, named=False)
        elif stat.S_ISDIR(status.st_mode) and not maildir and not _is_maildir(path):
            # A link may lead back to a folder already read, or up to the root's neighbours.
            real = os.path.realpath(path)
            if objection and (reason := objection(name)):
                yield Unreadable(path, reason)
            elif real not in seen and not above.startswith(os.path.join(real, "")):
                seen.add(real)
                stack.append((path, ""))


def _is_maildir(path: str) -> bool:
    return is_maildir(lambda name: os.path.isdir(os.path.join(path, name)))


def _maildir_with_mail(root: str) -> str | None:
    for folder, subfolders, _ in os.walk(root):
        subfolders.sort()
        if folder != root and _is_maildir(folder) and next(_walk(folder, NO_RULES), None):
            return folder
    return None
