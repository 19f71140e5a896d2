"""Real footage as ten pictures a second, things that get in its way, and a monitor's verdicts."""

import io
import itertools
from dataclasses import dataclass
from types import SimpleNamespace

import av
import cv2
import numpy as np

from oddframe.models.perception.tamper.monitor import TamperMonitor
from oddframe.models.video.sampler import ClipSampler
from support.disturbances import read_pictures
from support.scenes import texture

FPS = 10


def sampled(*paths, from_s=0.0, seconds=None, side=384):
    """The videos one after another. To fill `seconds`, they are played to and fro."""
    kept, limit = [], None if seconds is None else round(seconds * FPS)
    for path in paths:
        pictures, fps = read_pictures(path)
        slot = round(from_s * FPS)
        for number, picture in enumerate(pictures):
            if len(kept) == limit:
                break
            if number / fps * FPS >= slot - 1e-6:
                slot += 1
                scale = min(1.0, side / picture.shape[1])
                kept.append(cv2.resize(picture, None, None, scale, scale, cv2.INTER_AREA))
    return list(itertools.islice(itertools.cycle(kept + kept[-2:0:-1]), limit or len(kept)))


def encoded(pictures, crf=25, keyframe_s=2.0, preset="superfast"):
    """The pictures as they come out of H.264."""
    stream = io.BytesIO()
    with av.open(stream, "w", format="h264") as container:
        options = {"preset": preset, "crf": str(crf), "x264-params": "scenecut=0"}
        video = container.add_stream("libx264", FPS, options)
        video.codec_context.gop_size = round(keyframe_s * FPS)
        video.codec_context.thread_count = 1
        for number, picture in enumerate(pictures):
            if not number:
                video.height, video.width = picture.shape[:2]
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(video.encode(None))
    with av.open(io.BytesIO(stream.getvalue()), format="h264") as container:
        yield from container.decode(video=0)


def clips(pictures):
    """Takes RGB arrays or decoded frames."""
    sampler, count = ClipSampler(), 0
    for count, picture in enumerate(pictures, 1):
        frame = av.VideoFrame.from_ndarray(picture) if isinstance(picture, np.ndarray) else picture
        yield from sampler.push(frame, (count - 1) / FPS)
    yield from sampler.flush(count / FPS)


def timing(clip):
    """All that a monitor reads of a `Motion`. The optical flow would cost ten times the rest."""
    return SimpleNamespace(measured=np.diff(clip.offsets_s, prepend=clip.offsets_s[0]) > 0)


def verdicts(some_clips, monitor=None, hidden=None):
    """Each clip's end, with its verdict."""
    monitor = monitor or TamperMonitor(None)
    return [(clip.span.end_s, monitor.push(clip, timing(clip), hidden)) for clip in some_clips]


@dataclass(frozen=True)
class Episode:
    label: str
    opened_s: float
    closed_s: float | None


def episodes(timed):
    found = []
    for (_, before), (end_s, verdict) in itertools.pairwise(timed):
        if verdict.problem and not before.problem:
            found.append(Episode(verdict.problem, end_s, None))
        elif before.problem and not verdict.problem:
            found[-1] = Episode(found[-1].label, found[-1].opened_s, end_s)
    return found


def close_person(pictures, fps, at_s):
    """Somebody dark and out of focus fills nearly all the view for 4.5 s."""
    for number, picture in enumerate(pictures):
        if 0 <= (since_s := number / fps - at_s) < 4.5:
            height, width = picture.shape[:2]
            centre = (round(width * (0.5 + 0.05 * np.sin(2 * since_s))), height * 2 // 3)
            picture = picture.copy()
            cv2.ellipse(picture, centre, (width // 2, height), 0, 0, 360, (40, 34, 30), -1)
        yield picture


def lorry(pictures, fps, at_s):
    """It is three quarters as high as the view and as wide, comes in 2 s, and parks."""
    for number, picture in enumerate(pictures):
        height, width = picture.shape[:2]
        if (reach := round(np.clip((number / fps - at_s) / 2, 0, 1) * width * 0.75)) > 0:
            picture, top = picture.copy(), height // 4
            picture[top:, :reach] = texture(5, width, height, grain=40)[top:, -reach:]
        yield picture


def crowd(pictures, fps, at_s, people=70):
    """Figures a third as high as the view walk all over it, and hide most of it."""
    random = np.random.default_rng(6)
    places = random.uniform(0, 1, (people, 2))
    speeds = random.uniform(0.05, 0.15, people) * random.choice((-1, 1), people)
    for number, picture in enumerate(pictures):
        if (since_s := number / fps - at_s) >= 0:
            height, width = picture.shape[:2]
            tall, wide = height // 3, width // 14
            stage = cv2.copyMakeBorder(picture, tall, tall, wide, wide, cv2.BORDER_CONSTANT)
            for seed, ((x, y), speed) in enumerate(zip(places, speeds, strict=True)):
                left = int((x + speed * since_s) % 1 * (width + wide))
                top = int(tall / 2 + y * height)
                stage[top : top + tall, left : left + wide] = texture(seed, wide, tall, grain=16)
            picture = np.ascontiguousarray(stage[tall:-tall, wide:-wide])
        yield picture


OBSTRUCTIONS = {"close person": close_person, "lorry": lorry, "crowd": crowd}
