"""The filter, as every interface calls it: the only door to the store and the models.

Whatever needs SQLAlchemy is imported inside its method, as classifying must not wait for that.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import IO, TYPE_CHECKING, Any, Self

from spamfilter.errors import SettingsError
from spamfilter.learning.upgrade import in_background, upgrade
from spamfilter.mail.batches import Found, batches, size_of
from spamfilter.mail.reading import read_message
from spamfilter.mail.sources import Message, Unreadable, open_mail
from spamfilter.mail.verdict_headers import Judgement, points
from spamfilter.models import model_named, verdicts
from spamfilter.models.model import Evidence
from spamfilter.models.snapshot import Snapshot
from spamfilter.progress import Progress, no_progress
from spamfilter.results import Explanation, PastLesson, Result, Selection, Status, Tally
from spamfilter.settings import RetrainSettings, Settings, check_user
from spamfilter.stats import reject_thresholds
from spamfilter.store.reader import SHARED
from spamfilter.store.store import Store, database_at
from spamfilter.system.parallel import ordered_map
from spamfilter.tokens.tokenizer import Tokens, tokenize

if TYPE_CHECKING:
    from spamfilter.health.findings import Finding
    from spamfilter.health.overview import Figures
    from spamfilter.learning.retraining import Retraining
    from spamfilter.watched import MailboxMemory


class SpamFilter:
    """Classifies mail and learns from it. Any number of threads may share one.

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
        self.settings = settings = (settings or Settings()).overridden(named, model, user)
        self.user = settings.user
        self._model = model_named(settings.model, settings.alpha)
        costs = settings.junk_cost, 1, settings.unsure_cost
        self._least_loss = verdicts.Thresholds(*reject_thresholds(*costs))
        database = database_at(settings.db or "")
        self._store = Store(database, settings.lock_timeout, max_age, in_background(database))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), user=self.user, settings=self.settings), ()

    def close(self) -> None:
        """Drop the connections, as before a fork. The filter reconnects if it is used again."""
        self._store.close()

    def for_user(self, name: str) -> Self:
        """Return this filter as one user sees it, on the same connections and cache."""
        check_user(name)
        personal = object.__new__(type(self))
        vars(personal).update(vars(self), user=name)
        return personal

    @property
    def location(self) -> str:
        """The store's path, or its URL without the password."""
        return str(self._store.database)

    def require_store(self) -> None:
        """Raise StoreMissingError unless the store has been created."""
        self._store.require()

    # Scoring: bytes, a reading, tokens, evidence, a verdict.

    def classify(self, raw: bytes) -> Result:
        """Judge a message. Any bytes get a result."""
        return self._judge([raw])[0]

    def classify_many(self, raws: Iterable[bytes]) -> Iterator[Result]:
        """Judge a stream of messages, in order. The results are those of `classify`, sooner."""
        for batch in batches(raws, len):
            yield from self._judge(batch)

    def classify_mail(
        self, mail: Iterable[Found], workers: int = 1
    ) -> Iterator[tuple[str, Result] | Unreadable]:
        """Judge what `find_mail` found, in order, and give each result with its source."""

        def before_fork() -> None:
            self.preload()
            self.close()

        for judged in ordered_map(self._judge_found, batches(mail, size_of), workers, before_fork):
            yield from judged

    def explain(self, raw: bytes) -> Explanation:
        """Judge a message, and give the evidence by field and token."""
        tokens = tokenize([read_message(raw)])
        evidence, snapshot = self._weigh(tokens)
        [result] = verdicts.judge(evidence, snapshot, self._least_loss)
        return Explanation(result, verdicts.itemise(evidence, dict(self._model.spell(tokens))))

    def judgement(self, raw: bytes) -> Judgement:
        """Judge a message for a mail server, which is told none of the learned words."""
        evidence, snapshot = self._weigh(tokenize([read_message(raw)]))
        [(verdict, probability, log_odds)] = verdicts.judge(evidence, snapshot, self._least_loss)
        score = points(verdict, log_odds, self._least_loss.given(snapshot).spam_from)
        return Judgement(verdict, probability, score, (*verdicts.field_totals(evidence).items(),))

    def tokens(self, raw: bytes) -> list[str]:
        """Return the strings that this model counts, with repeats. No store is needed."""
        return [text for _, text in self._model.spell(tokenize([read_message(raw)]))]

    @property
    def thresholds(self) -> tuple[float, float]:
        """The log-odds below which mail is ham, and from which it is spam."""
        return self._least_loss.given(self._store.cache.totals(self._layers))

    @property
    def missing(self) -> str | None:
        """What the filter lacks before it will say anything but "unsure"."""
        return verdicts.missing(self._store.cache.totals(self._layers))

    @property
    def is_in_memory(self) -> bool:
        """Whether a message can be judged now without asking the store."""
        return not self._model.reads_words and self._store.cache.holds(self._layers)

    def preload(self) -> None:
        """Bring the model into memory now, rather than once it has proved worth it."""
        if not self._model.reads_words:
            self._store.cache.load(self._layers)

    def refresh(self) -> None:
        """Bring all that is in memory up to date, whatever `max_age` allows."""
        self.preload()
        self._store.cache.refresh()

    # Learning.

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

        lesson, source = prepare(raw, label), Source(teacher, self.user or "", inferred, correction)
        return not teach(self._upgraded(), self._owner, lesson, source)["known"]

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

        store = self._upgraded(workers)
        mail = (
            (m if isinstance(m, tuple) else Message("", bytes(m)), label) for m, label in lessons
        )
        read = read_lessons(mail, note, workers, progress)

        from spamfilter.learning.teaching import teach_many  # loads while the workers read

        source = Source(teacher, self.user or "", inferred)
        tally = teach_many(store, self._owner, read, source, workers, progress)
        return Tally(**tally, unreadable=unreadable)

    def forget(self, raw: bytes) -> bool:
        """Take a message's counts away and erase its text. Return whether it had been learned."""
        return self.forget_many([raw]) > 0

    def forget_many(self, raws: Iterable[bytes]) -> int:
        """Forget messages in one pass, and return how many had been learned."""
        from spamfilter.learning.teaching import forget
        from spamfilter.mail.identity import identity

        wanted = list({identity(raw) for raw in raws})
        return sum(
            len(forget(self._upgraded(), owner, lambda ledger: [*ledger.find(wanted).values()]))
            for owner in {self._owner, self.user or SHARED}
        )

    def undo(self, selection: Selection) -> list[tuple[int, bool]]:
        """Forget some of the lessons in `history`. Return each id, and if it was a correction."""
        from spamfilter.learning.teaching import forget

        self.require_store()
        mine = self._own(selection)
        undone = forget(self._upgraded(), self._owner, lambda ledger: ledger.entries(mine))
        return [(entry.id, entry.correction) for entry in undone]

    def forget_user(self) -> int:
        """Remove this user's lessons, model and watched mailboxes. Return how many lessons went."""
        from spamfilter.learning.teaching import forget_user

        if self.user is None:
            raise SettingsError("name the user whose data is to be removed")
        return forget_user(self._upgraded(), self.user)

    def retrain(self, workers: int = 1, progress: Progress = no_progress) -> "Retraining":
        """Rebuild from the ledger, as the [retrain] settings say. With no user, do all models."""
        from spamfilter.learning.retraining import retrain

        settings, store = self.settings.retrain, self._store
        if not (settings.spam or settings.ham):
            self.require_store()
        upgrade(store, workers)
        # The folders are the shared model's, unless the same settings name the user.
        no_folders = RetrainSettings(keep=settings.keep)
        own = settings if self.user == self.settings.user else no_folders
        outcome = retrain(store, self._owner, own, workers, progress)
        with store.glance() as reader:
            users = reader.versions().keys() - {SHARED} if self.user is None else ()
        for user in sorted(users):
            retrain(store, user, no_folders, workers)
        return outcome

    # Looking after the store.

    def status(self) -> Status:
        """Describe the store, and the model that this filter's lessons go to."""
        from spamfilter.health.status import read_status

        return read_status(self._store, self._owner, self.missing)

    def history(self, selection: Selection, limit: int = 0) -> Iterator[PastLesson]:
        """Yield the newest `limit` lessons that this user may see, or all for 0, newest last."""
        from spamfilter.learning.history import history
        from spamfilter.store.ledger import Ledger

        self.require_store()
        snapshot = self._store.cache.totals((SHARED, self._owner))
        with self._store.reading() as moment:
            yield from history(Ledger(moment, self._owner), snapshot, self._own(selection), limit)

    def overview(self) -> "Figures":
        """Return what the report shows."""
        from spamfilter.health.overview import gather

        self.require_store()
        status, thresholds = self.status(), self.thresholds
        with self._store.reading() as transaction:
            return gather(transaction, self._owner, self.user, status, thresholds)

    def examine(self, workers: int = 1, progress: Progress = no_progress) -> Iterator["Finding"]:
        """Check the whole store, and change nothing."""
        from spamfilter.health.examination import examine

        return examine(self._store, self._layers, workers, progress)

    def export(
        self,
        file: IO[bytes],
        on_damaged: Callable[[str], None] | None = None,
        progress: Progress = no_progress,
    ) -> int:
        """Write one moment of the whole store, and return the number of lessons."""
        from spamfilter.backup.copying import export_store

        return export_store(self._store, file, on_damaged, progress)

    def restore(
        self, file: IO[bytes], replace: bool, workers: int = 1, progress: Progress = no_progress
    ) -> int:
        """Make the store the same as an export, and return the number of lessons."""
        from spamfilter.backup.copying import import_store

        name = getattr(file, "name", "<stdin>")
        return import_store(self._store, file, name, replace, workers, progress)

    def mailbox_memory(self, mailbox: str) -> "MailboxMemory":
        """Return what this user's watcher remembers of a mailbox."""
        from spamfilter.store.mailboxes import StoredMailbox

        return StoredMailbox(self._store, self.user or SHARED, mailbox)

    @property
    def _layers(self) -> Sequence[str]:
        """The owners of the models that score: the shared one, with any user's on top."""
        return (SHARED,) if self.user is None else (SHARED, self.user)

    @property
    def _owner(self) -> str:
        """Whose model lessons go to: the user's own, unless that user teaches the shared one."""
        return SHARED if self.user is None or self.user in self.settings.teachers else self.user

    def _own(self, selection: Selection) -> Selection:
        """In the shared model, a user may see only their own lessons."""
        return selection._replace(author=self.user) if self.user and not self._owner else selection

    def _weigh(self, tokens: Tokens) -> tuple[Evidence, Snapshot]:
        model, cache = self._model, self._store.cache
        features = model.features(tokens)
        snapshot = (cache.words if model.reads_words else cache.weights)(
            self._layers, features.keys
        )
        return model.evidence(features, snapshot), snapshot

    def _judge(self, raws: Sequence[bytes]) -> list[Result]:
        tokens = tokenize([read_message(raw) for raw in raws])
        return verdicts.judge(*self._weigh(tokens), self._least_loss)

    def _judge_found(self, batch: list[Found]) -> list[tuple[str, Result] | Unreadable]:
        opened = [item for found in batch for item in open_mail(found)]
        results = self.classify_many(item.raw for item in opened if isinstance(item, Message))
        return [(m.source, next(results)) if isinstance(m, Message) else m for m in opened]

    def _upgraded(self, workers: int = 1) -> Store:
        """Return the store once this tokenizer's counts can be added to it, or taken from it."""
        upgrade(self._store, workers, self._layers)
        return self._store
