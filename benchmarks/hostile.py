"""Time and memory on HTML that is made to be costly: `python -m benchmarks.hostile [SEEDS]`.

Each kind is read at several sizes, and as many parts of one message. Then SEEDS random pages are
read in the same way (default: 40). The tables give the worst of each. The exit status is 1 if any
message went over a limit or failed.
"""

import os
import resource
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial

from benchmarks.tables import table
from spamfilter.mail.limits import MAX_TEXT_BYTES
from spamfilter.mail.reading import read_message
from tests.mail.hostile import KINDS, random_page
from tests.support import html, multipart

MAX_SECONDS, MAX_MEGABYTES = 1.0, 200
# The size of each part, and their number.
SHAPES = ((MAX_TEXT_BYTES, 1), (MAX_TEXT_BYTES // 50, 50), (MAX_TEXT_BYTES // 490, 490))

Result = tuple[float, float, str]


def measure(make: Callable[[int], str], size: int, parts: int) -> Result:
    """Read one message in a process of its own. Return its CPU seconds, megabytes and shape."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
            resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
            page = make(size - 100)
            # Parts differ, so that no cache answers for the rest.
            pages = [page.replace("0", f"0{n}", 1) for n in range(parts)]
            raw = multipart("mixed", *map(html, pages))
            del page, pages
            before, start = _resident(), time.process_time()
            read_message(raw)
            seconds = time.process_time() - start
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            os.write(writer, f"{seconds} {peak - before}".encode())
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as answer:
        seconds, megabytes = map(float, (answer.read() or "inf inf").split())
    os.waitpid(child, 0)
    return seconds, megabytes, f"{parts} of {size // 1000} kB"


def _resident() -> float:
    with open("/proc/self/statm") as status:
        return int(status.read().split()[1]) * resource.getpagesize() / (1 << 20)


def report(title: str, makers: dict[str, Callable[[int], str]], most: int) -> bool:
    """Print the slowest, and say whether all were within the limits."""
    rows = []
    for name, make in makers.items():
        results = [measure(make, *shape) for shape in SHAPES]
        seconds, _, shape = max(results)
        rows.append((seconds, max(result[1] for result in results), name, shape))
    rows.sort(reverse=True)
    cells = [(name, shape, f"{s:.2f}", f"{mb:.0f}") for s, mb, name, shape in rows[:most]]
    megabytes = max(row[1] for row in rows)
    table(f"{title}: at most {megabytes:.0f} MB", ["HTML", "Parts", "CPU seconds", "MB"], cells)
    return rows[0][0] <= MAX_SECONDS and megabytes <= MAX_MEGABYTES


if __name__ == "__main__":
    read_message(html("<p>loads the parser"))
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 40)
    pages = {f"seed {seed}": partial(random_page, seed) for seed in seeds}
    results = [report("Known kinds", KINDS, len(KINDS)), not pages or report("Random", pages, 5)]
    sys.exit(0 if all(results) else 1)
