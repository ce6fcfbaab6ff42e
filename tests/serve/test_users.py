"""A site's users: who taught what, whose model judges, and the mail that they send."""

import os
import signal
import smtplib
import sqlite3
from contextlib import closing

import pytest

from spamfilter import SpamFilter
from spamfilter.results import Selection
from tests.servers.clients import spamd_request, tell_request
from tests.servers.daemon import daemon
from tests.servers.dovecot import PASSWORD, dovecot
from tests.servers.postfix import SMTP_PORT, postfix, send
from tests.servers.sandbox import wait_for
from tests.support import mail

ANN, BOB = "ann@example.test", "bob@example.test"


def sent_by(address, raw):
    return f"From: {address}\n".encode() + raw.replace(b"From:", b"X-Was:", 1)


def reasons(server, raw, *to):
    return server.milter(raw, to=to or [BOB])["X-Spam-Reasons"]


def authors(db, user=None):
    with SpamFilter(db, user=user) as spam_filter:
        return [each.author for each in spam_filter.history.find(Selection(teacher="spamd"))]


@pytest.mark.parametrize("personal", [False, True])
def test_a_lesson_records_its_author_and_replaces_nobody_elses(folder, trained_db, ham, personal):
    with daemon(folder, trained_db, personal_models=personal) as server:
        assert b"DidSet" in server.spamd(tell_request(ham, "ham", "User: ann"))
        assert b"DidSet" in server.spamd(tell_request(ham, "spam", "User: bob"))
        assert authors(trained_db) == ["ann", "bob"]
        assert authors(trained_db, "ann") == ["ann"] * personal
        assert b"DidRemove" in server.spamd(tell_request(ham, None, "User: bob"))
        assert authors(trained_db) == ["ann"]
        assert "spamd id=" in server.log
        assert " user=bob tell=forget changed=yes " in server.log


@pytest.mark.parametrize("personal", [False, True])
def test_only_teachers_teach_the_shared_model(folder, trained_db, ham, personal):
    options = {"top": {"teachers": ["tess"]}, "http": f"unix:{folder}/http.sock"}
    with daemon(folder, trained_db, personal_models=personal, **options) as server:
        refused = b"SPAMD/1.0 77 not-allowed\r\n"
        assert server.spamd(tell_request(ham, "spam")) == refused
        assert server.http("/learnspam", ham)[0] == 403
        assert (server.spamd(tell_request(ham, "spam", "User: ann")) != refused) == personal
        assert b"DidSet" in server.spamd(tell_request(ham, "ham", "User: tess"))
    assert authors(trained_db) == ["tess"]


def test_a_users_move_changes_that_users_next_delivery(folder, trained_db, ham):
    def verdicts(*to):
        by_http = server.http("/checkv2", ham, *(f"Rcpt: {each}" for each in to))[1]
        return {server.milter(ham, to=to)["X-Spam-Verdict"], *by_http["symbols"]}

    options = {"top": {"teachers": ["tess"]}, "http": "127.0.0.1:0"}
    with daemon(folder, trained_db, personal_models=True, **options) as server:
        good = {"ham", "SPAMFILTER_HAM"}
        assert verdicts(ANN) == good
        assert b"DidSet" in server.spamd(tell_request(ham, "spam", f"User: {ANN}"))
        wait_for(lambda: verdicts("Ann+list@example.test") == {"spam", "SPAMFILTER_SPAM"})
        assert verdicts(BOB) == verdicts(ANN, BOB) == good
        assert b"DidRemove" in server.spamd(tell_request(ham, None, f"User: {ANN}"))
        wait_for(lambda: verdicts(ANN) == good)


def test_any_name_is_only_a_name(folder, trained_db, ham):
    name = "User: ../ann'; DROP TABLE models; --"
    with daemon(folder, trained_db, personal_models=True) as server:
        assert b"DidSet" in server.spamd(tell_request(ham, "spam", name))
        wait_for(lambda: server.points(ham, name) >= 5)


def test_without_personal_models_a_name_that_cannot_be_used_stops_no_scoring(
    folder, trained_db, spam
):
    with daemon(folder, trained_db) as server:
        assert server.points(spam, "User: \a") == server.points(spam) >= 5


def test_a_daemon_that_is_one_users_stays_theirs(folder, trained_db, ham):
    with daemon(folder, trained_db, top={"user": "ann"}) as server:
        assert b"DidSet" in server.spamd(tell_request(ham, "spam", "User: root"))
        wait_for(lambda: server.points(ham, "User: nobody") >= 5)
    assert (authors(trained_db), authors(trained_db, "ann")) == ([], ["ann"])


