"""The messages that someone forwarded as attachments, without the wrapper that they wrote."""

from collections.abc import Iterable, Iterator

from spamfilter.mail.decoding import transfer_decode
from spamfilter.mail.limits import MAX_BYTES, MAX_PARTS
from spamfilter.mail.mime import Part, normalise, parse_part, walk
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
    raw = normalise(wrapper.raw)
    if len(wrapper.raw) >= MAX_BYTES:
        yield Unreadable(wrapper.source, f"past the limit of {MAX_BYTES >> 20} MiB")
        return
    parts = list(_own_parts(parse_part(raw, 0, len(raw))))
    for number, part in enumerate(filter(_is_message, parts), 1):
        yield _original(f"{wrapper.source} (attachment {number})", part)
    if len(parts) > MAX_PARTS:
        yield Unreadable(wrapper.source, f"only its first {MAX_PARTS} parts were read")


def _own_parts(root: Part) -> Iterator[Part]:
    """Yield the wrapper's parts, but none from within an attached message."""
    last = root
    sources = [root.source]  # signed or encoded content is decoded into a source of its own
    for index, (part, _) in enumerate(walk(root)):
        is_new = not any(part.source is source for source in sources)
        within = is_new or (part.source is last.source and last.start <= part.start <= last.end)
        if not (index and within and _is_message(last)):
            sources += [part.source] * is_new
            yield (last := part)


def _is_message(part: Part) -> bool:
    return part.type in _TYPES or part.filename.lower().endswith(_ENDINGS)


def _original(source: str, part: Part) -> Opened:
    raw = transfer_decode(part.source[part.start : part.end], part.encoding)
    try:
        if format_of(raw) == "msg":
            from spamfilter.sources.outlook import as_mail

            raw = as_mail(raw)
    except FormatError as error:
        return Unreadable(source, str(error))
    return Message(source, raw) if is_mail(raw) else Unreadable(source, NOT_MAIL)
