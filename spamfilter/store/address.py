"""Where a store is, and what its database's errors mean to the person who named it."""

import os
import re
from typing import NamedTuple

from spamfilter.errors import SettingsError, StoreCorruptError, StoreError, StoreLockedError

# Both take in all that a password might be, had it been typed without percent-encoding. libpq
# decodes the names of parameters too.
_PASSWORD = re.compile(r"(?s)^(\w+://[^:/@]*:)(.*)@")
_PASSWORD_PARAMETER = re.compile(r"(?is)([?&][^&=]*(?:password|%)[^&=]*=)(.*)")


class Address(NamedTuple):
    """A SQLite file's absolute path, or a PostgreSQL URL."""

    target: str
    is_postgres: bool

    @classmethod
    def parse(cls, db: str) -> "Address":
        """Read a path, a `sqlite:///` URL or a `postgresql://` URL."""
        scheme, separator, rest = db.partition("://")
        if separator and scheme.partition("+")[0].lower() in ("postgresql", "postgres"):
            return cls(f"postgresql://{rest}", True)
        if separator and scheme.lower() != "sqlite":
            raise SettingsError(f"a store is a path or a postgresql:// URL, not a {scheme}:// URL")
        path = rest.removeprefix("/") if separator else db
        return cls(os.path.abspath(os.path.expanduser(path)), False)

    def __str__(self) -> str:
        """The address without its password."""
        if not self.is_postgres:
            return self.target
        shown = _PASSWORD_PARAMETER.sub(r"\1***", self.target)
        return _PASSWORD.sub(r"\1***@", shown)

    def __repr__(self) -> str:
        return f"Address({str(self)!r})"

    def fault(self, error: BaseException) -> StoreError:
        """Turn a driver's or the system's error into one line that names the cause."""
        name = getattr(error, "sqlite_errorname", None) or getattr(error, "sqlstate", None) or ""
        if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "55P03")):
            return StoreLockedError(f"the store {self} is locked by another process; try again")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            return self.corrupt(str(error))
        if name.startswith(("SQLITE_FULL", "53100")):
            return StoreError(f"cannot write to the store {self}: the disk is full")
        if name.startswith("SQLITE_IOERR"):
            return StoreError(f"cannot use the store {self}: the disk is full or failing")
        if name.startswith("SQLITE_READONLY"):
            return StoreError(f"the store {self} or its folder is read-only")
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        return StoreError(f"cannot use the store {self}: {self._without_password(cause)}")

    def corrupt(self, cause: str) -> StoreCorruptError:
        """Return the error for a store that makes no sense."""
        return StoreCorruptError(
            f"{self} is corrupt or is not a spamfilter store ({cause}); check the path,"
            " or restore a backup"
        )

    def _without_password(self, text: str) -> str:
        # libpq quotes the pieces of a URL that it cannot parse, and a password may be among them.
        for pattern in (_PASSWORD, _PASSWORD_PARAMETER):
            found = pattern.search(self.target)
            for piece in filter(None, re.split(r"[@/:?&=]", found[2] if found else "")):
                text = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", "***", text)
        return text
