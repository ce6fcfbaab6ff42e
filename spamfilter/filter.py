"""The filter, as every interface calls it: the only door to the store and the models.

Whatever needs SQLAlchemy is imported inside its method, as classifying must not wait for that.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

from spamfilter.errors import SettingsError
from spamfilter.judging import Judge
from spamfilter.learning.roles import Role, spellings, user_named
from spamfilter.learning.upgrade import BackgroundUpgrade, copy_if_outdated, upgrade
from spamfilter.mail.given import Mail, as_bytes
from spamfilter.mail.reading import read_message
from spamfilter.mail.verdict_headers import Judgement
from spamfilter.models import verdicts
from spamfilter.results import (
    Explanation,
    Listed,
    Result,
    Status,
    Tally,
)
from spamfilter.settings import RetrainSettings, Settings
from spamfilter.sources.finding import read_batch
from spamfilter.sources.items import Found, Message, Unreadable, batches, size_of
from spamfilter.store.reader import SHARED
from spamfilter.store.store import Store
from spamfilter.system.parallel import Progress, no_progress, ordered_map
from spamfilter.tokens.tokenizer import tokenize

if TYPE_CHECKING:
    from spamfilter.learning.history import History
    from spamfilter.learning.retraining import Retraining
    from spamfilter.store.mailboxes import StoredMailbox
    from spamfilter.store.verdicts import VerdictRecord
    from spamfilter.upkeep.overview import Figures


class SpamFilter:
    """Classifies mail and learns from it. Any number of threads may share one.

    `db` is a path, a PostgreSQL URL or ":memory:"; the first lesson creates the store. With a
    `user`, that user's lessons sit on top of the shared model. Other processes' lessons show within
    `max_age` seconds; the default is less time than a lesson takes. A message is its bytes, an
    `email.message.Message`, or a `str` of plain text.
    """

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        model: str | None = None,
        *,
        user: str | None = None,
        settings: Settings | None = None,
        max_age: float = 0.001,
    ) -> None:
        named = None if db is None else os.fspath(db)
        self.settings = settings = (settings or Settings()).overridden(named, model, user)
        self._store = Store(settings, max_age, BackgroundUpgrade().start)
        self._judge = Judge(self._store.cache, settings)

    @cached_property
    def _role(self) -> Role:
        return Role(self._named(self.settings.user), self.settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._store.database.is_shared:
            raise TypeError("a filter in memory cannot be sent to another process")
        return partial(type(self), settings=self.settings), (), {"_role": self._role}

    def close(self) -> None:
        """Drop the connections, as before a fork. The filter reconnects if it is used again."""
        self._store.close()

    def for_user(self, name: str, *, personal: bool = True, shares: bool = False) -> Self:
        """Return this filter as one user sees it, on the same connections and cache.

        Their lessons go to a `personal` model. If they have none, or with `shares`, they go to
        the shared one, where one user's word counts only so far and `teachers` may forbid it.
        """
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._role = Role(self._named(name), self.settings, personal, shares)
        return other

    @property
    def user(self) -> str | None:
        """The user whose mail this filter judges, if it is one user's."""
        return self._role.user

    @property
    def location(self) -> str:
        """The store's path, or its URL without the password."""
        return str(self._store.database)

    def require_store(self) -> None:
        """Raise StoreMissingError unless the store has been created."""
        self._store.require()

    # Scoring.

    def classify(self, raw: Mail) -> Result:
        """Judge a message. Any bytes get a result."""
        return self._judge.judge([as_bytes(raw)], self._role).results[0]

    def classify_many(self, raws: Iterable[Mail]) -> Iterator[Result]:
        """Judge a stream of messages, in order. The results are those of `classify`, sooner."""
        for batch in batches(map(as_bytes, raws), len):
            yield from self._judge.judge(batch, self._role).results

    def classify_mail(
        self, mail: Iterable[Found], workers: int = 1
    ) -> Iterator[tuple[str, Result] | Unreadable]:
        """Judge what `find_mail` found, in order, and give each result with its source."""

        def before_fork() -> None:
            self.preload()
            self.close()

        workers = workers if self._store.database.is_shared else 1
        for judged in ordered_map(self._judge_found, batches(mail, size_of), workers, before_fork):
            yield from judged

    def explain(self, raw: Mail) -> Explanation:
        """Judge a message, and give the evidence by field and token."""
        return self._judge.explain(as_bytes(raw), self._role)

    def judgement(self, raw: Mail) -> Judgement:
        """Judge a message for a mail server, which is told none of the learned words."""
        return self.judgements([raw])[0]

    def judgements(self, raws: Iterable[Mail]) -> list[Judgement]:
        """Do the same for several messages at once, which is quicker."""
        groups = batches(map(as_bytes, raws), len)
        return [each for batch in groups for each in self._judge.judgements(batch, self._role)]

    def tokens(self, raw: Mail) -> list[str]:
        """Return the strings that this model counts, with repeats. No store is needed."""
        return [
            text for _, text in self._judge.model.spell(tokenize([read_message(as_bytes(raw))]))
        ]

    @property
    def thresholds(self) -> tuple[float, float]:
        """The log-odds below which mail is ham, and from which it is spam."""
        return self._judge.thresholds

    @property
    def missing(self) -> str | None:
        """What the filter lacks before it will say anything but "unsure"."""
        return verdicts.missing(self._store.cache.totals(self._role.layers))

    @property
    def is_in_memory(self) -> bool:
        """Whether a message can be judged now without asking the store."""
        return not self._judge.model.reads_words and self._store.cache.holds(self._role.layers)

    def preload(self) -> None:
        """Bring this model into memory now, and all that is there up to date."""
        if not self._judge.model.reads_words:
            self._store.cache.load(self._role.layers)
        self._store.cache.refresh()

    # Learning.

    def train(
        self,
        raw: Mail,
        label: str,
        *,
        teacher: str = "api",
        inferred: bool = False,
        correction: bool = False,
    ) -> bool:
        """Learn a message as "spam" or "ham", durably. Return whether anything changed.

        An `inferred` label never overrules one that was taught outright. A `correction`, like a
        change of label, also counts towards its sender's next verdict, and is kept longest.
        """
        from spamfilter.learning.lessons import prepare
        from spamfilter.learning.teaching import teach

        lesson = prepare(as_bytes(raw), label)
        sources = self._role.sources(teacher, inferred, correction)
        return not teach(self._upgraded(), sources, lesson)["known"]

    def train_many(
        self,
        lessons: Iterable[tuple["Mail | Found", str]],
        *,
        teacher: str = "api",
        inferred: bool = False,
        correction: bool = False,
        workers: int = 1,
        on_unreadable: Callable[[Unreadable], None] = lambda unreadable: None,
        progress: Progress = no_progress,
    ) -> Tally:
        """Learn a stream of (message, label), in any order of the classes."""
        from spamfilter.learning.lessons import read_lessons

        unreadable = 0

        def note(item: Unreadable) -> None:
            nonlocal unreadable
            unreadable += 1
            on_unreadable(item)

        sources, store = self._role.sources(teacher, inferred, correction), self._upgraded(workers)
        mail = (
            (m if isinstance(m, Found) else Message("", as_bytes(m)), label) for m, label in lessons
        )
        read = read_lessons(mail, note, workers, progress)

        from spamfilter.learning.teaching import teach_many  # loads while the workers read

        tally = teach_many(store, sources, read, workers, progress)
        return Tally(**tally, unreadable=unreadable)

    def forget(self, raw: Mail) -> bool:
        """Take a message's counts away and erase its text. Return whether it had been learned."""
        return self.forget_many([raw]) > 0

    def forget_many(self, raws: Iterable[Mail]) -> int:
        """Forget messages in one pass, and return how many had been learned."""
        from spamfilter.learning.history import forget

        return forget(self._store, self._role, map(as_bytes, raws))

    def forget_user(self) -> int:
        """Remove this user's lessons, senders and all the rest. Return how many lessons went."""
        from spamfilter.learning.history import forget_user

        if self.user is None:
            raise SettingsError("name the user whose data is to be removed")
        names = spellings(self._store, self.settings, self.user)
        return sum(forget_user(self._store, name) for name in names)

    def finish_upgrade(self) -> None:
        """Wait for the counts of this release. Until then, an older store scores more weakly."""
        self._upgraded()

    def copy_if_outdated(self, path: str) -> bool:
        """Copy an older release's store, which any use would upgrade. Return whether it is one."""
        return copy_if_outdated(self._store, path)

    def retrain(self, workers: int = 1, progress: Progress = no_progress) -> "Retraining":
        """Rebuild from the ledger, as the [retrain] settings say. With no user, do all models."""
        from spamfilter.learning.retraining import retrain, retrain_users

        settings, store = self.settings.retrain, self._store
        if not (settings.spam or settings.ham):
            self.require_store()
        upgrade(store, workers)
        # The folders are the shared model's, unless the same settings name the user.
        if self.user != self._named(self.settings.user):
            settings = RetrainSettings(keep=settings.keep)
        outcome = retrain(store, self._role.owner, settings, workers, progress)
        if self.user is None:
            retrain_users(store, settings.keep, workers)
        return outcome

    # Known senders, for this user or else for everyone.

    def allow(self, entries: Iterable[str]) -> int:
        """Call mail ham that is from these addresses or @domains. Return how many are new."""
        return self._list("allow", entries)

    def block(self, entries: Iterable[str]) -> int:
        """Call mail spam that is from these addresses or @domains. Return how many are new."""
        return self._list("block", entries)

    def remove_senders(self, entries: Iterable[str]) -> int:
        """Neither allow nor block these any longer. Return how many were listed."""
        return self._list(None, entries)

    def senders(self) -> list[Listed]:
        """Return who is allowed or blocked: for this user, or else for the site and each user."""
        from spamfilter.learning.senders import listed

        return listed(self._store, self.user)

    def train_sent(self, raws: Iterable[Mail], recipients: Sequence[str] = ()) -> int:
        """Learn whom the owner writes to. Return how many messages were not automatic replies."""
        from spamfilter.learning.senders import learn_sent

        role, messages = self._role, map(as_bytes, raws)
        return learn_sent(self._upgraded(), role.author, messages, recipients, role.shares)

    # Looking after the store.

    def status(self) -> Status:
        """Describe the store, and the model that this filter's lessons go to."""
        from spamfilter.upkeep.status import read_status

        return read_status(self._store, self.settings, self._role, self.missing)

    @property
    def history(self) -> "History":
        """The lessons that this user may see, and take back."""
        from spamfilter.learning.history import History

        return History(self._store, self.settings, self._role)

    @property
    def verdicts(self) -> "VerdictRecord":
        """What the daemon and the watcher have judged for this user."""
        from spamfilter.store.verdicts import VerdictRecord

        return VerdictRecord(self._store, self.settings, self.user)

    def overview(self) -> "Figures":
        """Return what the report shows."""
        from spamfilter.upkeep.overview import gather

        self.require_store()
        status, thresholds = self.status(), self.thresholds
        with self._store.reading() as transaction:
            return gather(transaction, self._role.owner, self.user, status, thresholds)

    def mailbox_memory(self, mailbox: str) -> "StoredMailbox":
        """Return what this user's watcher remembers of a mailbox."""
        from spamfilter.store.mailboxes import StoredMailbox

        return StoredMailbox(self._store, self.user or SHARED, mailbox)

    def _named(self, typed: str | None) -> str | None:
        return None if typed is None else user_named(self._store, self.settings, typed)

    def _list(self, kind: str | None, entries: Iterable[str]) -> int:
        from spamfilter.learning.senders import set_listed

        typed = [entries] if isinstance(entries, str) else entries
        return set_listed(self._upgraded(), self._role.author, kind, typed)

    def _judge_found(self, batch: list[Found]) -> list[tuple[str, Result] | Unreadable]:
        judged = read_batch(self.classify_many, batch)
        return [each if isinstance(each, Unreadable) else each[1:] for each in judged]

    def _upgraded(self, workers: int = 1) -> Store:
        """Return the store once this tokenizer's counts can be added to it, or taken from it."""
        upgrade(self._store, workers, self._role.layers)
        return self._store
