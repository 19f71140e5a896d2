"""Steps of 0.4 s, for the detectors that score more finely than by the clip."""

from collections.abc import Iterator

from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, Span

STEP_FRAMES = 4


def steps(span: Span, first: int) -> Iterator[tuple[Span, range]]:
    """The clip's own frames in fours, each with the part of the span that it covers."""
    start_s = span.start_s
    for slot in range(first, CLIP_FRAMES, STEP_FRAMES):
        end_s = span.start_s + (slot + STEP_FRAMES - first) / CLIP_FPS
        if slot + STEP_FRAMES >= CLIP_FRAMES or end_s >= span.end_s - 1e-4:
            yield Span(start_s, span.end_s), range(slot, CLIP_FRAMES)
            return
        yield Span(start_s, end_s), range(slot, slot + STEP_FRAMES)
        start_s = end_s
