"""The options that come before a command, and one that the listings share."""

from typing import TYPE_CHECKING, Any, NamedTuple

import click

from spamfilter.settings import Settings
from spamfilter.settings.file import load_settings

if TYPE_CHECKING:
    from spamfilter.filter import SpamFilter

limit_option = click.option(
    "-n",
    "--limit",
    type=click.IntRange(0, 10**9),
    default=20,
    metavar="N",
    help="List the newest N: 20 by default, and all for 0.",
)


class Options(NamedTuple):
    """The global options as typed. Nothing is read or checked until a command asks."""

    db: str | None
    config: str | None
    user: str | None
    model: str | None

    def settings(self, **tables: dict[str, Any]) -> Settings:
        """Return the file's values, under these options and a command's own for each table."""
        settings = load_settings(self.config)
        for name, options in tables.items():
            given = {key: value for key, value in options.items() if value is not None}
            settings = settings._replace(**{name: getattr(settings, name)._replace(**given)})
        return settings.overridden(self.db, self.model, self.user)

    def open(self) -> "SpamFilter":
        """Return the filter that these options describe."""
        from spamfilter.filter import SpamFilter

        return SpamFilter(settings=self.settings())
