"""Two classes of mail, spread evenly through each other."""

from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


def mixed(spam: Sequence[Item], ham: Sequence[Item]) -> list[Item]:
    """Spread each class evenly through the other, keeping the order within it."""
    places = [(place + 0.5) / len(group) for group in (spam, ham) for place in range(len(group))]
    both = [*spam, *ham]
    return [both[index] for index in sorted(range(len(both)), key=places.__getitem__)]
