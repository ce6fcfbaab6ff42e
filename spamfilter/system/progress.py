"""How long jobs tell of their progress."""

from collections.abc import Callable

# Told the stage, how many messages have just been done, and how many there are, if that is known.
Progress = Callable[[str, int, int | None], None]


def no_progress(stage: str, done: int, total: int | None) -> None:
    """Report to nobody."""
