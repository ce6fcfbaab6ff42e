"""PostgreSQL as sites really have it: behind a pooler, and shared with other applications."""

import socket
from urllib.parse import urlsplit

import pytest

from spamfilter import SpamFilter, StoreError
from tests.servers.postgres import PASSWORD
from tests.servers.sandbox import Unavailable, open_folder, program, running
from tests.support import mail, scores
from tests.upkeep.helpers import call, execute


@pytest.fixture
def pooled(postgres):
    """A new database's URL, and the same through PgBouncer in transaction mode."""
    try:
        pgbouncer = program("pgbouncer")
    except Unavailable as reason:
        pytest.skip(str(reason))
    url = postgres.new_database()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with open_folder() as folder:
        (folder / "users").write_text(f'"{urlsplit(url).username}" "{PASSWORD}"\n')
        (folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nuser = postgres\n"
            f"auth_type = scram-sha-256\nauth_file = {folder}/users\n"
            "pool_mode = transaction\nserver_round_robin = 1\n"
        )
        with running([pgbouncer, folder / "ini"], folder / "log", port):
            yield url, url.replace(f":{postgres.port}/", f":{port}/")


def test_everything_works_behind_pgbouncer(pooled, sample, unseen, tmp_path):
    direct, url = pooled
    with SpamFilter(url, max_age=0) as one, SpamFilter(url, max_age=0) as other:
        with one.mailbox_memory("box").claim() as is_ours:
            for raw, label in sample[::3]:
                assert one.train(raw, label)
                assert other.classify(raw) == one.classify(raw)
            with other.mailbox_memory("box").claim() as is_theirs:
                assert (is_ours, is_theirs) == (True, False)
        assert other.forget(raw)
        with other.mailbox_memory("box").claim() as is_theirs:
            assert is_theirs
    for words in (("retrain",), ("doctor",), ("export", tmp_path / "copy")):
        assert call(url, *words)[0] == 0
    assert scores(url, unseen.values()) == scores(direct, unseen.values())
    for _ in range(4):  # the pooler's sessions are left as they were found
        settings = "SELECT current_setting('lock_timeout'), current_setting('statement_timeout')"
        assert execute(url, settings) == [("0", "0")]


@pytest.mark.parametrize("theirs", ["0001", "4f2a9c"])
def test_another_applications_alembic_version_is_left_alone(postgres, theirs):
    url = postgres.new_database()
    execute(url, f"CREATE TABLE alembic_version AS SELECT '{theirs}' AS version_num")
    with SpamFilter(url) as spam_filter:
        assert spam_filter.classify(mail()).verdict == "unsure"
        assert spam_filter.train(mail(), "ham")
    assert call(url, "doctor")[0] == 0
    assert execute(url, "SELECT * FROM alembic_version") == [(theirs,)]


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_an_encoding_other_than_utf8_is_refused_by_name(postgres, encoding):
    url = postgres.new_database()
    with postgres._connect() as admin:
        admin.execute(f"CREATE DATABASE \"{encoding}\" TEMPLATE template0 ENCODING '{encoding}'")
    with SpamFilter(f"{url.rpartition('/')[0]}/{encoding}") as spam_filter:
        for use in (spam_filter.classify, lambda raw: spam_filter.train(raw, "ham")):
            with pytest.raises(StoreError, match=f"encoding {encoding}.*UTF8"):
                use(mail())
