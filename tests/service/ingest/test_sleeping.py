import time
from itertools import pairwise

import numpy as np
from prometheus_client import CollectorRegistry

from oddframe.models.video import sleep
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.config.camera import Camera
from oddframe.service.ingest.demo import demo_frame
from oddframe.service.ingest.mp4 import choose_excerpt, write_mp4
from oddframe.service.ingest.role import IngestRole
from support.evidence import read_mp4
from support.programs import wait_for
from support.rtsp import mediamtx, publish
from support.stillness import Encoding, Figure, filmed


def test_a_live_camera_wakes_with_no_gap_and_has_the_video_from_before(tmp_path, monkeypatch):
    monkeypatch.setattr(sleep, "AWAKE_S", 0.5)
    view, figure = demo_frame(0)[180:, :320], Figure(40, 200, 0.7)
    pictures = (figure.drawn(view, number / 25 - 9.15) for number in range(300))
    video = filmed(tmp_path / "a.mp4", pictures, Encoding(b_frames=2, keyframe_s=1))
    bus, clips = MemoryBus(), []
    bus.streams.put_clip = lambda item: clips.append(item.clip) or 0

    def woken():
        return [c for c in clips if np.ptp(c.frames, axis=0).max() > 50]

    with mediamtx() as rtsp, publish(video, rtsp.url()) as url:
        began_s = time.time()
        role = IngestRole(bus, lambda: [Camera(id="yard", url=url)], CollectorRegistry())
        role.start()
        try:
            [clip, *_] = wait_for(woken)
            groups = role._buffers()["yard"].groups()
        finally:
            role.stop()

    before = clips[: clips.index(clip) + 1]
    assert any(each.asleep for each in before)
    assert all(one.span.end_s == two.span.start_s for one, two in pairwise(before))
    assert 7.3 < clip.span.start_s - began_s < 10
    excerpt = choose_excerpt(groups, clip.span.start_s - 4, clip.span.start_s)
    played = read_mp4(write_mp4(excerpt, (), None)[0])
    assert not played.encoded
    assert sum(time_s >= 0 for time_s in played.times_s) >= 95
