import pytest

from spamfilter import SpamFilter
from spamfilter.settings import Settings
from tests.support import mail


@pytest.fixture
def teachers(tmp_path):
    """The options that make tess a teacher of the shared model."""
    path = tmp_path / "teachers.toml"
    path.write_text('teachers = ["tess"]')
    return "--config", path


@pytest.fixture
def two_blocks(tmp_path, sample):
    """A store of the sample, whose readings lie in blocks that begin at lessons 1 and 33."""
    with SpamFilter(path := tmp_path / "blocks.db") as spam_filter:
        spam_filter.train_many(sample[:32])
        spam_filter.train_many(sample[32:])
    return path


@pytest.fixture
def shared_db(db, sample):
    """A store with the sample, and the private mail of two users and one teacher.

    Each has four spam, four ham and one correction, and a word of their own in all of them.
    """
    with SpamFilter(db, settings=Settings(teachers=("tess",))) as spam_filter:
        spam_filter.train_many(sample)
        spam_filter.train(mail("adminword", "adminword"), "ham", correction=True)
        for name in ("alice", "bob", "tess"):
            user = spam_filter.for_user(name)
            user.train_many(
                (mail(f"{name}word{label} {number}", f"{name}word"), label)
                for label in ("spam", "ham")
                for number in range(4)
            )
            user.train(mail("moved", f"{name}word moved"), "ham", correction=True)
    return db
