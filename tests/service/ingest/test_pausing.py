from prometheus_client import CollectorRegistry

from oddframe.service.bus.memory import MemoryBus
from oddframe.service.bus.requests import VideoRequest
from oddframe.service.config.camera import Camera
from oddframe.service.ingest.role import PAUSED, IngestRole
from oddframe.service.runtime.clock import CLOCK
from support.media import write_video
from support.programs import wait_for


def test_a_paused_camera_keeps_the_video_that_is_owed_and_comes_back(tmp_path):
    camera = Camera(id="yard", url=str(write_video(tmp_path / "a.mp4")))
    bus, registry, paused = MemoryBus(), CollectorRegistry(), set()
    role = IngestRole(bus, lambda: [camera], registry, None, 0.05, paused=lambda: paused)

    def frames():
        return registry.get_sample_value("oddframe_frames_total", {"camera": "yard"}) or 0

    def reported(status, detail):
        return [(each.status, each.detail) for each in bus.streams.reports()] == [(status, detail)]

    role.start()
    try:
        wait_for(lambda: frames() >= 10)
        paused.add("yard")
        wait_for(lambda: reported("offline", PAUSED))
        now_s = CLOCK.now()
        request = VideoRequest(
            key="a", camera="yard", start_s=now_s - 9, end_s=now_s, last_seen=True
        )
        bus.requests.ask(VideoRequest, [request])
        wait_for(lambda: bus.requests.is_answered(request))
        assert b"ftyp" in bus.requests.answers([request])[0]
        assert frames() >= 10

        paused.clear()
        wait_for(lambda: reported("online", ""))
    finally:
        role.stop()
