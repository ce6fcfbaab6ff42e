"""A private OpenSMTPD on the recipe in contrib/, which delivers to one Maildir. Needs root."""

import shutil
import subprocess
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from subprocess import PIPE

from tests.servers.sandbox import program, recipe, running

UNPACKED = Path("/opt/spamfilter-opensmtpd/usr")
SMTP_PORT, URL = 25, "http://127.0.0.1:7832"

ACCOUNTS = {"opensmtpd": 64001, "opensmtpq": 64002, "reader": 64003}
# Its paths and accounts are compiled in, so it gets a view of the file system to itself.
START = """
for name in /var/spool /var/lib /run; do mount -t tmpfs -o mode=755 none $name; done
mkdir -p /var/lib/opensmtpd/empty
mount --bind {unpacked}/libexec /usr/libexec
mount --bind {folder}/passwd /etc/passwd
mount --bind {folder}/group /etc/group
exec {command} -d -f {folder}/smtpd.conf
"""


@contextmanager
def opensmtpd(folder):
    """Run it in a new `folder`, and yield reader's Maildir. Call it inside `private_network`."""
    command = program("smtpd", str(UNPACKED / "sbin"))
    home = folder / "home"
    home.mkdir(parents=True)
    shutil.chown(home, ACCOUNTS["reader"], ACCOUNTS["reader"])
    accounts = {"root": 0, **ACCOUNTS}.items()
    (folder / "passwd").write_text("".join(f"{a}:x:{n}:{n}::{home}:/bin/sh\n" for a, n in accounts))
    (folder / "group").write_text("".join(f"{a}:x:{n}:\n" for a, n in accounts))
    config = recipe("opensmtpd/smtpd.conf", {"0.0.0.0": "127.0.0.1"})
    (folder / "smtpd.conf").write_text(f"table aliases {{ postmaster = reader }}\n{config}")
    script = START.format(unpacked=UNPACKED, folder=folder, command=command)
    with running([program("unshare"), "--mount", "sh", "-ec", script], folder / "log", SMTP_PORT):
        yield home / "Maildir"


def filtered_for_login(raw, login, recipient):
    """What the filter makes of a message from a user who has logged in.

    Logins need TLS, and that fails in Debian 12's OpenSMTPD, which predates its OpenSSL. So this
    tells the real filter what the server would, as smtpd-filters(7) describes.
    """
    reports = [
        ("link-connect", "laptop|pass|192.0.2.7:4000|127.0.0.1:587"),
        ("link-auth", f"{login}|pass"),
        ("tx-begin", "1a"),
        ("tx-rcpt", f"1a|ok|{recipient}"),
    ]
    lines = ["config|ready", *(f"report|0.6|0|smtp-in|{event}|1|{rest}" for event, rest in reports)]
    lines += [f"filter|0.6|0|smtp-in|data-line|1|2|{line}" for line in [*raw.splitlines(), "."]]
    command = [program("filter-rspamd", str(UNPACKED / "libexec/opensmtpd")), "-url", URL]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process:
        print(*lines, sep="\n", file=process.stdin, flush=True)
        answers = iter(process.stdout.readline, "filter-dataline|1|2|.\n")
        written = takewhile(bool, answers)  # or until it has died
        return "".join(line.split("|", 3)[3] for line in written if line.startswith("filter-data"))
