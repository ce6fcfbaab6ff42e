"""The messages that someone forwarded as attachments, without the wrapper that they wrote."""

from collections.abc import Iterable, Iterator

from spamfilter.mail.limits import MAX_BYTES, MAX_PARTS
from spamfilter.mail.mime import CONTAINERS, Part, Splitter, parse
from spamfilter.sources.items import NOT_MAIL, FormatError, Message, Opened, Unreadable
from spamfilter.sources.signatures import format_of, is_mail

_TYPES = ("message/rfc822", "message/global", "application/vnd.ms-outlook")
_ENDINGS = (".eml", ".emlx", ".msg")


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
    return part.type in _TYPES or part.filename.lower().endswith(_ENDINGS)


def _original(source: str, part: Part) -> Opened:
    raw = part.content()
    try:
        if format_of(raw) == "msg":
            from spamfilter.sources.outlook import as_mail

            raw = as_mail(raw)
    except FormatError as error:
        return Unreadable(source, str(error))
    return Message(source, raw) if is_mail(raw) else Unreadable(source, NOT_MAIL)
