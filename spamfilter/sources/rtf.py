"""The HTML or the text inside the RTF that Outlook keeps a message's body in (MS-OXRTFEX)."""

import re
from itertools import groupby
from operator import itemgetter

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


def holds_html(rtf: bytes) -> bool:
    """Say whether the RTF was made from HTML, and so has the original's tags within it."""
    return b"\\fromhtml1" in rtf[:200]


def declared_code_page(rtf: bytes) -> int | None:
    """Return the Windows code page of the RTF's 8-bit text."""
    found = re.search(rb"\\ansicpg(\d{1,5})", rtf[:200])
    return int(found[1]) if found else None


def content(rtf: bytes, codec: str) -> str:
    """Return the original HTML, or else the text."""
    pieces: list[tuple[str, bytes]] = []  # a character's bytes may come in several pieces
    outer: list[tuple[bool, bool, int]] = []
    hidden = rtf_only = False
    stand_ins, to_skip = 1, 0  # each \u is followed by characters for readers that lack it
    for word, number, escaped, symbol, brace, text in (t.groups() for t in _TOKEN.finditer(rtf)):
        shown = not (hidden or rtf_only)
        if brace == b"{":
            outer.append((hidden, rtf_only, stand_ins))
        elif brace and outer:
            (hidden, rtf_only, stand_ins), to_skip = outer.pop(), 0
        elif symbol == b"*" or word in _HIDDEN_GROUPS:
            hidden = True
        elif word == b"htmltag":
            hidden = rtf_only = False
        elif word == b"htmlrtf":
            rtf_only = number != b"0"
        elif word == b"uc":
            stand_ins = max(int(number or 0), 0)
        elif word == b"u" and shown:
            pieces.append(("utf-16-be", (int(number or 0) & 0xFFFF).to_bytes(2)))
            to_skip = stand_ins
        elif word in _CHARACTERS and shown:
            pieces.append(("utf-8", _CHARACTERS[word].encode()))
        elif not word and shown:
            data = bytes.fromhex(escaped.replace(b"\\'", b"").decode()) if escaped else text
            data = data or _SYMBOLS.get(symbol, b"")
            pieces.append((codec, data[to_skip:]))
            to_skip = max(to_skip - len(data), 0)
    return "".join(
        b"".join(data for _, data in run).decode(name, "replace")
        for name, run in groupby(filter(itemgetter(1), pieces), itemgetter(0))
    )
