"""A private Exim that takes SMTP for example.test and delivers by LMTP. Needs root."""

import shutil
from contextlib import contextmanager

from tests.servers.dovecot import LMTP_PORT, PASSWORD
from tests.servers.sandbox import program, running

SMTP_PORT = 2526
UNPACKED = "/opt/spamfilter-exim/usr/sbin"

CONFIG = """
primary_hostname = mx.example.test
spool_directory = {folder}/spool
log_file_path = {folder}/spool/%slog
pid_file_path = {folder}/spool/pid
local_interfaces = 127.0.0.1
daemon_smtp_ports = {smtp_port}
keep_environment =
tls_advertise_hosts =
acl_smtp_rcpt = acl_check_rcpt
acl_smtp_data = acl_check_data
{main}

begin acl
acl_check_rcpt:
{rcpt_acl}
  accept
acl_check_data:
{data_acl}
  accept
{dkim_acl}

begin authenticators
plain:
  driver = plaintext
  public_name = PLAIN
  server_condition = ${{if eq{{$auth3}}{{{password}}}}}
  server_set_id = $auth2

begin routers
mailboxes:
  driver = manualroute
  route_list = example.test 127.0.0.1
  self = send
  transport = dovecot

begin transports
dovecot:
  driver = smtp
  protocol = lmtp
  port = {lmtp_port}
{transport}
"""


@contextmanager
def exim(folder, main, data_acl, rcpt_acl="", dkim_acl="", transport=""):
    """Run Exim in a new `folder`. Call it inside `private_network`."""
    command = program("exim4", UNPACKED)
    (folder / "spool").mkdir(parents=True)
    shutil.chown(folder / "spool", "Debian-exim", "Debian-exim")
    config = CONFIG.format(
        folder=folder,
        smtp_port=SMTP_PORT,
        lmtp_port=LMTP_PORT,
        password=PASSWORD,
        main=main,
        rcpt_acl=rcpt_acl,
        dkim_acl=dkim_acl,
        data_acl=data_acl,
        transport=transport,
    )
    # Exim runs itself again to deliver, and would look for the copy that a package installs.
    (folder / "exim.conf").write_text(f"exim_path = {command}\n{config}")
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    script = 'mount --bind "$1/resolv.conf" /etc/resolv.conf && exec "$0" -C "$1/exim.conf" -bdf'
    with running(
        ["unshare", "--mount", "sh", "-c", script, command, folder], folder / "log", SMTP_PORT
    ):
        yield
