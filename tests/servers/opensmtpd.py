"""A private OpenSMTPD on the recipe in contrib/, which delivers to one Maildir. Needs root."""

import shutil
import smtplib
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.servers.sandbox import program, recipe, running

UNPACKED = Path("/opt/spamfilter-opensmtpd/usr")
SMTP_PORT, SUBMISSION_PORT = 25, 587
PASSWORD = "secret"

CONFIG = """
table aliases {{ postmaster = reader }}
table logins {{ ann = "{password}" }}
pki test cert "{folder}/cert.pem"
pki test key "{folder}/key.pem"
{recipe}
listen on 127.0.0.1 port {port} tls pki test auth <logins> filter "spamfilter"
"""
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
    openssl = program("openssl")
    certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=mx -keyout key.pem -out cert.pem"
    subprocess.run([openssl, *certify.split()], cwd=folder, check=True, capture_output=True)
    password = subprocess.check_output([openssl, "passwd", "-6", PASSWORD], text=True).strip()
    ours = recipe("opensmtpd/smtpd.conf", {"0.0.0.0": "127.0.0.1"})
    config = CONFIG.format(folder=folder, password=password, recipe=ours, port=SUBMISSION_PORT)
    (folder / "smtpd.conf").write_text(config)
    script = START.format(unpacked=UNPACKED, folder=folder, command=command)
    with running([program("unshare"), "--mount", "sh", "-ec", script], folder / "log", SMTP_PORT):
        yield home / "Maildir"


def send(raw, login=None):
    """Send a message to reader, as a remote server would or as a user who logs in."""
    port = SUBMISSION_PORT if login else SMTP_PORT
    with smtplib.SMTP("127.0.0.1", port, local_hostname="out.example.net", timeout=30) as smtp:
        if login:
            context = ssl.create_default_context()
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            smtp.starttls(context=context)
            smtp.login(login, PASSWORD)
        smtp.sendmail("sender@example.net", ["reader@localhost"], raw.replace(b"\n", b"\r\n"))
