"""The report's charts, as SVG.

No file name or label is drawn here. Matplotlib would read `$` in them as mathematics and lacks
most scripts' letters, so the page sets them as text beside the chart.
"""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oddframe.models.evaluation.outcome import Mistake, Outcome, false_alerts
from oddframe.models.evaluation.ranking import Curve, Floats
from oddframe.models.evaluation.wording import clock

COLOURS = {
    "score": "#2358c4",
    "truth": "#fbdfa6",
    "alert": "#1d8a5b",
    "false": "#d13438",
    "quiet": "#667085",
    "rule": "#e2e6ec",
}
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "svg.hashsalt": "oddframe",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b8c0cc",
    "axes.labelcolor": COLOURS["quiet"],
    "xtick.color": COLOURS["quiet"],
    "ytick.color": COLOURS["quiet"],
    "grid.color": COLOURS["rule"],
}
# A curve keeps one point for each of this many parts of an axis.
_CURVE_CELLS = 1000
_TICK_STEPS_S = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)


def roc(curve: Curve) -> bytes:
    x, y = np.append(0, curve.false_positive_rate()), np.append(0, curve.recall())
    return _curve(x, y, (0, 1), "Normal frames flagged", "Anomalous frames flagged", "default")


def precision_recall(curve: Curve) -> bytes:
    precision = curve.precision()
    x, y = np.append(0, curve.recall()), np.append(precision[0], precision)
    # Steps, so that the area under the line is the average precision.
    return _curve(x, y, (y[-1], y[-1]), "Recall", "Precision", "steps-pre")


def timeline(outcome: Outcome, mistake: Mistake | None = None) -> bytes:
    """A whole video, or a smaller chart that points at one mistake."""
    trace, out = outcome.trace, io.BytesIO()
    width, height = (3.6, 2.0) if mistake else (5.6, 1.45)
    with _chart(out, width, height, left=0.36, bottom=0.26) as axes:
        truth = [(each.start_s, each.end_s - each.start_s) for each in outcome.incidents]
        axes.broken_barh(truth, (0, 1), color=COLOURS["truth"], linewidth=0.5)
        axes.stairs(trace.values, trace.edges_s, baseline=None, color=COLOURS["score"], lw=1.4)
        axes.stairs(
            trace.thresholds, trace.edges_s, baseline=None, color=COLOURS["quiet"], ls="--", lw=0.8
        )
        false = false_alerts(outcome.alerts, outcome.incidents)
        for name, alerts in (("alert", outcome.alerts), ("false", false)):
            bars = [(alert.start_s, alert.end_s - alert.start_s) for alert in alerts]
            axes.broken_barh(bars, (1.06, 0.06), color=COLOURS[name], linewidth=0.5)
        if mistake:
            axes.plot(mistake.at_s, mistake.value, "o", color=COLOURS["false"], clip_on=False)
        axes.set(xlim=(0, outcome.length_s), ylim=(0, 1.14), yticks=(0, 0.5, 1))
        axes.spines["left"].set_bounds(0, 1)
        axes.set_xticks(_ticks_s(outcome.length_s, 4 if mistake else 7))
        axes.xaxis.set_major_formatter(lambda time_s, _: clock(time_s).removesuffix(".0"))
    return out.getvalue()


def _ticks_s(length_s: float, most: int) -> Floats:
    least_s = length_s / most
    step_s = next((s for s in _TICK_STEPS_S if s >= least_s), math.ceil(least_s / 3600) * 3600)
    return np.arange(length_s // step_s + 1, dtype=np.float64) * step_s


def _curve(
    x: Floats, y: Floats, chance: tuple[float, float], across: str, up: str, style: str
) -> bytes:
    moved = np.diff(np.round(np.stack([x, y]) * _CURVE_CELLS)).any(axis=0)
    kept = np.append(True, moved) | np.append(moved, True)
    out = io.BytesIO()
    with _chart(out, 5.6, 3.9, left=0.58, bottom=0.48) as axes:
        axes.plot((0, 1), chance, color=COLOURS["quiet"], ls="--", lw=0.8)
        axes.plot(
            x[kept], y[kept], color=COLOURS["score"], drawstyle=style, clip_on=False, zorder=3
        )
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=across, ylabel=up)
        axes.grid()
    return out.getvalue()


@contextmanager
def _chart(
    out: io.BytesIO, width: float, height: float, *, left: float, bottom: float
) -> Iterator[Axes]:
    """Sizes are in inches. The user's matplotlibrc, which may ask for LaTeX, is set aside."""
    with matplotlib.style.context(_STYLE, after_reset=True):
        figure = Figure((width, height))
        figure.subplots_adjust(left / width, bottom / height, 1 - 0.2 / width, 1 - 0.08 / height)
        yield figure.add_subplot()
        figure.savefig(out, format="svg", metadata={"Date": None, "Creator": None})
