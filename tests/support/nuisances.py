"""Light, shadow, weather, insects and foliage, drawn over any footage. None is an incident.

They are called as `support.disturbances` are. Sizes and speeds are for a picture 360 pixels wide,
and scale with it.
"""

import math
from functools import partial

import cv2
import numpy as np


def rain(pictures, fps, at_s, drops=40, length=18, slant=0.15, opacity=0.4, seed=0):
    """Each drop is a streak, and in one frame only."""
    random = np.random.default_rng(seed)

    def change(picture, _):
        layer = _Layer(picture)
        for start in random.uniform(-20, 380, (drops, 2)):
            reach = length * random.uniform(0.6, 1.4)
            layer.line(start, start + reach * np.array([slant, 1]), 1)
        return _over(picture, opacity * layer.blurred(0.6), 235)

    return _after(pictures, fps, at_s, change)


def snow(pictures, fps, at_s, flakes=150, fall=50, wind=15, radius=1.5, seed=0):
    """Flakes last, and drift steadily. Near ones are larger, faster and out of focus."""
    starts = np.random.default_rng(seed).uniform(0, 1, (flakes, 4))

    def change(picture, t):
        far, near = _Layer(picture), _Layer(picture)
        for x, y, depth, phase in starts:
            size = 0.6 + 1.6 * depth**3
            sway = 5 * math.sin(2 * t + 7 * phase)
            at = (np.array([x, y]) * 380 + size * np.array([wind * t + sway, fall * t])) % 380 - 10
            (near if size > 1.6 else far).line(at, at, 2 * radius * size)
        return _over(picture, 0.85 * np.maximum(far.blurred(0.6), near.blurred(1.6)), 240)

    return _after(pictures, fps, at_s, change)


def insects(pictures, fps, at_s, count=1, size=9, speed=150, turns=3.0, blur=2, shade=250, seed=0):
    """At the lens, so out of focus. `turns` is how quickly they change course, per second."""
    phases = np.random.default_rng(seed).uniform(0, 7, (count, 3, 2))

    def change(picture, t):
        layer, rates = _Layer(picture), turns * np.array([[0.3, 0.4], [1, 0.8], [2.3, 2.9]])
        for phase in phases:
            at = np.array([180, 120]) + (speed / 2 * np.sin(rates * t + phase) / rates).sum(0)
            wing = size / 2 * np.array([math.cos(37 * t), 0.6 * math.sin(23 * t)])
            layer.line(at - wing, at + wing, size)
        return _over(picture, layer.blurred(blur), shade)

    return _after(pictures, fps, at_s, change)


def spider(pictures, fps, at_s, size=26, speed=30, blur=4, shade=225):
    """It crawls over the glass, and its thread sways."""

    def change(picture, t):
        layer = _Layer(picture)
        at = np.array([20 + speed * t, 70 + 0.3 * speed * t + 8 * math.sin(t)])
        layer.line(at, at, size)
        layer.line(at, (at[0] + 30 * math.sin(3 * t), -10), 2)
        for leg in range(8):
            angle = leg * math.pi / 4 + 0.3 + 0.25 * math.sin(9 * t + 2 * leg)
            layer.line(at, at + 1.6 * size * np.array([math.cos(angle), math.sin(angle)]), size / 6)
        return _over(picture, 0.9 * layer.blurred(blur), shade)

    return _after(pictures, fps, at_s, change)


def beam(pictures, fps, at_s, size=70, gain=1.2, glare=0, blur=14, speed=90, wander=0, top=150):
    """A pool of light sweeps to and fro. With a negative `gain`, it is a shadow."""

    def change(picture, t):
        layer = _Layer(picture)
        at = np.array([440 - abs(speed * t % 960 - 480), top + wander * math.sin(2.5 * t)])
        layer.line(at, at + np.array([size / 3, 0]), size)
        lit = layer.blurred(blur)
        return picture * (1 + gain * lit) + glare * lit

    return _after(pictures, fps, at_s, change)


