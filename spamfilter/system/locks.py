"""Locks that end with the process that holds them."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# The system's lock belongs to the whole process, so it does not keep threads apart.
_in_process: dict[str, threading.Lock] = {}


@contextmanager
def file_lock(path: str, owner: int) -> Iterator[bool]:
    """Yield whether the lock was free. Its file is made for the account `owner`."""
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
