"""Take the mail out of one file, through whatever its content shows it to be.

A file is a zip, a tar or mail, and an archive's members are mail. Any of them but a zip may be
compressed once. People have no other layers, and each would multiply what a small file can cost.
"""

import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from io import BytesIO
from itertools import chain
from typing import IO

from spamfilter.mail.limits import MAX_BYTES
from spamfilter.mail.normalising import split_emlx
from spamfilter.sources.folders import packed_folder, walk, why_empty
from spamfilter.sources.items import (
    NOT_MAIL,
    FormatError,
    Message,
    Objection,
    Opened,
    Unreadable,
    reason_for,
)
from spamfilter.sources.mbox import is_deleted, is_deleted_emlx, split_mbox
from spamfilter.sources.signatures import PADDING, format_of, is_mail, opening_separator
from spamfilter.sources.streams import (
    Allowance,
    Blocks,
    FatalError,
    blocks_of,
    counted,
    decompress,
)

_UNCOMPRESSED = (None, "msg", "tar", "zip")
# Compressed data hardly packs further, and empty frames of it are slow to read. So a byte of it
# that came out of an archive counts for so many.
_REPACKED_WEIGHT = 50


def stored_message(content: bytes) -> bytes:
    """Return the message that a mail server stored as `content`, or raise FormatError."""
    kind = format_of(content)
    if kind is None or kind in _UNCOMPRESSED:
        return content[:MAX_BYTES]
    return _gather(decompress(kind, iter((content,))), MAX_BYTES)


class Opener:
    """Opens one file. `places` name messages, members or folders to give instead of the whole."""

    def __init__(self, objection: Objection | None = None, places: Collection[str] = ()) -> None:
        self._objection = objection
        self._places = places
        self._allowance = Allowance()

    def open(self, path: str) -> Iterator[Opened]:
        """Yield what a file or `-` holds. A fault comes after the messages that are whole."""
        try:
            if path == "-" and sys.stdin is None:
                raise FormatError("standard input is closed")
            with ExitStack() as stack:
                file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
                can_reread = file.seekable() and not file.tell()
                kind, blocks = self._content(file)
                if kind not in ("tar", "zip"):
                    yield from self._mail(path, kind, blocks, whole=not self._places)
                    return
                if not can_reread:
                    from tempfile import TemporaryFile

                    file = stack.enter_context(TemporaryFile())
                    file.writelines(blocks)
                yield from self._archive(path, kind, file)
        except OSError as error:
            yield Unreadable(path, reason_for(error))

    def _content(self, file: IO[bytes]) -> tuple[str | None, Blocks]:
        return self._decompressed(counted(blocks_of(file.read), self._allowance.earn))

    def _decompressed(self, blocks: Blocks, weight: int = 0) -> tuple[str | None, Blocks]:
        """Return the format and the content of a file or a member, less any compression."""
        kind = format_of(head := next(blocks, b""))
        if kind and kind not in _UNCOMPRESSED:
            packed = counted(chain((head,), blocks), self._allowance.spend, weight)
            blocks = counted(decompress(kind, packed), self._allowance.spend)
            outer, kind = kind, format_of(head := next(blocks, b""))
            if kind not in (None, "msg", "tar"):
                raise FormatError(f"{kind} data inside {outer} data; unpack the {outer} first")
        return kind, chain((head,), blocks)

    def _mail(self, source: str, kind: str | None, blocks: Blocks, whole: bool) -> Iterator[Opened]:
        """Yield the messages of a file that is no archive: all that are live, or those named."""
        is_named = f"{source}:1" in self._places
        if kind == "msg":
            from spamfilter.sources.outlook import as_mail

            if whole or is_named:
                yield Message(source, as_mail(_gather(blocks, MAX_BYTES + 1)))
            return
        head = next(blocks).lstrip(PADDING)
        if head.startswith(b"From ") and b"\n" not in head:  # the line ends of classic Mac OS
            head, blocks = head.replace(b"\r", b"\n"), (b.replace(b"\r", b"\n") for b in blocks)
        if not opening_separator(head):
            raw, plist = split_emlx(_gather(chain((head,), blocks), MAX_BYTES))
            if is_named or (whole and not is_deleted_emlx(plist)):
                yield _checked(source, raw)
            return
        for number, (raw, more) in enumerate(split_mbox(head, blocks, self._allowance.spend), 1):
            alone = number == 1 and not more
            place = f"{source}:{number}"
            is_named = place in self._places or (alone and source == "-")
            if is_named or (whole and not is_deleted(raw, in_delivery=alone)):
                yield _checked(source if alone else place, raw)

    def _archive(self, source: str, kind: str, file: IO[bytes]) -> Iterator[Opened]:
        """Go through the members twice, as only the whole listing shows what is a Maildir."""
        from spamfilter.sources.archives import Member, listing, open_zip, tar_members

        def read_tar() -> Iterator[Member]:
            file.seek(0)
            return tar_members(self._content(file)[1], self._allowance)

        members = read_tar if kind == "tar" else open_zip(file, self._allowance)
        folders, files = listing(members(), self._allowance)
        list_folder = folders.__getitem__
        named = {place.removeprefix(f"{source}:").strip("/") for place in self._places}
        roots = sorted(named & folders.keys()) if named else [packed_folder(list_folder)]
        whole = named & files.keys()
        for path in chain.from_iterable(walk(root, list_folder, self._objection) for root in roots):
            if isinstance(path, Unreadable):
                yield path._replace(source=f"{source}:{path.source}")
            else:
                whole.add(path)
        chosen = whole | {place.rpartition(":")[0] for place in named - whole}
        # Content that is linked under several names is given once, under the first.
        names = {holder: name for name, holder in reversed(files.items()) if name in chosen}
        for member in members() if kind == "zip" else ():  # a refusal comes before any mail
            if member.refusal and member.name in names:
                raise FormatError(member.refusal)
        is_empty = True
        for member in members():
            if member.is_folder or member.name not in names:
                continue
            name = names[member.name]
            place = f"{source}:{name}"
            try:
                if head := next(member.content, b""):  # or it is an empty mailbox
                    is_empty = False
                    yield from self._member(place, chain((head,), member.content), name in whole)
            except FatalError:
                raise
            except FormatError as error:
                is_empty = False
                yield Unreadable(place, str(error))
        if roots and is_empty:
            yield Unreadable(source, why_empty(roots[0], list_folder, source))

    def _member(self, source: str, blocks: Blocks, whole: bool) -> Iterator[Opened]:
        kind, blocks = self._decompressed(blocks, _REPACKED_WEIGHT)
        if kind in ("tar", "zip"):
            raise FormatError(f"a {kind} archive inside another; unpack the outer one first")
        yield from self._mail(source, kind, blocks, whole)


def _gather(blocks: Blocks, limit: int) -> bytes:
    """Join blocks, reading no further than `limit` bytes."""
    whole = BytesIO()
    for block in blocks:
        whole.write(block[: limit - whole.tell()])
        if whole.tell() == limit:
            break
    return whole.getvalue()


def _checked(source: str, raw: bytes) -> Opened:
    return Message(source, raw) if is_mail(raw) else Unreadable(source, NOT_MAIL)
