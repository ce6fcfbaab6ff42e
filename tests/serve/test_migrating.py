"""The commands of docs/migrating.md, on real servers. released/ holds the recipe of 0.1.0."""

import gzip
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from spamfilter import SpamFilter
from tests.servers import rspamd
from tests.servers.dovecot import header
from tests.servers.machine import CHECKOUT, CLONE, STEPS, commands, machine
from tests.servers.nameserver import standings
from tests.servers.sandbox import open_folder, private_network, program, wait_for
from tests.store.test_released import RELEASED
from tests.support import run

pytestmark = pytest.mark.server

PAGE = "migrating.md"

# What a site with rspamd has, renumbered as the page says.
RSPAMD_SITE = f"""
postconf smtpd_milters=inet:127.0.0.1:{rspamd.MILTER_PORT}
cd /etc/dovecot
echo 'require "fileinto"; if header :is "X-Spam" "Yes" {{ fileinto "Junk"; }}' >rspamd.sieve
sievec rspamd.sieve
printf 'plugin {{\\n sieve_after2 = /etc/dovecot/rspamd.sieve\\n}}\\n' >conf.d/93-rspamd.conf
"""

# The setup of 0.1.0, short of its daemon: that release's own code is not here to run.
OLD_SETUP = """
python3 -m venv /opt/spamfilter && /opt/spamfilter/bin/pip install .
ln -s /opt/spamfilter/bin/spamfilter /usr/local/bin/
install -D -m 644 old/systemd/spamfilter.sysusers /etc/sysusers.d/spamfilter.conf
systemd-sysusers
install -D -m 640 -g spamfilter old/spamfilter.toml /etc/spamfilter/config.toml
install -m 644 old/systemd/spamfilter.service /etc/systemd/system/
install -d -m 700 -o spamfilter /var/lib/spamfilter
install -m 600 -o spamfilter old/store.db /var/lib/spamfilter/
postconf smtpd_milters=inet:127.0.0.1:7831 milter_default_action=accept
postfix reload
install -d /etc/dovecot/spamfilter
cp old/dovecot/*.sieve old/dovecot/spamfilter-* /etc/dovecot/spamfilter/
cp old/dovecot/95-spamfilter.conf /etc/dovecot/conf.d/
sievec -c /etc/dovecot/dovecot.conf /etc/dovecot/spamfilter
doveadm reload
"""


@pytest.fixture(scope="module")
def beside(sample):
    """A site that has rspamd, and has taken spamfilter on trial."""
    with (
        private_network(),
        open_folder() as folder,
        rspamd.rspamd(folder / "rspamd"),
        machine("2.3") as server,
    ):
        server.run(RSPAMD_SITE)
        server.follow(PAGE, "Beside rspamd or SpamAssassin")
        server.run(commands(PAGE, "On trial")[0])
        server.set_up(sample, [step for step in STEPS if step != "Check senders"])
        yield server


def test_beside_rspamd_each_keeps_its_verdict_and_a_trial_files_nothing(beside, spam, ham):
    _, compare, trust = commands(PAGE, "On trial")
    mailbox, stored = beside.deliver(spam, "alice")
    assert (mailbox, header(stored, "X-Spamfilter-Flag")) == ("INBOX", ["YES"])
    assert [status[:3] for status in header(stored, "X-Spam-Status")] == ["No,"]
    assert header(stored, "X-Spamd-Result")

    disliked = re.sub(rb"(?m)^Subject:.*", f"Subject: {rspamd.TRIGGER}".encode(), ham, count=1)
    mailbox, stored = beside.deliver(b"X-Spamfilter-Flag: YES\n" + disliked, "alice")
    assert (mailbox, header(stored, "X-Spam")) == ("Junk", ["Yes"])
    assert (header(stored, "X-Spamfilter-Verdict"), header(stored, "X-Spamfilter-Flag")) == (
        ["ham"],
        [],
    )

    subjects = re.findall(r"hdr.subject: (.*)", beside.run(compare))
    assert subjects == [*header(spam, "Subject"), rspamd.TRIGGER]

    beside.run(trust)
    boxes = [beside.deliver(raw, "alice")[0] for raw in (spam, disliked, ham)]
    assert boxes == ["Junk", "Junk", "INBOX"]

    beside.run("systemctl stop spamfilter")
    mailbox, stored = beside.deliver(disliked, "alice")
    assert (mailbox, header(stored, "X-Spam-Status")[0][:4]) == ("Junk", "Yes,")
    assert beside.deliver(b"X-Spamfilter-Flag: YES\n" + ham, "alice")[0] == "INBOX"
    beside.run("systemctl start spamfilter")


