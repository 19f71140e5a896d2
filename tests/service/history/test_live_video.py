import random
from contextlib import ExitStack, contextmanager
from itertools import islice, pairwise
from socket import SO_RCVBUF, SOL_SOCKET, create_connection

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from oddframe.models.video import sleep
from oddframe.models.video.jpeg import decode_image
from oddframe.service.api import sockets
from oddframe.service.bus.messages import LiveObject
from oddframe.service.bus.redis import RedisBus
from oddframe.service.bus.requests import LIVE_PARTS, LivePart, LiveRequest
from oddframe.service.config.camera import Camera
from oddframe.service.ingest.fragments import FrameClock
from oddframe.service.ingest.packet_buffer import Packet
from support.api import running_api
from support.live import first, ingest, parts, played, watch
from support.media import moving_pictures, write_video
from support.programs import wait_for
from support.redis_server import redis_server
from support.rtsp import mediamtx, publish
from support.search import show

YARD = "/api/v1/cameras/yard"
LEFT_HALF = {"privacy_masks": [[0, 0, 0.5, 1]]}


@contextmanager
def site(folder, url="demo:", **fields):
    cameras = {"yard": Camera(id="yard", url=str(url), **fields)}
    with running_api(folder / "data", cameras=cameras) as api:
        yield api


def asked(api):
    return api.bus.requests.asked(LiveRequest) or []


def send(api, number, *kinds, width=1):
    """As ingest would. Each part's data is its number, padded to `width`."""
    [request] = wait_for(lambda: asked(api))
    headers = [
        LivePart(stream=request.stream, number=n, kind=k) for n, k in enumerate(kinds, number)
    ]
    api.bus.streams.put_parcels(
        LIVE_PARTS, [each.pack(b"%*d" % (width, each.number)) for each in headers]
    )


def test_viewers_share_the_cameras_own_video_for_as_long_as_they_watch(tmp_path):
    video = write_video(tmp_path / "a.mp4", 50, fps=25, options={"bf": "2"})
    with (
        mediamtx() as rtsp,
        publish(video, rtsp.url()) as url,
        site(tmp_path, url) as api,
        ingest(api) as role,
    ):
        with watch(api) as early, watch(api) as other:
            header, frames = played(early, 30)
            with watch(api) as late:
                assert played(late, 5)[1][0].key_frame
            assert len(played(other, 30)[1]) >= 30
            assert len(asked(api)) == 1
        wait_for(lambda: not asked(api) and not role._live._streams)

    assert header["size"] == [160, 120] and header["codec"].startswith("avc1.")
    # The first packet of an RTSP session has no time.
    assert np.diff([frame.time for frame in frames[5:-3]]) == pytest.approx(0.04, abs=0.002)
    assert not any(frame.is_corrupt for frame in frames)


def test_it_passes_through_redis_and_starts_again_at_another_size(tmp_path):
    small = write_video(tmp_path / "a.mp4", 50, fps=25)
    large = write_video(tmp_path / "b.mp4", moving_pictures(50, 320), fps=25, pixel_aspect=2)
    with redis_server() as redis, site(tmp_path, small) as api:
        api.role.wall.live._bus = RedisBus(redis.url, "token")
        listed = api.role.cameras()
        with ingest(api, lambda: listed, RedisBus(redis.url, "token")), watch(api) as socket:
            assert played(socket, 5)[0]["size"] == [160, 120]
            listed = [Camera(**dict(listed[0]) | {"url": str(large)})]
            header, frames = played(socket, 5)

    assert (header["size"], frames[0].width) == ([640, 120], 320)


def test_a_mask_holds_at_once_though_ingest_has_an_older_list(tmp_path):
    with site(tmp_path, write_video(tmp_path / "a.mp4", 50, fps=25)) as api:
        listed, live = api.role.cameras(), api.role.wall.live
        viewer = live.viewer("yard", pictures=False)
        with ingest(api, lambda: listed), watch(api) as socket, live.watching(viewer):
            played(socket, 3)
            api.http.patch(f"{YARD}/tuning", json=LEFT_HALF).raise_for_status()

            assert b'"picture"' in wait_for(lambda: live.next(viewer)[0])[:30]
            for header, jpeg in [first(socket, "picture"), *islice(parts(socket), 2)]:
                picture = decode_image(jpeg, grey=True)
                assert header["kind"] == "picture"
                assert picture[:, :78].max() < 12 < 30 < picture[:, 90:].min()


def test_removing_a_mask_uncovers_nothing_that_was_buffered_under_it(tmp_path):
    video = write_video(tmp_path / "a.mp4", 500, fps=25, keyframe_every=60)
    with site(tmp_path, video) as api:
        api.http.patch(f"{YARD}/tuning", json=LEFT_HALF).raise_for_status()
        with ingest(api) as role, watch(api) as socket:
            first(socket, "picture")
            api.http.patch(f"{YARD}/tuning", json={"privacy_masks": []}).raise_for_status()
            _, fragment = first(socket, "key")
            groups = role._buffers()["yard"].groups()

    [sent] = [group for group in groups if group.packets[0].data[-200:] in fragment]
    assert groups[0].masks and not sent.masks


@pytest.mark.parametrize(
    ("encoding", "query", "shape"),
    [
        ({"codec": "libx265"}, "", (120, 160)),
        ({"rotation": 90}, "", (160, 120)),
        ({"pixel_aspect": 2}, "pictures=true", (120, 320)),
    ],
)
def test_what_cannot_be_played_comes_as_upright_pictures(tmp_path, encoding, query, shape):
    video = write_video(tmp_path / "a.mp4", 50, fps=25, **encoding)
    with site(tmp_path, video) as api, ingest(api), watch(api, query=query) as socket:
        one, two = (decode_image(jpeg, grey=True) for _, jpeg in islice(parts(socket), 2))

    assert one.shape == shape and not np.array_equal(one, two)


