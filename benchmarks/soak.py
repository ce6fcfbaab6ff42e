"""Does memory stay flat, and is all mail delivered, when parts of the daemon are killed?

    python -m benchmarks.soak CORPUS_INDEX...

The second part starts Postfix and Dovecot on a private loopback, and needs root.
"""

import os
import re
import signal
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, cycle, islice
from pathlib import Path

from benchmarks.load import (
    Load,
    corpus_parser,
    http_scripts,
    memory_mb,
    milter_scripts,
    run,
    spamd_scripts,
    spread,
)
from benchmarks.tables import table
from spamfilter import SpamFilter
from spamfilter.sources.finding import read_index
from tests.servers.clients import tell_request
from tests.servers.daemon import daemon
from tests.servers.dovecot import dovecot
from tests.servers.postfix import postfix, send
from tests.servers.sandbox import open_folder, private_network, recipe, wait_for
from tests.support import state

WORKERS = 2
STEPS = 10


def main():
    parser = corpus_parser(__doc__)
    parser.add_argument("--messages", type=int, default=50_000, help="for the memory run")
    parser.add_argument("--deliveries", type=int, default=2000, help="through Postfix")
    options = parser.parse_args()

    rows = [(Path(p), label) for index in options.indexes for label, p in read_index(str(index))]
    mail = [(path.read_bytes(), label) for path, label in spread(rows, 6000)]
    with open_folder() as folder:
        with SpamFilter(folder / "store.db") as spam_filter:
            spam_filter.train_many(mail[::3])
        memory_run(folder, mail, options.messages)
        with private_network():
            lost = delivery_run(folder, [raw for raw, _ in mail[1::3]], options.deliveries)
    if lost:
        raise SystemExit(f"{lost} messages were lost")


def memory_run(folder, mail, count):
    messages = [raw for raw, _ in mail]
    stop, taught, load, rows = threading.Event(), [], Load(), []
    with daemon(
        folder, folder / "store.db", workers=WORKERS, http=f"unix:{folder}/http.sock"
    ) as server:

        def teach():
            for raw, label in cycle(mail[2::3]):
                if stop.wait(0.02):
                    return
                with suppress(ConnectionError):  # the killed worker may have held it
                    if b"DidSet" in server.spamd(tell_request(raw, label)):
                        taught.append(label)

        spamd = spamd_scripts(folder / "spamd.sock", messages)
        milter = milter_scripts(folder / "milter.sock", messages)
        http = http_scripts(folder / "http.sock", messages)
        scripts = cycle(chain.from_iterable(zip(spamd, milter, http, strict=True)))
        survivor, victim = server.pids("worker")
        with ThreadPoolExecutor(1) as pool:
            teacher = pool.submit(teach)
            try:
                for step in range(1, STEPS + 1):
                    if step == STEPS // 2 + 1:
                        threading.Timer(0.1, os.kill, (victim, signal.SIGKILL)).start()
                    run(load, islice(scripts, count // STEPS), concurrency=8)
                    sizes = [f"{memory_mb(pid):.1f}" for pid in (survivor, *server.pids("trainer"))]
                    counts = [
                        f"{len(load.latencies):,}",
                        load.failed,
                        len(taught),
                        model_keys(folder),
                    ]
                    rows.append([*counts, len(server.pids("worker")) - WORKERS, *sizes])
            finally:
                stop.set()
            teacher.result()
        delay = max(lesson_delay(folder, server, raw) for raw, _ in spread(mail[1::3], 10))
        unscored = len(re.findall(r"id=\S+ error=", server.log))
    columns = [
        "Answered",
        "Cut off",
        "Lessons",
        "Model keys",
        "Workers replaced",
        "Other worker, MB",
    ]
    table("Memory, with a worker killed midway", [*columns, "Trainer, MB"], rows)
    print(f"Passed unscored: {unscored}. A lesson from outside took effect within {delay:.2f} s.\n")


def lesson_delay(folder, server, raw):
    """Seconds from a lesson's commit until the daemon's score shows it."""
    with SpamFilter(folder / "store.db") as spam_filter:
        was_spam = spam_filter.classify(raw).log_odds > 0
        spam_filter.train(raw, "ham" if was_spam else "spam", correction=True)
        start = time.perf_counter()
        expected = spam_filter.judgement(raw).points
    wait_for(lambda: server.points(raw) == expected)
    return time.perf_counter() - start


def model_keys(folder):
    """Lessons add keys, and a worker needs about 32 bytes for each."""
    with SpamFilter(folder / "store.db") as spam_filter:
        return f"{state(spam_filter).keys:,}"


def delivery_run(folder, messages, count):
    """Send mail while the daemon runs, dies and returns. Return how many messages were lost."""
    numbered = [
        b"X-Soak: %d\n" % number + re.sub(rb"\AFrom .*\n", b"", raw)
        for number, raw in enumerate(islice(cycle(messages), count))
    ]
    setup = (folder, folder / "store.db")
    settings = {"workers": WORKERS, "milter": "127.0.0.1:7831"}
    with (
        dovecot(folder / "dovecot") as mailboxes,
        postfix(folder / "postfix", recipe("postfix/main.cf")),
        ThreadPoolExecutor(8) as senders,
    ):
        alone = smtp_ms(numbered[:100])
        with daemon(*setup, **settings) as server:
            filtered = smtp_ms(numbered[:100])
            sendings = [senders.submit(send, raw, "reader") for raw in numbered]
            sendings[count // 2].result()
            for pid in (server.process.pid, *server.pids("worker"), *server.pids("trainer")):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        with daemon(*setup, **settings):
            refused = sum(sending.exception() is not None for sending in sendings)
        with suppress(TimeoutError):
            wait_for(lambda: len(mailboxes.files("reader")) >= count - refused, seconds=60)
        heads = [path.read_bytes().partition(b"\n\n")[0] for path in mailboxes.files("reader")]
    delivered = {re.search(rb"X-Soak: (\d+)", head)[1] for head in heads}
    tagged = sum(b"\nX-Spam-Verdict: " in head for head in heads)
    table(
        "Through Postfix, with the whole daemon killed midway and restarted",
        ["Sent", "Refused", "Delivered", "Duplicates", "Tagged"],
        [[count, refused, len(delivered), len(heads) - len(delivered), tagged]],
    )
    print(f"An SMTP session, median ms: {filtered:.1f} with the milter, {alone:.1f} without.")
    return count - len(delivered)


def smtp_ms(messages):
    """Shows any stall between Postfix and the milter, which a load generator would not have."""
    times = []
    for raw in messages:
        start = time.perf_counter()
        send(raw, "timed")
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


if __name__ == "__main__":
    main()
