"""The page without a browser: who may ask, what each user sees, and mail that is hard to reach."""

import re
import subprocess
import sys
from html import unescape
from urllib.parse import urlsplit

import pytest

from spamfilter import SpamFilter
from spamfilter.results import RULES, Selection, VerdictQuery
from spamfilter.review import actions, explaining
from spamfilter.review.server import Guard
from spamfilter.review.waves import waves
from spamfilter.settings import Settings
from spamfilter.settings.watch import MailboxSettings, WatchSettings
from spamfilter.tokens.fields import FIELDS
from tests.review.harness import act, ask, bytes_of, record, row, running, served, settings_for
from tests.upkeep.helpers import call
from tests.watch.harness import variant
from tests.watch.owners import MaildirOwner

PAGES = ["", "mail", "senders", "lessons", "overview"]


def taught(db, user=None):
    with SpamFilter(db, user=user) as spam_filter:
        lessons = spam_filter.history.find(Selection())
        return [(x.label, x.teacher, x.author, x.inferred) for x in lessons if x.teacher != "api"]


@pytest.fixture
def maildir(tmp_path):
    return MaildirOwner(tmp_path / "mail")


def test_only_the_page_itself_with_the_key_is_answered(review, trained_db):
    record(trained_db, row("A secret", verdict="unsure"))
    url = review()
    root, key = re.fullmatch(r"(http://127\.0\.0\.1:\d+)/([\w-]{32})/", url).groups()
    assert review() != url
    dismissal = {"as": "seen 1"}
    refused = [
        *(
            ask(f"{root}/{path}")
            for path in ("", "mail", "static/review.js", f"{key[:-1]}/", "%FF/")
        ),
        ask(f"{root}/mail", dismissal),
        ask(url, Host="rebound.example"),
        ask(url, Host="127.0.0.1.rebound.example"),
        ask(url, Origin="http://other.example"),
        *(ask(f"{url}mail", dismissal, Origin=o) for o in (None, "null", "http://127.0.0.1:1")),
    ]
    assert {reply.status for reply in refused} == {403}
    assert not any(key in reply.text or "secret" in reply.text for reply in refused)
    assert ask(f"{url}mail?as=seen+1").status == 200
    assert ask(f"{url}undo?action=1").status == 405

    page = ask(url, Host="localhost:8025")  # as through a tunnel
    assert "A secret" in page.text  # so none of those requests has dismissed it
    for reply in (page, refused[0], ask(f"{url}static/review.js"), ask(f"{url}nowhere")):
        assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert "unsafe" not in reply.headers["Content-Security-Policy"]
        assert reply.headers["Referrer-Policy"] == "same-origin"
        assert reply.headers["Cache-Control"] == "no-store"
        assert "Set-Cookie" not in reply.headers
    assert "A secret" not in act(url, "mail", dismissal)


@pytest.mark.parametrize(
    ("host", "on_loopback", "on_a_network"),
    [
        ("[::1]:1", 200, 200),
        ("MAIL.example:1", 200, 200),
        ("192.0.2.1", 403, 200),
        ("x", 403, 403),
        ("[", 403, 403),
    ],
)
def test_the_names_that_are_answered_to(host, on_loopback, on_a_network):
    statuses = []
    for is_local in (True, False):
        guard = Guard(lambda _, respond: respond("200 OK", []), "key", "mail.example", is_local)
        request = {"PATH_INFO": "/key/", "HTTP_HOST": host, "REQUEST_METHOD": "GET"}
        guard(request, lambda status, _: statuses.append(int(status[:3])))
    assert statuses == [on_loopback, on_a_network]


def test_listen_names_the_address(review, trained_db):
    url = review(listen=["--listen", "localhost:0"])
    assert url.startswith("http://localhost:")
    assert ask(url).status == 200
    taken = str(urlsplit(url).port)
    for address, words in [(taken, "cannot listen"), ("unix:a", "Unix"), ("a", "not an address")]:
        code, _, complaint = call(trained_db, "review", "--listen", address)
        assert (code, words in complaint) == (3, True)


def test_bad_requests_change_nothing_and_lead_nowhere_else(review):
    url = review()
    for path in ["mail/x", "mail/" + "9" * 30, "mail?before=-1", "mail?verdict=x", "senders/mail"]:
        assert ask(url + path).status == 400
    assert ask(f"{url}mail/7").status == 404
    assert ask(f"{url}mail?search=%00%ff%22&user=%00").status == 200
    assert "No message was selected" in act(url, "mail", {"as": "spam"})
    assert "nothing left to undo" in act(url, "undo", {"action": 99})
    assert "neither an address nor" in act(url, "senders", {"how": "block", "entry": "x"})
    for back in ["//other.example/", "../", "%2e%2e/", "a\r\nb: c"]:
        place = ask(f"{url}mail", {"as": "spam", "back": back}).headers["Location"]
        assert place == f"{urlsplit(url).path}?done={place.rpartition('=')[2]}"


