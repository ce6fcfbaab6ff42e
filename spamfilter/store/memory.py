"""A store in this process's memory, which lasts as long as the filter that made it."""

import sqlite3
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from spamfilter.store.database import Driver
from spamfilter.store.sqlite import Sqlite


class Memory(Sqlite):
    """SQLite's `memdb`, which several connections can share. Readers and a writer take turns."""

    is_shared = False

    def __init__(self) -> None:
        self.target = ":memory:"
        self._uri = f"file:/{uuid.uuid4().hex}?vfs=memdb"
        self._keeper: list[Driver] = []  # the data goes with the last connection
        self._locks: dict[str, threading.Lock] = {}

    def __del__(self) -> None:
        for driver in self._keeper:
            driver.close()

    def identity(self) -> int:
        return 1 if self._keeper else 0

    def connect(self, create: bool = False) -> Driver:
        if create and not self._keeper:
            self._keeper.append(self.connect())
        return sqlite3.connect(
            self._uri, timeout=3600, uri=True, isolation_level=None, check_same_thread=False
        )

    @contextmanager
    def lock(self, name: str) -> Iterator[bool]:
        lock = self._locks.setdefault(name, threading.Lock())
        is_ours = lock.acquire(blocking=False)
        try:
            yield is_ours
        finally:
            if is_ours:
                lock.release()

    def size(self, driver: Driver) -> int:
        sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(driver.execute(sql).fetchone()[0])

    def note_erasure(self, driver: Driver) -> None:
        """There is no file to rewrite."""
