"""Every method that can be trained, as a user would choose among them."""

import inspect
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from oddframe.models.core.errors import UserError
from oddframe.models.detectors.designs import DESIGNS
from oddframe.models.training.normal.methods import normal_method, normal_methods
from oddframe.models.video.clip import CLIP_FPS

# The leaderboard writes it. The weakly supervised methods share the cost of `events`.
COSTS = Path(__file__).with_name("costs.json")
_NORMAL = "none: normal footage"


@dataclass(frozen=True, slots=True)
class MethodOverview:
    """A method's line. `delay_s` is None if it is not live, and `cores` is one busy camera's."""

    name: str
    family: str
    labels: str
    delay_s: float | None
    cores: float | None
    source: str
    about: str = ""
    variants: Mapping[str, Sequence[str]] = field(default_factory=dict)


def method_names() -> list[str]:
    return ["scene", *DESIGNS, *normal_methods()]


def known_method(typed: str) -> str:
    if (name := typed.strip().lower().replace("_", "-")) not in method_names():
        raise UserError(f"The method {typed!r} is not one of {', '.join(method_names())}.")
    return name


def describe(name: str) -> MethodOverview:
    """Imports torch for the normal-only methods but `scene`."""
    costs = json.loads(COSTS.read_bytes())
    if name == "scene":
        about = "Learns what usually moves where in one view, from recordings or live."
        return MethodOverview(name, "statistics", "none", 0, costs.get(name), "This project", about)
    if design := DESIGNS.get(name):
        delay_s, cores = 0.0 if design.causal else None, costs.get("events")
        return MethodOverview(
            name, "weakly supervised", "events, by video", delay_s, cores, design.source
        )
    network = normal_method(name)
    card, about = network.card, inspect.getdoc(network) or ""
    delay_s = card.delay_frames / CLIP_FPS
    return MethodOverview(
        name, card.family, _NORMAL, delay_s, costs.get(name), card.source, about, network.choices
    )
