"""Room on disk for what a long job cannot hold in memory."""

import os
import tempfile
import weakref

from spamfilter.errors import SpamFilterError

Place = tuple[int, int]  # a start and a size


class ScratchFile:
    """A nameless file in TMPDIR, which goes with this object."""

    def __init__(self) -> None:
        try:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _fault(error) from None
        weakref.finalize(self, self._file.close)

    def append(self, data: bytes) -> Place:
        """Keep some bytes, and return where they are."""
        start, rest = self._file.tell(), memoryview(data)
        try:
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
