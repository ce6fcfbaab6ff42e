import shutil
from contextlib import ExitStack

import pytest

from tests.review.harness import running
from tests.watch.conftest import dovecot, ham, owner, spam, unstarted, watch  # noqa: F401


@pytest.fixture(params=["maildir", "imap"])
def kind(request):
    return request.param


@pytest.fixture
def review(trained_db, tmp_path):
    """Calling this starts the command, with these settings and options, and returns its address."""
    with ExitStack() as commands:

        def start(settings="", *options, db=trained_db, listen=()):
            (config := tmp_path / "review.toml").write_text(settings)
            words = ["--db", db, "--config", config, *options, "review", *listen]
            return commands.enter_context(running(words))

        yield start


@pytest.fixture
def page():
    """A tab in Chromium, which must load nothing from elsewhere and find fault with nothing."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    flags = ["--disable-gpu", "--disable-quic"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    requested, faults = [], []
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        tab.on("request", lambda request: requested.append(request.url))
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("pageerror", faults.append)
        yield tab
    assert faults == []
    assert [url for url in requested if not url.startswith(("http://127.0.0.1:", "file:"))] == []
