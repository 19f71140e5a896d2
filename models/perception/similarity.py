"""What an incident looked like, and whether another is similar.

A silenced incident costs more than a repeated false alarm, so whatever is in doubt is unlike.

Things of different classes are never alike, and a class is decided over the whole incident. A
bicycle or a vehicle that glides is alike by size, speed, proportions and gait, anywhere and in
either direction. Anything else may be a person whom the object detector missed, so it must be a
close repeat, also in place and direction. The tolerances were chosen with Ped2 and UMN in view.
"""

import base64
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddframe.models.core.types import ObjectClass
from oddframe.models.video.clip import CLIP_S

# Raise it when a field changes its meaning. The tolerances can change without.
SIGNATURE_VERSION = 1
MAX_DESCRIPTORS = 32

# How far apart two descriptors of the same kind of thing may be: as factors, then as differences.
_SIZE, _SPEED, _ASPECT, _ODDS = 1.4, 2.0, 1.9, 2.0
_GAIT, _HEADING, _PLACE, _ROW, _COSINE, _SCORE = 0.7, 0.7, 0.1, 0.35, 0.1, 0.1
# Wheels stay under the first gait, and limbs above the second. Differences under that are noise.
_GLIDES, _SMOOTH = -1.5, -2.2
# In width over height, a skater measures 0.55, and a rider 0.7 at a slant and 1.1 from the side.
_WIDE = 0.65
# Higher in the picture is further off: over its whole height, a thing may shrink by this factor.
_PERSPECTIVE = 5.0
# These cues are about the thing, wherever it is. The others are about a thing in a place.
_ROAMING_CUES = ("speed", "looks")
_WHEELED = frozenset({"bicycle", "vehicle"})
# A descriptor within this share of the tolerances of an earlier one tells nothing new.
_SAME = 1 / 3


@dataclass(frozen=True, slots=True)
class Descriptor:
    """One thing in one clip. `cue` is `scene`'s, or the label that another detector gave.

    `x` and `y` are its middle and `size` the root of its area, as shares of the picture. `aspect`
    is width over height, and `speed` in long sides per second. `across` and `down` are its mean
    direction. `cut` means that it reaches the picture's edge, so there may be more of it.

    A backbone's descriptor has only a place, a `score`, and its embedding as `look`: int8 in
    base64.
    A normal-only network's has a `score` too, and no `gait`.

    `classes` are what it is, sorted, and empty if the object detector gave it no name. They are
    None if that did not look, as in every descriptor of a release that had no objects.
    """

    cue: str = ""
    x: float = 0.0
    y: float = 0.0
    size: float = 0.0
    aspect: float = 0.0
    speed: float = 0.0
    gait: float = 0.0
    across: float = 0.0
    down: float = 0.0
    cut: bool = False
    score: float = 0.0
    look: str = ""
    classes: tuple[ObjectClass, ...] | None = None


class DescriptorSet:
    """The distinct descriptors of one incident. It stops being `whole` if there are too many."""

    def __init__(self) -> None:
        self.glimpses: list[Descriptor] = []
        self.whole = True

    def add(self, descriptors: Iterable[Descriptor]) -> bool:
        """Whether that changed it."""
        before = len(self.glimpses), self.whole
        for seen in descriptors:
            sort = seen.cue, seen.cut, seen.classes
            peers = [each for each in self.glimpses if (each.cue, each.cut, each.classes) == sort]
            if any(_near(seen, each, _SAME) for each in peers):
                continue
            if len(self.glimpses) < MAX_DESCRIPTORS:
                self.glimpses.append(seen)
            else:
                self.whole = False
        return before != (len(self.glimpses), self.whole)


def covers(known: Sequence[Descriptor], seen: Sequence[Descriptor]) -> bool:
    """Whether something was seen, and all of it is like some part of what is known.

    >>> bicycle, cart = Descriptor("speed", size=0.1), Descriptor("speed", size=0.2)
    >>> covers([bicycle, cart], [bicycle]), covers([bicycle], [bicycle, cart])
    (True, False)
    """
    known, seen = _with_missed_wheels(known), _with_missed_wheels(seen)
    if _has_wheels(known) and not _has_wheels(seen):
        # In some clips the detector finds only the rider, who must not stand for a runner.
        known = [each for each in known if each.classes and "person" not in each.classes]
    return bool(seen) and all(any(_near(each, other, 1) for other in known) for each in seen)


def may_be_silenced(seen: Sequence[Descriptor]) -> bool:
    """A person who glides is a smooth runner, or a rider whose bicycle was never found.

    Nothing tells the two apart, so a false alarm on one must silence neither.
    """
    people = (each for each in _with_missed_wheels(seen) if each.classes == ("person",))
    return all(each.gait >= _GLIDES for each in people if each.cue in _ROAMING_CUES)


