"""Tell a file's format by its first bytes, and say what to do about one that cannot be read."""

import re

from spamfilter.mail.normalising import EMLX_COUNT
from spamfilter.sources.items import FormatError

PADDING = b"\xef\xbb\xbf \t\r\n"  # a byte order mark, and blank lines

MAIL_HEADER = re.compile(
    rb"^(?:from|to|cc|subject|date|received|return-path|delivered-to|reply-to|sender|message-id"
    rb"|mime-version|content-type|content-transfer-encoding|arc-seal|dkim-signature)[ \t]*:",
    re.IGNORECASE | re.MULTILINE,
)
HEADER_NAME = rb"[!-9;-~]{1,100}+[ \t]{0,9}:"
# What follows "From" in an mbox's separator. Some delivery agents quote an earlier one under it.
FROM_LINE = (
    rb"(?![ \t]*+:)((?: |\xc2\xa0)[^\n]{0,600}+|\r?)\n(?:>From [^\n]{0,300}+\n)?(?=%b)"
    % HEADER_NAME
)

DOVECOT_LZ4 = b"Dovecot-LZ4\x0d\x2a\x9b\xc5"

DBOX = "Dovecot's dbox format; export it with `doveadm backup -u USER maildir:/PATH:LAYOUT=fs`"

_READABLE = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # pzstd opens with a frame to skip
    b"\x04\x22\x4d\x18": "lz4",
    DOVECOT_LZ4: "Dovecot lz4",
    b"PK\x03\x04": "zip",
    b"PK\x05\x06": "zip",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "msg",
    # "BZh" alone could begin a header's name.
    **{b"BZh%d%b" % (n, mark): "bzip2" for n in range(10) for mark in (b"1AY&SY", b"\x17rE8P\x90")},
}

_FOREIGN = {
    rb"[12] M[0-9a-f]+ C[0-9a-f]+\n": DBOX,
    rb"CRYPTED\x03\x07": (
        "encrypted by Dovecot's mail_crypt; export it with"
        " `doveadm -o plugin/mail_crypt_save_version=0 backup -u USER maildir:/PATH`"
    ),
    rb"-----BEGIN PGP MESSAGE|\x84[\x4e\x5e\x8c]\x03|\x85[\x01-\x04].\x03|\x8c\x0d\x04": (
        "encrypted with OpenPGP; export it with `gpg --decrypt`"
    ),
    rb"age-encryption\.org/|-----BEGIN AGE ": "encrypted with age; export it with `age --decrypt`",
    rb"Salted__": "encrypted with OpenSSL; export it with `openssl enc -d`",
    rb"!BDN.{4}SO": "an Outlook OST file; export it with `readpst -r FILE`",
    rb"!BDN": "an Outlook PST file; export it with `readpst -r FILE`",
    rb"\xcf\xad\x12\xfe": "an Outlook Express DBX file; export it with `undbx FILE`",
    rb"\x78\x9f\x3e\x22": "a TNEF file (winmail.dat); name the message that it came in",
    rb"\x1a\0\0[\x03\x04]\0\0": "a Notes NSF database; export it from Notes as .eml files",
    rb"\x01\x01\x01\x01\r?\n": "an MMDF mailbox; save it as an mbox from Mutt",
    rb"BABYL OPTIONS:": "a Babyl mailbox; export it with `M-x unrmail` in Emacs",
    rb"// <!-- <mdb:mork": "Thunderbird's index; the mail is in the file without .msf",
    rb"SQLite format 3\0": "an SQLite database, not mail",
    rb"7z\xbc\xaf\x27\x1c": "a 7z archive; unpack it with `7z x FILE`",
    rb"Rar!\x1a\x07": "a RAR archive; unpack it with `unrar x FILE`",
    rb"MSCF\0": "a CAB archive; unpack it with `cabextract FILE`",
    rb"07070[127][0-9A-Fa-f]{40}": "a cpio archive; unpack it with `cpio -id < FILE`",
    rb"PK\x07\x08": "part of a split zip archive; join it with `zip -s 0 FILE --out WHOLE`",
    rb"\x1f\x9d": "compressed with compress (.Z); unpack it with `gzip -d FILE`",
    rb"LZIP\x01": "compressed with lzip; unpack it with `lzip -d FILE`",
    rb"\x89LZO": "compressed with lzop; unpack it with `lzop -d FILE`",
    rb"\x5d\0\0": "in the old LZMA format; unpack it with `xz -d FILE`",
    rb"\x02\x21\x4c\x18": "in the legacy lz4 format; unpack it with `lz4 -d FILE`",
    rb"\xff\xfe|\xfe\xff|(?:[ -~]\0){5}|(?:\0[ -~]){5}": "UTF-16 or UTF-32 text; save it as UTF-8",
}

_MAGIC = tuple(_READABLE)
_MAX_HEAD = 4 << 20

# Nearly all mail opens so, and no other format does, unless it is a tar with its NULs.
_TEXT = re.compile(rb"From |[A-Za-z0-9-]+:")
_TAR_CHECKSUM_END = 157
_BLANK_LINE = re.compile(rb"\n\r?\n")
_OPENING = b"From" + FROM_LINE  # compiled on first use, which most messages never come to


def is_text(head: bytes) -> bool:
    """Say whether a file opens as mail does, and so is in no other format."""
    return bool(_TEXT.match(head)) and head.find(0, 0, _TAR_CHECKSUM_END) < 0


def format_of(head: bytes) -> str | None:
    """Name the compression or container that `head` opens, or return None for plain bytes.

    Raises FormatError for a format that is known, but not read.
    """
    if head.startswith(_MAGIC):
        return next(name for magic, name in _READABLE.items() if head.startswith(magic))
    if _is_tar(head):
        return "tar"
    if not _TEXT.match(head):
        for signature, reason in _FOREIGN.items():
            if re.match(signature, head, re.DOTALL):
                raise FormatError(reason)
    return None


def is_mail(raw: bytes) -> bool:
    """Say whether `raw` opens with mail's headers, rather than being empty, binary or prose."""
    if MAIL_HEADER.match(raw) or MAIL_HEADER.match(raw := raw.lstrip(PADDING)):
        return True
    if b"\n" not in raw:
        raw = raw.replace(b"\r", b"\n")
    if count := EMLX_COUNT.match(raw):
        raw = raw[count.end() :]
    if separator := opening_separator(raw):
        raw = raw[separator.end() :]
    head = header_block(raw)
    known = MAIL_HEADER.search(head)
    # An archive or a database of mail has headers too, but NULs come first.
    if not known or b"\0" in head[: known.start()]:
        return False
    # One broken line does not make mail prose, but one "Date:" does not make prose mail.
    return bool(re.match(HEADER_NAME, raw) or MAIL_HEADER.search(head, known.end()))


def opening_separator(head: bytes) -> re.Match[bytes] | None:
    """Match the "From " line that opens an mbox."""
    return re.match(_OPENING, head)


def header_block(raw: bytes) -> bytes:
    """Return what lies above the first blank line, with a line break before each line."""
    blank = _BLANK_LINE.search(raw, 0, _MAX_HEAD)
    return b"\n" + raw[: blank.start() + 1 if blank else _MAX_HEAD]


def _is_tar(head: bytes) -> bool:
    # The oldest kind has no magic word, but every kind has a checksum.
    if len(head) < 512 or b"\0" not in head[:_TAR_CHECKSUM_END]:
        return False
    checksum = sum(head[:148]) + 8 * ord(" ") + sum(head[156:512])
    return head[148:156].strip(b" \0").lstrip(b"0") == b"%o" % checksum
