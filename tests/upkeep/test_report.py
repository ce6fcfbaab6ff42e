import os
import re
import shutil
import subprocess
import time
from base64 import b64encode
from datetime import date, timedelta
from html.parser import HTMLParser

import numpy as np
import pytest

from spamfilter import SpamFilter
from spamfilter.review import figures
from spamfilter.stats.conjugate import Rate
from spamfilter.upkeep.overview import WORDS
from tests.support import mail
from tests.upkeep.helpers import call, execute, records

HOSTILE = [
    "<script>document.title='run'</script>",
    '"><img src=x onerror="document.title=\'run\'">',
    "</td></table><meta http-equiv=refresh content='0;url=about:blank'><!--",
    "</style><svg onload=document.title='run'><iframe srcdoc=x> &lt;b&gt; {0} %s",
]


class Page(HTMLParser):
    """A page's elements, with their attributes, and its texts."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


def report(db, *options):
    code, output, _ = call(db, *options, "report", "-")
    assert code == 0
    return output


def tile(texts, name):
    return texts[texts.index(name) + 1 :][:2]


def test_status_and_the_headline_show_what_was_judged(trained_db):
    today, yesterday, old = (str(date.today() - timedelta(back)) for back in (0, 1, 30))
    with SpamFilter(trained_db) as spam_filter:
        served = {("", today, "spam"): 1000, ("ann", today, "ham"): 890, ("", old, "spam"): 7}
        spam_filter.verdicts.add("serve", served | {("", yesterday, "error"): 10})
        spam_filter.verdicts.add(
            "watch", {("ann", today, "spam"): 60, ("ann", today, "unsure"): 40}
        )
    texts = Page(report(trained_db)).texts
    assert tile(texts, "Mail judged") == ["2,000", "in the last 30 days, 10 unscored"]
    assert tile(texts, "Judged spam") == ["53.0%", "1,060 of 2,000"]
    assert tile(texts, "Unsure") == ["2.0%", "40 of 2,000"]
    assert f"{today}: 890 ham, 40 unsure, 1,060 spam, 0 errors" in texts
    assert tile(Page(report(trained_db, "--user", "ann")).texts, "Judged spam")[1] == "60 of 990"

    table = [line.split() for line in call(trained_db, "status")[1].splitlines()[-4:]]
    assert table == [
        ["judged", "spam", "ham", "unsure", "errors"],
        [old, "7", "0", "0", "0"],
        [yesterday, "0", "0", "0", "10"],
        [today, "1,060", "890", "40", "0"],
    ]
    [status] = records(call(trained_db, "--user", "ann", "status", "--json")[1])
    assert status["judged"] == [{"day": today, "spam": 60, "ham": 890, "unsure": 40, "errors": 0}]


def test_the_figures_are_those_of_the_lessons(db, sample):
    with SpamFilter(db) as spam_filter:
        spam_filter.train_many(sample)
        for raw, label in (sample[0], sample[-1]):
            spam_filter.train(raw, "ham" if label == "spam" else "spam")
        gathered, spam_from = spam_filter.overview(), spam_filter.thresholds[1]
        held = {"spam": [], "ham": []}
        for number, (raw, label) in enumerate(sample):
            is_moved = number in (0, len(sample) - 1)
            held["spam" if (label == "spam") != is_moved else "ham"].append(spam_filter.tokens(raw))
    lessons = records(call(db, "history", "--json", "-n", 0)[1])
    scored = [(x["label"], x["log_odds"]) for x in lessons if x["log_odds"] is not None]
    spam = [log_odds for label, log_odds in scored if label == "spam"]
    caught = Rate(sum(log_odds >= spam_from for log_odds in spam), len(spam))
    wrong = Rate(sum((score > 0) != (label == "spam") for label, score in scored), len(scored))
    assert wrong.events >= 2

    texts = Page(report(db)).texts
    interval = "{:.2%} to {:.2%}".format
    assert f"{caught.events} · {caught.share:.2%} ({interval(*caught.interval())})" in texts
    leaned = f"{wrong.share:.2%} of the scored lessons leaned the wrong way"
    assert f"In all, {leaned} (95%: {interval(*wrong.interval())})." in texts
    assert tile(texts, "Judged spam") == ["–", "0 of 0"]  # lessons make no claim of a catch
    assert [lesson.id for lesson in gathered.corrections] == [len(sample) + 2, len(sample) + 1]
    for label, words in gathered.words.items():
        assert len(words) == WORDS
        for word in words:
            counts = {name: sum(word.text in each for each in held[name]) for name in held}
            assert counts == {"spam": word.spam, "ham": word.ham}
            assert max(counts, key=counts.get) == label
            assert word.text in texts


def test_errors_are_counted_in_equal_runs_of_scored_lessons():
    log_odds = np.array([np.nan] * 3 + [-1.0] * 5 + [1.0] * 45)
    runs = figures.stretches("spam", figures.Lessons(np.arange(53), log_odds))
    assert runs == [(4, 3, 27, Rate(5, 25)), (29, 28, 52, Rate(0, 25))]


@pytest.mark.parametrize(("age", "days"), [(0, 1), (59, 1), (60, 7), (419, 7), (4000, 70)])
def test_every_lesson_falls_in_its_own_period(age, days):
    today = date(2026, 3, 30)
    now, then = (int(time.mktime(day.timetuple())) for day in (today, today - timedelta(age)))
    lessons = {
        "spam": figures.Lessons(np.array([then]), np.zeros(1)),
        "ham": figures.Lessons(np.array([now, now + 60]), np.zeros(2)),
    }
    length, starts, counts = figures.calendar(lessons, now)
    assert (length, counts["ham"][-1], sum(counts["spam"])) == (days, 2, 1)
    assert 0 <= (today - timedelta(age) - starts[counts["spam"].index(1)]).days < days


def test_a_users_report_holds_nothing_from_anyone_elses_mail(shared_db, teachers):
    with SpamFilter(shared_db) as spam_filter:
        shared_words = {w.text for side in spam_filter.overview().words.values() for w in side}
    for name in ("alice", "bob", "tess"):
        page = report(shared_db, *teachers, "--user", name)
        assert set(re.findall("alice|bob|tess|admin", page)) == {name}
        texts = Page(page).texts
        assert {f"{name}wordspam", f"{name}wordham", f"{name}word moved"} <= set(texts)
        assert "4 spam, 5 ham" in texts
        assert not shared_words & set(re.findall('<td class="w">(.*?)</td>', page))
    assert set(re.findall("alice|bob|tess|admin", report(shared_db))) == {"tess", "admin"}


def test_a_store_with_little_or_nothing_in_it(tmp_path):
    db = tmp_path / "store.db"
    with SpamFilter(db) as spam_filter:
        spam_filter.train(mail(), "ham")
    for options in ((), ("--user", "newcomer")):
        page = report(db, *options)
        assert "Too few lessons" in page
        assert "train 20 more spam and 19 more ham" in page
        assert not re.search(r"\b(nan|inf)\b", page)


def test_health_shows_a_fault(trained_db):
    assert "fault" not in Page(report(trained_db)).texts
    execute(trained_db, "UPDATE models SET ham = ham + 1")
    assert "fault" in Page(report(trained_db)).texts


def test_in_a_browser_mail_stays_text_and_nothing_is_loaded(trained_db, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("Chromium is not installed")
    user = HOSTILE[1]
    with SpamFilter(trained_db, user=user) as spam_filter:
        spam_filter.train(mail(), "ham")
        for text in HOSTILE:
            encoded = f"=?utf-8?b?{b64encode(text.encode()).decode()}?="
            raw = mail("<!--", encoded, f"From: {encoded}\n")
            spam_filter.train(raw, "spam", teacher=text, correction=True)
    path = tmp_path / "report.html"
    assert call(trained_db, "--user", user, "report", path)[0] == 0
    assert path.stat().st_mode & 0o777 == 0o600

    flags = """
        --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
        --disable-component-update --disable-sync --enable-logging=stderr --dump-dom
    """.split()  # noqa: SIM905
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}/profile"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    shown = subprocess.run(
        [browser, *flags, path.as_uri()], capture_output=True, text=True, check=True, timeout=90
    )
    assert "CONSOLE" not in shown.stderr  # where it would complain, if the policy blocked anything
    page = Page(shown.stdout)
    assert "<title>spamfilter report</title>" in shown.stdout
    assert all({text, f"{text} <sender@example.com>"} <= set(page.texts) for text in HOSTILE)
    assert "<!--" in page.texts
    tags = [tag for tag, _ in page.elements]
    assert tags == [tag for tag, _ in Page(path.read_text()).elements]
    assert tags.count("svg") >= 3
    assert not {"script", "img", "iframe", "link", "a", "form"} & set(tags)
    names = {name for _, attributes in page.elements for name in attributes}
    assert not [name for name in names if name.startswith(("on", "src", "href", "style"))]
    [policy] = [found["content"] for _, found in page.elements if "http-equiv" in found]
    assert policy.startswith("default-src 'none'; style-src 'sha256-")
