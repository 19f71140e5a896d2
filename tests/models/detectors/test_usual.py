import numpy as np
import pytest

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.models.detectors.usual import MOST_DOUBT, UsualActivity
from oddframe.models.perception.observation import Observation

SWEEPING, FIGHT = np.eye(2, 8, dtype="f4")


def seen(embedding, **fields):
    return Observation(None, None, embedding=embedding, **fields)


def shown(clips, value=0.4, alerts=False, **fields):
    usual = UsualActivity(None)
    for _ in range(clips):
        usual.learn(seen(SWEEPING, **fields), value, alerts=alerts)
    return usual


def test_what_keeps_coming_to_nothing_is_doubted_far_more_than_anything_else():
    usual = UsualActivity(shown(2000).state())

    assert usual.doubt(seen(SWEEPING)) == MOST_DOUBT
    assert usual.doubt(seen(FIGHT)) == usual.doubt(seen(np.ones(4, "f4"))) < MOST_DOUBT / 2
    assert len(usual.state().arrays["usual.near_misses"]) == 64


def test_a_busy_view_is_doubted_more_than_a_calm_one_and_a_new_one_not_at_all():
    busy, calm = (UsualActivity(shown(100, value).state()) for value in (0.15, 0.01))

    assert busy.doubt(seen(FIGHT)) > 10 * calm.doubt(seen(FIGHT)) > 0
    assert shown(10).doubt(seen(SWEEPING)) == 0


@pytest.mark.parametrize("how", [{"alerts": True}, {"learn": False}])
def test_alerts_and_frozen_cameras_teach_nothing(how):
    assert not shown(100, **how).state().arrays


def test_the_clips_that_lead_up_to_an_alert_are_never_learned():
    usual = UsualActivity(None)
    for clip in range(500):
        usual.learn(seen(FIGHT), 0.4, alerts=clip % 10 == 9)

    assert not usual.state().arrays


def test_one_episode_is_no_habit():
    usual = UsualActivity(None)
    for clip in range(100):
        usual.learn(seen(FIGHT), 0.4 * (clip < 10), alerts=False)

    assert usual.doubt(seen(FIGHT)) == usual.doubt(seen(SWEEPING))


def test_a_state_of_another_shape_is_refused():
    with pytest.raises(UserError):
        UsualActivity(State({"usual.near_misses": np.zeros(3)}))
