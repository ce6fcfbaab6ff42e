"""Text from mail, file names and stored times, made safe to print."""

import time


def printable(text: str) -> str:
    """Escape whatever a terminal or a log might act on."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def when(seconds: float | None) -> str:
    """Return a time as the local clock showed it."""
    is_known = seconds and 0 < seconds < 1 << 35
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds)) if is_known else "never"
