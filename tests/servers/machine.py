"""A Debian mail server to administer as root: this system, under a layer that is thrown away.

It has its own mounts and processes, and Postfix and Dovecot run on Debian's own configuration.
The manual's commands run as they are written. Only these are stood in for, by stand_ins/:

- `apt-get install`, which only checks that the packages are there
- `python3 -m venv` and its `pip install`, which link to the package under test
- `systemctl` and `journalctl`, which run the unit's command as its user, and show its output
"""

import imaplib
import itertools
import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.servers.dovecot import PASSWORD
from tests.servers.nameserver import nameserver
from tests.servers.postfix import send
from tests.servers.sandbox import CONTRIB, Unavailable, answers, open_folder, program, wait_for

CHECKOUT = CONTRIB.parent
STAND_INS = Path(__file__).with_name("stand_ins")
DOVECOT_24 = Path("/opt/spamfilter-dovecot-2.4")
CLONE, SPOOL = "/srv/clone", "/var/spool/spamfilter/lessons"
SMTP, SUBMISSION, IMAP = 25, 587, 143
STEPS = [
    "1. Install and start the daemon",
    "2. Teach it your mail",
    "3. Have Postfix ask the daemon",
    "Check senders",
    "4. Have Dovecot file spam, and learn from moves",
]

LAYERS = """
mount -t tmpfs layers "$LAYERS"
layer() {
  mkdir -p "$LAYERS/upper$1" "$LAYERS/work$1"
  mount -t overlay layer -o "lowerdir=$2$1,upperdir=$LAYERS/upper$1,workdir=$LAYERS/work$1" "$1"
}
layer /usr "${UNPACKED:+$UNPACKED/usr:}"
for top in /etc /opt /var; do layer $top ""; done
for folder in /run /srv /var/spool /var/log; do mount -t tmpfs -o mode=755 empty $folder; done
for closed in $CLOSED; do layer $closed ""; chmod o+x $closed; done
if [ "$UNPACKED" ]; then
  for own in /usr/lib/dovecot /usr/share/dovecot; do mount --bind "$UNPACKED$own" $own; done
fi
echo nameserver 127.0.0.1 >/etc/resolv.conf
mkdir "$CLONE"
cp -r "$CONTRIB" "$CLONE"
echo ready
read -r until_the_test_ends
"""

POSTFIX = """
mkdir /var/spool/postfix
cp /usr/share/postfix/main.cf.debian /etc/postfix/main.cf
cp /usr/share/postfix/master.cf.dist /etc/postfix/master.cf
postconf myhostname=mx.example.test mydestination= inet_interfaces=127.0.0.1 inet_protocols=ipv4
postconf maillog_file=/var/log/postfix alias_maps= local_header_rewrite_clients= in_flow_delay=0
postconf smtpd_peername_lookup=no smtp_dns_support_level=disabled default_transport=discard
postconf mynetworks=192.0.2.1 smtpd_sasl_type=dovecot smtpd_sasl_path=private/auth
postconf virtual_mailbox_domains=example.test virtual_transport=lmtp:unix:private/dovecot-lmtp
postconf 'virtual_alias_maps=regexp:{{/^(.+)-and-(.+)@(.+)/ $$1@$$3,$$2@$$3}}'
postconf queue_run_delay=1s minimal_backoff_time=1s  # for mail that meets Dovecot's reload
postconf -M 'submission/inet=submission inet n - y - - smtpd -o smtpd_sasl_auth_enable=yes'
touch -d yesterday /etc/postfix/*.cf  # Postfix waits for a fresh file to settle
postfix start
"""

DOVECOT = """
rm -r /etc/dovecot
mkdir /etc/dovecot
cd /etc/dovecot
cp -r /usr/share/dovecot/dovecot.conf /usr/share/dovecot/conf.d .
rm conf.d/10-ssl.conf
: >conf.d/auth-system.conf.ext
cat >conf.d/92-site.conf
dovecot >/var/log/dovecot 2>&1
chmod 666 /var/log/dovecot  # dovecot-lda writes there as the recipient
"""

