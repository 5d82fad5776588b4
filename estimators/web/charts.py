"""The report's charts, as SVG in the page's own colours. They hold none of the user's text."""

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from estimators.run.history import History

INK = "#010203"  # which stands for the page's text colour
INKED = ("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color")
STYLE: Any = dict.fromkeys(INKED, INK) | {
    "svg.fonttype": "none",
    "font.size": 11,
    "svg.hashsalt": "a",
}
MAX_POINTS = 200


@matplotlib.rc_context(STYLE)
def curve(history: History, measure: str) -> str:
    axes = _axes(xlabel="step")
    for name, marker in (("training", ""), ("validation", "o")):
        points = getattr(history, name)
        values = [getattr(point, measure) for point in points]
        axes.plot([point.step for point in points], values, marker=marker, label=name)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    if measure == "accuracy":
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    axes.legend(frameon=False)
    return _svg(axes)


@matplotlib.rc_context(STYLE)
def precision_against_recall(
    scores: np.ndarray, truth: np.ndarray, now: tuple[float, float]
) -> str:
    found = np.cumsum(truth[np.argsort(-scores, kind="stable")])
    given = np.unique(np.searchsorted(found, np.linspace(1, found[-1], MAX_POINTS))) + 1
    axes = _axes(xlabel="recall", ylabel="precision", xlim=(0, 1.03), ylim=(0, 1.03))
    recalls, precisions = found[given - 1] / found[-1], found[given - 1] / given
    axes.step([0, *recalls], [precisions[0], *precisions], where="pre")
    axes.plot(*now, "o")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _svg(axes)


def _axes(**settings: object) -> Axes:
    axes = Figure(figsize=(4.2, 2.9), layout="constrained").add_subplot(**settings)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _svg(axes: Axes) -> str:
    text, figure = io.StringIO(), axes.get_figure()
    assert isinstance(figure, Figure)
    unsaid = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(text, format="svg", transparent=True, metadata=unsaid)
    svg = text.getvalue()
    return svg[svg.index("<svg") :].replace(INK, "currentColor")
