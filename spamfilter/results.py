"""What the public API returns."""

from typing import Literal, NamedTuple

Verdict = Literal["spam", "ham", "unsure"]

# What can overrule the evidence, in the order that docs/senders.md explains.
RULES = (
    "gtube",
    "blocked-sender",
    "allowed-sender",
    "forged-sender",
    "taught",
    "junked-sender",
    "known-sender",
)


class Result(NamedTuple):
    """The judgement of one message."""

    verdict: Verdict
    probability: float  # that it is spam
    log_odds: float


class FieldEvidence(NamedTuple):
    """What one field adds to the log-odds, and each token's part in it, strongest first."""

    name: str
    log_odds: float
    tokens: tuple[tuple[str, float], ...]


class Explanation(NamedTuple):
    """A result, and the evidence that adds up to its log-odds, strongest first."""

    result: Result
    fields: tuple[FieldEvidence, ...]
    sender: str  # the address in From
    standing: str  # "verified", "suspect" or "unknown"
    standing_reason: str  # in plain words

    @property
    def rule(self) -> str | None:
        """The rule that decided, if one did. It stands first among the fields."""
        return next((field.name for field in self.fields if field.name in RULES), None)


class Tally(NamedTuple):
    """What became of some messages in training. `spam` and `ham` divide the new and the moved."""

    new: int = 0
    moved: int = 0
    known: int = 0
    unreadable: int = 0
    spam: int = 0
    ham: int = 0


class JudgedDay(NamedTuple):
    """How much mail the daemon and the watcher judged on one day."""

    day: str  # YYYY-MM-DD
    spam: int
    ham: int
    unsure: int
    errors: int


class PastVerdict(NamedTuple):
    """What the daemon or the watcher decided about a message. `Judgement.recorded` makes one."""

    id: int  # the store gives it
    user: str  # or "" for nobody in particular
    judged_at: int
    verdict: str
    probability: float
    rule: str  # that decided, if one did
    reasons: str  # the strongest fields and their log-odds, such as "body +5.2, link -1.0"
    sender: str
    name: str  # the display name
    standing: str
    standing_reason: str
    subject: str
    message_id: str
    queue_id: str  # the mail server's
    place: str  # where the watcher left it
    identity: bytes  # empty from the daemon, which has no time to work it out
    reviewed: str = ""  # the label that a person has since given it, or "seen"

    @property
    def has_one_sender(self) -> bool:
        """Whether From held a single address, which could be allowed or blocked."""
        return self.sender.count("@") == 1 and " " not in self.sender

    @property
    def all_reasons(self) -> str:
        """The rule, the fields and the sender's standing, in one line."""
        standing = self.standing and f"sender {self.standing} ({self.standing_reason})"
        return ", ".join(filter(None, (self.rule, self.reasons, standing.removesuffix(" ()"))))


class VerdictQuery(NamedTuple):
    """Some of the recorded verdicts."""

    search: str = ""  # words, each to be in the sender, subject, Message-ID or queue id
    verdict: str | None = None
    user: str | None = None
    ids: tuple[int, ...] | None = None
    before: int = 0  # an id
    unreviewed: bool = False
    least_sure: bool = False  # junked mail only, and the lowest probability first


class Listed(NamedTuple):
    """A sender who is allowed or blocked."""

    user: str  # or "" for everyone
    action: str  # "allow" or "block"
    entry: str


class MailboxHealth(NamedTuple):
    """How the watching of one mailbox is going. Times are seconds since 1970."""

    user: str  # or "" for the shared model
    mailbox: str
    checked_at: int | None = None  # the last good check
    every: int | None = None  # seconds between checks, once that is known
    error: str | None = None  # the last one since the last good check
    failed_at: int | None = None
    is_overdue: bool = False


class Status(NamedTuple):
    """A model's vital figures. Times are seconds since 1970."""

    store: str
    spam: int
    ham: int
    pending: int  # lessons that an interrupted run has yet to count
    size: int  # of the whole store, in bytes
    first_lesson: int | None
    last_lesson: int | None
    last_retraining: int | None
    missing: str | None  # what the filter lacks before it will give verdicts
    judged: tuple[JudgedDay, ...] = ()
    mailboxes: tuple[MailboxHealth, ...] = ()


class Selection(NamedTuple):
    """Some of a model's lessons. None matches anything."""

    author: str | None = None
    ids: tuple[int, int] | None = None  # the first and the last
    since: int | None = None
    label: str | None = None
    teacher: str | None = None
    correction: bool | None = None
    bounded: bool | None = None
    search: str | None = None  # in the sender or the subject
    doubtful: bool | None = None  # all the other lessons are sure of the opposite label
    identity: bytes | None = None


class PastLesson(NamedTuple):
    """A lesson as `history` and the report show it."""

    id: int
    taught_at: int
    label: str
    teacher: str
    author: str
    inferred: bool
    correction: bool
    weight: float | None  # in messages; None while the lesson waits to be counted
    log_odds: float | None  # by all the other lessons; None while it waits
    sender: str | None  # this and the subject are None if the lesson's text is damaged
    subject: str | None


class Undone(NamedTuple):
    """A lesson that was undone."""

    id: int
    has_label: bool  # whether the message has its earlier label again
