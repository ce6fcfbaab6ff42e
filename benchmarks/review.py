"""The review page and `verdicts` on a large store: `python -m benchmarks.review [STORE]`.

The store has a million verdicts for 500 users, and 100,000 lessons. Its mail is made of random
words, which is enough for timing. A STORE that is named is kept, and used again.
"""

import argparse
import random
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from datetime import date
from itertools import accumulate
from pathlib import Path
from string import ascii_lowercase
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

from benchmarks.processes import ENVIRONMENT, SPAMFILTER, seconds
from benchmarks.tables import table
from spamfilter import SpamFilter
from spamfilter.mail.verdict_headers import Judgement

VERDICTS, LESSONS, USERS = 1_000_000, 100_000, 500
BATCH = 5000  # what a busy daemon writes at once
NEEDLE = 55_000  # the verdict that has "acme" in it: so old that a search reads nearly all
RUNS = 5
PAGES = (
    "",
    "?user=user7@example.org",
    "mail",
    "mail?verdict=unsure&user=user499@example.org",
    "mail?verdict=spam&before=70000",
    "mail?user=nobody@example.org",
    "mail?search=acme",
    "mail?search=example",
    "mail?search=example&verdict=unsure&user=user499@example.org",
    "mail?search=example+acme",
    "mail?search=acme&user=user0@example.org",
    "mail?search=x%2Fy",  # too short for the Bloom filters, and found nowhere
    f"mail/{NEEDLE + 1}",
    "senders",
    "lessons",
    "overview",
    "overview?fresh",
)

chance = random.Random(0)
WORDS = ["".join(chance.choices(ascii_lowercase, k=chance.randint(3, 9))) for _ in range(50_000)]
WORDS = [word for word in WORDS if "acme" not in word]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
VOCABULARY = {"ham": WORDS, "spam": WORDS[:20] + WORDS[:19:-1]}


def words(count: int, label: str = "ham") -> str:
    """Return some words, a few of them common and most of them rare."""
    return " ".join(chance.choices(VOCABULARY[label], cum_weights=ZIPF, k=count))


def lessons() -> Iterator[tuple[bytes, str]]:
    """Yield short messages, each with new words. One in 500 has the wrong label."""
    for number in range(LESSONS):
        label, other = chance.sample(("spam", "ham"), 2)
        head = f"From: {words(1)}@{words(1, label)}.example\nSubject: {words(6, label)}\n"
        body = f"{words(80, label)} a{number} b{number} c{number}"
        yield f"{head}\n{body}".encode(), label if number % 500 else other


def record(spam_filter: SpamFilter, first: int, last: int) -> str:
    """Record some of 29 days' verdicts, and say how much CPU writing a row took."""
    fields = tuple((name, 1.5) for name in ("body", "pairs", "link", "sign", "header", "subject"))
    began, taken = int(time.time()) - 29 * 86400, 0.0
    for start in range(first, last, BATCH):
        rows, at = [], began + 29 * 86400 * min(start + BATCH, VERDICTS) // VERDICTS
        for number in range(start, start + BATCH):
            [verdict] = chance.choices(("ham", "spam", "unsure"), (60, 38, 2))
            domain = "acme.example" if number == NEEDLE else f"{words(1)}.example"
            judgement = Judgement(
                verdict,
                {"ham": 0.01, "unsure": 0.6, "spam": 1 - 0.03 * chance.random() ** 4}[verdict],
                fields=fields,
                standing="verified",
                standing_reason="passes DMARC",
                sender=f"{words(1)}@{domain}",
                name=words(2),
                subject=words(7),
                message_id=f"{chance.getrandbits(96):024x}@{domain}",
            )
            user = f"user{int(USERS * chance.random() ** 3)}@example.org"
            row = judgement.recorded(user, f"{chance.getrandbits(44):011X}")
            rows.append(row._replace(judged_at=at))
        counts = Counter((row.user, str(date.fromtimestamp(at)), row.verdict) for row in rows)
        before = time.process_time()
        spam_filter.verdicts.add("serve", counts, rows)
        taken += time.process_time() - before
    return f"{1e6 * taken / (last - first):.0f} µs"


def time_pages(store: str) -> Iterator[tuple[str, str, str]]:
    """Yield each page with its median and its slowest time, once the server has started up."""
    command = [SPAMFILTER, "--db", store, "review", "--no-browser"]
    fetch = build_opener(ProxyHandler({})).open
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT) as server:
        try:
            url = server.stdout.readline().strip()
            fetch(f"{url}overview?fresh").read()
            for path in PAGES:
                times = []
                for _ in range(RUNS):
                    start = time.perf_counter()
                    fetch(url + path).read()
                    times.append(1000 * (time.perf_counter() - start))
                yield f"`/{path}`", f"{statistics.median(times):.0f}", f"{max(times):.0f}"
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", nargs="?", help="a path or a PostgreSQL URL")
    with TemporaryDirectory() as folder:
        store = parser.parse_args().store or str(Path(folder, "store.db"))
        with SpamFilter(store) as spam_filter:
            if not spam_filter.status().spam:
                spam_filter.train_many(lessons(), workers=2)
                filling = record(spam_filter, 0, VERDICTS)
                full = record(spam_filter, VERDICTS, VERDICTS + 10 * BATCH)
                print(f"Writing a verdict takes {filling} of CPU, and {full} once others must go.")
            print(f"The store has {spam_filter.status().size / 1e6:,.0f} MB.\n")
        search = [SPAMFILTER, "--db", store, "verdicts", "--search", "acme"]
        times = [1000 * seconds(search) for _ in range(RUNS)]
        searching = (
            "`verdicts --search acme`",
            f"{statistics.median(times):.0f}",
            f"{max(times):.0f}",
        )
        table("Milliseconds", ["", "Median", "Slowest"], [searching, *time_pages(store)])


if __name__ == "__main__":
    main()
