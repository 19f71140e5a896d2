"""Indexes a replay's things for search. None is dropped: the replay waits for the model."""

import logging
from functools import cached_property

from oddframe.models.backbones.appearance import AppearanceModel
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import NO_SEARCH_MODEL
from oddframe.models.perception.best_views import BestViews, View, Visit, detected_frames
from oddframe.models.pipeline.camera import Result
from oddframe.service.config.settings import Settings
from oddframe.service.inference.things import embedded, search_view
from oddframe.service.replay.record import ReplayStore

log = logging.getLogger(__name__)


class ReplayedThings:
    """A model that is missing costs only the search by look, so it is no error."""

    def __init__(self, settings: Settings, store: ReplayStore) -> None:
        self._source, self._store, self._views = settings.search_model, store, BestViews()
        self._wanted = bool(settings.search_retention_days) and self._source != NO_SEARCH_MODEL
        self._reached_us = store.things_reached_us()

    def see(self, result: Result) -> None:
        if self._wanted and (seen := result.seen) and seen.objects:
            frames, fixed = (
                detected_frames(seen.clip, seen.objects),
                self._store.camera.fixed_objects,
            )
            self._send(self._views.push(seen.objects, frames, fixed))

    def flush(self) -> None:
        self._send(self._views.flush())

    def _send(self, visits: list[tuple[Visit, View]]) -> None:
        for each in visits:
            view = search_view(self._store.camera, *each)
            # A replay that goes on reads some video again.
            if view.end_us > self._reached_us and self._model:
                self._store.send_clip(embedded(view, self._model))

    @cached_property
    def _model(self) -> AppearanceModel | None:
        try:
            return AppearanceModel(self._source)
        except UserError as error:
            log.warning("%s", error)
            return None
