"""What the parts of a message say: what a person sees, and what they do not, kept apart."""

import re
from itertools import islice
from typing import NamedTuple

from spamfilter.mail.decoding import to_text
from spamfilter.mail.excerpts import beginning, both_ends, is_blank, visible
from spamfilter.mail.header_names import subject_of
from spamfilter.mail.limits import (
    LARGE_BYTES,
    MAX_ATTACHED_BYTES,
    MAX_HEADER_CHARS,
    MAX_LINKS,
    MAX_TEXT_BYTES,
    MAX_UNSHOWN_BYTES,
)
from spamfilter.mail.links import is_redirected, real_links
from spamfilter.mail.mime import CONTAINERS, SIGNED, Part, Splitter

# Text is kept from both ends, so that padding on one side cannot push the message out.
HEAD_CHARS = 2000
TAIL_CHARS = 600
ATTACHED_CHARS = 600  # at least; attached text also has the room that the message leaves
UNSEEN_CHARS = 600  # each of hidden text and unshown alternatives
LINK_CHARS = 120
ATTACHED_LINKS = 10  # at least, likewise
MARKUP_CHARS = 1000
STRUCTURE_CHARS = 1000

_PAGES = ("text/html", "application/xhtml+xml", "image/svg+xml")
_INVITATIONS = ("text/calendar", "application/ics")
# An attachment opens as its name says, whatever type it declares.
_TYPE_BY_SUFFIX = {
    **dict.fromkeys(("htm", "html", "shtm", "shtml", "xht", "xhtml", "hta", "svg"), "text/html"),
    **dict.fromkeys(("ics", "ical", "vcs"), "text/calendar"),
    **dict.fromkeys(("eml", "mht", "mhtml"), "message/rfc822"),
    "p7m": SIGNED[0],
}
_URL = re.compile(r":(//[^\s<>\"]++)")
# Lines of base64, perhaps quoted, with the short line and the checksum that end them.
_CIPHERTEXT = (
    r"(?<![\w+/])(?:[A-Za-z0-9+/=]{60,}+[\s>]++)++"
    r"(?:(?:[A-Za-z0-9+/=]++[\s>]++){1,2}+(?=-----END PGP))?"
)
_CALENDAR_TEXT = (
    r"(?i)\n(summary|description|location|comment|url|attach|organizer|x-alt-desc)(?=[;:])"
    r'((?:[^":\n]++|"[^"\n]*+")*+):(.*)'
)
_CALENDAR_NAME = r'(?i);cn="?([^";]*)'


class Content(NamedTuple):
    """The last fields of a Reading."""

    text: str
    hidden: str
    unshown: str
    links: str
    markup: str
    structure: str
    attachments: str


