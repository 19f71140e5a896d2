"""What happens to real cameras, applied to any footage.

Each function takes RGB uint8 pictures, their rate and the time at which it begins, and yields
pictures of the same size. All are seeded, and none changes the pictures that it is given.
"""

import math
from functools import cache, partial

import av
import cv2
import numpy as np


def read_pictures(path):
    """A video's RGB pictures, and their rate."""
    with av.open(f"file:{path}") as container:
        fps = float(container.streams.video[0].average_rate)

    def pictures():
        with av.open(f"file:{path}") as container:
            for frame in container.decode(video=0):
                yield frame.to_ndarray(format="rgb24")

    return pictures(), fps


def lights(pictures, fps, at_s, off_s=6.0, darkest=0.25, brightest=0.6):
    """Lamps go off, more at one side and round one lamp, and come on again after `off_s`."""
    grain = _Grain()

    def change(picture, since_s):
        # A lamp takes a moment to fade, and a tube stutters as it starts.
        depth = min(1.0, (since_s + 0.1) / 0.2)
        if since_s >= off_s:
            depth = 0.7 if 0.15 <= since_s - off_s < 0.25 else 0.0
        if not depth:
            return picture
        gain = darkest + (brightest - darkest) * _lamp(*picture.shape[:2])
        dimmed = cv2.multiply(picture, 1 + depth * (gain - 1), dtype=cv2.CV_8U)
        return grain.add(dimmed, 2 * depth)

    return _during(pictures, fps, at_s, math.inf, change)


def infrared(pictures, fps, at_s):
    """A flash, then grey, dark and noisy for good. Colours change rank; corners fall off."""
    grain = _Grain()

    def change(picture, since_s):
        grey = cv2.transform(picture, np.array([[0.6, 0.3, 0.1]] * 3))
        if since_s < 0.3:
            return cv2.convertScaleAbs(grey, alpha=1.6, beta=110)
        gain = 0.5 + 0.8 * math.exp(-(since_s - 0.3) / 0.25)
        lit = cv2.multiply(grey, _beam(*picture.shape[:2]), scale=gain, dtype=cv2.CV_8U)
        return grain.add(lit, 5)

    return _during(pictures, fps, at_s, math.inf, change)


def exposure(pictures, fps, at_s, swing=0.25, period_s=2.7):
    """The gain hunts up and down, in the small steps that cameras take."""

    def change(picture, since_s):
        gain = 1 + swing * math.sin(2 * math.pi * since_s / period_s)
        return cv2.convertScaleAbs(picture, alpha=round(gain / 0.04) * 0.04)

    return _during(pictures, fps, at_s, math.inf, change)


def keyframes(pictures, fps, at_s, every_s=2.0):
    """A starved encoder: each keyframe is blocky and a little off, and the next frames mend it."""

    def change(picture, since_s):
        weight = math.exp(-(since_s % every_s) / 0.3)
        if weight < 0.05:
            return picture
        _, packed = cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, 12))
        coarse = cv2.imdecode(packed, cv2.IMREAD_COLOR)
        return cv2.addWeighted(coarse, weight, picture, 1 - weight, 4 * weight)

    return _during(pictures, fps, at_s, math.inf, change)


def noise(pictures, fps, at_s, sigma=8.0):
    """The sensor's gain goes up."""
    grain = _Grain()
    return _during(pictures, fps, at_s, math.inf, lambda picture, _: grain.add(picture, sigma))


def clock(pictures, fps, at_s):
    """A date and time in the top left corner, which passes midnight after 12 s."""

    def change(picture, since_s):
        day, second = divmod(86_388 + int(since_s), 86_400)
        time = f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
        scale = picture.shape[1] / 900
        corner, marked = (round(14 * scale), round(36 * scale)), picture.copy()
        for shade, extra in ((0, 2), (255, 0)):
            width = max(1, round(2 * scale)) + extra
            style = (cv2.FONT_HERSHEY_SIMPLEX, scale, (shade,) * 3, width, cv2.LINE_AA)
            cv2.putText(marked, f"2025-03-{19 + day} {time}", corner, *style)
        return marked

    return _during(pictures, fps, at_s, math.inf, change)


def shake(pictures, fps, at_s, pixels=3.0):
    """Wind on the pole: a sway and a tremor in fractions of a pixel, in gusts of 1 to `pixels`."""
    random = np.random.default_rng(1)

    def change(picture, since_s):
        reach = pixels * (2 + math.sin(2 * math.pi * since_s / 5)) / 3
        sway = np.sin(2 * math.pi * since_s * np.array([1.3, 2.1]))
        x, y = reach * (0.6 * sway + 0.4 * random.uniform(-1, 1, 2))
        move, size = np.array([[1, 0, x], [0, 1, y]]), picture.shape[1::-1]
        return cv2.warpAffine(picture, move, size, borderMode=cv2.BORDER_REFLECT)

    return _during(pictures, fps, at_s, math.inf, change)


