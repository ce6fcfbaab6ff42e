"""A mailbox as its owner's mail client and the delivery agent use it. Mail is named by content."""

import os
import re
import socket
from itertools import count

from imapclient import IMAPClient, imap_utf7

from spamfilter.watch.mailbox import FILED_KEYWORD
from tests.servers.dovecot import IMAP_PORT, PASSWORD
from tests.watch.server import PORT

FOLDERS = ("Junk", "Trash", "Archive", "Drafts", "Lists", "Sent")
SEEN, DELETED = r"\Seen", r"\Deleted"
FLAGGED, ANSWERED = r"\Flagged", r"\Answered"
_LETTERS = {SEEN: "S", DELETED: "T", FLAGGED: "F", ANSWERED: "R"}
_UNSHOWN = (b"\\Recent", FILED_KEYWORD.encode())
_numbers = count(1)


class Owner:
    def move(self, raw, source, target):
        self.copy(raw, source, target)
        self.delete(raw, source)

    def folders_of(self, raw):
        """The folder of each copy, including copies that are flagged as deleted."""
        return sorted(folder for folder, mail, _ in self.contents() if mail == raw)


class MaildirOwner(Owner):
    """With `mbsync`, the layout is Verbatim, and names carry a UID."""

    def __init__(self, root, mbsync=False, folders=FOLDERS):
        self.root, self.mbsync = root, mbsync
        self.location, self.options, self.places = str(root), {}, {}
        for folder in ("INBOX", *folders):
            self.create(folder)

    def create(self, folder):
        dotted = "." + imap_utf7.encode(folder).decode().replace("/", ".")
        name = folder if self.mbsync else "" if folder == "INBOX" else dotted
        self.places[folder] = self.root / name
        for part in ("tmp", "new", "cur"):
            (self.places[folder] / part).mkdir(parents=True)

    def deliver(self, raw, folder="INBOX", flags=()):
        number = next(_numbers)
        name = f"{1700000000 + number}.{number}.host" + (f",U={number}" if self.mbsync else "")
        staged = self.places[folder] / "tmp" / name
        staged.write_bytes(raw)
        self._put(staged, folder, name, flags)

    def copy(self, raw, source, target):
        self.deliver(raw, target, self._flags(self._find(raw, source)))

    def delete(self, raw, folder):
        self._find(raw, folder).unlink()

    def flag(self, raw, folder, *flags):
        file = self._find(raw, folder)
        self._put(file, folder, file.name.partition(":")[0], {*self._flags(file), *flags})

    def renumber(self, folder):
        for file in self._files(folder):
            os.rename(file, file.with_name(f"{next(_numbers)}{file.name}"))

    def contents(self):
        return sorted(
            (folder, file.read_bytes(), sorted(self._flags(file)))
            for folder in self.places
            for file in self._files(folder)
        )

    def _put(self, file, folder, name, flags):
        known = self._keywords(self.places[folder])
        if added := [flag for flag in flags if flag not in _LETTERS and flag not in known]:
            known += added
            lines = "".join(f"{index} {word}\n" for index, word in enumerate(known))
            (self.places[folder] / "dovecot-keywords").write_text(lines)
        letters = sorted(_LETTERS.get(flag) or chr(97 + known.index(flag)) for flag in flags)
        place = f"cur/{name}:2,{''.join(letters)}" if flags else f"new/{name}"
        os.rename(file, self.places[folder] / place)

    def _keywords(self, place):
        file = place / "dovecot-keywords"
        return file.read_text().split()[1::2] if file.exists() else []

    def _flags(self, file):
        letters = file.name.partition(":2,")[2]
        known = self._keywords(file.parent.parent)
        words = [known[ord(letter) - 97] for letter in re.findall("[a-z]", letters)]
        return [flag for flag, letter in _LETTERS.items() if letter in letters] + words

    def _files(self, folder):
        return sorted([*self.places[folder].glob("new/*"), *self.places[folder].glob("cur/*")])

    def _find(self, raw, folder):
        return next(file for file in self._files(folder) if file.read_bytes() == raw)


class ImapOwner(Owner):
    def __init__(self, server, host, folders=FOLDERS):
        self.server, self.user = server, f"user{next(_numbers)}"
        self.location = f"imaps://{self.user}@{host}:{PORT}"
        password = server.folder / "password"
        password.write_text(f"{PASSWORD}\n")
        self.options = {"ca_file": str(server.certificate), "password_file": str(password)}
        self.connect()
        for folder in folders:
            self.create(folder)

    def connect(self):
        self.client = IMAPClient("127.0.0.1", IMAP_PORT, ssl=False, timeout=20)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.login(self.user, PASSWORD)

    def create(self, folder):
        self.client.create_folder(folder)

    def deliver(self, raw, folder="INBOX", flags=()):
        self.client.append(folder, raw, flags)

    def copy(self, raw, source, target):
        self.client.copy(self._find(raw, source), target)

    def delete(self, raw, folder):
        uids = self._find(raw, folder)
        self.client.add_flags(uids, [DELETED])
        self.client.uid_expunge(uids)

    def flag(self, raw, folder, *flags):
        self.client.add_flags(self._find(raw, folder), flags)

    def renumber(self, folder):
        validity = self.client.folder_status(folder)[b"UIDVALIDITY"] + 1000
        self.client.logout()
        update = ("mailbox", "update", "-u", self.user, "--uid-validity", str(validity), folder)
        self.server.admin(*update)
        self.connect()
        assert self.client.folder_status(folder)[b"UIDVALIDITY"] == validity

    def contents(self):
        return sorted(
            (folder, raw, flags)
            for _, _, folder in self.client.list_folders()
            for raw, flags in self._mail(folder, readonly=True).values()
        )

    def _mail(self, folder, readonly=False):
        if not self.client.select_folder(folder, readonly)[b"EXISTS"]:
            return {}
        replies = self.client.fetch(self.client.search(), ["BODY.PEEK[]", "FLAGS"])
        return {
            uid: (
                reply[b"BODY[]"].replace(b"\r\n", b"\n"),
                sorted(flag.decode() for flag in reply[b"FLAGS"] if flag not in _UNSHOWN),
            )
            for uid, reply in replies.items()
            if reply.get(b"BODY[]") is not None  # or a watcher has just moved it
        }

    def _find(self, raw, folder):
        return [next(uid for uid, (mail, _) in self._mail(folder).items() if mail == raw)]
