"""Where a link really leads."""

import re
from contextlib import suppress
from functools import lru_cache

from spamfilter.mail.decoding import word_decode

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
    r"|mimecast\.com|mimecastprotect\.com|linklock\.titanhq\.com|lm?\.(?:facebook|instagram)\.com"
    r"|translate\.goog|translate\.google(?:\.com?)?(?:\.[a-z]{2})?|cdn\.ampproject\.org"
    r"|bing-amp\.com)"
    r"|(?:www\.)?(?:google(?:\.com?)?(?:\.[a-z]{2})?|youtube\.com|bing\.com)"
)
# How those name their target, where it is not simply a link inside the link.
_PROOFPOINT_2 = r"/v2/url\?(?:.*&)?u=([^&]+)"
_BETWEEN_BARS = r"/v[23]/(?:r\d+/)?__++(http.+?)__"  # Proofpoint's third form, and Check Point's
_BASE64 = r"[?&]u=(?:a1)?(aHR0c[\w=-]+)"  # Sophos and Bing
_BARE_HOST = r"[?&](?:domain|u)=([^&.]++\.[^&]+)"  # Mimecast, and Google Translate's form
_AMP_CACHES = ("cdn.ampproject.org", "bing-amp.com")
_AMP_CACHE = r"/[a-z]{1,4}/(?:w[0-9]+/)?(?:s/)?([^/.]++\..+)"  # the kind of content comes first
_AMP_VIEWER = r"/++amp/(?:s/)?(.+)"
_TO_AMP_VIEWER = r"(?i)[?&](?:q|url)=((?:/|%2f)*+amp(?:/|%2f)[^&]+)"  # on the redirector's own host
_TRANSLATED = ".translate.goog"


def real_links(link: str) -> list[str]:
    """Return a link without its user part, and then the links that it redirects to.

    A known redirector is left out. Any other host stays, or a spammer could hide his own by
    putting an honest link after it.
    """
    plain = _PLAIN.match(link)
    if plain and link.find("ttp", 4) < 0 and _is_ordinary(plain[1]):
        return [link]
    found = []
    pending = [link]
    for _ in range(MAX_TARGETS + 1):
        link = pending.pop(0).strip().replace("\t", "").replace("\n", "").replace("\r", "")
        if parts := _PARTS.match(link):
            scheme, authority, rest = parts.groups()
            place = _unquoted(authority.rpartition("@")[2][-3 * MAX_HOST_CHARS :])
            host, colon, port = place[-MAX_HOST_CHARS:].partition(":")
            host = _as_shown(host)
            link = f"{scheme}//{host}{colon}{port}{rest}".replace("\\", "/")
            path = rest[:_MAX_SEARCHED]
            is_known = _is_redirector(host)
            targets = _targets(host.lower(), path) if is_known else _inner_links(path)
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


@lru_cache(1024)
def _is_ordinary(host: str) -> bool:
    return "xn--" not in host.lower() and not _is_redirector(host)


def _as_shown(host: str) -> str:
    """Return a host in the one spelling that all its IDNA forms share, if it has one."""
    if not host.isascii() or "xn--" in host.lower():
        with suppress(UnicodeError):
            host = host.lower().encode("idna").decode("idna")
    return host.rstrip(".")


def _targets(host: str, path: str) -> list[str]:
    """Return where a known redirector leads."""
    if host.endswith(_TRANSLATED):
        return [_untranslated(host, path)]
    if found := re.match(_AMP_CACHE if host.endswith(_AMP_CACHES) else _AMP_VIEWER, path):
        return [f"https://{_unquoted(found[1])}"]
    if found := re.match(_PROOFPOINT_2, path):
        return [_unquoted(found[1].replace("-", "%").replace("_", "/"))]
    if found := re.match(_BETWEEN_BARS, path):
        return [found[1]]
    if found := re.search(_BASE64, path):
        encoded = found[1].replace("-", "+").replace("_", "/").encode()
        return [word_decode(encoded, "b").decode(errors="replace")]
    inner = _inner_links(path)
    if not inner and (found := re.search(_BARE_HOST, path)):
        return [f"https://{_unquoted(found[1])}"]
    if not inner and (found := re.search(_TO_AMP_VIEWER, path)):
        return [f"https://{host}/{_unquoted(found[1])}"]
    return inner


def _untranslated(host: str, path: str) -> str:
    """Return the link that Google Translate serves under a host of its own.

    That host's first label is the real host, with `-` for a dot and `--` for a hyphen. The start
    of a long one is moved to `_x_tr_hp`. `_x_tr_enc` lists the marks put before it: `1-` only pads
    it, and `0-` stands for `xn--`.
    """
    parameters = dict(re.findall(r"[?&]_x_tr_(hp|enc)=([\w,-]*)", _unquoted(path)))
    marks = parameters.get("enc", "").split(",")
    label = parameters.get("hp", "") + host.removesuffix(_TRANSLATED)
    if "1" in marks:
        label = label.removeprefix("1-")
    if "0" in marks and label.startswith("0-"):
        label = "xn----" + label.removeprefix("0-")
    real_host = re.sub(r"\b-\b", ".", label).replace("--", "-")
    real_path = re.sub(r"_x_tr_\w++=[^&#]*+&?", "", path).rstrip("?&")
    return f"https://{real_host}{real_path}"


def _inner_links(path: str) -> list[str]:
    """Return the links inside a link's path and query, which may be quoted twice."""
    inner = [_unquoted(link) for link in _INNER.findall(path)[:MAX_TARGETS]]
    return [link if ":" in link[:6] else _unquoted(link) for link in inner]


def _unquoted(text: str) -> str:
    if "%" not in text:
        return text
    from urllib.parse import unquote  # here, as it takes 3 ms to load

    return unquote(text)
