"""The generated camera: a square where people walk, and now and then somebody sprints."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from oddframe.models.video.clip import CLIP_FPS, Clip
from oddframe.models.video.decoder import Picture
from oddframe.models.video.sampler import ClipSampler
from oddframe.service.ingest.packet_buffer import GENERATED, MOMENT, CodecParameters, Packet

Colour = tuple[int, int, int]
Point = tuple[float, float]

WIDTH, HEIGHT = 640, 360
FIRST_SPRINT_S = 75.0
SPRINT_EVERY_S = 60.0
SPRINT_S = 5.0

# Figures turn round out of sight, this far past each edge.
_MARGIN = 24
_ROUTE = WIDTH + 2 * _MARGIN
_KERB = 150
# Colours are RGB.
_WALLS = ((214, 176, 140), (188, 128, 108), (226, 208, 172), (156, 174, 178), (204, 156, 124))
_AWNINGS = ((60, 110, 96), (232, 216, 184), (150, 62, 58), (52, 78, 118), (218, 168, 70))
_SKIN, _HAIR, _TROUSERS = (228, 184, 152), (58, 42, 34), (42, 48, 66)
# OpenCV draws between pixels in sixteenths. Whole pixels would make an even walk look jerky.
_SHIFT = 4


@dataclass(frozen=True, slots=True)
class _Figure:
    """A person in the view. `ground` is the row of its feet, `speed` in pixels a second."""

    ground: int
    speed: float
    start: float
    coat: Colour


# A figure is 56 pixels tall, so 34 pixels a second is a stroll of about 1 m/s.
_WALKERS = (
    _Figure(196, 33.0, 90, (52, 101, 164)),
    _Figure(222, -34.5, 420, (226, 178, 58)),
    _Figure(246, 35.5, 330, (62, 132, 96)),
    _Figure(276, -32.5, 640, (120, 84, 150)),
    _Figure(300, 34.0, 560, (44, 138, 156)),
    _Figure(326, -35.0, 210, (196, 112, 66)),
)
_SPRINTER = _Figure(262, _ROUTE / SPRINT_S, 0, (214, 44, 52))


def demo_frame(time_s: float) -> NDArray[np.uint8]:
    """The view at any moment, as RGB `(360, 640, 3)`. The same time gives the same picture."""
    placed = [(figure, (figure.start + figure.speed * time_s) % _ROUTE) for figure in _WALKERS]
    sprinting_s = (time_s - FIRST_SPRINT_S) % SPRINT_EVERY_S
    if time_s >= FIRST_SPRINT_S and sprinting_s < SPRINT_S:
        placed.append((_SPRINTER, _SPRINTER.speed * sprinting_s))
    picture = _square().copy()
    for figure, along in sorted(placed, key=lambda item: item[0].ground):
        # Swinging limbs stay slower than the body, so that a walker has one clear speed.
        stride = math.sin(along / (16 if figure is _SPRINTER else 8))
        lean = 5 if figure is _SPRINTER else math.copysign(1, figure.speed)
        _draw_figure(picture, (along - _MARGIN, figure.ground), figure.coat, stride, lean)
    return picture


def demo_picture(time_s: float) -> Picture:
    i420 = np.asarray(cv2.cvtColor(demo_frame(time_s), cv2.COLOR_RGB2YUV_I420), np.uint8)
    return Picture(VideoFrame.from_numpy_buffer(i420, "yuv420p"), time_s, 1 / CLIP_FPS)


def demo_clips(duration_s: float) -> Iterator[Clip]:
    """The camera's first clips, timed from 0, as fast as they can be drawn."""
    sampler = ClipSampler()
    for pictures in itertools.islice(DemoConnection(), round(duration_s * CLIP_FPS)):
        yield from sampler.feed(pictures[0])
    yield from sampler.finish()


class DemoConnection:
    """The generated camera, read as an `FfmpegConnection` is. It draws only what clips use."""

    codec = GENERATED
    recorded = False
    paced = True
    stamped = True
    asleep = behind = skipping = False
    waited_s = media_s = 0.0
    damaged_frames = skipped_frames = 0

    def __init__(self) -> None:
        self.coding = CodecParameters(GENERATED)
        self.packet: Packet | None = None

    def __iter__(self) -> Iterator[list[Picture]]:
        for number in itertools.count():
            picture = replace(demo_picture(number / CLIP_FPS), opaque=number)
            self.packet = Packet(MOMENT.pack(picture.time_s), key=True)
            yield [picture]


