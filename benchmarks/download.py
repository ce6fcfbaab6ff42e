"""What `watch` downloads on its first day with a large Gmail account, counted by a proxy.

    python -m benchmarks.download CORPUS/index

Dovecot holds the account, and the proxy numbers its messages as Gmail does. Each is a message from
the corpus, filled out to a size drawn from a log-normal distribution, with a median of 30 kB. Each
is in All Mail and in the Inbox, a label or Sent, and a third of the Inbox is unread. Spam holds 500
more. After the first run, 300 messages arrive, in ten lots. The files are sparse, so the disk needs
about 1 GB. Dovecot needs root. Exits with 1 if a tenth of the account or more is downloaded.
"""

import argparse
import math
import os
import random
import sys
import time
from contextlib import closing
from itertools import count, cycle

from benchmarks.lived import load
from tests.servers.sandbox import open_folder
from tests.watch.harness import Watch
from tests.watch.owners import ImapOwner
from tests.watch.proxy import Proxy
from tests.watch.server import FULL, imap_server

PLACES = {".": 5, ".Work": 2, ".Lists": 2, ".Sent": 1}
MEDIAN_BYTES, SIGMA, MAX_BYTES = 30_000, 1.8, 25_000_000


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("index", metavar="CORPUS_INDEX")
    parser.add_argument("--gigabytes", type=float, default=10)
    options = parser.parse_args()
    spam, ham = map(cycle, load(options.index))
    chance, numbers, began = random.Random(1), count(), int(time.time()) - 1_000_000

    with open_folder() as folder, imap_server() as server, closing(Proxy(server)) as proxy:
        owner = ImapOwner(server, FULL, ("Spam", "Trash", "All Mail", "Work", "Lists", "Sent"))
        owner.client.logout()
        owner.location, root = proxy.location(owner.user), server.maildir(owner.user)
        proxy.act_as_gmail()

        def store(raw, places, flags):
            number = next(numbers)
            raw = b"Message-ID: <%d@example.org>\n%s" % (number, raw)
            raw = raw.replace(b"\nMessage-I", b"\nX-Was-I").replace(b"\n", b"\r\n")
            drawn = min(int(chance.lognormvariate(math.log(MEDIAN_BYTES), SIGMA)), MAX_BYTES)
            size = max(len(raw), drawn)
            name = f"{began + number}.M{number}.host,S={size},W={size}:2,{flags}"
            first, *others = (root / place / "cur" / name for place in places)
            first.write_bytes(raw)
            os.truncate(first, size)
            os.utime(first, (began + number,) * 2)
            for other in others:
                os.link(first, other)
            return size

        total = sum(store(next(spam), [".Spam"], "") for _ in range(500))
        while total < options.gigabytes * 1e9:
            [place] = chance.choices(list(PLACES), list(PLACES.values()))
            unread = place == "." and chance.random() < 1 / 3
            total += store(next(ham), [place, ".All Mail"], "" if unread else "S")
        print(f"{next(numbers):,} messages, {total / 1e9:.1f} GB", flush=True)

        with closing(Watch(owner, folder / "store.db", restarts=False, quiet=True)) as watch:
            watch()
            first_run, lessons = proxy.downloaded, len(watch.entries())
            for _ in range(10):
                for mail in (spam, ham, ham) * 10:
                    store(next(mail), [".", ".All Mail"], "")
                watch()
    print(f"First run: {first_run / 1e6:,.0f} MB, for {lessons:,} lessons")
    print(f"First day: {proxy.downloaded / 1e6:,.0f} MB; the target is under {total / 1e7:,.0f} MB")
    return proxy.downloaded >= total / 10


if __name__ == "__main__":
    sys.exit(main())
