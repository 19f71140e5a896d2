"""Videos made to order."""

from fractions import Fraction

import av
import cv2
import numpy as np

TIME_BASE = Fraction(1, 90_000)
CODEC_OPTIONS = {
    "libx264": {"preset": "ultrafast", "x264-params": "scenecut=0"},
    "libx265": {
        "preset": "ultrafast",
        "x265-params": "log-level=none:scenecut=0:open-gop=0:bframes=0:pools=none:frame-threads=1",
    },
    # RTP can carry only JPEG's standard Huffman tables.
    "mjpeg": {"huffman": "default", "force_duplicated_matrix": "1"},
}


def moving_pictures(count, width=160, height=120, step=2):
    """RGB pictures of a bright square that crosses a textured ground."""
    coarse = np.random.default_rng(0).integers(40, 160, (12, 16, 3), dtype=np.uint8)
    ground = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    side = max(1, height // 5)
    for number in range(count):
        picture = ground.copy()
        left = number * step % max(1, width - side)
        picture[side : 2 * side, left : left + side] = 240
        yield picture


def write_video(
    path,
    pictures=32,
    *,
    fps=10,
    times_s=None,
    codec="libx264",
    pix_fmt=None,
    keyframe_every=10,
    rotation=0,
    mirrored=False,
    pixel_aspect=None,
    drop=(),
    options=None,
    container_options=None,
):
    """Encode RGB `pictures`, or that many moving ones. `drop` numbers the packets to lose."""
    pictures = list(moving_pictures(pictures) if isinstance(pictures, int) else pictures)
    rate = Fraction(fps).limit_denominator(1001)
    with av.open(f"file:{path}", "w", container_options=container_options or {}) as container:
        stream = container.add_stream(
            codec, rate, {**CODEC_OPTIONS.get(codec, {}), **(options or {})}
        )
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt = pix_fmt or ("yuvj420p" if codec == "mjpeg" else "yuv420p")
        stream.codec_context.gop_size = keyframe_every
        stream.codec_context.thread_count = 1
        if times_s is not None:
            stream.codec_context.time_base = TIME_BASE
        if pixel_aspect:
            stream.codec_context.sample_aspect_ratio = pixel_aspect
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        packets = []
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            if times_s is None:
                frame.pts, frame.time_base = number, 1 / rate
            else:
                frame.pts, frame.time_base = round(times_s[number] / TIME_BASE), TIME_BASE
            packets += stream.encode(frame)
        packets += stream.encode(None)
        container.mux([packet for number, packet in enumerate(packets) if number not in drop])
    return path


def write_audio(path, seconds=1):
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds), "f4"), "fltp", "mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def join(path, *parts):
    """The parts' bytes, one after another, as `cat` would write them."""
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path