def test_an_empty_store_says_what_to_do_first(review, tmp_path):
    url = review(db=tmp_path / "none.db")
    assert "spamfilter setup" in ask(url).text
    assert "20 more spam and 20 more ham" in ask(url).text
    assert [ask(url + path).status for path in PAGES] == [200] * len(PAGES)
    assert not (tmp_path / "none.db").exists()
    assert "no verdict is kept" in ask(review('keep_verdicts = "0d"')).text


def test_a_user_sees_and_changes_nothing_of_anothers(review, trained_db, tmp_path, spam):
    owners = {name: MaildirOwner(tmp_path / "users" / name) for name in ("alice", "bob")}
    for name, owner in owners.items():
        raw = spam.replace(b"Congratulations!", f"{name}secret".encode())
        owner.deliver(raw, "Junk")
        served(trained_db, raw, name)
        with SpamFilter(trained_db) as spam_filter:
            theirs = spam_filter.for_user(name, personal=False)
            theirs.train(f"Subject: {name}secret\n\nHello".encode(), "ham", correction=True)
            theirs.block([f"{name}secret@example.com"])
    settings = f'[[watch.mailboxes]]\nlocation = "{tmp_path}/users/{{user}}"'
    url = review(settings, "--user", "alice")
    offer = "senders/mail?how=allow&entry=@example.net&"
    for path in [
        "?",
        "mail?",
        "mail?search=secret&",
        "senders?",
        "lessons?",
        "mail/1?text&",
        offer,
    ]:
        text = ask(f"{url}{path}user=bob").text
        assert "alicesecret" in text, path
        assert "bob" not in text.replace("user=bob", "").replace("user%3Dbob", ""), path
    assert "bob" not in ask(f"{url}overview").text
    assert ask(f"{url}mail/2").status == 404

    act(url, "senders", {"how": "remove", "entry": "bobsecret@example.com", "user": "bob"})
    for label in ("spam", "nothing"):
        assert "already been changed" in act(url, "lessons", {"id": 62, "as": label, "user": "bob"})
    assert "Learned 1 message" in act(url, "mail", {"as": "ham", "id": [1, 2]})
    assert [owner.contents()[0][0] for owner in owners.values()] == ["INBOX", "Junk"]
    assert taught(trained_db) == [("ham", "review", "alice", False)]

    everyone = review(settings)
    assert "bobsecret@" in ask(f"{everyone}senders").text
    assert "bobsecret" in ask(f"{everyone}{offer}").text
    assert "alice" not in ask(f"{everyone}mail?user=Bob").text
    act(everyone, "mail", {"as": "ham 2"})
    assert taught(trained_db)[1:] == [("ham", "review", "bob", False)]
    act(everyone, "undo", {"action": 1})
    assert (len(taught(trained_db)), owners["bob"].contents()[0][0]) == (1, "Junk")


def test_mail_that_cannot_be_reached_says_why(review, trained_db, tmp_path, spam):
    served(trained_db, spam)
    missing = f'[[watch.mailboxes]]\nlocation = "{tmp_path}/unmounted"'
    for settings, words in [("", "the settings list no mailbox"), (missing, "cannot open")]:
        url = review(settings)
        text = ask(f"{url}mail/1?text").text
        assert "The message cannot be reached" in text
        assert words in text
        assert "spamfilter train --ham" in text
        assert words in act(url, "mail", {"as": "ham 1"})
        assert words in act(url, "senders", {"how": "allow", "entry": "a@b.example"})
        assert "Congratulations" in ask(url).text
    assert taught(trained_db) == []


def test_another_message_with_the_same_id_is_left_alone(review, trained_db, maildir, spam, ham):
    maildir.deliver(ham)
    served(trained_db, spam, message_id=re.search(rb"Message-ID: <(.*)>", ham)[1].decode())
    assert "Not changed" in act(review(settings_for(maildir)), "mail", {"as": "spam 1"})
    assert (maildir.folders_of(ham), taught(trained_db)) == (["INBOX"], [])


def test_a_failed_move_still_teaches_and_says_so(review, trained_db, tmp_path, ham):
    without_junk = MaildirOwner(tmp_path / "mail", folders=())
    without_junk.deliver(ham)
    served(trained_db, ham)
    text = act(review(settings_for(without_junk)), "mail", {"as": "spam 1"})
    assert "Learned 1 message as spam." in text
    assert "Not moved: there is no Junk folder" in text


