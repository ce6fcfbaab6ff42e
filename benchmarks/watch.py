"""`spamfilter watch` on a large mailbox: as a Maildir, or through Dovecot over TLS.

    python -m benchmarks.watch maildir CORPUS/index
    python -m benchmarks.watch imap CORPUS/index

The mailbox is the corpus over and over, each copy with its own Message-ID. All the ham is in the
Inbox, read, which is the worst case for finding one new message; a tenth of the mail is in Junk.
It polls every 15 s rather than 60, so that a short idle spell includes a poll.
Dovecot needs root. Exits with 1 if a target is missed.
"""

import argparse
import os
import re
import smtplib
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from itertools import count, cycle
from pathlib import Path

from watchdog.events import FileOpenedEvent, FileSystemEventHandler
from watchdog.observers import Observer

from spamfilter import SpamFilter
from spamfilter.mail.normalising import normalise
from spamfilter.sources.finding import read_index
from tests.servers.dovecot import LMTP_PORT
from tests.servers.sandbox import open_folder, wait_for
from tests.watch.harness import Watch
from tests.watch.owners import ImapOwner, MaildirOwner
from tests.watch.server import FULL, imap_server

DELIVERIES = 9
IDLE_SECONDS = 15
_numbers = count()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kind", choices=["maildir", "imap"])
    parser.add_argument("index", metavar="CORPUS_INDEX")
    parser.add_argument("--messages", type=int, default=100_000)
    options = parser.parse_args()
    corpus = {"spam": [], "ham": []}
    for label, path in read_index(options.index):
        corpus[label].append(normalise(Path(path).read_bytes()))

    with ExitStack() as resources:
        folder = resources.enter_context(open_folder())
        if options.kind == "imap":
            server = resources.enter_context(imap_server())
            owner = ImapOwner(server, FULL)
            root = server.maildir(owner.user)
        else:
            owner = MaildirOwner(root := folder / "mail")
        size = fill(root, corpus, options.messages)
        if options.kind == "imap":
            # A server that has been running has indexed its mail.
            server.admin("index", "-u", owner.user, "*")
            owner.client.logout()
        rows = measure(Watch(owner, folder / "store.db"), root, corpus["spam"])

    heading = f"{options.kind}, {options.messages:,} messages of {size / 1000:.1f} kB"
    print(f"| {heading} | Measured | Target | Met |\n|---|---|---|---|")
    for name, figure, target, met in rows:
        print(f"| {name} | {figure} | {target} | {'' if met is None else 'yes' if met else 'NO'} |")
    return any(met is False for *_, met in rows)


def distinct(raw):
    return b"Message-ID: <%d@example.org>\n%s" % (next(_numbers), raw)


def fill(root, corpus, messages):
    """Write the mailbox, and return the mean size of a message."""
    mail = {label: cycle(raws) for label, raws in corpus.items()}
    total = 0
    for number in range(messages):
        label, place = ("ham", "cur") if number % 10 else ("spam", ".Junk/cur")
        raw = distinct(next(mail[label]))
        sizes = f"S={len(raw)},W={len(raw) + raw.count(10) - raw.count(bytes([13, 10]))}"
        with open(f"{root}/{place}/{1600000000 + number}.M{number}.host,{sizes}:2,S", "wb") as file:
            file.write(raw)
        total += len(raw)
    os.sync()
    return total / messages


def measure(watch, root, spam):
    first_run = seconds_to_run(watch.command("--once"))
    learned = len(watch.entries())
    with SpamFilter(watch.db) as spam_filter:
        candidates = map(distinct, spam)
        new = (raw for raw in candidates if spam_filter.classify(raw).verdict == "spam")
        new = [next(new) for _ in range(DELIVERIES + 1)]
    with counting_reads(watch.owner, root) as reads:
        restart = seconds_to_run(watch.command("--once"))

    with watch.running(watch.db.with_name("log"), f"--poll={IDLE_SECONDS}s") as process:
        # The first delivery only shows that it has started.
        delays = [seconds_to_file(watch.owner, root, raw) for raw in new][1:]
        time.sleep(3)
        used = -cpu_seconds(process.pid)
        time.sleep(IDLE_SECONDS)
        used += cpu_seconds(process.pid)
        status = Path(f"/proc/{process.pid}/status").read_text()
    idle, memory = used / IDLE_SECONDS, int(re.search(r"VmRSS:\s*(\d+)", status)[1]) // 1024
    retraining = seconds_to_run([*watch.command()[:5], "retrain"])
    filing = f"median {statistics.median(delays):.2f} s, worst {max(delays):.2f} s of {len(delays)}"
    ratio = f"{retraining:.1f} s, {retraining / first_run:.2f} of the first run"
    return [
        ("First run", f"{first_run:.1f} s, {learned:,} lessons kept", "", None),
        ("New spam is filed in", filing, "under 1 s", max(delays) < 1),
        ("Idle", f"{idle:.2%} of a core, {memory} MB", "under 1%", idle < 0.01),
        ("Restart, to caught up", f"{restart:.1f} s", "under 5 s", restart < 5),
        ("Known messages read again", reads[0], "0", not reads[0]),
        ("Retraining", ratio, "faster than the first run", retraining < first_run),
    ]


def seconds_to_run(command):
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def seconds_to_file(owner, root, raw):
    """From the end of a delivery until the message is on disk in Junk."""
    junk = [root / ".Junk/new", root / ".Junk/cur"]
    time.sleep(1)

    def held():
        return sum(len(os.listdir(place)) for place in junk)

    def stamps():
        return [place.stat().st_mtime_ns for place in junk]

    before, quiet = held(), stamps()
    if isinstance(owner, ImapOwner):
        with smtplib.LMTP(FULL, LMTP_PORT, "client.example.test") as agent:
            agent.sendmail("", f"{owner.user}@example.test", raw.replace(b"\n", b"\r\n"))
    else:
        owner.deliver(raw)
    began = time.perf_counter()
    wait_for(lambda: stamps() != quiet and held() > before, 60)
    return time.perf_counter() - began


@contextmanager
def counting_reads(owner, root):
    """Count the messages that are read in the block, as the server or the kernel tells it."""
    reads = [0]
    if isinstance(owner, ImapOwner):

        def sessions():
            return re.findall(r"body_count=(\d+)", (owner.server.folder / "log").read_text())

        time.sleep(0.5)
        earlier = len(sessions())
        yield reads
        reads[0] = sum(map(int, wait_for(lambda: sessions()[earlier:])))
        return

    class Counter(FileSystemEventHandler):
        def on_opened(self, event):
            reads[0] += Path(event.src_path).parent.name in ("cur", "new")

    observer = Observer()
    observer.schedule(Counter(), str(root), recursive=True, event_filter=[FileOpenedEvent])
    observer.start()
    yield reads
    time.sleep(0.5)
    observer.stop()
    observer.join()


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    sys.exit(main())
