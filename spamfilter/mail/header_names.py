"""What is no evidence: other filters' opinions, and what servers and clients note for themselves.

Names are tested as plain strings, since patterns this long would slow every start.
"""

import re
from functools import lru_cache

from spamfilter.mail.headers import Headers, first_and_last, shown_text
from spamfilter.mail.limits import MAX_HEADER_CHARS

# In each list, a name is left out if it holds an entry. ^ is the name's start, and $ its end.
# Gateways and hosted services write their opinion under many names: by what it is, or whose.
_OPINIONS = """
    spam junk phish virus malware threat bayes score verdict reputation quarantin dnsbl whitelist
    blacklist blocklist allowlist -scan -rbl classification -filterresult -filter-result
    -filterlabel -filter-label -filterstatus -filter-status -flag$ -status$ -level$ -probability$
    -reasons$ -error$ amavis barracuda bitdefender bogosity brightmail cm-analysis crm114 fireeye
    forefront fortimail hornetsecurity kaspersky mailchannels mailscanner mcafee mimecast
    proofpoint purgate sophos symantec ^x-eset ^x-greylist ^x-he-tag ^x-ironport-anti
    ^x-ironport-av ^x-ironport-outbreak ^x-mc-relay ^x-message-delivery ^x-message-info
    ^x-microsoft- ^x-policyd ^x-pyzor ^x-razor ^x-recommended-action ^x-sa-exim ^x-sbrs
    ^x-ui-filter ^x-ui-out-filter ^x-vade ^x-yahoofiltered
"""
_CLIENTS_NOTES = """
    ^status$ ^content-length$ ^lines$ ^x-keywords$ ^x-uid$ ^x-uidl$ ^x-tuid$ ^x-imap$ ^x-imapbase$
    ^x-label$ ^x-account-key$ ^x-mozilla ^x-evolution ^x-kmail
"""
_DELIVERY = """
    ^return-path$ delivered-to$ ^x-original-to$ envelope-to$ envelope-from$ ^delivery-date$
    ^x-resolved-to$ ^x-sieve ^x-getmail- ^x-fetchmail-
"""
_SIGNATURES_AND_CHECKS = "dkim domainkey ^arc- ^autocrypt authentication-results ^received-spf"
_BOOKKEEPING = """
    ^x-ms- ^x-eop ^x-incoming ^x-sid- ^x-sender-ip ^x-tmn ^x-clientproxiedby ^thread- ^x-received
    ^x-google- ^x-gm- ^x-forwarded-encrypted ^x-ymail ^x-me- ^x-mc-unique ^x-provags ^ui-outbound
    ^x-exchange- ^x-gmail- ^x-cse- ^x-icloud- ^x-zm-messageid ^traceparent ^x-originalarrivaltime
    ^x-originatororg ^x-organizationheaders ^ironport-sdr ^x-forwarded-to ^x-forwarded-for
    ^x-apparently-to ^x-sonic-
"""
_READ_APART = "^subject$ ^from$ ^to$ ^date$ ^received$"
_LISTS = (_OPINIONS, _CLIENTS_NOTES, _DELIVERY, _SIGNATURES_AND_CHECKS, _BOOKKEEPING, _READ_APART)
_LEFT_OUT = " ".join(_LISTS).split()
# These gateways' names are too short to look for anywhere but between "x-" and the next "-".
_GATEWAYS = """
    amp assp avast avg canit clx cmae cnfs ctch cyren dcc declude drweb fe feas gdata halon icl
    imss ipas klms kse ksmg lased mdav mlf msw nai pmx sasi scl sea tm tmase vr zix
""".split()  # noqa: SIM905

# Whether a Received header records the hand-over to a mailbox, which no milter sees.
is_last_hop = re.compile(r"with (?:LMTP|lmtp|IMAP|POP3|HTTPS)").search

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


@lru_cache(4096)
def is_evidence(name: str) -> bool:
    """Whether this lower-case name belongs among a reading's other headers."""
    marked = f"^{name}$"
    is_gateway = name.startswith("x-") and name.split("-")[1] in _GATEWAYS
    return not (is_gateway or any(entry in marked for entry in _LEFT_OUT))


def subject_of(headers: Headers) -> str:
    """Return the subject as a person sees it, without any filter's tags."""
    return " ".join(map(_subject, first_and_last(headers.get("subject", []), 1)))


def _subject(value: str) -> str:
    subject = shown_text(value, 2 * MAX_HEADER_CHARS)
    lower = subject.lower()
    if "spam" in lower or "junk" in lower or "phish" in lower:
        # Replies and other gateways may have pushed a tag away from the start.
        subject = " ".join(re.sub(_SPAM_TAG, " ", subject).split())
    return subject[:MAX_HEADER_CHARS]
