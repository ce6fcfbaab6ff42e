"""The package as a whole: what it imports, its manual and its plots."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

from spamfilter import stats

MANUAL = Path(__file__).parents[2] / "docs" / "stats.md"


@pytest.fixture(autouse=True)
def _figures():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def test_the_filters_formulas_load_without_scipy():
    script = (
        "import sys; from spamfilter.stats import "
        "Beta, logistic, logit, reject_thresholds, smoothed_log_prob, smoothed_log_ratio; "
        "Beta(1, 1).update(successes=1, trials=2).mean; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "numpy" in loaded
    assert not {"scipy", "matplotlib"} & set(loaded)


def test_imports_nothing_from_the_rest_of_the_project():
    for path in Path(stats.__file__).parent.glob("*.py"):
        assert not re.search(r"(from|import) (\.\.|spamfilter)", path.read_text("utf-8")), path


def test_every_public_name_loads_and_is_in_the_manual():
    text = MANUAL.read_text("utf-8")
    for name in dir(stats):
        assert getattr(stats, name) is not None
        assert re.search(rf"(`|stats\.){name}\b", text), name


def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = MANUAL.read_text("utf-8")
    examples = doctest.DocTestParser().get_doctest(text.replace("```", ""), {}, "stats", None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert outcome.attempted
    assert not outcome.failed
    shown = set(re.findall(r"\(images/(.+?)\)", text))
    assert shown == {path.name for path in tmp_path.glob("*.png")}
    assert all((MANUAL.parent / "images" / name).exists() for name in shown)


def test_the_shading_spans_the_credible_interval_even_under_a_vague_prior():
    prior = stats.InverseGamma(1e-3, 1e-3)
    posterior = prior.update(np.arange(20), mean=10)
    ax = stats.plot_update(prior, posterior, mass=0.9)
    shaded = ax.collections[0].get_paths()[0].vertices[:, 0]
    assert_allclose((shaded.min(), shaded.max()), posterior.interval(0.9))
    assert ax.get_xlim()[1] < 10 * shaded.max()


@pytest.mark.parametrize("dimensions", [2, 3])
def test_clusters_are_outlined_at_two_standard_deviations(dimensions):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, dimensions)) @ rng.normal(size=(dimensions, dimensions))
    line = stats.plot_clusters(stats.GaussianMixture(1).fit(X), X).lines[1]
    outline = np.transpose(line.get_data_3d() if dimensions == 3 else line.get_data())
    gaps = outline[~np.isnan(outline).any(axis=1)] - X.mean(axis=0)
    assert_allclose((gaps.T * np.linalg.solve(np.cov(X.T, ddof=0), gaps.T)).sum(axis=0), 4)


def test_clusters_need_two_or_three_dimensions():
    with pytest.raises(ValueError, match="2 or 3 dimensions"):
        stats.plot_clusters(stats.GaussianMixture(1).fit(np.eye(4)), np.eye(4))
