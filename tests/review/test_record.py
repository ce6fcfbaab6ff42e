"""The record of verdicts, on both databases."""

import json
import random
import time

import pytest
from click.testing import CliRunner

from spamfilter import SpamFilter
from spamfilter.cli import main
from spamfilter.errors import SettingsError
from spamfilter.results import VerdictQuery
from spamfilter.settings import Settings
from spamfilter.store import verdicts as table
from spamfilter.upkeep.backup import export_store, import_store
from tests.review.harness import bytes_of, row

EVERYTHING = VerdictQuery()
DAY = 86400


def subjects(spam_filter, **query):
    return [each.subject for each in spam_filter.verdicts.find(VerdictQuery(**query))]


@pytest.fixture
def spam_filter(db, monkeypatch):
    monkeypatch.setattr(table, "BLOCK", 10)
    monkeypatch.setattr(table, "FEW", 20)
    with SpamFilter(db) as spam_filter:
        spam_filter.train("hello", "ham")
        yield spam_filter


def test_a_row_keeps_the_reasons_as_they_were_and_no_body(trained_db, unseen):
    raw = unseen["spam-en"]
    with SpamFilter(trained_db) as spam_filter:
        judgement = spam_filter.judgement(raw)
        spam_filter.verdicts.add("serve", {}, [judgement.recorded("ann", queue_id="4ABC")])
        spam_filter.train(raw, "ham", correction=True)
        assert spam_filter.classify(raw).verdict == "ham"
        [past] = spam_filter.verdicts.find(EVERYTHING)
    assert (past.user, past.verdict, past.queue_id) == ("ann", "spam", "4ABC")
    assert past.subject == judgement.subject != ""
    assert past.sender.encode() in raw
    assert past.message_id.encode() in raw
    assert past.standing == "unknown"
    assert abs(past.judged_at - time.time()) < 60
    name, log_odds = max(judgement.fields, key=lambda field: abs(field[1]))
    assert past.reasons.startswith(f"{name} {log_odds:+.1f}")


def test_a_search_finds_what_a_plain_scan_would(spam_filter):
    chance = random.Random(1)
    words = ["Acme", "RÉSUMÉ", "Straße", "100%", "a_b", "счёт", "two\nlines", "spam"]
    users, verdicts = ["", "ann", "Ann", "joann"], ["ham", "spam", "unsure"]
    rows = [
        row(" ".join(chance.sample(words, 2)), chance.choice(users), chance.choice(verdicts))
        for _ in range(135)
    ]
    for start in range(0, len(rows), 9):
        spam_filter.verdicts.add("serve", {}, rows[start : start + 9])
    stored = spam_filter.verdicts.find(EVERYTHING)
    assert [each[1:] for each in stored] == [each[1:] for each in reversed(rows)]
    for search in ["acme", "résumé", "STRASSE", "%", "_", "СЧЁТ acme", "lines", "spam", "ann", " "]:
        for user, verdict, before in [(None, None, 0), ("ann", "spam", 0), ("", None, 75)]:
            expected = [
                each
                for each in stored
                if all(word in each.subject.casefold() for word in search.casefold().split())
                and user in (None, each.user)
                and verdict in (None, each.verdict)
                and each.id < (before or 1000)
            ]
            query = VerdictQuery(search, verdict, user, before=before)
            assert spam_filter.verdicts.find(query) == expected
            assert spam_filter.verdicts.find(query, 3) == expected[:3]


@pytest.mark.parametrize("search", ["Wile", "b.example", "<id7@acme.example>", "4abc"])
def test_the_sender_and_the_ids_are_searched_too(spam_filter, search):
    wanted = row("This", name="Wile", message_id="id7@acme.example", queue_id="4ABC")
    spam_filter.verdicts.add("serve", {}, [wanted, row("Other", sender="")])
    assert subjects(spam_filter, search=search) == ["This"]


def test_text_that_a_database_would_refuse_is_recorded(spam_filter):
    spam_filter.verdicts.add("watch", {}, [row(message_id="a\0b", place="/mail/\udcff")])
    [past] = spam_filter.verdicts.find(EVERYTHING)
    assert (past.message_id, past.place) == ("a?b", "/mail/?")


def test_a_user_sees_and_marks_only_their_own(spam_filter):
    spam_filter.verdicts.add("serve", {}, [row("hers", "ann"), row("his", "bob"), row("nobody's")])
    ann = spam_filter.for_user("ann")
    assert subjects(ann) == subjects(ann, user="bob") == subjects(ann, ids=(1, 2, 3)) == ["hers"]
    ann.verdicts.mark_reviewed([1, 2, 3], "spam")
    assert subjects(spam_filter, unreviewed=True) == ["nobody's", "his"]


