"""Accuracy as people really teach, beside bogofilter: `python -m benchmarks.real_use INDEX...`.

The earlier half of each class is the past. Only the default verdict counts: unsure is not caught.

day one     all past ham, with 1 spam in 200 unnoticed among it, and the last 50 spam
lived in    then 80% of missed spam is junked, half of junked ham is rescued, and ham that stays
            becomes an inferred lesson 150 messages later
server      the last 100 of each class, then only those corrections
whole past  every past message, rightly labelled; the rest of the rows start from this
bad moves   ten good messages are junked, and other senders' good mail is judged
all read    fifty spam become inferred ham, and other spam is judged
padded      later spam has 3,000 characters of real good mail after its own text
strangers   newsletters from senders that neither the mailbox nor the starter has seen
mallory     one user of a server junks 500 good messages, and the others' good mail is judged
"""

import email
import email.encoders
import html
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks import starters, trials
from benchmarks.rivals import Bogofilter
from benchmarks.tables import table
from corpora.build_starter import labelled as read_set
from spamfilter import Settings, SpamFilter
from spamfilter.evaluation import measures
from spamfilter.evaluation.measures import Verdicts
from spamfilter.evaluation.replay import Trainable, halves, inbox, judged, labelled, server
from spamfilter.mail.reading import read_message
from spamfilter.stats.conjugate import Rate
from spamfilter.system.parallel import ordered_map

BAD_MOVES, READ_SPAM, PADDING_CHARS, MALICE = 10, 50, 3000, 500


@contextmanager
def untrained(starter: str | bool | None) -> Iterator[Trainable]:
    """Give our filter with this starter, or for None bogofilter."""
    with TemporaryDirectory() as folder:
        settings = Settings(":memory:", starter=starter or False)
        yield Bogofilter(Path(folder)) if starter is None else SpamFilter(settings=settings)


def harm(
    starter: str | bool | None, spam: Sequence[bytes], ham: Sequence[bytes], strangers: list[bytes]
) -> dict[str, measures.Trace]:
    """Play the scenarios that start from the whole past."""
    (old_spam, spam), (old_ham, ham) = halves(spam), halves(ham)
    past, traces = labelled(old_spam, old_ham), {}
    with untrained(starter) as pupil:
        pupil.train_many(past)
        traces["whole past"] = judged(pupil, labelled(spam, ham))
        traces["padded"] = judged(pupil, labelled(map(padded, spam, fillers(ham, len(spam))), ()))
        if strangers:
            traces["strangers"] = judged(pupil, labelled((), strangers))
        moved = Random(1).sample(ham, BAD_MOVES)
        for raw in moved:
            pupil.train(raw, "spam", correction=True)
        unwanted = {sender for raw in moved for sender in read_message(raw).senders}
        others = (r for r in ham if r not in moved and unwanted.isdisjoint(read_message(r).senders))
        traces["bad moves"] = judged(pupil, labelled((), others))
    with untrained(starter) as pupil:
        pupil.train_many(past)
        for raw in spam[:READ_SPAM]:
            pupil.train(raw, "ham", inferred=True)
        traces["all read"] = judged(pupil, labelled(spam[READ_SPAM:], ()))
    with untrained(starter) as pupil:
        pupil.train_many(past)
        junked = Random(1).sample(ham, min(MALICE, len(ham) // 2))
        rest = labelled((), [raw for raw in ham if raw not in junked])
        traces["before mallory"] = judged(pupil, rest)
        user = pupil.for_user("mallory", personal=False) if starter is not None else pupil
        for raw in junked:
            user.train(raw, "spam", correction=True)
        traces["mallory"] = judged(pupil, rest)
    return traces


def padded(raw: bytes, filler: str) -> bytes:
    """Return a message with the filler after the text of each of its text parts."""
    message = email.message_from_bytes(raw)
    for part in message.walk():
        if (kind := part.get_content_type()) in ("text/plain", "text/html"):
            more = f"<p>{html.escape(filler)}</p>" if kind == "text/html" else filler
            body = (part.get_payload(decode=True) or b"") + b"\n\n" + more.encode("latin-1")
            del part["Content-Transfer-Encoding"]
            part.set_payload(body)
            email.encoders.encode_base64(part)
    with suppress(Exception):  # some spam is too broken for the standard library to write
        return message.as_bytes()
    return raw


def fillers(ham: Sequence[bytes], count: int) -> list[str]:
    """Return passages of good mail's plain text."""
    parts = (part for raw in ham for part in email.message_from_bytes(raw).walk())
    texts = [p.get_payload(decode=True) for p in parts if p.get_content_type() == "text/plain"]
    pick = Random(1).choices
    passages = (b" ".join(b" ".join(pick(texts, k=20)).split()) for _ in range(count))
    return [passage[:PADDING_CHARS].decode("latin-1") for passage in passages]


def play(task: tuple[str, str | bool | None, str, list[bytes]]) -> dict[str, Verdicts]:
    """Play one group of scenarios on one set, for one filter."""
    index, starter, group, strangers = task
    mail = read_set(index)
    spam, ham = ([raw for raw, label in mail if label == each] for each in ("spam", "ham"))
    if group == "harm":
        traces = harm(starter, spam, ham, strangers)
    else:
        with untrained(starter) as pupil:
            traces = {"inbox": inbox, "server": server}[group](pupil, spam, ham)
    return {name: measures.verdicts(trace) for name, trace in traces.items()}


def summary(sets: list[Verdicts]) -> list[str]:
    """Return the mean share of spam caught, and the ham lost in all and in the worst set."""
    caught, lost = [each.spam_caught for each in sets], [each.ham_lost for each in sets]
    pooled = Rate(*map(sum, zip(*lost, strict=True)))
    return [
        f"{mean(rate.share for rate in caught):.1%}" if caught[0].trials else "-",
        trials.counted(pooled) if pooled.trials else "-",
        trials.percent(max(lost, key=lambda rate: rate.share)),
    ]


def main() -> None:
    """Run the benchmark."""
    options = trials.parser(__doc__, peers=["bogofilter"])
    options.add_argument("--only", action="append", choices=("inbox", "server", "harm"))
    args = options.parse_args()
    trials.require(args.peers)
    strangers = starters.split_by_sender(args.newsletters)[1]
    names = list(map(starters.name_of, args.indexes))
    with TemporaryDirectory() as folder:
        tasks = {
            (judge, name, group): (
                index,
                None
                if judge in args.peers
                else starters.starter_for(name, args, args.cache or Path(folder)),
                group,
                strangers,
            )
            for judge in ("spamfilter", *args.peers)
            for group in args.only or ("inbox", "server", "harm")
            for name, index in zip(names, args.indexes, strict=True)
        }
        found: dict[tuple[str, str], list[Verdicts]] = {}
        for (judge, _, _), outcome in zip(
            tasks, ordered_map(play, tasks.values(), args.jobs), strict=True
        ):
            for scenario, verdicts in outcome.items():
                found.setdefault((scenario, judge), []).append(verdicts)
    head = ["Scenario", "Filter", "Spam caught", "Ham lost", "Ham lost, worst set"]
    table("All sets", head, [[*key, *summary(sets)] for key, sets in found.items()])
    rows = [
        [*key, *(" / ".join(summary([each])[:2]) for each in sets)] for key, sets in found.items()
    ]
    table("Spam caught / ham lost, by set", ["Scenario", "Filter", *names], rows)


if __name__ == "__main__":
    main()
