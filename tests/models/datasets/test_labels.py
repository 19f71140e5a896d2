import numpy as np
import pytest

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.reading import read_dataset
from oddframe.models.datasets.video import select

CLEAN = """video,split,label,start_s,end_s,camera
day/a.mp4,train,normal,,,door
b.mp4,test,fight,1.5,65.5,door
b.mp4,test,fight,70,71,door
"""


def read(folder, text):
    (folder / "day").mkdir(exist_ok=True)
    for name in ("day/a.mp4", "b.mp4"):
        (folder / name).touch()
    (folder / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_dataset(folder)


def meaning(videos):
    return [
        (v.path, v.split, v.camera, [(e.label, e.start_s, e.end_s) for e in v.events])
        for v in videos
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".5", ",5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Labels, week 3\n\n" + CLEAN.replace("\n", "\n,,,,,\n\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("normal", "Normal").replace("test", "TEST").replace("video", "Video"),
        CLEAN.replace("start_s,end_s", "Start (s),End (s)"),
        CLEAN.replace("65.5", "0:01:05.5").replace("70,", "1:10,"),
        CLEAN.replace("day/", ".\\day\\"),
        CLEAN.replace("day/", "D:\\footage\\day\\").replace("b.mp4", "/mnt/other/b.mp4"),
        CLEAN.replace("normal", "normal.\u200b"),
        CLEAN + CLEAN.splitlines()[-1],
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    assert meaning(read(tmp_path, text)) == meaning(read(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,label\n", "lists no videos"),
        ("file,class\nb.mp4,fight\n", "no header"),
        (CLEAN.replace("start_s", "start"), "column start but no start_s"),
        (CLEAN.replace("1.5", "1,5"), "line 3: more cells"),
        (CLEAN.replace("1.5", "nan"), "line 3: start_s is 'nan'"),
        (CLEAN.replace("70,71", "71,70"), "line 4: end_s"),
        (CLEAN.replace("test,fight,70", "train,fight,70"), "line 4: b.mp4 has another split"),
        (CLEAN.replace("train", ""), "a.mp4 has no split"),
        (CLEAN.replace("day/", "night/"), "line 2: there is no file"),
        (CLEAN.replace("normal", "0"), "line 2: the label is '0'"),
        (CLEAN.replace("normal", "None"), "line 2: the label is 'None'"),
        (CLEAN.replace("1.5", "x").replace("70", "y"), "line 3.*lists all 2 faults"),
        (CLEAN.replace("fight", "mêlée").encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_intervals_exclude_their_end_and_may_overrun_only_a_little(tmp_path):
    (video,) = select(read(tmp_path, CLEAN), "test")

    assert video.truth(np.array([1.4, 1.5, 65.4, 65.5, 70])).tolist() == [0, 1, 1, 0, 1]
    video.check_length(70.96)
    with pytest.raises(UserError, match="line 3: the interval lies outside"):
        video.check_length(30)


@pytest.mark.parametrize(("stored", "typed"), [("e\u0301", "\xe9"), ("\xe9", "e\u0301")])
def test_an_accent_matches_however_it_is_composed(tmp_path, stored, typed):
    (tmp_path / f"{stored}.mp4").touch()

    (video,) = read(tmp_path, f"video,label,camera\n{typed}.mp4,normal,{typed}\n")

    assert video.path.exists()
    assert (video.camera, video.split) == ("\xe9", "")


def test_fps_and_frames_time_only_what_has_no_timestamps(tmp_path, caplog):
    for name in ("a.npy", "b.npy"):
        (tmp_path / name).touch()
    head = "video;label;start_s;fps;frames\n"

    a, b = read(tmp_path, head + "a.npy;fall;1;;\na.npy;fall;2;12,5;400\nb.npy;normal;;;\n")

    assert (a.features, a.fps, a.frames, b.fps, b.frames) == ((a.path,), 12.5, 400, 30, 0)
    assert "such as b.npy, so they count as 30 frames a second" in caplog.text
    assert read(tmp_path, head + "b.mp4;normal;;variable;many\n")[0].frames == 0
    for rows, message in [
        ("a.npy;normal;;0;", "fps is '0'"),
        ("a.npy;normal;;;1.200", "frames is '1.200'"),
        ("a.npy;fall;1;30;\na.npy;fall;2;25;", "line 3: a.npy has another fps"),
        ("a.npy;normal\nb.mp4;normal", "mixes .npy features with footage"),
    ]:
        with pytest.raises(UserError, match=message):
            read(tmp_path, head + rows)


def test_an_end_with_no_start_is_refused(tmp_path):
    with pytest.raises(UserError, match="line 3: there is an end_s but no start_s"):
        read(tmp_path, CLEAN.replace("1.5,", ","))


@pytest.mark.parametrize(
    "folder",
    ["#recycle", "@Recycle", "$RECYCLE.BIN", "@Recently-Snapshot", "System Volume Information"],
)
def test_no_housekeeping_folder_is_data(tmp_path, folder):
    own = [tmp_path / "#1 theft" / "@door.mp4", tmp_path / "normal" / "a.mp4"]
    for path in (*own, tmp_path / folder / "old.mp4", tmp_path / "normal" / folder / "old.mp4"):
        path.parent.mkdir(exist_ok=True)
        path.touch()

    assert [video.path for video in read_dataset(tmp_path)] == own
