"""Starts `scene` from recorded footage, by showing it to the scorer that runs live."""

from oddframe.models.checkpoints.checkpoint import Checkpoint, Manifest
from oddframe.models.detectors.base import State
from oddframe.models.detectors.scene import LEARNING_S, SceneDetector
from oddframe.models.errors import UserError
from oddframe.models.features.observation import observe
from oddframe.models.incidents import UNUSUAL_MOTION
from oddframe.models.progress import track
from oddframe.models.training.run import Run
from oddframe.models.video.files import read_clips

_LEAST_S = 8.0


def train_scene(run: Run) -> Checkpoint:
    cameras = sorted({video.camera for video in run.videos})
    if len(cameras) > 1:
        raise UserError(f"`scene` learns one view. Choose with --camera: {', '.join(cameras)}.")
    scorer = SceneDetector().start(None)
    for video in track(run.videos, "Learning"):
        for clip in read_clips(video.path):
            if not video.truth(clip.span.start_s + clip.offsets_s).any():
                scorer.push(clip.span, observe([(clip, None)], None)[0])
        scorer.flush()
    learned = scorer.state()
    learned_s = learned.values["learned_s"]
    if learned_s < _LEAST_S:
        raise UserError(
            f"The videos hold {learned_s:.0f} s of normal motion; `scene` needs {_LEAST_S:.0f} s."
        )
    manifest = Manifest(
        method="scene",
        label=UNUSUAL_MOTION,
        threshold=0.5,
        camera=cameras[0] or None,
        training_data=run.data,
        command=run.command,
        metrics={"learned_s": learned_s},
    )
    return Checkpoint(manifest, State(learned.arrays, {"learned_s": max(learned_s, LEARNING_S)}))
