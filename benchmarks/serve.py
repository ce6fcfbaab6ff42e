"""The daemon's speed, beside rspamd with Bayes only, and spamc's beside starting bogofilter.

    python -m benchmarks.serve SMALL_MAIL/index LARGE_MAIL/index
    python -m benchmarks.serve SMALL_MAIL/index --users 1000 --db private

Every filter learns the same messages and is timed on others. Each server has a worker per core
and the same client, and they take turns in short rounds. rspamd needs root.
With --users or --db, the daemon is compared with itself on plain SQLite instead.
"""

import http.client
import os
import socket
import statistics
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import cycle, islice
from pathlib import Path

from benchmarks.load import (
    Load,
    corpus_parser,
    memory_mb,
    milter_scripts,
    run,
    spamd_scripts,
    spread,
)
from benchmarks.tables import table
from spamfilter import SpamFilter
from spamfilter.mail.sources import read_index
from tests.servers.daemon import daemon
from tests.servers.postgres import Postgres
from tests.servers.sandbox import open_folder

RSPAMD = Path(__file__).parent / "peers" / "rspamd_bayes.sh"
CORES = len(os.sched_getaffinity(0))
ROUNDS = 4
CLIENTS = (1, 32)
LESSONS_PER_USER = 3


def main():
    parser = corpus_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="for each server in each row")
    parser.add_argument("--lessons", type=int, default=1500, help="the most from each corpus")
    parser.add_argument(
        "--db", help='the URL of an empty PostgreSQL database to fill, or "private" to start one'
    )
    parser.add_argument("--users", type=int, help="how many users have a personal model")
    options = parser.parse_args()

    lessons, mail = [], {}
    for index in options.indexes:
        rows = [(Path(path), label) for label, path in read_index(str(index))]
        lessons += spread(rows[::2], options.lessons)
        messages = [path.read_bytes() for path, _ in spread(rows[1::2], 500)]
        mean_kb = statistics.mean(map(len, messages)) / 1000
        mail[f"{index.parent.name}, {mean_kb:.0f} kB"] = messages

    print(f"{len(lessons):,} lessons; {CORES} cores, shared by the server and its clients.\n")
    with open_folder() as folder, trained_daemon(folder / "plain", lessons) as plain:
        if options.db or options.users:
            beside_itself(folder, plain, lessons, mail, options)
        else:
            beside_rspamd(folder, lessons, mail, options.seconds)
            beside_bogofilter(folder, lessons, mail)


@contextmanager
def trained_daemon(folder, lessons, db=None, users=0):
    folder.mkdir()
    db = db or folder / "store.db"
    with SpamFilter(db) as spam_filter:
        if spam_filter.exists:
            raise SystemExit("--db must name an empty database")
        spam_filter.train_many((path.read_bytes(), label) for path, label in lessons)
        personal = cycle(lessons)
        for user in range(users):
            for path, label in islice(personal, LESSONS_PER_USER):
                # The user disagrees with the shared model, so each lesson carries weight.
                opposite = "ham" if label == "spam" else "spam"
                spam_filter.for_user(f"user{user}").train(path.read_bytes(), opposite)
    with daemon(folder, db, workers=CORES, personal_models=bool(users)) as running:
        yield running
        if "error=" in running.log:
            raise SystemExit("the daemon passed some mail unscored, so these figures are void")


@contextmanager
def trained_rspamd(folder, lessons):
    environment = {**os.environ, "WORKERS": str(CORES)}
    try:
        subprocess.run([RSPAMD, "start", folder], env=environment, check=True)
        for path, label in lessons:
            with closing(http.client.HTTPConnection("localhost")) as controller:
                controller.sock = socket.socket(socket.AF_UNIX)
                controller.sock.connect(str(folder / "ctl.sock"))
                controller.request("POST", f"/learn{label}", path.read_bytes())
                controller.getresponse().read()
        yield
        log = (folder / "rspamd.log").read_text(errors="replace")
        scans, classified = log.count("rspamd_task_write_log"), log.count("BAYES_PROB(")
        print(f"rspamd's classifier had an opinion on {classified:,} of {scans:,} messages.\n")
    finally:
        subprocess.run([RSPAMD, "stop", folder], check=False)


def race(contenders, concurrency, seconds):
    """A Load for each list of scripts. They take turns, so that a noisy moment hits all alike."""
    loads = [Load() for _ in contenders]
    endless = [cycle(scripts) for scripts in contenders]
    for scripts in endless:
        run(Load(), scripts, concurrency, seconds=0.2)
    for _ in range(ROUNDS):
        for load, scripts in zip(loads, endless, strict=True):
            run(load, scripts, concurrency, seconds / ROUNDS)
    if any(load.failed for load in loads):
        raise SystemExit("a server dropped connections, so these figures are void")
    return loads


