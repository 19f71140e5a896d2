"""What is known of fights beyond a trained head, which has seen a few minutes of them.

The backbone's likeness to some sentences is a second opinion, added to the head's log odds. Four
doubts are then taken away, each only where its sign is plain:

- It looks more like a greeting than a fight.
- Nothing is violent: what moves, moves in one piece, like walkers and cars.
- No person is found there, and it looks more like a scene without people.
- The object detector is sure of one person alone, or of animals and vehicles alone.

People cannot simply be counted. In real fights the object detector often finds none, since they are
dark, blurred or on the floor, and it takes two who wrestle for one.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import cv2
import numpy as np

from oddframe.models.core.types import Floats
from oddframe.models.perception.objects import objects_in
from oddframe.models.perception.observation import Observation, region_velocity

FIGHT = "fight"
FIGHT_SENTENCE = "people fighting, punching and wrestling"
_SENTENCES = {
    "fights": (
        FIGHT_SENTENCE,
        "a violent fight",
        "a person attacking another person",
        "a street brawl",
        "a person kicking someone",
    ),
    "greetings": (
        "people hugging",
        "people shaking hands",
        "two people hugging",
        "two people shaking hands",
        "friends greeting each other",
    ),
    "nobody": (
        "an empty room",
        "an empty street",
        "cars driving on a road",
        "trees moving in the wind",
        "a dog or a cat",
        "rain falling",
        "a flag in the wind",
        "rippling water",
        "an insect on the lens",
        "flickering lights",
    ),
}
# The names of their vectors among a checkpoint's weights.
SENTENCE_ARRAYS = tuple(f"sentences.{group}" for group in (*_SENTENCES, "ordinary"))

# The head's strong decay keeps its log odds small.
_HEAD_WEIGHT = 1.15
# Cosines: how softly the nearest ordinary scene is picked, and the lead that multiplies odds by e.
_SOFTNESS, _LEAD_STEP = 0.01, 0.035
# A look-alike counts from this lead over a fight, and then more steeply.
_LOOK_ALIKE_LEAD, _LOOK_ALIKE_STEP = 0.006, 0.01
# In heights of the moving figures per second. Nine fights in ten pass 0.12; walkers have 0.04.
_VIOLENT = 0.08
# In log odds: the most for each look-alike, that for moving e times too slowly, and the last doubt.
_GREETING_DOUBT, _NOBODY_DOUBT, _SLOW_DOUBT, _WRONG_CAST_DOUBT = 4.0, 2.0, 3.0, 1.0
# An object detector that is this sure sees well enough to find a second person too.
_CLEAR = 0.9
# In cells per second.
_MOVING = 0.5


def fight_sentences(
    embed: Callable[[Sequence[str]], Floats], ordinary: Sequence[str]
) -> dict[str, Floats]:
    """The arrays that a checkpoint holds, so that it is served without the text network."""
    return dict(zip(SENTENCE_ARRAYS, map(embed, (*_SENTENCES.values(), ordinary)), strict=True))


class FightEvidence:
    """Revises a head's log odds of a fight in one clip."""

    def __init__(self, arrays: Mapping[str, Floats]) -> None:
        groups = (arrays[name] for name in SENTENCE_ARRAYS)
        fights, self._greetings, self._nobody, self._ordinary = groups
        self._fight = np.mean(fights, axis=0)

    def revise(self, logit: float, seen: Observation) -> float:
        embedding, region = seen.embedding, seen.region
        assert embedding is not None and region
        likeness = float(self._fight @ embedding)

        def look_alike(others: Floats) -> float:
            lead = float((others @ embedding).max()) - likeness
            return max(0.0, lead - _LOOK_ALIKE_LEAD) / _LOOK_ALIKE_STEP

        rival = _SOFTNESS * np.log(
            np.exp((self._ordinary @ embedding) / np.float64(_SOFTNESS)).mean()
        )
        logit = _HEAD_WEIGHT * logit + float(likeness - rival) / _LEAD_STEP
        logit -= min(look_alike(self._greetings), _GREETING_DOUBT)
        logit -= _SLOW_DOUBT * max(0.0, math.log((_VIOLENT + 0.01) / (limb_speed(seen) + 0.01)))
        frames = seen.objects or ()
        there = [objects_in([region], frame.objects) for frame in frames]
        sure = [{each.kind for each in things if each.confidence >= _CLEAR} for things in there]
        if any(each.kind == "person" for things in there for each in things):
            people = {o.track for frame in frames for o in frame.objects if o.kind == "person"}
            wrong_cast = len(people) == 1 and all("person" in kinds for kinds in sure)
        else:
            logit -= min(look_alike(self._nobody), _NOBODY_DOUBT)
            wrong_cast = any(kinds & {"vehicle", "animal"} for kinds in sure)
        return logit - _WRONG_CAST_DOUBT * wrong_cast


# `events` and `prompts` ask in turn.
@lru_cache(maxsize=1)
def limb_speed(seen: Observation) -> float:
    """How fast the region's moving parts go against their neighbours, in the typical frame.

    It is in heights of all that moves there per second, so a fight far away is like one nearby.
    """
    velocity = region_velocity(seen) * max(seen.motion.speed.shape[1:])
    moving = np.hypot(velocity[..., 0], velocity[..., 1]) > _MOVING
    busy = moving.sum((1, 2)) >= 3
    if not busy.any():
        return 0.0
    top, bottom = np.quantile(np.nonzero(moving)[1], (0.03, 0.97))
    height = max(float(bottom - top) + 1, 3)
    window, speeds = (max(3, int(height / 3) | 1),) * 2, []
    for flow, moves in zip(velocity[busy], moving[busy], strict=True):
        shares = cv2.blur(moves.astype(np.float32), window)[moves]
        own = flow[moves] - cv2.blur(flow, window)[moves] / shares[:, None]
        speeds.append(np.hypot(own[:, 0], own[:, 1]).mean())
    return float(np.median(speeds)) / height
