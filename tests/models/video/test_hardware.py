"""The hardware is a second software decoder here, which gives NV12 and breaks to order."""

import errno
import itertools
import logging

import av
import numpy as np
import pytest
from pydantic import ValidationError

from oddframe.models.video.decoder import MAX_FRUITLESS_PACKETS, Decoder, Hardware
from oddframe.models.video.layout import Layout
from oddframe.service.config.settings import Settings
from oddframe.service.ingest import connection
from oddframe.service.ingest.packet_buffer import PacketBuffer, PacketRecorder
from support.media import write_video
from support.rtsp import mediamtx, publish

FRAMES = 100


class Device:
    """Refuses the packets numbered in `refused`, and swallows those in `swallowed`."""

    def __init__(self, codec, refused, swallowed):
        vars(self).update(real=av.CodecContext.create(codec), numbers=itertools.count())
        vars(self).update(refused=refused, swallowed=swallowed)

    def __getattr__(self, name):
        return getattr(self.real, name)

    def __setattr__(self, name, value):
        setattr(self.real, name, value)

    def decode(self, packet):
        number = next(self.numbers)
        if number in self.refused:
            raise av.FFmpegError(errno.ENOSYS, "Function not implemented")
        frames = [] if number in self.swallowed else self.real.decode(packet)
        return [frame.reformat(format="nv12") for frame in frames]


class Acted(Hardware):
    def __init__(self, refused=(), swallowed=()):
        super().__init__("cuda")
        self._faults = (refused, swallowed)

    def open(self, software):
        return Device(software.codec, *self._faults)


@pytest.fixture(scope="module", params=["libx264", "libx265"])
def video(request, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", FRAMES, codec=request.param)


def decoded(video, hardware=None):
    """Intact pictures by their packet's number: format, time and pixels."""
    pictures = {}
    with av.open(video) as container:
        decoder = Decoder(container, hardware)
        for number, packet in enumerate(container.demux()):
            packet.opaque = number
            for picture in decoder.decode(packet if packet.size else None):
                layout = Layout(picture.frame, picture.pixel_aspect)
                layout.draw(picture.frame, pixels := np.empty(layout.shape, np.uint8))
                if not picture.damaged:
                    seen = (picture.frame.format.name, picture.time_s, pixels.tobytes())
                    pictures[picture.frame.opaque] = seen
    return pictures


def test_hardware_gives_the_pictures_that_software_gives(video, caplog):
    caplog.set_level(logging.INFO)

    found = decoded(video, Acted())

    assert len(found) == FRAMES
    assert found == {number: ("nv12", *seen[1:]) for number, seen in decoded(video).items()}
    [line] = caplog.messages
    assert line.endswith("is decoded in hardware")


@pytest.mark.parametrize(("setting", "cause"), [("cuda:999", ""), ("unheard", "has only")])
def test_a_missing_device_costs_one_line_and_no_picture(video, setting, cause, caplog):
    hardware = Hardware(setting)

    assert decoded(video, hardware) == decoded(video, hardware) == decoded(video)
    [line] = caplog.messages
    assert line.startswith(f"hwaccel {setting}: ")
    assert "decoded in software" in line and cause in line


@pytest.mark.parametrize(
    ("faults", "software_from", "lost"),
    [
        ({"refused": range(FRAMES)}, 0, ()),
        ({"refused": range(25, FRAMES)}, 30, range(25, 30)),
        ({"swallowed": range(FRAMES)}, 70, range(MAX_FRUITLESS_PACKETS + 6)),
    ],
)
def test_software_takes_over_at_a_keyframe(video, faults, software_from, lost, caplog):
    found, expected = decoded(video, Acted(**faults)), decoded(video)

    assert sorted(found) == [number for number in range(FRAMES) if number not in lost]
    for number, (pixel_format, _, pixels) in found.items():
        assert (pixel_format == "yuv420p") == (number >= software_from)
        assert pixels == expected[number][2]
    [line] = caplog.messages
    assert "decoded in software" in line


def test_one_damaged_packet_does_not_end_hardware_decoding(video, caplog):
    found = decoded(video, Acted(refused=[25]))

    assert 26 not in found
    assert found[FRAMES - 1][0] == "nv12"
    assert not caplog.messages


@pytest.mark.parametrize(("setting", "pixel_format"), [("cuda", "nv12"), ("off", "yuv420p")])
def test_a_camera_follows_the_setting_and_its_evidence_needs_no_encoding(
    setting, pixel_format, tmp_path, monkeypatch
):
    monkeypatch.setattr(connection, "_hardware", None)
    monkeypatch.setattr(connection, "Hardware", lambda _: Acted())
    connection.use_hardware(Settings(hwaccel=setting).hwaccel)
    video = write_video(tmp_path / "a.mp4", 30, fps=25, keyframe_every=5)

    with mediamtx() as server, publish(video, server.url()) as url:
        source = Settings().defaults.camera(id="door", url=url).source()
        with connection.connect(source, connection.Timeouts(open_s=60, read_s=60)) as stream:
            picture = next(pictures[-1] for pictures in stream if pictures)
            taping, packet = PacketRecorder(PacketBuffer(), stream.coding), stream.packet
    for _ in range(picture.frame.opaque + 1):
        taping.add(packet, 0.0)
    taping.show(picture, 0.0)

    assert picture.frame.format.name == pixel_format
    assert packet.format.playable


def test_the_setting_is_off_by_default_and_refuses_what_is_no_device():
    assert Settings().hwaccel == "off"
    for good in ("cuda:1", "vaapi:/dev/dri/renderD128", "videotoolbox"):
        assert Settings(hwaccel=good).hwaccel == good
    for bad in ("true", "nvdec", "cuda:first", "cuda:", ""):
        with pytest.raises(ValidationError, match="use off, cuda"):
            Settings(hwaccel=bad)
