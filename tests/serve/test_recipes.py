"""The files in contrib/, each on its real mail server. test_setup.py has the setup as a whole."""

import os
import re
import shutil
import smtplib
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import dkim
import pytest

from spamfilter import SpamFilter
from spamfilter.mail.identity import identity
from tests.servers import exim, postfix
from tests.servers.daemon import Daemon, daemon
from tests.servers.dovecot import Dovecot, dovecot, header
from tests.servers.nameserver import key_record, nameserver, signed, standings
from tests.servers.sandbox import (
    CONTRIB,
    open_folder,
    private_network,
    program,
    recipe,
    running,
    wait_for,
)

FORGED_HAM = (
    b"X-Spam-Flag: NO\nx-spam-status: No,\n\tscore=-50.0\nX-SPAM-FLAG: NO\nX-Bogosity: Ham\n"
)
pytestmark = pytest.mark.server

FORGED_SPAM = b"X-Spam-Flag: YES\nX-Spam-Report: forged\nX-Spam-Flag: YES\n"
PORTS = [pytest.param(postfix.SMTP_PORT, id="postfix"), pytest.param(exim.SMTP_PORT, id="exim")]
INSTALLED = Path(sys.executable).with_name("spamfilter")
FILING = """
mail_plugins = sieve
plugin {{
  sieve_extensions = +special-use
  sieve_after = {script}
}}
"""


@dataclass(frozen=True)
class Site:
    db: Path
    daemon: Daemon
    dovecot: Dovecot

    def deliver(self, raw, user, port=postfix.SMTP_PORT, **envelope):
        """Send a message, and return the mailbox that it lands in and what is stored there."""

        def stored():
            boxes = ("INBOX", "Junk")
            return {
                (box, path.read_bytes()) for box in boxes for path in self.dovecot.files(user, box)
            }

        before = stored()
        postfix.send(raw, user, port=port, **envelope)
        return wait_for(lambda: stored() - before).pop()


@pytest.fixture(scope="module")
def site(trained_template):
    """Postfix and Exim, before a Dovecot that keeps their headers and files by them."""
    program("sievec"), program("exim4", exim.UNPACKED)
    with ExitStack() as stack:
        stack.enter_context(private_network())
        stack.enter_context(nameserver())
        folder = stack.enter_context(open_folder())
        db = Path(shutil.copy(trained_template, folder / "store.db"))
        # Exim's group stands in for the spamfilter group.
        options = {"milter": "127.0.0.1:7831", "socket_group": "Debian-exim"}
        server = stack.enter_context(
            daemon(folder, db, top={"authserv_id": "mx.example.test"}, **options)
        )
        filing = FILING.format(script=shutil.copy(CONTRIB / "dovecot/junk.sieve", folder))
        mailboxes = stack.enter_context(dovecot(folder / "dovecot", filing))
        stack.enter_context(postfix.postfix(folder / "postfix", recipe("postfix/main.cf")))
        sections = [
            recipe(f"exim/{name}.conf", {"/run/spamfilter": folder})
            for name in ("main", "acl_check_data", "acl_check_rcpt", "acl_check_dkim", "transport")
        ]
        stack.enter_context(exim.exim(folder / "exim", *sections))
        yield Site(db, server, mailboxes)


def score(raw):
    (status,) = header(raw, "X-Spam-Status")
    return float(re.fullmatch(r"(?:Yes|No), score=(\S+) required=5\.0", status)[1])


@pytest.mark.parametrize("port", PORTS)
def test_mail_is_filed_by_our_verdict_and_not_by_a_forged_one(site, port, spam, ham):
    mailbox, stored = site.deliver(FORGED_HAM + spam, f"filing{port}", port)
    assert (mailbox, header(stored, "X-Spam-Flag")) == ("Junk", ["YES"])
    assert header(stored, "X-Spam-Level") == ["*" * int(score(stored))]
    assert b"score=-50.0" not in stored
    assert not header(stored, "X-Bogosity")
    assert identity(stored) == identity(spam)
    assert len(header(stored, "Received")) == len(header(spam, "Received")) + 2  # SMTP and LMTP

    mailbox, stored = site.deliver(FORGED_SPAM + ham, f"filing{port}", port)
    assert (mailbox, header(stored, "X-Spam-Flag")) == ("INBOX", [])
    assert header(stored, "X-Spam-Verdict") == ["ham"]
    assert b"forged" not in stored


@pytest.mark.parametrize("gap", [" ", "\t", "\n ", "\n\t", " \n ", "\t\n \n "], ids=repr)
def test_exim_removes_a_verdict_with_a_gap_before_its_colon(site, ham, gap):
    names = ("X-Spam-Flag", "x-spam-status", "X-Spam-Level", "X-Spam-Verdict", "X-Spam")
    forged = "".join(f"{name}{gap}: YES forged\n" for name in names).encode()
    stored = site.deliver(forged + ham, "gaps", exim.SMTP_PORT)[1]
    assert b"forged" not in stored
    assert len(header(stored, "X-Spam-Status")) == 1
    assert identity(stored) == identity(ham)