def beside_rspamd(folder, lessons, mail, seconds):
    rows = []
    with trained_rspamd(folder / "rspamd", lessons):
        for protocol, scripts_for in (("spamd", spamd_scripts), ("milter", milter_scripts)):
            for name, messages in mail.items():
                sockets = [folder / server / f"{protocol}.sock" for server in ("plain", "rspamd")]
                contenders = [scripts_for(path, messages) for path in sockets]
                for concurrency in CLIENTS:
                    ours, theirs = race(contenders, concurrency, seconds)
                    rows.append([protocol, name, concurrency, *compared(ours, theirs)])
    columns = ["Messages/s", "rspamd", "Ratio (target 2+)"]
    columns += ["p99 ms", "rspamd", "Ratio (target 0.5 or less)"]
    table("Beside rspamd, Bayes only", ["Protocol", "Mail", "Clients", *columns], rows)


def compared(ours, theirs):
    return [
        *(f"{ours.rate:,.0f}", f"{theirs.rate:,.0f}", f"{ours.rate / theirs.rate:.2f}"),
        *(f"{ours.p99_ms:.1f}", f"{theirs.p99_ms:.1f}", f"{ours.p99_ms / theirs.p99_ms:.2f}"),
    ]


def beside_bogofilter(folder, lessons, mail):
    bogofilter = ["bogofilter", "-C", "-d", folder / "bogofilter"]
    for label, flag in (("spam", "-s"), ("ham", "-n")):
        paths = "".join(f"{path}\n" for path, its in lessons if its == label)
        subprocess.run([*bogofilter, flag, "-b"], input=paths, text=True, check=True)
    commands = [
        ["spamc", "-x", "-s", "268435456", "-U", folder / "plain" / "spamd.sock"],
        [*bogofilter, "-p", "-e"],
    ]
    rows = []
    for name, messages in mail.items():
        times = [[timed(command, raw) for command in commands] for raw in messages[:300]]
        ours, theirs = (1000 * statistics.median(each) for each in zip(*times, strict=True))
        rows.append([name, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"])
    columns = ["Mail", "spamc, median ms", "bogofilter -p", "Ratio (target under 1)"]
    table("Starting a program to tag one message", columns, rows)


def timed(command, raw):
    start = time.perf_counter()
    subprocess.run(command, input=raw, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def beside_itself(folder, plain, lessons, mail, options):
    with ExitStack() as stack:
        setups = {"SQLite": (plain, 0)}
        if options.db:
            is_private = options.db == "private"
            url = stack.enter_context(Postgres()).new_database() if is_private else options.db
            started = trained_daemon(folder / "postgres", lessons, db=url)
            setups["PostgreSQL"] = (stack.enter_context(started), 0)
        if options.users:
            started = trained_daemon(folder / "users", lessons, users=options.users)
            setups[f"SQLite, {options.users:,} users"] = (
                stack.enter_context(started),
                options.users,
            )
        rows = []
        for name, messages in mail.items():
            contenders = [as_users(server, messages, users) for server, users in setups.values()]
            for scripts in contenders:  # until each worker has met nearly every user
                run(Load(), iter(scripts * 3 * CORES), max(CLIENTS))
            for concurrency in CLIENTS:
                loads = race(contenders, concurrency, options.seconds)
                for (setup, (server, _)), load in zip(setups.items(), loads, strict=True):
                    memory = max(map(memory_mb, server.pids("worker")))
                    speed = [f"{load.rate:,.0f}", f"{load.rate / loads[0].rate:.2f}"]
                    rows.append([name, concurrency, setup, *speed, f"{memory:.0f}"])
    columns = ["Mail", "Clients", "Store", "Messages/s", "Ratio (target 0.8+)", "Worker, MB"]
    table("Beside one shared model in SQLite", columns, rows)


def as_users(server, messages, users):
    """Scripts in which each message comes for the next user: the worst case for any cache."""
    path = server.address("spamd").removeprefix("unix:")
    if not users:
        return spamd_scripts(path, messages)
    turns = enumerate(islice(cycle(messages), max(users, len(messages))))
    return [spamd_scripts(path, [raw], f"User: user{n % users}")[0] for n, raw in turns]


if __name__ == "__main__":
    main()
