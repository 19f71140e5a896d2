import shutil

import cv2
import numpy as np
import pytest
from scipy.io import savemat

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.footage import rows_of, times_of
from oddframe.models.datasets.reading import read_dataset, survey
from support.datasets import made, write_features, write_frames, write_small_video, write_text


def flagged(root):
    """Each video's split, and the numbers from 0 of its frames that lie in an event."""
    return {
        f"{v.split} {v.path.name}": np.flatnonzero(v.truth(times_of(v))).tolist()
        for v in read_dataset(root)
    }


def labelled(root):
    return {v.path.name: (v.split, *(e.label for e in v.events)) for v in read_dataset(root)}


def errors(root):
    return "\n".join(survey(root).findings.errors)


def test_folders_give_label_and_split_inside_any_wrapper(tmp_path):
    root = tmp_path / "export" / "site"
    for name in ("Train/Normal/day 1/a.MP4", "Train/Fight/b.avi", "validation/normal/c.mkv"):
        write_text(root / name, name)
    for name in ("Train/Fight/b.jpg", "Train/Fight/._b.avi", "../__MACOSX/x/a.mp4", "README.txt"):
        write_text(root / name, "clutter")
    write_frames(root / "test" / "fall" / "d")
    (root / "Train" / "loop").symlink_to(root)

    assert labelled(tmp_path) == {
        "a.MP4": ("train",),
        "b.avi": ("train", "fight"),
        "c.mkv": ("val",),
        "d": ("test", "fall"),
    }
    write_text(root / "test" / "e.mp4", "e")
    write_text(root / "normal" / "f.mp4", "f")
    assert "e.mp4 has no label" in errors(root)
    assert "f.mp4 has no split" in errors(root)


