"""Headers that say nothing about the sender: verdicts, a client's notes, and delivery's."""

import re

_VERDICT = re.compile(
    r"x-spam(?:d|assassin|score|probe|bayes|filter)?(?:[-_].*)?"
    r"|x-(?:bogosity|rspamd?|crm114|dspam)(?:-.*)?",
    re.IGNORECASE,
)

# Gateways and hosted services write their opinion under many names.
_OPINION = re.compile(
    r"spam|junk|mailscanner|virus|amavis|barracuda|proofpoint|forefront|brightmail|mimecast"
    r"|^x-(?:razor|pyzor|dcc-)"
    r"|^x-(?:pmx-|cmae-|cnfs-|vr-|ui-filter|ui-out-filter|yahoofiltered|icl-|ironport-av"
    r"|scanned-by|text-classification|microsoft-|message-delivery|message-info|gm-phishy"
    r"|ms-exchange-organization-)"
)

_CLIENT = re.compile(
    r"status|content-length|lines|x-(?:status|keywords|uid|uidl|tuid|imap|imapbase|label"
    r"|account-key|gmail-labels|gm-thrid|gm-labels|gm-msgid|(?:mozilla|evolution|kmail)(?:-.*)?)"
)

_DELIVERY = re.compile(
    r"return-path|(?:x-)?delivered-to|x-original-to|(?:x-)?envelope-(?:to|from)|delivery-date"
    r"|x-resolved-to|x-sieve(?:-.*)?|x-getmail-.*|x-fetchmail-.*"
)

_LAST_HOP = re.compile(r"with (?:LMTP|lmtp|IMAP|POP3)")


def is_verdict_header(name: str) -> bool:
    """Whether a mail rule might take this header for a filter's verdict."""
    return _VERDICT.fullmatch(name) is not None


def is_ignored_header(name: str) -> bool:
    """Whether this lower-case header would give the label away, or depends on the route."""
    return bool(
        is_verdict_header(name)
        or _OPINION.search(name)
        or _CLIENT.fullmatch(name)
        or _DELIVERY.fullmatch(name)
    )


def is_last_hop(received: str) -> bool:
    """Whether this Received header records the hand-over to a mailbox, which no milter sees."""
    return _LAST_HOP.search(received) is not None
