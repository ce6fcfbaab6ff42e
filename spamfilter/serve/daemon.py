"""The daemon's processes: a supervisor, scoring workers, one trainer, and what the settings add."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from spamfilter.errors import SettingsError
from spamfilter.filter import SpamFilter
from spamfilter.schedule import retrain_every
from spamfilter.serve.conversation import Inbox, MessageBuffer, Steps, Teach
from spamfilter.serve.dispatcher import Dispatcher
from spamfilter.serve.milter import Milter
from spamfilter.serve.monitoring import Metrics, Reporter, SharedNumbers, start_log
from spamfilter.serve.policy import Policy, store_digest
from spamfilter.serve.rspamd import Http
from spamfilter.serve.spamd import Spamd
from spamfilter.serve.traffic import TrafficQueue, TrafficWriter
from spamfilter.serve.trainer import LAST_WRITE, learn, send_traffic, serve_workers, take_spooled
from spamfilter.serve.worker import GRACE, Listener, Worker
from spamfilter.settings import Settings
from spamfilter.settings.serve import parse_address, spell_address
from spamfilter.system.log import Outlet, log
from spamfilter.system.parallel import cores
from spamfilter.system.process import Child, Supervisor, allow_many_files, end, return_freed_memory
from spamfilter.system.sockets import listening

DEFAULT_SPAMD, DEFAULT_MILTER = "127.0.0.1:7830", "127.0.0.1:7831"


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT. Bad settings raise SettingsError; a bad store does not."""
    with SpamFilter(settings=settings) as spam_filter:
        location = spam_filter.location
    if location == ":memory:":
        raise SettingsError("the daemon's processes cannot share :memory:", "give db a path")
    if not settings.serve.addresses:
        defaults = settings.serve._replace(milter=DEFAULT_MILTER, spamd=DEFAULT_SPAMD)
        settings = settings._replace(serve=defaults)
    outlet = start_log()
    allow_many_files()
    return_freed_memory()
    supervisor, metrics = Supervisor(), Metrics()
    with ExitStack() as stack:
        stack.callback(outlet.flush)  # so that the cause of a failure is the last line
        listeners = list(_listen(settings, store_digest(location), metrics, stack))
        children = _Children(settings, outlet, listeners)
        log.info(f"using the store {location}")
        workers = [
            Child("worker", partial(children.work, supervisor.ready, metrics.new_row()))
            for _ in range(settings.serve.workers or cores(most=sys.maxsize))
        ]
        helpers = [Child("trainer", partial(children.train, metrics))]
        if folder := settings.serve.lesson_spool:
            helpers.append(
                Child("spool", partial(children.take_spooled, folder, metrics.new_row()))
            )
        if settings.retrain.every:
            helpers.append(Child("retrainer", children.retrain))
        try:
            supervisor.keep_alive(workers, helpers)
        finally:
            log.info("stopping")
            children.close_worker_sockets()
            end(workers, GRACE + 2)
            end(helpers, LAST_WRITE)  # a write is atomic, and nobody is waiting for one now
    log.info("stopped")


class _Children:
    """What each kind of child does."""

    def __init__(self, settings: Settings, outlet: Outlet, listeners: list[Listener]) -> None:
        self._outlet = outlet
        self._settings = settings
        self._listeners = listeners
        self._to_trainer, self._from_workers = socket.socketpair()

    def close_worker_sockets(self) -> None:
        """Leave the workers as the only holders, so that these sockets end when they do."""
        self._to_trainer.close()
        for listener in self._listeners:
            listener.socket.close()

    def work(self, ready: Callable[[], None], row: SharedNumbers) -> None:
        self._from_workers.close()
        traffic = TrafficQueue(partial(send_traffic, self._to_trainer))
        dispatcher = Dispatcher(self._settings, self._to_trainer)
        reporter = Reporter(self._outlet, row, traffic.note)
        worker = Worker(self._listeners, dispatcher, reporter, self._settings.serve.max_held_bytes)
        signal.signal(signal.SIGTERM, lambda *_: worker.stop())
        ready()
        log.info(f"worker ready, pid {os.getpid()}")
        worker.run()
        traffic.close(1)

    def train(self, metrics: Metrics) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # workers may still have lessons in flight
        self.close_worker_sockets()
        settings = self._settings
        writer = TrafficWriter(SpamFilter(settings=settings), metrics)
        with SpamFilter(settings=settings) as spam_filter:
            serve_workers(self._from_workers, spam_filter, writer)

    def take_spooled(self, folder: str, row: SharedNumbers) -> None:
        self.close_worker_sockets()
        self._from_workers.close()
        spam_filter, reporter = SpamFilter(settings=self._settings), Reporter(self._outlet, row)
        personal = self._settings.serve.personal_models

        def take(raw: bytes, label: str, user: str) -> None:
            job = Teach(MessageBuffer.holding(raw), "", user, personal, label)
            started = time.monotonic()
            with spam_filter:  # closed each time, as an idle connection can die without a word
                receipt = learn(spam_filter, job)
            reporter.job("spool", job, receipt, time.monotonic() - started)

        take_spooled(Path(folder), take)

    def retrain(self) -> None:
        self.close_worker_sockets()
        self._from_workers.close()
        os.nice(10)
        retrain_every(self._settings, threading.Event(), log.info, log.warning)


def _listen(
    settings: Settings, digest: str, metrics: Metrics, stack: ExitStack
) -> Iterator[Listener]:
    options = settings.serve
    mode = int(options.socket_mode, 8)
    for name, address in options.addresses.items():
        bound = stack.enter_context(listening(parse_address(address), mode, options.socket_group))
        log.info(f"{name} listening on {spell_address(bound.getsockname())}")
        is_tcp = bound.family != socket.AF_UNIX
        policy = Policy(settings, local=not is_tcp, digest=digest)
        converse = partial(_converse, name, policy, metrics)
        timeout = options.milter_timeout if name == "milter" else options.spamd_timeout
        yield Listener(name, bound, is_tcp, converse, timeout, options.max_connections)


def _converse(protocol: str, policy: Policy, metrics: Metrics, inbox: Inbox) -> Steps[None]:
    if protocol == "milter":
        return Milter(policy, inbox).run()
    if protocol == "spamd":
        return Spamd(policy, inbox).run()
    return Http(policy, inbox, metrics.text).run()
