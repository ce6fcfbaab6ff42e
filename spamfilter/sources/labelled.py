"""The mail at a path that can rightly teach a label: no junk as ham, and no forwarding note."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from spamfilter.mail.limits import MAX_BYTES, MAX_PARTS
from spamfilter.mail.mime import CONTAINERS, Part, Splitter, parse
from spamfilter.sources.finding import NamedMessages, find_mail
from spamfilter.sources.folder_names import JUNK, TRASH, plain
from spamfilter.sources.gmail import kind_of, without_gmails_spam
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
from spamfilter.sources.signatures import format_of, is_mail

_ATTACHED_TYPES = ("message/rfc822", "message/global", "application/vnd.ms-outlook")
_ATTACHED_ENDINGS = (".eml", ".emlx", ".msg")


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
    if attached:
        rules = Rules(_not_good_mail if label == "ham" else None, attached_messages)
    elif label != "ham":
        rules = NO_RULES
    elif path == "-" or (path.rpartition(":")[2].isdigit() and not os.path.exists(path)):
        rules = Rules(_not_good_mail, partial(without_gmails_spam, asked_for=path, warn=warn))
    else:
        rules = Rules(_not_good_mail, without_gmails_spam)
    return find_mail(path, rules, named)


def _not_good_mail(name: str) -> str | None:
    # Thunderbird puts ".sbd" on a folder's subfolders, and Apple Mail ".mbox" on a folder.
    name = plain(name.partition(".mbox")[0].removesuffix(".sbd").removeprefix("INBOX."))
    if name in JUNK or name in TRASH or kind_of(name) in ("spam", "trash"):
        return "not learned as ham, because of its name; if it is good mail, name it itself"
    return None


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
