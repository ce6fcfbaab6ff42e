"""The daemon's log: one line an event, on stderr."""

import sys
import time

from spamfilter.mail.verdict_headers import Judgement
from spamfilter.serve.conversation import Job, Outcome, Teach
from spamfilter.system.log import Outlet, log, log_to


def start_log() -> None:
    """Send the log to stderr, each line after its time."""
    stamp = "%Y-%m-%dT%H:%M:%S%z"
    log_to(Outlet(sys.__stderr__, lambda line: f"{time.strftime(stamp)} {line[:2000]}"))


def log_job(protocol: str, job: Job, outcome: Outcome, seconds: float) -> None:
    """Write a message's line. It holds none of the message's text."""
    words = [protocol, f"id={_word(job.queue_id) or '-'}"]
    if job.user:
        words.append(f"user={_word(job.user)}")
    if isinstance(job, Teach):
        words.append(f"tell={job.label or 'forget'}")
    if outcome.error:
        words.append(f"error={outcome.error}")
    elif isinstance(outcome, Judgement):
        words.append(f"verdict={outcome.verdict} score={outcome.points:.1f}")
    else:
        words.append(f"changed={'yes' if outcome.changed else 'no'}")
    log.info(f"{' '.join(words)} bytes={job.message.size} ms={1000 * seconds:.1f}")


def _word(text: str) -> str:
    """A client's text, unable to pass for further fields."""
    return text[:100].replace(" ", "_").replace("=", "_")
