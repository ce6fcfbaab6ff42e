"""Whose lessons a filter scores with, and where its own lessons go."""

from typing import NamedTuple

from spamfilter.errors import NotAllowedError, SettingsError
from spamfilter.senders.marks import SITE, scope_of
from spamfilter.settings import Settings, check_user
from spamfilter.store.reader import SHARED
from spamfilter.store.store import Store


class Source(NamedTuple):
    """Who taught a lesson, and how surely."""

    teacher: str
    author: str = ""
    inferred: bool = False
    correction: bool = False
    bounded: bool = False  # one user's word in the shared model, which may sway it only so far


class Role:
    """The site itself, or one of its users.

    A user is `personal` if they have a model of their own, and `shares` if their lessons go to
    the shared model too. There such a lesson is bounded, unless `teachers` lists its author.
    """

    def __init__(
        self, user: str | None, settings: Settings, personal: bool = True, shares: bool = False
    ) -> None:
        self.user = user
        self.author = user or ""
        teachers = [settings.user_at(name) or name for name in settings.teachers]
        self.is_trusted = user is None or (settings.user_at(user) or user) in teachers
        self.shares = shares
        self.layers = (SHARED, user) if user and personal else (SHARED,)  # the models that score
        self.owner = SHARED if self.is_trusted else self.layers[-1]  # whose lessons `history` shows
        own = [scope_of(self.owner, in_own_model=True)] if self.owner else []
        self.scopes = (*own, scope_of(user), SITE) if user else (SITE,)
        self._teaches_everyone = (shares or not personal) and not teachers

    def sources(self, teacher: str, inferred: bool, correction: bool) -> dict[str, Source]:
        """Return how a lesson comes to each owner's model that it goes to, the shared one first."""
        source, sources = Source(teacher, self.author, inferred, correction), {}
        if self.is_trusted or self._teaches_everyone:
            sources[SHARED] = source._replace(bounded=not self.is_trusted)
        if self.owner:
            sources[self.owner] = source
        if not sources:
            raise NotAllowedError(f"{self.user} may not teach", "list the name in `teachers`")
        return sources


def user_named(store: Store, settings: Settings, typed: str) -> str:
    """Return whom a name stands for: by the daemon's rule, unless it is stored as typed."""
    check_user(typed)
    if (name := settings.user_at(typed)) == typed:
        return typed
    with store.peek() as reader:
        if reader.users(typed):
            return typed
    if name is None:
        raise SettingsError(f"{typed!r} names no user", "put the name before any + or @")
    return name


def spellings(store: Store, settings: Settings, user: str) -> set[str]:
    """Return all the names under which one user's data may be stored."""

    def is_same(other: str) -> bool:
        domains = {name.lower().rpartition("@")[2] for name in (user, other) if "@" in name}
        return settings.user_at(other) == settings.user_at(user) is not None and len(domains) < 2

    with store.peek() as reader:
        return {user, *filter(is_same, reader.users())}
