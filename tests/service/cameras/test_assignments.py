import random
from collections import Counter

import pytest

from oddframe.models.core.errors import UserError
from oddframe.service.cameras.deployments import assigned, name_of
from oddframe.service.config.camera import Assignment, with_fallbacks


def give(before, checkpoint, **fields):
    new = Assignment(checkpoint=checkpoint, digest="0" * 64, **fields)
    return assigned(before, new, ["scene", "events"])


def shown(deployment):
    return [(a.checkpoint, a.shadow, a.replaces, shown(a.fallback)) for a in deployment]


def test_a_new_version_takes_the_old_ones_place_only_when_promoted():
    first = give((), "fights@1", replaces="events")
    tried = give(first, "fights@2", shadow=True)

    assert shown(tried) == [*shown(first), ("fights@2", True, "events", [])]
    assert shown(give(tried, "fights@2")) == [("fights@2", False, "events", shown(first))]


def test_replacing_a_stand_in_by_either_name_takes_over_its_place():
    first = give((), "fights@1", replaces="events")

    for name in ("events", "fights", "fights@1"):
        tried = give(first, "brawls@1", replaces=name, shadow=True)
        assert shown(give(tried, "brawls@1")) == [("brawls@1", False, "events", shown(first))]
    with pytest.raises(UserError, match="did you mean events"):
        give(first, "brawls@1", replaces="event")


def test_any_series_of_deployments_keeps_the_rules():
    chance, deployment = random.Random(0), ()
    for _ in range(1000):
        checkpoint, shadow = f"{chance.choice('abc')}@{chance.randint(1, 4)}", chance.random() < 0.4
        others = [a.checkpoint for a in deployment if not a.shadow and a.checkpoint != checkpoint]
        replaces = chance.choice([None, None, "events", "scene", *others])

        deployment = give(deployment, checkpoint, shadow=shadow, replaces=replaces)

        live = [each for each in deployment if not each.shadow]
        assert [each.shadow for each in deployment if each.checkpoint == checkpoint] == [shadow]
        assert set(Counter((name_of(a.checkpoint), a.shadow) for a in deployment).values()) == {1}
        assert set(Counter(each.replaces for each in live if each.replaces).values()) <= {1}
        assert not shadow or [each.checkpoint for each in live] == others
        assert not any(each.shadow for each in with_fallbacks(live))
        assert give(deployment, checkpoint, shadow=shadow) == deployment
