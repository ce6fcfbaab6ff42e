"""Time `spamfilter.stats` beside scikit-learn: `python -m benchmarks.stats`.

Both get the same arrays, default settings and one thread. They take turns and are timed by CPU
time, so that a busy machine slows both alike. Prints markdown tables, and exits with 1
if a target is missed.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn import datasets, discriminant_analysis, linear_model, mixture, naive_bayes
from threadpoolctl import threadpool_limits

from spamfilter import stats

CLASSES = 3
SECONDS_PER_FIGURE = 0.1
ONE_ROW_TARGET = 2
SHAPES = ["100x10", "3000x60", "1000000x10"]
WORDS_PER_TEXT, COLUMNS_PER_TEXT_FEATURE = 40, 3000

# The kind of data, a model, and its counterpart.
MODELS = [
    ("real", stats.GaussianNB(), naive_bayes.GaussianNB()),
    ("counts", stats.MultinomialNB(), naive_bayes.MultinomialNB()),
    ("sparse", stats.MultinomialNB(), naive_bayes.MultinomialNB()),
    ("flags", stats.BernoulliNB(), naive_bayes.BernoulliNB()),
    ("sparse", stats.BernoulliNB(), naive_bayes.BernoulliNB()),
    ("categories", stats.CategoricalNB(), naive_bayes.CategoricalNB()),
    ("real", stats.GaussianClassifier(), discriminant_analysis.QuadraticDiscriminantAnalysis()),
    (
        "real",
        stats.GaussianMixture(CLASSES, seed=0),
        mixture.GaussianMixture(CLASSES, random_state=0),
    ),
    ("line", stats.BayesianLinearRegression(0, 1, 1), linear_model.Ridge(fit_intercept=False)),
    ("line", stats.UnknownNoiseRegression(), linear_model.BayesianRidge(fit_intercept=False)),
]


def make_data(kind: str, rows: int, features: int) -> tuple[Any, np.ndarray]:
    """Rows from overlapping classes and their labels, or a design and its targets."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(CLASSES, features))
    y = rng.integers(CLASSES, size=rows)
    if kind in ("real", "line"):
        X = centres[y] + rng.normal(size=(rows, features))
        return X, y if kind == "real" else X @ centres[0] + rng.normal(size=rows)
    if kind == "counts":
        return rng.poisson(np.exp(centres)[y]), y
    if kind == "sparse":
        columns, texts = features * COLUMNS_PER_TEXT_FEATURE, np.arange(rows).repeat(WORDS_PER_TEXT)
        words = ((columns - CLASSES) ** rng.random(len(texts))).astype(int) + y[texts]
        return sparse.csr_array((np.ones_like(words), (texts, words)), (rows, columns)), y
    return rng.binomial(1 if kind == "flags" else 4, stats.logistic(centres)[y]), y


def mixture_problems(count: int, seed: int) -> Iterator[tuple[str, np.ndarray, int]]:
    """Named tables with a number of components: four real ones, then `count` random ones."""
    for name, size in [("wine", 3), ("diabetes", 4), ("digits", 10), ("linnerud", 2)]:
        yield name, getattr(datasets, f"load_{name}")().data, size
    rng = np.random.default_rng(seed)
    for _ in range(count):
        rows, features = int(10 ** rng.uniform(1.7, 4.5)), int(2 ** rng.uniform(0, 5.5))
        clusters, size = rng.integers(1, 9), int(rng.integers(2, 9))
        shape = rng.choice(["normal", "uniform", "laplace", "exponential"])
        centres = rng.normal(0, rng.choice([0.5, 1, 2, 5]), (clusters, features))
        X = centres[rng.integers(clusters, size=rows)] + getattr(rng, shape)(size=(rows, features))
        yield str(shape), X * rng.lognormal(0, 0.5, features), size


def race(ours: Callable[[], Any], theirs: Callable[[], Any], least: int = 3) -> tuple[float, float]:
    """The best time of each, in seconds, over at least `least` turns."""
    times: tuple[list[float], list[float]] = [], []
    deadline = time.process_time() + SECONDS_PER_FIGURE
    while len(times[0]) < least or time.process_time() < deadline:
        for call, record in zip((ours, theirs), times, strict=True):
            start = time.process_time()
            call()
            record.append(time.process_time() - start)
    return min(times[0]), min(times[1])


def cell(ours: float, theirs: float) -> str:
    unit, size = ("ms", 1e-3) if ours >= 1e-3 else ("µs", 1e-6)
    digits = 1 if ours / size < 10 else 0
    return f"{theirs / ours:.1f}x ({ours / size:,.{digits}f} {unit})"


def compare_models(shapes: list[str]) -> Iterator[str]:
    """Print the table of every model's methods, and yield each miss."""
    print("| Model | Rows × features | `fit` | `predict` | `predict_proba` | `predict`, one row |")
    print("|---|--:|--:|--:|--:|--:|")
    for kind, ours, theirs in MODELS:
        name = f"`{type(ours).__name__}`" + (", sparse" if kind == "sparse" else "")
        for shape in shapes:
            X, y = make_data(kind, *map(int, shape.split("x")))
            size, cells = "{:,} × {:,}".format(*X.shape), []
            for method, arguments, target in [
                ("fit", (X, y), 1),
                ("predict", (X,), 1),
                ("predict_proba", (X,), 1),
                ("predict", (X[:1],), ONE_ROW_TARGET),
            ]:
                if not hasattr(ours, method):
                    cells.append("")
                    continue
                calls = (partial(getattr(model, method), *arguments) for model in (ours, theirs))
                our_time, their_time = race(*calls)
                cells.append(cell(our_time, their_time))
                if their_time < target * our_time:
                    yield f"{name} {method} on {arguments[0].shape}"
            print(f"| {name} | {size} | {' | '.join(cells)} |", flush=True)
            if ours.score(X, y) < theirs.score(X, y) - 1e-3:
                yield f"{name} scores below scikit-learn on {size}"


def compare_mixtures(count: int, seed: int) -> Iterator[str]:
    """Print how fitting a mixture compares over many tables, and yield each miss."""
    speeds, gains = [], []
    for name, X, size in mixture_problems(count, seed):
        ours = stats.GaussianMixture(size, seed=seed)
        theirs = mixture.GaussianMixture(size, random_state=seed)
        our_time, their_time = race(partial(ours.fit, X), partial(theirs.fit, X), least=2)
        speeds.append(their_time / our_time)
        gains.append(ours.score(X) - theirs.score(X))
        if speeds[-1] < 1:
            yield f"{size} components on {name} {X.shape}, at {speeds[-1]:.2f}x"
    speed, gain = np.array(speeds), np.array(gains)
    print("\n| Tables | Median speed | Least | Slower | Higher score | Lower score |")
    print("|--:|--:|--:|--:|--:|--:|")
    print(
        f"| {len(speed)} | {np.median(speed):.1f}x | {speed.min():.2f}x | {sum(speed < 1)} "
        f"| {sum(gain > 1e-3)} | {sum(gain < -1e-3)} |"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="*", default=SHAPES, metavar="ROWSxFEATURES")
    parser.add_argument("--mixtures", type=int, default=96, help="how many random tables")
    parser.add_argument("--seed", type=int, default=1, help="of the random tables")
    options = parser.parse_args()
    warnings.simplefilter("ignore", sklearn.exceptions.ConvergenceWarning)

    missed = [*compare_models(options.shapes), *compare_mixtures(options.mixtures, options.seed)]
    print(f"\nscikit-learn {sklearn.__version__}")
    for miss in missed:
        print(f"Missed: {miss}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
