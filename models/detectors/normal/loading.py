"""From a normal-only checkpoint to the one detector that all its cameras share."""

from collections import deque
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from pydantic import ValidationError

from oddframe.models.backbones.backbone import grey_clip
from oddframe.models.checkpoints.checkpoint import Checkpoint
from oddframe.models.core.errors import UserError, cause_of
from oddframe.models.core.types import State
from oddframe.models.detectors.base import Detector, DetectorSpec, ThresholdBounds
from oddframe.models.detectors.normal.objects import ObjectDetector
from oddframe.models.detectors.normal.windows import WindowDetector
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import Observation

# By the name that a checkpoint stores.
_RUNNERS: dict[str, Callable[[State], Detector[Any]]] = {
    "windows": WindowDetector,
    "objects": ObjectDetector,
}
_OPEN: WeakValueDictionary[str, Detector[Any]] = WeakValueDictionary()
# Nothing else holds a detector between its vetting and its camera, or between two videos.
_LATEST: deque[Detector[Any]] = deque(maxlen=1)


def normal_spec(name: str, identity: str, checkpoint: Checkpoint) -> DetectorSpec:
    """Raises `UserError` unless its detector has scored a clip."""
    key = checkpoint.manifest.weights_sha256
    detector = _OPEN[key] = _OPEN.get(key) or _opened(name, checkpoint)
    _LATEST.append(detector)
    return DetectorSpec(
        name=name,
        identity=identity,
        build=lambda backbone: detector,
        inputs={"frames", "motion"},
        threshold=checkpoint.manifest.threshold,
        bounds=ThresholdBounds(floor=0.8, ceiling=0.6),
        shed="in runs",
        # But not to the zones: it was trained on the whole picture, whatever part is watched.
        tied_to_view=True,
        # To a network that has learned the sharp picture, all of a blurred one is unusual.
        tolerates_blur=False,
        looks_ahead=True,
        parallel=True,
        stage="normal-only checkpoints",
        origin=key,
        prepare=getattr(detector, "prepare", None),
    )


def _opened(name: str, checkpoint: Checkpoint) -> Detector[Any]:
    try:
        if (runner := checkpoint.weights.values["runner"]) not in _RUNNERS:
            raise UserError(f"This oddframe has no {runner!r} among its runners. Upgrade oddframe.")
        detector = _RUNNERS[runner](checkpoint.weights)
        _try_out(detector)
    except UserError as error:
        raise UserError(f"{name} cannot run. {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(
            f"{name} has a setting that this oddframe cannot follow "
            f"({'.'.join(map(str, first['loc']))}: {first['msg']}). Upgrade oddframe."
        ) from None
    # Its bytes are the user's, and ONNX Runtime's errors derive from Exception alone.
    except Exception as error:
        raise UserError(
            f"{name}'s network is damaged, or does not fit its settings ({cause_of(error)}). "
            "Train it again, or upgrade oddframe if a later one wrote it."
        ) from None
    return detector


def _try_out(detector: Detector[Any]) -> None:
    clip, scorer = grey_clip(), detector.start(None)
    scorer.push(clip.span, detector.encode([Observation(clip, measure_motion(clip))])[0])
    scorer.flush()