def dapple(pictures, fps, at_s, grain=9, depth=0.35, sway=6, drift=0, edge=3.0, seed=0):
    """Patches of shade over the lower half: leaves' that `sway`, or clouds' that `drift`."""
    field = np.random.default_rng(seed).normal(0, 1, (600 // grain + 2,) * 2).astype(np.float32)
    field = cv2.resize(field, (600, 600), interpolation=cv2.INTER_CUBIC)

    def change(picture, t):
        shade = np.clip(0.5 + edge * (_swayed(field, picture, t, sway, drift) - 0.3) / 3, 0, 1)
        below = np.clip(np.linspace(-4, 6, len(picture)), 0, 1)[:, None, None]
        return picture * (1 - depth * min(1, t) * shade * below)

    return _after(pictures, fps, at_s, change)


def branch(pictures, fps, at_s, sway=9, seed=0):
    """Leaves in focus, in the top right of the view. The wind rises at `at_s`."""
    random, leaves = np.random.default_rng(seed), np.zeros((600, 600), np.float32)
    for x, y, shade in random.normal((300, 70, 70), (35, 30, 25), (260, 3)):
        axes, angle = (6, 3), random.uniform(0, 180)
        cv2.ellipse(leaves, (int(x), int(y)), axes, angle, 0, 360, max(shade, 20), -1)

    def change(picture, t):
        reach = sway * np.clip(t - at_s, 0, 1)
        shown, hides = (_swayed(each, picture, t, reach, 0) for each in (leaves, np.sign(leaves)))
        return picture * (1 - hides) + shown

    return _after(pictures, fps, 0, change)


def fog(pictures, fps, at_s, grain=60, thickness=0.5, drift=35, seed=0):
    field = np.random.default_rng(seed).uniform(0, 1, (600 // grain + 2,) * 2).astype(np.float32)
    field = cv2.resize(field, (600, 600), interpolation=cv2.INTER_CUBIC).clip(0, 1)

    def change(picture, t):
        return _over(picture, thickness * min(1, t / 2) * _swayed(field, picture, t, 3, drift), 215)

    return _after(pictures, fps, at_s, change)


def flicker(pictures, fps, at_s, depth=0.15, bands=3.0, roll_hz=1.1):
    """A lamp beats with a rolling shutter, and bands crawl over the picture."""

    def change(picture, t):
        phase = 2 * np.pi * (np.linspace(0, bands, len(picture)) - roll_hz * t)
        return picture * (1 + depth * np.sin(phase))[:, None, None].astype(np.float32)

    return _after(pictures, fps, at_s, change)


def jumps(pictures, fps, at_s, every_s=3.0, lost_s=1.5):
    """Stretches of the video are missing, and its clock does not say so."""
    for number, picture in enumerate(pictures):
        if number / fps < at_s or (number / fps - at_s) % (every_s + lost_s) >= lost_s:
            yield picture


NUISANCES = {
    "rain": rain,
    "downpour": partial(rain, drops=400, length=26, slant=0.3, opacity=0.5),
    "snow": snow,
    "moth": insects,
    "fly": partial(insects, size=12, speed=110, turns=1.2, blur=3, shade=25),
    "spider": spider,
    "headlights": partial(beam, gain=0.8, glare=50),
    "torch": partial(beam, size=40, gain=0.9, blur=3, speed=60, wander=30),
    "leaf shadows": dapple,
    "cloud shadows": partial(dapple, grain=90, depth=0.45, sway=0, drift=60),
    "branch": branch,
    "fog": fog,
    "flicker": flicker,
    "jumps": jumps,
}
# These were first tried once the test for solid things had been settled on the others.
OTHER_NUISANCES = {
    "drizzle": partial(rain, drops=120, length=7, slant=-0.2, opacity=0.6, seed=1),
    "blizzard": partial(snow, flakes=500, fall=35, wind=70, radius=1.2, seed=1),
    "slow snow": partial(snow, flakes=60, fall=22, wind=-6, radius=2, seed=2),
    "gnats": partial(insects, count=9, size=4, speed=90, turns=2, blur=1, seed=1),
    "beetle": partial(insects, size=16, speed=50, turns=0.7, blur=3, shade=40, seed=2),
    "dark spider": partial(spider, size=40, speed=20, blur=6, shade=30),
    "searchlight": partial(beam, size=110, gain=0.6, blur=5, speed=150, top=120),
    "passing shadow": partial(beam, size=45, gain=-0.45, blur=3, speed=70),
    "hard leaf shadows": partial(dapple, grain=6, depth=0.5, sway=10, edge=8, seed=1),
    "branch in a gale": partial(branch, sway=18, seed=1),
    "steam": partial(fog, grain=22, thickness=0.6, drift=50, seed=1),
    "fine flicker": partial(flicker, depth=0.2, bands=9, roll_hz=2.3),
}


class _Layer:
    """Shapes on a clear sheet of the picture's size."""

    def __init__(self, picture):
        self._sheet, self._scale = np.zeros(picture.shape[:2], np.uint8), picture.shape[1] / 360

    def line(self, start, end, width):
        # In sixteenths of a pixel, so that slow things move evenly.
        ends = (np.array([start, end]) * 16 * self._scale).astype(int).tolist()
        cv2.line(self._sheet, *ends, 255, max(1, round(width * self._scale)), cv2.LINE_AA, 4)

    def blurred(self, deviation):
        return cv2.GaussianBlur(self._sheet, (0, 0), deviation * self._scale)[..., None] / _FULL


_FULL = np.float32(255)


def _swayed(field, picture, t, sway, drift):
    """A window of `field`, each part of which sways a little behind its neighbour."""
    height, width = picture.shape[:2]
    y, x = np.mgrid[:height, :width].astype(np.float32) * np.float32(360 / width)
    across = x - drift * t + sway * (np.sin(3.1 * t + y / 50) + 0.4 * np.sin(8.3 * t + x / 30))
    down = y + 0.5 * sway * np.sin(4.7 * t + x / 60)
    places = (part.astype(np.float32) for part in (across, down))
    return cv2.remap(field, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)[..., None]


def _over(picture, opacity, shade):
    return picture * (1 - opacity) + shade * opacity


def _after(pictures, fps, at_s, change):
    for number, picture in enumerate(pictures):
        since_s = number / fps - at_s
        yield picture if since_s < 0 else change(picture, since_s).clip(0, 255).astype(np.uint8)
