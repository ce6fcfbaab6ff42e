import os

import pytest

from spamfilter.errors import SettingsError, StoreLockedError
from spamfilter.serve.trainer import drain
from spamfilter.sources.folder_names import JUNK, TRASH
from tests.servers.sandbox import recipe


def spool(folder, **files):
    for name, content in files.items():
        (folder / name).write_bytes(content)


def drained(folder, fault=None):
    """The lessons that are taken, where the message b"faulty" raises `fault`."""
    taken = []

    def learn(raw, label, user):
        if raw == b"faulty":
            raise fault
        taken.append((raw, label, user))

    drain(folder, learn)
    return taken


def test_lessons_are_taken_in_order_and_deleted(tmp_path):
    spool(
        tmp_path, b="ham zoë lee\nA: 2\r\n".encode(), a=b"spam ann@example.com\nA: 1\n\nspam bob\n"
    )
    assert drained(tmp_path) == [
        (b"A: 1\n\nspam bob\n", "spam", "ann@example.com"),
        (b"A: 2\r\n", "ham", "zoë lee"),
    ]
    assert not any(tmp_path.iterdir())


def test_no_lesson_overtakes_one_that_must_wait(tmp_path):
    spool(tmp_path, a=b"ham ann\n1", b=b"spam ann\nfaulty", c=b"ham ann\n3")
    with pytest.raises(StoreLockedError):
        drained(tmp_path, StoreLockedError("busy"))
    assert sorted(os.listdir(tmp_path)) == ["b", "c"]


@pytest.mark.parametrize(
    "bad", [b"", b"spam\n", b"junk ann\n1", b"ham \xff\n1", b"ham ann\nfaulty"]
)
def test_a_lesson_that_can_never_be_learned_holds_up_no_other(tmp_path, bad):
    spool(tmp_path, a=bad, b=b"ham ann\n2")
    assert drained(tmp_path, SettingsError("bad name")) == [(b"2", "ham", "ann")]
    assert not any(tmp_path.iterdir())


def test_only_plain_files_are_read(tmp_path):
    (folder := tmp_path / "spool").mkdir()
    spool(tmp_path, private=b"ham ann\nsecret")
    (folder / "soft").symlink_to(tmp_path / "private")
    (folder / "hard").hardlink_to(tmp_path / "private")
    os.mkfifo(folder / "pipe")
    (folder / "folder").mkdir()
    assert drained(folder) == []
    assert os.listdir(folder) == ["folder"]
    assert (tmp_path / "private").exists()


def test_a_draft_is_left_to_its_writer_until_it_is_abandoned(tmp_path):
    spool(tmp_path, **{".fresh": b"ham ann\n1", ".old": b"ham ann\n2"})
    os.utime(tmp_path / ".old", (0, 0))
    assert drained(tmp_path) == []
    assert os.listdir(tmp_path) == [".fresh"]


def test_the_hook_knows_the_same_folder_names_as_the_watcher():
    script = recipe("dovecot/learn.sieve").casefold()
    assert [name for name in TRASH | JUNK if f'"{name}"' not in script] == []