# What an administrator has set before spamfilter comes: Maildirs, logins, and sockets for Postfix.
SITE = r"""
ssl = no
listen = 127.0.0.1
log_path = /var/log/dovecot
mail_fsync = never
first_valid_uid = 1000
last_valid_uid = 60000
service lmtp {
  unix_listener /var/spool/postfix/private/dovecot-lmtp {
    user = postfix
  }
}
service auth {
  unix_listener /var/spool/postfix/private/auth {
    user = postfix
  }
}
namespace inbox {
  mailbox Rubbish {
    special_use = \Trash
  }
}
"""
SITE_BY_VERSION = {
    "2.3": f"""
mail_location = maildir:~/Maildir
plugin {{
  sieve_extensions = +vacation-seconds
}}
auth_username_format = %Ln
passdb {{
  driver = static
  args = password={PASSWORD}
}}
userdb {{
  driver = passwd
}}
""",
    "2.4": f"""
protocols = imap lmtp
sieve_extensions {{
  vacation-seconds = yes
}}
mail_driver = maildir
mail_home = /srv/%{{user}}
mail_path = ~/Maildir
mail_inbox_path = ~/Maildir
passdb static {{
  password = {PASSWORD}
}}
userdb passwd {{
}}
""",
}


def commands(page, heading, language="sh"):
    """The blocks of code that a page of the manual gives under a heading."""
    text = (CHECKOUT / "docs" / page).read_text(encoding="utf-8")
    section = re.search(rf"^##+ {re.escape(heading)}\n(.*?)(?=^##+ |\Z)", text, re.S | re.M)[1]
    blocks = re.findall(rf"^```{language}\n(.*?)^```", section, re.S | re.M)
    assert blocks, heading
    return blocks


class Machine:
    def __init__(self, init):
        self._init = init
        self._numbers = itertools.count(1)

    def path(self, inside):
        return Path(f"/proc/{self._init}/root{inside}")

    def run(self, script, stdin=b"", check=True):
        """Run commands as root, in the clone. Return what they print, or fail at the first."""
        enter = ["nsenter", "--target", str(self._init), "--mount", "--pid", f"--wdns={CLONE}"]
        path = f"{STAND_INS}:/usr/local/bin:/usr/sbin:/usr/bin"
        done = subprocess.run(
            [*enter, "bash", "-e", "-o", "pipefail", "-c", script],
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={"PATH": path, "HOME": "/root", "LANG": "C.UTF-8", "TESTED": sys.executable},
            timeout=120,
        )
        output = done.stdout.decode(errors="replace")
        assert not (check and done.returncode), f"{script}\n{output}\n{self.log('spamfilter')}"
        return output

    def follow(self, page, heading):
        for block in commands(page, heading):
            self.run(block)

    def set_up(self, sample, steps=STEPS):
        """Give alice some sorted mail, and follow the five-minute setup up to its check."""
        with self.login(self.add_user("alice")) as imap:
            imap.create("Junk")
            for raw, label in sample:
                imap.append("Junk" if label == "spam" else "INBOX", None, None, raw)
        for step in steps:
            self.follow("mail-server.md", step)
        wait_for(lambda: "SIGHUP" in self.log("dovecot") and "reload --" in self.log("postfix"))
        self.wait_for_lessons()

    def spamfilter(self, arguments, stdin=b""):
        return self.run(f"runuser -u spamfilter -- spamfilter {arguments}", stdin)

    def log(self, name):
        path = self.path(f"/var/log/{name}")
        return path.read_text(errors="replace") if path.exists() else ""

    def add_user(self, name=None):
        name = name or f"user{next(self._numbers)}"
        self.run(f"useradd --base-dir /srv --create-home {name}")
        return name

    def login(self, user):
        """An IMAP session, to use in a `with` block."""
        session = imaplib.IMAP4("127.0.0.1", timeout=20)
        session.login(user, PASSWORD)
        return session

    def mail(self, user):
        """A user's messages, as (mailbox, bytes), by the lasting part of each file's name."""
        maildir = self.path(f"/srv/{user}/Maildir")
        return {
            path.name.partition(":")[0]: (
                box.name[1:] if box != maildir else "INBOX",
                path.read_bytes(),
            )
            for box in (maildir, *maildir.glob(".*/"))
            for path in (*box.glob("new/*"), *box.glob("cur/*"))
        }

    def move(self, user, source, target):
        with self.login(user) as imap:
            imap.select(source)
            assert imap.uid("MOVE", "1:*", target)[0] == "OK"

    def spooled(self):
        """The label and the user of each lesson that waits, in order."""
        files = sorted(self.path(SPOOL).iterdir())
        return [file.read_bytes().partition(b"\n")[0].decode() for file in files]

    def wait_for_lessons(self):
        wait_for(lambda: not any(self.path(SPOOL).glob("*")), 60)
        time.sleep(1)  # the daemon promises that a lesson takes effect within this time

    def lessons(self, user):
        """The labels of a user's lessons."""
        lines = self.spamfilter(f"--user {user} history --json 2>/dev/null").splitlines()
        return [json.loads(line)["label"] for line in lines]

    def deliver(self, raw, *users, alias=False, login=None, **envelope):
        """Send one message to some users. Return (mailbox, bytes) for each, or for the only one."""
        before = {user: self.mail(user) for user in users}
        names = ["-and-".join(users)] if alias else users
        send(raw, *names, port=SUBMISSION if login else SMTP, login=login, **envelope)

        def arrival(user):
            return [found for name, found in self.mail(user).items() if name not in before[user]]

        arrived = [wait_for(lambda user=user: arrival(user))[0] for user in users]
        return arrived if len(users) > 1 else arrived[0]


