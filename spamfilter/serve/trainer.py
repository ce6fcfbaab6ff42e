"""The process that writes to the store for the workers, so that no write ever holds up scoring.

Workers share one socket to it. For each errand a worker sends a new private socket down that
one, and the errand and any answer travel there. If the trainer dies, only that errand fails.
"""

import pickle
import select
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from spamfilter.errors import NotAllowedError, StoreError
from spamfilter.filter import SpamFilter
from spamfilter.mail.limits import MAX_BYTES
from spamfilter.mail.verdict_headers import error_code
from spamfilter.serve.conversation import Receipt, Teach
from spamfilter.serve.notes import Bookkeeper, Notes
from spamfilter.serve.policy import filter_for
from spamfilter.system.log import cause, log

PATIENCE = 60.0  # seconds that a lesson may take; a rebuild can hold the write lock for a while
IDLE = 2.0
STUCK = 300  # seconds in one write, after which the trainer dies and is replaced
LAST_WRITE = 5.0  # seconds for the last notes, once the workers have gone


class Lesson(NamedTuple):
    """A message to learn as `label`, or to forget if that is None."""

    raw: bytes
    label: str | None
    author: str | None
    personal: bool  # whether the author's own model learns too
    teacher: str = "spamd"


def learn(spam_filter: SpamFilter, lesson: Lesson) -> bool:
    """Take a lesson, durably. Return whether anything changed."""
    spam_filter = filter_for(spam_filter, lesson.author, lesson.personal)
    if spam_filter.user is None and spam_filter.settings.teachers:
        raise NotAllowedError("only `teachers` may teach, and the lesson names no user")
    if lesson.label is None:
        return spam_filter.forget(lesson.raw)
    # A lesson mostly comes from a user who moves a misfiled message.
    return spam_filter.train(lesson.raw, lesson.label, teacher=lesson.teacher, correction=True)


def send_lesson(to_trainer: socket.socket, job: Teach) -> Receipt:
    """Hand a lesson to the trainer, and wait until it is durable."""
    lesson = Lesson(job.message.read(MAX_BYTES), job.label, job.user, job.personal, job.teacher)
    with _sent(to_trainer, lesson) as ours, ours.makefile("rb") as answer:
        receipt: Receipt = pickle.load(answer)
        return receipt


def send_notes(to_trainer: socket.socket, notes: Notes) -> None:
    """Hand notes to the trainer, if there are any. They get no answer."""
    if notes:
        with _sent(to_trainer, notes):
            pass


@contextmanager
def _sent(to_trainer: socket.socket, errand: Lesson | Notes) -> Iterator[socket.socket]:
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            socket.send_fds(to_trainer, [b"."], [theirs.fileno()])
        ours.settimeout(PATIENCE)
        ours.sendall(pickle.dumps(errand))
        yield ours


def take_errands(from_workers: socket.socket, spam_filter: SpamFilter, books: Bookkeeper) -> None:
    """Do each errand as it comes, until no process is left that could send one."""
    last_lesson = 0.0
    while True:
        if time.monotonic() - books.last_active > STUCK:
            raise StoreError("the store has not answered for minutes")
        is_wanted = select.select([from_workers], [], [], IDLE)[0]
        if time.monotonic() - last_lesson >= IDLE:
            spam_filter.close()  # an idle connection can die without a word
        if not is_wanted:
            continue
        descriptors = socket.recv_fds(from_workers, 1, 1)[1]
        if not descriptors:
            books.notebook.close(LAST_WRITE)
            return
        signal.alarm(STUCK)
        with (
            suppress(OSError, EOFError, pickle.UnpicklingError),  # the worker gave up, or died
            socket.socket(fileno=descriptors[0]) as worker,
            worker.makefile("rb") as errands,
        ):
            worker.settimeout(PATIENCE)
            errand: Lesson | Notes = pickle.load(errands)
            if isinstance(errand, Notes):
                books.notebook.add(errand, urgent=True)
            else:
                worker.sendall(pickle.dumps(_receipt(spam_filter, errand)))
                last_lesson = time.monotonic()
        signal.alarm(0)


def _receipt(spam_filter: SpamFilter, lesson: Lesson) -> Receipt:
    try:
        return Receipt(learn(spam_filter, lesson))
    except Exception as fault:
        log.warning(f"cannot learn: {cause(fault)}")
        return Receipt(error=error_code(fault))
