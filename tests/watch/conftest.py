import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from tests.servers.sandbox import Unavailable
from tests.watch.harness import Watch
from tests.watch.owners import ImapOwner, MaildirOwner
from tests.watch.server import FULL, NO_MOVE, imap_server


@pytest.fixture(scope="module")
def dovecot():
    with ExitStack() as resources:
        try:
            started = resources.enter_context(imap_server())
        except Unavailable as reason:
            pytest.skip(str(reason))
        yield started


@pytest.fixture(params=["maildir", "mbsync", "imap", "imap-without-move"])
def kind(request):
    return request.param


@pytest.fixture
def owner(kind, request, tmp_path):
    if not kind.startswith("imap"):
        yield MaildirOwner(tmp_path / "mail", mbsync=kind == "mbsync")
        return
    account = ImapOwner(request.getfixturevalue("dovecot"), FULL if kind == "imap" else NO_MOVE)
    yield account
    with suppress(OSError):
        account.client.shutdown()


@pytest.fixture
def unstarted(kind, owner, trained_db):
    """A watcher before its first run. Half the kinds start it afresh for every step."""
    watch = Watch(owner, trained_db, restarts=kind not in ("maildir", "imap"))
    yield watch
    watch.close()


@pytest.fixture
def watch(unstarted):
    """A watcher whose first run found an empty mailbox."""
    unstarted()
    return unstarted


@pytest.fixture
def spam(unseen):
    return unseen["spam-en"]


@pytest.fixture
def ham(unseen):
    return unseen["ham-en"]


@pytest.fixture
def later(monkeypatch):
    """Calling this moves the watcher's calendar on by so many seconds."""
    steps = []
    clock = SimpleNamespace(time=lambda: time.time() + sum(steps), monotonic=time.monotonic)
    for module in ("watch.watcher", "watch.runner", "store.mailboxes"):
        monkeypatch.setattr(f"spamfilter.{module}.time", clock)
    return steps.append
