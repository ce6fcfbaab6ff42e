"""The daemon's log: one line an event, on stderr."""

import os
import time
from contextlib import suppress

from spamfilter.errors import SpamFilterError
from spamfilter.mail.verdict_headers import Judgement
from spamfilter.serve.conversation import Job, Outcome, ProtocolError, Teach
from spamfilter.terminal import printable


def log(line: str) -> None:
    """Write a line with one call, so that workers' lines never mix. A broken log stops no mail."""
    with suppress(OSError):
        stamped = f"{time.strftime('%Y-%m-%dT%H:%M:%S%z')} {printable(line[:2000])}\n"
        os.write(2, stamped.encode(errors="replace"))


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
    log(f"{' '.join(words)} bytes={job.message.size} ms={1000 * seconds:.1f}")


def _word(text: str) -> str:
    """A client's text, unable to pass for further fields."""
    return text[:100].replace(" ", "_").replace("=", "_")


def cause(fault: BaseException) -> str:
    """A fault as the log may show it. A bug's own message could quote mail, so it is left out."""
    if isinstance(fault, SpamFilterError | ProtocolError | OSError):
        return str(fault)
    trace = fault.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    where = f" at {trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}" if trace else ""
    return f"{type(fault).__name__}{where}"
