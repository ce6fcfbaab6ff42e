"""Transfer encodings and charsets are undone. What a client would show is read, however damaged."""

import binascii
import codecs
import encodings.aliases
import re
from functools import cache, lru_cache

import webencodings

_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
_NOT_BASE64 = bytes(range(256)).translate(None, _ALPHABET)
_MAX_CHUNKS = 2000
_FIRST_LINES = 2000  # bytes
# White space after a soft line break is padding that a gateway added (RFC 2045, 6.7).
_PADDED_BREAK = rb"=[ \t]++\n"
_MAY_BE_PADDED = re.compile(rb"\n(?<=[= \t][ \t]\n)")  # quicker, as lines are fewer than escapes

# A label means what it does on the web, but for these. Each is a label, or its name for several.
_CODECS = {
    **dict.fromkeys(("us-ascii", "ascii", "ansi_x3.4-1968", "replacement"), "utf-8"),
    "x-user-defined": "utf-8",
    "gbk": "gb18030",
    "hz-gb-2312": "hz",
    "euc-jp": "euc_jis_2004",
    "iso-2022-jp": "iso2022_jp_ext",
    **dict.fromkeys(("iso-2022-kr", "csiso2022kr"), "iso2022_kr"),
}
# How the names of Python's charsets begin. Its other codecs, such as zlib, are no charsets.
_FAMILIES = (
    "ascii", "big5", "cp", "euc", "gb", "hp", "hz", "iso", "johab", "koi8", "kz", "latin", "mac",
    "ptcp", "shift", "tis", "utf",
)  # fmt: skip


def to_text(data: bytes, label: str = "") -> str:
    """Decode bytes by their byte order mark or their label, or else as UTF-8."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):  # which the web does not know
        return data.decode("utf-32", "replace")
    text, encoding = webencodings.decode(data, _encoding(label))
    if encoding.name == "utf-8" and "\ufffd" in text:
        return _with_stray_bytes(data)
    # UTF-7 can spell half a surrogate pair, which could not be stored.
    return text.encode(errors="replace").decode() if encoding.name == "utf-7" else text


def transfer_decode(body: bytes, encoding: str) -> bytes:
    """Undo a Content-Transfer-Encoding."""
    if encoding == "quoted-printable":
        # A gateway that pads one line pads them all.
        is_padded = _MAY_BE_PADDED.search(body, 0, _FIRST_LINES)
        return binascii.a2b_qp(re.sub(_PADDED_BREAK, b"=\n", body) if is_padded else body)
    if encoding != "base64":
        return body
    clean = body.translate(None, _NOT_BASE64)
    if len(body) <= 1.1 * len(clean) or len(body) - body.count(b"\n") <= 1.1 * len(clean):
        return _base64(clean)
    # It was never encoded, or has a plain footer, or is littered to pass for either. Read both.
    return b"%s\n%s" % (_base64(b"".join(re.findall(rb"[A-Za-z0-9+/]{20,}+=*", body))), body)


def word_decode(data: bytes, encoding: str) -> bytes:
    """Undo the B or Q encoding of a word in a header (RFC 2047)."""
    if encoding in "bB":
        return _base64(data.translate(None, _NOT_BASE64))
    return binascii.a2b_qp(data, header=True)


@lru_cache(256)
def _encoding(label: str) -> webencodings.Encoding:
    label = label.lower().strip(" '")
    if not webencodings.lookup(label):
        label = _python_name(label)
    known = webencodings.lookup(label)
    if known and label not in _CODECS and known.name not in _CODECS:
        return known
    codec = _CODECS.get(label) or (_CODECS[known.name] if known else label)
    return webencodings.Encoding(codec, codecs.lookup(codec))


def _python_name(label: str) -> str:
    """Return Python's name for a charset, or UTF-8's if it has none."""
    name = re.sub(r"[^a-z0-9]+", "_", label).strip("_")
    name = encodings.aliases.aliases.get(name, name.removeprefix("x_"))
    is_charset = name.startswith(_FAMILIES) and name in _python_codecs()
    return codecs.lookup(name).name.replace("euc_", "euc-") if is_charset else "utf-8"


@cache
def _python_codecs() -> set[str]:
    """List them, since `codecs.lookup` would keep for ever each unknown name that it was shown."""
    import pkgutil  # most mail need not wait for it

    return {module.name for module in pkgutil.iter_modules(encodings.__path__)}


def _with_stray_bytes(data: bytes) -> str:
    """Let each byte that is not UTF-8 stand as its character in Latin-1.

    Replacing them all by one character would triple the errors on Chinese that has no label.
    """
    escaped = data.decode(errors="surrogateescape").encode(errors="surrogatepass")
    # U+DC80 to U+DCFF become U+0080 to U+00FF, by the first bytes of their UTF-8.
    return escaped.replace(b"\xed\xb2", b"\xc2").replace(b"\xed\xb3", b"\xc3").decode()


def _base64(clean: bytes) -> bytes:
    """Decode chunks that are padded one by one, or not at all, or are cut short."""
    decoded = []
    for chunk in filter(None, clean.split(b"=", _MAX_CHUNKS)):
        letters = chunk.replace(b"=", b"")
        if len(letters) % 4 == 1:  # one left over from a group of four holds less than a byte
            letters = letters[:-1]
        decoded.append(binascii.a2b_base64(letters + b"=="))
    return b"".join(decoded)
