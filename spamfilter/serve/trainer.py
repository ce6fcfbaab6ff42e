"""How lessons reach the store. Other processes write them, so that no write holds up scoring.

Workers share one socket to the trainer. For each lesson or batch of traffic, a worker sends a new
private socket down that one, and the request and any answer travel there. If the trainer dies,
only that request fails.

Lessons also wait in a spool folder, so that a mail server's hook need not find the daemon running.
A file is one lesson: `spam USER` or `ham USER` on the first line, then the message. Names sort
in the order of the lessons. One that starts with a dot is still being written. The folder's
permissions say who may teach, as a socket's do; contrib/dovecot/spamfilter-learn is the writer.
"""

import os
import pickle
import re
import select
import signal
import socket
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spamfilter.errors import InputError, NotAllowedError, StoreError
from spamfilter.filter import SpamFilter
from spamfilter.mail.limits import MAX_BYTES
from spamfilter.mail.verdict_headers import error_code
from spamfilter.serve.conversation import Receipt, Teach
from spamfilter.serve.traffic import Traffic, TrafficWriter
from spamfilter.system.log import cause, log

TIMEOUT = 60.0  # seconds that a lesson may take; a rebuild can hold the write lock for a while
IDLE = 2.0
STUCK = 300  # seconds in one write, after which the trainer dies and is replaced
LAST_WRITE = 5.0  # seconds for the last batch, once the workers have gone

POLL, RETRY = 0.2, 5.0
ABANDONED = 3600  # seconds after which nobody will finish a half-written file
MAX_LINE = 1024

_FIRST_LINE = re.compile(rb"(spam|ham) (.+)\n")

# Takes a message, its label and its user. Raises StoreError or OSError if it may succeed later.
TakeLesson = Callable[[bytes, str, str], object]


def learn(spam_filter: SpamFilter, job: Teach) -> Receipt:
    """Take a lesson, durably."""
    spam_filter, raw = job.filter_from(spam_filter), job.message.read(MAX_BYTES)
    if spam_filter.user is None and spam_filter.settings.teachers:
        raise NotAllowedError("only `teachers` may teach, and the lesson names no user")
    if job.label is None:
        return Receipt(spam_filter.forget(raw))
    # A lesson mostly comes from a user who moves a misfiled message.
    return Receipt(spam_filter.train(raw, job.label, teacher=job.teacher, correction=True))


def send_lesson(to_trainer: socket.socket, job: Teach) -> Receipt:
    """Hand a lesson to the trainer, and wait until it is durable."""
    with _sent(to_trainer, job) as ours, ours.makefile("rb") as answer:
        receipt: Receipt = pickle.load(answer)
        return receipt


def send_traffic(to_trainer: socket.socket, traffic: Traffic) -> None:
    """Hand a batch to the trainer, unless it is empty. It gets no answer."""
    if any(traffic):
        with _sent(to_trainer, traffic):
            pass


@contextmanager
def _sent(to_trainer: socket.socket, request: Teach | Traffic) -> Iterator[socket.socket]:
    data = pickle.dumps(request)
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            socket.send_fds(to_trainer, [b"."], [theirs.fileno()])
        ours.settimeout(TIMEOUT)
        ours.sendall(data)
        yield ours


def serve_workers(channel: socket.socket, spam_filter: SpamFilter, writer: TrafficWriter) -> None:
    """Serve each request as it comes, until no process is left that could send one."""
    last_lesson = 0.0
    while True:
        if time.monotonic() - writer.last_active > STUCK:
            raise StoreError("the store has not answered for minutes")
        is_wanted = select.select([channel], [], [], IDLE)[0]
        if time.monotonic() - last_lesson >= IDLE:
            spam_filter.close()  # an idle connection can die without a word
        if not is_wanted:
            continue
        descriptors = socket.recv_fds(channel, 1, 1)[1]
        if not descriptors:
            writer.queue.close(LAST_WRITE)
            return
        signal.alarm(STUCK)
        with (
            suppress(OSError, EOFError, pickle.UnpicklingError),  # the worker gave up, or died
            socket.socket(fileno=descriptors[0]) as worker,
            worker.makefile("rb") as requests,
        ):
            worker.settimeout(TIMEOUT)
            request: Teach | Traffic = pickle.load(requests)
            if isinstance(request, Traffic):
                writer.queue.add(request)
            else:
                worker.sendall(pickle.dumps(_receipt(spam_filter, request)))
                last_lesson = time.monotonic()
        signal.alarm(0)


def _receipt(spam_filter: SpamFilter, job: Teach) -> Receipt:
    try:
        return learn(spam_filter, job)
    except Exception as fault:
        log.warning(f"cannot learn: {cause(fault)}")
        return Receipt(error=error_code(fault))


def take_spooled(folder: Path, take: TakeLesson) -> None:
    """Learn what is in `folder`, and whatever comes, for ever."""
    reported = None
    while True:
        try:
            drain(folder, take)
            reported = None
        except (StoreError, OSError) as fault:
            if reported != (reported := cause(fault)):
                log.warning(f"spooled lessons must wait: {reported}")
        time.sleep(RETRY if reported else POLL)


def drain(folder: Path, take: TakeLesson) -> None:
    """Learn each lesson, oldest first, and only then delete it. None overtakes one that waits."""
    for path in sorted(folder.iterdir()):
        try:
            found = path.lstat()
        except FileNotFoundError:  # its writer has just given it its final name
            continue
        if stat.S_ISDIR(found.st_mode):
            continue
        if not path.name.startswith("."):
            _take_file(path, take)
        elif time.time() - found.st_mtime < ABANDONED:
            continue
        path.unlink(missing_ok=True)


def _take_file(path: Path, take: TakeLesson) -> None:
    try:
        take(*_read(path))
    except (StoreError, OSError):
        raise
    except Exception as fault:  # it would fail again, and hold up all the others
        log.warning(f"dropped a spooled lesson: {cause(fault)}")


def _read(path: Path) -> tuple[bytes, str, str]:
    # A link would have us read, with our rights, a file that its maker cannot.
    found = path.lstat()
    if not stat.S_ISREG(found.st_mode) or found.st_nlink > 1:
        raise InputError("it is not a plain file")
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        first = _FIRST_LINE.fullmatch(file.readline(MAX_LINE))
        if not first:
            raise InputError("its first line is not a label and a user")
        return file.read(MAX_BYTES), first[1].decode(), first[2].decode()
