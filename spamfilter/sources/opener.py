"""The one opener: take the mail out of a file, through whatever its content shows it to be.

Each format's library is imported when a file turns out to need it.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import IO, TYPE_CHECKING, NamedTuple

from spamfilter.mail.emlx import split_emlx
from spamfilter.mail.limits import MAX_BYTES
from spamfilter.sources.deleted import is_deleted, is_deleted_emlx
from spamfilter.sources.formats import PADDING, is_mail
from spamfilter.sources.items import (
    NO_RULES,
    NOT_MAIL,
    FormatError,
    Message,
    Opened,
    Rules,
    Unreadable,
    reason_for,
)
from spamfilter.sources.layout import why_empty
from spamfilter.sources.mbox import opening_length, split_mbox
from spamfilter.sources.signatures import format_of
from spamfilter.sources.streams import (
    ITEM_BYTES,
    MAX_NESTING,
    Allowance,
    ExpansionError,
    blocks_of,
    gather,
)

if TYPE_CHECKING:
    from spamfilter.sources.archives import Tar, Zip

_CONTAINERS = (None, "zip", "tar", "msg")


class _Content(NamedTuple):
    kind: str | None  # one of _CONTAINERS
    head: bytes
    rest: Iterator[bytes]
    layers: list[str]  # the compression that was undone, outermost first


def stored_message(content: bytes) -> bytes:
    """Return the message that a mail server stored as `content`, or raise FormatError."""
    allowance = Allowance()
    allowance.earn(len(content))
    found = _expand(iter((content,)), allowance, 0)
    return gather(chain((found.head,), found.rest), MAX_BYTES)


class Opener:
    """Opens one file.

    `wanted` is the source of one message, member or folder in it, to give instead of the whole.
    With `everything`, nothing is passed over for being deleted or for where it lies.
    """

    def __init__(
        self, rules: Rules = NO_RULES, wanted: str | None = None, everything: bool = False
    ) -> None:
        self._rules = rules
        self._wanted = wanted
        self._everything = everything
        self._allowance = Allowance()

    def open(self, source: str, file: IO[bytes]) -> Iterator[Opened]:
        """Yield what the file holds. A fault comes after the messages that are whole."""
        try:
            if file.seekable() and not file.tell():
                self._allowance.earn(file.seek(0, os.SEEK_END))
                file.seek(0)
                yield from self._unpack(source, blocks_of(file), 0, file)
            else:
                yield from self._unpack(source, self._allowance.earning(blocks_of(file)), 0)
        except OSError as error:
            yield Unreadable(source, reason_for(error))

    def _unpack(
        self, source: str, blocks: Iterator[bytes], depth: int, file: IO[bytes] | None = None
    ) -> Iterator[Opened]:
        content = _expand(blocks, self._allowance, depth)
        depth += len(content.layers)
        if content.kind is None:
            yield from self.text(source, content.head, content.rest, expanded=depth > 0)
        elif content.kind == "msg":
            from spamfilter.sources.outlook import as_mail

            raw = as_mail(gather(chain((content.head,), content.rest), MAX_BYTES + 1))
            if self._wanted in (None, source, f"{source}:1"):
                yield Message(source, raw)
        else:
            _check_nesting(depth)
            with ExitStack() as stack:
                yield from self._members(source, self._archive(content, file, stack), depth + 1)

    def text(
        self, source: str, head: bytes, rest: Iterator[bytes], expanded: bool = False
    ) -> Iterator[Opened]:
        """Yield the messages of an mbox, or the one in an .eml or .emlx file."""
        wanted = None if self._wanted == source else self._wanted
        keep_deleted = self._everything or wanted is not None
        head = head.lstrip(PADDING)
        if head.startswith(b"From ") and b"\n" not in head:  # the line ends of classic Mac OS
            head, rest = head.replace(b"\r", b"\n"), (b.replace(b"\r", b"\n") for b in rest)
        if not opening_length(head):
            raw, plist = split_emlx(gather(chain((head,), rest), MAX_BYTES))
            if wanted in (None, f"{source}:1") and (keep_deleted or not is_deleted_emlx(plist)):
                yield _checked(source, raw)
            return
        for number, (raw, more, flagged) in enumerate(split_mbox(head, rest), 1):
            if expanded:
                self._allowance.spend(ITEM_BYTES)
            alone = number == 1 and not more
            place = f"{source}:{number}"
            if wanted and wanted != place:
                continue
            keep = keep_deleted or (alone and source == "-")
            if keep or not flagged or not is_deleted(raw, alone):
                yield _checked(source if alone else place, raw)
            if wanted:
                return

    def _archive(self, content: _Content, file: IO[bytes] | None, stack: ExitStack) -> "Zip | Tar":
        from tempfile import TemporaryFile

        from spamfilter.sources.archives import Tar, Zip

        layers = content.layers
        # Neither kind can be read in one pass, so one that cannot be read again is set aside.
        if file is None or (layers and content.kind == "zip"):
            file, layers = stack.enter_context(TemporaryFile()), []  # noqa: SIM115
            file.writelines(chain((content.head,), content.rest))
        if content.kind == "zip":
            return Zip(file, self._allowance)
        return Tar(_rereader(file, layers), self._allowance)

    def _members(self, source: str, archive: "Zip | Tar", depth: int) -> Iterator[Opened]:
        from spamfilter.sources.members import Folder

        place = (self._wanted or "")[len(source) + 1 :]
        root = Folder.root(archive.listing)
        folder = root.below(place) if place else root.packed()
        chosen = set()
        if self._everything:
            chosen = set(archive.listing)
        elif folder is None:
            chosen = {name for name in archive.listing if f"{place}:".startswith(f"{name}:")}
            chosen = {max(chosen, key=len)} if chosen else set()
        else:
            self._wanted = None
            for name, objection in folder.files(self._rules):
                if objection:
                    yield Unreadable(f"{source}:{name}", objection)
                else:
                    chosen.add(name)
        any_mail = False
        for name, blocks in archive.members(chosen):
            try:
                for item in self._unpack(f"{source}:{name}", blocks, depth):
                    any_mail |= isinstance(item, Message)
                    yield item
            except ExpansionError:
                raise
            except FormatError as error:
                yield Unreadable(f"{source}:{name}", str(error))
        if folder and not any_mail:
            if other := folder.maildir_with_mail():
                yield Unreadable(source, why_empty(f"{source}:{other.path[:-1]}"))
            elif not chosen:
                yield Unreadable(source, "no mail in this archive")


def _expand(blocks: Iterator[bytes], allowance: Allowance, depth: int) -> _Content:
    """Undo each layer of compression."""
    layers: list[str] = []
    while (kind := format_of(head := next(blocks, b""))) and kind not in _CONTAINERS:
        from spamfilter.sources.compression import decompress

        _check_nesting(depth + len(layers))
        layers.append(kind)
        blocks = allowance.spending(decompress(kind, chain((head,), blocks)))
    return _Content(kind, head, blocks, layers)


def _rereader(file: IO[bytes], layers: list[str]) -> Callable[[Allowance], Iterator[bytes]]:
    from spamfilter.sources.compression import decompress

    def read(allowance: Allowance) -> Iterator[bytes]:
        file.seek(0)
        blocks = blocks_of(file)
        for kind in layers:
            blocks = allowance.spending(decompress(kind, blocks))
        return blocks

    return read


def _check_nesting(depth: int) -> None:
    if depth >= MAX_NESTING:
        raise FormatError(f"nested past the limit of {MAX_NESTING} layers; unpack it first")


def _checked(source: str, raw: bytes) -> Opened:
    return Message(source, raw) if is_mail(raw) else Unreadable(source, NOT_MAIL)