def covered(pictures, fps, at_s, for_s=math.inf, colour=(14, 13, 15), share=1.0, sigma=3.0):
    """A cloth is drawn over `share` of the view in 0.4 s. It is too near to be in focus."""
    grain = _Grain()

    def change(picture, since_s):
        height, width = picture.shape[:2]
        cloth = grain.add(_cloth(height, width, colour), sigma)
        edge = min(1.0, (since_s + 0.1) / 0.4) * (1.1 if share == 1 else share)
        if edge > 1.05:
            return cloth
        hides = np.clip((edge - np.linspace(0, 1, width)) / 0.06 + 0.5, 0, 1).astype(np.float32)
        hides = np.tile(hides, (height, 1))
        return cv2.blendLinear(cloth, picture, hides, 1 - hides)

    return _during(pictures, fps, at_s, for_s, change)


def blurred(pictures, fps, at_s, for_s=math.inf, radius=0.012, sigma=1.5):
    """The focus is lost in 0.5 s. `radius` is the blur's deviation, as a share of the long side."""
    grain = _Grain()

    def change(picture, since_s):
        spread = radius * max(picture.shape) * min(1.0, (since_s + 0.1) / 0.5)
        return grain.add(cv2.GaussianBlur(picture, (0, 0), spread), sigma)

    return _during(pictures, fps, at_s, for_s, change)


def frozen(pictures, fps, at_s, for_s=math.inf):
    """One picture is sent again and again."""
    held = []

    def change(picture, _):
        held[:] = held or [picture]
        return held[0]

    return _during(pictures, fps, at_s, for_s, change)


def turned(pictures, fps, at_s, for_s=math.inf, pan_s=0.0, window=0.65, way=(1.0, 0.5)):
    """The camera sees a `window` of the footage from the start, which then moves in `pan_s`.

    `way` is how far it moves right and down, as shares of the room that it has.
    """
    for number, picture in enumerate(pictures):
        since_s = number / fps - at_s
        done = min(1.0, (since_s + 1 / fps) / (pan_s + 1 / fps)) if 0 <= since_s < for_s else 0.0
        height, width = picture.shape[:2]
        left, top = (
            round(done * part * (1 - window) * side)
            for part, side in zip(way, (width, height), strict=True)
        )
        view = picture[top : top + int(window * height), left : left + int(window * width)]
        yield cv2.resize(view, (width, height), interpolation=cv2.INTER_CUBIC)


DISTURBANCES = {
    "lights": lights,
    "infrared": infrared,
    "exposure": exposure,
    "keyframes": keyframes,
    "noise": noise,
    "clock": clock,
    "shake": shake,
}
TAMPERINGS = {"covered": covered, "blurred": blurred, "frozen": frozen, "turned": turned}
# The first word of a name is the label to expect.
TAMPERING_VARIANTS = {
    **TAMPERINGS,
    "covered by a white sheet": partial(covered, colour=(225, 222, 215), sigma=1.0),
    "covered by a red sheet": partial(covered, colour=(170, 50, 40), sigma=2.0),
    "covered, four fifths": partial(covered, colour=(60, 52, 45), share=0.8),
    "blurred slightly": partial(blurred, radius=0.006),
    "blurred heavily": partial(blurred, radius=0.025),
    "turned in a pan": partial(turned, pan_s=1.5),
    "turned a little": partial(turned, window=0.88, way=(1.0, 0.0)),
    "turned right away": partial(turned, window=0.5, way=(1.0, 1.0)),
}


def _during(pictures, fps, at_s, for_s, change):
    for number, picture in enumerate(pictures):
        since_s = number / fps - at_s + 1e-9
        yield change(picture, since_s) if 0 <= since_s < for_s else picture


class _Grain:
    """Fresh noise costs more than all the rest, so each picture cuts its own from one sheet."""

    def __init__(self):
        self._random = np.random.default_rng(2)

    def add(self, picture, sigma):
        height, width = picture.shape[:2]
        top, left = self._random.integers(0, 128, 2)
        cut = _noise_sheet(height + 128, width + 128)[top : top + height, left : left + width]
        return cv2.addWeighted(picture, 1, cut, sigma / 24, -128 * sigma / 24)


@cache
def _noise_sheet(height, width):
    sheet = np.random.default_rng(3).normal(128.5, 24, (height, width, 1))
    return np.repeat(np.clip(sheet, 0, 255).astype(np.uint8), 3, axis=2)


def _places(height, width):
    y, x, _ = np.meshgrid(
        np.linspace(0, 1, height), np.linspace(0, 1, width), range(3), indexing="ij"
    )
    return x.astype(np.float32), y.astype(np.float32)


@cache
def _lamp(height, width):
    """The share of the light, 0..1, that comes from elsewhere than the lamps that go off."""
    x, y = _places(height, width)
    return (0.4 + 0.6 * x) * (1 - np.exp(-((x - 0.35) ** 2 + (y - 0.55) ** 2) / 0.08))


@cache
def _beam(height, width):
    x, y = _places(height, width)
    return 1 - 0.9 * ((x - 0.5) ** 2 + (y - 0.55) ** 2)


@cache
def _cloth(height, width, colour):
    folds = np.random.default_rng(4).uniform(0.85, 1.1, (4, 5)).astype(np.float32)
    shade = cv2.resize(folds, (width, height), interpolation=cv2.INTER_CUBIC)
    return np.clip(shade[..., None] * colour, 0, 255).astype(np.uint8)
