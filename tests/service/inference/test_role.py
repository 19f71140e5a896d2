"""The role round the real engine and its `scene` detector."""

import errno
import time
from threading import Event

import cv2
import numpy as np
import pytest

from oddframe.models.checkpoints.checkpoint import Checkpoint, Manifest, save_checkpoint
from oddframe.models.checkpoints.state import load_state, save_state
from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.models.pipeline.engine import Engine
from oddframe.service.bus.base import CameraClip
from oddframe.service.store import learned_state as shelf
from support.disturbances import TAMPERINGS
from support.inference import Rig, camera, running
from support.programs import wait_for
from support.scenes import clips_of, walker


def learned_share(folder, *cameras):
    with running(folder, *cameras) as rig:
        return rig.detectors()["scene"].progress


def state_file(folder):
    with running(folder) as rig:
        rig.feed(2)
    [path] = folder.glob("state/*/scene.safetensors")
    return path


def test_an_incident_is_one_alert_with_a_picture_and_closes_at_shutdown(tmp_path):
    with running(tmp_path) as rig:
        rig.learn()
        assert rig.events == []
        rig.feed(2, step=6)
        opened = wait_for(lambda: rig.events)[0]
        wait_for(lambda: rig.bus.streams.reports()[0].open_alerts == (opened.alert.id,))

    assert {event.alert.id for event in rig.events} == {opened.alert.id}
    assert [event.alert.revision for event in rig.events] == list(range(len(rig.events)))
    assert (opened.type, opened.alert.state, opened.alert.end) == ("opened", "open", None)
    assert (rig.events[-1].type, rig.events[-1].alert.state) == ("closed", "closed")
    picture = cv2.imdecode(np.frombuffer(opened.snapshot_jpeg, np.uint8), cv2.IMREAD_COLOR)
    left, top, right, _ = opened.alert.boxes[0]
    blue, _, red = picture[round(top * 119), round((left + right) / 2 * 159)].astype(int)
    assert picture.shape == (120, 160, 3)
    assert red - blue > 100


def test_a_camera_gone_quiet_has_its_alert_closed(tmp_path):
    with running(tmp_path) as rig:
        rig.learn()
    with running(tmp_path, quiet_s=0.1) as rig:
        rig.feed(step=6)

        wait_for(lambda: [event.type for event in rig.events] == ["opened", "closed"])


def test_waiting_clips_of_several_cameras_are_one_batch(tmp_path):
    rig = Rig(tmp_path, [camera("a"), camera("b"), camera("still")])
    for name, step in (("a", 1), ("b", 1), ("still", 0)):
        rig.put(name, step)
    rig.role.start()
    scores = rig.bus.streams.take_scores(30)
    rig.role.stop()

    value = rig.registry.get_sample_value
    assert {score.camera for score in scores} == {"a", "b", "still"}
    assert min(score.start for score in scores).timestamp() == 1_700_000_000
    assert (value("oddframe_batch_size_count"), value("oddframe_batch_size_sum")) == (1, 3)
    assert value("oddframe_clip_latency_seconds_count") == 3
    assert [rig.count("skipped", name) for name in ("a", "still")] == [0, 1]


def test_under_overload_clips_are_scored_in_runs(tmp_path):
    seen = []

    class Slow(Engine):
        def process(self, batch, *turns):
            seen.append(batch[0][1].index)
            for _ in range(3 * (len(seen) < 20)):
                rig.put()
            return super().process(batch)

    with running(tmp_path, engine=Slow()) as rig:
        rig.put()
        wait_for(lambda: len(seen) >= 20)

    assert seen[19] > 40
    assert (np.diff(seen[4:20]) == 1).mean() > 0.7


def test_one_failing_camera_stops_no_other_and_recovers(tmp_path):
    class Faulty(Engine):
        broken = True

        def process(self, batch, *turns):
            if self.broken and any(np.array_equal(*clip.frames[:2]) for _, clip in batch):
                raise RuntimeError("no such luck")
            return super().process(batch)

    engine = Faulty()
    rig = Rig(tmp_path, [camera(), camera("bad")], engine, retry_s=600)
    rig.put("bad", step=0)
    rig.put("door")
    rig.role.start()
    wait_for(lambda: rig.count("scored"))
    rig.feed(2)

    failed = rig.detectors("bad", lambda found: found["scene"].status == "unavailable")
    assert "no such luck" in failed["scene"].detail
    assert "camera bad" in rig.role.readiness().problems[0]
    assert rig.count("discarded", "bad") == 1
    engine.broken = False
    rig.cameras = [camera(), camera("bad", thresholds={"scene": 0.9})]
    rig.detectors("bad", lambda found: found["scene"].status == "learning")
    rig.feed(1, "bad")
    rig.role.stop()


def test_a_missing_checkpoint_leaves_the_rest_running_and_joins_when_it_comes(tmp_path):
    learned = load_state(state_file(tmp_path))
    with running(tmp_path, camera(detectors=["scene", str(tmp_path / "late")])) as rig:
        rig.feed()
        rig.detectors(until=lambda found: found["late"].status == "unavailable")
        assert "late" in rig.role.readiness().problems[0]

        manifest = Manifest(method="scene", label="x", threshold=0.5, training_data="", command="")
        save_checkpoint(tmp_path / "late", Checkpoint(manifest, learned))
        rig.detectors(until=lambda found: found["late"].status == "learning")
        rig.feed()

        assert {score.detector for score in rig.bus.streams.take_scores(0)} == {"scene", "late"}


