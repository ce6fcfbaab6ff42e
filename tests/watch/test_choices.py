"""From options and settings to mailboxes, secrets and folders."""

import re
from pathlib import Path

import pytest

from spamfilter.cli.watch import command
from spamfilter.errors import SettingsError
from spamfilter.settings.watch import Account, MailboxSettings, WatchSettings
from spamfilter.watch.folders import FolderRole, lay_out
from spamfilter.watch.mailbox import MailFolder
from spamfilter.watch.target import find_targets, read_secret


def chosen(**options):
    return MailboxSettings(**options)


def folders(*entries):
    """Each entry is a path, with any flag after a space and a backslash."""
    parts = (re.split(r" (?=\\)", entry) for entry in ("INBOX", *entries))
    return [MailFolder(path, path, frozenset(flags)) for path, *flags in parts]


def test_options_outrank_a_mailbox_and_a_mailbox_outranks_the_table():
    mailboxes = (
        MailboxSettings("imaps://me%40a.test@B.test:993/", junk="Own", password_file="own"),
        MailboxSettings("/mail", grace="1h"),
    )
    settings = WatchSettings(mailboxes, junk="Common", trash="Bin", password_command="common")
    first, second = find_targets([], MailboxSettings(trash="Option"), settings)
    assert (first.place, str(first.place)) == (
        Account("me@a.test", "b.test", 993),
        "imaps://me@a.test@b.test",
    )
    assert (first.grace, second.grace) == (7 * 86400, 3600)
    first, second = first.settings, second.settings
    assert (first.junk, first.trash) == ("Own", "Option")
    assert (first.password_command, first.password_file) == (None, "own")
    assert (second.junk, second.password_command) == ("Common", "common")
    [named] = find_targets(["imaps://me@a.test@b.test"] * 2, MailboxSettings(), settings)
    assert named.settings.junk == "Own"


@pytest.mark.parametrize(
    ("location", "options", "complaint"),
    [
        ("imaps://me:hunter2@a.test", {}, "a password in the URL"),
        ("imaps://me:hunter2/x@a.test", {}, "write the URL as"),
        ("pop3://me@a.test", {}, "the scheme is not IMAP's"),
        ("imaps://a.test", {}, "write the URL as"),
        ("imaps://me@a.test/Lists", {}, "write the URL as"),
        ("imaps://me@a..test", {}, "write the URL as"),
        ("", {}, "needs a location"),
        ("/mail", {"poll": "0s"}, "longer than zero"),
        ("/mail", {"grace": "soon"}, "not a length of time"),
        ("/mail", {"password_file": "a", "password_env": "b"}, "only one of"),
    ],
)
def test_bad_input_is_named_and_no_password_is_repeated(location, options, complaint):
    with pytest.raises(SettingsError, match=complaint) as error:
        find_targets([location], MailboxSettings(**options), WatchSettings())
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("form", ["{}", "{}\n", "\ufeff{}\r\n", "\n{}\nlogin: me\n"])
def test_a_secret_is_the_first_line(tmp_path, form, monkeypatch):
    file = tmp_path / "secret"
    file.write_bytes(form.format("pä ss ").encode())
    monkeypatch.setenv("MINE", form.format("pä ss "))
    sources = {
        "password_file": str(file),
        "password_command": f"cat {file}",
        "password_env": "MINE",
    }
    for name, value in sources.items():
        assert read_secret(chosen(**{name: value})) == "pä ss "


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ({"password_command": "echo hunter2; exit 4"}, "^the password command exited with 4$"),
        ({"password_command": "true"}, "is empty"),
        ({"password_file": "/missing"}, "cannot read /missing"),
        ({"password_env": "SPAMFILTER_UNSET"}, "no password: set SPAMFILTER_UNSET"),
    ],
)
def test_a_missing_secret_is_named(source, complaint):
    with pytest.raises(SettingsError, match=complaint):
        read_secret(chosen(**source))


@pytest.mark.parametrize(
    ("junk", "trash"),
    [
        ("SPAM", "Deleted Items"),
        ("INBOX/Junk", "INBOX/Papierkorb"),
        ("[Gmail]/Spam", "[Gmail]/Bin"),
        ("Courrier inde\u0301sirable", "ゴミ箱"),
    ],
)
def test_common_names(junk, trash):
    layout = lay_out(folders(junk, trash, f"{trash}/Archive", "Lists/Spam"), chosen())
    assert layout.junk == junk
    assert layout.roles[trash] is layout.roles[f"{trash}/Archive"] is FolderRole.TRASH
    assert layout.roles["Lists/Spam"] is FolderRole.OTHER


def test_roles():
    expected = {
        "JUNK": ["X \\junk"],
        "SENT": ["Out \\sent", "INBOX/Gesendet"],
        "ARCHIVE": ["Old \\archive", "Old/2024", "INBOX/Archiv"],
        "GOOD": ["Calendar", "Work", "INBOX/Work", "Spam research", "Spam research/2024"],
        "OTHER": [
            *("Junk", "X/Kept", "Old/Sent", "Old/Junk", "Old spam", "Phishing", "Entwürfe"),
            *("Later \\drafts", "Templates/Birthdays", "Spam research/Trash"),
        ],
    }
    entries = [entry for group in expected.values() for entry in group]
    found = folders(*entries, "Starred \\flagged", "Big", "Big/Sub")
    layout = lay_out(found, chosen(ham_folders=("spam research",), ignore_folders=("Big", "No")))
    assert {name: role.name for name, role in layout.roles.items()} == {"INBOX": "INBOX"} | {
        entry.partition(" \\")[0]: role for role, group in expected.items() for entry in group
    }


def test_a_second_junk_folder_does_not_unsettle_the_first():
    assert lay_out(folders("Junk", "Spam"), chosen(), last_junk="Spam").junk == "Spam"


@pytest.mark.parametrize(
    ("entries", "options", "complaint"),
    [
        (["Trash"], {}, "there is no Junk folder"),
        (["A \\junk", "B \\junk"], {}, 'Junk could be any of "A", "B"'),
        (["Junk"], {"junk": "Jnuk"}, "junk cannot be 'Jnuk'"),
        (["Junk"], {"junk": "INBOX"}, "junk cannot be 'INBOX'"),
        (["Junk"], {"ham_folders": ("Junk",)}, "ham_folders cannot be 'Junk'"),
        (["Junk"], {"unsure": "Junk"}, "unsure cannot be 'Junk'"),
        (["Junk", "Trash"], {"unsure": "Trash"}, "unsure cannot be 'Trash'"),
        (["Junk"], {"trash": "Junk"}, "both Junk and Trash"),
        (["Junk", "Trash"], {"junk": "Trash"}, "both Junk and Trash"),
    ],
)
def test_it_never_guesses(entries, options, complaint):
    with pytest.raises(SettingsError, match=complaint):
        lay_out(folders(*entries), chosen(**options))


def test_every_option_and_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "watch.md").read_text()
    options = [name for each in command.params for name in each.opts if name.startswith("--")]
    names = [*options, *MailboxSettings._fields]
    assert [name for name in names if not re.search(f"`{name}[` ]", page)] == []
