"""A text is cut to size. What a person cannot see uses up none of the room."""

import re

_CONTROLS = bytes([*range(0x09), *range(0x0E, 0x1C), 0x7F])  # the others are white space
_UNSEEN = (
    "\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b-\u200f\u202a-\u202e\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_INVISIBLE = re.compile(f"[{_UNSEEN}]")
_LETTER = re.compile("[^\\W_\u115f\u1160\u3164\uffa0]")  # those four are blank
_LONG_WORD = 20
_PRINTED = bytes(range(128)).translate(None, _CONTROLS)


def visible(text: str) -> str:
    """Return a text without its control and zero-width characters."""
    # Few characters are not plain ASCII, and it is much quicker to search only those.
    unusual = text.encode().translate(None, _PRINTED).decode()
    if not unusual:
        return text
    found = set(_INVISIBLE.findall(unusual))
    if len(found) > 8:
        return _INVISIBLE.sub("", text)
    for char in found:
        text = text.replace(char, "")
    return text


def is_blank(text: str) -> bool:
    """Whether a person would see no letter or digit in a text."""
    return _LETTER.search(text.lstrip()) is None


def beginning(text: str, size: int) -> str:
    """Return the first characters of a text that show, with single spaces between words."""
    if len(text) <= size:
        return " ".join(visible(text).split())
    return _gather(text, size)[0][:size].rstrip()


def both_ends(text: str, head_size: int, tail_size: int) -> str:
    """Return the start and the end of a text, or all of it if it is no longer than those."""
    if len(text) <= head_size + tail_size:
        return visible(text).strip()
    head, used = _gather(text, head_size)
    tail, _ = _gather(head[head_size:] + text[used:], tail_size, backwards=True)
    if len(tail) <= tail_size:
        return f"{head[:head_size]}{tail[::-1]}".rstrip()
    return f"{whole_words(head, head_size)}\n{whole_words(tail, tail_size)[::-1]}"


def whole_words(text: str, size: int) -> str:
    """Cut a text to size, at a space if one is near. Half a word would be a false token."""
    space = text.rfind(" ", size - _LONG_WORD, size + 1) if len(text) > size else -1
    return text[: size if space < 0 else space]


def _gather(text: str, size: int, backwards: bool = False) -> tuple[str, int]:
    """Tidy a text until more than `size` is kept, since most of a long one is never needed.

    Return what is kept, reversed if it was gathered backwards, and how much of the text it took.
    """
    kept, used = "", 0
    while len(kept) <= size and used < len(text):
        start, used = used, used + size - len(kept) + 100 + min(used // 2, 1 << 16)
        piece = text[-start - 1 : -used - 1 : -1] if backwards else text[start:used]
        # The dots hold on to the spaces at the piece's ends.
        piece = " ".join(f".{visible(piece)}.".split())[1:-1]
        kept += piece.lstrip() if kept[-1:] in ("", " ") else piece
    return kept, used
