from datetime import UTC, datetime

from oddframe.models.alerting.hours_history import SLOT_S, VisitHistory
from oddframe.models.pipeline.saved_states import HOURS_STATE, SavedStates
from oddframe.service.config.camera import Camera
from support.api import running_api

HOURS = "/api/v1/cameras/yard/hours"


def test_the_week_is_shown_in_local_time_until_a_reset(tmp_path):
    history, monday_s = VisitHistory(None), datetime(2026, 5, 4, tzinfo=UTC).timestamp()
    for at_s in range(0, 14 * 86400, round(SLOT_S)):
        # 09:00 to 17:00 in Tokyo.
        history.add(monday_s + at_s, SLOT_S, [0] if at_s % 86400 < 8 * 3600 else [])
    yard = Camera(id="yard", url="demo:", timezone="Asia/Tokyo")
    file = f"{yard.key}/{HOURS_STATE}.safetensors"

    with running_api(tmp_path, cameras={"yard": yard}) as api:
        assert api.get(HOURS)["people"] == [[None] * 24] * 7

        api.role.states.write(file, SavedStates({}, 0.0).stamped(history.state()), 1)
        week = api.get(HOURS)
        assert (week["timezone"], week["progress"], week["watched_days"]) == ("Asia/Tokyo", 1, 14)
        assert [week["people"][2][hour]["alerts"] for hour in (3, 14)] == ["all", "never"]

        api.http.post("/api/v1/cameras/yard/reset")
        assert api.get(HOURS)["progress"] == 0

        (tmp_path / "state" / file).write_bytes(b"damaged")
        reply = api.http.get(HOURS)
        assert (reply.status_code, str(tmp_path) in reply.text) == (409, False)
