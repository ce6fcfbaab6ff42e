"""How much work the HTML of one message may cause.

Work is counted, never timed, and is paid for whether or not a cache holds the answer. So a
message reads the same on any machine, whatever was read before it.
"""

from collections.abc import Callable
from typing import TypeVar

MAX_TAGS = 60_000  # that are parsed; later ones are only stripped
MAX_EXTRA_TAGS = 40_000  # that slices reopen, or that are weighed again for a smaller slice
MAX_COPIES = 1_400_000  # weight of the formatting tags that the parser copies
MAX_STEPS = 200_000  # of styling; a step takes about a microsecond
MAX_SHEET_STEPS = 120_000  # of reading style sheets
MAX_LINK_TAGS = 10_000

_Value = TypeVar("_Value")


class SpentError(Exception):
    """The steps have run out. What has not been judged by now counts as shown."""


class Budget:
    """What is left. Each kind of work has its own share, so that junk of one starves no other."""

    def __init__(self) -> None:
        self.tags = MAX_TAGS
        self.extra_tags = MAX_EXTRA_TAGS
        self.copies = MAX_COPIES
        self.steps = MAX_STEPS
        self.sheet_steps = MAX_SHEET_STEPS
        self.link_tags = MAX_LINK_TAGS

    def spend(self, steps: int) -> None:
        """Pay for styling that is about to be done, or raise SpentError."""
        if steps > self.steps:
            raise SpentError
        self.steps -= steps


class Memo(dict[str, _Value]):
    """A function's answers. Mail repeats its markup, but a key may be huge: so length counts."""

    def __init__(self, function: Callable[[str], _Value], chars: int) -> None:
        self._function = function
        self._chars = self._room = chars

    def __missing__(self, key: str) -> _Value:
        value = self._function(key)
        size = len(key) + 50
        if size <= self._chars // 4:
            if size > self._room:
                self.clear()
                self._room = self._chars
            self._room -= size
            self[key] = value
        return value
