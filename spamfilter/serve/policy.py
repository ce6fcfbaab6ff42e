"""What the administrator has chosen, as every protocol applies it."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from spamfilter.filter import SpamFilter
from spamfilter.mail.verdict_headers import Judgement, replaced_by, verdict_headers
from spamfilter.serve.conversation import SENT_HEAD, MessageBuffer, Outgoing, Score
from spamfilter.settings import Settings

# The queue id of `doctor`'s message. A mail server chooses queue ids, so no sender can use it.
PROBE_ID = "spamfilter-doctor"
MAX_RECIPIENTS = 1000  # as in Postfix
MAX_FORGED_NAMES = 1000

# The name of every verdict header starts like this.
_X_NAME = re.compile(rb"\n([xX]-[!-9;-~]{0,200}+[ \t]{0,200}+):")


def store_digest(location: str) -> str:
    """Stands for a store's location in replies."""
    return hashlib.sha256(location.encode(errors="surrogateescape")).hexdigest()


def filter_for(spam_filter: SpamFilter, user: str | None, personal: bool) -> SpamFilter:
    """The filter for a job. A daemon that was started with --user stays that user's."""
    if user and (personal or spam_filter.user is None):
        return spam_filter.for_user(user, personal=personal, shares=True)
    return spam_filter


class Policy:
    """The rules at one address. `local` says that it is a Unix socket, whose mode guards it."""

    def __init__(self, settings: Settings, *, local: bool, digest: str) -> None:
        self.settings = settings.serve
        self.prefix = settings.header_prefix
        self.user_at = settings.user_at
        self.local = local
        self.digest = digest  # of the store's location
        self.may_teach = local or settings.serve.tell_over_tcp
        # Over TCP a name only signs a lesson: it never opens a personal model to strangers.
        self.teaches_personal = local and settings.serve.personal_models
        self.is_replaced = is_replaced = replaced_by(self.prefix)
        self._is_forged = lru_cache(4096)(lambda name: is_replaced(name.decode().rstrip()))
        self.own_names = [
            name
            for judgement in (Judgement("spam"), Judgement(error="error"))
            for name, _ in self.headers(judgement)
        ]

    def headers(self, judgement: Judgement) -> list[tuple[str, str]]:
        """The headers to add, as (name, value)."""
        return verdict_headers(judgement, self.prefix)

    def count_forged(self, head: bytes, counts: Counter[str]) -> None:
        """Count each header here that ours replace, by its name as it is spelt."""
        for name in map(bytes.decode, filter(self._is_forged, _X_NAME.findall(b"\n" + head))):
            # A flood of made-up names must neither fill memory nor shield a forgery that matters.
            has_room = len(counts) < MAX_FORGED_NAMES or name in counts
            if has_room or name.rstrip().lower() in map(str.lower, self.own_names):
                counts[name] += 1

    def rejects(self, judgement: Judgement) -> bool:
        """Whether mail that scores this high is refused."""
        limit = self.settings.reject_score
        return limit is not None and judgement.is_spam and judgement.points >= limit

    def action(self, judgement: Judgement) -> str:
        """What rspamd's clients are to do with a message."""
        if self.rejects(judgement):
            return "reject"
        return "add header" if judgement.is_spam else "no action"

    def bytes_needed(self, login: str) -> int:
        """How much of a message its job needs, if this is its sender's login, or there is none."""
        return SENT_HEAD if login else self.settings.max_scan_bytes

    def job_for(
        self, message: MessageBuffer, queue_id: str, login: str, recipients: Sequence[str]
    ) -> Score | Outgoing:
        """Mail from a user passes. Other mail is judged, for its user if it has only one."""
        personal = self.settings.personal_models
        if login:
            addresses = [recipient.strip("<>") for recipient in recipients]
            return Outgoing(message, queue_id, self.user_at(login), personal, addresses)
        users = set(map(self.user_at, recipients))
        user = users.pop() if len(users) == 1 else None
        return Score(
            message, queue_id, user, personal, [*filter(None, users)], queue_id == PROBE_ID
        )
