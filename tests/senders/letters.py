"""Mail from any sender, as a server named mx.home.example delivers it."""

from itertools import count
from pathlib import Path

import pytest

MX = "mx.home.example"
CASES = Path(__file__).parent / "cases"

_numbers = count()


def checked(results, server=MX):
    return f"Authentication-Results: {server}; {results}\n"


PASSES = checked("dmarc=pass")
FAILS = checked("spf=softfail; dkim=none; dmarc=fail")
UNSIGNED = checked("dkim=none")
BULK = "List-Unsubscribe: <https://x.example/leave>\n"


def signed(domain):
    return checked(f"dkim=pass header.d={domain}")


def sent_as(raw, sender, headers=""):
    """A new message with the same words, from another sender, to me@inbox.example."""
    head, _, body = raw.partition(b"\n\n")
    replaced = (b"From:", b"To:", b"Message-ID:")
    kept = [line for line in head.split(b"\n") if not line.startswith(replaced)]
    ours = f"{headers}From: {sender}\nTo: me@inbox.example\nMessage-ID: <{next(_numbers)}@x>\n"
    return ours.encode() + b"\n".join(kept) + b"\n\n" + body


def letter(to, headers="", sender="me@inbox.example"):
    return f"{headers}From: Me <{sender}>\nTo: {to}\nMessage-ID: <1@home>\n\nHi\n".encode()


def case(name):
    return (CASES / f"vd_{name}.eml").read_bytes()


def outcome(spam_filter, raw):
    """Return the verdict and the rule, on which every way of asking must agree."""
    explanation, judgement = spam_filter.explain(raw), spam_filter.judgement(raw)
    result = spam_filter.classify(raw)
    assert (explanation.result, explanation.rule) == (result, judgement.rule)
    assert explanation.standing == judgement.standing
    assert sum(field.log_odds for field in explanation.fields) == pytest.approx(result.log_odds)
    assert (judgement.points >= 5) == (result.probability > 0.97) == (result.verdict == "spam")
    return result.verdict, explanation.rule


def favour(spam_filter, raw):
    """Return the rule that decides, or else "familiar" if the sender earns evidence, or None."""
    _, rule = outcome(spam_filter, raw)
    is_familiar = "familiar-sender" in dict(spam_filter.judgement(raw).fields)
    return "familiar" if is_familiar else rule
