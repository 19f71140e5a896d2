"""What Redis holds: a versioned prefix, then JSON, or a clip's header and JPEG frames."""

import struct

import numpy as np

from oddframe.models.video.clip import CLIP_FRAMES, CLIP_MAX_SIDE, Clip, Span, repeated
from oddframe.models.video.jpeg import decode_image, encode_jpeg

FORMAT_VERSION = 4
JPEG_QUALITY = 90

_MAGIC = b"ODDF"
_PREFIX = struct.Struct("<4sH")
# After the prefix: rows, columns, context, index, span, each frame's offset, each JPEG's size.
_HEADER = struct.Struct(f"<4sHHHHqdd{CLIP_FRAMES}d{CLIP_FRAMES}I")
_ASLEEP = 1 << 15


class WireError(ValueError):
    """The bytes are not something that this version can read."""


def wrap(text: str) -> bytes:
    return _PREFIX.pack(_MAGIC, FORMAT_VERSION) + text.encode()


def unwrap(data: bytes) -> bytes:
    _check_prefix(data)
    return data[_PREFIX.size :]


def unreadable(what: str, error: ValueError) -> str:
    """A validation error would quote the value, which may hold a password."""
    return f"cannot read {what} in Redis: {error if isinstance(error, WireError) else 'damaged'}"


def encode_clip(clip: Clip) -> bytes:
    """Each I420 buffer is compressed as one grey picture, which needs no colour conversion.

    A frame that equals the one before it is sent with a size of 0. A clip that is asleep has one
    picture, and says so in its `context`.
    """
    pictures = []
    for number, frame in enumerate(clip.frames):
        same = number and (clip.asleep or np.array_equal(frame, clip.frames[number - 1]))
        pictures.append(b"" if same else encode_jpeg(frame, JPEG_QUALITY))
    header = _HEADER.pack(
        _MAGIC,
        FORMAT_VERSION,
        *clip.frames.shape[1:],
        clip.context | _ASLEEP * clip.asleep,
        clip.index,
        clip.span.start_s,
        clip.span.end_s,
        *clip.offsets_s,
        *map(len, pictures),
    )
    return b"".join([header, *pictures])


def decode_clip(data: bytes) -> Clip:
    _check_prefix(data)
    if len(data) < _HEADER.size:
        raise WireError("the clip's header is cut off")
    _, _, rows, columns, context, index, start_s, end_s, *rest = _HEADER.unpack_from(data)
    offsets_s, sizes = np.array(rest[:CLIP_FRAMES], np.float64), rest[CLIP_FRAMES:]
    whole = sizes[0] and len(data) == _HEADER.size + sum(sizes)
    if not (whole and start_s < end_s and max(rows * 2 // 3, columns) <= CLIP_MAX_SIDE):
        raise WireError("the clip is cut off or its header is damaged")

    asleep, context = divmod(context, _ASLEEP)
    frames = np.empty((1 if asleep else CLIP_FRAMES, rows, columns), np.uint8)
    position = _HEADER.size
    for number, size in enumerate(sizes[: len(frames)]):
        if size:
            frame = decode_image(memoryview(data)[position : position + size], grey=True)
            if frame is None or frame.shape != (rows, columns):
                raise WireError(f"frame {number} of the clip is damaged")
        frames[number] = frame
        position += size
    frames = repeated(frames[0]) if asleep else frames
    return Clip(Span(start_s, end_s), frames, offsets_s, index, context)


def _check_prefix(data: bytes) -> None:
    if len(data) < _PREFIX.size or not data.startswith(_MAGIC):
        raise WireError("oddframe did not write it")
    if (version := _PREFIX.unpack_from(data)[1]) != FORMAT_VERSION:
        raise WireError(
            f"it has format {version}, not {FORMAT_VERSION}; run one version in every role"
        )
