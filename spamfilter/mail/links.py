"""Where a link really leads."""

import re
from functools import lru_cache

from spamfilter.mail.decoding import percent_decode, word_decode

MAX_HOST_CHARS = 80  # a longer one keeps its end, which says whose it is
MAX_TARGETS = 3
_MAX_SEARCHED = 2000

# Most links are like this, and need nothing done.
_PLAIN = re.compile(rf"(?:https?:)?//([\w.-]{{1,{MAX_HOST_CHARS}}}+)(?:[/?#]|\Z)", re.ASCII)
# Browsers take any number of slashes, either way round, and the host after the last "@".
_PARTS = re.compile(r"(https?:|ftp:|(?=[/\\]{2}))[/\\]*+([^/\\?#]*+)(.*)", re.I | re.S)
_INNER = re.compile(r"[hH](?i:ttps?(?::/|%3a|%253a))[^&\s]++")
# Services that only pass the reader on. Most are put there by the recipient's own gateway.
_REDIRECTORS = re.compile(
    r"(?:.+\.)?(?:safelinks\.protection\.(?:outlook\.com|office365\.us)|urldefense\.(?:com|us)"
    r"|urldefense\.proofpoint\.com|linkprotect\.cudasvc\.com|secure-web\.cisco\.com"
    r"|protect\.checkpoint\.com|protection\.sophos\.com|trendmicro\.com|clicktime\.symantec\.com"
    r"|mimecast\.com|mimecastprotect\.com|linklock\.titanhq\.com|lm?\.(?:facebook|instagram)\.com)"
    r"|(?:www\.)?(?:google(?:\.com?)?(?:\.[a-z]{2})?|youtube\.com|bing\.com)"
)
# How those name their target, where it is not simply a link inside the link.
_PROOFPOINT_2 = r"/v2/url\?(?:.*&)?u=([^&]+)"
_BETWEEN_BARS = r"/v[23]/(?:r\d+/)?__++(http.+?)__"  # Proofpoint's third form, and Check Point's
_BASE64 = r"[?&]u=(?:a1)?(aHR0c[\w=-]+)"  # Sophos and Bing
_BARE_HOST = r"(?:^/amp/(?:s/)?|[?&]domain=)([^&]+)"  # Google's AMP, and Mimecast


def real_links(link: str) -> list[str]:
    """Return a link without its user part, and then the links that it redirects to.

    A known redirector is left out. Any other host stays, or a spammer could hide his own by
    putting an honest link after it.
    """
    plain = _PLAIN.match(link)
    if plain and link.find("ttp", 4) < 0 and not _is_redirector(plain[1]):
        return [link]
    found = []
    pending = [link]
    for _ in range(MAX_TARGETS + 1):
        link = pending.pop(0).strip().replace("\t", "").replace("\n", "").replace("\r", "")
        if parts := _PARTS.match(link):
            scheme, authority, rest = parts.groups()
            host = _unquoted(authority.rpartition("@")[2][-3 * MAX_HOST_CHARS :])[-MAX_HOST_CHARS:]
            link = f"{scheme}//{host}{rest}".replace("\\", "/")
            is_known = _is_redirector(host)
            targets = _targets(rest[:_MAX_SEARCHED], is_known)
            pending += targets
            link = "" if is_known and targets else link
        found += [link] if link else []
        if not pending:
            break
    return found


def is_redirected(link: str) -> bool:
    """Whether a link goes by way of a known redirector."""
    plain = _PLAIN.match(link)
    return plain is not None and _is_redirector(plain[1])


@lru_cache(1024)
def _is_redirector(host: str) -> bool:
    return _REDIRECTORS.fullmatch(host.lower()) is not None


def _targets(path: str, is_known: bool) -> list[str]:
    """Return the links inside a link's path and query."""
    if is_known:
        if found := re.match(_PROOFPOINT_2, path):
            return [_unquoted(found[1].replace("-", "%").replace("_", "/"))]
        if found := re.match(_BETWEEN_BARS, path):
            return [found[1]]
        if found := re.search(_BASE64, path):
            encoded = found[1].replace("-", "+").replace("_", "/").encode()
            return [word_decode(encoded, "b").decode(errors="replace")]
    inner = [_unquoted(link) for link in _INNER.findall(path)[:MAX_TARGETS]]
    if is_known and not inner and (found := re.search(_BARE_HOST, path)):
        return [f"https://{_unquoted(found[1])}"]
    return [link if ":" in link[:6] else _unquoted(link) for link in inner]


def _unquoted(text: str) -> str:
    return percent_decode(text.encode()).decode(errors="replace") if "%" in text else text
