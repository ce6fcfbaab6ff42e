"""Each mailbox's last good check, and its last error."""

import time
from types import SimpleNamespace

import pytest

from spamfilter import SpamFilter
from spamfilter.errors import InputError, SettingsError
from spamfilter.results import MailboxHealth
from spamfilter.settings import Settings
from spamfilter.settings.watch import MailboxSettings, WatchSettings
from tests.servers.sandbox import wait_for
from tests.watch.harness import DAY, Watch
from tests.watch.owners import MaildirOwner

HOUR = 3600


@pytest.fixture(params=["maildir", "imap"])
def kind(request):
    return request.param


@pytest.fixture
def cron(owner, trained_db):
    return Watch(owner, trained_db)


def health(watch, is_listed=False, user=None):
    listed = (MailboxSettings(watch.owner.location),) * is_listed
    with SpamFilter(watch.db, user=user, settings=Settings(watch=WatchSettings(listed))) as site:
        return list(site.status().mailboxes)


def test_runs_from_cron_show_how_often_they_are_due(owner, cron, later):
    cron(dry_run=True)
    assert health(cron) == []
    assert health(cron, is_listed=True) == [MailboxHealth("", owner.location)]
    cron()
    [first] = health(cron)
    assert first == MailboxHealth("", owner.location, pytest.approx(time.time(), abs=60))
    later(HOUR)
    cron()
    assert health(cron)[0].every == pytest.approx(HOUR, abs=60)
    cron()  # by hand
    later(HOUR)
    assert not health(cron)[0].is_overdue
    later(HOUR)
    assert health(cron)[0].is_overdue
    assert health(cron, user="bob") == []


def test_a_single_run_promises_no_other_unless_the_mailbox_is_listed(owner, cron, later):
    cron()
    later(2 * DAY)
    assert [health(cron, listed)[0].is_overdue for listed in (False, True)] == [False, True]
    later(30 * DAY)
    assert [len(health(cron, listed)) for listed in (False, True)] == [0, 1]
    with SpamFilter(cron.db) as site:
        site.mailbox_memory(owner.location).forget_checks()
    assert health(cron, is_listed=True) == [MailboxHealth("", owner.location)]


def test_an_error_is_kept_until_the_next_good_check(kind, owner, cron, later, tmp_path):
    def fail():
        wrong = tmp_path / "wrong"
        wrong.write_text("hunter2")
        if kind == "maildir":
            owner.root.rename(tmp_path / "unmounted")
        with pytest.raises((InputError, SettingsError)):
            Watch(owner, cron.db)(password_file=str(wrong))
        if kind == "maildir":
            (tmp_path / "unmounted").rename(owner.root)
        [found] = health(cron)
        assert found.error.startswith("cannot log in" if kind == "imap" else "cannot open")
        assert "hunter2" not in found.error
        later(300)
        return found

    never = fail()
    assert (never.checked_at, never.is_overdue) == (None, True)
    cron()
    [good] = health(cron)
    assert (good.error, good.failed_at, good.is_overdue) == (None, None, False)
    later(300)
    failures = [fail() for _ in range(5)]
    assert {each.checked_at for each in failures} == {good.checked_at}
    assert (failures[0].is_overdue, failures[-1].is_overdue) == (False, True)
    later(DAY)
    assert fail().is_overdue


def test_a_watcher_that_has_stopped_becomes_overdue(cron, later, tmp_path):
    with cron.running(tmp_path / "log", "--poll=2m"):
        wait_for(lambda: [each.every for each in health(cron)] == [120])
    assert not health(cron)[0].is_overdue
    later(HOUR)
    assert health(cron)[0].is_overdue


def test_a_pattern_reports_once_for_all(trained_db, tmp_path):
    for name in ("ann", "bob"):
        MaildirOwner(tmp_path / "vmail" / name)
    watch = Watch(SimpleNamespace(location=f"{tmp_path}/vmail/{{user}}", options={}), trained_db)
    watch()
    [found] = health(watch, is_listed=True)
    assert (found.mailbox, bool(found.checked_at)) == (watch.owner.location, True)
