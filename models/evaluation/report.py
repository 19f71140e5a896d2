"""One HTML page that needs no other file, no network and no script."""

import base64
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import cv2
import jinja2
import numpy as np

from oddframe.models.core.atomic import write_atomically
from oddframe.models.datasets.footage import clips_of
from oddframe.models.datasets.video import LabelledVideo
from oddframe.models.evaluation import charts
from oddframe.models.evaluation.measure import RESAMPLES, Evaluation
from oddframe.models.evaluation.outcome import SLACK_S, Mistake, Outcome
from oddframe.models.evaluation.ranking import Ranking
from oddframe.models.evaluation.wording import clock, lines
from oddframe.models.video.jpeg import draw_boxes, encode_jpeg

REPORT_NAME = "report.html"
_TEMPLATE = Path(__file__).with_name(REPORT_NAME)
MAX_PICTURES, MAX_TIMELINES, MAX_ROWS = 6, 24, 1000

_BOX_BGR = (56, 52, 230)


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
        roc=ranked and _svg(charts.roc(curve)),
        precision_recall=ranked and _svg(charts.precision_recall(curve)),
        missed=missed,
        misses=_pictures(outcomes, lambda each: each.misses if missed else each.caught, 1),
        alarmed=alarmed,
        false_alerts=_pictures(outcomes, lambda o: o.false_alerts if alarmed else o.near_false, -1),
        timelines=[(each, _svg(charts.timeline(each))) for each in outcomes[:MAX_TIMELINES]],
        rows=outcomes[:MAX_ROWS],
        colours=charts.COLOURS,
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
        return _svg(charts.timeline(outcome, mistake))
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
