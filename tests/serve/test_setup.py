"""The five-minute setup, made by the manual's own commands, on Dovecot 2.3 and 2.4."""

import itertools
import json
import random
import re
import string
from contextlib import contextmanager

import pytest

from spamfilter.cli.inputs import messages
from tests.conftest import SAMPLE
from tests.servers.dovecot import header
from tests.servers.machine import SUBMISSION, commands, machine
from tests.servers.nameserver import DOMAIN, REMOTE, signed, standings
from tests.servers.postfix import send
from tests.servers.sandbox import private_network, wait_for

pytestmark = pytest.mark.server

PAGE = "mail-server.md"
FORGED_HAM = b"X-Spam-Flag: NO\nx-spam-status: No,\n\tscore=-50.0\n"
FORGED_SPAM = b"X-Spam-Flag: YES\nX-SPAM-FLAG : YES\nX-Spam-Level: *********\n"
STATUS = b"X-Spam-Status: Yes, score=50.0\n"

serials = itertools.count()


@pytest.fixture(scope="module", params=["2.3", "2.4"])
def server(request, sample):
    with private_network(), machine(request.param) as booted:
        booted.set_up(sample)
        yield booted


@pytest.fixture
def user(server):
    return server.add_user()


@pytest.fixture
def other(server):
    return server.add_user()


@pytest.fixture
def spam(spam):
    return spam.partition(b"\n")[2]  # Postfix removes the Return-Path


@pytest.fixture
def ham(ham):
    return ham.partition(b"\n")[2]


def resent(raw, sender=None):
    """A new message with the same text. Unless told, it is from someone whom no test has met."""
    serial = next(serials)
    sender = sender or f"writer@host{serial}.example"
    raw = re.sub(rb"(?im)^From:.*", f"From: {sender}".encode(), raw, count=1)
    return re.sub(rb"(?im)^Message-ID:.*", b"Message-ID: <%d@example.net>" % serial, raw, count=1)


def newsletter():
    """Issues of a newsletter in words of its own, so that its lessons touch no other test."""
    serial = next(serials)
    letters = random.Random(serial)
    words = " ".join("".join(letters.choices(string.ascii_lowercase, k=7)) for _ in range(60))
    raw = f"From: x\nMessage-ID: x\nSubject: {words[:31]}\n\n{words}\n".encode()
    return lambda: resent(raw, f"news@letter{serial}.example")


def box(delivered):
    return delivered[0]


def as_sent(stored, raw):
    """Whether only delivery's own headers stand before the message's bytes."""
    added = stored.removesuffix(raw)
    names = set(re.findall(rb"(?m)^([^\s:]+)", added))
    return added != stored and names == {
        b"Return-Path",
        b"Delivered-To",
        b"Received",
        b"Authentication-Results",
    }


@contextmanager
def daemon_down(server):
    server.run("systemctl stop spamfilter")
    try:
        yield
    finally:
        server.run("systemctl start spamfilter")


@contextmanager
def lessons_held(server):
    """Keep lessons in the spool, which is quicker than stopping the daemon."""
    pid = re.findall(r"spool started, pid (\d+)", server.log("spamfilter"))[-1]
    server.run(f"kill -STOP {pid}")
    try:
        yield
    finally:
        server.run(f"kill -CONT {pid}")


def test_the_check_step_finds_gtube_in_junk(server):
    server.follow(PAGE, "5. Check")
    wait_for(lambda: [b for b, raw in server.mail("alice").values() if b"GTUBE" in raw] == ["Junk"])
    log = server.run("journalctl -u spamfilter")
    assert re.search(r"milter id=(\w+) .*verdict=spam(?s:.*)spamd id=\1 .*verdict=spam", log)
    assert not re.search("Error|Fatal|Panic", server.log("dovecot"))


def test_step_two_learned_mail_that_the_daemon_cannot_read(server):
    assert "denied" in server.run("runuser -u spamfilter ls /srv/alice/Maildir", check=False)
    again = server.spamfilter(
        f"--user alice train --shared --spam {SAMPLE}/spam.mbox --ham {SAMPLE}/ham.mbox"
    )
    assert "0 new, 0 moved, 60 already known" in again


def test_a_mailbox_is_printed_message_for_message(server, user):
    raws = [
        b"Subject: 1\n\n\nFrom me\n>From you\n\f\nFrom \xff\f\nmailbox-guid: 0\ntext:\nTo: a\n\f\n",
        b"Subject: 2\n\nno end",
        b"Subject: 3\n\n.\n",
    ]
    for raw in raws:
        server.run(f"doveadm save -u {user}", raw)
    server.run(f"contrib/dovecot/print-mbox {user} INBOX >/srv/printed")
    printed = messages([str(server.path("/srv/printed"))], pytest.fail)
    assert [each.raw.rstrip() for each in printed] == [raw.rstrip() for raw in raws]


