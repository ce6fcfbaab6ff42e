"""Ask the configured daemon whether it reads the same store as we do."""

from spamfilter.health.findings import Finding
from spamfilter.serve.spamd import store_digest, store_reply
from spamfilter.settings.serve import parse_address
from spamfilter.system.sockets import connect

TIMEOUT = 3.0


def probe(spamd: str | None, location: str) -> Finding:
    """Ask at this spamd address, and at no other, whether the store is the one at `location`."""
    if not spamd:
        advice = "if you run a daemon, give its address as `doctor --spamd ADDR`"
        return Finding("daemon", "note", "no spamd address is configured", advice)
    expected = store_reply(store_digest(location))
    try:
        with connect(parse_address(spamd), TIMEOUT) as daemon, daemon.makefile("rb") as replies:
            daemon.sendall(b"STORE SPAMC/1.5\r\n\r\n")
            reply = replies.read(len(expected))
    except PermissionError:
        text = f"this user may not open the daemon's socket ({spamd})"
        return Finding("daemon", "note", text, "run doctor as the daemon's user, or in its group")
    except OSError:
        reply = b""
    if reply == expected:
        return Finding("daemon", "ok", f"the daemon reads this store ({spamd})")
    # SpamAssassin's own spamd refuses the verb, and it does read another store.
    if reply.startswith(b"SPAMD/"):
        fix = f"restart the daemon with --db {location}, or use its store for training too"
        return Finding("daemon", "fault", f"the daemon reads another store ({spamd})", fix)
    advice = "if you want one, start `spamfilter serve`"
    return Finding("daemon", "note", f"no daemon answers ({spamd})", advice)
