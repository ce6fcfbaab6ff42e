"""One watcher over all users' Maildirs."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from spamfilter import SpamFilter
from spamfilter.errors import InputError, SettingsError
from spamfilter.settings import Settings
from spamfilter.settings.serve import ServeSettings
from spamfilter.watch import maildir
from spamfilter.watch.mailbox import MailboxError
from spamfilter.watch.target import find_maildirs
from spamfilter.watch.watcher import Session
from tests.servers.sandbox import wait_for
from tests.watch.harness import DAY, Watch, variant
from tests.watch.owners import SEEN, MaildirOwner

ANN, BOB = "ann@example.test", "bob@example.test"


@pytest.fixture
def home(tmp_path):
    return lambda name, **options: MaildirOwner(
        tmp_path / "vmail" / "example.test" / name / "Maildir", **options
    )


@pytest.fixture
def watch(tmp_path, trained_db):
    site = SimpleNamespace(location=f"{tmp_path}/vmail/{{domain}}/{{user}}/Maildir", options={})
    with closing(Watch(site, trained_db, restarts=False)) as watch:
        yield watch


def taught(watch, model=""):
    return sorted((e.author, e.label, e.teacher) for e in watch.entries(model) if e.author)


@pytest.mark.parametrize("personal", [False, True])
def test_each_user_teaches_under_their_own_name(home, watch, spam, ham, personal, later):
    watch.settings = watch.settings._replace(serve=ServeSettings(personal_models=personal))
    ann = home("ann")
    watch()
    bob = home("bob", folders=())  # a new user, who has had no spam yet
    bob.deliver(ham, "INBOX", [SEEN])
    ann.deliver(variant(ham, 1), "INBOX", [SEEN])
    # The server has judged both, and has let a Sieve rule keep one.
    ann.deliver(spam)
    ann.deliver(variant(spam, 1), "Junk")
    for _ in range(2):
        watch()
        later(8 * DAY)
    kept = (ANN, "ham", "watch: grace period")
    assert taught(watch) == [kept, (BOB, "ham", "watch: first run")]
    assert taught(watch, ANN) == [kept] * personal
    assert ann.folders_of(spam) == ["INBOX"]


def test_it_files_if_asked_to(home, watch, spam):
    ann = home("ann")
    watch(learn_only=False)
    ann.deliver(spam)
    watch()
    assert ann.folders_of(spam) == ["Junk"]


def test_a_move_that_the_hook_has_taught_counts_once(home, watch, ham):
    ann = home("ann", folders=())
    ann.deliver(ham)
    ann.deliver(variant(ham, 1))
    watch()
    ann.create("Junk")
    with SpamFilter(watch.db) as spam_filter:
        hook = spam_filter.for_user(ANN, shares=True, personal=False)
        hook.train(ham.replace(b"\n", b"\r\n"), "spam", teacher="spamd", correction=True)
    ann.move(ham, "INBOX", "Junk")
    before = watch.entries()
    watch()
    assert watch.entries() == before
    ann.move(variant(ham, 1), "INBOX", "Junk")
    watch()
    assert taught(watch) == [(ANN, "spam", "spamd"), (ANN, "spam", "watch: move")]


def test_only_teachers_teach(home, watch, ham):
    watch.settings = watch.settings._replace(teachers=(BOB,))
    for number, name in enumerate(("ann", "bob")):
        home(name).deliver(variant(ham, number), "INBOX", [SEEN])
    watch()
    assert taught(watch) == [(BOB, "ham", "watch: first run")]


def test_a_maildir_is_opened_only_when_it_changes_or_is_due(home, watch, ham, later, monkeypatch):
    def visits():
        seen = []
        real = Session._do_all
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Session, "_do_all", lambda self: seen.append(self) or real(self))
            watch()
        return len(seen)

    monkeypatch.setattr(maildir, "_CLOCK_TICK_NS", 0)
    ann, _ = home("ann"), home("bob")
    assert (visits(), visits()) == (2, 0)
    ann.deliver(ham, "Archive", [SEEN])
    assert (visits(), visits()) == (1, 0)
    later(8 * DAY)
    assert (visits(), visits()) == (1, 0)
    assert taught(watch) == [(ANN, "ham", "watch: grace period")]


def test_links_and_broken_maildirs_are_passed_over(home, watch, ham, tmp_path, capfd):
    ann, secret = home("ann"), MaildirOwner(tmp_path / "secret")
    secret.deliver(ham, "INBOX", [SEEN])
    ann.deliver(variant(ham, 1), "INBOX", [SEEN])
    (ann.root / ".Theirs").symlink_to(secret.root)
    (ann.root / ".Half").mkdir()
    (ann.root / ".Half/cur").symlink_to(secret.root / "cur")
    domain = ann.root.parents[1]
    (domain / "bob").mkdir()
    (domain / "bob/Maildir").symlink_to(secret.root)
    (domain / "abe/Maildir").mkdir(parents=True)
    with pytest.raises(MailboxError, match="1 of 3 Maildirs"):
        watch()
    assert (watch.lesson(ham), len(taught(watch))) == (None, 1)
    assert "abe/Maildir: not a Maildir" in capfd.readouterr().err


def test_patterns(home, watch, tmp_path):
    with pytest.raises(InputError, match="nothing fits"):
        watch()
    ann = home("A[n]n")
    by_local_part = Settings(serve=ServeSettings(user_names="local-part"))
    for pattern, settings, name in (
        (f"{ann.root.parents[1]}/{{user}}/Maildir", Settings(), "a[n]n"),
        (watch.owner.location, by_local_part, "a[n]n"),
        (watch.owner.location, Settings(), Settings().user_at("A[n]n@example.test")),
    ):
        assert find_maildirs(pattern, settings) == {ann.location: name}
    with pytest.raises(SettingsError, match="once each"):
        find_maildirs("/{user}/{user}", Settings())
    with pytest.raises(SettingsError, match="names its own users"):
        watch(user="ann")


def test_the_command_notices_a_new_user(home, watch, ham, tmp_path):
    home("ann")
    log = tmp_path / "log"
    with watch.running(log, "--poll=1s"):
        wait_for(lambda: "first run: learned" in log.read_text())
        bob = MaildirOwner(tmp_path / "bob/Maildir")
        bob.deliver(ham, "INBOX", [SEEN])
        bob.root.parent.rename(tmp_path / "vmail/example.test/bob")
        wait_for(lambda: "learned 0 spam and 1 ham" in log.read_text())
    assert log.read_text().count("Junk is") == 2
