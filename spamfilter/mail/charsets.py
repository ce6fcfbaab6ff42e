"""Bytes become text, by the charset that they declare. Nothing is guessed."""

import codecs
import encodings
from functools import lru_cache
from importlib.machinery import PathFinder

import numpy as np

# Clients take these labels for the larger charsets that replaced them.
_SUCCESSORS = {
    "ascii": "utf-8",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "iso8859-11": "cp874",
    "tis-620": "cp874",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "big5hkscs",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
    "euc_jp": "euc_jis_2004",
    "iso2022_jp": "iso2022_jp_ext",
}
# Python ships these beside its charsets. They transform text, or exist only on Windows.
_NOT_CHARSETS = {
    *("aliases", "charmap", "idna", "mbcs", "oem", "punycode", "raw_unicode_escape", "rot_13"),
    *("undefined", "unicode_escape", "base64_codec", "bz2_codec", "hex_codec", "quopri_codec"),
    *("uu_codec", "zlib_codec"),
}
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# A byte that is not UTF-8 is still evidence, so it stands as its character in Windows-1252.
_STRAY_BYTES = bytes(range(0x80, 0x100)).decode("cp1252", "replace")
_STAND_INS = np.array([f"\ufffd{_STRAY_BYTES}\ufffd"]).view(np.uint32)


def to_text(data: bytes, label: str = "") -> str:
    """Decode bytes. With no label, `us-ascii` or one that is unknown, they are UTF-8."""
    codec = _codec(label)
    if data.startswith(_BYTE_ORDER_MARKS) and not codec.startswith("utf-32"):
        codec = "utf-8" if data.startswith(codecs.BOM_UTF8) else "utf-16"
    try:
        return _storable(data.decode(codec)) if codec == "utf-7" else data.decode(codec)
    except UnicodeDecodeError:
        return _storable(data.decode(codec, "surrogateescape" if codec == "utf-8" else "replace"))


@lru_cache(256)
def _codec(label: str) -> str:
    """Return the name of Python's codec for a label of Python's own, or of the web's."""
    label = label.lower().strip(" '")
    if label in ("", "utf-8", "us-ascii") or not label.isascii():
        return "utf-8"
    name = encodings.normalize_encoding(label).replace(".", "_")
    name = encodings.aliases.aliases.get(name, name)
    # `codecs.lookup` would keep every unknown label that mail showed it.
    if name in _NOT_CHARSETS or not PathFinder.find_spec(name, encodings.__path__):
        import webencodings  # most mail need not wait for it

        known = webencodings.lookup(label)
        name = known.codec_info.name if known else ""
        if name in ("", "replacement", "x-user-defined"):  # the web's ways to refuse a charset
            return "utf-8"
    name = codecs.lookup(name).name
    return _SUCCESSORS.get(name, name)


def _storable(text: str) -> str:
    """Replace lone surrogates, which cannot be stored. Stray bytes and UTF-7 can leave them."""
    texts = np.array([text])
    codes = texts.view(np.uint32)
    lone = (codes >= 0xD800) & (codes < 0xE000)
    codes[lone] = _STAND_INS.take(codes[lone].astype(np.int64) - 0xDC7F, mode="clip")
    return str(texts[0])
