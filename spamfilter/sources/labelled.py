"""The mail at a path that can rightly teach a label: no junk as ham, and no forwarding note.

Google Takeout writes Gmail's labels into each message, in the account's language.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from spamfilter.mail.headers import decode_header
from spamfilter.mail.limits import MAX_BYTES, MAX_PARTS
from spamfilter.mail.mime import CONTAINERS, Part, Splitter, parse
from spamfilter.sources.finding import NamedMessages, find_mail, open_mail
from spamfilter.sources.folder_names import GMAIL, JUNK, TRASH, plain
from spamfilter.sources.items import (
    NO_RULES,
    NOT_MAIL,
    FormatError,
    Found,
    Message,
    Opened,
    Rules,
    Unreadable,
)
from spamfilter.sources.signatures import format_of, header_block, is_mail

_ATTACHED_TYPES = ("message/rfc822", "message/global", "application/vnd.ms-outlook")
_ATTACHED_ENDINGS = (".eml", ".emlx", ".msg")

# The first of Gmail's headers, or else the blank line that ends the headers.
_GMAILS_HEADER = re.compile(rb"\n(?:\n|\r\n|[Xx]-((?i:gmail-labels|gm-thrid)))")
_LABELS_HEADER = rb"(?i)\nx-gmail-labels[ \t]*+:(.*+(?:\n[ \t].*+)*+)"
_MAX_HEAD = 1 << 16  # Gmail puts its headers first
_TEACH_NOTHING = ("trash", "drafts", "chat")
_MAX_HELD = 64 << 20  # bytes of mail that wait for a Takeout to show its language


def find_lessons(
    path: str,
    label: str,
    attached: bool = False,
    warn: Callable[[str], None] = lambda text: None,
    named: NamedMessages | None = None,
) -> Iterator[Found]:
    """Find mail as `find_mail` does, but refuse as ham what has been filed or labelled as spam.

    With `attached`, give the messages that are attached to those found.
    """
    rules = _FOR_HAM if label == "ham" else NO_RULES
    if attached:
        rules = rules._replace(sift=attached_messages)
    elif label == "ham" and _names_one_message(path):
        rules = rules._replace(sift=partial(_without_gmails_spam, asked_for=path, warn=warn))
    return find_mail(path, rules, named)


def _names_one_message(path: str) -> bool:
    return path == "-" or (path.rpartition(":")[2].isdigit() and not os.path.exists(path))


def _not_good_mail(name: str) -> str | None:
    # Thunderbird puts ".sbd" on a folder's subfolders, and Apple Mail ".mbox" on a folder.
    name = plain(name.partition(".mbox")[0].removesuffix(".sbd").removeprefix("INBOX."))
    if name in JUNK or name in TRASH or GMAIL.get(name) in ("spam", "trash"):
        return "not learned as ham, because of its name; if it is good mail, name it itself"
    return None


def _without_gmails_spam(
    opened: Iterable[Opened],
    asked_for: str | None = None,
    warn: Callable[[str], None] = lambda text: None,
) -> Iterator[Opened]:
    """Refuse what Gmail labelled Spam, but for the one message that was `asked_for`."""
    refused = []
    for item in opened:
        if isinstance(item, Unreadable) or "spam" not in (_kinds_of(item.raw) or ()):
            yield item
        elif asked_for in (item.source, f"{item.source}:1"):
            warn(f"{item.source}: Gmail labelled it Spam; learning it as ham, as asked")
            yield item
        else:
            refused.append(item.source)
    if refused:
        advice = "use --takeout, or name a good one as PATH:N"
        yield _refusal(refused, f"labelled Spam by Gmail, so not learned as ham; {advice}")


_FOR_HAM = Rules(_not_good_mail, _without_gmails_spam)


def find_takeout(path: str, passed_over: Counter[str]) -> Iterator[tuple[Found, str]]:
    """Yield a Google Takeout's mail with its labels, and count the kinds that teach nothing."""
    unlabelled: list[str] = []
    # Gmail's spam label cannot be told from one of the owner's until the language is known.
    held: list[Message] = []
    language_known = any_mail = False
    room = _MAX_HELD
    for item in (item for found in find_mail(path) for item in open_mail(found)):
        if isinstance(item, Unreadable):
            if item.reason != NOT_MAIL or _is_in_mailbox(item.source, path):
                any_mail = True
                yield item, "ham"
            continue
        any_mail = True
        kinds = _kinds_of(item.raw)
        if kinds is None:
            unlabelled.append(item.source)
        elif kind := next((kind for kind in _TEACH_NOTHING if kind in kinds), None):
            passed_over[kind] += 1
        elif "spam" in kinds:
            yield item, "spam"
        else:
            held.append(item)
            room -= len(item.raw)
        language_known = language_known or "kept" in (kinds or ())
        if language_known:
            yield from ((message, "ham") for message in held)
            held.clear()
        elif room < 0:
            break
    if held:
        reason = (
            "its labels are in an unknown language, so spam cannot be told from ham;"
            " export it again with the Google account in English, or name it with --ham"
        )
        yield Unreadable(path, reason), "ham"
    if unlabelled:
        yield _refusal(unlabelled, "no X-Gmail-Labels header; use --spam or --ham"), "ham"
    if not any_mail:
        yield Unreadable(path, "no mail in it"), "ham"


