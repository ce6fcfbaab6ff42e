"""Runs a protocol with no socket, and with outcomes that the test chooses."""

from dataclasses import dataclass, field
from itertools import pairwise

from hypothesis import strategies as st

from spamfilter.mail.verdict_headers import Judgement
from spamfilter.serve.conversation import Inbox, ProtocolError, Receipt, Score, Wait
from spamfilter.serve.policy import Policy
from spamfilter.settings import Settings
from spamfilter.settings.serve import ServeSettings

SPAM = Judgement("spam", 0.999, 7.5, (("subject", 2.0), ("body", 4.9)))
HAM = Judgement("ham", 0.001, -7.5)
LEARNED = Receipt(changed=True)

cuts = st.lists(st.integers(0, 600), max_size=20)


@dataclass
class Transcript:
    sent: bytes = b""
    jobs: list = field(default_factory=list, compare=False)
    messages: list = field(default_factory=list, compare=False)
    fault: str | None = None


def policy(local=True, header_prefix="X-Spam", **serve):
    settings = Settings(header_prefix=header_prefix, serve=ServeSettings(**serve))
    return Policy(settings, local=local, digest="d")


def converse(protocol, wire, cuts=(), judgement=SPAM, receipt=LEARNED):
    """Feed `wire`, split at `cuts`, then end the input. Only a ProtocolError may come out."""
    edges = sorted({0, len(wire), *(cut for cut in cuts if cut < len(wire))})
    pieces = [b"", *reversed([wire[a:b] for a, b in pairwise(edges)])]
    inbox = Inbox()
    transcript, steps, outcome = Transcript(), protocol(inbox).run(), None
    for _ in range(100_000):
        try:
            event, outcome = steps.send(outcome), None
        except StopIteration:
            return transcript
        except ProtocolError as fault:
            transcript.fault = str(fault)
            return transcript
        if isinstance(event, bytes):
            transcript.sent += event
        elif event is Wait.INPUT:
            assert pieces, "still waiting after the end of the input"
            inbox.feed(pieces.pop())
        elif event is not Wait.TURN:
            transcript.jobs.append(event)
            transcript.messages.append(event.message.read(event.message.size))
            outcome = judgement if isinstance(event, Score) else receipt
    raise AssertionError("the protocol never ends")


@st.composite
def damaged(draw, wire):
    """`wire` with a few spans replaced, dropped or inserted."""
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(wire)))
        wire = wire[:at] + draw(st.binary(max_size=6)) + wire[at + draw(st.integers(0, 6)) :]
    return wire