def test_rspamds_checks_reach_the_filter_and_forged_ones_do_not(beside):
    def deliver(raw, **envelope):
        return beside.deliver(raw, beside.add_user(), **envelope)[1]

    assert standings(deliver) == ["verified", "suspect", "suspect"]


def test_sender_lists_come_over_from_spamassassin_and_rspamd(beside):
    files = {
        "/etc/spamassassin/local.cf": (
            "required_score 5\nwhitelist_from o'neil@a.example  *@b.example # old@a.example\r\n"
            "# whitelist_from off@a.example\n"
            "  welcomelist_from\tann@c.example *.d.example a*@e.example\n"
            "whitelist_from_rcvd x@f.example f.example\nblacklist_from *@g.example\n"
        ),
        "/etc/rspamd/local.d/allowed_senders.map": "# x\nh.example\n\nbob@i.example #\n/x.*/\n",
    }
    for name, text in files.items():
        beside.path(name).parent.mkdir(parents=True, exist_ok=True)
        beside.path(name).write_text(text)
    beside.follow(PAGE, "From SpamAssassin")
    beside.follow(PAGE, "From rspamd")
    listed = [json.loads(line) for line in beside.spamfilter("senders list --json").splitlines()]
    allowed = ["@b.example", "@h.example", "ann@c.example", "bob@i.example", "o'neil@a.example"]
    expected = {"@g.example": "block", **dict.fromkeys(allowed, "allow")}
    assert {row["entry"]: row["action"] for row in listed} == expected


def test_each_command_stands_for_bogofilters(tmp_path, trained_db, spam):
    page = (CHECKOUT / "docs" / PAGE).read_text(encoding="utf-8")
    rows = re.findall(r"\| `bogofilter (.*?)` \| `spamfilter (.*?)`", page)
    table = {options: ours for theirs, ours in rows for options in theirs.split("`, `")}

    def both(options):
        theirs = [program("bogofilter"), "-C", "-d", tmp_path, *options.split()]
        assert subprocess.run(theirs, input=spam, capture_output=True).returncode < 3
        words = table.pop(options).split()
        code, output, _ = run("--db", trained_db, *words, stdin=spam)
        with SpamFilter(trained_db) as spam_filter:
            status = spam_filter.status()
        return code, (status.spam - 30, status.ham - 30), output

    assert both("-s")[:2] == (0, (1, 0))
    assert "X-Spam-Verdict: spam" in both("-p -e")[2]
    assert both("-Sn")[:2] == (0, (0, 1))
    assert both("-t")[0] == 1
    assert both("-S")[:2] == (0, (0, 0))
    assert both("-n")[:2] == (0, (0, 1))
    assert not table


def test_upgrading_keeps_the_old_recipe_working_and_takes_up_the_new(network, unseen):
    spam, ham = unseen["spam-ja"], unseen["ham-en"]
    with machine("2.3") as server:
        old = shutil.copytree(Path(__file__).with_name("released"), server.path(f"{CLONE}/old"))
        store = gzip.decompress((RELEASED / "0001.db.gz").read_bytes())
        (old / "store.db").write_bytes(store)
        server.run(OLD_SETUP)
        ann, bob = server.add_user(), server.add_user()

        # The backup would upgrade the store here, where the new release has to make it.
        backup, upgrade = commands(PAGE, "Upgrading")[0].split("\n", 1)
        server.run(upgrade)
        assert [server.deliver(raw, ann)[0] for raw in (spam, ham)] == ["Junk", "INBOX"]
        server.move(ann, "INBOX", "Junk")
        wait_for(lambda: '"spam"' in server.spamfilter(f"history --author {ann} --json"))
        server.run(backup)

        server.follow(PAGE, "From 0.1.0")
        server.follow("mail-server.md", STEPS[-1])
        wait_for(lambda: server.log("dovecot").count("SIGHUP") == 2)
        assert server.deliver(spam, bob)[0] == "Junk"
        server.move(bob, "Junk", "INBOX")
        server.wait_for_lessons()
        assert server.lessons(bob) == ["ham"]
        assert "X-Spam-Verdict: ham" in server.deliver(spam, ann, bob)[1][1].decode("latin-1")
        server.spamfilter("doctor")
        assert "Error" not in server.log("dovecot")