@cache
def _square() -> NDArray[np.uint8]:
    """The empty view, `(360, 640, 3)`."""
    rng = np.random.default_rng(7)
    picture = np.full((HEIGHT, WIDTH, 3), (158, 152, 142), np.uint8)
    top, row = _KERB, 0
    while top < HEIGHT:
        depth = 8 + row
        for left in range(-(row % 2) * 2 * depth, WIDTH, 4 * depth):
            stone = (np.array((190, 183, 170)) + rng.integers(-7, 8)).tolist()
            cv2.rectangle(picture, (left, top), (left + 4 * depth - 2, top + depth - 2), stone, -1)
        top, row = top + depth, row + 1
    for number, (wall, awning) in enumerate(zip(_WALLS, _AWNINGS, strict=True)):
        _draw_shop(picture[:_KERB, number * 128 : (number + 1) * 128], wall, awning)
    for middle in (128, 384, 512):
        _line(picture, (middle, 160), (middle, 100), (92, 68, 50), 5)
        cv2.rectangle(picture, (middle - 15, 150), (middle + 15, 164), (112, 106, 100), -1)
        for _ in range(140):
            x, y = rng.uniform(-1, 1, (2, 2)).sum(axis=0) * (19, 20) + (middle, 84)
            leaf = (np.array((72, 124, 62)) + rng.integers(-20, 26)).tolist()
            cv2.circle(picture, (int(x), int(y)), 5, leaf, -1, cv2.LINE_AA)
    grain = rng.normal(0, 2.5, (HEIGHT, WIDTH, 1))
    return np.asarray(np.clip(picture + grain, 0, 255), np.uint8)


def _draw_figure(
    picture: NDArray[np.uint8], feet: Point, coat: Colour, stride: float, lean: float
) -> None:
    """`stride` swings the limbs, from -1 to 1. `lean` moves the head forward, in pixels."""
    x, y = feet
    hip, shoulder, head = (x, y - 24), (x + lean, y - 41), (x + 1.5 * lean, y - 51)
    sleeve = (coat[0] * 2 // 3, coat[1] * 2 // 3, coat[2] * 2 // 3)
    swing = stride * (4 + abs(lean))
    _line(picture, (x - 7, y + 1), (x + 9, y + 1), (146, 140, 130), 4)
    _line(picture, hip, (x - swing, y), _HAIR, 4)
    _line(picture, hip, (x + swing, y), _TROUSERS, 4)
    _line(picture, (x, y - 27), (x + lean, y - 39), coat, 12)
    _line(picture, shoulder, (x - swing, y - 26), sleeve, 3)
    _line(picture, (x - swing, y - 25), (x - swing, y - 24), _SKIN, 3)
    _line(picture, (head[0], head[1] - 1), head, _HAIR, 10)
    face = (head[0] + (1.5 if lean > 0 else -1.5), head[1] + 1.5)
    _line(picture, face, (face[0], face[1] + 0.5), _SKIN, 7)


def _draw_shop(front: NDArray[np.uint8], wall: Colour, awning: Colour) -> None:
    frame, glass = (240, 236, 226), (78, 100, 120)
    front[:] = wall
    front[::6] = np.array(wall) - 9
    front[-5:] = front[:, :1] = (120, 112, 104)
    for left in (14, 53, 92):
        front[14:54, left : left + 22] = frame
        front[16:52, left + 2 : left + 20] = glass
        front[32:34, left : left + 22] = frame
    front[88:136, 12:78] = front[88:145, 86:116] = frame
    front[90:134, 14:76] = glass
    front[90:145, 88:114] = (96, 70, 54)
    front[72:90, 8:120] = awning
    for left in range(16, 116, 16):
        front[72:90, left : left + 8] = frame


def _line(picture: NDArray[np.uint8], start: Point, end: Point, colour: Colour, width: int) -> None:
    first, second = ((round(x * 2**_SHIFT), round(y * 2**_SHIFT)) for x, y in (start, end))
    cv2.line(picture, first, second, colour, width, cv2.LINE_AA, _SHIFT)
