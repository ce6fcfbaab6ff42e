"""A Maildir on disk, laid out as Maildir++ or in any of mbsync's styles.

Scanning finds out what has changed. File events only say when to scan.
"""

import math
import os
import re
import stat
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from secrets import token_hex
from threading import Event
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer

from spamfilter.errors import InputError
from spamfilter.mail.limits import MAX_BYTES
from spamfilter.mail.mime import parse
from spamfilter.sources.opener import stored_message
from spamfilter.sources.signatures import DBOX, format_of
from spamfilter.system.terminal import printable
from spamfilter.watch.mailbox import (
    ANSWERED,
    FILED,
    FILED_KEYWORD,
    FLAGGED,
    KEYWORDS,
    READ,
    Copy,
    Extent,
    Listing,
    MailboxError,
    MailFolder,
    Marks,
    RefusedError,
    Summary,
    decode_name,
    plain_run,
)

_PARTS = ("new", "cur")  # in the order that mail passes through them, so that a scan misses none
_STAMPED = (*_PARTS, "dovecot-keywords")  # all that a listing depends on
_INFO = re.compile(r"([:;!]2,)([A-Za-z]*)$")  # ";" or "!" stands in where a colon is not allowed
_UID = re.compile(r",U=\d+")  # mbsync adds this when it likes, and it holds in one folder only
_SIZE = re.compile(r",[SW]=\d+")
_FLAGS = {"S": READ, "F": FLAGGED, "R": ANSWERED}
_FILED_NAME = re.compile(r"\.M\d+R[0-9a-f]{16}\.spamfilter\b")  # as `_new_name` makes it
_HEAD_BYTES = 1 << 16
_CLOCK_TICK_NS = 2_000_000_000  # a folder can change twice within this and keep its time stamp
_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]
_SETTLE_SECONDS = 0.02  # a move is often several events


class _Scan(NamedTuple):
    stamps: object
    keywords: dict[str, str]
    files: list[set[str]]  # in new/ and in cur/
    paths: dict[str, str]  # each copy's name, and its path within the folder
    listing: Listing


class Maildir:
    """A `Mailbox` whose root is the Inbox, or holds a folder named INBOX.

    Without `links`, a folder that is reached by a symbolic link is left out.
    """

    large_bytes = math.inf

    def __init__(self, root: str, warn: Callable[[str], None], links: bool = True) -> None:
        self._root = root
        self._links = links
        self._warn = warn
        self._places: dict[str, str] = {}
        self._scans: dict[str, _Scan] = {}
        self._events: FileEvents | None = None

    def folders(self) -> list[MailFolder]:
        try:
            inboxes = [name for name in os.listdir(self._root) if name.upper() == "INBOX"]
        except OSError as error:
            raise InputError(f"cannot open the Maildir: {error.strerror}") from error
        inboxes = [name for name in inboxes if _is_folder(os.path.join(self._root, name))]
        # Some tools leave an empty cur/ beside a real INBOX.
        inbox = min(inboxes, default="." if _is_folder(self._root) else None)
        if inbox is None and os.path.isdir(f"{self._root}/mailboxes/INBOX/dbox-Mails"):
            raise InputError(f"not a Maildir, so watch it over IMAP: it is in {DBOX}")
        if inbox is None:
            raise InputError("not a Maildir: it has no cur/, and no INBOX/cur/")
        folders = []
        self._places = {}
        for place in _walk(self._root):
            if not self._links and any(is_linked(f"{self._root}/{place}/{p}") for p in _PARTS):
                continue
            name = printable(place)
            self._places[name] = os.path.join(self._root, place)
            if place == inbox:
                folders.append(MailFolder(name, "INBOX"))
            elif place != "." and (path := _path(place)) != "INBOX":
                folders.append(MailFolder(name, path))
        self._scans = {name: scan for name, scan in self._scans.items() if name in self._places}
        return folders

    def listing(self, folder: str, hurry: bool = False) -> Listing:
        try:
            self._scans[folder] = _scan(self._places[folder], self._scans.get(folder))
        except OSError as error:
            raise RefusedError(f"cannot list {folder}: {error.strerror}") from error
        return self._scans[folder].listing

    def stamps(self) -> object:
        """Return something that differs after any change to the folders last found."""
        try:
            return _stamps({self._root, *self._places.values()}, (".", *_STAMPED))
        except OSError:
            return object()

    def summaries(self, folder: str, names: Sequence[str]) -> Iterator[tuple[str, Summary]]:
        for name in names:
            with suppress(OSError):
                status = os.lstat(self._file(folder, name))
                is_delivery = self._scans[folder].paths[name].startswith("new/")
                yield name, Summary(None, status.st_size, int(status.st_mtime), is_delivery)

    def read(
        self, folder: str, names: Sequence[str], extent: Extent = "whole"
    ) -> Iterator[tuple[str, bytes]]:
        for name in names:
            try:
                raw = _read(self._file(folder, name), extent)
            except FileNotFoundError:
                continue
            except OSError as error:
                self._warn(f"cannot read {folder}/{name}: {error.strerror}")
                continue
            if raw:  # an empty file is still being written
                yield name, raw

    def address(self, folder: str, name: str) -> str:
        return printable(os.path.normpath(self._file(folder, name)))

    def copy_at(self, address: str) -> Copy | None:
        path = Path(address)
        name = _parse(path.name, {})[0]  # the rest changes when the message is read
        for folder, place in self._places.items():
            if printable(os.path.normpath(place)) == str(path.parent.parent):
                return (folder, name) if name in self.listing(folder) else None
        return None

    def search(self, folder: str, header: str, text: str) -> Iterator[str]:
        names = sorted(self.listing(folder), reverse=True)  # they begin with the time
        run = plain_run(text).lower()
        for name, head in self.read(folder, names, "headers"):
            if any(run in value.lower() for value in parse(head).headers.get(header, ())):
                yield name

    def move(self, folder: str, name: str, target: str, is_filing: bool = False) -> str | None:
        source = Path(self._file(folder, name))
        place = Path(self._places[target])
        part = source.parent.name if (place / source.parent.name).is_dir() else "cur"
        try:
            keywords = _keywords(str(place))
            new_name = _new_name(source.name, self._scans[folder].keywords, keywords, is_filing)
            os.rename(source, place / part / new_name)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not os.path.lexists(source):
                return None
            raise RefusedError(str(error.strerror)) from error
        try:
            # If a power cut undid the move after it was recorded, that would look like a rescue.
            _sync(place / part)
            _sync(source.parent)
        except OSError as error:
            raise MailboxError(f"cannot write the Maildir to disk: {error.strerror}") from error
        return printable(os.path.normpath(place / part / new_name))

    def finish_move(self, name: str) -> None:
        """A rename leaves nothing behind."""

    def wait(self, seconds: float, stop: Event) -> bool:
        if self._events is None:
            # Not before now: the first run forks, and file events need threads.
            self._events = FileEvents(self._root, self._warn)
            return True
        return self._events.wait(seconds, stop)

    def close(self) -> None:
        if self._events:
            self._events.close()

    def _file(self, folder: str, name: str) -> str:
        return f"{self._places[folder]}/{self._scans[folder].paths[name]}"


