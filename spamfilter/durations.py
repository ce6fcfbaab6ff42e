"""Lengths of time as people type them."""

import re

from spamfilter.errors import SettingsError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_duration(text: str) -> float:
    """Return the seconds in a length such as `90s`, `15m`, `24h` or `7d`."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([smhdw])", text.strip().lower())
    if not found:
        raise SettingsError(f"{text!r} is not a length of time; write it like 90s, 15m, 24h or 7d")
    return float(found[1]) * _SECONDS[found[2]]
