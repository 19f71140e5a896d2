"""Turns labelled videos into runs of clip descriptors, with the code that runs live."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.datasets.labels import Video
from oddframe.models.features.backbone import Backbone
from oddframe.models.features.descriptor import DESCRIPTOR_SIZE, describe
from oddframe.models.features.observation import observe
from oddframe.models.features.region import Gaze
from oddframe.models.progress import track
from oddframe.models.video.clip import CLIP_FRAMES, CLIP_S, Clip
from oddframe.models.video.files import read_clips

# An event video this short is all event. A longer one only holds an event somewhere.
SHORT_CLIPS = 4


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    """Consecutive clips with one label: `(clips, 518)`, with zeros for a skipped clip.

    `group` is the camera, or the video where that is unknown. `altered`: not as it was filmed.
    """

    descriptors: NDArray[np.float32]
    is_event: bool
    group: str
    altered: bool


def extract_pieces(
    videos: Sequence[Video], backbone: Backbone, random: np.random.Generator
) -> Iterator[Piece]:
    """Each video's normal and event stretches, as filmed and in a mirror.

    Live, an event begins and ends anywhere in a clip, which a short video that is all event never
    shows. So such a video is also cut together with normal footage, from its own camera if there
    is any; and so is a short normal one, lest the cut itself be learned.
    """
    normal = [video for video in videos if not video.events]
    for video in track(videos, "Embedding"):
        pieces = list(_stretches(video, backbone))
        yield from pieces
        whole = pieces[0]
        if normal and len(pieces) == 2 and len(whole.descriptors) <= SHORT_CLIPS:
            partners = [other for other in normal if other.camera == video.camera] or normal
            for _ in range(2):
                partner = partners[int(random.integers(len(partners)))]
                rows = _describe(_joins(video, partner, random), (Gaze(), Gaze()), backbone)
                yield replace(whole, descriptors=np.stack(rows), altered=True)


def _stretches(video: Video, backbone: Backbone) -> Iterator[Piece]:
    gazes = Gaze(), Gaze()
    rows, length_s = [], 0.0
    for clip in read_clips(video.path):
        is_event = bool(video.truth(clip.span.start_s + clip.offsets_s).any())
        rows.append((is_event, _describe((clip, _mirror(clip)), gazes, backbone)))
        length_s = clip.span.end_s
    video.check_length(length_s)
    for is_event, stretch in groupby(rows, key=lambda row: row[0]):
        pair = np.stack([descriptors for _, descriptors in stretch], axis=1)
        for altered in (False, True):
            yield Piece(pair[int(altered)], is_event, video.camera or str(video.path), altered)


def _describe(
    clips: Sequence[Clip], gazes: Sequence[Gaze], backbone: Backbone
) -> list[NDArray[np.float32]]:
    rows = map(describe, observe(list(zip(clips, gazes, strict=True)), backbone))
    return [np.zeros(DESCRIPTOR_SIZE, np.float32) if row is None else row for row in rows]


def _joins(video: Video, partner: Video, random: np.random.Generator) -> list[Clip]:
    """A clip that cuts from the partner to the video, and one that cuts back. Most is video."""
    own = list(read_clips(video.path))
    first, last, other = own[0], own[-1], next(read_clips(partner.path))
    into, out = (int(frames) for frames in random.integers(2, CLIP_FRAMES // 2 + 1, 2))
    clips = [
        _join(_resized(other, first), first, into),
        _join(last, _resized(other, last), CLIP_FRAMES - out),
    ]
    return [_mirror(clip) if random.random() < 0.5 else clip for clip in clips]


def _join(before: Clip, after: Clip, at: int) -> Clip:
    """The last `at` frames of one clip, then the first of another."""
    steps_s = [np.diff(clip.offsets_s) for clip in (before, after)]
    cut_s = [CLIP_S / CLIP_FRAMES]
    joined_s = np.concatenate([[0], steps_s[0][1 - at :], cut_s, steps_s[1]])[:CLIP_FRAMES]
    frames = np.concatenate([before.frames[-at:], after.frames[:-at]])
    return replace(before, frames=frames, offsets_s=joined_s.cumsum(), context=0)


def _resized(clip: Clip, like: Clip) -> Clip:
    pictures = (
        cv2.resize(clip.rgb(slot), (like.width, like.height)) for slot in range(CLIP_FRAMES)
    )
    frames = [cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420) for picture in pictures]
    return replace(clip, frames=np.stack(frames))


def _mirror(clip: Clip) -> Clip:
    luma, chroma = clip.frames[:, : clip.height], clip.frames[:, clip.height :]
    # Each row of the chroma part holds two rows of a chroma plane.
    flipped = chroma.reshape(len(chroma), -1, clip.width // 2)[..., ::-1].reshape(chroma.shape)
    return replace(clip, frames=np.concatenate([luma[..., ::-1], flipped], axis=1))
