"""Time `spamfilter.stats` beside scikit-learn: `python -m benchmarks.stats`.

Both get the same arrays, default settings and one thread, and take turns so that a busy machine
slows both alike. Prints the tables of docs/stats.md, and exits with 1 if a target is missed.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sklearn
from sklearn import discriminant_analysis, mixture, naive_bayes
from threadpoolctl import threadpool_limits

from spamfilter import stats

CLASSES, FEATURES = 3, 10
SECONDS_PER_FIGURE = 0.3
ONE_ROW_TARGET = 2

# Each model's name, the kind of data that it takes, and its counterpart.
MODELS = [
    ("GaussianNB", "real", naive_bayes.GaussianNB),
    ("MultinomialNB", "counts", naive_bayes.MultinomialNB),
    ("BernoulliNB", "flags", naive_bayes.BernoulliNB),
    ("CategoricalNB", "categories", naive_bayes.CategoricalNB),
    ("GaussianClassifier", "real", discriminant_analysis.QuadraticDiscriminantAnalysis),
    ("GaussianMixture", "real", partial(mixture.GaussianMixture, CLASSES, random_state=0)),
]


def make_data(kind: str, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows from overlapping classes, and their labels."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(CLASSES, FEATURES))
    y = rng.integers(CLASSES, size=rows)
    if kind == "real":
        return centres[y] + rng.normal(size=(rows, FEATURES)), y
    if kind == "counts":
        return rng.poisson(np.exp(centres)[y]), y
    return rng.binomial(1 if kind == "flags" else 4, stats.logistic(centres)[y]), y


def race(ours: Callable[[], Any], theirs: Callable[[], Any], least: int = 3) -> tuple[float, float]:
    """The best time of each, in seconds, over at least `least` turns."""
    times: tuple[list[float], list[float]] = [], []
    deadline = time.perf_counter() + SECONDS_PER_FIGURE
    while len(times[0]) < least or time.perf_counter() < deadline:
        for call, record in zip((ours, theirs), times, strict=True):
            start = time.perf_counter()
            call()
            record.append(time.perf_counter() - start)
    return min(times[0]), min(times[1])


def cell(ours: float, theirs: float) -> str:
    unit, size = ("ms", 1e-3) if ours >= 1e-3 else ("µs", 1e-6)
    digits = 1 if ours / size < 10 else 0
    return f"{theirs / ours:.1f}x ({ours / size:,.{digits}f} {unit})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1_000_000])
    sizes = parser.parse_args().rows

    missed, likelihoods = [], []
    print("| Model | Rows | `fit` | `predict` | `predict_proba` | `predict`, one row |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, kind, counterpart in MODELS:
        for rows in sizes:
            X, y = make_data(kind, rows)
            is_mixture = name == "GaussianMixture"
            ours = stats.GaussianMixture(CLASSES, seed=0) if is_mixture else getattr(stats, name)()
            theirs = counterpart()
            cells = []
            for method, arguments, target in [
                ("fit", (X,) if is_mixture else (X, y), 1),
                ("predict", (X,), 1),
                ("predict_proba", (X,), 1),
                ("predict", (X[:1],), ONE_ROW_TARGET),
            ]:
                calls = (partial(getattr(model, method), *arguments) for model in (ours, theirs))
                our_time, their_time = race(*calls)
                cells.append(cell(our_time, their_time))
                if their_time < target * our_time:
                    missed.append(f"{name}.{method} on {len(arguments[0]):,} rows")
            print(f"| `{name}` | {rows:,} | {' | '.join(cells)} |", flush=True)
            if is_mixture:
                likelihoods.append((rows, ours.score(X), theirs.score(X)))
            elif (ours.predict(X) != theirs.predict(X)).mean() > 0.01:
                missed.append(f"{name} disagrees with scikit-learn on {rows:,} rows")

    print(f"\n| Rows | Mixture's mean log-likelihood | scikit-learn {sklearn.__version__} |")
    print("|--:|--:|--:|")
    for rows, our_score, their_score in likelihoods:
        print(f"| {rows:,} | {our_score:.6f} | {their_score:.6f} |")
        if round(our_score, 6) < round(their_score, 6):
            missed.append(f"the mixture's likelihood on {rows:,} rows")
    for miss in missed:
        print(f"Missed: {miss}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