def rolls(thing: Descriptor) -> bool:
    """A runner has limbs that swing, and a skater is narrow."""
    return thing.gait < _SMOOTH and thing.aspect > _WIDE


def _with_missed_wheels(incident: Sequence[Descriptor]) -> list[Descriptor]:
    """Wheels get their name in only some clips. In the others, they show by shape and gait."""
    wheels = next((each.classes for each in incident if _is_wheeled(each)), None)

    def missed(thing: Descriptor) -> bool:
        if thing.classes == ():
            # Half a thing at the picture's edge is narrow, whatever it is.
            return rolls(thing) or (thing.cut and thing.gait < _SMOOTH)
        return (thing.classes, wheels) == (("person",), ("bicycle",)) and rolls(thing)

    return [replace(each, classes=wheels) if wheels and missed(each) else each for each in incident]


def _is_wheeled(thing: Descriptor) -> bool:
    return bool(thing.classes) and _WHEELED.issuperset(thing.classes or ())


def _has_wheels(descriptors: Iterable[Descriptor]) -> bool:
    return any(_WHEELED.intersection(each.classes or ()) for each in descriptors)


def _same_classes(seen: Descriptor, known: Descriptor) -> bool:
    """What was never checked or named may have been a bicycle, so it stands for no person."""
    if known.classes is None:
        return "person" not in (seen.classes or ())
    missed = not known.classes and known.gait < _GLIDES and seen.classes == ("bicycle",)
    return missed or seen.classes == known.classes


def _same_cue(seen: Descriptor, known: Descriptor) -> bool:
    """Wheels are unusual by their speed in one clip, and by being wheels in the next."""
    roaming = seen.cue in _ROAMING_CUES and known.cue in _ROAMING_CUES
    return seen.cue == known.cue or (roaming and _is_wheeled(seen))


def _near(seen: Descriptor, known: Descriptor, share: float) -> bool:
    if len(seen.look) != len(known.look) or not _same_cue(seen, known):
        return False
    if not _same_classes(seen, known):
        return False
    gaps = _backbone_gaps(seen, known) if seen.look else _scene_gaps(seen, known)
    return all(gap <= share for gap in gaps)


def _backbone_gaps(seen: Descriptor, known: Descriptor) -> list[float]:
    a, b = (np.frombuffer(base64.b64decode(g.look), np.int8).astype(float) for g in (seen, known))
    cosine = a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9)
    return [(1 - cosine) / _COSINE, _place_gap(seen, known), (seen.score - known.score) / _SCORE]


def _scene_gaps(seen: Descriptor, known: Descriptor) -> list[float]:
    # A lorry's nose at the edge is the size of a person, and must not stand for one.
    if known.cut and not seen.cut:
        return [math.inf]
    wheeled = _is_wheeled(seen)
    # Wheels that got no name must not stand for limbs.
    if not wheeled and known.gait < _GLIDES <= seen.gait:
        return [math.inf]
    larger = _factors(seen.size, known.size, _SIZE)
    gaps = [
        abs(_factors(seen.speed, known.speed, _SPEED)),
        abs(max(seen.gait, _SMOOTH) - max(known.gait, _SMOOTH)) / _GAIT,
        abs(seen.down - known.down) / _HEADING,
    ]
    if seen.cut:
        gaps += [larger]
    else:
        further = max(0, known.y - seen.y) * math.log(_PERSPECTIVE, _SIZE)
        gaps += [max(larger, -larger - further), abs(_factors(seen.aspect, known.aspect, _ASPECT))]
    if wheeled and seen.cue in _ROAMING_CUES and max(seen.gait, known.gait) < _GLIDES:
        return [*gaps, abs(seen.y - known.y) / _ROW]
    # Motion alone cannot tell a game from a fight, so with limbs only a close repeat is alike.
    gaps += [abs(seen.across - known.across) / _HEADING]
    return [*(2 * gap for gap in gaps), _place_gap(seen, known), _higher(seen, known)]


def _higher(seen: Descriptor, known: Descriptor) -> float:
    """In odds, since a network's scores crowd together under 1."""
    return _factors(seen.score / (1.001 - seen.score), known.score / (1.001 - known.score), _ODDS)


def _place_gap(seen: Descriptor, known: Descriptor) -> float:
    """A thing is described once a clip, so on the same path it may be half a clip's way off."""
    way = known.speed * math.hypot(known.across, known.down) * CLIP_S / 2
    return math.hypot(seen.x - known.x, seen.y - known.y) / (_PLACE + way)


def _factors(value: float, known: float, factor: float) -> float:
    return math.log((abs(value) + 1e-4) / (abs(known) + 1e-4), factor)
