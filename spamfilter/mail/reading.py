"""What a message says: all that is judged of it, and all that a store keeps of it."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from typing import NamedTuple

from spamfilter.errors import UnreadableError
from spamfilter.mail.addresses import MAX_SENDERS, message_ids, parse_from
from spamfilter.mail.checks import Check, read_checks
from spamfilter.mail.content import Content, Findings
from spamfilter.mail.header_names import is_evidence, is_last_hop, subject_of
from spamfilter.mail.headers import (
    Headers,
    as_raw,
    decode_header,
    first_and_last,
    raw_text,
    shown_text,
    unfold,
)
from spamfilter.mail.limits import MAX_CONVERTED_BYTES, MAX_HEADER_BYTES, MAX_HEADER_CHARS
from spamfilter.mail.mime import WRAPPER_MARK, WRAPPER_TYPE, Part, parse

MAX_REPEATS = 10  # of each header that is parsed
MAX_FROM_BYTES = 1 << 17  # in all; more than Postfix lets a header have
MAX_CHECKS_BYTES = 1 << 14  # of each Authentication-Results
MAX_REPLIED = 20
MAX_JOINED_CHARS = 4000  # of each field that joins several headers
MAX_BOUNCE_BYTES = 1 << 18  # in which a bounce is searched for the message that it returns
OTHER_HEADER_CHARS = 100
SHAPE_CHARS = 30

_SIGNER = re.compile(r";\s*+d\s*+=\s*+([\w.-]{1,253})", re.ASCII)
# A queue's ID, a cipher, and Exchange's. Patterns that begin with plain text are the quickest.
_SERVERS_NOTES = (
    re.compile(r"id(?<=\sid)[ \t]++\S*+"),
    re.compile(r"\((?:version=|using )[^\n)]*+\)?"),
    re.compile(r"with[ \t]++Microsoft.*+"),
)
_ENCLOSED_ID = rb"(?i)\nmessage-id:\s*+<([!-;=?-~]{1,200})>"
# Programs mark their mail by these, beside those of RFC 3834.
_AUTOMATIC = {
    "x-autoreply",
    "x-autorespond",
    "x-autoresponder",
    "x-ms-exchange-inbox-rules-loop",
    "x-sieve-redirected-from",
}
_NAMED_ONLY = {"reply-to", "cc", "bcc", "references", "in-reply-to"}  # their values are read apart
_SHAPED = ("message-id", "date", "from", "to", "content-type")
_SHAPES = bytes.maketrans(
    b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 \t\n" + bytes(range(128, 256)),
    b"a" * 26 + b"x" * 26 + b"9" * 10 + b"___" + b"u" * 128,
)


class Reading(NamedTuple):
    """A message in words, within fixed limits."""

    subject: str
    name: str  # From's display name
    senders: list[str]  # the addresses in every From header
    reply_to: str  # an address, or ""
    recipients: str  # the beginnings of To, Cc and Bcc, with their encoded words as they came
    message_id: str  # without its angle brackets
    date: str
    replied: list[str]  # the IDs of the messages that this one answers or returns, newest last
    checks: list[Check]  # by Authentication-Results, top first
    signers: list[str]  # the domain of each DKIM signature, which may not be valid
    list_id: str  # in lower case, without its angle brackets
    is_list_post: bool
    is_bulk: bool  # it names a list, or a way to unsubscribe
    is_automatic: bool  # a vacation notice, a bounce, bulk mail or their like
    received: str
    other_headers: str  # the names and values of the rest that are evidence
    shapes: str  # the pattern of letters and digits in five common headers

    text: str  # what a person sees, and then what attached pages and invitations show
    hidden: str  # text that the HTML hides
    unshown: str  # alternatives that a client passes over
    links: str
    markup: str
    structure: str  # each part's type, charset and encoding
    attachments: str  # their names


def read_message(raw: bytes) -> Reading:
    """Read any bytes as mail. Broken mail gives what can be read of it."""
    return read_messages([raw])[0]


def read_messages(raws: Sequence[bytes]) -> list[Reading]:
    """Read a batch, which is quicker than reading each alone."""
    try:
        return _read([parse(raw, MAX_CONVERTED_BYTES) for raw in raws])
    except Exception as fault:
        raise _unreadable(fault) from fault


def read_lesson(raw: bytes) -> tuple[bytes, Reading]:
    """Return a message's identity and its reading, from one parse."""
    [identity], [reading] = read_identified([raw])
    return identity, reading


