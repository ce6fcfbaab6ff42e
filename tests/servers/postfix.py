"""A private Postfix that takes SMTP for example.test and delivers by LMTP. Needs root."""

import os
import shutil
import smtplib
import subprocess
from contextlib import contextmanager

from tests.servers.dovecot import LMTP_PORT, PASSWORD
from tests.servers.sandbox import program, running

SMTP_PORT = 2525

MAIN = """
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = {folder}/log
maillog_file_prefixes = {folder}
myhostname = mx.example.test
mydestination =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
alias_maps =
alias_database =
smtpd_peername_lookup = no
lmtp_dns_support_level = disabled
default_transport = error:no outbound mail
smtpd_relay_restrictions = reject_unauth_destination
local_header_rewrite_clients =
in_flow_delay = 0
virtual_mailbox_domains = example.test
virtual_transport = lmtp:inet:[127.0.0.1]:{lmtp_port}
"""

MASTER = f"""
127.0.0.1:{SMTP_PORT} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
proxymap unix - - n - - proxymap
error unix - - n - - error
retry unix - - n - - error
lmtp unix - - n - - lmtp
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""


@contextmanager
def postfix(folder, extra_config=""):
    """Run Postfix in a new `folder`. Call it inside `private_network`."""
    control, postconf = program("postfix"), program("postconf")
    for name in ("etc", "queue", "data"):
        (folder / name).mkdir(parents=True)
    shutil.chown(folder / "data", "postfix")
    main = MAIN.format(folder=folder, lmtp_port=LMTP_PORT) + extra_config
    for name, text in (("main.cf", main), ("master.cf", MASTER)):
        (folder / "etc" / name).write_text(text)
        os.utime(folder / "etc" / name, (0, 0))  # Postfix waits for a fresh file to settle
    config = ["-c", folder / "etc"]
    subprocess.run([control, *config, "check"], check=True, capture_output=True)
    programs = subprocess.check_output([postconf, *config, "-h", "daemon_directory"], text=True)
    with running([f"{programs.strip()}/master", *config], folder / "log", SMTP_PORT):
        yield


def send(raw, *users, port=SMTP_PORT, login=None, sender="sender@example.net", client="127.0.0.1"):
    """Send a message by SMTP as a remote server would, or with a `login` as a mail client."""
    with smtplib.SMTP("127.0.0.1", port, "out.example.net", 30, (client, 0)) as smtp:
        if login:
            smtp.login(login, PASSWORD)
        wire = raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        sender = f"{login}@example.test" if login else sender
        smtp.sendmail(
            sender, [user if "@" in user else f"{user}@example.test" for user in users], wire
        )
