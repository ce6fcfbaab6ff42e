"""The same message in other clothes: padded with good words, or at another stage of delivery."""

import base64
import email
import html
import quopri
import re
from collections import Counter
from collections.abc import Callable, Iterable
from email.message import Message
from email.policy import compat32

_POLICY = compat32.clone(max_line_length=None, mangle_from_=False)
_ENCODERS = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}
_ENVELOPE = re.compile(rb"From [^\n]*\n")
_BLANK_LINE = re.compile(rb"^\r?$", re.M)

# What Postfix, Exim and Dovecot's LMTP put on top, after a milter has seen the message.
_DELIVERY = b"""\
Return-Path: <bounces@sender.example>
Delivered-To: inbox@mail.example
Received: from mx.mail.example
\tby store.mail.example with LMTP
\tid 4Fq2OdLhc2VqGwAA
\t(envelope-from <bounces@sender.example>)
\tfor <inbox@mail.example>; Mon, 02 Sep 2002 09:30:00 +0000
X-Original-To: inbox@mail.example
Envelope-to: inbox@mail.example
Delivery-date: Mon, 02 Sep 2002 09:30:00 +0000
"""
_DELIVERY_HEADER = re.compile(
    rb"^(?:return-path|delivered-to|x-original-to|envelope-to|delivery-date):.*\n(?:[ \t].*\n)*",
    re.I | re.M,
)


def delivered(raw: bytes) -> bytes:
    """Add the headers of final delivery."""
    return _DELIVERY + _without_envelope(raw)


def undelivered(raw: bytes) -> bytes:
    """Remove the headers of final delivery, and an mbox's envelope line."""
    raw = _without_envelope(raw)
    end = blank.start() if (blank := _BLANK_LINE.search(raw)) else len(raw)
    return _DELIVERY_HEADER.sub(b"", raw[:end]) + raw[end:]


def common_words(raws: Iterable[bytes]) -> list[bytes]:
    """Return the words of these messages' plain text, those in the most messages first."""
    counts: Counter[bytes] = Counter()
    for raw in raws:
        parts = _text_parts(_parse(raw))
        text = b" ".join(_text(part) for part in parts if not _is_html(part))
        counts.update(sorted(set(re.findall(rb"\b[a-z]{3,}\b", text.lower()))))
    return [word for word, _ in counts.most_common()]


def has_text(raw: bytes) -> bool:
    """Whether a message has any text part to pad."""
    return bool(_text_parts(_parse(raw)))


def pad(raw: bytes, way: str, words: list[bytes]) -> bytes:
    """Put words into each text part of a message, in one of the `WAYS`."""
    padding = b"\n".join(b" ".join(words[at : at + 10]) for at in range(0, len(words), 10))
    message = _parse(raw)
    for part in _text_parts(message):
        WAYS[way](part, padding)
    return message.as_bytes()


def _before(part: Message, padding: bytes) -> None:
    text = _text(part)
    body = re.search(rb"(?i)<body[^>]*>", text) if _is_html(part) else None
    at = body.end() if body else 0
    _set_text(part, b"%b%b\n\n%b" % (text[:at], padding, text[at:]))


def _after(part: Message, padding: bytes) -> None:
    text = _text(part)
    end = re.search(rb"(?i)</body", text) if _is_html(part) else None
    at = end.start() if end else len(text)
    _set_text(part, b"%b\n\n%b\n%b" % (text[:at], padding, text[at:]))


def _hidden(part: Message, padding: bytes) -> None:
    _make_html(part)
    _before(part, b'<div style="display:none">%b</div>' % padding)


def _decoy(part: Message, padding: bytes) -> None:
    """Make the part a pair of alternatives, of which a mail client shows the second."""
    _make_html(part)
    text, shown = _text(part), _parse(b"\n")
    for name in ("Content-Type", "Content-Transfer-Encoding"):
        if name in part:
            shown[name] = part[name]
            del part[name]
    _set_text(shown, text)
    part["Content-Type"] = 'multipart/alternative; boundary="=_alternatives"'
    part.set_payload([_parse(b"Content-Type: text/plain\n\n%b\n" % padding), shown])


WAYS: dict[str, Callable[[Message, bytes], None]] = {
    "visible, before": _before,
    "visible, after": _after,
    "hidden": _hidden,
    "decoy plain part": _decoy,
}


def _make_html(part: Message) -> None:
    if not _is_html(part):
        text = html.escape(_text(part).decode("latin-1"), quote=False).encode("latin-1")
        _set_text(part, b"<html><body>%b</body></html>\n" % text.replace(b"\n", b"<br>\n"))
        part.set_type("text/html")


def _parse(raw: bytes) -> Message:
    return email.message_from_bytes(raw, policy=_POLICY)


def _text_parts(message: Message) -> list[Message]:
    return [p for p in message.walk() if p.get_content_type() in ("text/plain", "text/html")]


def _is_html(part: Message) -> bool:
    return part.get_content_type() == "text/html"


def _text(part: Message) -> bytes:
    return part.get_payload(decode=True)


def _set_text(part: Message, text: bytes) -> None:
    encode = _ENCODERS.get(str(part.get("Content-Transfer-Encoding", "")).lower(), bytes)
    part.set_payload(encode(text))


def _without_envelope(raw: bytes) -> bytes:
    return raw[envelope.end() :] if (envelope := _ENVELOPE.match(raw)) else raw