@pytest.mark.parametrize("label", ["spam", "ham"])
@pytest.mark.parametrize("inferred", [True, False])
def test_undoing_brings_back_the_earlier_lesson(trained_db, maildir, spam, label, inferred):
    maildir.deliver(spam, "Junk")
    served(trained_db, spam)
    watch = WatchSettings(mailboxes=(MailboxSettings(maildir.location),))
    with SpamFilter(trained_db, settings=Settings(watch=watch)) as spam_filter:
        spam_filter.train(spam, label, teacher="watch", inferred=inferred)
        action = actions.correct(spam_filter, spam_filter.verdicts.find(VerdictQuery()), "spam")
        assert [(each[0], each[3]) for each in taught(trained_db)] == [("spam", False)]
        actions.undo(spam_filter, action)
    assert taught(trained_db) == [(label, "watch", "", inferred)]


def test_what_was_undone_is_erased_when_the_page_stops(trained_db, tmp_path, maildir, ham):
    maildir.deliver(raw := ham + b"\nzebrasecret\n")
    served(trained_db, raw)
    (config := tmp_path / "review.toml").write_text(settings_for(maildir))
    with running(["--db", trained_db, "--config", config, "review"]) as url:
        act(url, "mail", {"as": "spam 1"})
        assert b"zebrasecret" in bytes_of(trained_db)
        act(url, "undo", {"action": 1})
    assert b"zebrasecret" not in bytes_of(trained_db)


def test_forged_mail_is_not_ticked_when_its_sender_is_allowed(review, maildir, spam):
    for number, result in enumerate([b"pass", b"fail"]):
        checks = b"Authentication-Results: mx; dmarc=%b\n" % result
        maildir.deliver(checks + variant(spam, number), "Junk")
    url = review(f'authserv_id = "mx"\n{settings_for(maildir)}')
    text = act(url, "senders", {"how": "allow", "entry": "@example.net"})
    lines = text.split('<li class="line">')[1:]
    ticked = {"fails DMARC" in line: " checked>" in line for line in lines}
    assert ticked == {True: False, False: True}


@pytest.mark.parametrize("kind", ["maildir"])
def test_mail_that_its_owner_has_rescued_needs_no_look(watch, owner, spam):
    owner.deliver(spam)
    watch()
    with SpamFilter(watch.db) as spam_filter:
        assert len(spam_filter.verdicts.find(VerdictQuery(unreviewed=True))) == 1
        owner.move(spam, "Junk", "INBOX")
        watch()
        assert spam_filter.verdicts.find(VerdictQuery(unreviewed=True)) == []
        assert [past.reviewed for past in spam_filter.verdicts.find(VerdictQuery())] == ["ham"]


def test_long_lists_go_on_and_filters_apply(review, db):
    with SpamFilter(db) as spam_filter:
        spam_filter.train("hello", "ham")
    record(db, *(row(f"Mail {n}.", verdict=("spam", "unsure")[n % 2]) for n in range(250)))
    url, path, seen = review(db=db), "mail?verdict=spam", []
    while path:
        text = ask(url + path).text
        seen += dict.fromkeys(map(int, re.findall(r"Mail (\d+)\.", text)))
        older = re.search(r'/(mail\?[^"]*)">Older', text)
        path = older and unescape(older[1])
    assert seen == list(range(248, -1, -2))
    assert [ask(url + path).status for path in PAGES] == [200] * len(PAGES)


def test_the_overview_shows_a_daemon_that_is_down_and_fresh_figures(review, trained_db, tmp_path):
    url = review(f'[serve]\nmilter = "unix:{tmp_path}/absent"')
    assert "No daemon answers" in ask(f"{url}overview").text
    with SpamFilter(trained_db) as spam_filter:
        spam_filter.train("hello", "ham")
    ask(f"{url}overview?fresh")  # this may join figures that were begun before the lesson
    assert "30 spam, 31 ham" in ask(f"{url}overview?fresh").text


def test_a_wave_is_similar_mail_but_not_the_real_thing_that_it_copies():
    copies = [
        row(f"{name}, invoice {ord(name)} is overdue, pay now", verdict="spam") for name in "abc"
    ]
    real = copies[0]._replace(standing="verified")
    pair = [row("Lunch on Friday"), row("Re: Lunch on Friday")]
    mixed = [pair[0], copies[0], real, pair[1], *copies[1:]]
    assert waves(mixed) == [[pair[0]], copies, [real], [pair[1]]]


def test_every_rule_and_field_has_plain_words():
    assert set(RULES) == set(explaining.RULES)
    assert {field.name for field in FIELDS} <= set(explaining.FIELDS)


def test_no_other_command_loads_the_web_framework(trained_db):
    script = """if True:
        import sys
        from spamfilter.cli import main
        for words in (["--help"], ["verdicts"], ["report", "-"]):
            main(["--db", sys.argv[1], *words], standalone_mode=False)
        sys.exit(bool({"flask", "werkzeug", "waitress"} & set(sys.modules)))
    """
    subprocess.run([sys.executable, "-c", script, trained_db], check=True, capture_output=True)
