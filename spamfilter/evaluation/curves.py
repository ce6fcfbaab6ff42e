"""The ROC and learning curves of a replay, as a picture."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from spamfilter.errors import SettingsError
from spamfilter.evaluation.measures import Trace, learning_curve, roc_curve

try:
    from matplotlib.axes import Axes
    from matplotlib.backend_bases import FigureCanvasBase
    from matplotlib.figure import Figure
except ModuleNotFoundError as error:
    raise SettingsError("--plot needs matplotlib: install the `plot` extra") from error

# The axes are logarithmic above these percentages, and linear below, so that zero has a place.
_LINEAR_RATE, _LINEAR_ERROR = 0.1, 0.01


def check_target(path: Path) -> None:
    """Refuse a file that could not be written, before any time goes into a replay."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise SettingsError(f"{path}: name the plot's format, such as .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise SettingsError(f"{path}: no such folder")


def draw(traces: Mapping[str, Trace]) -> Figure:
    """Draw each model's curves. Lower is better in both."""
    figure = Figure(figsize=(10, 4.2), dpi=120, layout="constrained")
    roc, learning = figure.add_subplot(121), figure.add_subplot(122)
    for model, trace in traces.items():
        lost, missed = roc_curve(trace)
        roc.step(100 * lost, 100 * missed, where="post", label=model)
        learning.plot(*np.transpose(learning_curve(trace)), label=model)

    roc.set_xscale("symlog", linthresh=_LINEAR_RATE, linscale=0.5)
    roc.xaxis.set_major_formatter("{x:g}")
    _finish(roc, _LINEAR_RATE)
    roc.set(title="ROC", xlabel="ham lost, %", ylabel="spam missed, %")
    roc.set(xlim=(0, 100), ylim=(0, 100))
    _finish(learning, _LINEAR_ERROR)
    learning.set(title="Learning", xlabel="messages replayed", ylabel="1-ROCA% so far")
    learning.set(xlim=(0, None), ylim=(0, 100))
    return figure


def _finish(axes: Axes, linear_below: float) -> None:
    axes.set_yscale("symlog", linthresh=linear_below, linscale=0.5)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend()
