"""The costly networks that all cameras share, and a batch's way through them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.backbones.object_detector import ObjectDetector
from oddframe.models.core.errors import UserError
from oddframe.models.perception.objects import Detections, detections_of
from oddframe.models.perception.observation import Observation, embed


@dataclass(frozen=True, slots=True)
class Networks:
    """Those that are loaded. If one fails, `on_failure` is told, and the clips go on without it."""

    backbone: Backbone | None
    objects: ObjectDetector | None
    on_failure: Callable[[tuple[Backbone | ObjectDetector, UserError]], None]

    @property
    def batches(self) -> bool:
        return any(network.batches for network in (self.backbone, self.objects) if network)

    def detect(
        self, clips: Sequence[Observation], slots: Sequence[list[int]]
    ) -> list[dict[int, Detections] | None]:
        """For each clip, what is in those of its frames. None if the detector failed."""
        pictures = [
            seen.clip.rgb(slot) for seen, own in zip(clips, slots, strict=True) for slot in own
        ]
        if not (self.objects and pictures):
            return [{} for _ in clips]
        try:
            guesses = iter(self.objects.detect(pictures))
        except UserError as error:
            self.on_failure((self.objects, error))
            return [None if own else {} for own in slots]
        labels = self.objects.labels
        return [{slot: detections_of(next(guesses), labels) for slot in own} for own in slots]

    def put_off(self, seen: Observation) -> Observation:
        """The backbone runs on it only if a detector asks."""
        return replace(seen, embed_later=cache(lambda: self.embed([seen], [True])[0]))

    def embed(self, clips: Sequence[Observation], allowed: Sequence[bool]) -> list[Observation]:
        """A clip that was shed, or that the backbone failed on, has a region and no embedding."""
        if self.backbone is None:
            return list(clips)
        wanted = [seen for seen, may in zip(clips, allowed, strict=True) if may]
        try:
            embedded = iter(embed(wanted, self.backbone))
        except UserError as error:
            self.on_failure((self.backbone, error))
            return list(clips)
        return [next(embedded) if may else seen for seen, may in zip(clips, allowed, strict=True)]
