import subprocess

import pytest

from spamfilter import Settings, SpamFilter, load_settings
from spamfilter.errors import SettingsError
from spamfilter.settings.durations import parse_duration
from tests.servers.daemon import SPAMFILTER

TEXT = (
    'db = "mail.db"\nalpha = 2\n[retrain]\nspam = ["/junk"]\n[[watch.mailboxes]]\nlocation = "/m"\n'
)


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "config.toml").write_bytes(content)
        return load_settings(tmp_path / "config.toml")

    return load


def test_values_are_read_and_paths_start_at_the_file(load, tmp_path):
    settings = load(TEXT.encode())
    assert (settings.db, settings.alpha) == (str(tmp_path / "mail.db"), 2.0)
    assert settings.retrain.spam == ("/junk",)
    assert settings.watch.mailboxes[0].location == "/m"


def test_whoever_cannot_read_the_systems_file_is_told_to_make_their_own(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setattr("spamfilter.settings.file.SYSTEM_FILE", str(tmp_path))
    with pytest.raises(SettingsError, match=f"create {tmp_path}/spamfilter/config.toml"):
        load_settings()


def test_a_file_as_windows_saves_it(load):
    assert load(f"\ufeff\n{TEXT}".replace("\n", "\r\n\r\n").encode()) == load(TEXT.encode())


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"alhpa = 1", "unknown key 'alhpa'; did you mean 'alpha'"),
        (b"[serve]\nmilters = 'x'", "unknown key 'serve.milters'"),
        (b"alpha = '1'", "alpha must be a number"),
        (b"alpha = true", "alpha must be a number"),
        (b"alpha = nan", "alpha must be above 0"),
        (b"alpha = 1" + b"0" * 400, "too large"),
        (b'db = "a\\u0000"', "NUL"),
        (b"junk_cost = 0.5", "junk_cost must be above 1"),
        (b"teachers = 'a'", "teachers must be a list"),
        (b"serve = 1", "serve must be a table"),
        (b"model = 'best'", "model must be one of"),
        (b"db = 'mysql://db/mail'", "not a mysql:// URL"),
        (b"retrain.every = 'banana'", "retrain.every = 'banana' is not a length of time"),
        (b"retrain.every = '0s'", "retrain.every must be longer than zero"),
        (b"serve.workers = 0", "serve.workers must be at least 1"),
        (b"serve.max_scan_bytes = -1", "serve.max_scan_bytes must be at least"),
        (b"serve.reject_score = 0.99", "serve.reject_score is in points"),
        (b"serve.socket_mode = 'rw'", "serve.socket_mode is octal"),
        (b"serve.milter = 'localhost'", "unix:PATH or HOST:PORT"),
        (b"watch.poll = '0s'", "poll must be longer than zero"),
        (b"watch.mailboxes = [{location = '/m', grace = 'soon'}]", "grace = 'soon' is not"),
        (b"watch.mailboxes = [{location = 'imaps://a.test'}]", "write the URL as"),
        (b"watch.mailboxes = [{location = '/m', user = ''}]", "a user's name"),
        (b"alpha =", "config.toml"),
        ("alpha = 1".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_file_names_the_cause(load, content, complaint):
    with pytest.raises(SettingsError, match=complaint):
        SpamFilter(settings=load(content))


def run(tmp_path, settings, *arguments):
    (tmp_path / "config.toml").write_text(f"db = 'a.db'\nserve.spamd = 'unix:a.sock'\n{settings}")
    command = [*SPAMFILTER, "--config", "config.toml", *arguments]
    mail = "Subject: hello\n\nworld\n"
    return subprocess.run(
        command, cwd=tmp_path, input=mail, capture_output=True, text=True, timeout=30
    )


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("retrain.every = 'banana'", "--retrain-every=banana"),
        ("serve.workers = -3", "--workers=-3"),
    ],
)
def test_files_and_options_get_one_check_and_mail_still_passes(tmp_path, line, option):
    refusals = [
        run(tmp_path, line, "doctor"),
        run(tmp_path, line, "serve"),
        run(tmp_path, "", "serve", option),
    ]
    [(code, complaint)] = {(done.returncode, done.stderr) for done in refusals}
    assert code == 3
    assert line.split()[0] in complaint
    passed = run(tmp_path, line, "filter")
    assert passed.returncode == 0
    assert passed.stdout == "X-Spam-Error: bad-settings\nSubject: hello\n\nworld\n"


def test_a_file_that_was_named_must_exist(tmp_path):
    with pytest.raises(SettingsError, match="no such file"):
        load_settings(tmp_path / "absent.toml")


def test_the_environment_outranks_the_file(load, monkeypatch):
    monkeypatch.setenv("SPAMFILTER_DB", "/other.db")
    assert SpamFilter(settings=load(TEXT.encode())).location == "/other.db"


def test_arguments_outrank_the_file():
    spam_filter = SpamFilter("/a.db", "Bernoulli", settings=Settings(db="/b.db", alpha=3))
    assert spam_filter.settings[:4] == ("/a.db", "bernoulli", None, 3)


def test_durations():
    assert [parse_duration(text) for text in ("90s", "1.5m", " 24H", "7 d")] == [
        90,
        90,
        86400,
        604800,
    ]
    with pytest.raises(SettingsError, match="24h"):
        parse_duration("24")