def _closed_folders():
    """The outermost folders that keep other accounts from this Python, or from the checkout."""
    closed = set()
    for needed in (Path(sys.base_prefix), Path(sys.prefix), CHECKOUT):
        folders = [*reversed(needed.resolve().parents), needed.resolve()]
        closed.update([str(each) for each in folders if not each.stat().st_mode & 1][:1])
    return " ".join(closed)


@contextmanager
def machine(dovecot_version):
    """Boot a machine whose mail servers run. Call it inside `private_network`."""
    for name in (
        "postfix",
        "dovecot",
        "sievec",
        "spamc",
        "swaks",
        "opendkim",
        "opendmarc",
        "systemd-sysusers",
    ):
        program(name)
    if dovecot_version == "2.4" and not DOVECOT_24.exists():
        raise Unavailable("Dovecot 2.4 is not unpacked; .ci/install-servers unpacks it")
    with nameserver(), open_folder() as layers:
        environment = {
            "PATH": "/usr/sbin:/usr/bin",
            "LAYERS": layers,
            "CLONE": CLONE,
            "CONTRIB": CONTRIB,
            "CLOSED": _closed_folders(),
            "UNPACKED": DOVECOT_24 if dovecot_version == "2.4" else "",
        }
        # When this shell's input closes it ends, and takes every process of the machine with it.
        unshare = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "bash", "-ec", LAYERS]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(unshare, env=environment, **pipes) as outer:
            if outer.stdout.readline() != b"ready\n":
                raise Unavailable("private mounts need root, and overlayfs")
            children = subprocess.check_output([program("pgrep"), "--parent", str(outer.pid)])
            booted = Machine(int(children))
            booted.run(POSTFIX)
            booted.run(DOVECOT, (SITE + SITE_BY_VERSION[dovecot_version]).encode())
            wait_for(lambda: answers(SMTP) and answers(IMAP))
            assert booted.run("dovecot --version").startswith(dovecot_version)
            yield booted
