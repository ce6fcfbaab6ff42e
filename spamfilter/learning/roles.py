"""Whose lessons a filter scores with, and where its own lessons go."""

from collections.abc import Sequence

from spamfilter.errors import NotAllowedError
from spamfilter.results import Selection
from spamfilter.senders.marks import SITE, scope_of
from spamfilter.store.reader import SHARED


class Role:
    """The site itself, or one of its users.

    A user is `personal` if they have a model of their own, and `shares` if their lessons go to
    the shared model too. There such a lesson is bounded, unless `teachers` lists its author.
    """

    def __init__(
        self, user: str | None, teachers: Sequence[str], personal: bool = True, shares: bool = False
    ) -> None:
        self.user = user
        self.author = user or ""
        self.is_trusted = user is None or user in teachers
        self.layers = (SHARED, user) if user and personal else (SHARED,)  # the models that score
        self.owner = SHARED if self.is_trusted else self.layers[-1]  # whose lessons `history` shows
        own = [scope_of(self.owner, in_own_model=True)] if self.owner else []
        self.scopes = (*own, scope_of(user), SITE) if user else (SITE,)
        self._shares = (shares or not personal) and not teachers

    def taught_models(self) -> list[str]:
        """Return the owners of the models that a lesson goes to, the shared one first."""
        owners = [SHARED] if self.is_trusted or self._shares else []
        owners += [self.owner] if self.owner else []
        if not owners:
            raise NotAllowedError(f"{self.user} may not teach", "list the name in `teachers`")
        return owners

    def visible(self, selection: Selection) -> Selection:
        """Narrow a choice of lessons. In the shared model, a user may see only their own."""
        if self.user and selection.author not in (None, self.user):
            raise NotAllowedError(f"{self.user} may not see another's lessons", "leave out --user")
        return selection._replace(author=self.user) if self.user else selection