def test_mail_is_filed_by_our_verdict_and_not_by_a_forged_one(server, user, spam, ham):
    mailbox, stored = server.deliver(FORGED_HAM + spam, user)
    assert (mailbox, header(stored, "X-Spam-Flag")) == ("Junk", ["YES"])
    assert len(header(stored, "X-Spam-Status")) == 1
    assert stored.endswith(spam)

    mailbox, stored = server.deliver(FORGED_SPAM + STATUS + ham, user)
    assert (mailbox, header(stored, "X-Spam-Verdict")) == ("INBOX", ["ham"])
    assert b"x-spam-flag" not in stored.lower()
    assert stored.endswith(ham)


def test_odd_and_large_mail_is_delivered_whole(server, user):
    raw = b"From:  a@example.net\nSUBJECT:odd\n \t spacing \n\n.dot \n\xe9\xff\nFrom here\n\n"
    raw += b"filler line\n" * 250_000
    stored = server.deliver(raw, user)[1]
    assert stored.startswith(b"X-Spam-")  # the user's own verdict stands above delivery's headers
    assert stored.endswith(raw)


def test_a_move_changes_that_users_next_delivery(server, user):
    issue = newsletter()
    assert box(server.deliver(issue(), user)) == "INBOX"
    server.move(user, "INBOX", "Junk")
    server.wait_for_lessons()
    assert box(server.deliver(issue(), user)) == "Junk"


def test_co_recipients_who_disagree_each_get_their_way(server, user, other):
    issue = newsletter()

    def boxes(*users, alias=False):
        raw = signed(resent(issue(), f"news@{DOMAIN}"))
        return [*map(box, server.deliver(raw, *users, alias=alias, client=REMOTE))]

    for _ in range(2):  # two junkings mark a verified sender, whatever the model makes of the words
        assert boxes(user, other) == ["INBOX", "INBOX"]
    server.move(user, "INBOX", "Junk")
    server.move(user, "Junk", "INBOX")
    server.move(other, "INBOX", "Junk")
    server.wait_for_lessons()
    assert (server.lessons(user), server.lessons(other)) == (["ham"] * 2, ["spam"] * 2)
    assert boxes(user, other) == boxes(user, other, alias=True) == ["INBOX", "Junk"]
    assert boxes(other, user) == ["Junk", "INBOX"]


def test_the_sites_and_the_users_sender_lists_apply(server, user, ham):
    server.follow(PAGE, "Senders who are always or never spam")

    def boxes():
        return [*map(box, server.deliver(resent(ham, "news@offers.example"), user, "alice"))]

    wait_for(lambda: boxes() == ["Junk", "INBOX"])


def test_a_rescue_into_any_folder_but_trash_teaches_ham(server, user):
    # Rubbish is known only by its special use.
    thrown_away = ["Trash", "Rubbish", "Rubbish.2024", "deleted items", "&MLQw33ux-", "Spam"]
    rescued = ["INBOX", "Archive", "Work.Invoices", "Trashy novels", "Binders"]
    with server.login(user) as imap, lessons_held(server):
        imap.append("Junk", None, None, newsletter()())
        imap.append("INBOX", None, None, newsletter()())
        assert server.spooled() == [f"spam {user}"]
        imap.select("Junk")
        for target in [*thrown_away, "Junk.Old", *rescued]:
            imap.create(f'"{target}"')
            before = server.spooled()
            assert imap.copy("1", f'"{target}"')[0] == "OK"
            taught = server.spooled()[len(before) :]
            assert taught == ([f"ham {user}"] if target in rescued else []), target
        imap.select("Trash")
        assert imap.copy("1", "INBOX")[0] == "OK"
        assert len(server.spooled()) == 1 + len(rescued)
    server.wait_for_lessons()
    assert server.lessons(user) == ["ham"]


def test_a_users_own_rules_overrule_the_filing(server, user, spam):
    overrule, leave = commands(PAGE, "Their own Sieve rules", "sieve")
    order = resent(spam).replace(b"Subject: ", b"Subject: [orders] ", 1)

    def rules(script):
        server.run(f"doveadm sieve put -u {user} -a rules", script.encode())

    rules(overrule)
    mailbox, stored = server.deliver(order, user)
    assert (mailbox, header(stored, "X-Spam-Flag")) == ("INBOX", ["YES"])
    assert box(server.deliver(resent(spam), user)) == "Junk"
    rules(overrule.replace("\n", f"\n{leave}", 1))
    assert box(server.deliver(order, user)) == "Junk"


