"""Still views with a sensor's noise, figures that cross them, and cameras' ways to encode them."""

import itertools
from dataclasses import dataclass

import av
import cv2
import numpy as np

from oddframe.models.video.decoder import Decoder
from oddframe.models.video.sampler import ClipSampler
from oddframe.models.video.sleep import SleepingDecoder

_X265 = "log-level=none:scenecut=0:pools=none:frame-threads=1:"


@dataclass(frozen=True)
class Encoding:
    """`bits` a pixel is a constant rate. 0.14 is 800 kb/s at 360p and 25 fps."""

    codec: str = "libx264"
    bits: float | None = None
    b_frames: int = 0
    keyframe_s: float = 2.0
    noise: float = 2.0
    clock: bool = False


ENCODINGS = {
    "h264-constant": Encoding(bits=0.14),
    "h264-variable": Encoding(noise=1.0),
    "h264-b-frames-clock": Encoding(bits=0.09, b_frames=3, clock=True),
    "h264-noisy": Encoding(bits=0.14, noise=5.0, keyframe_s=1.0),
    "h265-constant": Encoding("libx265", bits=0.09),
    "h265-b-frames-open": Encoding("libx265", b_frames=3),
    "h264-rare-keyframes": Encoding(keyframe_s=10.0),
}


def filmed(path, pictures, encoding, fps=25, noisy=lambda time_s: True):
    """Encodes RGB pictures as a camera would, with its noise and its clock."""
    pictures, random = iter(pictures), np.random.default_rng(0)
    first = next(pictures)
    height, width = first.shape[:2]
    grain = random.normal(0, encoding.noise, (2 * height, 2 * width)).round().astype(np.int16)
    every, b_frames = round(encoding.keyframe_s * fps), encoding.b_frames
    options = {"preset": "veryfast", "g": str(every), "bf": str(b_frames), "sc_threshold": "0"}
    # A camera does not look ahead. With `mbtree`, x264's output also varies from run to run.
    options["x264-params"] = "cpu-independent=1:mbtree=0"
    if encoding.codec == "libx265":
        own = f"keyint={every}:min-keyint={every}:bframes={b_frames}:open-gop={int(b_frames > 0)}"
        options = {"preset": "ultrafast", "x265-params": _X265 + own}
    if encoding.bits:
        options |= dict.fromkeys(
            ("b", "maxrate", "bufsize"), str(round(encoding.bits * height * width * fps))
        )
    with av.open(f"file:{path}", "w") as file:
        stream = file.add_stream(encoding.codec, round(fps), options, width=width, height=height)
        stream.codec_context.thread_count = 1
        for number, picture in enumerate(itertools.chain([first], pictures)):
            planes = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)
            if noisy(number / fps):
                top, left = random.integers((height, width))
                blotches = random.normal(0, 0.6 * encoding.noise, (height // 8, width // 8))
                noise = cv2.resize(blotches.astype(np.float32), (width, height)).round()
                noise += grain[top : top + height, left : left + width]
                planes[:height] = np.clip(planes[:height] + noise, 0, 255)
            if encoding.clock:
                text = "03:{:02}:{:02}".format(*divmod(int(number / fps), 60))
                cv2.putText(planes, text, (10, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 235, 1)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        file.mux(stream.encode())
    return path


@dataclass(frozen=True)
class Figure:
    """Comes out from behind something, and goes behind something else. Lengths are in pixels.

    It is `contrast` grey levels darker than the ground. A `rigid` one is a bare rectangle.
    """

    height: int
    speed: float
    seconds: float
    contrast: int = 80
    rigid: bool = False

    def drawn(self, view, since_s):
        if not 0 <= since_s < self.seconds:
            return view
        tall, wide = self.height, max(2, round(0.35 * self.height))
        way = self.speed * self.seconds
        start = max(0, round((view.shape[1] - way) / 2))
        x = start - wide + (way + wide) * since_s / self.seconds
        feet = round(0.75 * len(view))
        shade = (max(0, int(view[feet - tall : feet].mean()) - self.contrast),) * 3
        picture = view.copy()
        seen = picture[feet - tall : feet, start : start + round(way)]
        if self.rigid:
            seen[:, max(0, round(x - start)) : max(0, round(x - start) + wide)] = shade
            return picture

        def limb(top, bottom, swing, thickness):
            middle = x - start + wide / 2
            ends = (
                (round(16 * middle), round(16 * top)),
                (round(16 * (middle + swing)), round(16 * bottom)),
            )
            cv2.line(seen, *ends, shade, max(1, round(thickness)), cv2.LINE_AA, 4)

        stride = np.sin(since_s * min(15, 6 * self.speed / tall)) * tall / 6
        limb(0.15 * tall, 0.5 * tall, 0, 0.8 * wide)
        limb(0.55 * tall, tall, stride, wide / 3)
        limb(0.55 * tall, tall, -stride, wide / 3)
        return picture


def watched(path, *, sleeps):
    """Each clip, with the seconds of the stream that had been read when it was complete."""
    sampler = ClipSampler()
    with av.open(f"file:{path}") as container:
        decoder = Decoder(container)
        sleeper, rate = SleepingDecoder(decoder, sleeps=sleeps), float(decoder.stream.average_rate)
        for number, packet in enumerate(container.demux(decoder.stream)):
            for pictures in sleeper.steps(packet if packet.size else None):
                for picture in pictures:
                    yield from ((clip, number / rate) for clip in sampler.feed(picture))
        yield from ((clip, number / rate) for clip in sampler.finish())
