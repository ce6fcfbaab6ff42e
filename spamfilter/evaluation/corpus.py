"""Labelled mail, set aside on disk so that it can be counted, reordered and read again."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from spamfilter.errors import InputError
from spamfilter.mail.identity import identity
from spamfilter.models.mixing import mixed
from spamfilter.sources.batches import Found
from spamfilter.sources.finding import Unreadable, open_mail
from spamfilter.system.progress import Progress, no_progress
from spamfilter.system.scratch import Place, ScratchFile


class Corpus:
    """Distinct messages as (raw, label).

    A repeat is left out, as scoring what has been learned would flatter the filter.
    """

    def __init__(
        self,
        mail: Iterable[tuple[Found, str]],
        on_unreadable: Callable[[Unreadable], None],
        progress: Progress = no_progress,
    ) -> None:
        self._scratch = ScratchFile()
        self._places: list[tuple[Place, str]] = []
        self.duplicates = 0
        seen: set[bytes] = set()
        for item, label in ((item, label) for found, label in mail for item in open_mail(found)):
            progress("reading", 1, None)
            if isinstance(item, Unreadable):
                on_unreadable(item)
            elif (key := identity(item.raw)) in seen:
                self.duplicates += 1
            else:
                seen.add(key)
                self._places.append((self._scratch.append(item.raw), label))
        self.sizes = Counter(label for _, label in self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[tuple[bytes, str]]:
        return ((self._scratch.read(place), label) for place, label in self._places)

    def require_both_classes(self) -> None:
        """Refuse mail on which no error could be measured."""
        if lacking := [label for label in ("spam", "ham") if not self.sizes[label]]:
            repeats = f" ({self.duplicates:,} duplicates were left out)" if self.duplicates else ""
            raise InputError(
                f"evaluating needs both spam and ham, but found no {' and no '.join(lacking)}"
                + repeats
            )

    def interleave(self) -> None:
        """Spread each class evenly through the other, keeping the order within it."""
        classes = ([p for p in self._places if p[1] == label] for label in ("spam", "ham"))
        self._places = mixed(*classes)
