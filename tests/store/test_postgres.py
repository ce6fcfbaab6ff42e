"""Several mail servers on one PostgreSQL store, an outage, and the password."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from spamfilter import SpamFilter
from tests.servers.clients import tell_request
from tests.servers.daemon import daemon
from tests.servers.sandbox import wait_for
from tests.support import command, mail
from tests.upkeep.helpers import call, execute

# Two words that appear nowhere else, so that any leaked piece of a password is noticed.
SECRETS = "zqhead", "zqtail"


@pytest.fixture
def url(postgres, sample):
    address = postgres.new_database("@/".join(SECRETS))
    with SpamFilter(address) as spam_filter:
        spam_filter.train_many(sample)
    return address


@pytest.fixture
def daemons(tmp_path, url):
    with ExitStack() as stack:
        started = []
        for name in "ab":
            (tmp_path / name).mkdir()
            started.append(stack.enter_context(daemon(tmp_path / name, url)))
        yield started
    for each in started:
        assert_no_password(each.log)


@contextmanager
def outage(postgres):
    postgres.stop()
    try:
        yield
    finally:
        postgres.start()


def teaches(server, raw, label):
    return b"DidSet: local" in server.spamd(tell_request(raw, label))


def assert_no_password(text):
    assert not [secret for secret in SECRETS if secret in text]


def test_two_daemons_and_two_trainers_lose_no_lesson(daemons, url, tmp_path, sample, unseen):
    before = SpamFilter(url).status()
    trainers = []
    for label in ("spam", "ham"):
        (folder := tmp_path / label).mkdir()
        for number in range(40):
            (folder / f"{number}.eml").write_bytes(mail(f"bulk {label} {number}"))
        (both := tmp_path / "both.eml").write_bytes(mail("taught by both"))
        train = command("--db", url, "train", f"--{label}", folder, "--spam", both)
        trainers.append(subprocess.Popen(train, stdout=subprocess.DEVNULL))

    def keep_teaching(server, label):
        told = 0
        while told < 10 or any(trainer.poll() is None for trainer in trainers):
            assert teaches(server, mail(f"told {label} {told}"), label)
            assert server.points(unseen["spam-en"]) > server.points(unseen["ham-en"])
            told += 1
            time.sleep(0.02)
        return told

    try:
        with ThreadPoolExecutor(2) as threads:
            spam, ham = threads.map(keep_teaching, daemons, ("spam", "ham"), timeout=90)
        assert [trainer.wait() for trainer in trainers] == [0, 0]
    finally:
        for trainer in trainers:
            trainer.kill()
    after = SpamFilter(url).status()
    assert (after.spam, after.ham) == (before.spam + 41 + spam, before.ham + 40 + ham)
    assert call(url, "doctor")[0] == 0
    assert wait_for(lambda: len({each.points(unseen["spam-en"]) for each in daemons}) == 1)


def test_each_daemon_sees_a_lesson_within_a_second(daemons):
    for number, teacher in enumerate(daemons):
        raw = mail(f"novel{number} words{number}", f"novel{number}")
        before = teacher.points(raw)
        assert teaches(teacher, raw, "ham" if number else "spam")
        time.sleep(1)
        [after] = {each.points(raw) for each in daemons}
        assert after < before if number else after > before


def test_mail_flows_through_an_outage_and_the_daemons_recover(
    daemons, postgres, url, unseen, tmp_path
):
    raw, lesson = unseen["spam-en"], mail("novel words", "novel")
    points, headers = daemons[0].points(raw), daemons[0].milter(raw)
    unlearned = daemons[0].points(lesson)
    (tmp_path / "late").mkdir()
    with ExitStack() as stack:
        with outage(postgres):
            late = stack.enter_context(daemon(tmp_path / "late", url))
            assert "store-unavailable" in str(late.milter(raw))
            for each in daemons:
                wait_for(lambda each=each: "cannot use the store" in each.log)
                assert (each.points(raw), each.milter(raw)) == (points, headers)
                assert not teaches(each, lesson, "spam")
            assert call(url, "filter", input=raw)[1].encode().endswith(raw.partition(b"\n\n")[2])

        wait_for(lambda: late.milter(raw) == headers)
        assert teaches(daemons[0], lesson, "spam")
        assert teaches(daemons[1], mail("other words"), "spam")
        for each in (*daemons, late):
            wait_for(lambda each=each: each.points(lesson) > unlearned)
            assert "died" not in each.log
        assert_no_password(late.log)


def test_a_filter_reconnects_after_its_connections_are_cut(url, unseen):
    with SpamFilter(url) as spam_filter:
        spam_filter.train(mail("before"), "ham")
        result = spam_filter.classify(unseen["spam-en"])
        execute(
            url,
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE usename = current_user AND pid != pg_backend_pid()",
        )
        assert spam_filter.classify(unseen["spam-en"]) == result
        assert spam_filter.train(mail("after"), "ham")


def everything_said(address):
    """What each command prints about a store, and the exit codes that occurred."""
    commands = ["status", "status --json", "doctor", "report -", "export -", "history", "import -"]
    outcomes = [call(address, *each.split()) for each in commands]
    outcomes.append(call(address, "train", "--ham", "-", input=mail("again")))
    outcomes.append(call(address, "filter", input=mail()))
    return "".join(output + errors for _, output, errors in outcomes), outcomes[0][0]


def in_query(address):
    return re.sub(r":([^:@]*)(@.*)", r"\2?password=\1", address)


@pytest.mark.parametrize("spell", [str, in_query])
def test_no_command_shows_a_working_password(postgres, spell):
    address = spell(postgres.new_database(" %@:/?&=#'é".join(SECRETS)))
    assert call(address, "train", "--spam", "-", input=mail())[0] == 0
    said, code = everything_said(address)
    assert (code, f"127.0.0.1:{postgres.port}" in said) == (0, True)
    assert_no_password(said)


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://me:{0}{1}@{server}/db",
        "postgresql://me:{0}%zz{1}@{server}/db",
        "postgresql://me:{0}%00{1}@{server}/db",
        "postgresql://me:{0}%ff{1}@{server}/db",
        "postgresql://me:{0} {1}@{server}/db",
        "postgresql://me:{0}:{1}@{server}/db?nonsense=1",
        # libpq takes a piece of these passwords for the host, so `hostaddr` keeps it on loopback.
        "postgresql://me:{0}@{1}@{server}/db?hostaddr=127.0.0.1&port={port}",
        "postgresql://me:{0}/{1}@{server}/db?hostaddr=127.0.0.1&port={port}",
        "postgresql://me:{0}{1}@[127.0.0.1/db",
        "POSTGRES+psycopg://me:{0}{1}@{server}/db",
        "postgresql://me@{server}/db?password={0}%zz{1}",
        "postgresql://me@{server}/db?password={0}={1}",
        "postgresql://me@{server}/db?password={0}&{1}",
        "postgresql://me@{server}/db?PASSWORD={0}{1}",
        "postgresql://me@{server}/db?pass%77ord={0}{1}",
        "postgresql://me@{server}/db?sslpassword={0}&password={1}",
        "mysql://me:{0}{1}@{server}/db",
    ],
)
def test_no_error_shows_a_wrong_or_ill_written_password(postgres, form):
    address = form.format(*SECRETS, server=f"127.0.0.1:{postgres.port}", port=postgres.port)
    said, code = everything_said(address)
    assert code == 3
    assert_no_password(said)