def test_outgoing_mail_is_not_judged_and_its_recipients_are_never_junked(server, user, other, spam):
    invoice = resent(spam, f"{user}@example.test")
    mailbox, stored = server.deliver(invoice, other, login=user)
    assert mailbox == "INBOX"
    assert as_sent(stored, invoice)

    def answer(*users):
        # Links to the signer's own domain would speak for the message.
        pitch = spam.replace(b"fast-profit.example.net", b"fast-profit.example.com")
        return server.deliver(signed(resent(pitch, friend)), *users, client=REMOTE)

    friend = f"{user}.friend@{DOMAIN}"

    def is_known():
        mailbox, stored = answer(user)
        return mailbox == "INBOX" and "known-sender" in header(stored, "X-Spam-Reasons")[0]

    # Earlier tests have rescued this very pitch, so the model alone may be unsure of it.
    assert not is_known()
    letter = f"From: {user}@example.test\nTo: {friend}\nSubject: hello\n\nHello.\n"
    send(letter.encode(), friend, port=SUBMISSION, login=user)
    wait_for(is_known)
    assert "known-sender" in header(answer(user, other)[1][1], "X-Spam-Reasons")[0]


def test_mail_from_a_local_program_is_not_judged(server, user, spam):
    server.run(f"sendmail {user}@example.test", FORGED_SPAM + spam)
    [(mailbox, stored)] = wait_for(lambda: server.mail(user)).values()
    assert (mailbox, b"x-spam" in stored.lower()) == ("INBOX", False)


def test_while_the_daemon_is_down_mail_arrives_and_lessons_wait(server, user, other, spam, ham):
    first = newsletter()()
    with daemon_down(server):
        for forged, raw in ((b"", spam), (FORGED_SPAM, ham), (FORGED_SPAM + STATUS, ham)):
            mailbox, stored = server.deliver(forged + raw, other)
            assert mailbox == "INBOX"
            assert as_sent(stored, raw)
        server.deliver(first, user)
        for route in (("INBOX", "Junk"), ("Junk", "INBOX"), ("INBOX", "Junk")):
            server.move(user, *route)
        assert server.spooled() == [f"spam {user}", f"ham {user}", f"spam {user}"]

        def attempt(command, groups):
            ids = f"--reuid {other} --regid {other} --groups {groups}"
            lessons = "/var/spool/spamfilter/lessons"
            return server.run(f"setpriv {ids} {command.format(lessons)}", check=False)

        # A user has no way in. The processes that Dovecot runs for one can only add lessons.
        assert "denied" in attempt("touch {}/mine", other)
        assert attempt("cat {}/*", "spamfilter").count("denied") == 3
        assert attempt("rm -f {}/*", "spamfilter").count("not permitted") == 3
    server.wait_for_lessons()
    assert server.lessons(user) == ["spam"]
    assert box(server.deliver(first, user)) == "Junk"


def test_the_spool_is_bounded_for_each_user_and_for_all(server, user, other):
    hook = server.path("/etc/dovecot/spamfilter/spamfilter-learn")
    original = hook.read_text()
    hook.write_text(re.sub("room_for_all=.*", "room_for_all=96 room_for_one=64", original))
    with lessons_held(server):
        for login in (user, other):
            with server.login(login) as imap:
                for _ in range(3):
                    assert imap.append("Junk", None, None, newsletter()())[0] == "OK"
        hook.write_text(original)
        assert server.spooled() == [f"spam {user}", f"spam {user}", f"spam {other}"]
    assert (len(server.mail(user)), len(server.mail(other))) == (3, 3)
    wait_for(lambda: server.log("dovecot").count("the spool is full") == 3)


def test_dovecot_lda_files_by_the_verdict_that_it_is_given(server, user, spam):
    server.run(f"runuser -l {user} -c /usr/lib/dovecot/dovecot-lda", b"X-Spam-Flag: YES\n" + spam)
    assert [*map(box, server.mail(user).values())] == ["Junk"]


def test_spamc_from_a_script(server, user):
    tag, teach = commands(PAGE, "Asking the daemon from a script")[0].splitlines()
    server.path("/srv/clone/message.eml").write_bytes(newsletter()())
    assert "X-Spam-Verdict: " in server.run(tag)
    server.run(teach.replace("alice", user))
    assert server.lessons(user) == ["spam"]


def test_doctor_mends_a_store_that_root_created(server):
    server.run("install -d -m 700 -o spamfilter /srv/stores")
    doctor = "spamfilter --config /dev/null --db /srv/stores/store.db doctor"
    server.run(doctor.replace("doctor", f"train --spam {SAMPLE}/new/spam-en.eml"))
    assert re.search("note +permissions +the store belongs to root", server.run(doctor))
    said = server.run(f"runuser -u spamfilter -- {doctor}", check=False)
    assert re.search("fault +permissions +the store belongs to root", said)
    server.run(re.search("fix: as root, run (.*)", said)[1])
    assert "owned by spamfilter" in server.run(f"runuser -u spamfilter -- {doctor}")


