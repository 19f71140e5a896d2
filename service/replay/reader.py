"""Recordings as one camera's clips, in Unix time.

Files that adjoin, and are coded alike, are one stream to the decoder: the next one's packets get
timestamps that follow the last one's. So sleep, the sampler and the packet buffer see no seam.

Names are rounded to a second, so the video's own length dates what follows. Where the camera's
clock drifts from the recorder's, each seam takes up a little of that.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import cast

import av
from av.video.stream import VideoStream

from oddframe.models.core.parallel import CORES
from oddframe.models.video.clip import Clip
from oddframe.models.video.decoder import Decoder, FrameTimeline, Picture
from oddframe.models.video.files import FilePackets, VideoError, file_decoder, open_video
from oddframe.models.video.sampler import ClipSampler
from oddframe.models.video.sleep import SleepingDecoder
from oddframe.service.ingest.packet_buffer import PacketBuffer, PacketCopier, PacketRecorder
from oddframe.service.replay.folder import Recording

# Two names that are each rounded, and a recorder's delay in opening a file.
SEAM_S = 1.5
_ROUNDING_S = 1.0
# Less than a decoder takes for a restarted clock.
_CORRECTION_S = 0.4
_MAX_DRIFT_S = 5.0
# The first and the last frame to be shown are among so many packets.
_REORDERED = 17
_MAX_UNDECODED = 2_000
_THREADS = min(CORES, 4)


@dataclass(frozen=True, slots=True)
class Gap:
    """Nothing was recorded in this time."""

    since_s: float
    until_s: float


class _Stream:
    """One decoder, and the files that it is given. Its first frame shows at `origin_s`."""

    def __init__(self, decoder: Decoder, origin_s: float, buffer: PacketBuffer) -> None:
        self.decoder, self.origin_s = decoder, origin_s
        self.coding = _coding(decoder)
        self.sleeper = SleepingDecoder(decoder)
        self._copier = PacketCopier(decoder.stream)
        self.recorder = PacketRecorder(buffer, self._copier.coding, lambda time_s: 0.0)
        self._time_base = float(decoder.stream.time_base or 0)
        self._timeline = FrameTimeline(close_leaps=decoder.closes_leaps)
        self._numbers = itertools.count()
        # Decoding may begin `lead_s` after the first frame.
        self.lead_s: float | None = None
        self.decoding = False
        # Of the latest packets: when each stops showing, in Unix time and by its stamp.
        self._ends: deque[tuple[float, float]] = deque([(origin_s, 0.0)], _REORDERED)

    @property
    def end_s(self) -> float:
        return max(end_s for end_s, _ in self._ends)

    def follow(
        self, packets: "Iterator[av.Packet[VideoStream]]", correction_s: float | None
    ) -> "Iterator[tuple[av.Packet[VideoStream], float]]":
        """One file's packets with their times. Without a `correction_s` it is the first file."""
        head = list(itertools.islice(packets, _REORDERED))
        if correction_s is not None:
            head = list(map(_shown, head))
        stamps_s = [_stamp_s(packet) for packet in head if not packet.is_discard]
        first_s = min((each for each in stamps_s if each is not None), default=0.0)
        shift_s = 0.0
        if correction_s is None:
            self._timeline.place(first_s, 0.0)
        else:
            shift_s = max(stamp_s for _, stamp_s in self._ends) + correction_s - first_s
        for packet in itertools.chain(head, packets):
            if correction_s is not None:
                self._restamp(packet, shift_s)
            stamp_s = _stamp_s(packet)
            length_s = (packet.duration or 0) * self._time_base or self.decoder.usual_s
            if not packet.is_discard:
                time_s = self.origin_s + self._timeline.follow(stamp_s, length_s)
                self._ends.append((time_s + length_s, (stamp_s or 0.0) + length_s))
            yield packet, self._ends[-1][0] - length_s

    def decode(self, packet: "av.Packet[VideoStream]", time_s: float) -> Iterator[list[Picture]]:
        packet.opaque = next(self._numbers)
        steps = self.sleeper.steps(packet)
        pictures = next(steps)
        self.recorder.add(self._copier.copy(packet, [each.frame for each in pictures]), time_s)
        yield pictures
        yield from steps

    def _restamp(self, packet: "av.Packet[VideoStream]", shift_s: float) -> None:
        scale, shift = float(packet.time_base) / self._time_base, shift_s / self._time_base
        if packet.pts is not None:
            packet.pts = round(packet.pts * scale + shift)
        if packet.dts is not None:
            packet.dts = round(packet.dts * scale + shift)
        packet.duration = round((packet.duration or 0) * scale)
        packet.time_base = self.decoder.stream.time_base or packet.time_base


