"""The mail that an IMAP URL names, for commands other than `watch`. Nothing in it is changed."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from urllib.parse import unquote

from spamfilter.errors import SettingsError
from spamfilter.settings.watch import Account, MailboxSettings, WatchSettings
from spamfilter.sources.finding import Message, Unreadable
from spamfilter.watch.folders import find_folder
from spamfilter.watch.imap import INBOX, Imap
from spamfilter.watch.target import ask_for_password, find_targets

# A folder, and then a copy as the log names it, or as RFC 5092 does. UIDVALIDITY is optional.
_PATH = re.compile(
    r"(.*?)(?::(?:(\d+)/)?(\d+)|(?:;UIDVALIDITY=(\d+))?/?;UID=(\d+))?", re.IGNORECASE | re.DOTALL
)


def imap_mail(
    url: str, options: MailboxSettings, settings: WatchSettings, warn: Callable[[str], None]
) -> Iterator[Message | Unreadable]:
    """Yield the messages of a folder, or one of them. With no folder, the URL means the Inbox."""
    scheme, _, rest = url.partition("://")
    login, _, path = rest.partition("/")
    [target] = find_targets([f"{scheme}://{login}"], options, settings)
    parts = _PATH.fullmatch(path)
    assert parts  # anything can be a folder's name
    assert isinstance(target.place, Account)
    validity, uid = parts[2] or parts[4], parts[3] or parts[5]
    ask_for_password(target)
    with closing(Imap(target.place, target.settings, warn, readonly=True)) as mailbox:
        try:
            folder = find_folder(mailbox.folders(), unquote(parts[1]).strip("/") or INBOX).name
        except SettingsError as error:
            yield Unreadable(url, str(error))
            return
        names = list(mailbox.listing(folder))
        if uid:
            wanted = f"{validity or (names and names[0].partition('/')[0])}/{uid}"
            names = [wanted] if wanted in names else []
        if not names:
            gone = "no such message; it may have been moved or deleted"
            yield Unreadable(url, gone if uid else "no mail in this folder")
        unread = dict.fromkeys(names)
        for name, raw in mailbox.read(folder, names):
            del unread[name]
            yield Message(mailbox.address(folder, name), raw)
        for name in unread:
            yield Unreadable(mailbox.address(folder, name), "the server did not give it")
