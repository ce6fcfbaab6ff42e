"""Text from mail and file names, made safe to print."""


def printable(text: str) -> str:
    """Escape whatever a terminal or a log might act on."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