class RecordingReader:
    """Reads recordings from `since_s` on. `report` hears why a file is not read to its end.

    `repeats` counts the files that held only what others had.
    """

    def __init__(self, buffer: PacketBuffer, since_s: float, report: Callable[[str], None]) -> None:
        self.repeats = 0
        self._buffer, self._report = buffer, report
        self._sampler = ClipSampler()
        self._stream: _Stream | None = None
        # The stream's first file has its decoder.
        self._first_file = ExitStack()
        self._since_s, self._end_s = since_s, -math.inf
        # How much later the latest file was dated than its name says.
        self._drift_s = 0.0
        self._shown_s = -math.inf

    def read(self, recordings: Iterable[Recording]) -> Generator[Clip | Gap, None, None]:
        with self._first_file:
            for recording in recordings:
                try:
                    yield from self._read_file(recording)
                except VideoError as error:
                    self._report(str(error))
                except av.FFmpegError as error:
                    cause = f"its pictures cannot be converted ({error.strerror})"
                    self._report(str(VideoError(recording.path, cause)))
                    self._stream = None
            yield from self._end_stream()
        yield from self._sampler.finish()

    def _read_file(self, recording: Recording) -> Iterator[Clip | Gap]:
        path, end_before_s, shown_before_s = recording.path, self._end_s, self._shown_s
        with ExitStack() as file:
            container = file.enter_context(open_video(path))
            decoder = file_decoder(path, container, _THREADS)
            source = FilePackets(container, decoder.stream)
            packets = (packet for packet in source if packet is not None)
            if (first := next(packets, None)) is None:
                raise VideoError(path, "it is cut off before its first frame")
            late_s = recording.start_s - self._end_s
            adjoins = abs(late_s) < SEAM_S or (
                abs(late_s + self._drift_s) < SEAM_S and abs(late_s) < _MAX_DRIFT_S
            )
            stream, correction_s = self._stream, None
            if adjoins and stream and stream.coding == _coding(decoder) and not first.is_discard:
                drifted = abs(late_s) > _ROUNDING_S
                correction_s = math.copysign(_CORRECTION_S, late_s) if drifted else 0.0
                start_s = self._end_s + correction_s
            else:
                yield from self._end_stream()
                if late_s > 0 and not adjoins:
                    yield from self._sampler.finish()
                    yield Gap(self._end_s, recording.start_s)
                start_s = self._end_s if adjoins else recording.start_s
                # What an earlier file has shown is not shown again.
                self._since_s = max(self._since_s, self._end_s - decoder.usual_s / 2)
                stream = self._stream = _Stream(decoder, start_s, self._buffer)
                self._first_file.enter_context(file.pop_all())
            self._drift_s = start_s - recording.start_s
            damaged = stream.decoder.damaged_frames
            timed = stream.follow(itertools.chain([first], packets), correction_s)
            yield from self._decode(stream, timed)
        self._end_s = max(self._end_s, stream.end_s)
        damaged = stream.decoder.damaged_frames - damaged
        if self._end_s < end_before_s + stream.decoder.usual_s:
            self.repeats += 1
            yield from self._end_stream()
        if source.cut_off:
            raise VideoError(path, f"it is cut off or broken after {stream.end_s - start_s:.1f} s")
        unseen = self._shown_s == shown_before_s and not stream.sleeper.asleep
        if unseen and stream.end_s > max(self._since_s, start_s) + SEAM_S:
            raise VideoError(path, "no frame decodes")
        if damaged:
            raise VideoError(path, f"damaged frames were left out: {damaged}")

    def _decode(
        self, stream: _Stream, packets: "Iterator[tuple[av.Packet[VideoStream], float]]"
    ) -> Iterator[Clip]:
        """Decoding begins at the last keyframe before the time that is wanted."""
        waiting: list[tuple[av.Packet[VideoStream], float]] = []
        for packet, time_s in packets:
            unwanted = not stream.decoding and time_s <= self._since_s
            if packet.is_keyframe and (unwanted or stream.lead_s is None):
                waiting, stream.lead_s = [], max(0.0, time_s - stream.origin_s)
            waiting.append((packet, time_s))
            if stream.decoding or time_s >= self._since_s or len(waiting) > _MAX_UNDECODED:
                stream.decoding = True
                for each in waiting:
                    yield from self._sample(stream, stream.decode(*each))
                waiting = []

    def _sample(self, stream: _Stream, steps: Iterator[list[Picture]]) -> Iterator[Clip]:
        for picture in itertools.chain.from_iterable(steps):
            time_s = stream.origin_s + (stream.lead_s or 0.0) + picture.time_s
            if time_s >= self._since_s:
                stream.recorder.show(picture, time_s)
                self._shown_s = self._shown_s if picture.damaged else time_s
                yield from self._sampler.feed(replace(picture, time_s=time_s))

    def _end_stream(self) -> Iterator[Clip]:
        stream, self._stream = self._stream, None
        if stream and stream.decoding:
            yield from self._sample(stream, stream.sleeper.steps(None))
        self._first_file.close()


def _coding(decoder: Decoder) -> object:
    """Take it before decoding, which may change it."""
    context = decoder.stream.codec_context
    return context.name, context.extradata, context.width, context.height, decoder.closes_leaps


def _shown(packet: "av.Packet[VideoStream]") -> "av.Packet[VideoStream]":
    """A file hides its first frames if they build on the file before it, which a stream has."""
    if not packet.is_discard:
        return packet
    copy = cast("av.Packet[VideoStream]", av.Packet(bytes(packet)))
    copy.pts, copy.dts, copy.duration = packet.pts, packet.dts, packet.duration
    copy.time_base = packet.time_base
    return copy


def _stamp_s(packet: "av.Packet[VideoStream]") -> float | None:
    stamp = packet.dts if packet.pts is None else packet.pts
    return None if stamp is None else stamp * float(packet.time_base)
