import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from spamfilter import SpamFilter
from spamfilter.cli.inputs import messages
from tests.servers.postgres import Postgres
from tests.servers.sandbox import scratch

SAMPLE = Path(__file__).parent.parent / "corpora" / "sample"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


SERVER_FIXTURES = {"postgres", "network", "dovecot"}
SERVER_PARAMETERS = {"postgresql", "imap", "imap-without-move"}  # these ask for a fixture later


def pytest_configure(config):
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", scratch())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the cores are busy with other tests
    gc.set_threshold(100_000)
    config.addinivalue_line("markers", "server: needs a program that .ci/install-servers installs")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Tests spend a third of their time waiting for servers."""
    return os.cpu_count() * 3 // 2


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that start a server or a browser, for `-m 'not server'` to leave out."""
    for item in items:
        given = item.callspec.params.values() if hasattr(item, "callspec") else ()
        words = {value for value in given if isinstance(value, str)}
        if (
            SERVER_FIXTURES.intersection(item.fixturenames)
            or SERVER_PARAMETERS & words
            or "browser" in item.name
        ):
            item.add_marker("server")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Where every server is installed, a skip can only hide a fault."""
    report = yield
    if report.skipped and os.environ.get("SPAMFILTER_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skips are forbidden here: {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True, scope="session")
def private_home(tmp_path_factory):
    """Keep the tests away from the settings and the store of whoever runs them."""
    home = tmp_path_factory.mktemp("home")
    (home / "spamfilter").mkdir()
    (home / "spamfilter" / "config.toml").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(home))
        patch.setenv("XDG_DATA_HOME", str(home))
        patch.delenv("SPAMFILTER_DB", raising=False)
        patch.delenv("SPAMFILTER_CONFIG", raising=False)
        yield


@pytest.fixture(scope="session")
def sample():
    """The bundled lessons as (raw, label): all the spam, then all the ham."""
    return [
        (message.raw, label)
        for label in ("spam", "ham")
        for message in messages([str(SAMPLE / f"{label}.mbox")], pytest.fail)
    ]


@pytest.fixture(scope="session")
def unseen():
    """Messages that are not in the sample, by names such as "spam-en"."""
    return {path.stem: path.read_bytes() for path in sorted((SAMPLE / "new").iterdir())}


@pytest.fixture(scope="session")
def trained_template(tmp_path_factory, sample):
    path = tmp_path_factory.mktemp("template") / "store.db"
    with SpamFilter(path) as spam_filter:
        spam_filter.train_many(sample)
    return path


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    """The address of a store that has not been created yet, in each kind of database."""
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def trained_db(tmp_path, trained_template):
    """The path of a fresh store that has learned the sample."""
    return Path(shutil.copy(trained_template, tmp_path / "trained.db"))
