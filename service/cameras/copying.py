"""Gives one camera's settings to another, as far as they do not belong to its address or view."""

from collections.abc import Collection
from typing import Literal

from oddframe.models.core.errors import UserError
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.cameras.resolving import Fields, tuning_beyond
from oddframe.service.config.camera import TUNING_KEYS, Camera, detector_names
from oddframe.service.config.rules import check_rules

Part = Literal["prompts", "sensitivity", "learning", "arming", "rules"]

_KEYS: dict[Part, tuple[str, ...]] = {
    "prompts": ("prompts",),
    "sensitivity": ("false_alerts_per_day", "thresholds"),
    "learning": ("learning",),
    "arming": ("timezone", "armed", "exit_delay_s", "entry_delay_s", "usual_hours"),
    "rules": ("rules",),
}


def copy_settings(
    cameras: CameraRegistry, source: Camera, id: str, parts: Collection[Part]
) -> tuple[list[str], list[str]]:
    """The keys that changed, and what was not copied. With `UserError`, nothing has changed."""
    base, target = cameras.base(id), cameras.get(id).camera
    notes: list[str] = []
    assert target
    keys = {key for part in parts for key in _KEYS[part]}
    change = source.model_dump(mode="json", include=keys)
    # To a change, null means the config's value, which need not be "none" or "always".
    if "armed" in keys and source.armed is None and base.armed is not None:
        change["armed"] = "always"
    if "timezone" in keys and source.timezone is None:
        del change["timezone"]
    if "thresholds" in keys:
        change["thresholds"] = _thresholds(source, target, base, notes)
    if "rules" in keys:
        change["rules"] = _rules(source, target, notes)
    tried = cameras.tried(id, change)
    # What the config has too goes on following the config.
    beyond = tuning_beyond(tried, base)
    change = {
        key: beyond[key] if key in TUNING_KEYS else value
        for key, value in change.items()
        if getattr(tried, key) != getattr(target, key)
    }
    if change:
        cameras.change(id, change)
    return sorted(change), notes


def _thresholds(source: Camera, target: Camera, base: Camera, notes: list[str]) -> Fields:
    names = detector_names(target.detectors + target.shadow)
    notes += [f"it has no detector {name}" for name in source.thresholds if name not in names]
    notes += [
        f"the config file fixes its threshold for {name}, which only the file can undo"
        for name in base.thresholds
        if name not in source.thresholds
    ]
    return {name: value for name, value in source.thresholds.items() if name in names}


def _rules(source: Camera, target: Camera, notes: list[str]) -> Fields:
    """Its own rules stay, but for those of the same name. A place is matched by its name."""
    rules = dict(target.rules)
    for name, rule in source.rules.items():
        try:
            check_rules({name: rule}, target.zones, target.lines)
        except ValueError:
            place = f"zone `{rule.zone}`" if rule.zone else f"line `{rule.line}` that it can cross"
            notes.append(f"the rule `{name}` needs a {place}; draw one, and copy again")
        else:
            rules[name] = rule
    return {name: rule.model_dump(mode="json") for name, rule in rules.items()}


def members(cameras: CameraRegistry, group: str, but: str) -> list[str]:
    if ids := [id for id in cameras.ids() if id != but and cameras.group(id) == group]:
        return ids
    raise UserError(f"group: no other camera is in `{group}`; give cameras that group first")
