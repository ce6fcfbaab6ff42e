"""Other filters, from Debian's packages, behind the calls that `SpamFilter` has.

Each is made in an empty folder. A result's `log_odds` holds the filter's own score, of which only
the order matters. The two servers need root, and run in a loopback-only network namespace.
"""

import http.client
import json
import math
import re
import socket
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from spamfilter.results import Result, Verdict

SCRIPTS = Path(__file__).parent / "peers"


class Bogofilter:
    """bogofilter with no settings file."""

    program = "bogofilter"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._command = [self.program, "-C", "-d", str(folder)]

    def classify(self, raw: bytes) -> Result:
        if not (self._folder / "wordlist.db").exists():
            return self._result(0.52)  # robx, its score for what it has never seen
        return self._result(float(self._call(["-TT"], raw)))

    def train(self, raw: bytes, label: str, **how: bool) -> None:
        self._call(["-s" if label == "spam" else "-n"], raw)

    def classify_many(self, raws: Iterable[bytes]) -> list[Result]:
        lines = self._in_bulk("-TT", raws).splitlines()
        return [self._result(float(line.split()[-1])) for line in lines]

    def train_many(self, lessons: list[tuple[bytes, str]]) -> None:
        for wanted, flag in (("spam", "-s"), ("ham", "-n")):
            self._in_bulk(flag, (raw for raw, label in lessons if label == wanted))

    def _in_bulk(self, flag: str, raws: Iterable[bytes]) -> str:
        with TemporaryDirectory(dir=self._folder) as folder:
            names = []
            for number, raw in enumerate(raws):
                names.append(f"{folder}/{number}")
                Path(names[-1]).write_bytes(raw)
            return self._call([flag, "-b"], "".join(f"{name}\n" for name in names).encode())

    def _call(self, flags: list[str], given: bytes) -> str:
        return _run([*self._command, *flags], given, highest_success=2)

    @staticmethod
    def _result(score: float) -> Result:
        # The cutoffs that `bogofilter -C -Q` prints.
        return Result(_verdict(score <= 0.45, score >= 0.99), score, score)


class Crm114:
    """OSB on the first 20 kB, trained when it was wrong or within 10 pR of it."""

    program = "crm"
    KIND, BYTES, MARGIN = "<osb unique microgroom>", 20_000, 10

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._scores: dict[bytes, float] = {}
        for label in ("ham", "spam"):
            self.train(b"empty", label)  # it cannot classify until both files exist

    def classify(self, raw: bytes) -> Result:
        files = f"{self._folder}/spam.css | {self._folder}/ham.css"
        script = f"isolate (:s:); {{ classify {self.KIND} ({files}) (:s:) }}; output /:*:s:/"
        score = self._scores[raw] = float(re.findall(r"pR:\s*(\S+)", self._call(script, raw))[0])
        # The thresholds in the mailfilter.cf that it comes with.
        return Result(_verdict(score <= -5, score >= 5), math.nan, score)

    def train(self, raw: bytes, label: str) -> None:
        score = self._scores.pop(raw, 0.0)
        if (score if label == "spam" else -score) < self.MARGIN:
            self._call(f"learn {self.KIND} ({self._folder}/{label}.css)", raw)

    def _call(self, script: str, raw: bytes) -> str:
        return _run([self.program, f"-{{ {script} }}"], raw[: self.BYTES])


class Rspamd:
    """rspamd's Bayes classifier alone, which gives a score but no verdict."""

    program, script = "rspamd", "rspamd_bayes.sh"

    def __init__(self, folder: Path) -> None:
        self._socket = str(folder / "ctl.sock")

    def classify(self, raw: bytes) -> Result:
        found = json.loads(self._post("/checkv2", raw)).get("symbols", {}).get("BAYES_PROB")
        score = float(found["options"][0]) if found else 0.5
        return Result("unsure", score, score)

    def train(self, raw: bytes, label: str) -> None:
        self._post(f"/learn{label}", raw)

    def _post(self, path: str, raw: bytes) -> bytes:
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(self._socket)
            connection.request("POST", path, raw)
            return connection.getresponse().read()


class SpamAssassin:
    """SpamAssassin's Bayes plugin alone, which gives a score but no verdict."""

    program, script = "spamd", "sa_bayes.sh"

    def __init__(self, folder: Path) -> None:
        self._command = ["spamc", "-x", "-s", "20000000", "-U", str(folder / "spamd.sock")]

    def classify(self, raw: bytes) -> Result:
        score = float(_run([*self._command, "-R"], raw).split("\n")[1] or 0.5)
        return Result("unsure", score, score)

    def train(self, raw: bytes, label: str) -> None:
        _run([*self._command, "-L", label], raw, highest_success=6)  # 5: learned, 6: known


Rival = Bogofilter | Crm114 | Rspamd | SpamAssassin
RIVALS: dict[str, type[Rival]] = {
    "bogofilter": Bogofilter,
    "crm114": Crm114,
    "rspamd": Rspamd,
    "spamassassin": SpamAssassin,
}
SERVERS = {name: kind.script for name, kind in RIVALS.items() if hasattr(kind, "script")}


@contextmanager
def started(name: str, folder: Path) -> Iterator[Rival]:
    """Give an untrained filter, and stop its server afterwards if it has one."""
    if name not in SERVERS:
        yield RIVALS[name](folder)
        return
    folder.chmod(0o755)  # the server runs as its own user
    try:
        subprocess.run([SCRIPTS / SERVERS[name], "start", folder], check=True)
        yield RIVALS[name](folder)
    finally:
        subprocess.run([SCRIPTS / SERVERS[name], "stop", folder], check=False)


def _verdict(is_ham: bool, is_spam: bool) -> Verdict:
    return "spam" if is_spam else "ham" if is_ham else "unsure"


def _run(command: list[str], given: bytes, highest_success: int = 0) -> str:
    done = subprocess.run(command, input=given, capture_output=True, check=False)
    if not 0 <= done.returncode <= highest_success:
        raise RuntimeError(f"{command[0]} exited with {done.returncode}: {done.stderr[:300]!r}")
    return done.stdout.decode("latin-1")