def read_identified(raws: Sequence[bytes]) -> tuple[list[bytes], list[Reading]]:
    """Do the same for a batch."""
    from spamfilter.mail.identity import identity_of  # judging seldom needs it

    try:
        roots = list(map(parse, raws))
        return list(map(identity_of, roots)), _read(roots)
    except Exception as fault:
        raise _unreadable(fault) from fault


def assemble(headers: Headers, content: Content, root: Part | None = None) -> Reading:
    """Return the reading of a message. Without its `root`, what a bounce encloses is unknown."""
    is_bounce = _is_bounce(headers)
    returned = _returned(root) if root and is_bounce else []
    name, senders = _senders(headers.get("from", []))
    reply_to = parse_from(raw_text(headers.first("reply-to")))[1] if "reply-to" in headers else []
    list_id = _text(headers, "list-id").lower()
    message_id = _text(headers, "message-id")
    return Reading(
        subject_of(headers),
        shown_text(as_raw(name), MAX_HEADER_CHARS),
        senders,
        reply_to[0] if reply_to else "",
        _recipients(headers),
        (message_ids(message_id) or [message_id])[0],
        _text(headers, "date"),
        (_replied(headers) + returned)[-MAX_REPLIED:],
        _checks(headers),
        _signers(headers.get("dkim-signature", [])),
        list_id.rpartition("<")[2].partition(">")[0],
        "mailto:" in headers.first("list-post") or "mailing-list" in headers,
        "list-id" in headers or "list-unsubscribe" in headers,
        is_bounce or _is_automatic(headers),
        _received(headers.get("received", [])),
        _other_headers(headers),
        _shapes(headers),
        *content,
    )


def _unreadable(fault: Exception) -> UnreadableError:
    """A bug must not stop the work on other messages, and its own words could quote mail."""
    return UnreadableError(f"the message could not be read ({type(fault).__name__})")


def _read(roots: list[Part]) -> list[Reading]:
    # Each step is done for all messages before the next, so that its code stays in the CPU's cache.
    opened = list(map(_open, roots))
    contents = [findings.content() for _, findings in opened]
    readings = []
    for root, (original, _), content in zip(roots, opened, contents, strict=True):
        reading = assemble(original.headers, content, original)
        readings.append(reading if original is root else _as_wrapped(reading, root.headers))
    return readings


def _open(root: Part) -> tuple[Part, Findings]:
    """Return a message, or the original if it is SpamAssassin's wrapper, and what that holds."""
    if root.type == WRAPPER_TYPE and root.source.find(WRAPPER_MARK, 0, 1 << 17) >= 0:
        from spamfilter.mail.report_wrapper import read_unwrapped

        return read_unwrapped(root)
    return root, Findings(root)


def _as_wrapped(reading: Reading, wrapper: Headers) -> Reading:
    """Anyone can write a wrapper, and no server has checked or cleaned the headers inside it."""
    senders = [*reading.senders, *_senders(wrapper.get("from", []))[1]]
    return reading._replace(senders=[*dict.fromkeys(senders)], checks=_checks(wrapper))


def _text(headers: Headers, name: str) -> str:
    return raw_text(unfold(headers[name][0], MAX_HEADER_CHARS)) if name in headers else ""


