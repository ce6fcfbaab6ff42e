"""Faults that a user can mend. Each has a cause, a fixed code, and often a fix."""


class SpamFilterError(Exception):
    """The base of every fault that is reported rather than raised as a bug."""

    code = "error"

    def __init__(self, cause: str, fix: str | None = None) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}" if self.fix else self.cause


class SettingsError(SpamFilterError):
    """A settings file or an option holds something that cannot be used."""

    code = "bad-settings"


class InputError(SpamFilterError):
    """A path, an index or a message cannot be read as mail."""

    code = "bad-input"


class UnreadableError(InputError):
    """Reading one message has failed, as for lack of memory. Other mail is not affected."""


class NotAllowedError(SpamFilterError):
    """The settings do not let this user do this."""

    code = "not-allowed"


class StoreError(SpamFilterError):
    """The store cannot be read or written. Nothing in it has changed."""

    code = "store-unavailable"


class StoreMissingError(StoreError):
    """Nothing has been learned at this address."""

    code = "store-missing"


class StoreLockedError(StoreError):
    """Another process kept the store for too long."""

    code = "store-locked"


class StoreCorruptError(StoreError):
    """The store is damaged."""

    code = "store-corrupt"


class StoreVersionError(StoreError):
    """The store was written by a newer release."""

    code = "store-version"
