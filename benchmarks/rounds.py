"""What one watcher over many users' Maildirs costs, in CPU time and memory.

    python -m benchmarks.rounds CORPUS/index

Each Maildir is filled as in `benchmarks.watch`. In a busy round, every user has one new message.
"""

import argparse
import os
import resource
import time
from contextlib import closing
from types import SimpleNamespace

from benchmarks.lived import load
from benchmarks.watch import distinct, fill
from tests.servers.sandbox import open_folder
from tests.watch.harness import Watch
from tests.watch.owners import SEEN, MaildirOwner


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("index", metavar="CORPUS_INDEX")
    parser.add_argument("--users", type=int, default=200)
    parser.add_argument("--messages", type=int, default=2000, help="for each user")
    options = parser.parse_args()
    spam, ham = load(options.index)

    with open_folder() as folder:
        owners = [MaildirOwner(folder / f"user{n}" / "Maildir") for n in range(options.users)]
        for owner in owners:
            fill(owner.root, {"spam": spam, "ham": ham}, options.messages)
        site = SimpleNamespace(location=f"{folder}/{{user}}/Maildir", options={})
        print(f"| {options.users} users of {options.messages:,} messages | CPU time |\n|---|---|")
        with closing(Watch(site, folder / "store.db", restarts=False, quiet=True)) as watch:
            timed("First round", watch)
            for owner in owners:
                owner.deliver(distinct(ham[0]), "INBOX", [SEEN])
            timed("Busy round", watch)
            timed("Quiet round", watch)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"| Peak memory, with the corpus | {peak} MB |")


def timed(name, watch):
    time.sleep(2.1)  # until then, a folder's time stamp is not trusted
    began = cpu_seconds()
    watch()
    print(f"| {name} | {cpu_seconds() - began:.2f} s |", flush=True)


def cpu_seconds():
    return sum(os.times()[:4])  # with the workers'


if __name__ == "__main__":
    main()
