"""The daemon's speed, beside rspamd with Bayes only, and spamc's beside starting bogofilter.

    python -m benchmarks.serve PHISHING/index LIST/index
    python -m benchmarks.serve INDEX --users 1000 --senders 10000 --db private

Every filter learns every other message of all the corpora, and is timed on the rest: on all of
them together, and on each corpus alone. Each server has a worker per core and the same client,
and they take turns in short rounds. rspamd needs root and redis-server.
With --users, --senders, --db or --record, the daemon is compared with itself on plain SQLite.
On a busy machine, trust the processor time for each message rather than the rate.
"""

import http.client
import os
import random
import socket
import statistics
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, cycle, islice, product
from pathlib import Path

from benchmarks.load import (
    Load,
    corpus_parser,
    cpu_seconds,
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
from tests.servers.daemon import daemon
from tests.servers.postgres import Postgres
from tests.servers.sandbox import open_folder

RSPAMD = Path(__file__).parent / "peers" / "rspamd_bayes.sh"
CORES = len(os.sched_getaffinity(0))
ROUNDS = 4
CLIENTS = (1, 32)
LESSONS_PER_USER = 3
SCRIPTS = {"spamd": spamd_scripts, "http": http_scripts, "milter": milter_scripts}
TARGETS = {"spamd": 2.5, "http": 2.5, "milter": 2}  # times rspamd's rate, on large mail
TIMED = 600  # messages in each row


def main():
    parser = corpus_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="for each server in each row")
    parser.add_argument("--lessons", type=int, default=2000, help="the most from each corpus")
    parser.add_argument(
        "--db", help='the URL of an empty PostgreSQL database to fill, or "private" to start one'
    )
    parser.add_argument("--users", type=int, default=0, help="how many users have a personal model")
    parser.add_argument("--senders", type=int, default=0, help="allowed or blocked, in all")
    parser.add_argument("--record", action="store_true", help="also run with no record of verdicts")
    options = parser.parse_args()

    lessons, unseen = [], {}
    for index in options.indexes:
        rows = [(Path(path), label) for label, path in read_index(str(index))]
        lessons += spread(rows[::2], options.lessons)
        unseen[index.parent.name] = [path for path, _ in rows[1::2]]
    if len(unseen) > 1:
        unseen = {"all": [*chain(*unseen.values())], **unseen}
    mail = {}
    for name, paths in unseen.items():
        messages = [path.read_bytes() for path in spread(paths, TIMED)]
        random.Random(0).shuffle(messages)  # so that a short round meets every kind
        mail[f"{name}, {statistics.mean(map(len, messages)) / 1000:.0f} kB"] = messages

    print(f"{len(lessons):,} lessons; {CORES} cores, shared by the server and its clients.\n")
    with open_folder() as folder, trained_daemon(folder / "plain", lessons) as plain:
        if options.db or options.users or options.senders or options.record:
            beside_itself(folder, plain, lessons, mail, options)
        else:
            beside_rspamd(folder, plain, lessons, mail, options.seconds)
            beside_bogofilter(folder, lessons, mail)


@contextmanager
def trained_daemon(folder, lessons, db=None, users=0, senders=0, top=None):
    folder.mkdir()
    db = db or folder / "store.db"
    with SpamFilter(db) as spam_filter:
        if spam_filter.status().size:
            raise SystemExit("--db must name an empty database")
        spam_filter.train_many((path.read_bytes(), label) for path, label in lessons)
        personal = cycle(lessons)
        for user in range(users):
            for path, label in islice(personal, LESSONS_PER_USER):
                # The user disagrees with the shared model, so each lesson carries weight.
                opposite = "ham" if label == "spam" else "spam"
                spam_filter.for_user(f"user{user}").train(path.read_bytes(), opposite)
        list_senders(spam_filter, users, senders)
    options = {"http": f"unix:{folder}/http.sock", "user_names": "local-part"}
    options |= {"workers": CORES, "personal_models": bool(users)}
    with daemon(folder, db, top=top, **options) as running:
        yield running
        if "error=" in running.log:
            raise SystemExit("the daemon passed some mail unscored, so these figures are void")


def list_senders(spam_filter, users, count):
    """Give half the entries to the site, and share the rest among the users."""
    entries = [f"{'' if n % 4 else 'someone'}@site{n}.example" for n in range(count)]
    theirs = count // 2 if users else 0
    if count:
        spam_filter.block(entries[theirs:])
    for user in range(min(users, theirs)):
        spam_filter.for_user(f"user{user}").allow(entries[user:theirs:users])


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
        yield [int((folder / f"{name}.pid").read_text()) for name in ("rspamd", "redis")]
        log = (folder / "rspamd.log").read_text(errors="replace")
        scans, classified = log.count("rspamd_task_write_log"), log.count("BAYES_PROB(")
        print(f"rspamd's classifier had an opinion on {classified:,} of {scans:,} messages.\n")
    finally:
        subprocess.run([RSPAMD, "stop", folder], check=False)


