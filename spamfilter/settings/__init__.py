"""The settings, their defaults, and what makes them valid. `overridden` checks them all."""

import os
import re
import time
from typing import NamedTuple

from spamfilter.errors import SettingsError
from spamfilter.settings.durations import parse_duration, parse_interval
from spamfilter.settings.serve import ServeSettings
from spamfilter.settings.watch import WatchSettings, check_mailbox, parse_location

MODELS = ("adaptive", "multinomial", "bernoulli")
HEADER_PREFIX = "X-Spam"
MAX_USER_CHARS = 254  # room for any mail address


class RetrainSettings(NamedTuple):
    """The [retrain] table."""

    every: str | None = None
    keep: int = 20_000
    spam: tuple[str, ...] = ()
    ham: tuple[str, ...] = ()

    @property
    def interval(self) -> float:
        """The seconds between scheduled retrainings."""
        return parse_interval(self.every or "", "retrain.every")


class Settings(NamedTuple):
    """Everything that a settings file can hold."""

    db: str | None = None
    model: str = "adaptive"
    user: str | None = None
    alpha: float = 1.0
    # What each wrong outcome costs, where letting a spam pass as ham costs 1.
    junk_cost: float = 10.0
    unsure_cost: float = 0.3
    teachers: tuple[str, ...] = ()
    header_prefix: str = HEADER_PREFIX
    lock_timeout: float = 20.0
    retrain: RetrainSettings = RetrainSettings()
    serve: ServeSettings = ServeSettings()
    watch: WatchSettings = WatchSettings()
    starter: bool | str = True  # or the path of another starter model
    authserv_id: str = ""  # whose Authentication-Results to believe; by default it is learned
    keep_verdicts: str = "30d"

    def overridden(self, db: str | None, model: str | None, user: str | None) -> "Settings":
        """Return valid settings, in which those values that are given take precedence."""
        settings = self._replace(
            db=db or self.db or os.environ.get("SPAMFILTER_DB") or _default_db(),
            model=(model or self.model).lower(),
            user=self.user if user is None else user,
        )
        settings._check()
        return settings

    @property
    def verdicts_since(self) -> int:
        """The time of the oldest verdict that may still be kept."""
        seconds = parse_duration(self.keep_verdicts, "keep_verdicts")
        return int(max(0, time.time() - seconds)) if seconds else 1 << 62

    def user_at(self, address: str) -> str | None:
        """The user whom an address or a login stands for: in lower case, without a +detail."""
        address = address.strip(" <>").lower()
        local_part, at, domain = address.rpartition("@") if "@" in address else (address, "", "")
        name = local_part.partition("+")[0]
        if name and self.serve.user_names == "address":
            name += at + domain
        return name if is_user_name(name) else None

    def _check(self) -> None:
        if self.model not in MODELS:
            raise SettingsError(f"model must be one of {', '.join(MODELS)}, not {self.model!r}")
        for name in ("alpha", "junk_cost", "unsure_cost", "lock_timeout"):
            if not 0 < getattr(self, name) < 1e15:
                raise SettingsError(
                    f"{name} must be above 0 and below 1e15, not {getattr(self, name)}"
                )
        if self.junk_cost <= 1:
            raise SettingsError("junk_cost must be above 1, the cost of a missed spam")
        if isinstance(self.starter, str) and not os.path.isfile(self.starter):
            raise SettingsError(f"starter must be true, false or a file, not {self.starter!r}")
        if self.retrain.keep < 20:
            raise SettingsError("retrain.keep must be 20 or more, or no verdict could be given")
        parse_duration(self.keep_verdicts, "keep_verdicts")
        if self.retrain.every:
            _ = self.retrain.interval
        if self.user is not None:
            check_user(self.user)
        check_prefix(self.header_prefix)
        self.serve.check()
        check_mailbox(self.watch)
        for mailbox in self.watch.mailboxes:
            check_mailbox(mailbox)
            parse_location(mailbox.location)
            if mailbox.user is not None:
                check_user(mailbox.user)


def is_user_name(name: str) -> bool:
    """Whether a name could be stored and shown."""
    return 0 < len(name) <= MAX_USER_CHARS and name.isprintable()


def check_user(name: str) -> None:
    """Refuse a name that could not."""
    if not is_user_name(name):
        raise SettingsError(f"a user's name must be 1 to {MAX_USER_CHARS} printable characters")


def check_prefix(prefix: str) -> None:
    """Refuse a `header_prefix` that would not make names of our own."""
    if len(prefix) > 50 or not re.fullmatch(r"[Xx](-[A-Za-z0-9]+)+", prefix):
        raise SettingsError(f'header_prefix is a name like "X-Spamfilter", not {prefix!r}')


def xdg_folder(variable: str, default: str) -> str:
    """Return our folder under one of the XDG base folders, which must be absolute to count."""
    base = os.environ.get(variable, "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser(default), "spamfilter")


def _default_db() -> str:
    return os.path.join(xdg_folder("XDG_DATA_HOME", "~/.local/share"), "spamfilter.db")
