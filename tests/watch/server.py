"""A private Dovecot that speaks IMAP over TLS, and can be restarted."""

import subprocess
from contextlib import ExitStack, contextmanager

from tests.servers.dovecot import IMAP_PORT, dovecot
from tests.servers.sandbox import open_folder, private_network, program, running

PORT = 1993
# Each loopback address admits to different abilities.
FULL, NO_MOVE, BARE, MISNAMED = "127.0.0.1", "127.0.0.2", "127.0.0.3", "127.0.0.4"

CONFIG = """
listen = {FULL}, {NO_MOVE}, {BARE}, {MISNAMED}
ssl = yes
ssl_cert = <{folder}/cert.pem
ssl_key = <{folder}/key.pem
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
auth_username_chars =
mail_max_userip_connections = 0
service imap-login {{
  service_count = 0
  inet_listener imaps {{
    port = {PORT}
  }}
}}
service anvil {{
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
namespace inbox {{
  separator = /
  mailbox Quarantine {{
    special_use = \\Junk
  }}
  mailbox Everything {{
    special_use = \\All
  }}
}}
local {NO_MOVE} {{
  imap_capability = IMAP4rev1 IDLE UIDPLUS
}}
local {BARE} {{
  imap_capability = IMAP4rev1
}}
"""


class Server:
    def __init__(self, folder, resources):
        self.folder = folder / "dovecot"
        self.certificate = folder / "cert.pem"
        self._resources = resources

    def stop(self):
        """Stop the server, and with it every session."""
        self.admin("kick", "*")
        self._resources.close()

    def start(self):
        command = [program("dovecot"), "-F", "-c", self.folder / "dovecot.conf"]
        self._resources.enter_context(running(command, self.folder / "log", IMAP_PORT))

    def admin(self, *arguments):
        command = [program("doveadm"), "-c", self.folder / "dovecot.conf", *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout

    def maildir(self, user):
        return self.folder / "home" / user / "Maildir"


@contextmanager
def imap_server():
    """Run the server on a network of its own. Raises Unavailable if it cannot run here."""
    with private_network(), open_folder() as folder, ExitStack() as resources:
        names = ",".join(f"IP:{address}" for address in (FULL, NO_MOVE, BARE))
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
        request += f" -subj /CN=test -addext subjectAltName={names} -keyout key.pem -out cert.pem"
        command = [program("openssl"), *request.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        config = CONFIG.format(
            folder=folder, PORT=PORT, FULL=FULL, NO_MOVE=NO_MOVE, BARE=BARE, MISNAMED=MISNAMED
        )
        resources.enter_context(dovecot(folder / "dovecot", config))
        yield Server(folder, resources)