def test_a_sleeping_camera_goes_on_with_both(tmp_path, monkeypatch):
    monkeypatch.setattr(sleep, "AWAKE_S", 0.2)
    video = write_video(tmp_path / "a.mp4", moving_pictures(750, step=0), fps=25, keyframe_every=25)
    with site(tmp_path, video) as api, ingest(api) as role:
        clips = lambda: api.bus.streams.take_clips(["yard"], 0.1)  # noqa: E731
        wait_for(lambda: any(each.clip.asleep for each in clips()))
        with watch(api) as passed, watch(api, query="pictures=true") as decoded:
            assert len(played(passed, 30)[1]) >= 30
            assert {header["kind"] for header, _ in islice(parts(decoded), 4)} == {"picture"}
            assert role._buffers()["yard"].groups()[-1].packets[-1].format is None


def test_a_slow_viewer_skips_to_a_keyframe_and_a_lost_part_starts_the_stream_again(tmp_path):
    with site(tmp_path) as api:
        live = api.role.wall.live
        slow = live.viewer("yard", pictures=False)
        with live.watching(slow), watch(api) as quick:
            send(api, 0, "start", "key", "delta")
            assert [data for _, data in islice(parts(quick), 3)] == [b"0", b"1", b"2"]
            assert [live.next(slow)[0][-1:] for _ in range(2)] == [b"0", b"1"]
            for number in (3, 5):
                send(api, number, "key", "delta")
                assert [int(data) for _, data in islice(parts(quick), 2)] == [number, number + 1]
            message, missed = live.next(slow)
            assert (message[-1:], missed) == (b"5", 3)

            before = asked(api)
            send(api, 8, "delta")
            wait_for(lambda: asked(api) != before)
            send(api, 0, "start")
            assert next(parts(quick))[0]["kind"] == "start"


def test_a_viewer_who_reads_nothing_delays_nobody_and_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(sockets, "SEND_TIMEOUT_S", 1.0)
    with site(tmp_path) as api, watch(api) as quick:
        narrow = create_connection(("127.0.0.1", api.port))
        narrow.setsockopt(SOL_SOCKET, SO_RCVBUF, 4096)
        options = {"sock": narrow, "max_queue": 1, "compression": None, "close_timeout": 0}
        with api.websocket("cameras/yard/live", **options):
            for number in range(40):
                send(api, number, "picture", width=500_000)
                assert int(next(parts(quick))[1]) == number
            wait_for(lambda: api.metric("websocket_clients", stream="live") == 1)

        assert api.metric("websocket_clients_dropped_total", stream="live", cause="stalled") == 1


def test_things_come_with_the_stream_unless_a_mask_hides_them(tmp_path):
    things = tuple(
        LiveObject(kind="person", track=track, confidence=1, box=(left, 0.2, left + 0.1, 0.6))
        for track, left in enumerate((0.1, 0.7))
    )
    with site(tmp_path, **LEFT_HALF) as api, watch(api) as socket:
        show(api.bus, "yard", api.clock.unix() - 1, objects=things)
        header, _ = first(socket, "things")

    assert [each["track"] for each in header["objects"]] == [1]
    assert header["age_s"] == pytest.approx(1)


def test_rights_and_the_limit_of_viewers_hold(tmp_path, monkeypatch):
    monkeypatch.setattr(sockets, "MAX_VIEWERS", 2)

    def refusal(*arguments):
        with pytest.raises(InvalidStatus) as refused, watch(api, *arguments):
            pass
        return refused.value.response.status_code, refused.value.response.body

    with site(tmp_path) as api, ExitStack() as stack:
        api.http.post("/api/v1/cameras", json={"id": "door", "url": "demo:"}).raise_for_status()
        guard = api.token("guard", role="viewer", cameras=["yard"])
        assert refusal("door", guard) == refusal("absent", guard) == refusal("absent")
        assert (refusal("absent")[0], refusal("yard", {})[0]) == (404, 401)
        revoked = stack.enter_context(watch(api, "yard", guard))
        removed = stack.enter_context(watch(api, "door"))
        assert refusal()[0] == 429

        for path, socket in (("tokens/guard", revoked), ("cameras/door", removed)):
            api.http.delete(f"/api/v1/{path}").raise_for_status()
            with pytest.raises(ConnectionClosed):
                socket.recv(30)
        wait_for(lambda: not asked(api))


@pytest.mark.parametrize("seed", range(20))
def test_times_rise_with_no_gap_whatever_the_cameras_stamps(seed):
    chance, clock, stamp_s, times = random.Random(seed), FrameClock(), 0.0, []
    for number in range(300):
        stamp_s += chance.choices([0.04, 0, -0.1, 1, -9e3, 9e3], [90, 2, 2, 2, 2, 2])[0]
        given = None if chance.random() < 0.02 else stamp_s
        reordered = seed % 3 if number > 5 else chance.randrange(3)
        times.append(clock.place(Packet(b"", False, stamp_s=given, reordered=reordered)))

    assert all(0 < later[0] - earlier[0] <= 2.6 * 90_000 for earlier, later in pairwise(times))
    assert all(0 <= shown - decoded <= 5.1 * 90_000 for decoded, shown in times)
