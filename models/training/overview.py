"""Every method that can be trained, as a user would choose among them.

The networks describe themselves, but importing them needs torch. So their descriptions are also
kept in a file, which `python -m oddframe.models.training.overview` writes.
"""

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
CARDS = Path(__file__).with_name("cards.json")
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
    costs = json.loads(COSTS.read_bytes())
    if name == "scene":
        about = "Learns what usually moves where in one view, from recordings or live."
        return MethodOverview(name, "statistics", "none", 0, costs.get(name), "This project", about)
    if design := DESIGNS.get(name):
        delay_s, cores = 0.0 if design.causal else None, costs.get("events")
        return MethodOverview(
            name, "weakly supervised", "events, by video", delay_s, cores, design.source
        )
    card = json.loads(CARDS.read_bytes())[name]
    return MethodOverview(name, labels=_NORMAL, cores=costs.get(name), **card)


def cards_text() -> str:
    """What `CARDS` should hold. Imports torch."""
    cards = {
        name: {
            "family": network.card.family,
            "delay_s": network.card.delay_frames / CLIP_FPS,
            "source": network.card.source,
            "about": inspect.getdoc(network) or "",
            "variants": network.choices,
        }
        for name, network in ((name, normal_method(name)) for name in normal_methods())
    }
    return json.dumps(cards, indent=2) + "\n"


if __name__ == "__main__":
    CARDS.write_text(cards_text())
