"""The daemon's processes: a supervisor, scoring workers, one trainer, and perhaps a retrainer."""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from spamfilter.filter import SpamFilter
from spamfilter.schedule import retrain_every
from spamfilter.serve.jobs import Jobs
from spamfilter.serve.log import start_log
from spamfilter.serve.milter import Milter
from spamfilter.serve.spamd import Spamd, store_digest
from spamfilter.serve.trainer import take_lessons
from spamfilter.serve.worker import GRACE, Listener, Worker
from spamfilter.settings import Settings
from spamfilter.settings.serve import ServeSettings, parse_address, spell_address
from spamfilter.system import process
from spamfilter.system.log import log
from spamfilter.system.sockets import listening
from spamfilter.system.supervisor import Child, Supervisor, end

DEFAULT_SPAMD, DEFAULT_MILTER = "127.0.0.1:7830", "127.0.0.1:7831"


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT. Bad settings raise SettingsError; a bad store does not."""
    with SpamFilter(settings=settings) as spam_filter:
        location = spam_filter.location
    start_log()
    process.allow_many_files()
    process.return_freed_memory()
    supervisor = Supervisor()
    with ExitStack() as stack:
        roles = _Roles(settings, list(_listen(settings.serve, store_digest(location), stack)))
        log.info(f"using the store {location}")
        work = partial(roles.work, supervisor.ready)
        workers = [Child("worker", work) for _ in range(settings.serve.workers or process.cores())]
        helpers = [Child("trainer", roles.train)]
        if settings.retrain.every:
            helpers.append(Child("retrainer", roles.retrain))
        try:
            supervisor.keep_alive(workers, helpers)
        finally:
            log.info("stopping")
            roles.close_worker_sockets()
            end(workers, GRACE + 2)
            end(helpers, 1)  # a lesson is atomic, and nobody is waiting for one now
    log.info("stopped")


class _Roles:
    """What each kind of child does."""

    def __init__(self, settings: Settings, listeners: list[Listener]) -> None:
        self._settings = settings
        self._listeners = listeners
        self._to_trainer, self._from_workers = socket.socketpair()

    def close_worker_sockets(self) -> None:
        """Leave the workers as the only holders, so that these sockets end when they do."""
        self._to_trainer.close()
        for listener in self._listeners:
            listener.socket.close()

    def work(self, ready: Callable[[], None]) -> None:
        self._from_workers.close()
        worker = Worker(self._listeners, Jobs(self._settings, self._to_trainer).start)
        signal.signal(signal.SIGTERM, lambda *_: worker.stop())
        ready()
        log.info(f"worker ready, pid {os.getpid()}")
        worker.run()

    def train(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # workers may still have lessons in flight
        self.close_worker_sockets()
        with SpamFilter(settings=self._settings) as spam_filter:
            take_lessons(self._from_workers, spam_filter)

    def retrain(self) -> None:
        self.close_worker_sockets()
        self._from_workers.close()
        process.lower_priority()
        retrain_every(self._settings, threading.Event(), log.info, log.warning)


def _listen(options: ServeSettings, digest: str, stack: ExitStack) -> Iterator[Listener]:
    if not (options.milter or options.spamd):
        options = options._replace(milter=DEFAULT_MILTER, spamd=DEFAULT_SPAMD)
    mode = int(options.socket_mode, 8)

    def listen(name: str, address: str) -> socket.socket:
        bound = stack.enter_context(listening(parse_address(address), mode, options.socket_group))
        log.info(f"{name} listening on {spell_address(bound.getsockname())}")
        return bound

    if options.milter:
        bound, milter = listen("milter", options.milter), partial(Milter, options)
        yield Listener(bound, milter, options.milter_timeout, options.max_connections)
    if options.spamd:
        bound = listen("spamd", options.spamd)
        spamd = partial(Spamd, options, local=bound.family == socket.AF_UNIX, digest=digest)
        yield Listener(bound, spamd, options.spamd_timeout, options.max_connections)