def test_an_error_outside_any_camera_does_not_end_the_scoring(tmp_path, caplog):
    with running(tmp_path) as rig:
        rig.cameras = None
        wait_for(lambda: "cannot score clips" in caplog.text)
        wait_for(lambda: not rig.role.readiness().ready)
        rig.cameras = [camera()]

        rig.feed()
        wait_for(lambda: rig.role.readiness().ready)


def test_scene_runs_while_the_backbone_loads_fails_and_is_retried(tmp_path, caplog):
    attempts, release = [], Event()

    class Absent(Engine):
        def load_backbone(self, prompts=()):
            attempts.append(release.wait(60))
            raise UserError("no backbone; fetch it")

    with running(tmp_path, camera(detectors=["scene", "prompts"]), engine=Absent()) as rig:
        rig.feed()
        assert {score.detector for score in rig.bus.streams.take_scores(0)} == {"scene"}
        assert rig.detectors()["prompts"].status == "loading"
        assert not rig.role.readiness().ready

        release.set()
        found = rig.detectors(until=lambda found: found["prompts"].status == "unavailable")
        wait_for(lambda: len(attempts) > 2)

        assert found["prompts"].detail == "no backbone; fetch it"
        assert rig.role.readiness().ready
        assert rig.role.readiness().problems == ("no backbone; fetch it",)
    assert caplog.text.count("no backbone; fetch it") == 1


def test_what_was_learned_follows_the_view_and_not_the_id(tmp_path):
    with running(tmp_path) as rig:
        rig.feed(3)

    assert learned_share(tmp_path, camera(username="u", password="new")) > 0
    assert learned_share(tmp_path, camera(url="rtsp://elsewhere/")) == 0
    assert learned_share(tmp_path) > 0


def test_state_is_saved_while_running_and_a_removed_camera_leaves_no_metric(tmp_path):
    with running(tmp_path, save_s=0.05) as rig:
        rig.feed()
        wait_for(lambda: list(tmp_path.glob("state/*/scene.safetensors")))
        rig.cameras = []

        wait_for(lambda: rig.count("scored") == 0)


def test_a_full_disk_stops_neither_scoring_nor_a_change_of_settings(tmp_path, monkeypatch):
    def full(path, state):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shelf, "save_state", full)
    with running(tmp_path, save_s=0.02) as rig:
        rig.feed(3)
        wait_for(lambda: "No space left" in str(rig.role.readiness().problems))
        before = rig.detectors(until=lambda found: found["scene"].progress)["scene"].progress
        rig.cameras = [camera(thresholds={"scene": 0.77})]
        wait_for(lambda: rig.feed() or rig.bus.streams.take_scores(0)[-1].threshold == 0.77)
        rig.detectors(until=lambda found: found["scene"].progress > before)

        monkeypatch.undo()
        wait_for(lambda: rig.role.readiness().problems == ())


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: save_state(path, State({"foreign": np.zeros(3)})),
    ],
    ids=["damaged", "foreign"],
)
def test_a_state_that_does_not_load_is_reported_and_never_overwritten(tmp_path, spoil):
    path = state_file(tmp_path)
    spoil(path)
    spoiled = path.read_bytes()

    with running(tmp_path, save_s=0.02) as rig:
        rig.feed(2)
        assert str(path) in rig.detectors()["scene"].detail
    assert path.read_bytes() == spoiled

    with running(tmp_path, save_s=0.02) as rig:
        rig.feed()
        path.unlink()
        wait_for(lambda: path.exists() and rig.role.readiness().problems == ())
        time.sleep(0.1)
        assert rig.role.readiness().problems == ()


def test_a_tamper_alert_has_a_masked_picture_and_outlasts_silence_and_new_settings(tmp_path):
    clips = clips_of(TAMPERINGS["covered"](walker(30), 10, 16, colour=(120, 120, 120)))
    mask = [0, 0, 0.2, 1]
    with running(tmp_path, camera(privacy_masks=mask), quiet_s=0.05) as rig:
        for count, clip in enumerate(clips, 1):
            if count == len(clips):
                rig.cameras = [camera(privacy_masks=mask, learning="frozen")]
                time.sleep(0.2)
            rig.bus.streams.put_clip(CameraClip("door", clip, time.time()))
            wait_for(lambda count=count: rig.count("scored") == count)
        wait_for(lambda: [report.tamper for report in rig.bus.streams.reports()] == ["covered"])

    opened, closed = rig.events
    assert (opened.alert.kind, opened.alert.label, closed.type) == ("tamper", "covered", "closed")
    picture = cv2.imdecode(np.frombuffer(opened.snapshot_jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert picture[:, :64].max() < 16 < picture[:, 72:].min()


def test_a_reset_is_obeyed_once_across_restarts(tmp_path):
    with running(tmp_path) as rig:
        rig.feed(3)
    assert learned_share(tmp_path) > 0

    with running(tmp_path, camera(reset_at_s=5)) as rig:
        assert rig.detectors()["scene"].progress == 0
        rig.feed(3)

    assert learned_share(tmp_path, camera(reset_at_s=5)) > 0
    assert learned_share(tmp_path, camera(reset_at_s=6)) == 0
