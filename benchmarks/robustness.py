"""Accuracy in hard conditions, beside bogofilter: `python -m benchmarks.robustness INDEX...`.

few          50 lessons of each class, the first or random ones; all other mail is judged
skewed       20 to 1 either way: lessons from the earlier half of each class, judged on the later
             half; and a replay of a stream that has been thinned to that ratio
corrections  a replay that trains only on wrong and unsure verdicts
noise        a replay in which 3% of the lessons have the wrong label
padding      later spam, padded with the commonest words of the earlier ham, in random order
delivery     later mail, with the headers of final delivery added or removed

Where there are several draws, 1-ROCA% is their mean, and the verdicts are pooled.
"""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random

import numpy as np

from benchmarks import disguises, trials
from benchmarks.tables import table
from benchmarks.trials import Mail, Trial, counted, error_text, percent
from spamfilter.evaluation import measures
from spamfilter.evaluation.measures import HAM_LOST, Trace
from spamfilter.evaluation.replay import Feedback
from spamfilter.stats.conjugate import Rate

FEW, SKEW, WRONG_LABELS, DRAWS = 50, 20, 0.03, 3
PADDED_SPAM, PADDINGS = 300, (500, 5000)

Run = Callable[[list[Trial]], list[dict[str, Trace]]]
Cases = Iterator[tuple[str, list[Trial]]]


def few(mail: Mail) -> Cases:
    """Hardly any lessons."""

    def trial(lessons: Mail) -> Trial:
        learned = set(lessons)
        return Trial([item for item in mail if item not in learned], lessons)

    spam, ham = _of(mail, "spam"), _of(mail, "ham")
    yield f"first {FEW} of each", [trial(spam[:FEW] + ham[:FEW])]
    draws = [_some(spam, FEW, seed) + _some(ham, FEW, seed) for seed in range(DRAWS)]
    yield f"random {FEW} of each", [trial(lessons) for lessons in draws]


def skewed(mail: Mail) -> Cases:
    """Far more of one class than of the other."""
    earlier, later = _halves(mail)
    for common, rare in (("ham", "spam"), ("spam", "ham")):
        name = f"{SKEW} {common} to 1 {rare}"
        yield name, [Trial(later, _thinned(earlier, rare, seed)) for seed in range(DRAWS)]
        yield f"{name}, replayed", [Trial(_thinned(mail, rare, 0), feedback=Feedback())]


def corrections(mail: Mail) -> Cases:
    """A user who only corrects."""
    yield "corrections only", [Trial(mail, feedback=Feedback(corrections_only=True))]


def noise(mail: Mail) -> Cases:
    """A user who slips. Verdicts are measured against the true labels."""
    wrong = frozenset(raw for raw, _ in _some(mail, round(WRONG_LABELS * len(mail))))
    yield f"{WRONG_LABELS:.0%} wrong labels", [Trial(mail, feedback=Feedback(), mislabelled=wrong)]


def print_lessons(cases: Callable[[Mail], Cases], sets: dict[str, Mail], run: Run) -> None:
    """Print how each filter does when it is taught in these ways."""
    named = [(case, name, draws) for name, mail in sets.items() for case, draws in cases(mail)]
    outcomes = iter(run([trial for _, _, draws in named for trial in draws]))
    rows = []
    for case, name, draws in named:
        drawn = [next(outcomes) for _ in draws]
        by_filter = [[outcome[judge] for outcome in drawn] for judge in drawn[0]]
        errors = [np.mean([measures.roc_error(trace) for trace in own]) for own in by_filter]
        verdicts = [measures.verdicts(measures.pooled(own)) for own in by_filter]
        figures = (
            map(error_text, errors),
            (counted(own.ham_lost) for own in verdicts),
            (percent(own.spam_caught) for own in verdicts),
        )
        rows.append([case, name, *map(" / ".join, figures)])
    rows.sort(key=lambda row: row[0])
    head = ["Lessons", "Set", "1-ROCA%", "Ham lost", "Spam caught"]
    table(f"{cases.__name__.capitalize()}: {' / '.join(drawn[0])}", head, rows)