def _is_in_mailbox(source: str, path: str) -> bool:
    """A Takeout also holds an index page, settings, and the files of other products."""
    return source == path or bool(re.search(r"(?:\.mbox|\.eml|:\d+)$", source))


def _refusal(sources: list[str], reason: str) -> Unreadable:
    """Give one complaint for them all, as there may be thousands."""
    more = f" and {len(sources) - 1:,} more" if sources[1:] else ""
    return Unreadable(sources[0] + more, reason)


def _kinds_of(raw: bytes) -> set[str] | None:
    """Return the kinds of Gmail's own labels on a message, or None if it is from no Takeout."""
    start = raw[:_MAX_HEAD]
    first = _GMAILS_HEADER.search(b"\n" + start)
    if not (first and first[1]):
        return None
    found = re.search(_LABELS_HEADER, header_block(start))  # a message may have no labels
    text = decode_header(b" ".join(found[1].split()).decode("latin-1")) if found else ""
    labels = (quoted or bare for quoted, bare in re.findall(r'"([^"]*+)"|([^,"]++)', text))
    # getmail and other IMAP tools write \Spam or [Gmail]/Spam.
    names = (plain(re.sub(r"^(?:\\+|\[G[\w ]+\]/)", "", label.strip())) for label in labels)
    return {GMAIL[name] for name in names if name in GMAIL}


def attached_messages(opened: Iterable[Opened]) -> Iterator[Opened]:
    """Replace each message by those attached to it. What they have attached stays theirs."""
    for item in opened:
        if isinstance(item, Message):
            found = _attached(item)
            yield next(found, None) or Unreadable(
                item.source, "no message is attached; it must be forwarded as an attachment"
            )
            yield from found
        else:
            yield item


def _attached(wrapper: Message) -> Iterator[Opened]:
    if len(wrapper.raw) >= MAX_BYTES:
        yield Unreadable(wrapper.source, f"past the limit of {MAX_BYTES >> 20} MiB")
        return
    parts = list(_own_parts(parse(wrapper.raw), Splitter()))
    for number, part in enumerate(filter(_is_message, parts), 1):
        yield _original(f"{wrapper.source} (attachment {number})", part)
    if len(parts) > MAX_PARTS:
        yield Unreadable(wrapper.source, f"only its first {MAX_PARTS} parts were read")


def _own_parts(part: Part, splitter: Splitter, depth: int = 0) -> Iterator[Part]:
    """Yield the wrapper's parts, but none from within an attached message."""
    yield part
    if part.type.startswith(CONTAINERS) and not _is_message(part):
        for child in splitter.parts(part, depth):
            yield from _own_parts(child, splitter, depth + 1)


def _is_message(part: Part) -> bool:
    return part.type in _ATTACHED_TYPES or part.filename.lower().endswith(_ATTACHED_ENDINGS)


def _original(source: str, part: Part) -> Opened:
    raw = part.content()
    try:
        if format_of(raw) == "msg":
            from spamfilter.sources.outlook import as_mail

            raw = as_mail(raw)
    except FormatError as error:
        return Unreadable(source, str(error))
    return Message(source, raw) if is_mail(raw) else Unreadable(source, NOT_MAIL)
