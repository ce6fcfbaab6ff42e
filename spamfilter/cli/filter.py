"""`spamfilter filter`: tag one message on its way from stdin to stdout.

Delivery agents start this for every message, so it imports little, and nothing that goes wrong
in scoring may keep the message from its output.
"""

import io
import os
import sys
import threading
from contextlib import suppress

import click

from spamfilter.cli.options import Options
from spamfilter.errors import StoreLockedError
from spamfilter.mail.verdict_headers import Judgement, error_code, tagged_head, verdict_headers
from spamfilter.settings import HEADER_PREFIX, check_prefix
from spamfilter.settings.file import load_settings
from spamfilter.system.terminal import printable

EX_TEMPFAIL = 75


@click.command("filter")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 3600, min_open=True),
    default=8.0,  # Dovecot kills a filter after 10 seconds, and then keeps forged verdicts
    show_default=True,
    metavar="SECONDS",
    help="Pass the message on unscored if the store takes longer than this.",
)
@click.pass_obj
def command(options: Options, timeout: float) -> None:
    """Copy a message from stdin to stdout, with X-Spam headers.

    For procmail, maildrop and Sieve. Verdict headers that came with the message are removed,
    and every other byte is kept. If a body with no blank line before it could pass for such a
    header, that line is added. A message that cannot be scored still goes through, with
    X-Spam-Error and exit 0. If it cannot be read or written, the exit code is 75.

    \b
    Example:
      spamfilter filter < message.eml > tagged.eml
    """
    try:
        output = sys.stdout.buffer
        raw = sys.stdin.buffer.read()
        scorer = _Scorer(options, raw)
        judgement, prefix = scorer.judgement_within(timeout), scorer.prefix
        headers = verdict_headers(judgement, prefix)
        message = io.BytesIO(raw)
        output.write(b"".join(tagged_head(message, headers, prefix)))
        output.write(memoryview(raw)[message.tell() :])
        output.flush()
    except Exception as fault:
        _complain(f"cannot pass the message on: {fault}")
        # At a normal exit Python would flush again, and fail with a code that bounces the mail.
        os._exit(EX_TEMPFAIL)
    if scorer.is_alive():
        os._exit(0)  # it is stuck in the store


class _Scorer(threading.Thread):
    """Scores on a thread, so that a store that hangs can be left behind."""

    def __init__(self, options: Options, raw: bytes) -> None:
        super().__init__(daemon=True)
        self._options = options
        self._raw = raw
        self.prefix = HEADER_PREFIX
        self._outcome: Judgement | Exception = StoreLockedError("the store did not answer in time")

    def judgement_within(self, seconds: float) -> Judgement:
        self.start()
        self.join(seconds)
        outcome = self._outcome
        if isinstance(outcome, Judgement):
            return outcome
        _complain(f"message not scored: {str(outcome) or type(outcome).__name__}")
        return Judgement(error=error_code(outcome))

    def run(self) -> None:
        try:
            # First, so that another filter's verdict stays whatever else is wrong.
            prefix = load_settings(self._options.config).header_prefix
            check_prefix(prefix)
            self.prefix = prefix
            with self._options.open() as spam_filter:
                judgement = spam_filter.judgement(self._raw)
                if not judgement.rule:  # GTUBE needs no store
                    spam_filter.require_store()
                self._outcome = judgement
        except Exception as fault:
            self._outcome = fault


def _complain(text: str) -> None:
    # Unbuffered, as a broken stderr must not change the exit code.
    with suppress(AttributeError, OSError, ValueError):
        line = f"spamfilter: {printable(text)}\n"
        os.write(sys.stderr.fileno(), line.encode(errors="replace"))
