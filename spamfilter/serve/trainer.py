"""The one process that learns from TELL, so that no lesson ever holds up a worker's scoring.

Workers share one socket to it. For each lesson a worker sends a new private socket down that
one, and the lesson and its answer travel there. If the trainer dies, only that lesson fails.
"""

import pickle
import select
import signal
import socket
from contextlib import suppress

from spamfilter.filter import SpamFilter
from spamfilter.mail.limits import MAX_BYTES
from spamfilter.mail.verdict_headers import error_code
from spamfilter.serve.conversation import Receipt, Teach
from spamfilter.system.log import cause, log

PATIENCE = 60.0  # seconds that a lesson may take; a rebuild can hold the write lock for a while
IDLE = 2.0
STUCK = 300  # seconds in one lesson, after which the trainer dies and is replaced


def send_lesson(to_trainer: socket.socket, job: Teach) -> Receipt:
    """Hand a lesson to the trainer, and wait until it is durable."""
    lesson = pickle.dumps((job.message.read(MAX_BYTES), job.label, job.user))
    ours, theirs = socket.socketpair()
    with ours, ours.makefile("rb") as answer:
        with theirs:
            socket.send_fds(to_trainer, [b"."], [theirs.fileno()])
        ours.settimeout(PATIENCE)
        ours.sendall(lesson)
        receipt: Receipt = pickle.load(answer)
        return receipt


def take_lessons(from_workers: socket.socket, spam_filter: SpamFilter) -> None:
    """Learn each lesson as it comes, until no process is left that could send one."""
    while True:
        if not select.select([from_workers], [], [], IDLE)[0]:
            spam_filter.close()  # an idle connection can die without a word
        descriptors = socket.recv_fds(from_workers, 1, 1)[1]
        if not descriptors:
            return
        signal.alarm(STUCK)
        with (
            suppress(OSError, EOFError, pickle.UnpicklingError),  # the worker gave up, or died
            socket.socket(fileno=descriptors[0]) as worker,
            worker.makefile("rb") as lesson,
        ):
            worker.settimeout(PATIENCE)
            worker.sendall(pickle.dumps(_learn(spam_filter, *pickle.load(lesson))))
        signal.alarm(0)


def _learn(spam_filter: SpamFilter, raw: bytes, label: str | None, user: str | None) -> Receipt:
    try:
        owner = spam_filter.for_user(user) if user else spam_filter
        if label is None:
            return Receipt(owner.forget(raw))
        # TELL mostly comes from a user who moves a misfiled message.
        return Receipt(owner.train(raw, label, teacher="spamd", correction=True))
    except Exception as fault:
        log.warning(f"cannot learn: {cause(fault)}")
        return Receipt(error=error_code(fault))
