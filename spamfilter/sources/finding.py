"""Find the mail at a path, or in an index of paths, without holding a mailbox in memory.

Finding and opening are two steps, so that worker processes can read small files themselves.
A file that cannot be read is reported in its place, and never stops the rest.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from spamfilter.errors import InputError, UnreadableError
from spamfilter.sources.items import (
    NO_RULES,
    File,
    Found,
    Message,
    Opened,
    Rules,
    Unreadable,
    batches,
    reason_for,
    size_of,
)
from spamfilter.sources.signatures import is_mail, is_text

Outcome = TypeVar("Outcome")
Read = Callable[[list[bytes]], Iterable[Outcome]]  # gives one outcome for each message

SMALL_FILE = 1 << 20

_PACKED = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst")


class NamedMessages:
    """The messages that one command names inside files, as `box:3` or `mail.zip:a.eml`.

    Each file is read once for them all. A message that comes before its turn waits in memory.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = paths
        self._readings: dict[str, Iterator[Opened]] = {}
        self._waiting: dict[str, Message] = {}

    @cached_property
    def _places(self) -> dict[str | None, set[str]]:
        places = defaultdict(set)
        for path in self._paths:
            places[_file_holding(path)].add(path)
        return places

    def take(self, file: str, place: str) -> Message | None:
        """Return the message at this place, unless it needs a search of its own."""
        places = self._places[file]
        if file not in self._readings and len(places) > 1:
            self._readings[file] = _open_file(file, NO_RULES, places)
        reading = self._readings.get(file, iter(()))
        while place in places and place not in self._waiting and (item := next(reading, None)):
            if isinstance(item, Message) and item.source in places:
                self._waiting[item.source] = item
        places.discard(place)
        if not places:
            self._readings.pop(file, None)  # which closes the file
        return self._waiting.pop(place, None)


def find_mail(
    path: str, rules: Rules = NO_RULES, named: NamedMessages | None = None
) -> Iterator[File | Opened]:
    """Return the mail in a file, folder, Maildir, `file:place` or `-`, lazily and in order."""
    if path == "-":
        return _in_file(path, rules, is_named=True)
    try:
        status = os.stat(path)
    except OSError as error:
        if file := _file_holding(path):
            message = named and named.take(file, path)
            return rules.sift([message] if message else _at_place(file, path, rules))
        return iter([Unreadable(path, reason_for(error))])
    if stat.S_ISDIR(status.st_mode):
        return _in_folder(path, rules)
    return _now_or_later(path, status, rules, is_named=True)


def open_mail(item: File | Opened) -> Iterator[Opened]:
    """Return the messages in a File. Anything else passes through."""
    if not isinstance(item, File):
        return iter([item])
    path, size, rules, is_named = item
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            content = os.read(descriptor, size + 1)
        finally:
            os.close(descriptor)
    except OSError as error:
        return iter([Unreadable(path, reason_for(error))])
    # Most files are one plain message, and have not changed since they were found.
    if len(content) == size and is_text(content) and (raw := _plain_message(content)):
        return rules.sift([Message(path, raw)])
    return _in_file(path, rules, is_named)


def read_batch(
    read: Read[Outcome], batch: Sequence[Found]
) -> Iterator[tuple[int, str, Outcome] | Unreadable]:
    """Open and read some mail. Yield each message's place in `batch`, source and outcome."""
    opened = ((place, item) for place, found in enumerate(batch) for item in open_mail(found))
    # Small files may unpack to large messages, so these are batched again.
    for some in batches(opened, lambda placed: size_of(placed[1])):
        yield from _read_opened(read, some)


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


def _read_opened(
    read: Read[Outcome], opened: list[tuple[int, Opened]]
) -> list[tuple[int, str, Outcome] | Unreadable]:
    try:
        outcomes = iter(read([item.raw for _, item in opened if isinstance(item, Message)]))
        return [
            (place, item.source, next(outcomes)) if isinstance(item, Message) else item
            for place, item in opened
        ]
    except UnreadableError as error:
        if len(opened) == 1:
            return [Unreadable(opened[0][1].source, error.cause)]
        return [outcome for placed in opened for outcome in _read_opened(read, [placed])]


def _plain_message(text: bytes) -> bytes | None:
    if not text.startswith(b"From "):
        return text if is_mail(text) else None

    from spamfilter.sources.mbox import only_message

    return only_message(text)


def _file_holding(place: str) -> str | None:
    """Return the longest part of `place`, up to a colon, that names a file."""
    while place := place.rpartition(":")[0]:
        if os.path.isfile(place):
            return place
    return None


def _in_folder(root: str, rules: Rules) -> Iterator[File | Opened]:
    from spamfilter.sources.folders import on_disk, walk, why_empty

    list_folder = on_disk(root)
    paths = walk(root, list_folder, rules.objection)
    found = (item for path in paths for item in _found_in_folder(path, rules))
    yield next(found, None) or Unreadable(root, why_empty(root, list_folder))
    yield from found


def _found_in_folder(path: str | Unreadable, rules: Rules) -> Iterable[File | Opened]:
    if isinstance(path, Unreadable):
        return [path]
    try:
        status = os.stat(path)
    except OSError as error:
        return [Unreadable(path, reason_for(error))]
    if not (stat.S_ISREG(status.st_mode) and status.st_size):
        return []  # a pipe, a device or an empty mailbox
    return _now_or_later(path, status, rules, is_named=False)


def _now_or_later(
    path: str, status: os.stat_result, rules: Rules, is_named: bool
) -> Iterator[File | Opened]:
    """Read a large file now, and leave a small one to `open_mail`."""
    is_packed = path.lower().endswith(_PACKED)  # a small archive may hold a large mailbox
    if stat.S_ISREG(status.st_mode) and status.st_size < SMALL_FILE and not is_packed:
        return iter([File(path, status.st_size, rules, is_named)])
    return _in_file(path, rules, is_named)


def _in_file(path: str, rules: Rules, is_named: bool) -> Iterator[Opened]:
    found = _open_file(path, rules)
    if is_named:
        found = _or_else(found, Unreadable(path, "holds only deleted mail"))
    return rules.sift(found)


def _at_place(file: str, place: str, rules: Rules) -> Iterator[Opened]:
    what = "message" if place.rpartition(":")[2].isdigit() else "member"
    missing = Unreadable(place, f"no such {what} in {file}")
    for item in _or_else(_open_file(file, rules, {place}), missing):
        yield item
        if item.source == place:
            break


def _open_file(path: str, rules: Rules, places: Collection[str] = ()) -> Iterator[Opened]:
    from spamfilter.sources.opener import Opener  # one plain message need not wait for it

    return Opener(rules.objection, places).open(path)


def _or_else(found: Iterator[Opened], if_none: Unreadable) -> Iterator[Opened]:
    yield next(found, if_none)
    yield from found
