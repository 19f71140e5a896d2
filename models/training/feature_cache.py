"""The feature cache: the backbone sees each video once, whatever it is called or labelled.

It holds each clip's features, as filmed and in a mirror, computed by the code that runs live.
"""

import hashlib
import logging
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path

import av
import cv2
import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from tqdm import tqdm

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.backbones.xclip_weights import cache_folder
from oddframe.models.core.errors import UserError
from oddframe.models.core.parallel import CORES, each
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.datasets.footage import clips_of, content_key
from oddframe.models.datasets.video import LabelledVideo
from oddframe.models.perception.observation import MOTION_VALUES, Observation, describe, embed
from oddframe.models.pipeline.camera import CameraPipeline
from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, CLIP_MAX_SIDE, Clip

log = logging.getLogger(__name__)


_CHECKSUM_BYTES = 4

# It names the folder. Raise it when the records change, or anything that decides their values:
# sampling, motion, the region, the backbone's view or the descriptor.
CACHE_FORMAT = 1
BLOCK_CLIPS = 256

# Enough to fill the cores. Two batches are in memory, at up to 25 MB a clip.
_BATCH_CLIPS = min(max(CORES, 4), 16)


class CacheEntry:
    """One video's entry in the cache: a file that only grows, a checked record to a clip.

    A record counts once it is whole and its checksum fits, so an interruption, a power cut and a
    damaged disk all leave the same thing: a shorter file that is right as far as it goes. After
    the last clip comes a record that is marked `final`. Writers hold a lock.
    """

    def __init__(self, path: Path, width: int) -> None:
        self.path = path
        self.clips, self.length_s, self.complete = 0, 0.0, False
        self._record = np.dtype(
            [
                ("final", "?"),
                ("end_s", "<f8"),
                ("times_s", "<f8", (CLIP_FRAMES,)),
                ("rows", "<f4", (2, width)),
            ]
        )
        self._size = self._record.itemsize + _CHECKSUM_BYTES

    def recover(self) -> None:
        """Find how far the file is sound, and drop the rest."""
        self.path.touch()
        for record in self.records():
            self.complete, self.length_s = bool(record["final"]), float(record["end_s"])
            self.clips += not self.complete
        if not self.complete:
            with self.path.open("r+b") as file:
                file.truncate(self.clips * self._size)

    def records(self) -> Iterator[np.void]:
        """Up to the first that is torn or damaged."""
        with self.path.open("rb") as file:
            for place in count():
                stored = file.read(self._size)
                body = stored[: self._record.itemsize]
                if len(stored) < self._size or stored != self._sealed(body, place):
                    return
                yield np.frombuffer(body, self._record)[0]

    def add(self, clip: Clip, rows: NDArray[np.float32]) -> None:
        times_s = clip.span.start_s + clip.offsets_s
        self._append(np.array((False, clip.span.end_s, times_s, rows), self._record))
        self.clips, self.length_s = self.clips + 1, clip.span.end_s

    def finish(self) -> None:
        self._append(np.array((True, self.length_s, 0, 0), self._record))
        self.complete = True

    def _append(self, record: NDArray[np.void]) -> None:
        with self.path.open("ab") as file:
            file.write(self._sealed(record.tobytes(), self.clips))

    def _sealed(self, body: bytes, place: int) -> bytes:
        # The name and place count too, so that a sound record is of no use anywhere else.
        checksum = zlib.crc32(body, zlib.crc32(f"{self.path.name} {place}".encode()))
        return body + checksum.to_bytes(_CHECKSUM_BYTES)


@dataclass(frozen=True, slots=True, eq=False)
class CachedFeatures:
    """One video's rows in the cache."""

    video: LabelledVideo
    clips: int
    _entry: CacheEntry

    def blocks(self) -> Iterator[tuple[NDArray[np.float32], NDArray[np.bool_]]]:
        """Rows `(2, n, width)`, as filmed and mirrored, and whether each clip touches an event.

        A clip that the backbone skipped is zeros. `n` is at most `BLOCK_CLIPS`.
        """
        records = self._entry.records()
        for first in range(0, self.clips, BLOCK_CLIPS):
            count = min(BLOCK_CLIPS, self.clips - first)
            with _explained():
                block = list(islice(records, count))
            if len(block) < count:
                raise UserError(f"{self._entry.path} was damaged while in use. Run this again.")
            truth = self.video.truth(np.concatenate([record["times_s"] for record in block]))
            rows = np.stack([record["rows"] for record in block], axis=1)
            yield rows, np.asarray(truth.reshape(count, -1).any(1))


