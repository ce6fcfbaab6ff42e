"""One filter serves many threads, from its very first call."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from spamfilter import SpamFilter
from spamfilter.settings import MODELS
from spamfilter.sources.items import Message
from tests.learning.test_lessons import assert_counts_match_ledger, stream
from tests.support import scores


def all_at_once(work, threads=8):
    gate = threading.Barrier(threads)

    def run(number):
        gate.wait()
        return work(number)

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, range(threads)))


@pytest.mark.parametrize("model", MODELS)
def test_a_fresh_filter_scores_alike_in_eight_threads(db, sample, model):
    raws = [raw for raw, _ in sample[::4]]
    with SpamFilter(db, model) as alone:
        alone.train_many(sample)
        expected = list(alone.classify_many(raws))
    for _ in range(3):
        with SpamFilter(db, model, max_age=0) as fresh:
            assert all_at_once(lambda _, f=fresh: [*map(f.classify, raws)]) == [expected] * 8


def test_eight_threads_create_teach_score_and_close_one_filter(db):
    def work(seed):
        mine = spam_filter.for_user("alice") if seed % 4 == 0 else spam_filter
        for raw, label in stream(10, seed):
            assert mine.train(raw, label)
            mine.classify(raw)
        assert mine.forget(raw)
        mine.close()

    with SpamFilter(db) as spam_filter:
        all_at_once(work)
        assert spam_filter.status()[1:4] == (30, 24, 0)
        for owner in ("", "alice"):
            assert_counts_match_ledger(spam_filter, owner)


def test_asyncio_sees_its_own_lessons(tmp_path):
    async def teach(raw, label):
        before = await asyncio.to_thread(spam_filter.classify, raw)
        await asyncio.to_thread(spam_filter.train, raw, label)
        assert await asyncio.to_thread(spam_filter.classify, raw) != before

    async def main():
        await asyncio.gather(*(teach(*lesson) for lesson in stream(16)))

    with SpamFilter(tmp_path / "store.db", max_age=60) as spam_filter:
        asyncio.run(main())


def test_bulk_workers_run_without_a_fork_beside_other_threads(tmp_path, monkeypatch):
    lessons = list(stream(400))
    mail = [Message(str(number), raw) for number, (raw, _) in enumerate(lessons)]
    monkeypatch.delattr("os.fork")

    def work(_):
        with SpamFilter(tmp_path / "spawned.db") as spam_filter:
            spam_filter.train_many(lessons, workers=2)
            return [result.log_odds for _, result in spam_filter.classify_mail(mail, workers=2)]

    with SpamFilter(tmp_path / "alone.db") as alone:
        alone.train_many(lessons)
    assert all_at_once(work, 1) == [scores(tmp_path / "alone.db", [m.raw for m in mail])[:400]]
