"""Scheduled retraining: outcomes go to stdout, and trouble to stderr."""

import subprocess

import pytest

from tests.servers.daemon import SPAMFILTER
from tests.servers.sandbox import wait_for
from tests.watch.owners import MaildirOwner


@pytest.fixture(params=["watch", "retrain"])
def run_until_trouble(request, tmp_path):
    def run(db, spam_folder):
        config, out, err = (tmp_path / name for name in ("config.toml", "out", "err"))
        config.write_text(f'db = "{db}"\nretrain.spam = ["{spam_folder}"]\n')
        arguments = ["retrain", "--every", "0.1s"]
        if request.param == "watch":
            mailbox = MaildirOwner(tmp_path / "mail", mbsync=False).location
            arguments = ["watch", mailbox, "--retrain-every", "0.1s"]
        with out.open("w") as stdout, err.open("w") as stderr:
            command = [*SPAMFILTER, "--config", config, *arguments]
            process = subprocess.Popen(command, stdout=stdout, stderr=stderr)
        try:
            wait_for(lambda: err.read_text().count("retraining") >= 2)  # so it carried on
        finally:
            process.terminate()
            assert process.wait(20) == 0
        return out.read_text(), err.read_text()

    return run


def test_a_failure_is_trouble(run_until_trouble, tmp_path):
    db = tmp_path / "damaged.db"
    db.write_bytes(b"not a store\n" * 100)
    out, err = run_until_trouble(db, tmp_path)
    assert "retraining failed" in err
    assert "retraining" not in out


def test_mail_that_is_skipped_is_named(run_until_trouble, trained_db, tmp_path):
    out, err = run_until_trouble(trained_db, tmp_path / "gone")
    assert f"retraining skipped {tmp_path}/gone" in err
    assert "Retrained on" in out
