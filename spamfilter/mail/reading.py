"""What a message says: the tokenizer's only input, and all that a store keeps of it."""

import re
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from spamfilter.mail.header_names import is_ignored_header, is_last_hop
from spamfilter.mail.headers import decode_header
from spamfilter.mail.limits import MAX_HEADER_BYTES, MAX_HEADER_CHARS, MAX_LINKS, MAX_TEXT_BYTES
from spamfilter.mail.mime import Part, decode_text, normalise, parse_part, walk

# Text is kept from both ends, so that padding on one side cannot push the message out.
HEAD_CHARS = 2000
TAIL_CHARS = 600
TEXT_CHARS = HEAD_CHARS + TAIL_CHARS
UNSEEN_CHARS = 600  # each of hidden text and unshown alternatives
LINK_CHARS = 120
MARKUP_CHARS = 1000
STRUCTURE_CHARS = 1000

_INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    "\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\U0001d173-\U0001d17a\U000e0000-\U000e01ef]+"
)
_URL = re.compile(r"://[^\s<>\"]+")
_SUBJECT_TAG = re.compile(r"^(?:\s*(?:\*+ ?|[\[{(])(?:spam|junk)\b[^\]})*]{0,20}[\]})*]+)+", re.I)
_is_ignored = lru_cache(4096)(is_ignored_header)


class Reading(NamedTuple):
    """A message in words, within fixed limits. Attachments leave only their names."""

    headers: list[tuple[str, str]]  # in order, names in lower case
    text: str  # what a person sees
    hidden: str  # text that the HTML hides
    unshown: str  # alternatives that a client passes over
    links: str
    markup: str
    structure: str  # each part's type, charset and encoding
    attachments: str


def read_message(raw: bytes) -> Reading:
    """Read any bytes as mail. This never fails: broken mail gives what can be read of it."""
    source = normalise(raw)
    root = parse_part(source, 0, len(source))
    text: list[str] = []
    hidden: list[str] = []
    unshown: list[str] = []
    links: list[str] = []
    markup: list[str] = []
    structure: list[str] = []
    attachments: list[str] = []
    room = {True: MAX_TEXT_BYTES, False: 8 * UNSEEN_CHARS}

    for part, shown in walk(root):
        structure.append(f"{part.type} {part.parameters.get('charset', '')} {part.encoding}")
        if part.filename:
            attachments.append(_visible(part.filename)[:MAX_HEADER_CHARS])
        words = text if shown else unshown
        if part.is_forwarded:
            words.append(_header_text(dict(reversed(part.headers)).get("subject", "")))
        if part.is_file or not part.type.startswith("text/") or room[shown] <= 0:
            continue
        content = decode_text(part, room[shown])
        room[shown] -= part.end - part.start
        if part.type == "text/html":
            # Imported here, as plain mail need not wait for it.
            from spamfilter.mail.html import read_html

            page = read_html(content)
            content = page.text
            hidden.append(page.hidden)
            links += page.links
            markup.append(page.markup)
        elif part.parameters.get("delsp", "").lower() == "yes":
            content = content.replace(" \r\n", "").replace(" \n", "")
        words.append(content)

    seen = "\n".join(text)
    links += [url[0][1:] for url in islice(_URL.finditer(seen), MAX_LINKS)]
    links = [link[:LINK_CHARS] for link in dict.fromkeys(links)]
    return Reading(
        _headers(root),
        _both_ends(seen),
        _beginning(hidden),
        _beginning(unshown),
        _visible(" ".join(links[:MAX_LINKS])),
        " ".join(markup)[:MARKUP_CHARS],
        " ".join(structure)[:STRUCTURE_CHARS],
        " ".join(attachments)[:STRUCTURE_CHARS],
    )


def _headers(root: Part) -> list[tuple[str, str]]:
    headers = []
    for name, value in root.headers:
        if _is_ignored(name) or (name == "received" and is_last_hop(value)):
            continue
        if name == "subject":
            value = _SUBJECT_TAG.sub("", _header_text(value)).strip()
        elif "=?" in value or not value.isascii():
            value = _header_text(value)
        headers.append((name[:MAX_HEADER_CHARS], value[:MAX_HEADER_CHARS]))
    return headers


def _header_text(value: str) -> str:
    return _tidy(decode_header(value[:MAX_HEADER_BYTES]))[:MAX_HEADER_CHARS]


def _visible(text: str) -> str:
    return text if text.isascii() else _INVISIBLE.sub("", text)


def _both_ends(text: str) -> str:
    """Return the start and end of a text. White space uses up none of the room."""
    if len(text) > 2 * TEXT_CHARS:  # the middle is seldom needed, so it is not tidied unless it is
        head, tail = _tidy(text[: 2 * HEAD_CHARS]), _tidy(text[-2 * TAIL_CHARS :])
        if len(head) >= HEAD_CHARS and len(tail) >= TAIL_CHARS:
            return f"{head[:HEAD_CHARS]}\n{tail[-TAIL_CHARS:]}"
    text = _tidy(text) if len(text) > TEXT_CHARS else _visible(text).strip()
    return text if len(text) <= TEXT_CHARS else f"{text[:HEAD_CHARS]}\n{text[-TAIL_CHARS:]}"


def _tidy(text: str) -> str:
    text = " ".join(text.split())
    visible = _visible(text)
    return text if len(visible) == len(text) else " ".join(visible.split())


def _beginning(texts: list[str]) -> str:
    return _tidy(" ".join(texts).lstrip()[: 3 * UNSEEN_CHARS])[:UNSEEN_CHARS] if texts else ""
