"""Which recordings a folder has, and when each starts."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import av
import pytest

from oddframe.models.core.errors import UserError
from oddframe.service.replay.folder import list_recordings
from support.media import write_video

BERLIN = ZoneInfo("Europe/Berlin")
# 10:00:20 in Berlin.
MOMENT = datetime(2026, 5, 4, 8, 0, 20, tzinfo=UTC)


def listed(folder, *names, camera="yard"):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"x" * (number + 1))
    return list_recordings(folder, camera, BERLIN, folder / "data")


def video(path, created=None):
    write_video(plain := path.with_name(".plain.mp4"), 2)
    with av.open(str(plain)) as source, av.open(f"file:{path}", "w") as file:
        file.metadata.update({"creation_time": created} if created else {})
        stream = file.add_stream_from_template(source.streams.video[0])
        for packet in (each for each in source.demux() if each.size):
            packet.stream = stream
            file.mux(packet)


@pytest.mark.parametrize(
    ("name", "fraction_s"),
    [
        ("yard_2026-05-04_10-00-20.mp4", 0),
        ("yard 2026-05-04 10.00.20.mkv", 0),
        ("2026-05-04T10-00-20.mp4", 0),
        ("2026-05-04T10:00:20+02:00.mp4", 0),
        ("Roof_2026-05-04T00_00_20-0800.mp4", 0),
        ("yard_2026-05-04_10-00-20+0200.mp4", 0),
        ("yard_2026-05-04_10-00-20-0100.mp4", 0),
        ("yard/2026-05-04_10-00-20-250000.mp4", 0.25),
        ("recordings/2026-05-04/08/yard/00.20.mp4", 0),
        ("ch01_20260504100020.mp4", 0),
        ("192.168.1.64_01_20260504100020250.mp4", 0.25),
        ("NVR_ch1_main_20260504100020_20260504110000.dav", 0),
        ("2026-05-04/001/dav/10/10.00.20-10.04.10[M][0@0][0].dav", 0),
        ("Mp4Record/2026-05-04/RecM02_DST20260504_100020_100410_6732828_983366.mp4", 0),
        ("2026/05/04/Yard-00-100020-100410.mp4", 0),
        ("yard.20260504_080020Z.mp4", 0),
        ("20260504AM/Yard-20260504-040020-1777881620.mp4", 0),
        ("Front Door - 5-4-2026, 10.00.20am.mp4", 0),
        ("Front Door (a1b2) - 2026-05-04 - 03.00.20-0500.mp4", 0),
        ("0-17-20260504100020.mkv", 0),
        ("20260504/10/20260504_100020_1A2B.mkv", 0),
        ("1777881620-1777881680.mp4", 0),
        ("yard_1777881620250.ts", 0.25),
    ],
)
def test_the_names_of_common_recorders(tmp_path, name, fraction_s):
    [recording] = listed(tmp_path, name).recordings

    assert recording.start_s == MOMENT.timestamp() + fraction_s


@pytest.mark.parametrize(
    "name",
    [
        "y_2026-05-04_10-00-20_PM.mp4",
        "2026-05-04 10.00.20 p.m..mp4",
        "2026-05-04/10-00-20 PM.mp4",
        "20260504_220020_AM1.mp4",
    ],
)
def test_an_evening_is_not_taken_for_the_morning(tmp_path, name):
    [recording] = listed(tmp_path, name).recordings

    assert recording.start_s == MOMENT.timestamp() + 12 * 3600


def test_the_suggested_name_holds_with_a_western_offset(tmp_path):
    video(undated := tmp_path / "export.mp4")
    [problem] = listed(tmp_path).problems

    undated.rename(tmp_path / problem.split()[-1].replace("+0200", "-0500"))

    assert listed(tmp_path).recordings[0].start_s == MOMENT.timestamp() + 7 * 3600


def test_a_link_to_a_folder_elsewhere_is_named(tmp_path):
    (tmp_path / "nvr/today").mkdir(parents=True)
    (tmp_path / "nvr/latest").symlink_to("today")
    (tmp_path / "nvr/archive").symlink_to(tmp_path)

    [problem] = listed(tmp_path / "nvr").problems

    assert "archive: it is a link" in problem


def test_any_time_in_any_usual_layout_is_read_back(tmp_path):
    layouts = ["c_%Y-%m-%d_%H-%M-%S", "c%Y%m%d%H%M%S", "%Y%m%dT%H%M%S", "%Y/%m/%d/%H.%M.%S"]
    layouts += ["7-%Y.%m.%d %I.%M.%S %p", "c_%Y_%m_%d_%Hh%Mm%Ss"]
    choose = random.Random(0)
    for number in range(200):
        time = datetime(2025, 4, 1, tzinfo=BERLIN) + timedelta(0, choose.randrange(200 * 86400))
        name = time.strftime(choose.choice(layouts)) + ".mp4"
        [recording] = listed(tmp_path / f"n{number}", name).recordings
        assert recording.start_s == time.timestamp(), name


@pytest.mark.parametrize(
    ("name", "created", "cause"),
    [
        ("1234-video.mp4", None, "neither its name nor its metadata"),
        ("1234-video.mp4", "1970-01-02T00:00:00Z", "neither its name nor its metadata"),
        ("yard_04-05-2026_10-00-20.mp4", None, "day from the month"),
        ("yard_2025-10-26_02-30-00.mp4", None, "came twice"),
        ("yard_2026-03-29_02-30-00.mp4", None, "skipped"),
        ("yard_1970-01-01_05-00-00.mp4", None, "clock was wrong"),
        ("yard_2099-01-01_05-00-00.mp4", None, "clock was wrong"),
    ],
)
def test_a_start_is_never_guessed(tmp_path, name, created, cause):
    video(tmp_path / name, created)
    listing = listed(tmp_path)

    [problem] = listing.problems
    assert not listing.recordings and name in problem and cause in problem


@pytest.mark.parametrize(
    ("name", "created", "start"),
    [
        ("export.mp4", "2026-05-04T08:00:20Z", "2026-05-04T08:00:20Z"),
        ("yard_2026-05-04_10-00-20.mp4", "2026-06-01T00:00:00Z", "2026-05-04T08:00:20Z"),
        ("yard_04-05-2026_10-00-20.mp4", "2026-05-04T08:01:20Z", "2026-05-04T08:00:20Z"),
        ("yard_2025-10-26_02-30-00.mp4", "2025-10-26T01:30:01Z", "2025-10-26T01:30:00Z"),
    ],
)
def test_metadata_settles_only_what_the_name_leaves_open(tmp_path, name, created, start):
    video(tmp_path / name, created)

    [recording] = listed(tmp_path).recordings
    assert recording.start_s == datetime.fromisoformat(start).timestamp()


def test_one_plain_date_gives_the_order_of_day_and_month(tmp_path):
    listing = listed(tmp_path, "a_30-04-2026_10-00-20.mp4", "a_04-05-2026_10-00-20.mp4")

    assert listing.recordings[1].start_s == MOMENT.timestamp()


@pytest.mark.parametrize(
    "pattern",
    [
        "2026-05-04/08/{0}/0{2}.20.mp4",
        "{0}_2026-05-04_10-0{2}-20.mp4",
        "{0}/2026-05-04/10.0{1}.20.mp4",
    ],
)
def test_of_several_cameras_only_the_named_one_is_taken(tmp_path, pattern):
    names = [
        pattern.format(camera, n, n + 3 * place)
        for place, camera in enumerate(("gate", "yard"))
        for n in range(3)
    ]
    with pytest.raises(UserError, match=r"several cameras \(gate, yard\); give one"):
        listed(tmp_path, *names, camera="door")

    assert [each.path for each in listed(tmp_path).recordings] == [tmp_path / n for n in names[3:]]


def test_serial_numbers_and_sidecars_make_no_second_camera(tmp_path):
    names = [f"day{n // 2}/{n}-2026050{n + 1}100020.mkv" for n in range(4)]
    listing = listed(tmp_path, *names, "a.jpg", "@eaDir/x.mp4", "data/clips/0/1-0.mp4")

    assert (len(listing.recordings), len(listing.not_videos), listing.problems) == (4, 1, [])
