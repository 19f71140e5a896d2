"""Which of a camera's detectors can run just now, and what runs for those that cannot."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from oddframe.models.detectors.catalogue import Entry
from oddframe.models.errors import UserError
from oddframe.models.features.backbone import Backbone
from oddframe.models.settings import BUILT_IN_DETECTORS, WatchSettings
from oddframe.service.config.camera import Camera, detector_names
from oddframe.service.inference.depot import Depot
from oddframe.service.inference.loader import Models
from oddframe.service.inference.reports import WAITS_FOR_BACKBONE
from oddframe.service.messages import Assignment, DetectorReport

_WAITS_FOR_COPY = "it waits for its files from the API"
_WAITS_FOR_MODEL = "its model is loading"


class Lineup:
    """A deployed checkpoint takes another detector's place only once it can score the next clip.

    `running` detectors are not read from disk again, and `failed` ones broke as they ran.
    `absent` says why each that is wanted does not run, and `missing` ones have not arrived.
    `entries` are the seated checkpoints, and `loaded` those of the lineup before.
    """

    def __init__(
        self,
        camera: Camera,
        depot: Depot,
        models: Models,
        loaded: Mapping[str, Entry],
        backbone: Backbone | None,
        running: Collection[str],
        failed: Mapping[str, str],
    ) -> None:
        self.absent: list[DetectorReport] = []
        self.missing: list[Assignment] = []
        self.entries: dict[str, Entry] = {}
        self._models, self._loaded = models, loaded
        self._depot, self._backbone, self._running, self._failed = depot, backbone, running, failed
        self._taken = set(detector_names(camera.detectors + camera.shadow))
        seated = self._seat(camera.deployed)
        replaced = {each.replaces for each in seated if not each.shadow}
        own = [
            (source, shadow)
            for sources, shadow in ((camera.detectors, False), (camera.shadow, True))
            for source in sources
            if (shadow or Path(source).name not in replaced) and self._configured(source, shadow)
        ]
        deployed = [(str(depot.folder(each)), each.shadow) for each in seated]
        self.detectors = tuple(source for source, shadow in own + deployed if not shadow)
        self.shadow = tuple(source for source, shadow in own + deployed if shadow)
        self._deployed = tuple(source for source, _ in deployed)

    @property
    def waits_for_backbone(self) -> bool:
        return any(each.detail == WAITS_FOR_BACKBONE for each in self.absent)

    def applied_to(self, settings: WatchSettings) -> WatchSettings:
        return replace(
            settings, detectors=self.detectors, shadow=self.shadow, expendable=self._deployed
        )

    def _seat(self, assignments: tuple[Assignment, ...]) -> list[Assignment]:
        seated = []
        # Those that were asked for come first: one of them may also be another's fallback.
        new = [each for each in assignments if each.checkpoint not in self._taken]
        self._taken |= {each.checkpoint for each in new}
        for each in new:
            seated += [each] if self._ready(each) else self._seat(each.fallback)
        return seated

    def _configured(self, source: str, shadow: bool) -> bool:
        """One that needs the backbone is seated at once, and joins when that has loaded."""
        if source in self._failed:
            return self._absent(source, shadow, "unavailable", self._failed[source])
        return source in BUILT_IN_DETECTORS or self._load(source, shadow, replaces=False)

    def _ready(self, assignment: Assignment) -> bool:
        source, shadow = str(self._depot.folder(assignment)), assignment.shadow
        if source in self._failed:
            return self._absent(source, shadow, "unavailable", self._failed[source])
        if source not in self._running and not self._depot.holds(assignment):
            self.missing.append(assignment)
            if problem := self._depot.problem(assignment):
                return self._absent(source, shadow, "unavailable", problem)
            return self._absent(source, shadow, "loading", _WAITS_FOR_COPY)
        return self._load(source, shadow, replaces=True)

    def _load(self, source: str, shadow: bool, *, replaces: bool) -> bool:
        try:
            entry = self._loaded.get(source) or self._models.checkpoint(source, self._backbone)
        except UserError as error:
            return self._absent(source, shadow, "unavailable", str(error))
        if entry is None:
            return self._absent(source, shadow, "loading", _WAITS_FOR_MODEL)
        if replaces and entry.build and self._backbone is None:
            return self._absent(source, shadow, "loading", WAITS_FOR_BACKBONE)
        self.entries[source] = entry
        return True

    def _absent(
        self, source: str, shadow: bool, status: Literal["loading", "unavailable"], why: str
    ) -> bool:
        name = Path(source).name
        self.absent.append(
            DetectorReport(name=name, status=status, progress=0.0, detail=why, shadow=shadow)
        )
        return False
