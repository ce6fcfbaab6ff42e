"""The daemon's log and counters: each job gets one line on stderr, and is counted once."""

import sys
import time

from spamfilter.mail.verdict_headers import Judgement
from spamfilter.serve.conversation import Job, Outcome, Receipt, Score, Teach
from spamfilter.serve.metrics import Counters
from spamfilter.serve.notes import Notebook
from spamfilter.serve.trainer import Lesson
from spamfilter.settings import is_user_name
from spamfilter.system.log import Outlet, log, log_to


def start_log() -> Outlet:
    """Send the log to stderr, each line after its time."""
    stamp = "%Y-%m-%dT%H:%M:%S%z"
    log_to(outlet := Outlet(sys.__stderr__, lambda line: f"{time.strftime(stamp)} {line[:2000]}"))
    return outlet


class Record:
    """What one process has done. Only a process that scores has a `notebook`."""

    def __init__(self, outlet: Outlet, counters: Counters, notebook: Notebook | None) -> None:
        self._outlet = outlet
        self._counters = counters
        self._notebook = notebook

    def job(self, protocol: str, job: Job, outcome: Outcome, seconds: float) -> None:
        """Count a job and write its line, which holds none of the message's text."""
        user = job.user if job.personal or isinstance(job, Teach) else None
        if isinstance(outcome, Judgement):
            what = _judged(outcome)
            if isinstance(job, Score) and job.counts:
                self._count_judged(user, outcome, seconds)
        elif isinstance(job, Teach):
            what = self._count_lesson(job.label, outcome)
        else:
            what = "skipped=outgoing"
            self._counters.add("outgoing_messages")
        self._outlet.write(_line(protocol, job.queue_id, user, what, job.message.size, seconds))

    def spooled(self, lesson: Lesson, receipt: Receipt, seconds: float) -> None:
        """Do the same for a lesson that came by the spool."""
        what = self._count_lesson(lesson.label, receipt)
        self._outlet.write(_line("spool", "", lesson.author, what, len(lesson.raw), seconds))

    def dropped(self, protocol: str, reason: str) -> None:
        """Note a connection that did not end as it should."""
        self._counters.add("dropped_connections")
        log.warning(f"{protocol} closed a connection: {reason}")

    def _count_judged(self, user: str | None, judgement: Judgement, seconds: float) -> None:
        if judgement.error:
            self._counters.add("errors", judgement.error)
        else:
            self._counters.add("messages", judgement.verdict)
        self._counters.add_scan(seconds)
        if self._notebook:
            owner = user if user and is_user_name(user) else ""
            self._notebook.count(owner, "error" if judgement.error else judgement.verdict)

    def _count_lesson(self, label: str | None, receipt: Receipt) -> str:
        error = receipt.error
        self._counters.add(*(("errors", error) if error else ("lessons", label or "forget")))
        result = f"error={error}" if error else f"changed={'yes' if receipt.changed else 'no'}"
        return f"tell={label or 'forget'} {result}"


def _judged(judgement: Judgement) -> str:
    if judgement.error:
        return f"error={judgement.error}"
    rule = f" rule={judgement.rule}" if judgement.rule else ""
    return f"verdict={judgement.verdict} score={judgement.points:.1f}{rule}"


def _line(
    protocol: str, queue_id: str, user: str | None, what: str, size: int, seconds: float
) -> str:
    who = f" user={_word(user)}" if user else ""
    return (
        f"{protocol} id={_word(queue_id) or '-'}{who} {what} bytes={size} ms={1000 * seconds:.1f}"
    )


def _word(text: str) -> str:
    """A client's text, unable to pass for further fields."""
    return text[:100].replace(" ", "_").replace("=", "_")
