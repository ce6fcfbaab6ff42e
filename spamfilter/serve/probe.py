"""Ask the configured daemon whether it reads the same store as we do."""

from enum import Enum

from spamfilter.filter import SpamFilter
from spamfilter.serve.spamd import store_digest, store_reply
from spamfilter.settings import Settings
from spamfilter.settings.serve import parse_address
from spamfilter.system.sockets import connect


class Daemon(Enum):
    """What was found at the spamd address. Each value is a phrase for the user."""

    NOT_CONFIGURED = "no spamd address is configured"
    ABSENT = "no daemon answers"
    FORBIDDEN = "this user may not open the daemon's socket"
    SAME_STORE = "the daemon reads this store"
    OTHER_STORE = "the daemon reads another store"


def probe(settings: Settings, timeout: float = 3.0) -> Daemon:
    """Ask `settings.serve.spamd`, and no other address. A malformed one is a SettingsError."""
    if not settings.serve.spamd:
        return Daemon.NOT_CONFIGURED
    address = parse_address(settings.serve.spamd)
    with SpamFilter(settings=settings) as spam_filter:
        expected = store_reply(store_digest(spam_filter.location))
    try:
        with connect(address, timeout) as daemon, daemon.makefile("rb") as replies:
            daemon.sendall(b"STORE SPAMC/1.5\r\n\r\n")
            reply = replies.read(len(expected))
    except PermissionError:
        return Daemon.FORBIDDEN
    except OSError:
        return Daemon.ABSENT
    if reply == expected:
        return Daemon.SAME_STORE
    # SpamAssassin's own spamd refuses the verb, and it does read another store.
    return Daemon.OTHER_STORE if reply.startswith(b"SPAMD/") else Daemon.ABSENT
