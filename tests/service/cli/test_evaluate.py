"""`evaluate` on footage and on precomputed features."""

import csv
import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from oddframe.models.core.errors import UserError
from oddframe.service.cli.main import app
from support.media import write_video
from support.scenes import walker


def run(*arguments):
    """In this process, which saves importing the models for each command."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def figures(*arguments):
    return json.loads(run("evaluate", *arguments, "--json").stdout)


@pytest.fixture(scope="module")
def walkway(tmp_path_factory):
    """One sprint is labelled, one is not, and one label has no sprint. `door` knows the view."""
    folder = tmp_path_factory.mktemp("walkway")
    write_video(folder / "usual.mp4", walker(20))
    write_video(folder / "calm.mp4", walker(3))
    write_video(folder / "sprint.mp4", walker(7, lambda t: 110 if t >= 3.9 else 30))
    write_video(folder / "unlabelled.mp4", walker(5, lambda t: 110 if t >= 1.9 else 30))
    (folder / "labels.csv").write_text(
        "video,split,label,start_s,end_s\nusual.mp4,train,normal,,\ncalm.mp4,test,theft,1,2\n"
        "sprint.mp4,test,sprint,4,7\nunlabelled.mp4,test,normal,,\n"
    )
    run("train", "scene", folder, "--out", folder / "door")
    return folder


def test_the_alerts_are_those_that_score_prints_and_mistakes_are_pictured(walkway, tmp_path):
    printed = run("score", walkway / "sprint.mp4", "--detector", walkway / "door", "--alerts")
    (alert,) = csv.DictReader(printed.stdout.splitlines())

    found = figures(walkway / "door", walkway, "--report", tmp_path / "new" / "report")

    assert found["delay_s"] == pytest.approx(float(alert["start_s"]) - 4)
    assert (found["incidents"], found["incidents_caught"], found["false_alerts"]) == (2, 1, 1)
    assert found["false_alerts_per_hour"] == pytest.approx(3600 / 11)
    assert (found["causal"], found["warnings"]) == (True, [])
    page = (tmp_path / "new" / "report" / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == 2
    assert str(walkway) not in page


def test_training_videos_do_not_pass_as_test_videos(walkway):
    (walkway / "unsplit.csv").write_text("video,label\ncalm.mp4,normal\n")

    result = run("evaluate", walkway / "door", walkway / "unsplit.csv", "--json")

    assert "figures on training videos" in result.stderr
    assert "figures on training videos" in json.loads(result.stdout)["warnings"][0]


def test_a_report_folder_that_is_a_file_is_refused_and_kept(walkway):
    before = (walkway / "calm.mp4").read_bytes()

    with pytest.raises(UserError, match="Give --report another"):
        run("evaluate", "scene", walkway, "--report", walkway / "calm.mp4")

    assert (walkway / "calm.mp4").read_bytes() == before


def write_features(folder, width):
    """Rows of a second each. In every other video, rows 12 to 19 stand out."""
    random, lines = np.random.default_rng(0), ["video,split,label,start_s,end_s,fps"]
    for number in range(20):
        rows = random.normal(0, 0.1, (32, width)).astype(np.float32)
        rows[12:20] += number % 2
        np.save(folder / f"{number}.npy", rows)
        label = "fight,12,20" if number % 2 else "normal,,"
        lines.append(f"{number}.npy,{'train' if number < 16 else 'test'},{label},16")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    folder = write_features(tmp_path_factory.mktemp("features"), 8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("oddframe.models.training.events.recipes.STEPS", 80)
        for method in ("mcr", "mcr-offline"):
            run("train", method, folder, "--out", folder / method)
    return folder


def test_features_raise_alerts_as_their_rows_come(features):
    found = figures(features / "mcr", features)

    assert (found["frames"], found["anomalous_frames"], found["causal"]) == (2048, 256, True)
    assert found["frame_auc"] > 0.9
    assert (found["incidents_caught"], found["false_alerts"]) == (2, 0)
    assert 1 <= found["delay_s"] <= 8


def test_non_causal_figures_are_marked_everywhere_and_have_no_delay(features, tmp_path):
    found = figures(features / "mcr-offline", features)
    table = run("evaluate", features / "mcr-offline", features, "--report", tmp_path).stdout

    assert (found["causal"], found["incidents_caught"], found["delay_s"]) == (False, 2, None)
    assert table.count("(non-causal)") == 1 + len(found["intervals"])
    assert "Curves (non-causal)" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_detector_and_data_that_do_not_match_are_refused(features, walkway, tmp_path):
    manifest = shutil.copytree(features / "mcr", tmp_path / "later") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"method": "later"}))
    for detector, dataset, message in (
        (manifest.parent, features, "unknown method 'later'"),
        (features / "mcr", walkway, "cannot score video"),
        (features / "mcr", write_features(tmp_path, 9), "rows of 8 values.* have 9"),
        ("scene", features, "scene needs video"),
        ("events", features, "events needs video"),
        ("secne", features, "no detector 'secne'"),
    ):
        with pytest.raises(UserError, match=message):
            run("evaluate", detector, dataset)
