"""A private Dovecot with IMAP and LMTP. Any user logs in with PASSWORD. Needs root."""

import imaplib
import re
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.servers.sandbox import Unavailable, program, running

PASSWORD = "secret"
IMAP_PORT, LMTP_PORT = 1143, 2424

CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = /dev/stderr
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
auth_username_format = %Ln
postmaster_address = postmaster@example.test
mail_location = maildir:~/Maildir
mail_fsync = never
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid=nobody gid=nogroup home={folder}/home/%n allow_all_users=yes
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap_port}
  }}
}}
service anvil {{
  chroot =
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp_port}
  }}
}}
namespace inbox {{
  inbox = yes
}}
"""


def header(stored, name):
    """Each value of a header in a delivered message."""
    head = stored.partition(b"\n\n")[0].decode("latin-1")
    return re.findall(rf"(?im)^{name}: ?(.*)", head)


@dataclass(frozen=True)
class Dovecot:
    folder: Path

    def login(self, user):
        """An IMAP session, to use in a `with` block."""
        session = imaplib.IMAP4("127.0.0.1", IMAP_PORT, timeout=20)
        session.login(user, PASSWORD)
        return session

    def files(self, user, mailbox="INBOX"):
        """The message files in one of a user's mailboxes."""
        maildir = self.folder / "home" / user / "Maildir"
        if mailbox != "INBOX":
            maildir /= f".{mailbox}"
        return [*maildir.glob("new/*"), *maildir.glob("cur/*")]


@contextmanager
def dovecot(folder, extra_config=""):
    """Run Dovecot in a new `folder`. Call it inside `private_network`."""
    command = program("dovecot")
    for part in ("imap", "lmtp"):
        if not Path("/usr/lib/dovecot", part).exists():
            raise Unavailable(f"dovecot-{part}d is not installed")
    (folder / "home").mkdir(parents=True)
    shutil.chown(folder / "home", "nobody")
    config = CONFIG.format(
        folder=folder, password=PASSWORD, imap_port=IMAP_PORT, lmtp_port=LMTP_PORT
    )
    (folder / "dovecot.conf").write_text(config + extra_config)
    with running([command, "-F", "-c", folder / "dovecot.conf"], folder / "log", IMAP_PORT):
        yield Dovecot(folder)
