"""The members of zip and tar archives, one at a time. Nothing is unpacked to disk."""

import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, cast

from spamfilter.sources.folders import Entries
from spamfilter.sources.items import NOT_MAIL, FormatError
from spamfilter.sources.streams import (
    Allowance,
    BlockFile,
    Blocks,
    CappedFile,
    ExpansionError,
    blocks_of,
    counted,
    faults,
)
from spamfilter.system.terminal import printable

_MAX_NAME = 1024
_FREE_ZIP_DIRECTORY = 2 << 20
_ZIP_ENCRYPTED = 0x1
# `zipfile` lacks some of the other methods, and lets the rest expand without bound.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class Archive:
    """The folders and files in a zip or a tar."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self.folders: dict[str, Entries] = {"": {}}
        self.files: set[str] = set()

    def members(self, chosen: set[str]) -> Iterator[tuple[str, Blocks]]:
        """Yield the name and content of each chosen file, in the archive's order."""
        raise NotImplementedError

    def _add(self, path: str, is_folder: bool) -> None:
        if is_folder:
            self.folders.setdefault(path, {})
        else:
            self.files.add(path)
        while path:  # the folders above it need not have entries of their own
            self._allowance.spend()
            path, _, name = path.rpartition("/")
            is_known = path in self.folders
            self.folders.setdefault(path, {})[name] = is_folder
            if is_known:
                break
            is_folder = True


class Zip(Archive):
    """A zip archive, whose directory is at its end."""

    def __init__(self, file: IO[bytes], size: int, allowance: Allowance) -> None:
        super().__init__(allowance)
        # `zipfile` holds the directory in ten times its size. Real mail's is a small part.
        reason = "a zip archive with far more names than content; if you trust it, unpack it first"
        capped = CappedFile(file, _FREE_ZIP_DIRECTORY + size // 4, reason)
        with faults("zip archive damaged or cut short"):
            self._zip = zipfile.ZipFile(cast(IO[bytes], capped))
        capped.room += size  # enough for each member once
        capped.reason = "a zip archive whose members overlap"
        self._infos = []
        for info in self._zip.infolist():
            path = info.filename.replace("\\", "/")  # as old Windows tools write it
            if not stat.S_ISLNK(info.external_attr >> 16):
                self._add(_name(path), path.endswith("/"))
                self._infos.append((_name(path), info))
        if self.files & {"[Content_Types].xml", "META-INF/manifest.xml"}:
            raise FormatError(NOT_MAIL)  # an office document
        if any(path.endswith("com.microsoft.__Messages") for path in self.folders):
            raise FormatError("an Outlook OLM file; import it in Apple Mail, and export an mbox")

    def members(self, chosen: set[str]) -> Iterator[tuple[str, Blocks]]:
        infos = [(name, info) for name, info in self._infos if name in chosen]
        if any(info.flag_bits & _ZIP_ENCRYPTED for _, info in infos):
            raise FormatError("an encrypted zip archive; unpack it with `7z x FILE`")
        if any(info.compress_type not in _ZIP_METHODS for _, info in infos):
            raise FormatError("a zip archive packed by a rare method; unpack it with `7z x FILE`")
        for name, info in infos:
            yield name, counted(self._content(info), self._allowance.spend)

    def _content(self, info: zipfile.ZipInfo) -> Blocks:
        with faults("zip archive damaged or cut short"), self._zip.open(info) as member:
            yield from blocks_of(member.read)


class Tar(Archive):
    """A tar archive. It is read twice, as only the whole listing shows what is a Maildir."""

    def __init__(self, read_from_start: Callable[[], Blocks], allowance: Allowance) -> None:
        super().__init__(allowance)
        self._read_from_start = read_from_start
        self._links: dict[str, list[str]] = {}
        try:
            for info, _ in self._entries():
                if info.isdir() or info.isreg() or info.islnk():
                    self._add(_name(info.name), info.isdir())
                if info.islnk():  # Dovecot copies a message to another folder by linking it
                    self._links.setdefault(_name(info.linkname), []).append(_name(info.name))
        except ExpansionError:
            raise
        except FormatError:
            pass  # the second reading meets it again, after the members that are whole

    def members(self, chosen: set[str]) -> Iterator[tuple[str, Blocks]]:
        for info, content in self._entries():
            names = [_name(info.name), *self._links.pop(_name(info.name), ())]
            if info.isreg() and (name := next((n for n in names if n in chosen), None)):
                self._allowance.spend(info.size if info.issparse() else 0)
                yield name, content

    def _entries(self) -> Iterator[tuple[tarfile.TarInfo, Blocks]]:
        header = b""

        def count_header(data: bytes) -> None:
            nonlocal header
            header = data
            # Before Python 3.11.10, a long header takes quadratic time to parse.
            self._allowance.spend(len(data) + (len(data) - data.count(0)) ** 2 // 16)

        def content(info: tarfile.TarInfo) -> Blocks:
            file.on_read = len
            with faults("tar archive damaged or cut short"):
                yield from blocks_of(cast(IO[bytes], tar.extractfile(info)).read)

        file = BlockFile(self._read_from_start())
        file.on_read = count_header
        with faults("tar archive damaged or cut short"):
            tar = tarfile.TarFile(fileobj=cast(IO[bytes], file), encoding="utf-8")
            while info := tar.next():
                yield info, content(info)
                file.on_read = count_header
            # `tarfile` takes any header that it cannot read for the end, where only zeros belong.
            if not header or any(header) or not file.is_only_padding():
                raise EOFError


def _name(path: str) -> str:
    """Return a member's path as it is printed, and so as it can be typed."""
    return printable("/".join(p for p in path[-_MAX_NAME:].split("/") if p not in ("", ".", "..")))
