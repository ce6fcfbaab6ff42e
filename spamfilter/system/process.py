"""Processes that run for long: keeping them alive, stopping them, and their limits."""

import gc
import logging
import mmap
import os
import resource
import signal
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

from spamfilter.errors import SpamFilterError
from spamfilter.system.log import cause, log

POLL = 0.05
# A child that dies at birth is not restarted faster than this.
MIN_LIFE = 1.0

_NOTE_BYTES = 500
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


@dataclass(eq=False)
class Child:
    """A process to keep running. SIGTERM ends it, unless `main` says otherwise."""

    name: str
    main: Callable[[], None]
    pid: int = 0
    born: float = -MIN_LIFE
    failure: str = ""  # why its last start failed
    # Memory that both processes see. It says why the child is not ready, and is blank once it is.
    note: mmap.mmap = field(default_factory=lambda: mmap.mmap(-1, _NOTE_BYTES))

    def leave_note(self, text: str) -> None:
        self.note[:] = text.encode(errors="replace")[:_NOTE_BYTES].ljust(_NOTE_BYTES, b"\0")

    def read_note(self) -> str:
        return self.note[:].decode(errors="replace").rstrip("\0")


class Supervisor:
    """Forks its children and replaces those that die. If it is killed, they get SIGTERM."""

    def __init__(self) -> None:
        self._stopping = False
        # Nothing is written here: a read returns when this process has gone.
        self._lifeline, self._held_end = os.pipe()
        for number in _STOP_SIGNALS:
            signal.signal(number, self._stop)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    def keep_alive(self, workers: Sequence[Child], helpers: Sequence[Child]) -> None:
        """Run them until SIGTERM or SIGINT arrives, or until every worker has failed to start."""
        gc.freeze()  # or each child's collector would copy the pages that it shares with us
        while not self._stopping:
            for child in (*workers, *helpers):
                if child.pid and (status := _reap(child)) is not None:
                    log.warning(f"{child.name} died with status {status}, and will be replaced")
                if not (note := child.read_note()) or not child.pid:
                    child.failure = note
                if not child.pid and time.monotonic() - child.born >= MIN_LIFE:
                    self._fork(child)
            if all(worker.failure for worker in workers):
                raise SpamFilterError(f"no worker can start: {workers[0].failure}")
            time.sleep(POLL)

    def ready(self) -> None:
        """Say, in a worker, that it has started."""
        self._child.leave_note("")

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _fork(self, child: Child) -> None:
        child.born = time.monotonic()
        child.leave_note("it died while starting")
        # Held back until the child has shed our handlers, or it would swallow them.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            # Python warns of other threads. The only one is the log's, which is ready for a fork.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child.pid = os.fork()
            if not child.pid:
                self._become(child)
            log.info(f"{child.name} started, pid {child.pid}")
        except OSError as fault:
            child.leave_note(cause(fault))
            log.error(f"cannot start a {child.name}: {cause(fault)}")
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)

    def _become(self, child: Child) -> NoReturn:
        self._child, status = child, 1
        try:
            os.close(self._held_end)
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to all of us
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            threading.Thread(target=self._watch_lifeline, daemon=True).start()
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
            child.main()
            status = 0
        except Exception as fault:
            if child.read_note():  # it has seen no mail yet, so the whole message is safe to show
                child.leave_note(f"{type(fault).__name__}: {fault}")
            log.error(f"{child.name} failed: {cause(fault)}")
        finally:
            logging.shutdown()
            os._exit(status)

    def _watch_lifeline(self) -> None:
        os.read(self._lifeline, 1)
        os.kill(os.getpid(), signal.SIGTERM)


def end(children: Sequence[Child], grace: float) -> None:
    """Send SIGTERM, and SIGKILL to any child that is still there after `grace` seconds."""
    deadline = time.monotonic() + grace
    number = signal.SIGTERM
    while living := [child for child in children if child.pid and _reap(child) is None]:
        for child in living:
            os.kill(child.pid, number)
        time.sleep(POLL / 5)
        if time.monotonic() >= deadline:
            number = signal.SIGKILL


def _reap(child: Child) -> int | None:
    """The exit status of a child that has ended; minus the signal, if one killed it."""
    pid, status = os.waitpid(child.pid, os.WNOHANG)
    if not pid:
        return None
    child.pid = 0
    return os.waitstatus_to_exitcode(status)


def stop_on(*signals: signal.Signals) -> threading.Event:
    """Return an event that these signals set. The same signal again ends the process at once."""
    stop = threading.Event()

    def wind_down(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in signals:
        signal.signal(number, wind_down)
    return stop


def clean_up_on_hangup() -> None:
    """Let a terminal that closes act as Ctrl-C does, so that temporary files are removed."""
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # and not ignored, as under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def allow_many_files() -> None:
    """Raise the limit on open files as far as is allowed."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def return_freed_memory() -> None:
    """Stop glibc from raising its thresholds, after which it keeps each discarded model's room."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 512 * 1024)
        mallopt(_M_TRIM_THRESHOLD, 2 * 1024 * 1024)
