"""A store in PostgreSQL.

Nothing outlasts a transaction: no setting, lock or prepared statement. So a pooler such as
PgBouncer may hand each transaction to another session.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from hashlib import sha256
from typing import Any

from spamfilter.errors import StoreError
from spamfilter.store.database import OWN_VERSION_TABLE, PATIENCE, Database, Driver, milliseconds

# Both take in all that a password might be, had it been typed without percent-encoding. libpq
# decodes the names of parameters too.
_PASSWORD = re.compile(r"(?s)^(\w+://[^:/@]*:)(.*)@")
_PASSWORD_PARAMETER = re.compile(r"(?is)([?&][^&=]*(?:password|%)[^&=]*=)(.*)")

_WRITERS_LOCK = int.from_bytes(b"spamfilt")
_TABLES = "FROM pg_tables WHERE schemaname = current_schema()"


class Postgres(Database):
    """A database that several machines, and other applications, may share."""

    dialect = "postgresql+psycopg://"
    placeholder = "%s"
    version_table = OWN_VERSION_TABLE

    def __init__(self, url: str) -> None:
        self.target = url

    def __str__(self) -> str:
        return _PASSWORD.sub(r"\1***@", _PASSWORD_PARAMETER.sub(r"\1***", self.target))

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        return _psycopg().Error, OSError

    def fault(self, error: BaseException) -> StoreError:
        state = getattr(error, "sqlstate", None)
        if state == "55P03":
            return self.locked()
        if state == "53100":
            return StoreError(f"cannot write to the store {self}: the disk is full", "make room")
        cause = str(error).partition("\n")[0]
        # libpq quotes the pieces of a URL that it cannot parse, and a password may be among them.
        for pattern in (_PASSWORD, _PASSWORD_PARAMETER):
            found = pattern.search(self.target)
            for piece in filter(None, re.split(r"[@/:?&=]", found[2] if found else "")):
                cause = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", "***", cause)
        fix = "check that the server runs, and the URL's host, database, role and password"
        return StoreError(f"cannot use the store {self}: {cause}", None if state else fix)

    def identity(self) -> int:
        return 1

    def connect(self, create: bool = False) -> Driver:
        try:
            driver = _psycopg().connect(
                self.target,
                autocommit=True,
                prepare_threshold=None,
                client_encoding="UTF8",
                # A server that has gone away is noticed within seconds.
                connect_timeout=3,
                tcp_user_timeout=1000 * PATIENCE,
                keepalives_idle=5,
            )
        except UnicodeError:
            raise StoreError(f"the URL {self} has a % escape that is not UTF-8") from None
        if (encoding := driver.info.parameter_status("server_encoding")) != "UTF8":
            driver.close()
            cause = f"the database {self} has the encoding {encoding}, which cannot hold all mail"
            raise StoreError(cause, "use one that was created with ENCODING 'UTF8'")
        return driver

    def begin_reading(self, driver: Driver, is_urgent: bool) -> None:
        limit = f"; SET LOCAL statement_timeout = {1000 * PATIENCE}" if is_urgent else ""
        driver.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ{limit}")

    def begin_writing(self, driver: Driver, timeout: float) -> None:
        driver.execute(
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f" SET LOCAL lock_timeout = {milliseconds(timeout)};"
            f" SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
        )

    @contextmanager
    def lock(self, name: str) -> Iterator[bool]:
        key = int.from_bytes(sha256(name.encode()).digest()[:7])
        with ExitStack() as held:
            try:
                driver = held.enter_context(closing(self.connect()))
                # At this level a waiting transaction holds no snapshot, so VACUUM is not held up.
                driver.execute(
                    "BEGIN ISOLATION LEVEL READ COMMITTED;"
                    " SET LOCAL idle_in_transaction_session_timeout = 0"
                )
                [is_ours] = driver.execute(f"SELECT pg_try_advisory_xact_lock({key})").fetchone()
            except self.errors as error:
                raise self.fault(error) from None
            yield is_ours

    def among(self, numbers: list[int]) -> tuple[str, str]:
        return "= ANY(?::bigint[])", f"{{{str(numbers)[1:-1]}}}"

    def tables(self, driver: Driver) -> set[str]:
        return {name for (name,) in driver.execute(f"SELECT tablename {_TABLES}")}

    def size(self, driver: Driver) -> int:
        sql = f"SELECT sum(pg_total_relation_size(quote_ident(tablename))) {_TABLES}"
        return int(driver.execute(sql).fetchone()[0])

    def check_rights(self, driver: Driver, tables: list[str]) -> str | None:
        rights = ("SELECT", "INSERT", "UPDATE", "DELETE")
        may = " AND ".join(f"has_table_privilege(to_regclass(name), '{each}')" for each in rights)
        role, closed, read_only = driver.execute(
            "SELECT quote_ident(current_user), string_agg(name, ', '),"
            " current_setting('transaction_read_only')"
            f" FROM unnest(%s::text[]) AS name WHERE NOT ({may})",
            [tables],
        ).fetchone()
        if closed:
            grant = f"GRANT {', '.join(rights)} ON {closed} TO {role}"
            raise StoreError(f"{role} may not read and change {closed}", grant)
        if read_only == "on":
            fix = "connect to the primary server, with default_transaction_read_only off"
            raise StoreError("the database is read-only", fix)
        return str(role)


def _psycopg() -> Any:
    try:
        import psycopg
    except ImportError:
        raise StoreError("PostgreSQL needs spamfilter's `postgres` extra", "install it") from None
    return psycopg
