"""Finding and moving mail for `review`, and what `setup` needs."""

import re
import socket
from contextlib import contextmanager
from threading import Event

import pytest

from spamfilter import SpamFilter
from spamfilter.errors import InputError, StoreLockedError
from spamfilter.mail.identity import identity
from spamfilter.mail.reading import read_message
from spamfilter.settings import Settings
from spamfilter.settings.watch import MailboxSettings, WatchSettings
from spamfilter.watch import access, runner
from spamfilter.watch.access import MailAccess, MessageGoneError
from spamfilter.watch.folders import JunkFolderError
from spamfilter.watch.mailbox import LoginError, MailboxError
from spamfilter.watch.target import find_targets, use_password
from tests.watch.harness import DAY, variant
from tests.watch.owners import DELETED, SEEN, MaildirOwner


@pytest.fixture(params=["maildir", "imap", "imap-without-move"])
def kind(request):
    return request.param


def target_of(owner, **options):
    given = MailboxSettings(**(owner.options | options))
    return find_targets([owner.location], given, WatchSettings())[0]


@contextmanager
def opened(watch):
    with SpamFilter(watch.db) as site, MailAccess(site, target_of(watch.owner)) as box:
        yield box


def id_of(raw):
    return read_message(raw).message_id


def test_a_message_is_found_wherever_it_has_gone(owner, watch, spam, capfd):
    owner.deliver(spam)
    watch()
    place = re.search(r"moved spam to Junk .*: (\S+)", capfd.readouterr().out)[1]
    owner.flag(spam, "Junk", SEEN)
    with opened(watch) as box:
        found = box.find(place)
        assert (found.folder, found.in_junk, identity(found.raw)) == ("Junk", True, identity(spam))
        owner.move(spam, "Junk", "Lists")
        with pytest.raises(MessageGoneError):
            box.find(place)
        owner.deliver(spam.replace(b"Subject: ", b"Subject: same ID "), "Junk")
        assert box.find(place, f"<{id_of(spam)}>", identity(spam)).folder == "Lists"
        watch()
        assert box.find(identity=identity(spam)).folder == "Lists"
        owner.flag(spam, "Lists", DELETED)
        with pytest.raises(MessageGoneError, match="no longer in the mailbox"):
            box.to_inbox(found)


def test_text_from_mail_is_only_searched_for(owner, watch, ham):
    odd = ham.replace(b"Message-ID: <", 'Message-ID: <a"\\{5}(é*'.encode())
    owner.deliver(ham)
    owner.deliver(odd, "Lists")
    with opened(watch) as box:
        assert box.find(message_id=id_of(odd)).folder == "Lists"
        for place, message_id in ((str(watch.db), '"\r\nA LOGOUT'), ("", ""), ("../x", "é")):
            with pytest.raises(MessageGoneError):
                box.find(place, message_id)
        assert box.find(message_id=id_of(ham)).folder == "INBOX"


@pytest.mark.parametrize("sees_each_step", [True, False])
@pytest.mark.parametrize("label", ["spam", "ham"])
def test_a_correction_counts_once_and_its_undoing_not_at_all(
    owner, watch, spam, ham, label, sees_each_step
):
    raw, first, second = (ham, "Lists", "Junk") if label == "spam" else (spam, "Junk", "INBOX")
    owner.deliver(raw, first)
    watch()
    with SpamFilter(watch.db) as site, opened(watch) as box:
        found = box.find(message_id=id_of(raw))
        site.train(found.raw, label, teacher="review", correction=True)
        taught = watch.entries()
        moved = box.to_junk(found) if label == "spam" else box.to_inbox(found)
        assert (moved.folder, owner.folders_of(raw)) == (second, [second])
        assert box.find(moved.place).folder == second
        if sees_each_step:
            watch()
        assert watch.entries() == taught
        site.forget(raw)
        box.move(moved, found.folder)
    watch()
    assert (owner.folders_of(raw), watch.lesson(raw)) == ([first], None)

    for source, target in ((first, second), (second, first)):  # the owner's own moves still teach
        owner.move(raw, source, target)
        watch()
        assert watch.lesson(raw) == f"{'spam' if target == 'Junk' else 'ham'} by watch: move"


def test_mail_that_is_released_before_the_watcher_meets_it_stays(owner, watch, spam):
    owner.deliver(spam, "Junk")
    with opened(watch) as box:
        box.to_inbox(box.find(message_id=id_of(spam)))
    watch()
    assert (owner.folders_of(spam), watch.lesson(spam)) == (["INBOX"], None)


