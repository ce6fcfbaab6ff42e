"""Files of mail in each format, made in memory."""

import bz2
import gzip
import io
import lzma
import os
import struct
import tarfile
import zipfile

import lz4.block
import lz4.frame
import zstandard

from spamfilter.sources.finding import find_mail, open_mail
from spamfilter.sources.items import Message

SEPARATOR = b"From sender@example.com Tue Mar  5 10:00:00 2024\n"


def mail(subject="Hello", body=b"Some text.\n", headers=""):
    return f"{headers}From: sender@example.com\nSubject: {subject}\n\n".encode() + body


def mailbox(messages, separator=SEPARATOR):
    return b"".join(separator + raw + b"\n" for raw in messages)


def crlf(raw):
    return raw.replace(b"\n", b"\r\n")


def write(path, content):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb") as file:
        file.write(content)
    return path


def opened(found):
    return [item for each in found for item in open_mail(each)]


def read(path):
    return opened(find_mail(str(path)))


def raws(path):
    """Return each message's bytes, and for anything else its reason."""
    return [item.raw if isinstance(item, Message) else item.reason for item in read(path)]


def dovecot_lz4(data):
    chunks = (data[at : at + 65536] for at in range(0, len(data), 65536))
    packed = (lz4.block.compress(chunk, store_size=False) for chunk in chunks)
    head = b"Dovecot-LZ4\x0d\x2a\x9b\xc5" + (65536).to_bytes(4)
    return head + b"".join(len(chunk).to_bytes(4) + chunk for chunk in packed)


COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstandard.ZstdCompressor(write_checksum=True).compress,
    "lz4": lambda data: lz4.frame.compress(data, content_checksum=True),
    "Dovecot lz4": dovecot_lz4,
}


def zip_of(members, method=zipfile.ZIP_DEFLATED):
    """A name that ends in a slash is a folder."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tar_of(members):
    """A member whose content is a string is a hard link to the member of that name."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if name.endswith("/"):
                info.type = tarfile.DIRTYPE
            elif isinstance(content, str):
                info.type, info.linkname = tarfile.LNKTYPE, content
            else:
                info.size = len(content)
            archive.addfile(info, io.BytesIO(content) if info.size else None)
    return file.getvalue()


def tgz_of(members):
    return gzip.compress(tar_of(members))


def properties(values, header_size=32):
    """Return the streams of MS-OXMSG for a message's, a recipient's or an attachment's values."""
    streams, fixed = {}, bytes(header_size)
    for tag, value in values.items():
        if isinstance(tag, str):
            streams[tag] = value
        elif isinstance(value, int):
            fixed += struct.pack("<HHIQ", 3, tag, 6, value)
        elif isinstance(value, str):
            streams[f"__substg1.0_{tag:04X}001F"] = value.encode("utf-16-le")
        else:
            streams[f"__substg1.0_{tag:04X}0102"] = value
    return streams | {"__properties_version1.0": fixed}


def ole_of(tree):
    """Return a small compound file (MS-CFB, version 3). A dictionary is a storage."""
    end, none = 0xFFFFFFFE, 0xFFFFFFFF
    sectors, fat, mini, mini_fat, entries = bytearray(), [], bytearray(), [], []

    def put(data, area, table, size):
        start, count = len(table), -(-len(data) // size)
        area += bytes(data).ljust(count * size, b"\0")
        table += [*range(start + 1, start + count), end][:count]
        return start if count else end

    def add(name, value):
        entry = {"name": name, "kind": 2, "next": none, "child": none, "start": 0, "size": 0}
        entries.append(entry)
        if isinstance(value, dict):
            entry["kind"], link = 1, (entry, "child")
            for item in value.items():
                link[0][link[1]] = len(entries)
                link = add(*item), "next"
        else:
            where = (mini, mini_fat, 64) if len(value) < 4096 else (sectors, fat, 512)
            entry.update(start=put(value, *where), size=len(value))
        return entry

    def table(numbers):
        return struct.pack(f"<{len(numbers)}I", *numbers)

    add("Root Entry", tree).update(kind=5, start=put(mini, sectors, fat, 512), size=len(mini))
    mini_fat_start = put(table(mini_fat), sectors, fat, 512)
    directory = b"".join(
        struct.pack(
            "<64sHBB3I36xIQ",
            *(e["name"].encode("utf-16-le"), 2 * len(e["name"]) + 2, e["kind"], 1),
            *(none, e["next"], e["child"], e["start"], e["size"]),
        )
        for e in entries
    )
    directory_start = put(directory, sectors, fat, 512)
    own = range(len(fat), len(fat) + len(fat) // 127 + 1)
    header = struct.pack(
        "<8s16x5H10x8I",
        *(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", 0x3E, 3, 0xFFFE, 9, 6, len(own), directory_start),
        *(0, 4096, mini_fat_start, -(-len(mini_fat) // 128), end, 0),
    )
    whole_fat = table(fat + [0xFFFFFFFD] * len(own)).ljust(512 * len(own), b"\xff")
    return (header + table(own)).ljust(512, b"\xff") + bytes(sectors) + whole_fat


def msg_of(values):
    return ole_of(properties(values))
