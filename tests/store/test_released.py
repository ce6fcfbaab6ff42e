"""Every released format must open, whole, for ever. Never make these files again: add new ones.

Each store learned the bundled sample from a watched Maildir, and then a correction by "alice".
From 0002 on, it also has listed senders, a correspondent and a day's verdicts.
From 0003 on, it has one recorded verdict.
"""

import gzip
import json
from pathlib import Path

import pytest

from spamfilter import Settings, SpamFilter
from spamfilter.results import VerdictQuery
from tests.support import run

RELEASED = Path(__file__).parent / "released"
RELEASED_REVISIONS = sorted(path.name.partition(".")[0] for path in RELEASED.glob("*.db.gz"))


def unpacked(name, folder):
    (folder / name).touch(0o600)
    (folder / name).write_bytes(gzip.decompress((RELEASED / f"{name}.gz").read_bytes()))
    return folder / name


def assert_whole(db, sample, unseen):
    with SpamFilter(db) as spam_filter:
        assert spam_filter.status()[1:4] == (30, 30, 0)
        for name, raw in unseen.items():
            assert spam_filter.classify(raw).verdict == name.partition("-")[0]
        assert spam_filter.for_user("alice").classify(unseen["spam-en"]).verdict == "ham"
        assert spam_filter.train_many(sample).known == 60
        with spam_filter._store.reading() as transaction:
            assert (
                transaction.connection.exec_driver_sql(
                    "SELECT count(*) FROM watched_copies"
                ).scalar()
                == 60
            )
    assert run("--db", db, "doctor")[0] == 0
    history = run("--db", db, "--user", "alice", "history", "--json")[1]
    assert json.loads(history)["label"] == "ham"


@pytest.mark.parametrize("revision", RELEASED_REVISIONS)
def test_a_released_store_opens(revision, tmp_path, sample, unseen):
    assert_whole(unpacked(f"{revision}.db", tmp_path), sample, unseen)


@pytest.mark.parametrize("revision", RELEASED_REVISIONS)
def test_a_released_export_imports(revision, db, tmp_path, sample, unseen):
    assert run("--db", db, "import", unpacked(f"{revision}.jsonl", tmp_path))[0] == 0
    assert_whole(db, sample, unseen)


@pytest.mark.parametrize("kind", ["db", "jsonl"])
@pytest.mark.parametrize("revision", RELEASED_REVISIONS[1:])
def test_senders_and_verdicts_are_kept(revision, kind, tmp_path):
    db = released = unpacked(f"{revision}.{kind}", tmp_path)
    if kind == "jsonl":
        db = tmp_path / "new.db"
        assert run("--db", db, "import", released)[0] == 0
    with SpamFilter(db, settings=Settings(keep_verdicts="9999d")) as site:
        recorded = [(v.user, v.verdict, v.queue_id) for v in site.verdicts.find(VerdictQuery())]
        assert recorded == [("alice", "spam", "4A1B2C")] * (revision >= "0003")
        for reader, sender, rule in (
            (site, "friend@blocked.example", "blocked-sender"),
            (site.for_user("alice"), "friend@blocked.example", "allowed-sender"),
        ):
            assert reader.judgement(f"From: {sender}\n\nhello\n".encode()).rule == rule
        assert "familiar-sender" in dict(site.judgement(b"From: client@example.net\n\n").fields)
        assert [tuple(day) for day in site.status().judged] == [("2027-01-04", 3, 0, 0, 0)]