def race(contenders, concurrency, seconds):
    """A Load for each (scripts, server's pids). They take turns, so that noise hits all alike."""
    loads = [Load() for _ in contenders]
    endless = [(cycle(scripts), pids) for scripts, pids in contenders]
    for scripts, _ in endless:
        run(Load(), scripts, concurrency, seconds=0.2)
    # A server's processor time includes what it does between its turns, such as writing its record.
    before = [sum(map(cpu_seconds, pids)) for _, pids in endless]
    for _ in range(ROUNDS):
        for load, (scripts, _) in zip(loads, endless, strict=True):
            run(load, scripts, concurrency, seconds / ROUNDS)
    for load, (_, pids), earlier in zip(loads, endless, before, strict=True):
        load.cpu_seconds = sum(map(cpu_seconds, pids)) - earlier
    if any(load.failed for load in loads):
        raise SystemExit("a server dropped connections, so these figures are void")
    return loads


def beside_rspamd(folder, plain, lessons, mail, seconds):
    rows = []
    with trained_rspamd(folder / "rspamd", lessons) as pids:
        for protocol, scripts_for in SCRIPTS.items():
            theirs = "milter.sock" if protocol == "milter" else "spamd.sock"  # which speaks both
            for name, messages in mail.items():
                contenders = [
                    (scripts_for(socket_of(plain, protocol), messages), [plain.process.pid]),
                    (scripts_for(folder / "rspamd" / theirs, messages), pids),
                ]
                for concurrency in CLIENTS:
                    figures = compared(*race(contenders, concurrency, seconds))
                    rows.append([protocol, name, concurrency, TARGETS[protocol], *figures])
    columns = ["Protocol", "Mail", "Clients", "Target", "Messages/s", "rspamd", "Ratio"]
    columns += ["CPU µs", "rspamd", "Ratio", "p99 ms", "rspamd", "Ratio (target 0.5 or less)"]
    table("Beside rspamd, Bayes only", columns, rows)


def socket_of(server, protocol):
    return server.address(protocol).removeprefix("unix:")


def compared(ours, theirs):
    return [
        *(f"{ours.rate:,.0f}", f"{theirs.rate:,.0f}", f"{ours.rate / theirs.rate:.2f}"),
        *(f"{ours.cpu_us:,.0f}", f"{theirs.cpu_us:,.0f}", f"{theirs.cpu_us / ours.cpu_us:.2f}"),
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
        times = [[timed(command, raw) for command in commands] for raw in messages[:100]]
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
        if options.record:
            started = trained_daemon(folder / "unrecorded", lessons, top={"keep_verdicts": "0d"})
            setups["No record"] = (stack.enter_context(started), 0)
        users, senders = options.users, options.senders
        if users or senders:
            started = trained_daemon(folder / "users", lessons, users=users, senders=senders)
            setups[f"{users:,} users, {senders:,} senders"] = stack.enter_context(started), users
        rows = []
        for protocol, (name, messages) in product(SCRIPTS, mail.items()):
            contenders = [
                (as_users(server, protocol, messages, users), [server.process.pid])
                for server, users in setups.values()
            ]
            for scripts, _ in contenders:  # until each worker has met nearly every user
                run(Load(), iter(scripts * 3 * CORES), max(CLIENTS))
            for concurrency in CLIENTS:
                loads = race(contenders, concurrency, options.seconds)
                for (setup, (server, _)), load in zip(setups.items(), loads, strict=True):
                    memory = max(map(memory_mb, server.pids("worker")))
                    speed = [f"{load.rate:,.0f}", f"{load.rate / loads[0].rate:.2f}"]
                    speed += [f"{load.cpu_us:,.0f}", f"{loads[0].cpu_us / load.cpu_us:.2f}"]
                    rows.append([protocol, name, concurrency, setup, *speed, f"{memory:.0f}"])
    columns = ["Protocol", "Mail", "Clients", "Store", "Messages/s", "Ratio (target 0.9+)"]
    table("Beside one shared model in SQLite", [*columns, "CPU µs", "Ratio", "Worker, MB"], rows)


def as_users(server, protocol, messages, users):
    """Scripts in which each message comes for the next user: the worst case for any cache."""
    path = socket_of(server, protocol)
    if not users:
        return SCRIPTS[protocol](path, messages)
    script_for = {
        "spamd": lambda raw, user: spamd_scripts(path, [raw], f"User: {user}"),
        "http": lambda raw, user: http_scripts(path, [raw], f"Rcpt: {user}@example.test"),
        "milter": lambda raw, user: milter_scripts(path, [raw], to=[f"{user}@example.test"]),
    }[protocol]
    turns = enumerate(islice(cycle(messages), max(users, len(messages))))
    return [script_for(raw, f"user{n % users}")[0] for n, raw in turns]


if __name__ == "__main__":
    main()
