"""Reads every video of a data set, to count it and to find what its labels alone cannot show."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from oddframe.models.core.parallel import CORES, each
from oddframe.models.core.progress import track
from oddframe.models.datasets.footage import ROW_FRAMES, digest, rows_of, times_of
from oddframe.models.datasets.reading import Dataset
from oddframe.models.datasets.video import Findings, LabelledVideo
from oddframe.models.video.files import VideoError, frame_files, read_image

_HEADER = ("split", "videos", "normal", "with events", "intervals", "frames", "in events", "time")
_MAX_NAMES = 20


@dataclass(frozen=True, slots=True)
class MeasuredVideo:
    """A video that reads. `digests` has one for each stream; `width` is 0 for footage."""

    video: LabelledVideo
    frames: int
    event_frames: int
    length_s: float
    digests: tuple[str, ...]
    width: int


def audit(dataset: Dataset) -> list[MeasuredVideo]:
    """Adds to the data set's findings."""
    findings, measured = dataset.findings, []
    for one, own in track(_inspected(dataset.videos), "Reading", len(dataset.videos)):
        findings.errors += own.errors
        findings.warnings += own.warnings
        measured += one
    _find_copies(measured, findings)
    _find_odd_widths(measured, findings)
    findings.warnings += _gaps(dataset.videos)
    return measured


def _inspected(videos: Sequence[LabelledVideo]) -> Iterator[tuple[list[MeasuredVideo], Findings]]:
    for start in range(0, len(videos), 4 * CORES):
        yield from each(_inspect, videos[start : start + 4 * CORES])


def _inspect(video: LabelledVideo) -> tuple[list[MeasuredVideo], Findings]:
    findings = Findings()
    with findings.noting():
        return [_measure(video, findings)], findings
    return [], findings


def _measure(video: LabelledVideo, findings: Findings) -> MeasuredVideo:
    width = rows_of(video).shape[1] if video.features else 0
    times_s = times_of(video)
    length_s = float(times_s[-1] + (times_s[-1] - times_s[-2] if len(times_s) > 1 else 0.1))
    findings.errors += video.misfits(length_s)
    if video.path.is_dir():
        files = frame_files(video.path)
        damaged = [path for path in files if read_image(path) is None]
        if damaged == files:
            raise VideoError(video.path, "no frame decodes")
        findings.warnings += [f"{path} does not decode, and is left out." for path in damaged]
        digests = [digest(files)]
    else:
        digests = [digest([path]) for path in video.features or [video.path]]
    event_frames = int(np.count_nonzero(video.truth(times_s)))
    return MeasuredVideo(video, len(times_s), event_frames, length_s, tuple(digests), width)


def _find_copies(measured: Sequence[MeasuredVideo], findings: Findings) -> None:
    holders: dict[tuple[int, str], list[MeasuredVideo]] = defaultdict(list)
    for one in measured:
        for stream, key in enumerate(one.digests):
            earlier = holders[stream, key]
            others = (other for other in earlier if other.video.split != one.video.split)
            if other := next(others, earlier[0] if earlier else None):
                _note_copy(other, one, stream, findings)
            earlier.append(one)


def _note_copy(
    first: MeasuredVideo, second: MeasuredVideo, stream: int, findings: Findings
) -> None:
    a, b = first.video, second.video
    if first.digests != second.digests:
        # The other stream differs, so the extraction is at fault more likely than the split.
        if a.split != b.split:
            findings.warnings.append(
                f"{a.features[stream]} ({a.split}) and {b.features[stream]} ({b.split}) have the "
                "same content in two splits, though their other stream differs."
            )
    elif stream:
        return
    elif a.split != b.split:
        findings.errors.append(
            f"{a.path} ({a.split}) and {b.path} ({b.split}) are the same video in two splits. "
            "Remove one."
        )
    elif bool(a.events) != bool(b.events):
        findings.errors.append(
            f"{a.path} and {b.path} are the same video, labelled normal and as an event. "
            "Remove one."
        )
    else:
        findings.warnings.append(f"{a.path} and {b.path} are the same video, so it counts twice.")


def _find_odd_widths(measured: Sequence[MeasuredVideo], findings: Findings) -> None:
    features = [one for one in measured if one.width]
    for usual, _ in Counter(one.width for one in features).most_common(1):
        findings.errors += [
            f"{one.video.path} has {one.width} values a row, and most have {usual}. "
            "Extract all with one backbone."
            for one in features
            if one.width != usual
        ]


def _gaps(videos: Sequence[LabelledVideo]) -> Iterator[str]:
    splits = {video.split for video in videos}
    if splits == {""}:
        yield "There are no splits, so `evaluate` uses the training videos and flatters a model."
        return
    for split, command in (("train", "train"), ("test", "evaluate")):
        if videos and split not in splits:
            yield f"The {split} split is empty, and `{command}` needs it."
    tests = [video for video in videos if video.split == "test"]
    if tests and not any(video.events for video in tests):
        yield "The test split has no event, and `evaluate` needs one."
    if tests and all(_is_all_event(video) for video in tests):
        yield "The test split has no normal footage, and `evaluate` needs some."


def _is_all_event(video: LabelledVideo) -> bool:
    return any((event.start_s, event.end_s) == (0, math.inf) for event in video.events)


def summary(dataset: Dataset, measured: Sequence[MeasuredVideo]) -> Iterator[str]:
    """Frames and time are those of the videos that could be read."""
    videos = dataset.videos
    yield f"layout: {dataset.layout}"
    if widths := sorted({one.width for one in measured if one.width}):
        yield f"features: {' or '.join(map(str, widths))} values a row"
    if unknown := sum(bool(video.features) and not video.frames for video in videos):
        yield f"videos of unstated length, counted as {ROW_FRAMES} frames a row: {unknown}"
    if labels := Counter(label for video in videos for label in {e.label for e in video.events}):
        yield f"events: {_tally(labels)}"
    if cameras := Counter(video.camera for video in videos if video.camera):
        yield f"cameras: {_tally(cameras)}"
    rows: list[tuple[object, ...]] = [_HEADER]
    for split in ("train", "val", "test", ""):
        if own := [video for video in videos if video.split == split]:
            read = [one for one in measured if one.video.split == split]
            with_events = sum(bool(video.events) for video in own)
            minutes, seconds = divmod(round(sum(one.length_s for one in read)), 60)
            rows.append(
                (
                    split or "none",
                    len(own),
                    len(own) - with_events,
                    with_events,
                    sum(len(video.events) for video in own),
                    sum(one.frames for one in read),
                    sum(one.event_frames for one in read),
                    f"{minutes // 60}:{minutes % 60:02}:{seconds:02}",
                )
            )
    sizes = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(str(cell).rjust(size) for cell, size in zip(row, sizes, strict=True))


def _tally(counts: Counter[str]) -> str:
    shown = [f"{name} ({count})" for name, count in sorted(counts.items())[:_MAX_NAMES]]
    rest = len(counts) - len(shown)
    return ", ".join(shown) + (f" and {rest} more" if rest else "")
