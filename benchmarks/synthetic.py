"""Any number of distinct, labelled messages of today's size.

No public corpus has thousands of recent messages of both classes. So each message here takes
its headers and HTML from a recent one, and its label, subject and first paragraph from a
labelled one, with fresh identifiers. They are for timing only.
"""

import binascii
import html
import random
import re
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from spamfilter.mail.mime import Part, Splitter, parse
from spamfilter.mail.reading import read_message
from spamfilter.sources.finding import read_index

_REPLACED = re.compile(rb"(?im)^(?:subject|message-id|content-[\w-]+):.*\n(?:[ \t].*\n)*")
_IDENTIFIER = re.compile(r"(?<=[=/])(?=[A-Za-z]*\d)[A-Za-z\d]{10,}")


def synthetic_mail(
    recent_index: str, labelled_index: str, new_words: int = 0
) -> Iterator[tuple[bytes, str]]:
    """Yield (message, label) without end, the same each time.

    Each has `new_words` that no other has, so that the vocabulary grows as it does in real mail.
    """
    chance = random.Random(0)
    frames = [_frame(Path(path).read_bytes()) for _, path in read_index(recent_index)]
    donors = [
        (read_message(Path(p).read_bytes()), label) for label, p in read_index(labelled_index)
    ]
    chance.shuffle(donors)
    for reading, label in cycle(donors):
        head, page = chance.choice(frames)
        fresh = f"{chance.getrandbits(64):016x}"
        words = reading.text.split()
        start = chance.randrange(len(words) // 2 + 1)
        words = words[start : start + 150] + [f"{fresh[:8]}{n}" for n in range(new_words)]
        page = f"<p>{html.escape(' '.join(words))}</p>\n{page}"
        subject = " ".join(reading.subject.split())
        own = (
            f"Subject: {subject}\nMessage-ID: <{fresh}@example.org>\n"
            "Content-Type: text/html; charset=utf-8\n"
            "Content-Transfer-Encoding: quoted-printable\n\n"
        )
        body = binascii.b2a_qp(page.replace("\0", fresh).encode())
        yield head + own.encode() + body, label


def _frame(raw: bytes) -> tuple[bytes, str]:
    """Return a message's other headers, and its text with a NUL for each identifier in a link."""
    root = parse(raw)
    page = _shown_text(root)
    head = _REPLACED.sub(b"", root.source[root.head_start : root.head_end])
    return head, _IDENTIFIER.sub("\0", page.replace("\r\n", "\n"))


def _shown_text(part: Part) -> str:
    if not part.type.startswith("multipart/"):
        return part.text() if part.type.startswith("text/") else ""
    parts = Splitter().parts(part)
    return "".join(map(_shown_text, parts[-1:] if part.type.endswith("alternative") else parts))
