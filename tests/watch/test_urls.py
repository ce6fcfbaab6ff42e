"""Other commands take a message as the watcher's log names it."""

import re

import pytest

from tests.support import run
from tests.watch.harness import variant


def logged_name(capfd):
    return re.search(r"moved spam to Junk .*: (\S+)", capfd.readouterr().out)[1]


@pytest.mark.parametrize("kind", ["maildir", "imap", "imap-without-move"])
def test_the_log_names_what_explain_takes(owner, watch, spam, capfd, tmp_path):
    owner.deliver(spam)
    watch()
    name, before = logged_name(capfd), owner.contents()
    config = tmp_path / "config.toml"
    config.write_text("[watch]\n" + "".join(f'{k} = "{v}"\n' for k, v in owner.options.items()))
    code, said, _ = run("--db", watch.db, "--config", config, "explain", name)
    assert code == 0
    assert re.match(rf"spam +\S+ {re.escape(name)}\n", said)
    assert owner.contents() == before


@pytest.mark.parametrize("kind", ["imap"])
def test_folders_and_messages(owner, unstarted, spam, ham, tmp_path):
    def call(*arguments):
        return run("--db", unstarted.db, *arguments, *unstarted.command()[7:])

    owner.create("Büro/A & B")
    for number in range(2):
        owner.deliver(variant(ham, number), "Büro/A & B")
    owner.deliver(spam, "Junk")
    folder, junk = f"{owner.location}/Büro/A & B", f"{owner.location}/junk"
    code, said, _ = call("classify", folder, f"{junk}:1", f"{junk}/;UID=1")
    lines = [line.split() for line in said.splitlines()]
    assert (code, [line[0] for line in lines]) == (0, ["ham", "ham", "spam", "spam"])
    assert re.fullmatch(r"[\w@:/.%]+", lines[0][2])  # a shell leaves it alone

    assert "3 new" in call("train", "--ham", folder, "--spam", f"{junk}:1")[1]
    (tmp_path / "saved.eml").write_bytes(spam)
    assert "1 already known" in call("train", "--spam", tmp_path / "saved.eml")[1]
    assert "1 forgotten" in call("forget", lines[0][2])[1]

    wrong = (f"{junk}:7", f"{junk}:5/1", f"{junk}s", owner.location)
    code, said, complaints = call("classify", *wrong)
    assert (code, said, complaints.count("no such message")) == (3, "", 2)
    assert "cannot be 'junks'" in complaints
    assert "no mail in this folder" in complaints


@pytest.mark.parametrize("url", ["imaps://me:hunter2@a.test/Junk", "imaps://me:hun/ter2@a.test"])
def test_a_password_in_a_url_is_refused_and_not_repeated(url, trained_db):
    code, said, complaint = run("--db", trained_db, "classify", url)
    assert code == 3
    assert "ter2" not in said + complaint
