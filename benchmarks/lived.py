"""Live through a mailbox day by day, with `watch` filing and learning.

    python -m benchmarks.lived maildir CORPUS/index...
    python -m benchmarks.lived imap CORPUS/index... --starter CORPUS/index... --newsletters INDEX

Each class keeps its order. The earlier half is the past: up to 3,000 good messages, read, in four
folders, with one spam in 200 unnoticed among them, and 40 in Junk, of which 2 are good. The later
half arrives evenly over eight weeks, each day's mail at once. The owner then reads it all, junks
80% of the spam in the Inbox, rescues half of the junked good mail, and sorts half of the rest.
No provider junks anything. Each corpus gets a starter that is built without it and its relatives;
with no --starter, it gets none. Dovecot needs root. Exits with 1 if a target is missed.
"""

import argparse
import os
import random
import statistics
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from datetime import datetime
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from benchmarks import starters
from spamfilter.mail.identity import identity
from spamfilter.mail.normalising import normalise
from spamfilter.sources.finding import read_index
from tests.servers.sandbox import open_folder
from tests.watch.harness import DAY, Watch
from tests.watch.owners import SEEN, ImapOwner, MaildirOwner
from tests.watch.server import FULL, imap_server

DAYS = 56
OWN = ("INBOX/Work", "Lists", "Archive")
FOLDERS = ("Junk", "Trash", *OWN)


class OnDisk(MaildirOwner):
    def receive(self, raw, folder, flags, at):
        self.deliver(raw, folder, flags)

    def unread(self, folder):
        return [(file, file.read_bytes()) for file in sorted(self.places[folder].glob("new/*"))]

    def read_into(self, file, source, target):
        os.rename(file, self.places[target] / "cur" / f"{file.name}:2,S")


class OnServer(ImapOwner):
    def receive(self, raw, folder, flags, at):
        self.client.append(folder, raw, flags, datetime.fromtimestamp(at))

    def unread(self, folder):
        self.client.select_folder(folder)
        replies = self.client.fetch(self.client.search("UNSEEN"), ["BODY.PEEK[]"])
        return [(uid, reply[b"BODY[]"]) for uid, reply in replies.items()]

    def read_into(self, uid, source, target):
        self.client.add_flags([uid], [SEEN])
        if target != source:
            self.client.move([uid], target)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kind", choices=["maildir", "imap"])
    parser.add_argument("indexes", nargs="+", metavar="CORPUS_INDEX")
    starters.add_options(parser)
    parser.add_argument("--keep-starters", type=Path, metavar="FOLDER", help="build them only once")
    options = parser.parse_args()

    tallies = {}
    with ExitStack() as resources:
        server = resources.enter_context(imap_server()) if options.kind == "imap" else None
        for index in options.indexes:
            folder, name = resources.enter_context(open_folder()), starters.name_of(index)
            starter = starters.starter_for(name, options, options.keep_starters or folder)
            owner = (
                OnServer(server, FULL, FOLDERS) if server else OnDisk(folder / "m", False, FOLDERS)
            )
            with closing(Watch(owner, folder / "store.db", restarts=False, quiet=True)) as watch:
                watch.settings = watch.settings._replace(starter=starter)
                tallies[name] = live(watch, *load(index))
    return report(options.kind, tallies)


def load(index):
    mail = {"spam": [], "ham": []}
    for label, path in read_index(index):
        mail[label].append(normalise(Path(path).read_bytes()).replace(b"\0", b" "))
    return mail["spam"], mail["ham"]


def live(watch, spam, ham):
    """Count the mail that arrives by (period, label, whether it was filed)."""
    owner, chance = watch.owner, random.Random(1)
    (old_spam, spam), (old_ham, ham) = ((m[: len(m) // 2], m[len(m) // 2 :]) for m in (spam, ham))
    old_ham = old_ham[-3000:]
    junked = [*old_spam[-38:], *(old_ham.pop(chance.randrange(len(old_ham))) for _ in range(2))]
    for raw in chance.sample(old_spam[:-38], len(old_ham) // 200):
        old_ham.insert(chance.randrange(len(old_ham)), raw)
    seconds = count(int(time.time()) - DAY)  # no two messages arrive in the same one
    for raw in old_ham:
        owner.receive(raw, chance.choice(("INBOX", *OWN)), [SEEN], next(seconds))
    for raw in junked:
        owner.receive(raw, "Junk", [SEEN], next(seconds))

    labels = {identity(raw): "spam" for raw in spam} | {identity(raw): "ham" for raw in ham}
    tally, day = Counter(), 0
    clock = SimpleNamespace(time=lambda: time.time() + day * DAY)
    with patch("spamfilter.watch.watcher.time", clock):
        watch()
        for day in range(DAYS):
            for mail in (spam, ham):
                for raw in mail[len(mail) * day // DAYS : len(mail) * (day + 1) // DAYS]:
                    owner.receive(raw, "INBOX", [], next(seconds))
            watch()
            for folder in ("Junk", "INBOX"):
                for copy, raw in owner.unread(folder):
                    label = labels[identity(raw)]
                    tally["first" if day < 7 else "later", label, folder == "Junk"] += 1
                    # The same message meets the same luck in either kind of mailbox.
                    luck = random.Random(identity(raw))
                    owner.read_into(copy, folder, sorted_into(folder, label, luck))
            watch()
    assert tally.total() == len(spam) + len(ham), "some mail was lost, or seen twice"
    return tally


def sorted_into(folder, label, luck):
    if label == "spam":
        return "Junk" if luck.random() < 0.8 else folder
    return luck.choice(OWN) if luck.random() < 0.5 else folder


def report(kind, tallies):
    def filed(tally, period):
        return tally[period, "spam", True] / sum(
            tally[period, "spam", way] for way in (True, False)
        )

    def junked(tally):
        lost = sum(n for (_, label, way), n in tally.items() if label == "ham" and way)
        return lost, sum(n for (_, label, _), n in tally.items() if label == "ham")

    rows = {name: (filed(t, "first"), filed(t, "later"), *junked(t)) for name, t in tallies.items()}
    firsts, laters, losts, goods = zip(*rows.values(), strict=True)
    overall = statistics.mean(firsts), statistics.mean(laters), sum(losts), sum(goods)
    print(f"| {kind} | Spam filed, first week | Afterwards | Good mail junked |\n|---|---|---|---|")
    for name, (first, later, lost, good) in (rows | {"Overall": overall}).items():
        print(f"| {name} | {first:.1%} | {later:.1%} | {lost / good:.2%} ({lost} of {good:,}) |")
    print("| Target | 75% | 90% | 0.1% |")
    return overall[0] < 0.75 or overall[1] < 0.9 or overall[2] > 0.001 * overall[3]


if __name__ == "__main__":
    sys.exit(main())
