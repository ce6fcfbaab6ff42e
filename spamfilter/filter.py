"""The filter, as every interface calls it.

Whatever writes is imported inside its method, as classifying must not wait for SQLAlchemy.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from typing import TYPE_CHECKING, Self

from spamfilter.errors import SettingsError, StoreMissingError, StoreVersionError
from spamfilter.mail.batches import Found, batches, size_of
from spamfilter.mail.reading import Reading, read_message
from spamfilter.mail.sources import Message, Unreadable, open_mail
from spamfilter.progress import Progress, no_progress
from spamfilter.results import Explanation, Result, Status, Tally
from spamfilter.scoring import Scorer, missing
from spamfilter.settings import RetrainSettings, Settings, check_user
from spamfilter.store.address import Address
from spamfilter.store.reader import SHARED, State
from spamfilter.store.store import Store
from spamfilter.system.parallel import ordered_map
from spamfilter.tokens.fields import FIELDS, TOKENIZER_VERSION
from spamfilter.tokens.tokenizer import tokenize

if TYPE_CHECKING:
    from spamfilter.learning.retraining import Retraining


class SpamFilter:
    """Classifies mail and learns from it. One instance serves one thread at a time.

    `db` is a path or a PostgreSQL URL; the first lesson creates the store. With a `user`, that
    user's lessons sit on top of the shared model. Other processes' lessons show within `max_age`
    seconds; the default is less time than a lesson takes.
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
        self.settings = (settings or Settings()).overridden(named, model, user)
        self.user = self.settings.user
        address = Address.parse(self.settings.db or "")
        self.store = Store(address, self.settings.lock_timeout, max_age)
        self._scorer = Scorer(self.store, self.settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Drop the connections, as before a fork. The filter reconnects if it is used again."""
        self.store.close()

    def for_user(self, name: str) -> Self:
        """Return this filter as one user sees it, on the same connections and cache."""
        check_user(name)
        personal = copy(self)
        personal.user = name
        return personal

    @property
    def location(self) -> str:
        """The store's path, or its URL without the password."""
        return str(self.store.address)

    @property
    def exists(self) -> bool:
        """Whether the store has been created."""
        return self.store.reader.exists()

    @property
    def thresholds(self) -> tuple[float, float]:
        """The log-odds below which mail is ham, and from which it is spam."""
        return self._scorer.thresholds(self._layers())

    @property
    def owner(self) -> str:
        """Whose model lessons go to: the user's own, unless that user teaches the shared one."""
        return SHARED if self.user is None or self.user in self.settings.teachers else self.user

    @property
    def missing(self) -> str | None:
        """What the filter lacks before it will say anything but "unsure"."""
        return missing(self._layers())

    def classify(self, raw: bytes) -> Result:
        """Judge a message. Any bytes get a result."""
        return self._judge([read_message(raw)])[0]

    def classify_many(self, raws: Iterable[bytes]) -> Iterator[Result]:
        """Judge a stream of messages, in order. The results are those of `classify`, sooner."""
        for batch in batches(raws, len):
            yield from self._judge([read_message(raw) for raw in batch])

    def classify_mail(
        self, mail: Iterable[Found], workers: int = 1
    ) -> Iterator[tuple[str, Result] | Unreadable]:
        """Judge what `find_mail` found, in order, and give each result with its source."""

        def judge(batch: list[Found]) -> list[tuple[str, Result] | Unreadable]:
            opened = [item for found in batch for item in open_mail(found)]
            results = self.classify_many(item.raw for item in opened if isinstance(item, Message))
            return [(m.source, next(results)) if isinstance(m, Message) else m for m in opened]

        def before_fork() -> None:
            self.preload()
            self.close()

        for judged in ordered_map(judge, batches(mail, size_of), workers, before_fork):
            yield from judged

    def explain(self, raw: bytes) -> Explanation:
        """Judge a message, and give the evidence by field and token."""
        return self._scorer.explain(tokenize([read_message(raw)]), self._layers())

    def field_totals(self, raw: bytes) -> tuple[Result, dict[str, float]]:
        """Judge a message, and give the evidence by field alone, which reveals no learned word."""
        layers = self._layers()
        evidence = self._scorer.weigh(tokenize([read_message(raw)]), layers)
        sums = zip(FIELDS, evidence.by_field()[0].tolist(), strict=False)
        totals = evidence.baseline | {field.name: value for field, value in sums if value}
        return self._scorer.judge(evidence, layers)[0], totals

    def tokens(self, raw: bytes) -> list[str]:
        """Return the strings that this model counts, with repeats. No store is needed."""
        return [text for _, text in self._scorer.spell(tokenize([read_message(raw)]))]

    def preload(self) -> None:
        """Bring the model into memory now, rather than once it has proved worth it."""
        for layer in self._layers() if self.settings.model == "adaptive" else ():
            self.store.cache.load(layer.owner).settle().index()

    def train(
        self,
        raw: bytes,
        label: str,
        *,
        teacher: str = "api",
        inferred: bool = False,
        correction: bool = False,
    ) -> bool:
        """Learn a message as "spam" or "ham", durably. Return whether anything changed.

        An `inferred` label never overrules one that was taught outright. A `correction`, like a
        change of label, is learned until it sticks and is kept longest.
        """
        from spamfilter.learning.lesson import Source, prepare
        from spamfilter.learning.teaching import teach

        lesson = prepare(raw, label)
        self._layers()
        source = Source(teacher, self.user or "", inferred, correction)
        again = correction and (self.classify(raw).log_odds > 0) != (label == "spam")
        return not teach(self.store, self.owner, lesson, source, again)["known"]

    def train_many(
        self,
        lessons: Iterable[tuple[bytes | Found, str]],
        *,
        teacher: str = "api",
        inferred: bool = False,
        workers: int = 1,
        on_unreadable: Callable[[Unreadable], None] = lambda unreadable: None,
        progress: Progress = no_progress,
    ) -> Tally:
        """Learn a stream of (message, label), in any order of the classes."""
        from spamfilter.learning.intake import read_lessons
        from spamfilter.learning.lesson import Source

        unreadable = 0

        def note(item: Unreadable) -> None:
            nonlocal unreadable
            unreadable += 1
            on_unreadable(item)

        self._layers()
        mail = (
            (m if isinstance(m, tuple) else Message("", bytes(m)), label) for m, label in lessons
        )
        read = read_lessons(mail, note, workers, progress)

        from spamfilter.learning.teaching import teach_many  # loads while the workers read

        source = Source(teacher, self.user or "", inferred)
        tally = teach_many(self.store, self.owner, read, source, workers, progress)
        return Tally(**tally, unreadable=unreadable)

    def forget(self, raw: bytes) -> bool:
        """Take a message's counts away and erase its text. Return whether it had been learned."""
        return self.forget_many([raw]) > 0

    def forget_many(self, raws: Iterable[bytes]) -> int:
        """Forget messages in one pass, and return how many had been learned."""
        from spamfilter.learning.teaching import forget
        from spamfilter.mail.identity import identity

        identities = list({identity(raw) for raw in raws})
        self._layers()
        return sum(
            forget(self.store, owner, lambda ledger: list(ledger.find(identities).values()))
            for owner in {self.owner, self.user or SHARED}
        )

    def forget_user(self) -> int:
        """Remove this user's lessons, model and watched mailboxes. Return how many lessons went."""
        from spamfilter.learning.teaching import forget_user

        if self.user is None:
            raise SettingsError("name the user whose data is to be removed")
        self._layers()
        return forget_user(self.store, self.user)

    def retrain(self, workers: int = 1, progress: Progress = no_progress) -> "Retraining":
        """Rebuild from the ledger, as the [retrain] settings say. With no user, do all models."""
        from spamfilter.learning.retraining import retrain

        settings = self.settings.retrain
        if not (self.exists or settings.spam or settings.ham):
            raise StoreMissingError(f"nothing has been learned at {self.location}")
        self._layers()
        # The folders are the shared model's, unless the same settings name the user.
        no_folders = RetrainSettings(keep=settings.keep)
        own = settings if self.user == self.settings.user else no_folders
        outcome = retrain(self.store, self.owner, own, workers, progress)
        for user in self.store.reader.users() if self.user is None else ():
            self.for_user(user)._layers()
            retrain(self.store, user, no_folders, workers)
        return outcome

    def status(self) -> Status:
        """Describe the store, and the model that this filter's lessons go to."""
        from spamfilter.store.status import read_status

        return read_status(self.store.reader, self.owner, self.missing)

    def _judge(self, readings: Sequence[Reading]) -> list[Result]:
        layers = self._layers()
        return self._scorer.judge(self._scorer.weigh(tokenize(readings), layers), layers)

    def _layers(self) -> list[State]:
        """Return the shared model's state and the user's, once both suit this tokenizer."""
        owners = (SHARED,) if self.user is None else (SHARED, self.user)
        layers = [self.store.cache.state(owner) for owner in owners]
        for layer in layers:
            if (layer.tokenizer or 0) > TOKENIZER_VERSION:
                raise StoreVersionError(
                    f"the store {self.location} was rebuilt by a newer release; upgrade spamfilter"
                )
            if layer.tokenizer not in (None, TOKENIZER_VERSION):
                from spamfilter.learning.rebuild import rebuild

                rebuild(self.store, layer.owner)
                return self._layers()
        return layers