def test_a_senders_mail(owner, watch):
    senders = (
        "Ann <ANN@shop.example>",
        "bob@mail.shop.example",
        "ann@myshop.example",
        '"ann@shop.example" <eve@evil.example>',
        "ann@shop.example",
    )
    for number, sender in enumerate(senders):
        owner.deliver(f"From: {sender}\nSubject: {number}\n\nhi\n".encode(), "Junk")
    with opened(watch) as box:

        def subjects(entry, **options):
            return [read_message(m.raw).subject for m in box.from_sender(entry, True, **options)]

        assert subjects("Ann@shop.example") == ["4", "0"]
        assert subjects("@Shop.example") == ["4", "1", "0"]
        assert subjects("@shop.example", limit=1) == ["4"]
        assert box.from_sender("@shop.example", in_junk=False) == []
        for message in box.from_sender("@shop.example", in_junk=True):  # they have no Message-ID
            box.to_inbox(message)
        assert len(box.from_sender("@shop.example", in_junk=False)) == 3


@pytest.mark.parametrize("has_store", [True, False])
def test_putting_back_takes_only_what_the_watcher_junked(owner, watch, spam, has_store, later):
    filed, by_owner, by_provider = (variant(spam, number) for number in range(3))
    owner.deliver(filed)
    owner.deliver(by_owner, "Lists")
    owner.deliver(by_provider, "Junk")
    watch()
    owner.move(by_owner, "Lists", "Junk")
    watch()
    watch.close()
    db = watch.db if has_store else watch.db.with_name("none.db")
    with SpamFilter(db) as site, MailAccess(site, target_of(owner)) as box:
        site.mailbox_memory(owner.location).forget_checks()
        assert (len(box.junked()), db.exists()) == (1, has_store)
        assert box.put_back() == 1
        assert box.junked() == []
    places = [owner.folders_of(raw) for raw in (filed, by_owner, by_provider)]
    assert places == [["INBOX"], ["Junk"], ["Junk"]]
    if has_store:
        watch()
        later(30 * DAY)
        watch()
        assert (watch.lesson(filed), owner.folders_of(filed)) == (None, ["INBOX"])
        owner.move(filed, "INBOX", "Junk")
        watch()
        assert watch.lesson(filed) == "spam by watch: move"


@pytest.mark.parametrize("kind", ["maildir", "imap"])
def test_putting_back_that_is_cut_short_teaches_nothing(owner, watch, spam, later):
    owner.deliver(spam)
    watch()
    watch.close()
    with opened(watch) as box:
        box._mailbox.move = lambda *arguments: None
        assert box.put_back() == 0
    for _ in range(2):
        watch()
        later(30 * DAY)
    assert watch.lesson(spam) is None
    watch.close()
    with opened(watch) as box:
        assert box.put_back() == 1


@pytest.mark.parametrize("kind", ["maildir", "imap"])
def test_a_running_watcher_allows_a_dry_run_but_no_putting_back(owner, unstarted, spam, capfd):
    owner.deliver(spam)
    unstarted()
    with opened(unstarted) as box, pytest.raises(StoreLockedError, match="stop it first"):
        box.put_back()
    settings = Settings(db=str(unstarted.db))
    assert runner.watch([target_of(owner)], settings, Event(), once=True, dry_run=True, sweep=True)
    assert "sweep: would file 1 spam" in capfd.readouterr().out
    assert owner.folders_of(spam) == ["INBOX"]


@pytest.mark.parametrize("kind", ["imap"])
def test_a_login_check_names_what_is_wrong(owner, monkeypatch):
    monkeypatch.setattr("spamfilter.watch.target._typed", {})
    assert access.check_login(target_of(owner)).startswith('Junk is "Junk"')
    with pytest.raises(JunkFolderError):
        access.check_login(target_of(owner, junk="Jnuk"))
    use_password(target_of(owner), "wrong")
    with pytest.raises(LoginError):
        access.check_login(target_of(owner))


@pytest.mark.parametrize("kind", ["maildir", "imap"])
def test_a_mailbox_out_of_reach_is_not_a_message_that_has_gone(owner, unstarted, kind):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"imaps://a@127.0.0.1:{unused.getsockname()[1]}"
        owner.location = f"{owner.location}/typo" if kind == "maildir" else closed
        with pytest.raises((InputError, MailboxError), match="cannot") as error, opened(unstarted):
            pass
    assert not isinstance(error.value, MessageGoneError)


def test_each_user_has_only_their_own_mailboxes(tmp_path):
    ann = MaildirOwner(tmp_path / "vmail/ann")
    (tmp_path / "vmail/eve").symlink_to(ann.root)
    listed = (
        MailboxSettings(f"{tmp_path}/vmail/{{user}}"),
        MailboxSettings("/shared"),
        MailboxSettings("/bob", user="bob"),
    )
    settings = Settings(watch=WatchSettings(listed))
    found = {
        user: [target.place for target in access.mailboxes_of(settings, user)]
        for user in ("ann", "bob", "eve", None)
    }
    assert found == {"ann": [ann.location], "bob": ["/bob"], "eve": [], None: ["/shared"]}
    assert access.mailboxes_of(Settings(), None) == []
