"""Known senders: those who are allowed or blocked, and those to whom the owner has written."""

import re
import time
from collections.abc import Iterable, Sequence
from itertools import islice

from spamfilter.errors import InputError
from spamfilter.learning.counting import sender_marks
from spamfilter.mail.addresses import all_addresses, parse_from, usual_form
from spamfilter.mail.content import Content
from spamfilter.mail.domains import domain_of
from spamfilter.mail.headers import raw_text, unfold
from spamfilter.mail.mime import parse
from spamfilter.mail.reading import assemble
from spamfilter.results import Listed
from spamfilter.senders.marks import digest
from spamfilter.senders.rules import MAX_DOMAIN_LABELS
from spamfilter.store.reader import SHARED
from spamfilter.store.revision import Revision, revise
from spamfilter.store.senders import FOR_SITE, LISTS, Known, known_senders, replace_senders
from spamfilter.store.store import Store

REPLY_DAYS = 730  # for which a sent message's ID is kept, if the store is retrained
_SENT_PER_COMMIT = 2000
_MAX_RECIPIENTS_BYTES = 1 << 15  # of each header
_NO_CONTENT = Content._make("" for _ in Content._fields)
_HOW_TO_WRITE = "write name@example.com, or @example.com for a domain with its subdomains"
_LABEL = "[a-z0-9_-]{1,63}"
_ENTRY = re.compile(rf'[^\s<>()",;:@]*@{_LABEL}(?:\.{_LABEL}){{0,{MAX_DOMAIN_LABELS - 1}}}')


def set_listed(store: Store, user: str, kind: str | None, typed: Iterable[str]) -> int:
    """Put entries on one of the LISTS, or with no `kind` on neither. Return how many changed."""
    entries = {digest(entry): entry for entry in map(_entry, typed)}
    if kind and (starred := [entry for entry in entries.values() if "*" in entry]):
        # An earlier release let such entries in, so they can still be removed.
        raise InputError(f"{starred[0]!r} holds a wildcard, which would never match", _HOW_TO_WRITE)
    if not (kind or store.format()):
        return 0
    with revise(store, SHARED) as revision:
        old = list(known_senders(revision.transaction, user, LISTS, list(entries)))
        fresh = entries.keys() - {each.digest for each in old if each.kind == kind}
        new = [Known(user, kind, d, entries[d], int(time.time())) for d in fresh] if kind else []
        gone = [each for each in old if each.kind != kind]
        change(revision, gone, new)
    return len(new or gone)


def listed(store: Store, user: str | None) -> list[Listed]:
    """Return one user's entries, or else the site's and every user's."""
    if not store.format():
        return []
    with store.reading() as transaction:
        found = known_senders(transaction, user, LISTS)
        return sorted(Listed(each.owner, each.kind, each.entry or "") for each in found)


def learn_sent(
    store: Store, user: str, raws: Iterable[bytes], also_to: Sequence[str], for_site: bool = False
) -> int:
    """Learn whom the owner writes to. Return how many messages were a person's own.

    With `for_site` it holds for everyone, but is still stored as this user's, and goes with them.
    """
    prefix = FOR_SITE if for_site and user else ""
    written = filter(None, (_sent_facts(raw, also_to) for raw in raws))
    used = 0
    while messages := list(islice(written, _SENT_PER_COMMIT)):
        used += len(messages)
        facts = {(prefix + kind, digest(text)) for message in messages for kind, text in message}
        with revise(store, SHARED) as revision:
            kinds, digests = ([*set(column)] for column in zip(*facts, strict=True))
            stored = known_senders(revision.transaction, user, kinds, digests)
            facts -= {(each.kind, each.digest) for each in stored}
            change(revision, [], [Known(user, *fact, None, int(time.time())) for fact in facts])
    return used


def drop_old_replies(store: Store) -> None:
    """Forget the IDs of messages that were sent too long ago to be answered."""
    with revise(store, SHARED) as revision:
        before = int(time.time()) - REPLY_DAYS * 86400
        old = known_senders(revision.transaction, None, ["sent", f"{FOR_SITE}sent"], before=before)
        change(revision, list(old), [])


def change(revision: Revision, old: Sequence[Known], new: Sequence[Known]) -> None:
    """Replace some known senders, and their marks in the shared model."""
    if old or new:
        replace_senders(revision.transaction, old, new)
        revision.add(sender_marks(old), sign=-1)
        revision.add(sender_marks(new))


def _sent_facts(raw: bytes, also_to: Sequence[str]) -> list[tuple[str, str]]:
    """Return what a sent message shows, by kind. One that a program sent shows nothing."""
    headers = parse(raw).headers
    reading = assemble(headers, _NO_CONTENT)
    if reading.is_automatic:
        return []
    # A reading has only the beginning of a long list of recipients.
    lists = [value for name in ("to", "cc", "bcc") for value in headers.get(name, ())]
    named = [raw_text(unfold(value, _MAX_RECIPIENTS_BYTES)) for value in lists]
    recipients = set(all_addresses([*also_to, *named])) - set(reading.senders)
    facts = [("correspondent", address) for address in recipients]
    for address in reading.senders:
        facts += [("own", address), ("own", f"@{domain_of(address)}")]
    if reading.message_id:
        facts.append(("sent", reading.message_id))
    return facts


def _entry(typed: str) -> str:
    text = typed.strip()
    if text.endswith(">"):  # copied from a From header
        text = ", ".join(parse_from(text)[1])
    entry = usual_form(text[1:] if text.startswith("*@") else text)
    if not (_ENTRY.fullmatch(entry) and entry.isprintable() and len(entry) < 255):
        raise InputError(f"{typed!r} is neither an address nor a domain", _HOW_TO_WRITE)
    return entry
