"""What a message says: the tokenizer's only input, and all that a store keeps of it."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from spamfilter.mail.excerpts import beginning, both_ends, is_blank, visible
from spamfilter.mail.header_names import is_ignored_header, is_last_hop, without_spam_tags
from spamfilter.mail.headers import decode_header
from spamfilter.mail.limits import (
    MAX_ATTACHED_BYTES,
    MAX_ENCODED_BYTES,
    MAX_HEADER_BYTES,
    MAX_HEADER_CHARS,
    MAX_LINKS,
    MAX_TEXT_BYTES,
    MAX_UNSHOWN_BYTES,
)
from spamfilter.mail.links import is_redirected, real_links
from spamfilter.mail.mime import Part, decode_body, decode_text, normalise, parse_part, walk
from spamfilter.mail.report_wrapper import WRAPPER_TYPE, Wrapper, pitch_in, unwrap

if TYPE_CHECKING:
    from spamfilter.mail.html import Budget

# Text is kept from both ends, so that padding on one side cannot push the message out.
HEAD_CHARS = 2000
TAIL_CHARS = 600
ATTACHED_CHARS = 600  # at least; attached text also has the room that the message leaves
UNSEEN_CHARS = 600  # each of hidden text and unshown alternatives
LINK_CHARS = 120
ATTACHED_LINKS = 10  # likewise
MARKUP_CHARS = 1000
STRUCTURE_CHARS = 1000

_PAGES = ("text/html", "application/xhtml+xml", "image/svg+xml")
_INVITATIONS = ("text/calendar", "application/ics")
# An attachment opens as its name says, whatever type it declares.
_TYPE_BY_SUFFIX = {
    **dict.fromkeys(("htm", "html", "shtm", "shtml", "xht", "xhtml", "hta", "svg"), "text/html"),
    **dict.fromkeys(("ics", "ical", "vcs"), "text/calendar"),
}
_URL = re.compile(r":(//[^\s<>\"]++)")


class Reading(NamedTuple):
    """A message in words, within fixed limits."""

    headers: list[tuple[str, str]]  # in order, names in lower case
    text: str  # what a person sees, and then what attached pages and invitations show
    hidden: str  # text that the HTML hides
    unshown: str  # alternatives that a client passes over
    links: str
    markup: str
    structure: str  # each part's type, charset and encoding
    attachments: str  # their names


def read_message(raw: bytes) -> Reading:
    """Read any bytes as mail. This never fails: broken mail gives what can be read of it."""
    source = normalise(raw)
    wrappers: list[Wrapper] = []
    root = parse_part(source, 0, len(source))
    if root.type == WRAPPER_TYPE:
        source, wrappers = unwrap(source)
        root = parse_part(source, 0, len(source)) if wrappers else root
    headers = _headers(root)
    found = _Findings()
    for part, shown in walk(root, lambda: found.shown.texts_with_words):
        found.add(part, shown)
    if wrappers:
        found.add_pitches(wrappers, headers)
    return found.reading(headers)


class _Layer:
    """Text and links of one kind. Each kind has its own room, so none crowds out another."""

    def __init__(self, room: int) -> None:
        self.room = room
        self.texts: list[str] = []
        self.texts_with_words = 0
        self.links: list[str] = []

    def allow(self, part: Part) -> int:
        """Return how many of a part's bytes to read. Some room is always left for the next."""
        size = min(part.end - part.start, self.room * 7 // 8)
        self.room -= size
        return size

    def add(self, text: str) -> None:
        self.texts.append(text)
        self.texts_with_words += not is_blank(text)

    def whole(self) -> tuple[str, list[str]]:
        """Return all the text, and the links with those that the text spells out."""
        text = "\n".join(self.texts)
        spelled = _spelled_links(text)
        # A gateway that rewrites a link would otherwise fill the text with its own codes.
        if rewritten := list(filter(is_redirected, spelled)):
            for url in rewritten:
                target = "".join(real_links(url)[:1]).partition("//")[2]
                text = text.replace(url, f"//{target}", 1)
            spelled = _spelled_links(text)
        return text, self.links + spelled


class _Findings:
    """What the parts of one message hold."""

    def __init__(self) -> None:
        self.shown = _Layer(MAX_TEXT_BYTES)
        self.unshown = _Layer(MAX_UNSHOWN_BYTES)
        self.attached = _Layer(MAX_ATTACHED_BYTES)
        self.hidden: list[str] = []
        self.markup: list[str] = []
        self.structure: list[str] = []
        self.names: list[str] = []
        self._html_budget: Budget | None = None

    def add(self, part: Part, shown: bool) -> None:
        self.structure.append(f"{part.type} {part.parameters.get('charset', '')} {part.encoding}")
        layer = self.shown if shown else self.unshown
        kind = part.type
        if part.is_forwarded:
            layer.add(_subject(dict(reversed(part.headers)).get("subject", "")))
        if part.filename:
            name = visible(part.filename).rstrip(". ")
            self.names.append(name[:MAX_HEADER_CHARS])
            if part.is_file or not kind.startswith("text/"):
                kind = _TYPE_BY_SUFFIX.get(name.rpartition(".")[2].lower(), kind)
        is_body = part.type.startswith("text/") and not part.is_file and kind not in _INVITATIONS
        if not is_body:
            if kind not in _PAGES + _INVITATIONS:
                return
            layer = self.attached if shown else self.unshown
        if size := layer.allow(part):
            self._add_content(part._replace(type=kind) if kind != part.type else part, size, layer)

    def _add_content(self, part: Part, size: int, layer: _Layer) -> None:
        if part.type in _INVITATIONS:
            from spamfilter.mail.invitations import read_invitation

            text, html = read_invitation(
                decode_body(part, size), part.parameters.get("charset", "")
            )
            layer.add(text)
            if html:
                self._add_page(html, layer)
        elif part.type in _PAGES:
            self._add_page(decode_text(part, size), layer)
        elif part.parameters.get("delsp", "").lower() == "yes":
            layer.add(decode_text(part, size).replace(" \r\n", "").replace(" \n", ""))
        else:
            layer.add(decode_text(part, size))

    def _add_page(self, html: str, layer: _Layer) -> None:
        # Imported here, as plain mail need not wait for it.
        from spamfilter.mail.html import Budget, read_html

        self._html_budget = self._html_budget or Budget()
        page = read_html(html, self._html_budget)
        layer.add(page.text)
        layer.links += page.links
        self.hidden.append(page.hidden)
        self.markup.append(page.markup)

    def add_pitches(self, wrappers: list[Wrapper], headers: list[tuple[str, str]]) -> None:
        """Put first whatever the wrappers say that is no report on this message."""
        named = [value for name, value in headers if name in ("from", "subject")][:2]
        shown = beginning(" ".join(named + self.shown.texts), HEAD_CHARS)
        others = (self.unshown.texts, self.hidden, self.shown.links)
        unseen = " ".join(beginning(" ".join(texts), HEAD_CHARS) for texts in others)
        self.shown.texts[:0] = filter(None, [pitch_in(each, shown, unseen) for each in wrappers])

    def reading(self, headers: list[tuple[str, str]]) -> Reading:
        text, found = self.shown.whole()
        text = both_ends(text, HEAD_CHARS, TAIL_CHARS)
        links = _real(found + self.unshown.links, MAX_LINKS)
        if self.attached.texts or self.attached.links:
            more, found = self.attached.whole()
            room = max(ATTACHED_CHARS, HEAD_CHARS + TAIL_CHARS - len(text))
            text = f"{text}\n{both_ends(more, room * 3 // 4, room // 4)}".strip()
            links += _real(found, max(ATTACHED_LINKS, MAX_LINKS - len(links)))
        return Reading(
            headers,
            text,
            beginning(" ".join(self.hidden), UNSEEN_CHARS) if self.hidden else "",
            beginning(" ".join(self.unshown.texts), UNSEEN_CHARS) if self.unshown.texts else "",
            visible(" ".join(links)),
            " ".join(self.markup)[:MARKUP_CHARS],
            " ".join(self.structure)[:STRUCTURE_CHARS],
            " ".join(self.names)[:STRUCTURE_CHARS],
        )


def _spelled_links(text: str) -> list[str]:
    return _URL.findall(text)[:MAX_LINKS]


def _real(links: Iterable[str], most: int) -> list[str]:
    first = islice(dict.fromkeys(links), most)
    return [real[:LINK_CHARS] for link in first for real in real_links(link)][:most]


def _headers(root: Part) -> list[tuple[str, str]]:
    headers = []
    room = MAX_ENCODED_BYTES
    for header in root.headers:
        name, value = header
        if is_ignored_header(name) or (name == "received" and is_last_hop(value)):
            continue
        kept = value[:MAX_HEADER_CHARS]
        is_subject = name in {"subject", "thread-topic"}
        if is_subject or not kept.isascii() or ("?" in kept and "=?" in kept):
            encoded = value[:MAX_HEADER_BYTES] if room > 0 else kept
            room -= len(encoded)
            kept = (_subject if is_subject else _header_text)(encoded)
        headers.append(header if kept is value else (name, kept))
    return headers


def _header_text(value: str) -> str:
    return beginning(decode_header(value), MAX_HEADER_CHARS)


def _subject(value: str) -> str:
    text = decode_header(value[:MAX_HEADER_BYTES])
    if not (text.isascii() and text.isprintable()) or "  " in text:
        text = beginning(text, 2 * MAX_HEADER_CHARS)
    return without_spam_tags(text)[:MAX_HEADER_CHARS]