def print_padding(sets: dict[str, Mail], run: Run) -> None:
    """Print the share of padded spam that is not called spam."""
    paddings = [(way, size) for size in PADDINGS for way in disguises.WAYS]
    names = ["none", *(f"{size:,} {way}" for way, size in paddings)]
    outcomes = run([_padded(mail, paddings) for mail in sets.values()])
    rows = []
    for name, outcome in zip(sets, outcomes, strict=True):
        for number, padding in enumerate(names):
            rates = [_let_through(trace, number, len(names)) for trace in outcome.values()]
            cells = (" / ".join(map(percent, column)) for column in zip(*rates, strict=True))
            rows.append([name, padding, *cells])
    head = ["Set", "Padding", "At the defaults", *(f"At {r:.1%} of ham lost" for r in HAM_LOST)]
    table(f"Padded spam let through: {' / '.join(outcomes[0])}", head, rows)


def print_delivery(sets: dict[str, Mail], run: Run) -> None:
    """Print how many verdicts the headers of final delivery change."""
    stages = (bytes, disguises.delivered, disguises.undelivered)
    staged = [
        Trial([(stage(raw), label) for stage in stages for raw, label in later], earlier)
        for earlier, later in map(_halves, sets.values())
    ]
    rows = []
    for name, outcome in zip(sets, run(staged), strict=True):
        for judge, trace in outcome.items():
            verdicts, scores = (c.reshape(len(stages), -1) for c in (trace.verdicts, trace.scores))
            changes = [*(verdicts[1:] != verdicts[0]).sum(1), *(scores[1:] != scores[0]).sum(1)]
            rows.append([name, judge, verdicts.shape[1], *changes])
    head = [
        f"{what} changed by {how}"
        for what in ("Verdicts", "Scores")
        for how in ("adding", "removing")
    ]
    table("Headers of final delivery", ["Set", "Filter", "Messages", *head], rows)


def _padded(mail: Mail, paddings: list[tuple[str, int]]) -> Trial:
    """Judge the later ham, then some later spam as it is, then that spam with each padding."""
    earlier, later = _halves(mail)
    words = np.array(disguises.common_words(raw for raw, _ in _of(earlier, "ham")), object)
    spam = _some([item for item in _of(later, "spam") if disguises.has_text(item[0])], PADDED_SPAM)
    shuffled = np.random.default_rng(0).permutation
    padded = [
        (disguises.pad(raw, way, shuffled(words[:size]).tolist()), label)
        for way, size in paddings
        for raw, label in spam
    ]
    return Trial(_of(later, "ham") + spam + padded, earlier)


def _let_through(trace: Trace, number: int, groups: int) -> list[Rate]:
    """Measure one of the equal groups of spam, beside all the ham."""
    group = (trace.is_spam.cumsum() - 1) // (trace.is_spam.sum() // groups)
    part = trace.part(~trace.is_spam | (group == number))
    caught, spam = measures.verdicts(part).spam_caught
    return [Rate(spam - caught, spam), *(measures.spam_missed(part, lost) for lost in HAM_LOST)]


def _of(mail: Mail, label: str) -> Mail:
    return [item for item in mail if item[1] == label]


def _some(mail: Mail, count: int, seed: int = 0) -> Mail:
    """Draw at random, and keep the order."""
    return [mail[at] for at in sorted(Random(seed).sample(range(len(mail)), min(count, len(mail))))]


def _halves(mail: Mail) -> tuple[Mail, Mail]:
    """Return the earlier half of each class, and the later."""
    spam, ham = _of(mail, "spam"), _of(mail, "ham")
    s, h = len(spam) // 2, len(ham) // 2
    return spam[:s] + ham[:h], spam[s:] + ham[h:]


def _thinned(mail: Mail, rare: str, seed: int) -> Mail:
    group = _of(mail, rare)
    kept = set(_some(group, (len(mail) - len(group)) // SKEW, seed))
    return [item for item in mail if item[1] != rare or item in kept]


SCENARIOS: dict[str, Callable[[dict[str, Mail], Run], None]] = {
    **{each.__name__: partial(print_lessons, each) for each in (few, skewed, corrections, noise)},
    "padding": print_padding,
    "delivery": print_delivery,
}


def main() -> None:
    """Run the benchmark."""
    options = trials.parser(__doc__, peers=["bogofilter"])
    options.add_argument("--only", action="append", choices=SCENARIOS, help="may be repeated")
    args = options.parse_args()
    trials.require(args.peers)
    sets = trials.load(args.indexes)
    with trials.runner(sets, ["adaptive", *args.peers], args) as run:
        for scenario in args.only or SCENARIOS:
            SCENARIOS[scenario](sets, run)


if __name__ == "__main__":
    main()
