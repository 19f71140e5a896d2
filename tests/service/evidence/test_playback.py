"""In Chromium, from the API's own route, and in Firefox."""

import pytest

from oddframe.service.bus.requests import VideoRequest
from oddframe.service.ingest.packet_buffer import PacketBuffer
from oddframe.service.ingest.video_exporter import cut
from support.api import AUTH, NOON, at, event, running_api
from support.browser import chromium
from support.evidence import B_FRAMES, BITS, numbered, play_into
from support.firefox import in_firefox
from support.media import write_video
from support.programs import wait_for

SEEKS = {15.05: 181, 3.25: 63, 8.75: 118, 11.05: 141, 0.05: 31}
WATCH = """async ([url, bits, moments]) => {
  const video = Object.assign(document.createElement("video"), {muted: true});
  const next = (name) => new Promise((resolve, reject) => {
    video.addEventListener(name, resolve, {once: true});
    video.addEventListener("error", () => reject(new Error(video.error.message)));
    setTimeout(() => reject(new Error(`no ${name}`)), 30000);
  });
  const number = () => {
    const pen = new OffscreenCanvas(bits * 10, 40).getContext("2d");
    pen.drawImage(video, 0, 0, bits * 10, 40);
    const lit = (bit) => pen.getImageData(bit * 10 + 5, 10, 1, 1).data[0] > 128;
    return [...Array(bits).keys()].reduce((sum, bit) => sum + (lit(bit) << bit), 0);
  };
  document.body.append(video);
  video.src = url;
  await next("canplaythrough");
  const numbers = [];
  for (const [moment, expected] of moments) {
    video.currentTime = moment;
    await next("seeked");
    // The picture can follow the event by a moment.
    for (let tries = 0; tries < 100 && number() !== expected; tries++) {
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
    numbers.push(number());
  }
  video.currentTime = 0;
  video.playbackRate = 16;
  await Promise.all([next("ended"), video.play()]);
  return [numbers, video.duration];
}"""


B = {"options": B_FRAMES, "keyframe_every": 40}
H265 = {"codec": "libx265"}
# Each connection's first frame, frames and settings. Every video starts in mid-group.
CAMERAS = {
    "copied": [(0, 120, B), (140, 100, B)],
    "encoded": [(0, 120, H265), (140, 100, H265)],
    # Its parts are copied, copied, encoded and copied, and meet in mid-group.
    "joined": [(0, 350, B), (360, 60, H265), (425, 200, {"keyframe_every": 15})],
}
LENGTHS_S = {"copied": 19, "encoded": 19, "joined": 48}
LATER_SEEKS = {45.05: 481, 20.15: 232, 35.05: 381, 29.05: 321, 40.15: 432, 19.85: 229}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("playback")
    with running_api(folder / "data") as api:
        rings = {name: PacketBuffer() for name in CAMERAS}
        for name, connections in CAMERAS.items():
            for first, count, settings in connections:
                pictures = numbered(range(first, first + count))
                path = write_video(folder / "part.ts", pictures, **settings)
                play_into(rings[name], path, NOON.timestamp() - 8.01 + first / 10)
            closed = event(name, 1, True, camera=name)
            alert = closed.alert.model_copy(update={"end": at(LENGTHS_S[name] - 10)})
            api.commit(closed.model_copy(update={"alert": alert}))

        def answer():
            for order in api.bus.requests.asked(VideoRequest) or ():
                answer, mp4 = cut(rings[order.camera], order)
                api.bus.requests.answer(order, answer.pack(mp4))
            return all(api.get(f"/api/v1/alerts/{name}/clip")["final"] for name in CAMERAS)

        wait_for(answer)
        yield api


def seeks(name):
    return list(map(list, (SEEKS | LATER_SEEKS if name == "joined" else SEEKS).items()))


def expected():
    return [
        [[number for _, number in seeks(name)], pytest.approx(LENGTHS_S[name], abs=0.5)]
        for name in CAMERAS
    ]


def test_it_plays_and_seeks_to_the_right_frames(api):
    calls = [[f"/api/v1/alerts/{name}/clip.mp4", BITS, seeks(name)] for name in CAMERAS]
    with chromium() as browser:
        page = browser.new_page(extra_http_headers=AUTH)
        page.goto(f"http://127.0.0.1:{api.port}/healthz")

        assert [page.evaluate(WATCH, call) for call in calls] == expected()


def test_it_plays_and_seeks_in_firefox(api, tmp_path):
    for name in CAMERAS:
        mp4 = api.http.get(f"/api/v1/alerts/{name}/clip.mp4").content
        (tmp_path / f"{name}.mp4").write_bytes(mp4)
    calls = [[f"{name}.mp4", BITS, seeks(name)] for name in CAMERAS]

    assert in_firefox(tmp_path, WATCH, calls) == expected()
