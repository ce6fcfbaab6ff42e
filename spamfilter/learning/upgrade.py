"""Counts from an older release are rebuilt, by one process at a time and with no step for the user.

Scoring goes on from the old counts, and starts this module in the background. Whatever would
change the counts waits for the upgrade, or does it. Each model is swapped in whole, so a kill
loses only the work on one.
"""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress

from spamfilter.errors import SpamFilterError, StoreError
from spamfilter.settings import Settings
from spamfilter.store.reader import REVISIONS
from spamfilter.store.sqlite import Sqlite
from spamfilter.store.store import Store
from spamfilter.tokens.fields import TOKENIZER_VERSION

CHECK_SECONDS = 5  # between a process's looks at whether the upgrade is still under way
REST_SECONDS = 300  # after a failure, so that each message does not start the work again
_ADDRESS, _STARTER = "SPAMFILTER_UPGRADE", "SPAMFILTER_UPGRADE_STARTER"


class BackgroundUpgrade:
    """Sees to it that an upgrade is under way, and never waits for it."""

    def __init__(self) -> None:
        self._next_check = 0.0

    def start(self, store: Store) -> None:
        """Start the process that upgrades a store, unless it is running."""
        if time.monotonic() < self._next_check:
            return
        self._next_check = time.monotonic() + CHECK_SECONDS
        with suppress(SpamFilterError, OSError):  # the old counts serve, and doctor tells of them
            with store.database.lock("background") as is_free:
                pass
            if is_free:
                _start_detached(store)


def upgrade(store: Store, workers: int = 1, if_among: Sequence[str | None] = (None,)) -> None:
    """Return once no model is outdated, or at once if these owners' models are not."""
    while any(_outdated(store, owner) for owner in if_among):
        from spamfilter.learning.updating import rebuild

        with store.database.lock("upgrade") as is_ours:
            for owner in _outdated(store) if is_ours else ():
                rebuild(store, owner, workers)
        time.sleep(0 if is_ours else 0.1)


def copy_if_outdated(store: Store, path: str) -> bool:
    """Copy a store to a new file if any use would upgrade it. Return whether that is so."""
    if store.format() not in REVISIONS[:-1] and not _outdated(store):
        return False
    if not store.database.path:
        cause = f"a dry run would upgrade the store {store.database}"
        raise StoreError(cause, "upgrade it first, with `spamfilter retrain`")
    copy = Sqlite(path)
    with store.peek() as reader:
        try:
            with closing(copy.connect(create=True)) as driver:
                reader.driver.backup(driver)
        except copy.errors as error:
            cause = f"cannot copy the store to {path} for a dry run: {error}"
            raise StoreError(cause, "make room there, or set TMPDIR to another folder") from None
    return True


def _outdated(store: Store, among: str | None = None) -> list[str]:
    """The shared model sorts first, as it must: the others are learned on top of it."""
    with store.peek() as reader:
        versions = reader.versions(among)
    newest = max((version.tokenizer for version in versions.values()), default=0)
    if newest > TOKENIZER_VERSION:
        raise store.database.too_new(f"tokenizer {newest}")
    return sorted(owner for owner in versions if versions[owner].tokenizer < TOKENIZER_VERSION)


def _start_detached(store: Store) -> None:
    """Run this module at low priority, with no tie to this process or its pipes."""
    import subprocess

    variables = {
        _ADDRESS: store.database.target,  # not an argument, which every user could read
        _STARTER: store.starter or "",
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "PATH": os.defpath,
    }
    subprocess.run(
        ["/bin/sh", "-c", 'nice "$0" -P -m "$1" &', sys.executable, __name__],
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _run_in_background(store: Store) -> None:
    for _ in range(10):  # the lock may be held only for a moment, by a process that is testing it
        with store.database.lock("background") as is_ours:
            try:
                if is_ours:
                    upgrade(store)
                    return
            except Exception:
                until = time.monotonic() + REST_SECONDS
                while time.monotonic() < until and _outdated(store):
                    time.sleep(1)
                raise
        time.sleep(0.03)


if __name__ == "__main__":
    _settings = Settings(os.environ[_ADDRESS], starter=os.environ[_STARTER], lock_timeout=300)
    _run_in_background(Store(_settings))
