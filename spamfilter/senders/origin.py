"""Who a message is from and to, by its own headers: whole, and not as a reading abridges them."""

import re

from spamfilter.mail.addresses import all_addresses, message_ids, sole_address
from spamfilter.mail.headers import unfold
from spamfilter.mail.limits import MAX_HEADER_BYTES
from spamfilter.mail.mime import parse

_HEAD_BYTES = 1 << 18
# Any such header counts, whoever wrote it: a sender gains nothing by forging a failure.
_DMARC_FAILED = re.compile(r"(?:^|[;)])\s*+dmarc\s*+(?:/\s*+\d++\s*+)?=\s*+fail", re.IGNORECASE)
# Marks of mail that a program sent (RFC 3834, and what Exchange and others write instead).
_AUTOMATIC = re.compile(
    r"auto-submitted:(?!no\b).|precedence:(?:bulk|junk|list|auto_reply)|return-path:<>"
    r"|x-auto(?:reply|respond|responder):|x-ms-exchange-inbox-rules-loop:|x-sieve-redirected-from:"
    r"|content-type:multipart/report",
    re.IGNORECASE,
)


class Origin:
    """The headers of one message."""

    def __init__(self, raw: bytes) -> None:
        headers = parse(raw[:_HEAD_BYTES]).headers.items()
        self._headers = [(name, unfold(v, _HEAD_BYTES)) for name, values in headers for v in values]

    @property
    def senders(self) -> list[str]:
        """The address in each From header, or "" where it names several or none."""
        return [sole_address(value[:MAX_HEADER_BYTES]) for value in self._values("from")]

    @property
    def recipients(self) -> set[str]:
        """The addresses in To, Cc and Bcc."""
        return set(all_addresses(self._values("to", "cc", "bcc")))

    @property
    def message_id(self) -> str:
        """The message's own Message-ID, or ""."""
        return "".join(message_ids(" ".join(self._values("message-id")))[:1])

    @property
    def fails_dmarc(self) -> bool:
        """Whether a server has found that the From header is not to be believed."""
        return any(map(_DMARC_FAILED.search, self._values("authentication-results")))

    @property
    def is_automatic(self) -> bool:
        """Whether this is a vacation notice, a bounce, a receipt or their like."""
        return any(_AUTOMATIC.match(f"{name}:{value}") for name, value in self._headers)

    def _values(self, *names: str) -> list[str]:
        chosen = (value for name, value in self._headers if name in names)
        return [value.encode("latin-1").decode(errors="replace") for value in chosen]
