"""What a calendar file shows to a person (RFC 5545)."""

import re

from spamfilter.mail.decoding import to_text

_FOLD = re.compile(rb"\n[ \t]")
_SHOWN = re.compile(
    r"\n(summary|description|location|comment|url|attach|organizer|x-alt-desc)(?=[;:])"
    r'((?:[^":\n]++|"[^"\n]*+")*+):(.*)',
    re.IGNORECASE,
)
_NAME = re.compile(r';cn="?([^";]*)', re.IGNORECASE)


def read_invitation(data: bytes, charset: str) -> tuple[str, str]:
    """Return the text of a calendar's entries, and the HTML that Outlook shows beside it."""
    # Lines are folded by bytes, so a fold may lie inside a character.
    source = to_text(_FOLD.sub(b"", data.replace(b"\r", b"")), charset)
    text, html = [], []
    for name, parameters, value in _SHOWN.findall(source):
        if name.lower() == "x-alt-desc":
            html.append(value)
        elif name.lower() == "organizer":
            text += [*_NAME.findall(parameters), value.rpartition(":")[2]]
        elif name.lower() != "attach" or "://" in value:
            text.append(value)
    return _unescaped("\n".join(text)), _unescaped("\n".join(html))


def _unescaped(text: str) -> str:
    text = text.replace("\\\\", "\0").replace("\\n", "\n").replace("\\N", "\n")
    return text.replace("\\", "").replace("\0", "\\")
