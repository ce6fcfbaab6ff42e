"""`python -m spamfilter`."""

from spamfilter.cli import run

run()
