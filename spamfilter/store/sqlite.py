"""A store in a SQLite file, or in memory."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from spamfilter.errors import StoreCorruptError, StoreError
from spamfilter.store.database import PATIENCE, USUAL_VERSION_TABLE, Database, Driver, milliseconds

# The system's lock belongs to the whole process, so it does not keep threads apart.
_in_process: dict[str, threading.Lock] = {}


class Sqlite(Database):
    """A private file in WAL mode, so that readers never wait for a writer."""

    dialect = "sqlite:///store"  # the name only selects the kind of pool
    placeholder = "?"
    version_table = USUAL_VERSION_TABLE
    errors = (sqlite3.Error, OSError)

    def __init__(self, path: str) -> None:
        self.target = self.path = os.path.abspath(os.path.expanduser(path))

    def __str__(self) -> str:
        return self.target

    def fault(self, error: BaseException) -> StoreError:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            return self.locked()
        if name.startswith("SQLITE_CORRUPT"):
            return self.corrupt(str(error))
        if name.startswith("SQLITE_NOTADB"):
            cause = f"{self} is corrupt or is not a spamfilter store ({error})"
            return StoreCorruptError(cause, "check the path, or restore a backup")
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return self._no_room(is_certain=name == "SQLITE_FULL")
        if name.startswith("SQLITE_READONLY"):
            return StoreError(f"the store {self} or its folder is read-only", "mend its mode")
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        fix = "run spamfilter doctor" if name == "SQLITE_ERROR" else "check the path and its disk"
        return StoreError(f"cannot use the store {self}: {cause}", fix)

    def identity(self) -> int:
        try:
            return os.stat(self.target).st_ino
        except FileNotFoundError:
            return 0

    def connect(self, create: bool = False) -> Driver:
        if create:
            os.makedirs(os.path.dirname(self.target), 0o700, exist_ok=True)
            # Only a new file is opened: closing a descriptor would drop our locks on it.
            with suppress(FileExistsError):
                os.close(os.open(os.path.realpath(self.target), os.O_CREAT | os.O_EXCL, 0o600))
        if os.path.isdir(self.target):
            raise StoreError(f"the store {self} is a folder, not a file", "name a file with --db")
        # Even a reader makes -wal and -shm files, and one without the right to write would leave
        # them behind in a form that locks the owner out.
        if not os.access(self.target, os.R_OK | os.W_OK):
            cause = f"the store {self} is read-only or closed to this user"
            raise StoreError(cause, "mend its permissions, or go through the daemon")
        return sqlite3.connect(
            self.target, timeout=PATIENCE, isolation_level=None, check_same_thread=False
        )

    def begin_reading(self, driver: Driver, is_urgent: bool) -> None:
        driver.execute("BEGIN")

    def begin_writing(self, driver: Driver, timeout: float) -> None:
        def is_in_wal_mode() -> bool:
            try:
                driver.execute("PRAGMA journal_mode = WAL").fetchall()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                return False  # this does not wait for a rival that is creating the same store
            return True

        driver.execute(f"PRAGMA busy_timeout = {milliseconds(timeout)}")
        self._wait_until(is_in_wal_mode, timeout)
        # A deferred transaction that reads before it writes can lose to another, without waiting.
        # A lesson touches hundreds of pages, so the cache and the log hold several lessons' worth.
        driver.executescript(
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
            " PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 3000;"
            " PRAGMA journal_size_limit = 16000000; BEGIN IMMEDIATE"
        )

    @contextmanager
    def lock(self, name: str) -> Iterator[bool]:
        with ExitStack() as held:
            try:
                path = os.path.realpath(self.target)
                is_ours = held.enter_context(
                    _file_lock(f"{path}-{name}.lock", os.stat(path).st_uid)
                )
            except OSError as error:
                raise self.fault(error) from None
            yield is_ours

    def among(self, numbers: list[int]) -> tuple[str, str]:
        return "IN (SELECT value FROM json_each(?))", str(numbers)

    def tables(self, driver: Driver) -> set[str]:
        return {
            row[0] for row in driver.execute("SELECT name FROM sqlite_master WHERE type='table'")
        }

    def size(self, driver: Driver) -> int:
        return sum(map(os.path.getsize, filter(os.path.exists, (self.target, f"{self}-wal"))))

    def note_erasure(self, driver: Driver) -> None:
        driver.execute(f"PRAGMA user_version = {_erasures(driver) + 1}")

    def erase(self, timeout: float) -> None:
        with closing(self.connect()) as driver:
            if not (erasures := _erasures(driver)):
                return
            driver.execute(f"PRAGMA busy_timeout = {milliseconds(timeout)}")
            driver.execute("VACUUM")  # secure_delete misses the copies that page splits leave
            empty_the_log = "PRAGMA wal_checkpoint(TRUNCATE)"
            self._wait_until(lambda: not driver.execute(empty_the_log).fetchone()[0], timeout)
            self.begin_writing(driver, timeout)
            if _erasures(driver) == erasures:
                driver.execute("PRAGMA user_version = 0")
            driver.commit()

    def damage(self, driver: Driver) -> str | None:
        [(verdict,)] = driver.execute("PRAGMA integrity_check(1)")
        return None if verdict == "ok" else str(verdict.splitlines()[-1])

    def _wait_until(self, is_done: Callable[[], bool], timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not is_done():
            if time.monotonic() > deadline:
                raise self.locked()
            time.sleep(0.01)

    def _no_room(self, is_certain: bool) -> StoreError:
        """SQLite does not say which file it could not write, so the fuller disk is named."""
        from shutil import disk_usage

        usual = (os.getenv("SQLITE_TMPDIR"), os.getenv("TMPDIR"), "/var/tmp", "/tmp")  # its order
        scratch = next(folder for folder in usual if folder and os.path.isdir(folder))
        state = "full" if is_certain else "full or failing"
        if disk_usage(scratch).free < disk_usage(os.path.dirname(self.target)).free // 2:
            cause = f"the temporary folder {scratch} is {state}"
            return StoreError(cause, "make room there, or set TMPDIR to another")
        return StoreError(f"cannot write to the store {self}: the disk is {state}", "make room")


def _erasures(driver: Driver) -> int:
    """Return how many deletions still wait to be erased. The file's header keeps the number."""
    return int(driver.execute("PRAGMA user_version").fetchone()[0])


class Memory(Sqlite):
    """SQLite's `memdb`, which several connections can share. Readers and a writer take turns."""

    is_shared = False

    def __init__(self) -> None:
        self.target = ":memory:"
        self._uri = f"file:/{os.urandom(16).hex()}?vfs=memdb"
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


@contextmanager
def _file_lock(path: str, owner: int) -> Iterator[bool]:
    """Yield whether the lock was free. Its file is made for the account `owner`."""
    import fcntl

    with ExitStack() as held:
        guard = _in_process.setdefault(path, threading.Lock())
        if is_ours := guard.acquire(blocking=False):
            held.callback(guard.release)
            descriptor = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, 0o600)
            held.callback(os.close, descriptor)
            if os.geteuid() == 0 and os.fstat(descriptor).st_nlink == 1:
                os.fchown(descriptor, owner, -1)
            try:
                # Unlike flock, this does not pass to forked workers, which may outlive a crash.
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                is_ours = False
        yield is_ours
