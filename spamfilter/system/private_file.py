"""Writing a file that holds mail or a secret: for its owner alone, and whole or not at all."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from spamfilter.errors import InputError

_SQLITE_MAGIC = b"SQLite format 3\0"


@contextmanager
def private_file(name: str, store: str = "") -> Iterator[IO[bytes]]:
    """Yield a new file of mode 0600 that takes this name if the block ends well. `-` is stdout."""
    if name == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    try:
        if name.endswith(os.sep) or (os.path.exists(name) and not os.path.isfile(name)):
            with open(name, "wb") as stream:  # a pipe or a device must not be replaced
                yield stream
        else:
            path = os.path.realpath(name)
            if _belongs_to_a_store(path, store):
                raise InputError(f"{name} is a store or a part of one; name another file")
            with _replacing(path) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {name}: {(error.strerror or 'failed').lower()}") from None


@contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    folder = os.path.dirname(path)
    descriptor, draft = tempfile.mkstemp(".partial", ".spamfilter-", folder)
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _belongs_to_a_store(path: str, store: str) -> bool:
    # Our own files are told by name, as closing one would drop this process's locks on it.
    if os.path.isfile(store):
        ours = [os.path.realpath(store) + end for end in ("", "-wal", "-shm", "-journal")]
        if path in ours or (os.path.exists(path) and os.path.samefile(path, ours[0])):
            return True
    if not os.path.exists(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
