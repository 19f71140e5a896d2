"""The report's page and pictures."""

import re
from html import unescape

import cv2
import matplotlib
import numpy as np

from oddframe.models.datasets.video import LabelledVideo
from oddframe.models.evaluation import report
from oddframe.models.evaluation.measure import Evaluation, counts, estimate
from oddframe.models.evaluation.outcome import Mistake
from oddframe.models.evaluation.report import still
from support.media import write_video
from support.outcomes import outcome, pulses


def page(folder, outcomes, name="mine"):
    figures = estimate(outcomes)
    evaluation = Evaluation(name, name, True, 0.7, figures, counts(outcomes), [name], outcomes)
    return report.write_report(evaluation, folder).read_text(encoding="utf-8")


def test_names_stay_text_and_the_page_needs_nothing_else(tmp_path):
    text = '<script>"$\\oops_{$" {{ 7 * 7 }} 入口 & é'
    video = outcome(pulses(30, 2), (20, 25), name=f"/home/me/{text}\udcff.npy", label=text)

    with matplotlib.rc_context({"text.usetex": True}):
        html = page(tmp_path, [video], text)

    assert "<script" not in html
    assert f"<strong>{text}?.npy</strong>" in unescape(html)
    assert "/home/me" not in html
    # Two curves, a miss, a false alert and a timeline.
    assert re.findall(r'(?:src|href)="([^,]*)', html) == ["data:image/svg+xml;base64"] * 5


def test_many_videos_give_a_bounded_page_with_the_worst_first(tmp_path, monkeypatch):
    for limit, value in (("MAX_TIMELINES", 2), ("MAX_PICTURES", 2), ("MAX_ROWS", 10)):
        monkeypatch.setattr(report, limit, value)
    outcomes = [outcome([0.1], name=f"calm{number}") for number in range(50)]
    outcomes += [outcome([peak], name=f"peak{peak}") for peak in (0.8, 0.99, 0.95)]
    outcomes += [outcome(pulses(30, 1, 20), name="twice")]

    html = page(tmp_path, outcomes)

    assert re.findall("<strong>(.*?)</strong>", html) == [
        "peak0.99",
        "peak0.95",
        "twice",
        "peak0.99",
    ]
    assert html.count("<tr><td>") == 10


def test_videos_of_one_name_are_told_apart_by_their_folders(tmp_path):
    html = page(tmp_path, [outcome([0.1], name=f"/home/me/{day}/a.npy") for day in ("mon", "tue")])

    assert re.findall("<tr><td>(.*)", html) == ["mon/a.npy", "tue/a.npy"]


def test_with_no_mistake_the_nearest_are_shown(tmp_path):
    values = [0.1] * 5 + [0.6] + [0.1] * 13 + [0.65, 0.75, 0.1]

    html = page(tmp_path, [outcome(values, (20, 22))])

    assert re.findall("Peak (.*?),", html) == ["0.750 at 0:20.5", "0.600 at 0:05.5"]


def test_a_still_is_the_frame_of_the_mistake_with_its_box(tmp_path):
    pictures = [np.full((120, 160, 3), 6 * number, np.uint8) for number in range(40)]
    video = LabelledVideo(write_video(tmp_path / "ramp.mp4", pictures), "test", "", ())

    content = still(video, Mistake("fight", 2, 3, 2.5, 0.9, 0.5, ((0.5, 0.25, 0.75, 0.75),)))

    picture = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB).astype(int)
    assert abs(picture[:20].mean() - 6 * 25) < 3
    red = np.argwhere(picture[..., 0] - picture[..., 1] > 80)
    assert np.allclose([red.min(axis=0), red.max(axis=0)], [(30, 80), (89, 119)], atol=2)
