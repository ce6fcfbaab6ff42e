"""What every protocol does with a message, as the settings say."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from spamfilter.mail.verdict_headers import Judgement, replaced_by, verdict_headers
from spamfilter.serve.conversation import MessageBuffer, Outgoing, Score
from spamfilter.settings import Settings

# The queue id of `doctor`'s message. A mail server chooses queue ids, so no sender can use it.
PROBE_ID = "spamfilter-doctor"
MAX_RECIPIENTS = 1000  # as in Postfix
MAX_FORGED_NAMES = 1000
SENT_HEAD = 64 * 1024  # the most that is learned of an outgoing message's headers


def store_digest(location: str) -> str:
    """Stands for a store's location in replies."""
    return hashlib.sha256(location.encode(errors="surrogateescape")).hexdigest()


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
        name = rb"(?=%b)[!-9;-~]{1,202}+[ \t]{0,200}+" % replaced_by(self.prefix)
        self._forged_names = re.compile(rb"\n(%b):" % name).findall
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
        for name in map(bytes.decode, self._forged_names(b"\n" + head)):
            # A flood of made-up names must neither fill memory nor shield a forgery that matters.
            has_room = len(counts) < MAX_FORGED_NAMES or name in counts
            if has_room or name.rstrip().lower() in map(str.lower, self.own_names):
                counts[name] += 1

    def rejects(self, judgement: Judgement) -> bool:
        """Whether mail that scores this high is refused."""
        limit = self.settings.reject_score
        return limit is not None and judgement.is_spam and judgement.points >= limit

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
            user, head = self.user_at(login), message.head(SENT_HEAD)
            return Outgoing(message, queue_id, user, personal, head, addresses)
        users = set(map(self.user_at, recipients))
        user = users.pop() if len(users) == 1 else None
        return Score(
            message, queue_id, user, personal, [*filter(None, users)], queue_id == PROBE_ID
        )
