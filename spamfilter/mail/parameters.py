"""The parameters of Content-Type and Content-Disposition, a byte to a character."""

import re

from spamfilter.mail.charsets import to_text
from spamfilter.mail.decoding import percent_decode

_PARAMETER = re.compile(
    r';\s*+([\w*-]++)\s*+=\s*+(?:"((?:\\"(?!\s*+(?:;|\Z))|[^"])*+)'
    r"|([^;\s]*+(?:\s++(?![\w-]++=)[^;\s]++)*+))",
    re.ASCII,
)
_SECTION = r"([\w-]+)\*(\d{0,3})(\*?)"


def split_parameters(value: str) -> dict[str, str]:
    """Return parameters by their names, in lower case. The first of a name counts."""
    found = {
        name.lower(): quoted or (bare if "name" in name.lower() else bare.partition(" ")[0])
        for name, quoted, bare in reversed(_PARAMETER.findall(value))
    }
    return found | _extended(found) if "*" in value else found


def _extended(parameters: dict[str, str]) -> dict[str, str]:
    """Return, as UTF-8, the values that come in sections or name a charset (RFC 2231)."""
    sections = [
        (found[1], int(found[2] or 0), not found[2] or bool(found[3]), value.encode("latin-1"))
        for name, value in parameters.items()
        if (found := re.fullmatch(_SECTION, name))
    ]
    charsets: dict[str, bytes] = {}
    joined: dict[str, bytes] = {}
    for name, _, is_escaped, data in sorted(sections):
        if is_escaped and name not in joined and data.count(b"'") > 1:
            charsets[name], _language, data = data.split(b"'", 2)
        joined[name] = joined.get(name, b"") + (percent_decode(data) if is_escaped else data)
    # Only whole values are decoded, as a character may be split between sections.
    return {
        name: to_text(data, charsets[name].decode("latin-1")).encode().decode("latin-1")
        if name in charsets
        else data.decode("latin-1")
        for name, data in joined.items()
    }
