"""Zones, masks, prompts and sensitivity, changed the same way wherever a camera was defined."""

from collections.abc import Sequence

from pydantic import ValidationError

from oddframe.models.errors import UserError
from oddframe.service.api.camera_fields import Fields, first_fault
from oddframe.service.api.controls import Controls
from oddframe.service.api.directory import Conflict, Directory, Entry
from oddframe.service.api.versions import version_of, versioned_write
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.control import Overrides
from oddframe.service.wall.schemas import Tuning, TuningValues

_KEYS = tuple(Overrides.model_fields)


class Tuner:
    """A camera that was added through the API has one record, which `PATCH` edits too, so changes
    go there and its base is the defaults. Any other gets overrides laid over its file."""

    def __init__(self, directory: Directory, controls: Controls, settings: Settings) -> None:
        self._directory = directory
        self._controls = controls
        self._defaults = settings.defaults

    def view(self, id: str) -> Tuning:
        entry, control = self._directory.get(id), self._controls.of(id)
        base, now = _values(self._base(entry)), _values(_known(entry).under(control))
        stored = dict(control.overrides)
        return Tuning(
            **now,
            origin=entry.origin,
            base=TuningValues(**base),
            overridden=[key for key in _KEYS if now[key] != base[key] or stored[key] is not None],
            version=version_of(now),
        )

    def tried(self, id: str, change: Fields) -> Camera:
        """The camera as it would be after a change, which is checked but not stored."""
        entry = self._directory.get(id)
        base = self._base(entry)
        current = _known(entry).under(self._controls.of(id))
        fields = dict(current)
        # An override can outlive its detector, and must not then bar every other change.
        fields["thresholds"] = current.watch_settings().thresholds
        for key, value in change.items():
            fields[key] = getattr(base, key) if value is None else value
        fields["thresholds"] = base.thresholds | dict(fields["thresholds"])
        masks = base.privacy_masks + tuple(fields["privacy_masks"])
        fields["privacy_masks"] = tuple(dict.fromkeys(masks))
        try:
            return Camera(**fields)
        except ValidationError as error:
            raise first_fault(error) from None

    def change(self, id: str, change: Fields, version: str | None = None) -> None:
        """Only what differs from the base is stored, so the rest goes on following it."""
        with versioned_write(version, lambda: self.view(id).version):
            entry = self._directory.get(id)
            extra = _beyond(self.tried(id, change), self._base(entry))
            stored = {key: extra[key] for key in change}
            if entry.origin == "api":
                self._directory.change(id, stored)
                stored = dict.fromkeys(stored)
            self._controls.override(id, stored)

    def _base(self, entry: Entry) -> Camera:
        camera = _known(entry)
        if entry.origin != "api":
            return camera
        return self._defaults.camera(
            id=camera.id, url=camera.url, detectors=camera.detectors, shadow=camera.shadow
        )


def parse_thresholds(texts: Sequence[str]) -> dict[str, float]:
    """
    >>> parse_thresholds(["scene:0.6", ""])
    {'scene': 0.6}
    """
    try:
        parts = [text.rpartition(":") for text in texts if text]
        return {name: float(value) for name, _, value in parts}
    except ValueError:
        raise UserError("thresholds: write each like scene:0.6, and repeat the parameter") from None


def _known(entry: Entry) -> Camera:
    if entry.camera is None:
        cause = entry.fault or "only its worker knows its settings; start its ingest role"
        raise Conflict(f"{entry.id} cannot be tuned now: {cause}")
    return entry.camera


def _values(camera: Camera) -> Fields:
    return {key: getattr(camera, key) for key in _KEYS}


def _beyond(camera: Camera, base: Camera) -> Fields:
    """None for each field in which the two agree."""
    own = {
        key: None if value == getattr(base, key) else value
        for key, value in _values(camera).items()
    }
    masks = tuple(mask for mask in camera.privacy_masks if mask not in base.privacy_masks)
    thresholds = dict(sorted(camera.thresholds.items() - base.thresholds.items()))
    return own | {"privacy_masks": masks or None, "thresholds": thresholds or None}