def test_a_drawn_split_stays_when_files_come_go_or_are_renamed(tmp_path, caplog):
    for number in range(40):
        write_text(tmp_path / ("normal", "fight")[number % 2] / f"{number}.mp4", str(number))

    def tested():
        return {int(v.path.read_text()) for v in read_dataset(tmp_path) if v.split == "test"}

    before = tested()
    for number in range(40, 60):
        write_text(tmp_path / "fall" / f"0{number}.mp4", str(number))
    (tmp_path / "fight").rename(tmp_path / "brawl")

    # Users' checkpoints were trained on the rest, so no release may change this.
    assert before == {2, 8, 19, 22}
    assert {number for number in tested() if number < 40} == before
    assert f"{len(before)} of its 40 videos are kept for testing" in caplog.text


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "is not a data set"),
        (["fight/a.mp4", "calm/b.mp4"], "videos in normal/"),
        (["normal/a.mp4", "fight/b.mp4", "labels.xlsx"], "labels.xlsx is not read"),
        (["a/labels.csv", "b/labels.csv"], "data sets further down"),
        (["a/" * 14 + "v.mp4"], "over 12 levels"),
        (["testing_videos/01.avi"], "Unpack ground_truth_demo"),
        (["Anomaly_Train.txt"], "no Temporal_Anomaly_Annotation"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(tmp_path, names, message):
    for name in names:
        write_text(tmp_path / name, "")

    with pytest.raises(UserError, match=message):
        read_dataset(tmp_path)


def test_feature_lists_match_by_name_and_count_duplicates_once(tmp_path):
    for name in ("Normal_1_i3d.npy", "Abnormal 2_i3d.npy", "c_i3d.npy", "unlisted.npy"):
        write_features(tmp_path / "features" / name, (4, 10, 3))
    lines = ["/home/x/Normal_1_i3d.npy", r"D:\x\Abnormal 2_i3d.npy", ""]
    write_text(tmp_path / "list" / "site-i3d.list", "\ufeff" + "\r\n".join(lines * 2))
    write_text(tmp_path / "list" / "site-i3d-test.list", "c.mp4 0\n")

    assert labelled(tmp_path) == {
        "Normal_1_i3d.npy": ("train",),
        "Abnormal 2_i3d.npy": ("train", "anomaly"),
        "c_i3d.npy": ("test",),
    }
    write_text(tmp_path / "val.txt", "Normal_1_i3d.npy\nabsent.npy\n")
    assert "line 1: Normal_1_i3d.npy is in two splits" in errors(tmp_path)
    assert "line 2: absent.npy is nowhere" in errors(tmp_path)


def test_namesakes_are_told_apart_by_their_folders_or_refused(tmp_path):
    for name in ("normal/1.npy", "fight/1.npy"):
        write_features(tmp_path / name)
    write_text(tmp_path / "train.txt", "/old/normal/1.npy\n/old/fight/1.npy\n")

    assert [bool(video.events) for video in read_dataset(tmp_path)] == [True, False]
    write_text(tmp_path / "test.txt", "1.npy")
    assert "1.npy could be" in errors(tmp_path)


def test_ucsd_takes_the_script_and_else_the_masks(tmp_path):
    for name in ("Train/Train001", "Test/Test001", "Test/Test002"):
        write_frames(tmp_path / "one" / name, name="{:03}.tif")
    for number in range(1, 7):
        path = made(tmp_path / "one" / "Test" / "Test002_gt" / f"{number:03}.bmp")
        cv2.imwrite(str(path), np.full((4, 4), 255 * (number == 2), np.uint8))
    assert "Test001 has no labels" in errors(tmp_path)
    script = "TestVideoFile = {};\r\nTestVideoFile{end+1}.gt_frame = [1:2, 5:6];\r\n"
    write_text(tmp_path / "one" / "Test" / "UCSDped2.m", script)

    assert flagged(tmp_path) == {
        "train Train001": [],
        "test Test001": [0, 1, 4, 5],
        "test Test002": [1],
    }
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    assert {(v.camera, v.fps) for v in read_dataset(tmp_path)} == {("one", 10), ("two", 10)}


def test_avenue_pairs_masks_by_number(tmp_path):
    write_small_video(tmp_path / "set" / "training_videos" / "02.avi", fps=25)
    masks = tmp_path / "ground_truth_demo" / "testing_label_mask"
    for number, frame in ((2, 1), (10, 4)):
        write_small_video(tmp_path / "set" / "testing_videos" / f"{number:02}.avi", fps=25)
        cells = np.empty((1, 6), object)
        for place in range(6):
            cells[0, place] = np.eye(3, dtype=np.uint8) * (place == frame)
        savemat(made(masks / f"{number}_label.mat"), {"volLabel": cells})

    assert flagged(tmp_path) == {"train 02.avi": [], "test 02.avi": [1], "test 10.avi": [4]}
    write_text(masks / "2_label.mat", "cut")
    (masks / "10_label.mat").unlink()
    assert "2_label.mat is not a MATLAB file" in errors(tmp_path)
    assert "10.avi has no 10_label.mat" in errors(tmp_path)


def test_shanghaitech_in_its_original_and_weakly_supervised_splits(tmp_path):
    write_small_video(tmp_path / "training" / "videos" / "01_001.avi")
    for name in ("01_0014", "02_0128"):
        write_frames(tmp_path / "testing" / "frames" / name, name="{:03}.jpg")
        np.save(made(tmp_path / "testing" / "test_frame_mask" / name), [0, 0, 1, 1, 0, 0])
        np.save(made(tmp_path / "testing" / "test_pixel_mask" / name), np.zeros((6, 2, 2)))

    assert flagged(tmp_path) == {
        "train 01_001.avi": [],
        "test 01_0014": [2, 3],
        "test 02_0128": [2, 3],
    }
    write_text(tmp_path / "SH_Train_new.txt", "01_0014,1\n")
    write_text(tmp_path / "SH_Test_NEW.txt", "01_001,0,764\n02_0128,1,764\n")
    assert flagged(tmp_path) == {
        "test 01_001.avi": [],
        "train 01_0014": [0, 1, 2, 3, 4, 5],
        "test 02_0128": [2, 3],
    }
    last = next(video for video in read_dataset(tmp_path) if video.camera == "02")
    with pytest.raises(UserError, match="about 48 frames, but its labels are for 6"):
        last.check_length(2)

    for name in ("01_001", "01_0014", "02_0128"):
        write_features(tmp_path / "i3d" / f"{name}_i3d.npy")
    shutil.rmtree(tmp_path / "testing" / "frames")
    assert flagged(tmp_path)["test 02_0128_i3d.npy"] == [2, 3]


@pytest.mark.parametrize("count", ["", "\t6"])
def test_ucf_crime_videos(tmp_path, count):
    for name in (
        "Anomaly-Videos-Part-1/Arson/Arson001_x264.mp4",
        "Anomaly-Videos-Part-1/Arson/Arson002_x264.mp4",
        "Training-Normal-Videos-Part-1/Normal_Videos001_x264.mp4",
        "Testing_Normal_Videos_Anomaly/Normal_Videos_003_x264.mp4",
        "Normal_Videos_for_Event_Recognition/Normal_Videos_003_x264.mp4",
    ):
        write_small_video(tmp_path / name, fps=30)
    train = "Arson/Arson001_x264.mp4\nTraining_Normal_Videos_Anomaly/Normal_Videos001_x264.mp4\n"
    write_text(tmp_path / "Anomaly_Train.txt", train)
    write_text(tmp_path / "splits" / "Anomaly_Test.txt", "Arson/Arson002_x264.mp4\n")
    write_text(tmp_path / "Action_Regnition_splits" / "train_001.txt", "Arson/Arson002_x264.mp4\n")
    write_text(
        tmp_path / "Temporal_Anomaly_Annotation_for_Testing_Videos.txt",
        f"Arson002_x264.mp4  Arson  2  3  6  7{count}  \n"
        f"Normal_Videos_003_x264.mp4  Normal  -1  -1  -1  -1{count}  \n",
    )

    assert flagged(tmp_path) == {
        "train Arson001_x264.mp4": [0, 1, 2, 3, 4, 5],
        "train Normal_Videos001_x264.mp4": [],
        "test Arson002_x264.mp4": [1, 2, 5],
        "test Normal_Videos_003_x264.mp4": [],
    }


def test_ucf_crime_features_in_two_streams(tmp_path):
    root = tmp_path / "archive"
    for name in ("Arson/Arson001", "Normal_Videos_event/Normal_Videos_003", "Arson/Arson002"):
        streams = [
            write_features(root / stream / f"{name}_x264.mp4.npy")
            for stream in ("all_rgbs", "all_flows")
        ]
    write_text(root / "test_anomalyv2.txt", "Arson/Arson002_x264.mp4|100|[2, 3, 99, 101]")
    write_text(root / "test_normalv2.txt", "Normal_Videos_event/Normal_Videos_003_x264.mp4 80 -1")

    assert read_dataset(tmp_path) == read_dataset(root)
    assert flagged(root) == {
        "train Arson001_x264.mp4.npy": list(range(64)),
        "test Arson002_x264.mp4.npy": [1, 2, 98, 99],
        "test Normal_Videos_003_x264.mp4.npy": [],
    }
    assert np.array_equal(rows_of(read_dataset(root)[1]), np.hstack(streams))
    write_text(root / "Temporal_Anomaly_Annotation.txt", "Arson002_x264.mp4 Arson 2 3 -1 -1")
    (root / "all_flows" / "Arson" / "Arson001_x264.mp4.npy").unlink()
    assert "the intervals differ" in errors(root)
    assert "Arson001_x264.mp4.npy has no flow features" in errors(root)


def test_folders_of_features_say_what_they_leave_out(tmp_path):
    for name in ("train/normal/a.npy", "test/fight/b.npy"):
        write_features(tmp_path / name)
    write_frames(tmp_path / "figures", 1)
    write_text(tmp_path / "annotations.csv", "")

    dataset = survey(tmp_path)

    assert [(v.features[0].name, v.split) for v in dataset.videos] == [
        ("b.npy", "test"),
        ("a.npy", "train"),
    ]
    table, figures = dataset.findings.warnings
    assert "annotations.csv is not read" in table
    assert "left out: 1" in figures
