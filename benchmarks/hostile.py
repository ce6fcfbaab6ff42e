"""Time and memory on mail that is made to be costly: `python -m benchmarks.hostile [SEEDS]`.

Each message past a limit is judged, and each kind of HTML, as one part and as many. So are SEEDS
random pages (default: 40). Memory is the peak of the whole process, with the message in it. The
exit status is 1 if any message went over a limit or failed.
"""

import os
import resource
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.tables import table
from spamfilter import SpamFilter
from spamfilter.mail.limits import MAX_TEXT_BYTES
from tests.mail.hostile import KINDS, random_page
from tests.mail.outsize import LARGEST, OUTSIZE
from tests.mail.pages import COSTLY
from tests.support import html, multipart

MAX_SECONDS, MAX_MEGABYTES = 1.0, 200
PARTS = (1, 50, 490)
ROWS = 12  # the slowest of each table

Makers = dict[str, Callable[[], bytes]]


def in_child(work: Callable[[], object]) -> str:
    """Return the result of some work, done in a process of its own, or "" if it failed."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
            resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
            os.write(writer, str(work()).encode())
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as answer:
        result = answer.read()
    os.waitpid(child, 0)
    return result


def measure(make: Callable[[], bytes], folder: Path) -> tuple[float, float]:
    """Return the CPU seconds and the megabytes that judging a message takes."""
    path = folder / "message"

    def judge() -> str:
        raw = path.read_bytes()
        with SpamFilter(folder / "store.db") as spam_filter:
            spam_filter.classify(html("<p>loads the parser"))
            start = time.process_time()
            spam_filter.classify(raw)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        return f"{time.process_time() - start} {peak}"

    is_made = in_child(lambda: path.write_bytes(make()))
    seconds, megabytes = map(float, ((is_made and in_child(judge)) or "inf inf").split())
    return seconds, megabytes


def in_parts(make_page: Callable[[int], str], parts: int) -> bytes:
    """Return a message that fills the room for text with so many pages."""
    page = make_page(MAX_TEXT_BYTES // parts - 100)
    # Parts differ, so that no cache answers for the rest.
    return multipart("mixed", *[html(page.replace("0", f"0{n}", 1)) for n in range(parts)])


def in_one(make_page: Callable[[], str]) -> bytes:
    """Return a message of one page."""
    return html(make_page())


def pages(kinds: dict[str, Callable[[int], str]]) -> Makers:
    """Return each kind of page in each number of PARTS."""
    return {
        f"{name}, in {parts}": partial(in_parts, make, parts)
        for name, make in kinds.items()
        for parts in PARTS
    }


def report(title: str, makers: Makers) -> bool:
    """Print the slowest and the largest, and say whether all were within the limits."""
    with tempfile.TemporaryDirectory() as folder:
        rows = [(*measure(make, Path(folder)), name) for name, make in makers.items()]
    rows.sort(reverse=True)
    largest = max(rows, key=lambda row: row[1])
    shown = dict.fromkeys([*rows[:ROWS], largest])
    cells = [(name, f"{seconds:.2f}", f"{megabytes:.0f}") for seconds, megabytes, name in shown]
    table(title, ["Message", "CPU seconds", "MB"], cells)
    return rows[0][0] <= MAX_SECONDS and largest[1] <= MAX_MEGABYTES


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 40)
    random_kinds = {f"seed {seed}": partial(random_page, seed) for seed in seeds}
    tables = {
        "Past a limit": OUTSIZE | LARGEST,
        "HTML": pages(KINDS) | {name: partial(in_one, make) for name, make in COSTLY.items()},
        "Random": pages(random_kinds),
    }
    results = [report(title, makers) for title, makers in tables.items() if makers]
    sys.exit(0 if all(results) else 1)
