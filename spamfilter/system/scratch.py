"""Room on disk for what a long job cannot hold in memory."""

import os
import tempfile
import weakref
from functools import cached_property
from typing import IO

from spamfilter.errors import SpamFilterError

Place = tuple[int, int]  # a start and a size


class ScratchFile:
    """A nameless file in TMPDIR, which is made on first use and goes with this object."""

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def append(self, data: bytes) -> Place:
        """Keep some bytes, and return where they are."""
        try:
            start, rest = self._file.tell(), memoryview(data)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise _fault(error) from None
        return start, len(data)

    def read(self, place: Place) -> bytes:
        """Return what `append` kept."""
        return os.pread(self._file.fileno(), place[1], place[0])


def _fault(error: OSError) -> SpamFilterError:
    cause = f"cannot write to the temporary folder {tempfile.tempdir or ''}: {error.strerror}"
    return SpamFilterError(cause, "make room there, or set TMPDIR to another")
