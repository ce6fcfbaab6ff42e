import tomllib

import pytest

from spamfilter.errors import SettingsError
from spamfilter.setup.installation import with_mailbox, with_settings, without_mailbox

NEW = {"location": 'imaps://zoë@example.com "x" \\', "oauth2": True, "junk": None}
FILES = [
    "",
    "# only a comment\n",
    "# mine\njunk_cost = 20  # wary\n\n[serve]\nworkers = 2\n\n# the end\n",
    '[watch]\npoll = "30s"\n\n[retrain]\nkeep = 500\n',
    'watch.poll = "30s"\n',
    '[[watch.mailboxes]]  # work\nlocation = "/a"\n\n# the daemon\n[serve]\nworkers = 2\n',
    '[[watch.mailboxes]]\nlocation = "/a"\n[serve]\nworkers = 2\n[watch]\npoll = "30s"\n',
    '[watch]\nmailboxes = [\n    { location = "/a" },  # work\n]\n',
]


def mailboxes(text):
    return tomllib.loads(text.removeprefix("\ufeff")).get("watch", {}).get("mailboxes", [])


def as_windows_saves(text):
    return "\ufeff" + text.replace("\n", "\r\n")


@pytest.mark.parametrize("saved", [str, as_windows_saves])
@pytest.mark.parametrize("text", FILES)
def test_a_mailbox_comes_and_goes_and_nothing_else_changes(text, saved):
    before = saved(text)
    added = with_mailbox(before, None, NEW)
    assert mailboxes(added) == [*mailboxes(text), {"location": NEW["location"], "oauth2": True}]
    assert [line for line in before.splitlines() if line not in added] == []
    assert added.count("\r\n") == (added.count("\n") if "\r" in before else 0)
    index = len(mailboxes(text))
    assert with_mailbox(added, index, NEW) == added
    assert without_mailbox(added, index) == before


def test_a_last_line_with_no_end():
    added = with_mailbox("junk_cost = 20", None, {"location": "/a"})
    assert added == 'junk_cost = 20\n\n[[watch.mailboxes]]\nlocation = "/a"\n'


def test_a_change_keeps_the_mailboxs_other_keys_and_comments():
    text = "[[watch.mailboxes]]\nlocation = '/a'  # work\npassword_env = 'A'\n\n# next\n[serve]\n"
    changed = with_mailbox(text, 0, {"password_env": None, "password_file": "/p"})
    assert mailboxes(changed) == [{"location": "/a", "password_file": "/p"}]
    assert "location = '/a'  # work\n" in changed
    assert "# next\n" in changed


def test_removal_keeps_the_other_mailboxes_and_the_comments_below():
    first = "[[watch.mailboxes]]\njunk = 'Spam'\nlocation = '/a'\nham_folders = [\n  'Old',\n]\n"
    rest = "\n# home\n[[watch.mailboxes]]\nlocation = '/b'\n\n# the daemon\n[serve]\nworkers = 2\n"
    assert without_mailbox(first + rest, 0) == rest


def test_a_top_level_setting_goes_above_the_tables():
    text = with_settings("\ufeff[serve]\r\nworkers = 2\r\n", {"db": "/a.db"})
    assert text == '\ufeffdb = "/a.db"\r\n[serve]\r\nworkers = 2\r\n'


def test_a_file_that_cannot_take_the_table_is_refused():
    with pytest.raises(SettingsError, match=r"as a \[watch\] table"):
        with_mailbox('watch = { poll = "30s" }\n', None, NEW)
