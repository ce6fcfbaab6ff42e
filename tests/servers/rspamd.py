"""A private rspamd milter with one rule. It checks senders by the DNS at 127.0.0.1. Needs root."""

import shutil
from contextlib import contextmanager

from tests.servers.sandbox import program, recipe, running

MILTER_PORT = 11332
TRIGGER = "rspamd dislikes this"

RULE = f"""
rspamd_config:register_symbol{{ name = 'DISLIKED', score = 10, callback = function(task)
  return task:get_header('Subject') == '{TRIGGER}'
end }}
"""

CONFIG = """
lua = "{folder}/rule.lua";
options {{
  pidfile = "{folder}/pid"; tempdir = "{folder}"; cache_file = "{folder}/symbols";
  filters = "dkim"; disable_hyperscan = true; disable_monitoring = true;
  url_tld = "{folder}/tlds";
  dns {{ nameserver = ["127.0.0.1:53"]; timeout = 5s; retransmits = 1; }}
}}
logging {{ type = "console"; }}
actions {{ reject = 999; add_header = 6; }}
modules {{
  path = "/usr/share/rspamd/plugins/milter_headers.lua";
  path = "/usr/share/rspamd/plugins/spf.lua";
  path = "/usr/share/rspamd/plugins/dmarc.lua";
}}
dkim {{ dkim_cache_size = 2k; }}
spf {{ spf_cache_size = 2k; }}
dmarc {{ reporting {{ enabled = false; }} }}
milter_headers {{
  {recipe}
  local_headers = ["x-spam-status", "x-spamd-result"];
}}
worker "rspamd_proxy" {{
  count = 1; bind_socket = "127.0.0.1:{port}"; milter = yes;
  upstream "local" {{ default = yes; self_scan = yes; }}
}}
"""


@contextmanager
def rspamd(folder):
    """Run rspamd in a new `folder`. Call it inside `private_network`."""
    command = [program("rspamd"), "--no-fork", "-u", "_rspamd", "-g", "_rspamd"]
    folder.mkdir()
    shutil.chown(folder, "_rspamd")
    (folder / "rule.lua").write_text(RULE)
    (folder / "tlds").write_text("net\n")
    headers = recipe("rspamd/milter_headers.conf", {"]": ', "x-spam-status", "x-spamd-result"]'})
    (folder / "rspamd.conf").write_text(
        CONFIG.format(folder=folder, port=MILTER_PORT, recipe=headers)
    )
    command += [
        f"--var={name}={folder}" for name in ("DBDIR", "RUNDIR", "CONFDIR", "LOCAL_CONFDIR")
    ]
    with running([*command, "-c", folder / "rspamd.conf"], folder / "log", MILTER_PORT):
        yield