def _recipients(headers: Headers) -> str:
    values = [*headers.get("to", ()), *headers.get("cc", ()), *headers.get("bcc", ())]
    joined = ", ".join([unfold(value, MAX_HEADER_CHARS) for value in values])
    return raw_text(joined[:MAX_JOINED_CHARS])


def _parsable(values: list[str], limit: int) -> list[str]:
    return [raw_text(unfold(value, limit)) for value in values]


def _senders(values: list[str]) -> tuple[str, list[str]]:
    """Return the first display name, still encoded, and the addresses."""
    if not values:
        return "", []
    values = first_and_last(values, MAX_SENDERS // 2)
    return parse_from(*_parsable(values, MAX_FROM_BYTES // len(values)))


def _replied(headers: Headers) -> list[str]:
    # References lists the oldest first, so it is its end that matters.
    references = headers["references"][0][-MAX_HEADER_BYTES:] if "references" in headers else ""
    if not (named := references + headers.first("in-reply-to")):
        return []
    found = dict.fromkeys(reversed(message_ids(raw_text(named))))
    return [each for each in reversed(found) if len(each) <= MAX_HEADER_CHARS]


def _returned(root: Part) -> list[str]:
    """Return the IDs that a bounce encloses: as a message, as headers, or in its own text."""
    body = root.source[root.head_end : min(root.end, root.start + MAX_BOUNCE_BYTES)]
    return [found.decode() for found in re.findall(_ENCLOSED_ID, body)[:MAX_REPEATS]]


def _is_bounce(headers: Headers) -> bool:
    # Return-Path is added only on delivery, and qmail's and Exim's bounces may not be reports.
    return (
        headers.first("content-type").lower().startswith("multipart/report")
        or headers.first("return-path") == "<>"
        or "mailer-daemon" in headers.first("from").lower()
    )


def _is_automatic(headers: Headers) -> bool:
    return (
        headers.first("precedence").lower().startswith(("bulk", "junk", "list", "auto_reply"))
        or headers.first("auto-submitted").lower()[:2] not in ("", "no")
        or not headers.keys().isdisjoint(_AUTOMATIC)
    )


def _checks(headers: Headers) -> list[Check]:
    """Hand over the results in order, with "" for each Received that lies among them."""
    if "authentication-results" not in headers:
        return []
    results = _parsable(headers["authentication-results"][:MAX_REPEATS], MAX_CHECKS_BYTES)
    values = []
    for name in headers.names[headers.names.index("authentication-results") :]:
        if name == "received":
            values.append("")
        elif name == "authentication-results":
            values.append(results.pop(0))
            if not results:
                break
    return read_checks(values)


def _signers(signatures: list[str]) -> list[str]:
    tags = (_SIGNER.search(f";{each[:MAX_HEADER_BYTES]}") for each in signatures[:MAX_REPEATS])
    return [tag[1].lower() for tag in tags if tag]


def _received(values: list[str]) -> str:
    """Return the hops without what each server noted for itself."""
    hops = [value[:MAX_HEADER_CHARS] for value in filterfalse(is_last_hop, values)]
    # Dates are cut off, as they would only teach when each class was collected.
    lines = "\n".join([(hop.rpartition(";")[0] or hop).replace("\n", "") for hop in hops])
    lines = lines[:MAX_JOINED_CHARS]
    for note in _SERVERS_NOTES:
        lines = note.sub("", lines)
    return raw_text(lines)


def _other_headers(headers: Headers) -> str:
    lines = [
        name if name in _NAMED_ONLY else f"{name} {headers[name][0][:OTHER_HEADER_CHARS]}"
        for name in filter(is_evidence, headers)
    ]
    return decode_header(" ".join(lines)[:MAX_JOINED_CHARS])


def _shapes(headers: Headers) -> str:
    shapes = []
    for name in _SHAPED:
        if name in headers:
            start = headers[name][0].rstrip(" \t")[:SHAPE_CHARS].encode("latin-1")
            shapes.append(name[:2] + start.translate(_SHAPES).decode())
    return " ".join(shapes)
