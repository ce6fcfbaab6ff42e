"""Lengths of time as people type them."""

import re

from spamfilter.errors import SettingsError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_duration(text: str, name: str = "") -> float:
    """Return the seconds in a length such as `90s`, `15m`, `24h` or `7d`. Errors give `name`."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([smhdw])", text.strip().lower())
    if not found:
        what = f"{name} = {text!r}" if name else repr(text)
        raise SettingsError(f"{what} is not a length of time; write it like 90s, 15m, 24h or 7d")
    return float(found[1]) * _SECONDS[found[2]]


def parse_interval(text: str, name: str) -> float:
    """Return the seconds between the turns of something that repeats."""
    if not (seconds := parse_duration(text, name)):
        raise SettingsError(f"{name} must be longer than zero")
    return seconds
