"""Mail inside a file, by the source that `classify` prints: `box:3` or `mail.zip:a.eml`."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import IO

from spamfilter.sources.items import Message, Opened, Rules, Unreadable, reason_for
from spamfilter.sources.opener import Opener
from spamfilter.system.scratch import Place, ScratchFile

_SEARCHES = 4  # of one file, before it pays to note where everything is


def file_holding(source: str) -> str | None:
    """Return the longest part of `source`, up to a colon, that names a file."""
    path = source
    while path := path.rpartition(":")[0]:
        if os.path.isfile(path):
            return path
    return None


def open_place(path: str, source: str, rules: Rules) -> Iterator[Opened]:
    """Yield the mail at `source`, which lies in the file at `path`."""
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            shelf = _shelf(path, status.st_ino, status.st_size, status.st_ctime_ns)
            if (raw := shelf.get(path, file, source)) is not None:
                yield Message(source, raw)
                return
            found = Opener(rules, source).open(path, file)
            what = "message" if re.search(r":\d+$", source) else "member"
            yield next(found, None) or Unreadable(source, f"no such {what} in {path}")
            yield from found
    except OSError as error:
        yield Unreadable(path, reason_for(error))


class _Shelf:
    """One file's messages, set aside so that an index of them all takes linear time."""

    def __init__(self) -> None:
        self._searches = 0
        self._scratch: ScratchFile | None = None
        self._places: dict[str, Place] = {}

    def get(self, path: str, file: IO[bytes], source: str) -> bytes | None:
        self._searches += 1
        if self._searches <= _SEARCHES:
            return None
        if self._scratch is None:
            self._scratch = ScratchFile()
            for item in Opener(everything=True).open(path, file):
                if isinstance(item, Message):
                    self._places[item.source] = self._scratch.append(item.raw)
            file.seek(0)
        return self._scratch.read(self._places[source]) if source in self._places else None


@lru_cache(maxsize=128)
def _shelf(path: str, *version: int) -> _Shelf:
    return _Shelf()