def test_exim_passes_over_authenticated_mail_and_learns_whom_it_is_for(site, spam):
    mailbox, stored = site.deliver(spam, "colleague", exim.SMTP_PORT, login="ann")
    assert (mailbox, b"X-Spam" in stored) == ("INBOX", False)
    answer = b"From: colleague@example.test\nSubject: thanks\n\nThank you.\n"
    wait_for(lambda: "familiar-sender" in site.daemon.milter(answer)["X-Spam-Reasons"])


def test_exims_checks_reach_the_filter_and_forged_ones_do_not(site):
    def deliver(raw, **envelope):
        return site.deliver(raw, "checked", exim.SMTP_PORT, **envelope)[1]

    assert standings(deliver) == ["verified", "suspect", "suspect"]


def test_spamass_milter_passes_good_mail(network, folder, trained_db, spam, ham):
    # With "-r -1" it rejects whatever has an X-Spam-Flag.
    milter = [program("spamass-milter"), "-p", "inet:7900@127.0.0.1", "-r", "-1"]
    with (
        daemon(folder, trained_db),
        running([*milter, "--", "--socket", folder / "spamd.sock"], folder / "log", 7900) as peer,
        dovecot(folder / "dovecot") as mailboxes,
        postfix.postfix(folder / "postfix", "smtpd_milters = inet:127.0.0.1:7900"),
    ):
        postfix.send(ham, "reader")
        with pytest.raises(smtplib.SMTPDataError, match="550"):
            postfix.send(spam, "reader")
        (stored,) = wait_for(lambda: mailboxes.files("reader"))
        peer.kill()  # libmilter takes five seconds to notice a polite request
    assert score(stored.read_bytes()) < 0


def test_the_milter_scores_what_the_mailbox_will_hold(site, ham):
    # Once this is learned, its Received header is evidence like any other.
    lesson = site.deliver(b"Subject: first\n\nof its kind\n", "same")[1]
    with SpamFilter(site.db) as spam_filter:
        before = site.daemon.points(lesson)
        spam_filter.train(lesson, "spam", correction=True)
        wait_for(lambda: site.daemon.points(lesson) > before)
        stored = site.deliver(b"Subject: second\n\nunrelated words\n", "same")[1]
        bare = spam_filter.classify(stored[stored.index(b"Subject: second") :]).probability
        on_disk = spam_filter.classify(stored).probability
        spam_filter.forget(lesson)
    (by_milter,) = header(stored, "X-Spam-Probability")
    # The two Received headers may be a second apart.
    assert abs(float(by_milter) - on_disk) < abs(on_disk - bare) / 4
    queue_id = re.search(rb"with ESMTP id (\w+)", stored)[1].decode()
    assert f"milter id={queue_id} verdict=" in site.daemon.log


@pytest.mark.parametrize("port", PORTS)
def test_a_dkim_signature_still_verifies(site, port):
    record = key_record()
    raw = (
        b"From:  Ann <ann@example.net>\r\nSUBJECT:odd\r\n \t spacing  \r\nX-Spam-Flag: NO\r\n"
        b"To: reader@example.test\r\n\r\ntrailing space \r\n.dot\r\n\xc3\xa9\r\n\r\n"
    )
    strict = (b"simple", b"simple")
    stored = site.deliver(signed(raw, canonicalize=strict), f"dkim{port}", port)[1]
    assert len(header(stored, "X-Spam-Status")) == 1
    assert dkim.verify(stored, dnsfunc=lambda *_, **__: record)
    assert not dkim.verify(
        stored.replace(b"SUBJECT:", b"SUBJECT: "), dnsfunc=lambda *_, **__: record
    )


def test_large_mail_is_tagged_and_delivered_whole(site, spam):
    large = spam + b"filler line\n" * 250_000
    stored = site.deliver(large, "large")[1]
    assert header(stored, "X-Spam-Verdict")
    assert stored.endswith(large.partition(b"\n\n")[2])


@pytest.mark.parametrize("address", ["127.0.0.1 7830", "127.0.0.1 7832"], ids=["spamd", "http"])
def test_exims_rspamd_variant(network, folder, trained_db, spam, ham, address):
    acl = """
  warn spam = nobody:true
       add_header = X-Result: $spam_score $spam_action
  deny spam = nobody
"""
    with (
        daemon(folder, trained_db, spamd="7830", http="7832") as server,
        dovecot(folder / "dovecot") as mailboxes,
        exim.exim(folder / "exim", f"spamd_address = {address} variant=rspamd", acl),
    ):
        with pytest.raises(smtplib.SMTPDataError, match="550"):
            postfix.send(spam, "reader", port=exim.SMTP_PORT)
        postfix.send(ham, "reader", port=exim.SMTP_PORT)
        postfix.send(spam, "colleague", port=exim.SMTP_PORT, login="ann")
        (stored,) = wait_for(lambda: mailboxes.files("reader"))
        points = re.search(r"verdict=ham score=(\S+)", server.log)[1]
        assert header(stored.read_bytes(), "X-Result") == [f"{points} no action"]
        assert " skipped=outgoing " in server.log


