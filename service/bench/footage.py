"""The reel that every camera plays: 360p H.264 at 25 fps, encoded once and cached."""

import hashlib
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.backbones.xclip_weights import cache_folder
from oddframe.models.core.progress import track
from oddframe.models.video.decoder import Decoder, NoVideoError, Picture
from oddframe.models.video.files import VideoError, open_video
from oddframe.service.ingest.demo import demo_frame

WIDTH, HEIGHT, FPS = 640, 360, 25
KEYFRAME_EVERY = 2 * FPS
REEL_FRAMES = 120 * FPS
CYCLE_FRAMES = 60 * FPS
# Raise this whenever the same videos would give another reel: it names the cached file.
_VERSION = 2
_BITS_PER_S = 800_000
_NOISE_LEVELS = 2.0
# Fine grain alone averages out in a thumbnail, and the held picture would pass for a frozen one.
_BLOTCH_LEVELS = 1.2

I420 = NDArray[np.uint8]


def reel(videos: Sequence[Path], activity: float) -> Path:
    """The videos end to end, or with none the generated camera. Raises `VideoError`."""
    digest = hashlib.sha256(repr((_VERSION, activity)).encode())
    for video in videos:
        # A bad file is named even if the reel is full before its turn.
        next(_pictures(video))
        status = video.stat()
        digest.update(repr((video.resolve(), status.st_size, status.st_mtime_ns)).encode())
    path = cache_folder() / "bench" / f"reel-{digest.hexdigest()[:16]}.mp4"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            _encode(reel_frames(videos, activity), Path(folder, path.name)).replace(path)
    return path


def reel_frames(videos: Sequence[Path], activity: float) -> Iterator[I420]:
    """The footage plays for `activity` of each minute, and holds its picture for the rest."""
    if activity == 1:
        count = 0
        for frame in itertools.islice(_played(videos), REEL_FRAMES):
            count += 1
            yield frame
        # Whole keyframe intervals keep that interval across the loop.
        yield from itertools.islice(_looped(videos), -count % KEYFRAME_EVERY)
        return
    # Many videos fade in, and a black picture is a covered lens rather than a still scene.
    playing = itertools.islice(_looped(videos), FPS, None)
    held = next(playing)
    random = np.random.default_rng(0)
    grain = random.normal(0, _NOISE_LEVELS, 2 * HEIGHT * WIDTH).round().astype(np.int16)
    for number in range(REEL_FRAMES):
        if number % CYCLE_FRAMES < round(activity * CYCLE_FRAMES):
            yield (held := next(playing))
            continue
        # Without a sensor's noise it would be a frozen stream, which costs nothing to decode.
        noise = grain[random.integers(HEIGHT * WIDTH) :][: HEIGHT * WIDTH].reshape(HEIGHT, WIDTH)
        blotches = random.normal(0, _BLOTCH_LEVELS, (HEIGHT // 8, WIDTH // 8)).astype(np.float32)
        noise = noise + cv2.resize(blotches, (WIDTH, HEIGHT)).round().astype(np.int16)
        frame = held.copy()
        frame[:HEIGHT] = np.clip(held[:HEIGHT] + noise, 0, 255)
        yield frame


def _looped(videos: Sequence[Path]) -> Iterator[I420]:
    while True:
        yield from _played(videos)


def _played(videos: Sequence[Path]) -> Iterator[I420]:
    """Each video at its own speed, whatever its frame rate. With none, the generated camera."""
    if not videos:
        for number in itertools.count():
            yield np.asarray(
                cv2.cvtColor(demo_frame(number / FPS), cv2.COLOR_RGB2YUV_I420), np.uint8
            )
    for video in videos:
        shown = 0
        for picture in _pictures(video):
            due = max(1, round((picture.time_s + picture.duration_s) * FPS))
            if due > shown:
                frame = picture.frame.reformat(WIDTH, HEIGHT, "yuv420p").to_ndarray()
                yield from itertools.repeat(np.asarray(frame, np.uint8), due - shown)
                shown = due


def _pictures(video: Path) -> Iterator[Picture]:
    picture = None
    with open_video(video) as container:
        try:
            decoder = Decoder(container)
            for packet in container.demux(decoder.stream):
                for picture in decoder.decode(packet if packet.size else None):
                    yield picture
        except NoVideoError as error:
            raise VideoError(video, str(error)) from None
        except av.FFmpegError as error:
            raise VideoError(video, f"it is cut off or broken ({error.strerror})") from None
    if picture is None:
        raise VideoError(video, "no frame decodes")


def _encode(frames: Iterator[I420], path: Path) -> Path:
    # As a camera would: no B-frames, and keyframes by the clock.
    options = {"preset": "veryfast", "bf": "0", "g": str(KEYFRAME_EVERY), "sc_threshold": "0"}
    with av.open(f"file:{path}", "w", "mp4") as file:
        stream = file.add_stream("libx264", FPS, options)
        stream.width, stream.height, stream.bit_rate = WIDTH, HEIGHT, _BITS_PER_S
        # Slices, the default here, would make a stream that is unlike a camera's.
        stream.codec_context.thread_type = "FRAME"
        for frame in track(frames, "Encoding the footage, once", REEL_FRAMES):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "yuv420p")))
        file.mux(stream.encode())
    return path
