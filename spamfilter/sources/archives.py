"""The members of zip and tar archives, one at a time. Nothing is unpacked to disk."""

import os
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple, cast

from spamfilter.sources.folders import Entries
from spamfilter.sources.items import NOT_MAIL, FormatError
from spamfilter.sources.streams import (
    Allowance,
    BlockFile,
    Blocks,
    CappedFile,
    FatalError,
    blocks_of,
    counted,
    faults,
)
from spamfilter.system.terminal import printable

_MAX_NAME = 1024
_FREE_ZIP_DIRECTORY = 1 << 19
_ZIP_ENCRYPTED = 0x1
# `zipfile` lacks some of the other methods, and lets the rest expand without bound.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class Member(NamedTuple):
    """A file or a folder in an archive. Its content can be read until the next is taken."""

    name: str
    is_folder: bool
    content: Blocks
    link: str = ""  # the member that has the content; Dovecot copies a message by linking it
    refusal: str = ""  # why its content cannot be read


def listing(
    members: Iterator[Member], allowance: Allowance
) -> tuple[dict[str, Entries], dict[str, str]]:
    """Return what each folder holds, and for each file the member that has its content."""
    folders: dict[str, Entries] = {"": {}}
    files = {}
    try:
        for path, is_folder, _, link, _ in members:
            if is_folder:
                folders.setdefault(path, {})
            else:
                files[path] = link or path
            is_listed = False
            while path and not is_listed:  # the folders above it need not be members
                allowance.spend()
                path, _, name = path.rpartition("/")
                is_listed = path in folders
                folders.setdefault(path, {})[name] = is_folder
                is_folder = True
    except FatalError:
        raise
    except FormatError:
        pass  # reading the content meets it again, after the members that are whole
    return folders, files


def open_zip(file: IO[bytes], allowance: Allowance) -> Callable[[], Iterator[Member]]:
    """Read a zip's directory, and return a way to go through its members."""
    size = file.seek(0, os.SEEK_END)
    allowance.earn(size)
    # `zipfile` holds the directory in ten times its size. Real mail's is a small part.
    reason = "a zip archive with far more names than content; if you trust it, unpack it first"
    capped = CappedFile(file, _FREE_ZIP_DIRECTORY + size // 4, reason)
    with faults("zip archive damaged or cut short"):
        archive = zipfile.ZipFile(cast(IO[bytes], capped))
    capped.room += size  # enough for each member once
    capped.reason = "a zip archive whose members overlap"
    if {"[Content_Types].xml", "META-INF/manifest.xml"}.intersection(archive.namelist()):
        raise FormatError(NOT_MAIL)  # an office document
    if any("com.microsoft.__Messages" in name for name in archive.namelist()):
        raise FormatError("an Outlook OLM file; import it in Apple Mail, and export an mbox")

    def content(info: zipfile.ZipInfo) -> Blocks:
        with faults("zip archive damaged or cut short"), archive.open(info) as member:
            yield from counted(blocks_of(member.read), allowance.spend)

    def members() -> Iterator[Member]:
        for info in archive.infolist():
            path = info.filename.replace("\\", "/")  # as old Windows tools write it
            if not stat.S_ISLNK(info.external_attr >> 16):
                yield Member(_name(path), path.endswith("/"), content(info), "", _refusal(info))

    return members


def _refusal(info: zipfile.ZipInfo) -> str:
    if info.flag_bits & _ZIP_ENCRYPTED:
        return "an encrypted zip archive; unpack it with `7z x FILE`"
    if info.compress_type not in _ZIP_METHODS:
        return "a zip archive packed by a rare method; unpack it with `7z x FILE`"
    return ""


def tar_members(blocks: Blocks, allowance: Allowance) -> Iterator[Member]:
    """Yield a tar's members. Raises FormatError, after those that are whole, if it is damaged."""
    header = b""

    def count_header(data: bytes) -> None:
        nonlocal header
        header = data
        # Before Python 3.11.10, a long header takes quadratic time to parse.
        allowance.spend(len(data) + (len(data) - data.count(0)) ** 2 // 16)

    def content(info: tarfile.TarInfo) -> Blocks:
        allowance.spend(info.size if info.issparse() else 0)
        file.on_read = len
        with faults("tar archive damaged or cut short"):
            yield from blocks_of(cast(IO[bytes], tar.extractfile(info)).read)

    file = BlockFile(blocks)
    file.on_read = count_header
    with faults("tar archive damaged or cut short"):
        tar = tarfile.TarFile(fileobj=cast(IO[bytes], file), encoding="utf-8")
        while info := tar.next():
            if info.islnk():
                yield Member(_name(info.name), False, iter(()), _name(info.linkname))
            elif info.isdir() or info.isreg():
                yield Member(_name(info.name), info.isdir(), content(info))
            file.on_read = count_header
        # `tarfile` takes any header that it cannot read for the end, where only zeros belong.
        if not header or any(header) or not file.is_only_padding():
            raise EOFError


def _name(path: str) -> str:
    """Return a member's path as it is printed, and so as it can be typed."""
    return printable("/".join(p for p in path[-_MAX_NAME:].split("/") if p not in ("", ".", "..")))