def extract(videos: Sequence[LabelledVideo], backbone: Backbone) -> Iterator[CachedFeatures]:
    """In order. What an earlier run finished, even within a video, is not done again."""
    with tqdm(
        desc="Features", total=len(videos), unit="video", miniters=0, mininterval=1
    ) as progress:
        for video in videos:
            entry = CacheEntry(_entry_path(video, backbone), backbone.dimensions + MOTION_VALUES)
            with _explained(), _alone(entry.path, video):
                entry.recover()
                if not entry.complete:
                    for clip, rows in describe_clips(clips_of(video), backbone, entry.clips):
                        entry.add(clip, rows)
                        progress.set_postfix_str(f"at {entry.length_s:.0f} s", refresh=False)
                        progress.update(0)
                    entry.finish()
            video.check_length(entry.length_s)
            progress.set_postfix_str("", refresh=False)
            progress.update()
            yield CachedFeatures(video, entry.clips, entry)


def _folder() -> Path:
    return cache_folder() / "features" / f"v{CACHE_FORMAT}"


def _entry_path(video: LabelledVideo, backbone: Backbone) -> Path:
    clip_settings = (CLIP_FRAMES, CLIP_FPS, CLIP_MAX_SIDE)
    # Another release may scale a picture or follow a point a little differently.
    libraries = (av.__version__, cv2.__version__)
    key = (content_key(video), backbone.fingerprint, backbone.arithmetic, clip_settings, libraries)
    return _folder() / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:32]}.rows"


@contextmanager
def _alone(entry: Path, video: LabelledVideo) -> Iterator[None]:
    entry.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(entry.with_suffix(".lock"))
    try:
        held = lock.acquire(timeout=1)
    except Timeout:
        log.warning("Waiting for another run, which is extracting %s", video.path.name)
        held = lock.acquire()
    with held:
        yield


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"The feature cache in {_folder()} cannot be used: {error.strerror or error}. "
            "Make room, or move it with XDG_CACHE_HOME; what is done so far is kept."
        ) from None


def describe_clips(
    clips: Iterable[Clip], backbone: Backbone, skip: int = 0
) -> Iterator[tuple[Clip, NDArray[np.float32]]]:
    """Each clip after the first `skip`, with `(2, width)`: zeros where the backbone did not look.

    Where it looks depends on the clips before, so the first are still followed, without it.
    """
    pairs = islice(_pairs_with_regions(clips), skip, None)

    def next_batch() -> list[Observation]:
        return [seen for pair in islice(pairs, _BATCH_CLIPS) for seen in pair]

    unseen = np.zeros(backbone.dimensions + MOTION_VALUES, np.float32)
    # One batch is decoded while the backbone has the one before.
    with ThreadPoolExecutor(1, thread_name_prefix="decode") as reader:
        coming = reader.submit(next_batch)
        while batch := coming.result():
            coming = reader.submit(next_batch)
            rows = [unseen if row is None else row for row in map(describe, embed(batch, backbone))]
            for first in range(0, len(batch), 2):
                yield batch[first].clip, np.stack(rows[first : first + 2])


def mirror(clip: Clip) -> Clip:
    luma, chroma = clip.frames[:, : clip.height], clip.frames[:, clip.height :]
    # Each row of the chroma part holds two rows of a chroma plane.
    flipped = chroma.reshape(len(chroma), -1, clip.width // 2)[..., ::-1].reshape(chroma.shape)
    return replace(clip, frames=np.concatenate([luma[..., ::-1], flipped], axis=1))


def _pairs_with_regions(clips: Iterable[Clip]) -> Iterator[list[Observation]]:
    # It takes a pipeline to restart the crop where live video would: at a gap or a spoiled picture.
    filmed, mirrored = (CameraPipeline(PipelineSettings(detectors=()), {}) for _ in range(2))
    for clip in clips:
        yield each(lambda side: _with_region(*side), [(filmed, clip), (mirrored, mirror(clip))])


def _with_region(pipeline: CameraPipeline, clip: Clip) -> Observation:
    return pipeline.observer.select_region(pipeline.observe(clip))
