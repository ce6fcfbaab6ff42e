"""HTTP with its real clients: rspamc, OpenSMTPD's filter, promtool, and a browser."""

import os
import smtplib
import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from spamfilter import SpamFilter
from tests.servers.daemon import daemon
from tests.servers.opensmtpd import SMTP_PORT, filtered_for_login, opensmtpd
from tests.servers.sandbox import program, wait_for

ADDRESS = "127.0.0.1:7832"

PAGE = """<iframe name=sink></iframe>
<form method=post enctype=text/plain target=sink action="%(url)s/learnspam">
<input name="Subject: a" value=b></form>
<script>
const body = "From: a@example.net\\nSubject: from a page\\n\\nwords\\n";
document.forms[0].submit();
navigator.sendBeacon("%(url)s/learnspam", body);
for (const referrerPolicy of ["no-referrer", "origin"])
  fetch("%(url)s/learnham", {method: "POST", mode: "no-cors", body, referrerPolicy});
fetch("%(url)s/checkv2", {method: "POST", body, headers: {User: "ann"}}).catch(() => {});
</script>"""


def lessons(db):
    with SpamFilter(db) as spam_filter:
        return spam_filter.status()[1:3]


def test_rspamc(network, folder, trained_db, spam, ham):
    def rspamc(raw, *options, at=ADDRESS):
        done = subprocess.run(
            [program("rspamc"), "-h", at, *options], input=raw, capture_output=True
        )
        return (done.stdout + done.stderr).decode()

    before = lessons(trained_db)
    with daemon(folder, trained_db, "--http", ADDRESS) as server:
        for options in ((), ("--compressed",)):
            shown = rspamc(spam + b"filler line\n" * 200_000 * len(options), *options)
            assert "Action: add header\nSpam: true\n" in shown
            assert "Symbol: SPAMFILTER_SPAM" in shown
        assert f"Score: {server.points(spam):.2f} / 5.00" in rspamc(spam, "--compressed")
        assert "Action: no action\nSpam: false\n" in rspamc(ham)
        assert "Action: no action" in rspamc(spam, "--user", "ann")
        assert "teaching over TCP is off" in rspamc(ham, "learn_spam")
        assert lessons(trained_db) == before
    path = folder / "http.sock"
    with daemon(folder, trained_db, http=f"unix:{path}"):
        assert "success = true" in rspamc(ham, "learn_ham", at=path)
        assert "success = true" in rspamc(spam, "--compressed", "learn_spam", at=path)
    assert lessons(trained_db) == (before[0] + 1, before[1] + 1)


def test_opensmtpd(network, folder, trained_db, spam, ham):
    def send(raw):
        with smtplib.SMTP("127.0.0.1", SMTP_PORT, "out.example.net", timeout=30) as smtp:
            smtp.sendmail("sender@example.net", ["reader@localhost"], raw.replace(b"\n", b"\r\n"))

    def delivered(raw, mailbox=""):
        send(raw)
        [path] = wait_for(lambda: list(maildir.glob("**/new/*")))
        assert path.parent.parent == maildir / mailbox
        text = path.read_bytes()
        path.unlink()
        assert text.endswith(raw.partition(b"\n\n")[2])
        return text.partition(b"\n\n")[0]

    with opensmtpd(folder / "smtpd") as maildir:
        checks = {"authserv_id": "mx"}
        with daemon(folder, trained_db, top=checks, http=ADDRESS, tell_over_tcp=True) as server:
            head = delivered(b"x-spam-flag: NO\n" + spam, ".Junk")
            assert b"\nX-Spam-Flag: YES\n" in head
            assert b"flag: NO" not in head
            head = delivered(b"X-Spam: yes\nX-SPAM-FLAG: YES\n" + ham + b".a dot\n")
            assert b"\nX-Spam-Verdict: ham\n" in head
            assert b"yes\n" not in head.lower()

            assert filtered_for_login(spam.decode(), "ann", "pal@example.org") == spam.decode()
            reply = b"From: pal@example.org\n" + spam.replace(b"From:", b"X-Was:", 1)
            reply = b"Authentication-Results: mx; dmarc=pass\n" + reply
            wait_for(lambda: server.points(reply) < 5)
            assert b"known-sender" in delivered(reply)
        with (
            daemon(folder, trained_db, http=ADDRESS, reject_score=5.0),
            pytest.raises(smtplib.SMTPDataError, match=r"550.*rejected as spam"),
        ):
            send(spam)


@pytest.mark.server
def test_promtool_accepts_the_metrics(folder, trained_db, spam):
    promtool = program("promtool", "/opt/spamfilter-promtool/usr/bin")
    with daemon(folder, trained_db, http=f"unix:{folder}/http.sock") as server:
        server.points(spam)
        wait_for(lambda: "model_age_seconds" in server.metrics())
        text = server.http("/metrics")[1]
    done = subprocess.run([promtool, "check", "metrics"], input=text, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_a_page_in_a_browser_cannot_teach(network, folder, trained_db, ham):
    (folder / "index.html").write_text(PAGE % {"url": f"http://{ADDRESS}"})
    site = HTTPServer(("127.0.0.1", 8000), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    flags = ["--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={folder}/profile"]
    flags += ["--virtual-time-budget=5000", "--dump-dom", *["--no-sandbox"] * (os.geteuid() == 0)]
    before = lessons(trained_db)
    with site, daemon(folder, trained_db, http=ADDRESS, tell_over_tcp=True) as server:
        command = [program("chromium"), *flags, "http://localhost:8000/"]
        subprocess.run(command, capture_output=True, check=True, timeout=90)
        site.shutdown()
        wait_for(lambda: server.log.count("web pages are not served") == 4)
        assert " http id=" not in server.log
        assert lessons(trained_db) == before
        assert server.http("/learnham", ham) == (200, {"success": True, "changed": True})
