"""The daemon's processes: a supervisor, scoring workers, one trainer, and perhaps a retrainer."""

import ctypes
import gc
import math
import os
import re
import resource
import signal
import socket
import threading
from contextlib import ExitStack, suppress
from functools import partial

from spamfilter.durations import parse_duration
from spamfilter.errors import SettingsError
from spamfilter.filter import SpamFilter
from spamfilter.mail.verdict_headers import MAX_POINTS, SPAM_POINTS
from spamfilter.serve.addresses import bound_address, listening, parse_address
from spamfilter.serve.jobs import Jobs
from spamfilter.serve.log import log
from spamfilter.serve.milter import Milter
from spamfilter.serve.settings import ServeSettings
from spamfilter.serve.spamd import Spamd, store_digest
from spamfilter.serve.supervisor import Child, Supervisor, end
from spamfilter.serve.trainer import take_lessons
from spamfilter.serve.worker import GRACE, Listener, Worker
from spamfilter.settings import Settings

DEFAULT_SPAMD, DEFAULT_MILTER = "127.0.0.1:7830", "127.0.0.1:7831"
LEAST_SIZE_LIMIT = 1024
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT. Bad settings raise SettingsError; a bad store does not."""
    _check(settings.serve)
    interval = parse_duration(settings.retrain.every) if settings.retrain.every else None
    if interval == 0:
        raise SettingsError("the time between retrainings must be more than zero")
    with SpamFilter(settings=settings) as spam_filter:
        location = spam_filter.location
    _allow_many_files()
    _return_freed_memory()
    supervisor = Supervisor()
    with ExitStack() as stack:
        listeners = _listen(settings.serve, store_digest(location), stack)
        log(f"using the store {location}")
        roles = _Roles(settings, listeners)
        workers = [Child("worker", roles.work) for _ in range(settings.serve.workers or _cores())]
        helpers = [Child("trainer", roles.train)]
        if interval:
            helpers.append(Child("retrainer", partial(roles.retrain, interval)))
        gc.freeze()  # or each child's collector would copy the pages that it shares with us
        try:
            supervisor.keep_alive([*workers, *helpers])
        finally:
            log("stopping")
            roles.close_entrances()
            end(workers, GRACE + 2)
            end(helpers, 1)  # a lesson is atomic, and nobody is waiting for one now
    log("stopped")


class _Roles:
    """What each kind of child does."""

    def __init__(self, settings: Settings, listeners: list[Listener]) -> None:
        self._settings = settings
        self._listeners = listeners
        self._to_trainer, self._from_workers = socket.socketpair()

    def close_entrances(self) -> None:
        """Leave the workers as the only holders, so that these sockets end when they do."""
        self._to_trainer.close()
        for listener in self._listeners:
            listener.socket.close()

    def work(self) -> None:
        self._from_workers.close()
        worker = Worker(self._listeners, Jobs(self._settings, self._to_trainer).start)
        signal.signal(signal.SIGTERM, lambda *_: worker.stop())
        log(f"worker ready, pid {os.getpid()}")
        worker.run()

    def train(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # workers may still have lessons in flight
        self.close_entrances()
        with SpamFilter(settings=self._settings) as spam_filter:
            take_lessons(self._from_workers, spam_filter)

    def retrain(self, interval: float) -> None:
        from spamfilter.schedule import retrain_every

        self.close_entrances()
        self._from_workers.close()
        os.nice(10)
        retrain_every(self._settings, interval, threading.Event(), say=log, complain=log)


def _listen(options: ServeSettings, digest: str, stack: ExitStack) -> list[Listener]:
    addresses = {"milter": options.milter, "spamd": options.spamd}
    if not any(addresses.values()):
        addresses = {"milter": DEFAULT_MILTER, "spamd": DEFAULT_SPAMD}
    mode = int(options.socket_mode, 8)
    listeners = []
    for name, text in addresses.items():
        if not text:
            continue
        door = stack.enter_context(listening(parse_address(text), mode, options.socket_group))
        if name == "milter":
            converse = partial(Milter, options)
            listeners.append(
                Listener(door, converse, options.milter_timeout, options.max_connections)
            )
        else:
            answer = partial(Spamd, options, local=door.family == socket.AF_UNIX, digest=digest)
            listeners.append(Listener(door, answer, options.spamd_timeout, options.max_connections))
        log(f"{name} listening on {bound_address(door)}")
    return listeners


def _check(options: ServeSettings) -> None:
    least = {
        "workers": 1,
        "max_connections": 1,
        "max_scan_bytes": LEAST_SIZE_LIMIT,
        "max_message_bytes": LEAST_SIZE_LIMIT,
        "spamd_timeout": 0.1,
        "milter_timeout": 0.1,
    }
    for name, low in least.items():
        value = getattr(options, name)
        if value is not None and not low <= value < math.inf:
            raise SettingsError(f"serve.{name} must be at least {low}, not {value}")
    if options.reject_score is not None and not SPAM_POINTS <= options.reject_score <= MAX_POINTS:
        raise SettingsError(
            f"serve.reject_score is in points, from {SPAM_POINTS} (all spam) to {MAX_POINTS};"
            f" {options.reject_score} is outside that"
        )
    if not re.fullmatch(r"0?[0-7]{3}", options.socket_mode):
        raise SettingsError(f'serve.socket_mode is octal, like "0660"; not {options.socket_mode!r}')


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _allow_many_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _return_freed_memory() -> None:
    """Stop glibc from raising its thresholds, after which it keeps each discarded model's room."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 512 * 1024)
        mallopt(M_TRIM_THRESHOLD, 2 * 1024 * 1024)
