"""Starts `scene` from recorded footage, by showing it to the scorer that runs live."""

from collections.abc import Callable, Iterable, Iterator

from oddframe.models.checkpoints.checkpoint import Checkpoint, Manifest
from oddframe.models.core.errors import UserError
from oddframe.models.core.progress import track
from oddframe.models.core.settings import DEFAULT_OBJECT_MODEL, PipelineSettings
from oddframe.models.core.types import UNUSUAL_MOTION, State
from oddframe.models.datasets.footage import normal_clips
from oddframe.models.detectors.scene.detector import THRESHOLD, SceneScorer
from oddframe.models.detectors.scene.model import LOOKED
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import Observation
from oddframe.models.pipeline.engine import Engine
from oddframe.models.training.run import TrainingRun

_LEAST_MOTION_S = 7.0

Footage = Callable[[], Iterable[Observation]]


def train_scene(run: TrainingRun, object_model: str = DEFAULT_OBJECT_MODEL) -> Checkpoint:
    """Without the object detector it learns all but which classes are usual."""
    cameras = sorted({video.camera for video in run.videos})
    if len(cameras) > 1:
        raise UserError(f"`scene` learns one view. Choose with --camera: {', '.join(cameras)}.")

    def tracked() -> Iterator[Observation]:
        engine = Engine(device=run.device or "auto", object_model=object_model)
        for video in track(run.videos, "Learning"):
            for result in engine.replay(PipelineSettings(("scene",)), normal_clips(video)):
                if seen := result.seen:
                    yield Observation(seen.clip, seen.motion, objects=seen.objects)

    def untracked() -> Iterator[Observation]:
        for video in track(run.videos, "Calibrating"):
            yield from (Observation(clip, measure_motion(clip)) for clip in normal_clips(video))

    learned = learn(tracked, untracked)
    manifest = Manifest(
        method="scene",
        label=UNUSUAL_MOTION,
        threshold=THRESHOLD,
        camera=cameras[0] or None,
        training_data=run.data,
        command=run.command,
        metrics={"motion_s": round(_motion_s(learned), 1)},
    )
    return Checkpoint(manifest, learned)


def learn(footage: Footage, again: Footage | None = None) -> State:
    """Two passes. The first one's cues were judged by a model half formed, so their usual levels
    are measured again against the finished one, on the same footage `again`, without objects."""
    scorer = SceneScorer(State(), training=True)
    _show(scorer, footage())
    moved_s = _motion_s(scorer.state())
    if moved_s < _LEAST_MOTION_S:
        raise UserError(
            f"The videos hold {moved_s:.0f} s of normal motion. It takes {_LEAST_MOTION_S:.0f} s."
        )
    for model in scorer.lightings.models:
        model.recalibrate()
    _show(scorer, (again or footage)())
    return State(scorer.state().arrays, {"trained": True})


def _motion_s(state: State) -> float:
    return float(state.arrays["seconds"][:, LOOKED].sum()) if state.arrays else 0.0


def _show(scorer: SceneScorer, footage: Iterable[Observation]) -> None:
    follows = None
    for seen in footage:
        if seen.clip.index != follows:
            scorer.flush()
        scorer.push(seen.clip.span, seen)
        follows = seen.clip.index + 1
    scorer.flush()
