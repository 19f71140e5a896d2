"""What a user would write: OpenCV capture, and X-CLIP in eager fp32 torch on every clip.

A process of its own, which answers each line of JSON on standard input with one on standard output.
"""

import itertools
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from queue import Empty, Full, Queue
from threading import Event, Thread

import cv2
import numpy as np
import torch
from cv2.typing import MatLike
from transformers import XCLIPModel

from oddframe.models.backbones.backbone import torch_device
from oddframe.models.backbones.xclip_weights import FRAMES, MEAN, SIDE, STD, find_weights
from oddframe.models.video.clip import CLIP_S
from oddframe.service.bench.footage import FPS
from oddframe.service.bench.verdict import (
    GRACE_S,
    Arrival,
    BenchTrial,
    clips_due,
    lags_s,
    missing_clips,
)
from oddframe.service.bus.base import CLIPS_PER_CAMERA

_FRAMES_A_CLIP = round(CLIP_S * FPS)
_JOIN_S = 30.0

# The camera, the time of its last frame, and the frames.
_Clip = tuple[str, float, list[MatLike]]


class _Model:
    """X-CLIP as transformers gives it."""

    def __init__(self, backbone: str, device: str) -> None:
        self._device = torch_device(device)
        model = XCLIPModel.from_pretrained(find_weights(backbone).folder, use_safetensors=True)
        torch.nn.Module.to(model, self._device, torch.float32)
        self._model = model

    @torch.inference_mode()
    def embed(self, frames: list[MatLike]) -> torch.Tensor:
        pixels = (np.stack(frames).astype(np.float32) / 255 - MEAN) / STD
        batch = torch.from_numpy(pixels).permute(0, 3, 1, 2).to(self._device)
        vectors = self._model.visual_projection(self._model.vision_model(batch).pooler_output)
        embedding: torch.Tensor = self._model.mit(vectors[None]).pooler_output
        return embedding.cpu()

    def seconds_a_clip(self) -> float:
        frames: list[MatLike] = [np.zeros((SIDE, SIDE, 3), np.uint8)] * FRAMES
        self.embed(frames)
        began_s = time.monotonic()
        self.embed(frames)
        return time.monotonic() - began_s


def _frames(source: str) -> Iterator[tuple[float, MatLike]]:
    """Dated by their number, from the earliest start that the arrivals so far allow."""
    live, numbers, origin_s = source.startswith("rtsp://"), itertools.count(), np.inf
    while True:
        capture = cv2.VideoCapture(source, cv2.CAP_FFMPEG)
        while (read := capture.read())[0]:
            played_s = next(numbers) / FPS
            if live or played_s == 0:
                origin_s = min(origin_s, time.time() - played_s)
            else:
                time.sleep(max(0, origin_s + played_s - time.time()))
            yield origin_s + played_s, read[1]
        capture.release()
        if live:
            return


def _capture(camera: int, source: str, skip: int, clips: Queue[_Clip], stop: Event) -> None:
    frames = []
    for number, (time_s, frame) in enumerate(itertools.islice(_frames(source), skip, None), 1):
        if stop.is_set():
            return
        if number % (_FRAMES_A_CLIP // FRAMES) == 0:
            frames.append(cv2.cvtColor(cv2.resize(frame, (SIDE, SIDE)), cv2.COLOR_BGR2RGB))
        if len(frames) == FRAMES:
            # A dropped clip is counted as the hole that it leaves.
            with suppress(Full):
                clips.put_nowait((str(camera), time_s, frames))
            frames = []


def _trial(model: _Model, sources: list[str], seconds: float) -> BenchTrial:
    count, stop = len(sources), Event()
    clips: Queue[_Clip] = Queue(CLIPS_PER_CAMERA * count)
    threads = []
    for number, source in enumerate(sources):
        arguments = number, source, number * _FRAMES_A_CLIP // count, clips, stop
        threads.append(Thread(target=_capture, args=arguments, daemon=True))
        threads[-1].start()
    arrivals: list[Arrival] = []

    def work(until_s: float, past_s: float = np.inf) -> None:
        """Ends early once every camera has a result beyond `past_s`."""
        while time.time() < until_s:
            if len({each.camera for each in arrivals if each.end_s >= past_s}) == count:
                return
            try:
                camera, end_s, frames = clips.get(timeout=0.1)
            except Empty:
                continue
            model.embed(frames)
            arrivals.append(Arrival(camera, end_s - CLIP_S, end_s, time.time() - end_s))

    work(time.time() + _JOIN_S, 0)
    work(time.time() + CLIP_S)
    start_s, cpu_s = time.time(), time.process_time()
    work(start_s + seconds)
    end_s, cpu_s = time.time(), time.process_time() - cpu_s
    work(end_s + GRACE_S, end_s)
    stop.set()
    for thread in threads:
        thread.join(1)
    return BenchTrial(
        count,
        end_s - start_s,
        clips_due(count, end_s - start_s),
        missing_clips(arrivals, count, start_s, end_s),
        *lags_s(arrivals, start_s, end_s),
        cores=cpu_s / (end_s - start_s),
        publisher_cores=0.0,
    )


def _main(backbone: str, device: str) -> None:
    os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "rtsp_transport;tcp"
    model = _Model(backbone, device)
    for line in sys.stdin:
        asked = json.loads(line)
        answer = asdict(_trial(model, **asked)) if asked else model.seconds_a_clip()
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _main(*sys.argv[1:])