class Layer:
    """Text and links of one kind. Each kind has its own room, so none crowds out another."""

    def __init__(self, room: int) -> None:
        self._room = room
        self.texts: list[str] = []
        self.links: list[str] = []

    def allow(self, part: Part) -> int:
        """Return how many of a part's bytes to read. Some room is always left for the next."""
        size = min(part.end - part.start, self._room * 7 // 8)
        self._room -= size
        return size

    def whole(self) -> tuple[str, list[str]]:
        """Return all the text, and the links with those that the text spells out."""
        text = _joined(self.texts)
        spelled = _URL.findall(text)[:MAX_LINKS]
        # A gateway that rewrites a link would otherwise fill the text with its own codes.
        if rewritten := list(filter(is_redirected, spelled)):
            for url in rewritten:
                target = "".join(real_links(url)[:1]).partition("//")[2]
                text = text.replace(url, f"//{target}", 1)
            spelled = _URL.findall(text)[:MAX_LINKS]
        return text, self.links + spelled


class Findings:
    """What the parts of one message hold, before it is cut to size."""

    def __init__(self, root: Part) -> None:
        # A large message leaves less memory in which to parse its pages.
        is_large = len(root.source) > LARGE_BYTES
        self.shown = Layer(MAX_TEXT_BYTES // 4 if is_large else MAX_TEXT_BYTES)
        self.unshown = Layer(MAX_UNSHOWN_BYTES)
        self.attached = Layer(MAX_ATTACHED_BYTES)
        self.hidden: list[str] = []
        self._markup: list[str] = []
        self._structure: list[str] = []
        self._filenames: list[str] = []
        self._splitter = Splitter()
        self._pages = 0
        self._read(root, self.shown, 0)

    def content(self) -> Content:
        """Cut the findings to size."""
        text, found = self.shown.whole()
        text = both_ends(text, HEAD_CHARS, TAIL_CHARS)
        links = _real(found + self.unshown.links, MAX_LINKS)
        if self.attached.texts:
            more, found = self.attached.whole()
            room = max(ATTACHED_CHARS, HEAD_CHARS + TAIL_CHARS - len(text))
            text = f"{text}\n{both_ends(more, room * 3 // 4, room // 4)}".strip()
            links += _real(found, max(ATTACHED_LINKS, MAX_LINKS - len(links)))
        return Content(
            text,
            beginning(_joined(self.hidden), UNSEEN_CHARS) if any(self.hidden) else "",
            beginning(_joined(self.unshown.texts), UNSEEN_CHARS) if self.unshown.texts else "",
            visible(" ".join(links)),
            " ".join(self._markup)[:MARKUP_CHARS],
            " ".join(self._structure)[:STRUCTURE_CHARS],
            " ".join(self._filenames)[:STRUCTURE_CHARS],
        )

    def _read(self, part: Part, layer: Layer, depth: int) -> None:
        self._structure.append(f"{part.type} {part.parameters.get('charset', '')} {part.encoding}")
        is_body = part.type.startswith("text/") and part.type not in _INVITATIONS
        if part.filename:
            name = visible(part.filename).rstrip(". ")
            self._filenames.append(name[:MAX_HEADER_CHARS])
            disposition = part.headers.first("content-disposition").lower()
            is_body = is_body and not disposition.startswith("attachment")
            if not is_body and not part.type.startswith(CONTAINERS):
                suffix = name.rpartition(".")[2].lower()
                part = part._replace(type=_TYPE_BY_SUFFIX.get(suffix, part.type))
        if is_body:
            self._read_text(part, layer)
        elif part.type == "multipart/alternative":
            self._read_alternatives(self._splitter.parts(part, depth), layer, depth + 1)
        elif part.type.startswith(CONTAINERS):
            for child in self._splitter.parts(part, depth):
                if part.type.startswith("message/"):
                    layer.texts.append(subject_of(child.headers))
                self._read(child, layer, depth + 1)
        elif part.type in _PAGES or part.type in _INVITATIONS:
            self._read_text(part, self.attached if layer is self.shown else layer)

    def _read_alternatives(self, parts: list[Part], layer: Layer, depth: int) -> None:
        """Show the best alternative that has any text. Of equals, the last is the best."""
        is_chosen = False
        for part in reversed(sorted(parts, key=_preference)):  # noqa: C413 - reverses equals too
            # Clients show an invitation beside whichever text they choose.
            is_passed_over = is_chosen and part.type != "text/calendar"
            before = len(layer.texts)
            self._read(part, self.unshown if is_passed_over else layer, depth)
            is_chosen = is_chosen or not all(map(is_blank, layer.texts[before:]))

    def _read_text(self, part: Part, layer: Layer) -> None:
        if not (size := layer.allow(part)):
            return
        if part.type in _PAGES:
            self._read_page(part.text(size), layer)
        elif part.type in _INVITATIONS:
            text, html = _invitation(part.content(size), part.parameters.get("charset", ""))
            layer.texts.append(text)
            if html:
                self._read_page(html, layer)
        elif part.parameters.get("delsp", "").lower() == "yes":
            layer.texts.append(part.text(size).replace(" \r\n", "").replace(" \n", ""))
        else:
            layer.texts.append(part.text(size))

    def _read_page(self, html: str, layer: Layer) -> None:
        # Imported here, as plain mail need not wait for it.
        from spamfilter.mail.html import MAX_PARSED_PAGES, read_html, strip_html

        self._pages += 1
        page = read_html(html) if self._pages <= MAX_PARSED_PAGES else strip_html(html)
        layer.texts.append(page.text)
        layer.links += page.links
        self.hidden.append(page.hidden)
        self._markup.append(page.markup)


def _joined(texts: list[str]) -> str:
    """Return several texts as one, without any PGP ciphertext, which is not words."""
    text = "\n".join(texts)
    return re.sub(_CIPHERTEXT, "", text) if "-----BEGIN PGP" in text else text


def _preference(alternative: Part) -> tuple[bool, bool]:
    """Clients prefer rich text to plain, and either to a type that they may not know."""
    kind = alternative.type
    return kind.startswith(("text/html", "multipart/")), kind == "text/plain"


def _real(links: list[str], most: int) -> list[str]:
    distinct = islice(dict.fromkeys(links), most)
    return [real[:LINK_CHARS] for link in distinct for real in real_links(link)][:most]


def _invitation(data: bytes, charset: str) -> tuple[str, str]:
    """Return the text of a calendar (RFC 5545), and the HTML that Outlook shows beside it."""
    # Lines are folded by bytes, so a fold may lie inside a character.
    source = to_text(re.sub(rb"\n[ \t]", b"", data.replace(b"\r", b"")), charset)
    text, html = [], []
    for name, parameters, value in re.findall(_CALENDAR_TEXT, source):
        if name.lower() == "x-alt-desc":
            html.append(value)
        elif name.lower() == "organizer":
            text += [*re.findall(_CALENDAR_NAME, parameters), value.rpartition(":")[2]]
        elif name.lower() != "attach" or "://" in value:
            text.append(value)
    return _unescaped("\n".join(text)), _unescaped("\n".join(html))


def _unescaped(text: str) -> str:
    text = text.replace("\\\\", "\0").replace("\\n", "\n").replace("\\N", "\n")
    return text.replace("\\", "").replace("\0", "\\")
