"""The log of a long-running command. A reader who stops reading holds up nothing."""

import logging
import os
import select
import stat
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread
from typing import TextIO

from spamfilter.errors import SpamFilterError
from spamfilter.system.terminal import printable

BACKLOG = 4096  # lines that may wait for the reader; beyond that, the oldest are dropped
_GATHER_SECONDS = 0.02  # waking the thread for each line would slow a busy worker

log = logging.getLogger("spamfilter")


class Outlet(logging.Handler):
    """Writes each record to a stream as one printable line, which `layout` may add to.

    A file is written at once. Anything else can fill up, so a thread writes to it, unless the
    caller `may_wait`. O_NONBLOCK is no way out: it would also bind all who share the stream.
    """

    def __init__(
        self, stream: TextIO | None, layout: Callable[[str], str], may_wait: bool = False
    ) -> None:
        super().__init__()
        self._stream = stream or open(os.devnull, "w")  # noqa: SIM115 (None is a closed stream)
        self._descriptor, self._layout = self._stream.fileno(), layout
        self._direct = may_wait or stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        self._reset()
        # The short wait keeps a parent's lines ahead of its child's.
        os.register_at_fork(before=lambda: self.flush(0.05), after_in_child=self._reset)

    def emit(self, record: logging.LogRecord) -> None:
        self._offer(record.getMessage())

    def write(self, text: str) -> None:
        """Log a line here alone. With no record to make, it takes half the time."""
        self.acquire()
        try:
            self._offer(text)
        finally:
            self.release()

    def _offer(self, text: str) -> None:
        self._offered += 1
        self._backlog.append((self._offered, self._line(text)))
        if self._direct:
            self._write_backlog()
        elif not self._waiting.is_set():
            self._waiting.set()
            if self._offered == 1:
                Thread(target=self._keep_writing, daemon=True).start()

    def flush(self, seconds: float = 2) -> None:
        """Give the reader a moment to take what is waiting. `logging` calls this at exit."""
        deadline = time.monotonic() + seconds
        while self._tried < self._offered and time.monotonic() < deadline:
            time.sleep(0.002)

    def _reset(self) -> None:
        # Lines are numbered, so a gap tells how many were lost, to a full backlog or a full disk.
        self._backlog: deque[tuple[int, bytes]] = deque(maxlen=BACKLOG)
        self._offered = self._tried = self._written = 0
        self._waiting = Event()

    def _line(self, text: str) -> bytes:
        return f"{self._layout(printable(text))}\n".encode(
            self._stream.encoding, "backslashreplace"
        )

    def _keep_writing(self) -> None:
        while self._waiting.wait():
            self._waiting.clear()
            self._write_backlog()
            time.sleep(_GATHER_SECONDS)

    def _write_backlog(self) -> None:
        while self._backlog:
            lines, last = b"", self._written
            # Up to PIPE_BUF bytes go into a pipe whole, so processes' lines never mix.
            while self._backlog and len(lines) < select.PIPE_BUF // 4:
                number, line = self._backlog.popleft()
                if dropped := number - last - 1:
                    lines += self._line(f"dropped {dropped} lines that the log could not take")
                lines, last = lines + line, number
            with suppress(OSError):
                while lines:
                    lines = lines[os.write(self._descriptor, lines) :]
                self._written = last
            self._tried = last


def log_to(*outlets: Outlet) -> None:
    """Send the log to these outlets, and to no others."""
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = list(outlets), False


def cause(fault: BaseException) -> str:
    """A fault as the log may show it. A bug's own message could quote mail, so it is left out."""
    if isinstance(fault, SpamFilterError | OSError):
        return str(fault)
    trace = fault.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    where = f" at {trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}" if trace else ""
    return f"{type(fault).__name__}{where}"
