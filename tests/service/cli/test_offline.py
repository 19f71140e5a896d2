"""`score`, `train` and `evaluate`, as a user runs them."""

import csv
import json
from collections import Counter
from itertools import pairwise

import pytest

from support.data import footage
from support.media import write_audio, write_video
from support.scenes import loaded_engine, walker
from support.service import oddframe


def rows(finished):
    return list(csv.DictReader(finished.stdout.splitlines()))


@pytest.fixture(scope="module")
def walkway(tmp_path_factory):
    """A data set whose one incident is a sprint, and a `scene` checkpoint trained on it."""
    folder = tmp_path_factory.mktemp("walkway")
    write_video(folder / "usual.mp4", walker(30))
    write_video(folder / "calm.mp4", walker(4))
    write_video(folder / "sprint.mp4", walker(7, lambda t: 110 if t >= 3.9 else 30))
    (folder / "labels.csv").write_text(
        "video,split,label,start_s,end_s\n"
        "usual.mp4,train,normal,,\ncalm.mp4,test,normal,,\nsprint.mp4,test,sprint,4,7\n"
    )
    trained = oddframe("train", "scene", ".", "--out", "door", cwd=folder)
    assert trained.returncode == 0, trained.stderr
    return folder


def test_a_trained_scene_ranks_and_alerts_on_the_sprint(walkway):
    figures = json.loads(oddframe("evaluate", "door", ".", "--json", cwd=walkway).stdout)
    alerts = oddframe(
        "score", "calm.mp4", "sprint.mp4", "--detector", "door", "--alerts", cwd=walkway
    )

    assert figures["frame_auc"] > 0.95
    assert (figures["frames"], figures["anomalous_frames"], figures["causal"]) == (110, 30, True)
    (alert,) = rows(alerts)
    assert list(alert) == ["video", "detector", "start_s", "end_s", "peak", "label"]
    assert (alert["video"], alert["detector"]) == ("sprint.mp4", "door")
    assert 4 < float(alert["start_s"]) <= 6.4


def test_each_video_starts_from_the_same_state(walkway):
    finished = oddframe(
        "score", "calm.mp4", "usual.mp4", "calm.mp4", "--detector", "door", cwd=walkway
    )

    calm = [row for row in rows(finished) if row["video"] == "calm.mp4"]
    assert calm
    assert calm[: len(calm) // 2] == calm[len(calm) // 2 :]


def test_bad_files_cost_a_line_each_and_text_stays_text(tmp_path):
    loaded_engine()
    write_video(tmp_path / "=é, b.mp4", 17)
    write_audio(tmp_path / "sound.m4a")

    finished = oddframe(
        "score", "sound.m4a", "absent.mp4", "=é, b.mp4", "--prompt", "@a cat", cwd=tmp_path
    )

    assert finished.returncode == 1
    first, second = finished.stderr.splitlines()
    assert "sound.m4a" in first
    assert "absent.mp4" in second
    assert finished.stdout.startswith(
        "video,detector,start_s,end_s,score,threshold,label,skipped\n"
    )
    assert {row["video"] for row in rows(finished)} == {"'=é, b.mp4"}
    assert {row["detector"] for row in rows(finished)} == {"scene", "events", "prompts"}
    assert {row["label"] for row in rows(finished) if row["detector"] == "prompts"} == {"'@a cat"}


def test_without_the_backbone_scene_still_scores_unless_more_was_asked_for(walkway):
    default = oddframe("score", "calm.mp4", cwd=walkway, ODDFRAME_BACKBONE="/absent")
    asked = oddframe(
        "score", "calm.mp4", "--detector", "events", cwd=walkway, ODDFRAME_BACKBONE="/absent"
    )

    assert {row["detector"] for row in rows(default)} == {"scene"}
    assert "ODDFRAME_BACKBONE" in default.stderr
    assert (asked.returncode, asked.stdout) == (1, "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("score", "calm.mp4", "--detector", "secne"), "no detector 'secne'"),
        (("train", "mcr", ".", "--out", "new"), "no event"),
        (("train", "scene", ".", "--out", "."), "not a checkpoint"),
        (("evaluate", "scene", "door"), "labels.csv"),
    ],
)
def test_a_mistake_is_one_line(walkway, arguments, message):
    finished = oddframe(*arguments, cwd=walkway)

    assert finished.returncode == 1
    (line,) = finished.stderr.splitlines()
    assert message in line


def test_mcr_trains_from_a_few_videos_and_scores_their_event_higher(tmp_path):
    loaded_engine()
    fights, normal = (
        sorted(footage("fights").glob(f"{kind}/*"))[5:7] for kind in ("fight", "normal")
    )
    lines = [f"{path},brawl" for path in fights] + [f"{path},normal" for path in normal]
    (tmp_path / "labels.csv").write_text("\n".join(["video,label", *lines]))

    assert oddframe("train", "mcr", ".", "--out", "mine", cwd=tmp_path).returncode == 0
    alerts = rows(
        oddframe("score", fights[0], normal[0], "--detector", "mine", "--alerts", cwd=tmp_path)
    )

    assert [(alert["video"], alert["label"]) for alert in alerts] == [(str(fights[0]), "brawl")]
    assert str(tmp_path) not in (tmp_path / "mine" / "manifest.json").read_text()


def test_ordinary_footage_raises_no_alert():
    loaded_engine()

    finished = oddframe("score", "--alerts", *sorted(footage("ordinary").glob("*.mp4")))

    assert (finished.returncode, rows(finished)) == (0, [])


def test_objects_prints_the_tracks_of_two_people():
    video = footage("pairs") / "handshake01.mp4"

    found = rows(oddframe("score", str(video), "--objects", ODDFRAME_OBJECT_MODEL=None))

    assert ",".join(found[0]) == "video,time_s,track,class,confidence,left,top,right,bottom"
    people = Counter(row["track"] for row in found if row["class"] == "person")
    times_s = sorted({float(row["time_s"]) for row in found})
    assert len(people) == 2
    assert min(people.values()) > 0.9 * len(times_s)
    assert max(later - earlier for earlier, later in pairwise(times_s)) < 0.5
    assert all(0 <= float(row["left"]) < float(row["right"]) <= 1 for row in found)


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--alerts"], "Leave out --alerts"), (["--object-model", "none"], "turned off")],
)
def test_objects_says_why_it_cannot_be_printed(options, cause):
    finished = oddframe("score", "any.mp4", "--objects", *options)

    assert (finished.returncode, finished.stdout) == (1, "")
    assert cause in finished.stderr
