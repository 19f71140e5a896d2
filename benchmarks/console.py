"""What a wall of many cameras costs the browser, at rest and while it is scrolled.

python benchmarks/console.py [--cameras 200] [--seconds 20]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from oddframe.service.bus.messages import IngestReport
from oddframe.service.bus.requests import PictureAnswer, PictureRequest
from oddframe.service.config.camera import Camera
from oddframe.service.history.wall import STEP_S, STEPS
from support.api import running_api
from support.browser import chromium, console
from support.media import moving_pictures
from support.programs import wait_for

SCREEN = {"viewport": {"width": 1920, "height": 1080}}
FRAMES = """([seconds, pixels]) => new Promise((done) => {
  const times = [];
  const frame = (time) => {
    times.push(time);
    scrollTo(0, (scrollY + pixels) % (document.body.scrollHeight - innerHeight || 1));
    if (time - times[0] < seconds * 1000) requestAnimationFrame(frame);
    else done(times);
  };
  requestAnimationFrame(frame);
})"""


def furnish(api, ids):
    random = np.random.default_rng(0)
    jpeg = cv2.imencode(".jpg", next(iter(moving_pictures(1, 320, 180))))[1].tobytes()
    api.bus.streams.put_reports([IngestReport(camera=id, status="online") for id in ids])
    for id in ids:
        ages = np.arange(STEPS)[::-1] * STEP_S
        api.bus.streams.put_scores(
            [api.clock.score(age, camera=id, score=random.random() / 3) for age in ages]
        )
        api.bus.requests.answer(
            PictureRequest(camera=id, size="small"), PictureAnswer(api.clock.unix(), jpeg).pack()
        )
        wait_for(lambda id=id: api.role.health.condition(id).status == "online")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=20)
    options = parser.parse_args()
    cameras = {f"c{n}": Camera(id=f"c{n}", url="demo:") for n in range(options.cameras)}
    with (
        tempfile.TemporaryDirectory() as folder,
        running_api(Path(folder), cameras=cameras) as api,
        chromium() as browser,
    ):
        furnish(api, cameras)
        with console(browser, f"http://127.0.0.1:{api.port}/", device=SCREEN) as page:
            page.wait_for_timeout(4000)
            print("| Wall | Frame, median | p95 | Longest |\n|---|---|---|---|")
            for name, pixels in (("At rest", 0), ("Scrolling", 20)):
                gaps = np.diff(page.evaluate(FRAMES, [options.seconds, pixels]))
                figures = " | ".join(f"{ms:.0f} ms" for ms in np.percentile(gaps, [50, 95, 100]))
                print(f"| {name} | {figures} |")


if __name__ == "__main__":
    main()
