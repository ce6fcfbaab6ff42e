"""Whole processes, timed: ours and bogofilter's, on mail in files."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

Listing = list[tuple[str, str]]  # (label, path)

SPAMFILTER = Path(sys.executable).with_name("spamfilter")
# Installed programs have their bytecode cached.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}

# A child starts with its parent's peak memory, so the peak is taken from under a small parent.
_PEAK = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


def seconds(command: Sequence[object], stdin: bytes = b"", codes: Sequence[int] = (0,)) -> float:
    """Return how long a command takes."""
    start = time.perf_counter()
    _run(command, stdin, codes, subprocess.DEVNULL)
    return time.perf_counter() - start


def seconds_and_megabytes(command: Sequence[object], stdin: bytes = b"") -> tuple[float, float]:
    """Return how long a command takes, and the peak memory of its largest process."""
    start = time.perf_counter()
    peak = _run([sys.executable, "-IS", "-c", _PEAK, *command], stdin, (0,), subprocess.PIPE)
    return time.perf_counter() - start, int(peak) / 1024


def bogofilter_train(folder: Path, mail: Listing, prefix: Sequence[object] = ()) -> float:
    """Time bogofilter's bulk training."""
    return sum(
        seconds([*prefix, "bogofilter", "-C", "-d", folder, flag, "-b"], _lines(mail, label))
        for label, flag in (("spam", "-s"), ("ham", "-n"))
    )


def bogofilter_classify(folder: Path, mail: Listing, prefix: Sequence[object] = ()) -> float:
    """Time bogofilter's bulk classifying."""
    command = [*prefix, "bogofilter", "-C", "-d", folder, "-T", "-b"]
    return seconds(command, _lines(mail, "spam") + _lines(mail, "ham"), codes=(0, 1, 2))


def write_mail(folder: Path, mail: Iterable[tuple[bytes, str]]) -> Listing:
    """Write each message to a file."""
    folder.mkdir()
    listing = []
    for number, (raw, label) in enumerate(mail):
        path = folder / f"{number:06}.eml"
        path.write_bytes(raw)
        listing.append((label, str(path)))
    return listing


def write_index(path: Path, mail: Listing) -> Path:
    """Write an index of some mail."""
    path.write_text("".join(f"{label} {os.path.abspath(file)}\n" for label, file in mail))
    return path


def _lines(mail: Listing, label: str) -> bytes:
    return "".join(f"{path}\n" for its, path in mail if its == label).encode()


def _run(command: Sequence[object], stdin: bytes, codes: Sequence[int], stdout: int) -> bytes:
    words = list(map(str, command))
    done = subprocess.run(words, input=stdin, stdout=stdout, env=ENVIRONMENT)
    if done.returncode not in codes:
        raise SystemExit(f"{' '.join(words)[:200]} exited with {done.returncode}")
    return done.stdout
