"""The command line in this process, and plain SQL for looking into a store or damaging it."""

import json
import sqlite3
from contextlib import closing

from click.testing import CliRunner

from spamfilter.cli import main
from tests.support import TABLES


def call(db, *args, **options):
    """Run a command on a store, and return its exit code, stdout and stderr."""
    words = [str(word) for word in ("--db", db, *args)]
    done = CliRunner().invoke(main, words, catch_exceptions=False, **options)
    return done.exit_code, done.stdout, done.stderr


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def execute(db, statement):
    if str(db).startswith("postgresql:"):
        import psycopg

        connection = psycopg.connect(db, autocommit=True)
    else:
        connection = sqlite3.connect(db, isolation_level=None)
    with closing(connection):
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def contents(db):
    """Every row of every table."""
    return {t.name: sorted(execute(db, f"SELECT * FROM {t.name}"), key=repr) for t in TABLES}


def flip_a_bit(db, block, owner="", byte=None):
    """Damage one block of the ledger's texts."""
    where = f"WHERE owner = '{owner}' AND id = {block}"
    data = bytearray(execute(db, f"SELECT data FROM readings {where}")[0][0])
    data[len(data) // 2 if byte is None else byte] ^= 4
    literal = f"'\\x{data.hex()}'" if str(db).startswith("postgresql:") else f"x'{data.hex()}'"
    execute(db, f"UPDATE readings SET data = {literal} {where}")
