"""The options that come before a command."""

from typing import TYPE_CHECKING, NamedTuple

from spamfilter.settings import Settings
from spamfilter.settings_file import load_settings

if TYPE_CHECKING:
    from spamfilter.filter import SpamFilter


class Options(NamedTuple):
    """The global options as typed. Nothing is read or checked until a command asks."""

    db: str | None
    config: str | None
    user: str | None
    model: str | None

    def settings(self) -> Settings:
        """Return the settings file's values, under these options."""
        return load_settings(self.config).overridden(self.db, self.model, self.user)

    def open(self) -> "SpamFilter":
        """Return the filter that these options describe."""
        from spamfilter.filter import SpamFilter

        return SpamFilter(settings=self.settings())
