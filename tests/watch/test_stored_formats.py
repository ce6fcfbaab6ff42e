"""Mail as the real Dovecot stores it: compressed, encrypted, or in dbox files."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from spamfilter.errors import InputError
from spamfilter.watch.maildir import Maildir
from tests.servers.sandbox import Unavailable, program
from tests.sources.making import mail, raws

MESSAGE = mail(body=b"".join(b"line %d\n" % n for n in range(20_000)))  # several chunks of lz4
KEYS = "plugin {{\n mail_crypt_global_private_key = <{0}/key\n mail_crypt_save_version = 2\n"
KEYS += " mail_crypt_global_public_key = <{0}/key.pub\n}}\n"


class Account:
    def __init__(self, home):
        self.home, self.mail = home, home / "mail"

    def save(self, storage, settings=""):
        (self.home / "conf").write_text(
            f"base_dir = {self.home}/run\nssl = no\nstats_writer_socket_path =\nmail_uid = nobody\n"
            f"mail_gid = nogroup\nmail_location = {storage}:{self.mail}\n{settings}"
        )
        self.doveadm("save")

    def doveadm(self, *args):
        command = [program("doveadm"), "-c", self.home / "conf", *args]
        environment = {"USER": "nobody", "HOME": str(self.home)}
        subprocess.run(command, input=MESSAGE, env=environment, check=True, timeout=60)

    def export_as_told(self, refusal):
        command = re.search(r"`doveadm (.*)`", refusal)[1].replace("-u USER", "")
        self.doveadm(*command.replace("/PATH", f"{self.home}/out").split())
        return raws(self.home / "out")

    def watched(self):
        warnings = []
        mailbox = Maildir(str(self.mail), warnings.append)
        (inbox,) = mailbox.folders()
        found = mailbox.read(inbox.name, list(mailbox.listing(inbox.name)))
        return [raw for _, raw in found], warnings


@pytest.fixture
def account():
    try:
        program("doveadm")
    except Unavailable as reason:
        pytest.skip(str(reason))
    if os.geteuid():
        pytest.skip("Dovecot needs root")
    with tempfile.TemporaryDirectory() as home:  # pytest's own folders are closed to nobody
        shutil.chown(home, "nobody")
        yield Account(Path(home))


@pytest.mark.parametrize("method", ["gz", "bz2", "zstd", "lz4"])
def test_a_compressed_maildir_is_read(account, method):
    account.save("maildir", f"mail_plugins = zlib\nplugin {{\n zlib_save = {method}\n}}\n")
    (file,) = account.mail.glob("new/*")
    assert file.stat().st_size < len(MESSAGE)
    assert account.watched() == ([MESSAGE], [])
    assert raws(account.mail) == [MESSAGE]


def test_encrypted_mail_is_refused_with_a_command_that_exports_it(account):
    for command in (
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out key",
        "pkey -in key -pubout -out key.pub",
    ):
        subprocess.run(["openssl", *command.split()], cwd=account.home, check=True)
    account.save("maildir", "mail_plugins = mail_crypt\n" + KEYS.format(account.home))
    (refusal,) = raws(account.mail)
    messages, (warning,) = account.watched()
    assert (messages, warning.endswith(refusal)) == ([], True)
    assert account.export_as_told(refusal) == [MESSAGE]


@pytest.mark.parametrize("storage", ["sdbox", "mdbox"])
def test_dbox_is_refused_with_a_command_that_exports_it(account, storage):
    account.save(storage)
    (refusal,) = raws(account.mail)
    with pytest.raises(InputError, match="dbox format"):
        account.watched()
    assert account.export_as_told(refusal) == [MESSAGE]
