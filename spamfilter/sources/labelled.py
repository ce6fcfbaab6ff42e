"""The mail at a path that can rightly teach a label."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from spamfilter.sources.attached import attached_messages
from spamfilter.sources.batches import Found
from spamfilter.sources.finding import NamedMessages, find_mail, open_mail
from spamfilter.sources.gmail import kind_of, kinds_of
from spamfilter.sources.items import NO_RULES, NOT_MAIL, Message, Opened, Rules, Unreadable

_NEVER_HAM = {
    *("junk", "junk mail", "junk email", "junk e-mail", "junk-e-mail", "bulk mail"),
    *("deleted items", "deleted messages"),
}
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
    if attached:
        rules = Rules(_not_good_mail if label == "ham" else None, attached_messages)
    elif label != "ham":
        rules = NO_RULES
    elif path == "-" or (path.rpartition(":")[2].isdigit() and not os.path.exists(path)):
        rules = Rules(_not_good_mail, partial(_without_gmails_spam, asked_for=path, warn=warn))
    else:
        rules = _HAM
    return find_mail(path, rules, named)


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
        kinds = kinds_of(item.raw)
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


def _not_good_mail(name: str) -> str | None:
    # Thunderbird puts ".sbd" on a folder's subfolders, and Apple Mail ".mbox" on a folder.
    name = name.partition(".mbox")[0].removesuffix(".sbd").removeprefix("INBOX.").lower()
    if name in _NEVER_HAM or kind_of(name) in ("spam", "trash"):
        return "not learned as ham, because of its name; if it is good mail, name it itself"
    return None


def _without_gmails_spam(
    opened: Iterable[Opened],
    asked_for: str | None = None,
    warn: Callable[[str], None] = lambda text: None,
) -> Iterator[Opened]:
    refused = []
    for item in opened:
        if isinstance(item, Unreadable) or "spam" not in (kinds_of(item.raw) or ()):
            yield item
        elif asked_for in (item.source, f"{item.source}:1"):
            warn(f"{item.source}: Gmail labelled it Spam; learning it as ham, as asked")
            yield item
        else:
            refused.append(item.source)
    if refused:
        advice = "use --takeout, or name a good one as PATH:N"
        yield _refusal(refused, f"labelled Spam by Gmail, so not learned as ham; {advice}")


def _refusal(sources: list[str], reason: str) -> Unreadable:
    """Give one complaint for them all, as there may be thousands."""
    more = f" and {len(sources) - 1:,} more" if sources[1:] else ""
    return Unreadable(sources[0] + more, reason)


_HAM = Rules(_not_good_mail, _without_gmails_spam)
