"""Accuracy on today's mail, in one mailbox: `python -m benchmarks.everyday FOLDER`.

FOLDER holds household, phishing, list and newsletters, each with its index. Sets that were
collected apart differ in their receivers' headers, which would give the label away. So all the mail
is first delivered again, to one owner by one server. Unsure is not caught.

The phished mailbox has 300 list posts and 65 newsletters, and 50 phishing messages in Junk. It has
no receipts, codes or shop mail. Those are the strangers: the household's good mail.

day one     later phishing and the strangers are judged
usual mail  550 phishing and 465 usual messages arrive, and the owner reacts as in real_use
lived       the same are judged again as on day one
rescued     the owner rescues ten strangers, junked ones first; other senders' mail is judged
misfiled    a new store, whose Junk has 20 strangers among 200 phishing; likewise
household   one family's own spam and good mail, in real_use's scenarios

Each draw samples the phished mailbox anew, and turns the household's mail by another quarter.
"""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import mean

from benchmarks.real_use import untrained
from benchmarks.tables import table
from corpora.build_starter import labelled as read_set
from spamfilter.evaluation import measures
from spamfilter.evaluation.measures import Trace
from spamfilter.evaluation.replay import Trainable, deliver, inbox, judged, labelled, server
from spamfilter.mail.reading import read_message
from spamfilter.system.parallel import cores, no_progress, ordered_map

OWNER, SERVER = b"ann@example.org", b"mx.example.org"
# The addresses that the sets' collectors put in place of their own.
STAND_INS = re.compile(
    rb"(?i)phishing(?:@|%40|=40)pot|\b\w{1,30}\+\w{1,40}@gmail\.com"
    rb"|\b\w{1,30}@(?:example|baddomain)\.com"
)
RECEIVERS = re.compile(
    rb"(?i)from |(?:x-)?(?:received|arc-|(?:original-)?authentication-|delivered-to|return-path"
    rb"|dkim-filter|envelope-to)|x-(?:ms-|microsoft|exchange|forefront|eop|incoming|sid-|sender-ip"
    rb"|message-(?:info|delivery)|originatororg|google|gm-|gmail|forwarded|mimecast|mc-unique"
    rb"|scanned|original|apparently|ymail|yahoo|originating-ip|mime-auto|me-|pm-|resolved)"
)
SIGNER = re.compile(rb"(?i)dkim=pass[^;]*?header\.[di]=(?:[^@\s;]*@)?([\w.-]+)")

Mail = Sequence[bytes]


def redelivered(raw: bytes, is_checked: bool) -> bytes:
    """Keep what the sender wrote and, if the server checks them, the results of DKIM."""
    head, _, body = STAND_INS.sub(OWNER, raw.replace(b"\r\n", b"\n")).partition(b"\n\n")
    fields = re.split(rb"\n(?![ \t])", head)

    def named(name: bytes) -> bytes:
        return b" ".join(field for field in fields if field.lower().startswith(name))

    results = re.sub(rb"\([^()]*\)", b"", named(b"authentication-results:"))
    passes = [b"dkim=pass header.d=" + each for each in dict.fromkeys(SIGNER.findall(results))]
    checks = b"; ".join([b"Authentication-Results: " + SERVER, *(passes or [b"dkim=none"])])
    added = [checks] * is_checked + [b"Received: by %b with ESMTPS" % SERVER]
    kept = [field for field in fields if not RECEIVERS.match(field)]
    if b"@" in named(b"to:") and not named(b"list-post:"):
        kept = [b"To: " + OWNER, *(each for each in kept if not each.lower().startswith(b"to:"))]
    return b"\n".join([*added, *kept, b"", body])


def phished(starter: bool | None, sets: dict[str, Mail], draw: int) -> dict[str, Trace]:
    """Play the scenarios of a mailbox that knows phishing, and not what that imitates."""

    def spread(name: str, count: int) -> list[bytes]:
        places = Random(draw).sample(range(len(sets[name])), count)
        return [sets[name][place] for place in sorted(places)]

    phishing, posts = spread("phishing", 1000), spread("list", 700)
    news = spread("newsletters", 130)
    past, usual = posts[:300] + news[:65], Random(draw).sample(posts[300:] + news[65:], 465)
    strangers = Random(draw).sample(sets["household"], len(sets["household"]))

    def trial(pupil: Trainable, known: Mail = ()) -> Trace:
        domains = set(map(domain, known))
        others = [raw for raw in strangers if domain(raw) not in domains]
        return judged(pupil, labelled(phishing[600:], others))

    with untrained(starter) as pupil:
        pupil.train_many(labelled(phishing[:50], past))
        traces = {"day one": trial(pupil)}
        traces["usual mail"] = deliver(pupil, phishing[50:600], usual, True, no_progress)
        traces["lived"] = trial(pupil)
        rescued = sorted(strangers, key=lambda raw: pupil.classify(raw).verdict != "spam")[:10]
        for raw in rescued:
            pupil.train(raw, "ham", correction=True)
        traces["rescued"] = trial(pupil, rescued)
    with untrained(starter) as pupil:
        pupil.train_many(labelled(phishing[:200] + strangers[:20], past))
        traces["misfiled"] = trial(pupil, strangers[:20])
    return traces


def household(starter: bool | None, spam: Mail, ham: Mail, draw: int) -> dict[str, Trace]:
    """Play one family's mailbox, and its server."""
    cuts = ((group, len(group) * (draw - 1) // 4 % len(group)) for group in (spam, ham))
    spam, ham = ([*group[cut:], *group[:cut]] for group, cut in cuts)
    traces = {}
    for scenario in (inbox, server):
        with untrained(starter) as pupil:
            traces |= scenario(pupil, spam, ham)
    return {f"household, {name}": trace for name, trace in traces.items()}


def domain(raw: bytes) -> str:
    """Return the host in a message's From."""
    return "".join(read_message(raw).senders[:1]).rpartition("@")[2]


def play(task: tuple[bool | None, dict[str, Mail], int]) -> dict[str, measures.Verdicts]:
    """Play one draw."""
    starter, sets, draw = task
    traces = phished(starter, sets, draw)
    traces |= household(starter, sets["household spam"], sets["household"], draw)
    return {name: measures.verdicts(trace) for name, trace in traces.items()}


def main() -> None:
    """Run the benchmark."""
    options = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument("folder", type=Path)
    options.add_argument("--draws", type=int, default=4)
    options.add_argument("--bogofilter", action="store_true", help="measure it instead")
    options.add_argument("--unchecked", action="store_true", help="the server checks nothing")
    args = options.parse_args()
    sets: dict[str, list[bytes]] = {}
    for name in ("phishing", "list", "newsletters", "household"):
        for raw, label in read_set(str(args.folder / name / "index")):
            key = "household spam" if (name, label) == ("household", "spam") else name
            sets.setdefault(key, []).append(redelivered(raw, not args.unchecked))
    starter = None if args.bogofilter else True
    tasks = [(starter, sets, draw) for draw in range(1, args.draws + 1)]
    draws = list(ordered_map(play, tasks, cores()))
    rows = []
    for name in draws[0]:
        found = [(draw[name].spam_caught, draw[name].ham_lost) for draw in draws]
        means = (f"{mean(rate.share for rate in rates):.1%}" for rates in zip(*found, strict=True))
        each = (f"{caught.share:.1%} / {lost.events} of {lost.trials}" for caught, lost in found)
        rows.append([name, *means, *each])
    head = ["Scenario", "Spam caught", "Ham junked", *(f"Draw {task[2]}" for task in tasks)]
    table("Today's mail", head, rows)


if __name__ == "__main__":
    main()
