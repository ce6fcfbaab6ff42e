import pytest

from spamfilter import Settings, SpamFilter
from tests.senders.letters import MX, sent_as


@pytest.fixture
def site(trained_db):
    """A trained filter that believes MX."""
    with SpamFilter(trained_db, settings=Settings(authserv_id=MX)) as spam_filter:
        yield spam_filter


@pytest.fixture
def spam(unseen):
    return lambda sender, headers="": sent_as(unseen["spam-en"], sender, headers)


@pytest.fixture
def ham(unseen):
    return lambda sender, headers="": sent_as(unseen["ham-en"], sender, headers)