class FileEvents(events.FileSystemEventHandler):
    """Where the system gives no events, `wait` wakes up every second instead."""

    def __init__(self, root: str, warn: Callable[[str], None]) -> None:
        self._changed = Event()
        self._observer = Observer()
        try:
            self._observer.schedule(self, root, recursive=True, event_filter=_EVENTS)
            self._observer.start()
        except OSError as error:
            warn(f"no file events ({error}); scanning every second instead")

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = map(os.fsdecode, (event.src_path, event.dest_path))
        parents = {os.path.basename(os.path.dirname(path)) for path in paths}
        if event.is_directory or parents & {"new", "cur"}:
            self._changed.set()

    def wait(self, seconds: float, stop: Event) -> bool:
        """Return true after an event, or false after `seconds` or a stop."""
        deadline = time.monotonic() + seconds
        while not self._changed.wait(max(0, min(0.5, deadline - time.monotonic()))):
            if stop.is_set() or time.monotonic() >= deadline:
                return False
            if not self._observer.is_alive():
                return not stop.wait(0.5)
        time.sleep(_SETTLE_SECONDS)
        self._changed.clear()
        return True

    def close(self) -> None:
        """Stop listening."""
        if self._observer.is_alive():
            self._observer.stop()
            self._observer.join()


def is_linked(path: str) -> bool:
    """Whether a symbolic link is on the way to an absolute path."""
    return os.path.realpath(path) != os.path.normpath(path)


def _is_folder(path: str) -> bool:
    # Copies often lack the empty directories, but "new" alone is too common a name to tell by.
    has = os.path.isdir
    return has(f"{path}/cur") or (has(f"{path}/new") and has(f"{path}/tmp"))


def _walk(root: str) -> Iterator[str]:
    """Yield each folder's place under the root. One that has aliases is yielded only once."""
    seen = set()
    places, links = deque(["."]), deque[str]()
    while places or links:
        linked = not places
        place = (places or links).popleft()
        path = os.path.join(root, place)
        real, is_folder = os.path.realpath(path), _is_folder(path)
        if real in seen or (linked and not is_folder):
            continue
        seen.add(real)
        if is_folder:
            yield place
        with suppress(OSError), os.scandir(path) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                own = is_folder and entry.name in (*_PARTS, "tmp")
                # Dovecot renames a folder to ..DOVECOT-TRASHED while it deletes it.
                if entry.is_dir() and not own and not entry.name.startswith(".."):
                    inner = os.path.normpath(os.path.join(place, entry.name))
                    (links if entry.is_symlink() else places).append(inner)