def test_the_least_sure_junk_comes_first(spam_filter):
    rows = [row(str(p), verdict="spam", probability=p) for p in (0.999, 0.97, 0.99)]
    spam_filter.verdicts.add("serve", {}, [*rows, row("good", probability=0.1)])
    assert subjects(spam_filter, least_sure=True) == ["0.97", "0.99", "0.999"]


def test_expired_rows_never_show_and_go_with_the_next_write(spam_filter, db):
    rows = [row("old", age=3 * DAY)] * 25 + [row("new")]
    spam_filter.verdicts.add("serve", {}, rows)
    with SpamFilter(db, settings=Settings(keep_verdicts="2d")) as brief:
        assert subjects(brief) == ["new"]
        assert subjects(brief, search="old") == []
        assert len(subjects(spam_filter)) == 26
        brief.verdicts.add("serve", {}, [row("newer")])
    assert subjects(spam_filter) == ["newer", "new"]


def test_the_oldest_rows_go_beyond_the_cap(spam_filter, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 25)
    for start in range(0, 60, 20):
        spam_filter.verdicts.add("serve", {}, [row(f"n{n}") for n in range(start, start + 20)])
    newest = [f"n{n}" for n in range(59, 34, -1)]
    assert subjects(spam_filter) == subjects(spam_filter, search="n") == newest


def test_no_days_keeps_only_the_counts(spam_filter, db):
    spam_filter.verdicts.add("serve", {}, [row("before")])
    with SpamFilter(db, settings=Settings(keep_verdicts="0d")) as forgetful:
        forgetful.verdicts.add("serve", {("", time.strftime("%Y-%m-%d"), "ham"): 1}, [row()])
    assert subjects(spam_filter) == []
    assert [day.ham for day in spam_filter.status().judged] == [1]
    with pytest.raises(SettingsError, match="keep_verdicts"):
        SpamFilter(db, settings=Settings(keep_verdicts="30"))


def test_erased_and_expired_rows_leave_no_trace(trained_db, monkeypatch):
    monkeypatch.setattr(table, "BLOCK", 10)
    monkeypatch.setattr(table.lz4.block, "compress", bytes)  # so that the cache can be seen too
    monkeypatch.setattr(table.lz4.block, "decompress", bytes)
    with SpamFilter(trained_db) as spam_filter:
        spam_filter.verdicts.add("serve", {}, [row("expiredsecret", age=3 * DAY)] * 500)
        spam_filter.verdicts.add("serve", {}, [row("annssecret", "ann"), row("bobs", "bob")] * 500)
    assert b"expiredsecret" in bytes_of(trained_db)
    with SpamFilter(trained_db, settings=Settings(keep_verdicts="2d")) as spam_filter:
        spam_filter.verdicts.add("serve", {}, [row()])
    assert b"expiredsecret" not in bytes_of(trained_db)
    with SpamFilter(trained_db) as spam_filter:
        spam_filter.for_user("ann").forget_user()
        assert b"annssecret" not in bytes_of(trained_db)
        assert len(subjects(spam_filter, search="bobs")) == 500


def test_the_record_is_in_the_export(spam_filter, tmp_path):
    spam_filter.verdicts.add("watch", {}, [row(f"n{n}", "ann", identity=b"\1") for n in range(35)])
    copy = Settings(db=str(tmp_path / "copy.db"))
    with open(tmp_path / "export", "w+b") as file:
        export_store(spam_filter.settings, file)
        file.seek(0)
        import_store(copy, file)
    with SpamFilter(settings=copy) as imported:
        assert (
            imported.verdicts.find(VerdictQuery("n")) == spam_filter.verdicts.find(EVERYTHING) != []
        )


def test_the_command_lists_the_newest_first(trained_db):
    def verdicts(*arguments, user=()):
        words = ["--db", str(trained_db), *user, "verdicts", *arguments]
        return CliRunner().invoke(main, words, catch_exceptions=False)

    assert "no verdicts to show" in verdicts().stderr
    junked = row("Acme \x1b[31m", "ann", "spam", rule="gtube", reasons="body +5.0", queue_id="4AB")
    with SpamFilter(trained_db) as spam_filter:
        spam_filter.verdicts.add("serve", {}, [junked, row("Acme too", "bob"), row("Other")])
    listed = [
        json.loads(line) for line in verdicts("--search", "acme", "--json").stdout.splitlines()
    ]
    assert [each["user"] for each in listed] == ["bob", "ann"]
    assert {"judged_at", "verdict", "sender", "subject", "message_id"} < listed[1].keys()
    assert listed[1]["reasons"] == "gtube, body +5.0"
    shown = verdicts("--verdict", "spam").stdout
    assert "for ann; gtube, body +5.0; 4AB" in shown
    assert "\x1b" not in shown
    assert "Acme" not in verdicts("-n", "1").stdout
    assert "ann" not in verdicts(user=["--user", "bob"]).stdout
