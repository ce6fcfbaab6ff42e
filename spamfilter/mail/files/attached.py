"""The messages that someone forwarded as attachments, without the wrapper that they wrote."""

from collections.abc import Iterable, Iterator

from spamfilter.mail.decoding import transfer_decode
from spamfilter.mail.files.items import NOT_MAIL, FormatError, Message, Opened, Unreadable
from spamfilter.mail.files.signatures import format_of
from spamfilter.mail.formats import is_mail
from spamfilter.mail.limits import MAX_BYTES, MAX_PARTS
from spamfilter.mail.mime import Part, normalise, parse_part, walk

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
    taken = number = own_parts = 0
    parts = [part for part, _ in walk(parse_part(raw, 0, len(raw)))]
    # A part with another source was decoded from within an attached message.
    for part in sorted((p for p in parts if p.source is raw), key=lambda p: (p.start, -p.end)):
        if part.start < taken:
            continue
        own_parts += 1
        if part.type in _TYPES or part.filename.lower().endswith(_ENDINGS):
            taken, number = part.end + 1, number + 1
            yield _original(f"{wrapper.source} (attachment {number})", part)
    if own_parts > MAX_PARTS:
        yield Unreadable(wrapper.source, f"only its first {MAX_PARTS} parts were read")


def _original(source: str, part: Part) -> Opened:
    raw = transfer_decode(part.source[part.start : part.end], part.encoding)
    try:
        if format_of(raw) == "msg":
            from spamfilter.mail.files.outlook import as_mail

            raw = as_mail(raw)
    except FormatError as error:
        return Unreadable(source, str(error))
    return Message(source, raw) if is_mail(raw) else Unreadable(source, NOT_MAIL)
