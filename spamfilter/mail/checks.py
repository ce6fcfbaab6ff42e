"""What mail servers found when they checked a sender: Authentication-Results (RFC 8601).

Anyone can write such a header. Which server to believe is decided in `senders/`.
"""

import re
from collections.abc import Sequence

Check = tuple[str, str, str, str]  # the server, the method, its result, and the domain checked

NO_ID = "microsoft"  # stands for the id that its servers leave out
MAX_HEADERS = 16
MAX_HEADER_CHARS = 1 << 14
MAX_RESULTS = 16  # in one header
MAX_DOMAIN_CHARS = 253

# The methods, the most telling first, and the properties that may name each one's domain.
_PROPERTIES = {
    "dmarc": ("header.from=",),
    "compauth": (),
    "dkim": ("header.d=", "header.i="),
    "spf": ("smtp.mailfrom=", "smtp.helo="),
}
_RANKS = {method: rank for rank, method in enumerate(_PROPERTIES)}
# Comments and quoted strings may hold anything, including text that the sender chose.
_FREE_TEXT = re.compile(
    r'\((?:[^()\\]++|\\.|\([^()]*+\))*+\)|"(?:([\w.@-]*+)"|(?:[^"\\]++|\\.)*+"?)|\\.'
)
_RESULT = re.compile(r"\s*+([a-z0-9-]++)\s*+(?:/\s*+\d++\s*+)?=\s*+([a-z]{1,20})")


def read_checks(values: Sequence[str]) -> list[Check]:
    """Return the results in a message's Authentication-Results headers, given from the top.

    An empty value stands for a Received header between them. A header without results leaves a
    check with no method, if it is the first.

    One server may write several headers, and a sender may forge more beneath them. So a server's
    first header on each method counts, and none below its Received header.
    """
    checks: list[Check] = []
    finished = {NO_ID}  # which writes one header, the topmost
    for value in values[:MAX_HEADERS]:
        if not value:
            finished.update(check[0] for check in checks)
            continue
        server, found = _read_header(value[:MAX_HEADER_CHARS].lower())
        if not checks:
            checks = found or [(server, "", "", "")]
        elif server not in finished:
            reported = {check[1] for check in checks if check[0] == server}
            checks += [check for check in found if check[1] not in reported]
    return checks


def signers_of(checks: Sequence[Check], from_domain: str = "") -> list[str]:
    """Return the domains whose DKIM signatures the topmost server found valid.

    A server need not name the signer. If DMARC passes too, it is taken to be the `from_domain`.
    """
    passes = [check for check in checks if check[2] == "pass" and check[0] == checks[0][0]]
    unnamed = from_domain if passes and passes[0][1] == "dmarc" else ""
    signers = [domain or unnamed for _, method, _, domain in passes if method == "dkim"]
    return list(dict.fromkeys(filter(None, signers)))


def _read_header(value: str) -> tuple[str, list[Check]]:
    if "(" in value or '"' in value:
        # What is left of a quoted string is its text if that is plain, as in header.d="a.example".
        value = "".join(filter(None, _FREE_TEXT.split(value)))
    clauses = value.split(";")
    server = NO_ID if "=" in clauses[0] else _first_word(clauses[0])
    found = []
    for clause in clauses:
        if (stated := _RESULT.match(clause)) and stated[1] in _PROPERTIES:
            method, result = stated.groups()
            found.append((server, method, result, _domain(clause, method)))
    found.sort(key=lambda check: _RANKS[check[1]])
    return server, found[:MAX_RESULTS]


def _domain(clause: str, method: str) -> str:
    words = clause.split()
    for name in _PROPERTIES[method]:
        for word in words:
            if word.startswith(name):
                return word[len(name) :].rpartition("@")[2].rstrip(".")[-MAX_DOMAIN_CHARS:]
    return ""


def _first_word(text: str) -> str:
    words = text.split()
    return words[0][:MAX_DOMAIN_CHARS] if words else NO_ID
