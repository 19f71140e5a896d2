"""One HTML page that needs no other file, no network and no script.

Its charts are SVG, and hold no file name or label. Matplotlib would read `$` in them as mathematics
and lacks most scripts' letters, so the page sets them as text beside the chart.
"""

import base64
import io
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import jinja2
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oddframe.models.core.atomic import write_atomically
from oddframe.models.datasets.footage import clips_of
from oddframe.models.datasets.video import LabelledVideo
from oddframe.models.evaluation.measure import RESAMPLES, Evaluation
from oddframe.models.evaluation.outcome import (
    SLACK_S,
    Curve,
    Floats,
    Mistake,
    Outcome,
    Ranking,
    false_alerts,
)
from oddframe.models.evaluation.wording import clock, lines
from oddframe.models.video.jpeg import draw_boxes, encode_jpeg

REPORT_NAME = "report.html"
_TEMPLATE = Path(__file__).with_name(REPORT_NAME)
MAX_PICTURES, MAX_TIMELINES, MAX_ROWS = 6, 24, 1000

_BOX_BGR = (56, 52, 230)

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


@dataclass(frozen=True, slots=True)
class _Illustration:
    """A mistake, with its picture as a data URL."""

    outcome: Outcome
    mistake: Mistake
    source: str


def write_report(evaluation: Evaluation, folder: Path) -> Path:
    # A file name need not be valid Unicode.
    write_atomically(folder / REPORT_NAME, _render(evaluation).encode(errors="replace"))
    return folder / REPORT_NAME


def _render(evaluation: Evaluation) -> str:
    outcomes = sorted(evaluation.outcomes, key=_badness, reverse=True)
    curve = Ranking([each.runs for each in outcomes]).curve()
    ranked = not math.isnan(curve.auc())
    missed, alarmed = any(o.misses for o in outcomes), any(o.false_alerts for o in outcomes)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["clock"] = clock
    environment.filters["name"] = _names(outcomes).get
    environment.filters["auc"] = lambda each: "" if math.isnan(each.auc) else f"{each.auc:.3f}"
    return environment.from_string(_TEMPLATE.read_text("utf-8")).render(
        evaluation=evaluation,
        detector=Path(evaluation.detector).resolve().name,
        lines=lines(evaluation),
        roc=ranked and _svg(roc(curve)),
        precision_recall=ranked and _svg(precision_recall(curve)),
        missed=missed,
        misses=_pictures(outcomes, lambda each: each.misses if missed else each.caught, 1),
        alarmed=alarmed,
        false_alerts=_pictures(outcomes, lambda o: o.false_alerts if alarmed else o.near_false, -1),
        timelines=[(each, _svg(timeline(each))) for each in outcomes[:MAX_TIMELINES]],
        rows=outcomes[:MAX_ROWS],
        colours=COLOURS,
        resamples=RESAMPLES,
        slack_s=SLACK_S,
        version=version("oddframe"),
    )


def _names(outcomes: Sequence[Outcome]) -> dict[Outcome, str]:
    """With folders only where names repeat: the page is passed on, and paths are private."""
    paths = {each: each.video.path.absolute() for each in outcomes}
    root = os.path.commonpath([path.parent for path in paths.values()])
    unique = len({path.name for path in paths.values()}) == len(paths)
    return {o: path.name if unique else str(path.relative_to(root)) for o, path in paths.items()}


def _badness(outcome: Outcome) -> tuple[int, float]:
    """Mistakes that an operator would feel, then how far the worse class lies from its truth."""
    runs = outcome.runs
    classes = ((runs.anomalous, 1 - runs.values), (runs.normal, runs.values))
    error = max(float(frames @ errors) / max(1, frames.sum()) for frames, errors in classes)
    return len(outcome.misses) + len(outcome.false_alerts), error


def _pictures(
    outcomes: Sequence[Outcome], mistakes: Callable[[Outcome], Sequence[Mistake]], sign: int
) -> list[_Illustration]:
    """By `sign` times the score. One for each video, or one bad camera would fill the page."""
    worst = [(o, min(mistakes(o), key=lambda m: sign * m.value)) for o in outcomes if mistakes(o)]
    worst.sort(key=lambda pair: sign * pair[1].value)
    return [_Illustration(*pair, _picture(*pair)) for pair in worst[:MAX_PICTURES]]


def _picture(outcome: Outcome, mistake: Mistake) -> str:
    if outcome.video.features:
        return _svg(timeline(outcome, mistake))
    return _inline("image/jpeg", still(outcome.video, mistake))


def _svg(content: bytes) -> str:
    return _inline("image/svg+xml", content)


def _inline(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def still(video: LabelledVideo, mistake: Mistake) -> bytes:
    """JPEG, at the size that the detector saw. The video is read again as far as that frame."""
    for clip in clips_of(video):
        if clip.span.end_s > mistake.at_s:
            break
    slot = int(np.abs(clip.span.start_s + clip.offsets_s - mistake.at_s).argmin())
    picture = cv2.cvtColor(clip.rgb(slot), cv2.COLOR_RGB2BGR)
    return encode_jpeg(draw_boxes(picture, mistake.boxes, _BOX_BGR))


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