def test_rejecting_and_a_daemon_that_is_down(network, folder, trained_db, spam, ham):
    with (
        dovecot(folder / "dovecot") as mailboxes,
        postfix.postfix(folder / "postfix", recipe("postfix/main.cf")),
    ):
        with daemon(folder, trained_db, "--reject-score", "5", milter="127.0.0.1:7831"):
            with pytest.raises(smtplib.SMTPDataError, match=r"550.*rejected as spam"):
                postfix.send(spam, "reader")
            postfix.send(ham, "reader")
        postfix.send(spam, "reader")
        wait_for(lambda: len(mailboxes.files("reader")) == 2)


def test_sigterm_waits_for_a_sender_who_is_halfway(network, folder, trained_db, spam):
    with (
        dovecot(folder / "dovecot") as mailboxes,
        postfix.postfix(folder / "postfix", recipe("postfix/main.cf")),
        daemon(folder, trained_db, milter="127.0.0.1:7831") as server,
        smtplib.SMTP("127.0.0.1", postfix.SMTP_PORT, "out.example.net", timeout=20) as smtp,
    ):
        smtp.helo(), smtp.mail("sender@example.net"), smtp.rcpt("reader@example.test")
        server.process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(1)
        smtp.data(spam.replace(b"\n", b"\r\n"))
        assert server.process.wait(10) == 0
        (stored,) = wait_for(lambda: mailboxes.files("reader"))
    assert header(stored.read_bytes(), "X-Spam-Flag") == ["YES"]


@pytest.mark.parametrize("agent", ["procmail", "maildrop"])
def test_delivery_agents(agent, folder, trained_db, spam, ham):
    for name in ("new", "cur", "tmp", ".Junk/new", ".Junk/cur", ".Junk/tmp"):
        (folder / "Maildir" / name).mkdir(parents=True)
    name = {"procmail": "procmail/procmailrc", "maildrop": "maildrop/mailfilter"}[agent]
    rules = recipe(name, {"/usr/local/bin/spamfilter": f"{INSTALLED} --db {trained_db}"})
    (folder / "rules").write_text(f"HOME={folder}\nDEFAULT={folder}/Maildir/\n{rules}")
    (folder / "rules").chmod(0o600)
    command = [program(agent), *(["-m"] if agent == "procmail" else []), folder / "rules"]
    for raw in (FORGED_HAM + spam, FORGED_SPAM + ham):
        subprocess.run(command, input=raw, check=True)
    for mailbox, raw in (("new", ham), (".Junk/new", spam)):
        (stored,) = (folder / "Maildir" / mailbox).iterdir()
        assert re.sub(rb"\A(X-Spam-.*\n)+", b"", stored.read_bytes()).rstrip() == raw.rstrip()


def test_sieves_filter(network, folder, trained_db, spam):
    # Dovecot's user may not be able to enter this Python's folder, so the command runs as
    # ours, with Dovecot's memory limit, at the far end of two pipes.
    program("sievec")
    for name in ("in", "out"):
        os.mkfifo(folder / name)
        (folder / name).chmod(0o666)
    paths = {
        "/usr/local/bin/spamfilter filter": f"/bin/sh -c 'cat >{folder}/in; cat {folder}/out'",
        "/etc/dovecot/spamfilter": folder / "sieve",
        "mail_access_groups = spamfilter": "",
        "judge.sieve": "tag.sieve",
    }
    (folder / "sieve").mkdir()
    for name in ("tag.sieve", "junk.sieve", "spamfilter-tag"):
        (folder / "sieve" / name).write_text(recipe(f"dovecot/{name}", paths))
        shutil.copymode(CONTRIB / "dovecot" / name, folder / "sieve" / name)
    config = re.sub(r"(?ms)^service .*?^}", "", recipe("dovecot/2.3.conf", paths))
    command = f"ulimit -v 262144; exec {INSTALLED} --db {trained_db} filter <in >out"
    with (
        dovecot(folder / "dovecot", config) as mailboxes,
        postfix.postfix(folder / "postfix"),
    ):
        postfix.send(FORGED_HAM + spam, "reader")
        subprocess.run(command, shell=True, cwd=folder, check=True, timeout=20)
        (stored,) = wait_for(lambda: mailboxes.files("reader", "Junk"))
    assert header(stored.read_bytes(), "X-Spam-Flag") == ["YES"]
    assert identity(stored.read_bytes()) == identity(spam)


def test_the_systemd_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / "spamfilter.service"
    unit.write_text(recipe("systemd/spamfilter.service", {"/usr/local/bin/spamfilter": INSTALLED}))
    analyze = program("systemd-analyze")
    verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, "spamfilter" in verified.stderr) == (0, False)
    # Exposure runs from 0 to 100.
    subprocess.run([analyze, "security", "--offline=true", "--threshold=20", unit], check=True)
