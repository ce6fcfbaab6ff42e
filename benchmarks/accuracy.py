"""Accuracy beside other filters: `python -m benchmarks.accuracy INDEX...`.

Every filter starts empty on each set, and scores each message before it learns it.
Verdicts and probabilities count from when 20 of each class have been learned.
"""

import numpy as np

from benchmarks.rivals import SERVERS
from benchmarks.tables import table
from benchmarks.trials import Trial, error_text, load, parser, percent, require, runner
from spamfilter.evaluation import measures
from spamfilter.evaluation.measures import HAM_LOST, Trace
from spamfilter.evaluation.replay import Feedback
from spamfilter.settings import MODELS

Traces = dict[str, list[Trace]]  # by filter, then by set


def print_ranking(sets: list[str], traces: Traces) -> None:
    """Print the figures that need no threshold."""
    errors = {name: np.array([measures.roc_error(t) for t in own]) for name, own in traces.items()}
    head = ["Filter", *sets, "Geometric mean"]
    rows = [[name, *map(error_text, _with_mean(own))] for name, own in errors.items()]
    table("1-ROCA% (lower is better)", head, rows)

    if peers := [own for name, own in errors.items() if name not in MODELS]:
        with np.errstate(divide="ignore", invalid="ignore"):  # a small set may have no error
            ratios = {m: np.min(peers, axis=0) / own for m, own in errors.items() if m in MODELS}
        rows = [[name, *(f"{r:.2f}x" for r in _with_mean(own))] for name, own in ratios.items()]
        table("The best peer's error over ours (higher is better)", head, rows)

    def missed(trace: Trace) -> str:
        return " / ".join(percent(measures.spam_missed(trace, lost)) for lost in HAM_LOST)

    rows = [[name, *map(missed, own)] for name, own in traces.items()]
    table("Spam missed at 0.1% / 1% of ham lost", ["Filter", *sets], rows)


def print_verdicts(sets: list[str], traces: Traces) -> None:
    """Print what each filter's own thresholds do. A server's Bayes module has none."""
    judging = {name: own for name, own in traces.items() if name not in SERVERS}
    rows = [
        [name, *(rate if rate.trials else "-" for rate in measures.verdicts(measures.pooled(own)))]
        for name, own in judging.items()
    ]
    table(
        "At the defaults, all sets together", ["Filter", "Ham lost", "Spam caught", "Unsure"], rows
    )
    rows = [
        [name, *(" / ".join(map(percent, measures.verdicts(trace))) for trace in own)]
        for name, own in judging.items()
    ]
    table("Ham lost / spam caught / unsure, by set", ["Filter", *sets], rows)


def print_reliability(model: str, traces: list[Trace]) -> None:
    """Print how often mail that was given each probability was spam."""
    rows = [
        [f"{band.low:g} to {band.high:g}", band.spam.trials, f"{band.predicted:.2%}", band.spam]
        for band in measures.reliability(measures.pooled(traces))
    ]
    head = ["Probability", "Messages", "Mean given", "Were spam"]
    table(f"Reliability of {model}, all sets together", head, rows)


def _with_mean(values: np.ndarray) -> list[float]:
    return [*values, values.prod() ** (1 / len(values))]


def main() -> None:
    """Run the benchmark."""
    options = parser(__doc__, peers=("bogofilter", "crm114"))
    options.add_argument("--also", action="append", default=[], choices=SERVERS, help="needs root")
    options.add_argument("--model", choices=MODELS, help="run this model only")
    args = options.parse_args()
    models, peers = [args.model] if args.model else MODELS, args.peers + args.also
    require(peers)

    sets = load(args.indexes)
    trials = [Trial(mail, feedback=Feedback()) for mail in sets.values()]
    with runner(sets, [*models, *peers], args) as run:
        outcomes = run(trials)
    traces = {name: [outcome[name] for outcome in outcomes] for name in outcomes[0]}
    print_ranking(list(sets), traces)
    print_verdicts(list(sets), traces)
    print_reliability(models[0], traces[models[0]])


if __name__ == "__main__":
    main()
