"""A sender's standing: verified, suspect or unknown, by the checks of the site's own server.

Nothing is looked up on the network. A message can hold any server's results, and forged ones too,
so only those of a believed server count (RFC 8601, section 7.1).
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from spamfilter.mail.domains import domain_of, registrable
from spamfilter.mail.reading import Reading

MIN_CHECKED_LESSONS = 5  # before a server is believed


class Standing(NamedTuple):
    """How far the From header can be believed, and why, in words that hold no text from mail."""

    name: str
    reason: str


PASSES_DMARC = Standing("verified", "passes DMARC")
PASSES_DKIM = Standing("verified", "signed by its domain")
PASSES_SPF = Standing("verified", "sent by its domain's servers")
FAILS_DMARC = Standing("suspect", "fails DMARC")
FAILS_COMPAUTH = Standing("suspect", "fails Microsoft's compauth")
FAILS_SPF = Standing("suspect", "fails SPF and is not signed")
UNUSUALLY_UNSIGNED = Standing("suspect", "lacks its domain's usual signature")
UNSIGNED = Standing("unknown", "not signed by its domain")
UNCHECKED = Standing("unknown", "not checked by your server")
NO_SOLE_ADDRESS = Standing("unknown", "has no single From address")

# Results that settle the matter. A pass counts only if it is for the From domain.
_PASSES = {"dmarc": PASSES_DMARC, "dkim": PASSES_DKIM, "spf": PASSES_SPF}
_FAILURES = {"dmarc": FAILS_DMARC, "compauth": FAILS_COMPAUTH}


def servers_of(reading: Reading) -> list[str]:
    """Return the servers that a message names as having checked it, from the top."""
    return list(dict.fromkeys([check[0] for check in reading.checks]))


def believed_server(reading: Reading, believed: Collection[str]) -> str | None:
    """Return the topmost of the believed servers that have checked a message."""
    for check in reading.checks:
        if check[0] in believed:
            return check[0]
    return None


def standing_by(server: str | None, reading: Reading) -> Standing:
    """Return the standing that one server's checks give. The first that settles it decides."""
    own = domain_of(reading.senders[0]) if len(reading.senders) == 1 else None
    results = []
    for checker, method, result, domain in reading.checks:
        if checker != server or not method:
            continue
        # DMARC is about the From domain by definition, so its result need not name that.
        is_own = own and (registrable(domain) == own if domain else method == "dmarc")
        if result == "fail" and method in _FAILURES:
            return _FAILURES[method]
        if result == "pass" and is_own and method in _PASSES:
            return _PASSES[method]
        # A fault in looking up its key says nothing of the sender. Another's key is no excuse.
        results.append((method, "none" if result == "temperror" and not is_own else result))
    if not results or ("dkim", "temperror") in results:
        return UNCHECKED
    if ("spf", "fail") in results and ("dkim", "pass") not in results:
        return FAILS_SPF
    return UNSIGNED if own else NO_SOLE_ADDRESS


def passed_domains(server: str | None, reading: Reading, *methods: str) -> list[str]:
    """Return the registrable domains that one server saw pass by these methods."""
    return [
        registrable(domain)
        for checker, method, result, domain in reading.checks
        if checker == server and method in methods and result == "pass" and domain
    ]


def usual_servers(good_mail: Sequence[Reading]) -> list[str]:
    """Return the site's own servers: those whose results top most of its recent good mail.

    Spam has no say, as it forges such headers. Sending servers write results too, but those never
    pass. A site may have several servers under one domain, such as mx1 and mx2.
    """
    tops = [reading.checks[0][0] for reading in good_mail if reading.checks]
    sites = Counter(map(registrable, tops))
    if not sites:
        return []
    [(site, lessons)] = sites.most_common(1)
    if lessons < MIN_CHECKED_LESSONS or 2 * lessons <= len(good_mail):
        return []
    passing = {c[0] for reading in good_mail for c in reading.checks if c[2] == "pass"}
    return sorted(server for server in passing.intersection(tops) if registrable(server) == site)
