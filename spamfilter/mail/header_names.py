"""What is no evidence: others' verdicts, a client's notes, and the records of delivery."""

import re
from functools import lru_cache

from spamfilter.mail.excerpts import beginning
from spamfilter.mail.headers import Headers, decode_header, first_and_last, unfold
from spamfilter.mail.limits import MAX_HEADER_BYTES, MAX_HEADER_CHARS

_VERDICT = re.compile(
    r"x-spam(?:d|assassin|score|probe|bayes|filter)?(?:[-_].*)?"
    r"|x-(?:bogosity|rspamd?|crm114|dspam)(?:-.*)?",
    re.IGNORECASE,
)

# Gateways and hosted services write their opinion under many names: by what it is, or whose.
_OPINION = re.compile(
    r"spam|junk|phish|virus|malware|threat|bayes|score|verdict|reputation|quarantin|dnsbl"
    r"|(?:white|black|block|allow)list|-scan|-rbl|-filter-?(?:result|label|status)|classification"
    r"|mailscanner|amavis|barracuda|proofpoint|forefront|brightmail|mimecast|sophos|kaspersky"
    r"|symantec|mcafee|bitdefender|fortimail|fireeye|hornetsecurity|mailchannels|purgate"
    r"|^x-(?:razor|pyzor|microsoft-|message-delivery|message-info|ms-exchange-organization-"
    r"|ms-exchange-atp|yahoofiltered|ui-filter|ui-out-filter|recommended-action|sa-exim|sbrs"
    r"|ironport-(?:av|anti|outbreak)|(?:\w+-)?cm-analysis|mc-relay|he-tag|greylist|policyd)"
    r"|^x-.+-(?:flag|status|level|verdict|probability|reasons|error)$"  # ours, under any prefix
    r"|^x-(?:amp|assp|avast|avg|canit|clx|cmae|cnfs|ctch|cyren|dcc|declude|drweb|eset\w*|fe|feas"
    r"|gdata|halon|icl|imss|ipas|klms|kse|ksmg|lased|mdav|mlf|msw|nai|pmx|sasi|scl|sea|tm|tmase"
    r"|vade\w*|vr|zix)(?:-|$)"
)

_CLIENT = re.compile(
    r"status|content-length|lines|x-(?:status|keywords|uid|uidl|tuid|imap|imapbase|label"
    r"|account-key|gmail-labels|gm-thrid|gm-labels|gm-msgid|(?:mozilla|evolution|kmail)(?:-.*)?)"
)

_DELIVERY = re.compile(
    r"return-path|(?:x-)?delivered-to|x-original-to|(?:x-)?envelope-(?:to|from)|delivery-date"
    r"|x-resolved-to|x-sieve(?:-.*)?|x-getmail-.*|x-fetchmail-.*"
)

# Signatures, trace ids, and what the servers on the way note for themselves.
_BOOKKEEPING = re.compile(
    r"dkim|domainkey|authentication-results|^(?:arc-|received-spf|autocrypt|thread-|x-received"
    r"|x-(?:ms-|eop|incoming|sid-|sender-ip|tmn|clientproxiedby|google-|gm-|forwarded-enc|ymail))"
)
_READ_APART = {"subject", "from", "reply-to", "to", "cc", "bcc", "received", "date"}

_LAST_HOP = re.compile(r"with (?:LMTP|lmtp|IMAP|POP3)")

# A tag holds only a filter's own words and numbers, so that no pitch can pass for one.
_OPINION_WORDS = (
    r"(?:(?:possibl[ey]|probabl[ey]|suspect(?:ed)?|potential|likely|maybe|definite(?:ly)?)[ _-]?)?"
    r"(?:spam|junk|phish(?:ing)?)"
    r"(?:[ :_-]{0,3}(?:score|level|high|medium|low|e?-?mail|detected|suspected|verdacht))?"
)
_AFTER_PREFIX = r"(?:^|(?<=[:\]] ))"  # elsewhere, "(spam)" and "spam:" are ordinary writing
_SPAM_TAG = (
    rf"(?i)(?:[\[{{<]|{_AFTER_PREFIX}\(|(?<![*+\w])[*+]++)[ *!?+]{{0,8}}+{_OPINION_WORDS}"
    r"(?:\([\d./ ]*+\)|[\d ?!:=./,%-]){0,20}+(?:[*+]*+ ?[\]})>]|[*+]++):?"
    rf"|{_AFTER_PREFIX}{_OPINION_WORDS}\??:"
)


def is_verdict_header(name: str) -> bool:
    """Whether a mail rule might take this header for a filter's verdict."""
    return _VERDICT.fullmatch(name) is not None


@lru_cache(4096)
def is_evidence(name: str) -> bool:
    """Whether the words of this lower-case header belong among a reading's other headers."""
    return not (
        name in _READ_APART
        or is_verdict_header(name)
        or _OPINION.search(name)
        or _CLIENT.fullmatch(name)
        or _DELIVERY.fullmatch(name)
        or _BOOKKEEPING.search(name)
    )


def is_last_hop(received: str) -> bool:
    """Whether this Received header records the hand-over to a mailbox, which no milter sees."""
    return _LAST_HOP.search(received, 0, MAX_HEADER_BYTES) is not None


def subject_of(headers: Headers) -> str:
    """Return the subject as a person sees it, without any filter's tags."""
    subjects = []
    for value in first_and_last(headers.get("subject", []), 1):
        text = beginning(decode_header(unfold(value)), 2 * MAX_HEADER_CHARS)
        subjects.append(_without_spam_tags(text)[:MAX_HEADER_CHARS])
    return " ".join(subjects)


def _without_spam_tags(subject: str) -> str:
    """Drop tags such as `[SPAM]`, wherever replies and other gateways have pushed them."""
    lower = subject.lower()
    if "spam" in lower or "junk" in lower or "phish" in lower:
        return " ".join(re.sub(_SPAM_TAG, " ", subject).split())
    return subject
