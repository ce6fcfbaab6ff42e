"""The members of zip and tar archives, one at a time. Nothing is unpacked to disk."""

import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import IO, Any, cast

from spamfilter.sources.items import NOT_MAIL, FormatError
from spamfilter.sources.streams import (
    BLOCK_BYTES,
    ITEM_BYTES,
    Allowance,
    ExpansionError,
    Reader,
    blocks_of,
    regrouped,
)
from spamfilter.system.terminal import printable

# Each member's name, and its size, or None for a folder.
Listing = dict[str, int | None]
Members = Iterator[tuple[str, Iterator[bytes]]]

_MAX_NAME = 1024
_ZIP_ENCRYPTED = 0x1
# bzip2, zstd and xz. `zipfile` puts no bound on what they expand to, so they are left packed.
_SELF_DESCRIBING = (12, 93, 95)


class Zip:
    """A zip archive, whose directory is at its end."""

    def __init__(self, file: IO[bytes], allowance: Allowance) -> None:
        with _faults("zip"):
            self._zip = zipfile.ZipFile(file)
        self._allowance = allowance
        self._files: list[tuple[str, zipfile.ZipInfo]] = []
        self.listing: Listing = {}
        for info in self._zip.infolist():
            allowance.spend(ITEM_BYTES)
            path = info.filename.replace("\\", "/")  # as old Windows tools write it
            if path.endswith("/"):
                self.listing[_name(path)] = None
            elif not stat.S_ISLNK(info.external_attr >> 16):
                self.listing[_name(path)] = info.file_size
                self._files.append((_name(path), info))
        if "[Content_Types].xml" in self.listing or "META-INF/manifest.xml" in self.listing:
            raise FormatError(NOT_MAIL)  # an office document
        if any("com.microsoft.__Messages/" in name for name in self.listing):
            raise FormatError("an Outlook OLM file; import it in Apple Mail, and export an mbox")

    def members(self, chosen: set[str]) -> Members:
        """Yield the chosen members, in the archive's order."""
        files = [(name, info) for name, info in self._files if name in chosen]
        if any(info.flag_bits & _ZIP_ENCRYPTED for _, info in files):
            raise FormatError("an encrypted zip archive; unpack it with `7z x FILE`")
        copy(self._allowance).spend(sum(info.file_size for _, info in files))
        for name, info in files:
            yield name, self._allowance.spending(regrouped(self._read(info)))

    def _read(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        if info.compress_type in _SELF_DESCRIBING:
            info = copy(info)
            info.compress_type, info.file_size = zipfile.ZIP_STORED, info.compress_size
            del info.CRC
        elif info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA):
            raise FormatError("packed by Deflate64 or another rare method; unpack it with `7z x`")
        with _faults("zip"), self._zip.open(info) as member:
            # LZMA is not bounded either, but so small a read expands to 30 MB at most.
            size = 4096 if info.compress_type == zipfile.ZIP_LZMA else BLOCK_BYTES
            yield from blocks_of(member, size)


class Tar:
    """A tar archive. It is read twice, as only the whole listing shows what is a Maildir."""

    def __init__(self, read: Callable[[Allowance], Iterator[bytes]], allowance: Allowance) -> None:
        self._read = read
        self._allowance = allowance
        self._links: dict[str, list[str]] = {}
        self.listing: Listing = {}
        trial = copy(allowance)
        try:
            for _, info in _entries(read(trial), trial):
                name = _name(info.name)
                if info.isdir() or info.isreg():
                    self.listing[name] = info.size if info.isreg() else None
                elif info.islnk():  # Dovecot copies a message to another folder by linking it
                    self.listing[name] = self.listing.get(_name(info.linkname), 0)
                    self._links.setdefault(_name(info.linkname), []).append(name)
        except ExpansionError:
            allowance.left = -1
            raise
        except FormatError:
            pass  # the second reading meets it again, after the members that are whole

    def members(self, chosen: set[str]) -> Members:
        """Yield the chosen members, in the archive's order."""
        for tar, info in _entries(self._read(self._allowance), self._allowance):
            names = [_name(info.name), *self._links.get(_name(info.name), ())]
            if info.isreg() and (name := next((n for n in names if n in chosen), None)):
                self._allowance.spend(info.size if info.issparse() else 0)
                yield name, _content(tar, info)


def _entries(
    blocks: Iterator[bytes], allowance: Allowance
) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    class Header(tarfile.TarInfo):
        def _proc_member(self, tar: tarfile.TarFile) -> Any:
            # Before Python 3.11.10, an extended header takes quadratic time to parse.
            allowance.spend(ITEM_BYTES + (self.size**2 // 4 if self.type in b"xgX" else 0))
            return super()._proc_member(tar)  # type: ignore[misc]

    reader = Reader(blocks)
    with _faults("tar"):
        tar = tarfile.TarFile(fileobj=cast(IO[bytes], reader), tarinfo=Header, encoding="utf-8")
        while info := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]
            yield tar, info
        # `tarfile` takes any header that it cannot read for the end, where only zeros belong.
        rest = reader.last_read
        if not rest:
            raise EOFError
        while rest:
            if rest.count(0) < len(rest):
                raise EOFError
            rest = reader.read(BLOCK_BYTES)


def _content(tar: tarfile.TarFile, info: tarfile.TarInfo) -> Iterator[bytes]:
    with _faults("tar"):
        yield from blocks_of(cast(IO[bytes], tar.extractfile(info)))


@contextmanager
def _faults(kind: str) -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except Exception as error:  # bad data brings errors of a dozen types out of these libraries
        raise FormatError(f"{kind} archive damaged or cut short") from error


def _name(path: str) -> str:
    """Return a member's path as it is printed, and so as it can be typed."""
    return printable("/".join(p for p in path[-_MAX_NAME:].split("/") if p not in ("", ".", "..")))