def test_a_users_list_holds_without_personal_models(folder, trained_db, spam):
    with SpamFilter(trained_db, user=ANN) as spam_filter:
        spam_filter.allow(["pal@example.org"])
    raw = sent_by("pal@example.org", spam)
    with daemon(folder, trained_db) as server:
        assert reasons(server, raw, ANN).startswith("allowed-sender, ")
        assert b" rule=allowed-sender\n" in server.spamd(
            spamd_request("REPORT", raw, f"User: {ANN}")
        )
        assert server.milter(raw, to=[BOB])["X-Spam-Flag"] == "YES"
        assert ANN not in server.log


@pytest.mark.parametrize("personal", [False, True])
def test_outgoing_mail_teaches_correspondents(folder, trained_db, spam, personal):
    letter = sent_by(ANN, mail(headers="To: pal@example.org\n"))
    with daemon(folder, trained_db, personal_models=personal) as server:
        away = b"Auto-Submitted: auto-replied\n" + sent_by(ANN, mail())
        assert server.milter(away, login=ANN, to=["pest@example.org"]) == {}
        assert server.milter(letter, login=ANN, to=["pal@example.org", "bcc@example.org"]) == {}
        wait_for(lambda: "familiar-sender" in reasons(server, sent_by("bcc@example.org", spam)))
        assert "familiar-sender" in reasons(server, sent_by("pal@example.org", spam))
        assert server.points(sent_by("pest@example.org", spam)) >= 5
        assert " skipped=outgoing " in server.log
    with closing(sqlite3.connect(trained_db)) as store:
        owners = {owner for (owner,) in store.execute("SELECT owner FROM senders")}
    assert owners == {ANN}  # so that they go when she does


def test_outgoing_mail_waits_for_neither_the_trainer_nor_the_store(folder, trained_db, spam):
    with (
        daemon(folder, trained_db, top={"lock_timeout": 0.2}) as server,
        closing(sqlite3.connect(trained_db)) as rival,
    ):
        [trainer] = wait_for(lambda: server.pids("trainer"))
        rival.execute("BEGIN IMMEDIATE")
        os.kill(trainer, signal.SIGSTOP)
        assert server.milter(mail(), login=ANN, to=["pal@example.org"]) == {}
        os.kill(trainer, signal.SIGCONT)
        wait_for(lambda: "correspondents must wait" in server.log)
        rival.rollback()
        wait_for(lambda: "familiar-sender" in reasons(server, sent_by("pal@example.org", spam)))


def test_postfix_lets_a_colleagues_mail_through_and_its_answer_too(
    network, folder, trained_db, spam, ham
):
    def inbox(user, count):
        wait_for(lambda: len(mailboxes.files(user)) == count)
        return [path.read_bytes() for path in mailboxes.files(user)]

    sasl = f"service auth {{\n unix_listener {folder}/auth {{\n mode = 0666\n }}\n}}\n"
    main = "smtpd_milters = inet:127.0.0.1:7831\nsmtpd_sasl_auth_enable = yes\n"
    main += f"smtpd_sasl_type = dovecot\nsmtpd_sasl_path = {folder}/auth\n"
    options = {"personal_models": True, "user_names": "local-part", "reject_score": 5.0}
    with (
        daemon(
            folder, trained_db, top={"authserv_id": "mx"}, milter="127.0.0.1:7831", **options
        ) as server,
        dovecot(folder / "dovecot", sasl) as mailboxes,
        postfix(folder / "postfix", main),
    ):
        with pytest.raises(smtplib.SMTPDataError, match="550"):
            send(spam, "bob")
        with smtplib.SMTP("127.0.0.1", SMTP_PORT, local_hostname="laptop", timeout=30) as smtp:
            smtp.login("ann", PASSWORD)
            for _ in range(2):  # the login holds for the whole session
                invoice = b"Cc: pal@example.org\n" + sent_by(ANN, spam)
                smtp.sendmail(ANN, [BOB], invoice.replace(b"\n", b"\r\n"))
        assert not any(b"X-Spam" in raw for raw in inbox("bob", 2))

        answer = b"Authentication-Results: mx; dmarc=pass\n" + sent_by("pal@example.org", spam)
        wait_for(lambda: server.points(answer) < 5)
        send(answer, "ann")
        assert b"known-sender" in inbox("ann", 1)[0]

        assert b"DidSet" in server.spamd(tell_request(ham, "spam", "User: ann"))
        wait_for(lambda: server.points(ham, "User: ann") >= 5)
        with pytest.raises(smtplib.SMTPDataError, match="550"):
            send(ham, "ann")


@pytest.mark.parametrize("name", ["Ann", "ann+shop@Example.test"])
def test_spamd_names_users_by_the_same_rule_as_the_milter(folder, trained_db, ham, name):
    with daemon(folder, trained_db, personal_models=True, user_names="local-part") as server:
        assert b"DidSet" in server.spamd(tell_request(ham, "spam", f"User: {name}"))
        wait_for(lambda: server.points(ham, f"User: {name}") >= 5)
        assert server.milter(ham, to=[ANN])["X-Spam-Verdict"] == "spam"
    assert authors(trained_db) == ["ann"]