def test_the_servers_checks_reach_the_filter_and_forged_ones_do_not(server, user):
    def deliver(raw, **envelope):
        return server.deliver(raw, user, **envelope)[1]

    assert standings(deliver) == ["verified", "suspect", "suspect"]


def test_a_users_script_may_use_the_extensions_that_ours_and_the_site_need(server, user, ham):
    script = """require ["editheader", "fileinto", "special-use", "vacation-seconds"];
        addheader "X-Mine" "yes";
        fileinto :specialuse "\\\\Junk" "INBOX";"""
    server.run(f"doveadm sieve put -u {user} -a rules", script.encode())
    mailbox, stored = server.deliver(ham, user)
    assert (mailbox, header(stored, "X-Mine")) == ("Junk", ["yes"])


def test_an_administrator_finds_a_message_asks_why_and_releases_it(server, spam):
    def invoices():
        return sorted(b for b, raw in server.mail("alice").values() if b"Your invoice" in raw)

    invoice = re.sub(rb"(?m)^Subject:.*", b"Subject: Your invoice", resent(spam), count=1)
    assert box(server.deliver(invoice, "alice")) == "Junk"
    wait_for(lambda: "Your invoice" in server.spamfilter("--user alice verdicts"))
    said = server.run(commands(PAGE, "Running the other commands")[0])
    assert re.search(r"(?s)Your invoice.*\nspam +\S+ -", said)
    assert b"spamfilter-export" in server.path("/srv/clone/backup.jsonl").read_bytes()
    assert server.run("stat -c %a backup.jsonl") == "600\n"

    server.follow(PAGE, "Release a message")
    assert invoices() == ["INBOX"]
    server.wait_for_lessons()
    mailbox, stored = server.deliver(invoice, "alice")
    assert (mailbox, header(stored, "X-Spam-Reasons")[0][:6]) == ("INBOX", "taught")


def test_a_release_moves_nothing_that_was_not_clearly_meant(server, user, spam):
    for _ in range(2):
        assert box(server.deliver(resent(spam), user)) == "Junk"
    release = f"contrib/dovecot/refile release {user}"
    assert "refile release [--yes]" in server.run(release, check=False)
    assert "no message matches" in server.run(f"{release} subject absent", check=False)
    assert "Nothing was moved" in server.run(f"{release} all")
    assert [*map(box, server.mail(user).values())] == ["Junk"] * 2
    assert server.lessons(user) == []


def test_a_phishing_wave_is_found_in_every_mailbox_and_junked(server, user, other):
    def boxes(name):
        return sorted(map(box, server.mail(name).values()))

    subject = b"Subject: =?utf-8?q?=1B[2J_=C2=9Bpay?= user=alice "
    wave, good = newsletter(), newsletter()()
    copies = [resent(wave(), f"hr{n}@payroll-update.example") for n in range(3)]
    copies = [raw.replace(b"Subject: ", subject) for raw in copies]
    server.run(f"doveadm mailbox create -u {other} Work Sent")
    places = [(user, "INBOX"), (other, "Work"), (other, "Sent"), (user, "INBOX")]
    for (name, mailbox), raw in zip(places, [*copies, good], strict=True):
        server.run(f"doveadm save -u {name} -m {mailbox}", raw)

    show, junk = commands(PAGE, "Junk a phishing wave")[0].splitlines()
    *listed, advice = server.run(show).splitlines()
    assert sorted(line.split()[0] for line in listed) == sorted([user, other])
    assert all(line.isprintable() for line in listed)
    assert (boxes(user), "--yes" in advice) == (["INBOX", "INBOX"], True)

    server.run(junk)
    assert (boxes(user), boxes(other)) == (["INBOX", "Junk"], ["Junk", "Sent"])
    assert ("Junk", copies[0]) in server.mail(user).values()
    server.wait_for_lessons()
    assert server.lessons(user) == server.lessons(other) == ["spam"]


def test_what_step_two_once_taught_in_nobodys_name_can_be_taken_back(server, user):
    server.run(f"doveadm save -u {user}", newsletter()())
    piped = f"contrib/dovecot/print-mbox {user} INBOX | runuser -u spamfilter -- spamfilter"
    assert "1 new" in server.run(f"{piped} train --ham -")
    server.run(f"{piped} forget -")
    assert "1 new" in server.run(f"{piped} train --ham -")
    server.run(f"{piped} forget -")


def test_what_step_two_took_from_a_user_goes_with_them(server):
    """This comes last, as it leaves the filter untrained."""

    def authors():
        lines = server.spamfilter("history -n 0 --json 2>/dev/null").splitlines()
        return [json.loads(line)["author"] for line in lines]

    assert authors().count("alice") >= 60
    server.spamfilter("--user alice forget --everything")
    assert not {"alice", "", None} & set(authors())
