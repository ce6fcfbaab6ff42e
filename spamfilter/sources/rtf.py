"""The HTML or the text inside the RTF that Outlook keeps a message's body in (MS-OXRTFEX)."""

import re
from itertools import groupby
from operator import itemgetter

from spamfilter.sources.code_pages import FONT_CHARSETS, codec_of

_TOKEN = re.compile(
    rb"\\([a-zA-Z]{1,32}+)(-?\d{1,9})? ?|((?:\\'[0-9a-fA-F]{2})++)|\\(.)|([{}])|([^\\{}\r\n]++)",
    re.DOTALL,
)
_HIDDEN_GROUPS = {b"fonttbl", b"colortbl", b"stylesheet", b"info", b"pict", b"object"}
_CHARACTERS = {
    b"par": "\n",
    b"line": "\n",
    b"row": "\n",
    b"tab": "\t",
    b"cell": "\t",
    b"lquote": "‘",
    b"rquote": "’",
    b"ldblquote": "“",
    b"rdblquote": "”",
    b"endash": "–",
    b"emdash": "—",
    b"bullet": "•",
}
_SYMBOLS = {b"\\": b"\\", b"{": b"{", b"}": b"}", b"~": b" ", b"_": b"-", b"\n": b"\n"}


def rtf_content(rtf: bytes, message_codec: str) -> str:
    """Return the original HTML, or else the text."""
    default = message_codec
    fonts: dict[int, str | None] = {}  # the codec of each
    font = default_font = 0
    hidden = rtf_only = in_tag = False
    stand_ins, to_skip = 1, 0  # each \u is followed by characters for readers that lack it
    outer: list[tuple[int, bool, bool, bool, int]] = []  # what the end of a group brings back
    pieces: list[tuple[str, bytes]] = []  # a character's bytes may come in several pieces
    for token in _TOKEN.finditer(rtf):
        word, digits, escaped, symbol, brace, text = token.groups()
        shown = not (hidden or rtf_only)
        number = int(digits or 0)
        if brace == b"{":
            outer.append((font, hidden, rtf_only, in_tag, stand_ins))
        elif brace and outer:
            (font, hidden, rtf_only, in_tag, stand_ins), to_skip = outer.pop(), 0
        elif symbol == b"*" or word in _HIDDEN_GROUPS:
            hidden = True
        elif not word:
            if shown:
                data = bytes.fromhex(escaped.replace(b"\\'", b"").decode()) if escaped else text
                data = data or _SYMBOLS.get(symbol, b"")
                codec = default if in_tag else fonts.get(font) or default
                pieces.append((codec, data[to_skip:]))
                to_skip = max(to_skip - len(data), 0)
        elif word == b"htmltag":
            hidden, rtf_only, in_tag = False, False, True
        elif word == b"htmlrtf":
            rtf_only = digits != b"0"
        elif word == b"ansicpg":
            default = codec_of(number) or default
        elif word == b"deff":
            font = default_font = number
        elif word in (b"f", b"plain"):
            font = number if word == b"f" else default_font
        elif word in (b"fcharset", b"cpg"):
            fonts[font] = codec_of(number if word == b"cpg" else FONT_CHARSETS.get(number))
        elif word == b"uc":
            stand_ins = max(number, 0)
        elif word == b"u" and shown:
            pieces.append(("utf-16-be", (number & 0xFFFF).to_bytes(2)))
            to_skip = stand_ins
        elif word in _CHARACTERS and shown:
            pieces.append(("utf-8", _CHARACTERS[word].encode()))
    return "".join(
        b"".join(data for _, data in run).decode(name, "replace")
        for name, run in groupby(filter(itemgetter(1), pieces), itemgetter(0))
    )