def _path(place: str) -> str:
    """`.A.B` is Maildir++, `A/B` is mbsync's Verbatim, `A/.B` its Legacy and `A.B` its Flatten."""
    parts = re.split(r"[./]+" if "/" not in place else r"/\.?", place.lstrip("."))
    return "/".join(map(decode_name, parts))


def _scan(place: str, last: _Scan | None) -> _Scan:
    """List a folder. The cost beyond listing the directories is in the files that changed."""
    stamps = _stamps([place], _STAMPED)
    if last and last.stamps == stamps:
        return last
    keywords, files = _keywords(place), [_files(f"{place}/{part}") for part in _PARTS]
    if last is None or last.keywords != keywords:
        last = _Scan(None, keywords, [set(), set()], {}, {})
    paths, listing = last.paths, last.listing
    if files != last.files:
        paths, listing = dict(paths), dict(listing)
        for part, before, after in zip(_PARTS, last.files, files, strict=True):
            for file in before - after:
                name = _parse(file, keywords)[0]
                if paths.get(name) == f"{part}/{file}":
                    del paths[name], listing[name]
        for part, before, after in zip(_PARTS, last.files, files, strict=True):
            for file in after - before:
                name, marks = _parse(file, keywords)
                if marks is not None and not file.startswith("."):
                    paths[name], listing[name] = f"{part}/{file}", marks
    return _Scan(stamps, keywords, files, paths, listing)


def _files(directory: str) -> set[str]:
    try:
        return set(os.listdir(directory))
    except FileNotFoundError:
        return set()


def _stamps(places: Iterable[str], parts: Sequence[str]) -> object:
    """Return something that is equal to an earlier result only if these files are unchanged."""
    trusted_before, stamps = time.time_ns() - _CLOCK_TICK_NS, {}
    for place, part in product(places, parts):
        with suppress(FileNotFoundError):
            status = os.stat(f"{place}/{part}")
            if status.st_ctime_ns >= trusted_before:  # rsync and tar set the other time back
                return object()
            stamps[place, part] = status.st_ino, status.st_ctime_ns
    return stamps


def _parse(file: str, keywords: dict[str, str]) -> tuple[str, Marks | None]:
    """Return a file's lasting name, and its marks unless it is flagged as deleted."""
    info = _INFO.search(file)
    name, flags = (file[: info.start()], info[2]) if info else (file, "")
    name = printable(_UID.sub("", name) if ",U=" in name else name)
    if "T" in flags:
        return name, None
    marks = FILED if _FILED_NAME.search(name) else 0
    for flag in flags:
        marks |= _FLAGS.get(flag) or KEYWORDS.get(keywords.get(flag, ""), 0)
    return name, marks


def _keywords(place: str) -> dict[str, str]:
    """Return the keyword that each lower-case flag stands for in this folder."""
    try:
        text = Path(place, "dovecot-keywords").read_text("utf-8", "replace")
    except FileNotFoundError:
        return {}
    found = re.findall(r"^(\d\d?) (\S+)", text, re.MULTILINE)
    return {chr(ord("a") + int(index)): word.lower() for index, word in found if int(index) < 26}


def _new_name(
    file: str, keywords: dict[str, str], target_keywords: dict[str, str], is_filing: bool
) -> str:
    """Name a file for another folder. It keeps its flags, and the keywords that folder knows."""
    seconds, nanoseconds = divmod(time.time_ns(), 1_000_000_000)
    name = f"{seconds}.M{nanoseconds // 1000}R{token_hex(8)}."
    name += "spamfilter" if is_filing else "moved"
    name += "".join(_SIZE.findall(file))
    info = _INFO.search(file)
    if not info:
        return name
    letters = {word: letter for letter, word in target_keywords.items()}
    letters.pop(FILED_KEYWORD, None)  # here it is the name that says so
    flags = [letters.get(keywords[flag], "") if flag in keywords else flag for flag in info[2]]
    return name + info[1] + "".join(sorted(flags))


def _read(path: str, extent: Extent) -> bytes:
    # A link could lead out of the mailbox, and a pipe would never end.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return b""
        if extent == "headers" and not format_of(start := os.pread(descriptor, _HEAD_BYTES, 0)):
            return start
        return stored_message(os.read(descriptor, min(status.st_size, MAX_BYTES)))
    finally:
        os.close(descriptor)


def _sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
