import pytest

from tests.servers import sandbox


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skip_if_unavailable())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skip_if_unavailable())


def _skip_if_unavailable():
    try:
        return (yield)
    except sandbox.Unavailable as reason:
        pytest.skip(str(reason))


@pytest.fixture
def folder():
    with sandbox.open_folder() as path:
        yield path


@pytest.fixture
def network():
    with sandbox.private_network():
        yield


@pytest.fixture
def spam(unseen):
    return next(raw for name, raw in sorted(unseen.items()) if name.startswith("spam-"))


@pytest.fixture
def ham(unseen):
    return next(raw for name, raw in sorted(unseen.items()) if name.startswith("ham-"))
