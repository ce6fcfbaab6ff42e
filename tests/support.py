"""What many tests need: small messages, the command line, and a store's whole contents."""

import subprocess
import sys

from spamfilter import SpamFilter
from spamfilter.settings import MODELS
from spamfilter.store.schema import metadata

TABLES = metadata.sorted_tables


def mail(body="hello", subject="note", headers="", kind="text/plain"):
    head = f"From: sender@example.com\nSubject: {subject}\nContent-Type: {kind}; charset=utf-8\n"
    return f"{headers}{head}\n{body}\n".encode()


def html(markup):
    return mail(markup, kind="text/html")


def multipart(kind, *parts, boundary="cut"):
    head = f'Subject: note\nContent-Type: multipart/{kind}; boundary="{boundary}"\n'.encode()
    delimiter = f"\n--{boundary}".encode()
    return head + b"".join(delimiter + b"\n" + part for part in parts) + delimiter + b"--\n"


def command(*args):
    return [sys.executable, "-m", "spamfilter", *map(str, args)]


def run(*args, stdin=b"", **options):
    """Run the real command line, and return its exit code, stdout and stderr."""
    done = subprocess.run(command(*args), input=stdin, capture_output=True, timeout=120, **options)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def scores(db, raws, **options):
    """Return every model's log-odds for each message, from filters that start cold."""
    found = []
    for model in MODELS:
        with SpamFilter(db, model, **options) as spam_filter:
            found += [result.log_odds for result in spam_filter.classify_many(raws)]
    return found


def stored_counts(spam_filter, owner=""):
    """Return an owner's weights and word counts as plain dictionaries."""
    with spam_filter._store.peek() as reader:
        return as_dict(reader.weights(reader.state(owner))), as_dict(reader.words(owner))


def state(spam_filter, owner=""):
    with spam_filter._store.peek() as reader:
        return reader.state(owner)


def as_dict(counts):
    return dict(zip(counts.keys.tolist(), map(tuple, counts.rows.tolist()), strict=True))
