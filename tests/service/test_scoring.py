import re
from datetime import UTC, datetime
from fractions import Fraction
from itertools import count, islice
from pathlib import Path

import av
import numpy as np
import pytest

from oddframe.service.scoring import Analyzer, UserError
from support.data import footage
from support.media import write_video
from support.scenes import walker

MANUAL = Path(__file__).parents[2] / "docs/api.md"
PICTURE = next(walker(1))


def analyzer(**camera):
    return Analyzer({"detectors": ["scene"], **camera}, object_model="none")


def scores(steps):
    return [score for step in steps for score in step.scores]


def test_the_manuals_example_finds_a_real_intruder(monkeypatch, capsys):
    monkeypatch.chdir(footage("field/incidents"))
    example = re.search(r"## From Python.*?```python\n(.*?)```", MANUAL.read_text(), re.S)[1]

    exec(example, {})

    printed = capsys.readouterr().out
    assert printed.count("intruder opened") == printed.count("intruder closed") == 1
    assert " person (0." in printed


def test_frames_score_as_the_video_that_they_come_from(tmp_path):
    path = write_video(tmp_path / "a.mp4", walker(4, fps=25), fps=25)
    with av.open(path) as file:
        frames = [(each.time, each.to_ndarray(format="bgr24")) for each in file.decode(video=0)]
    own = analyzer()

    expected = scores(own.video(str(path)))
    found = scores(own.frames(frames, bgr=True))

    assert found == scores(own.frames((time_s, bgr[..., ::-1]) for time_s, bgr in frames))
    for key, within in (("start_s", 1e-6), ("end_s", 1e-6), ("score", 0.05)):
        values = [getattr(each, key) for each in expected]
        assert [getattr(each, key) for each in found] == pytest.approx(values, abs=within)
    assert found[-1].end_s == pytest.approx(4)


def test_a_stream_is_read_only_as_far_as_needed():
    times = count()
    steps = analyzer().frames((Fraction(number, 10), PICTURE[:201, :301, 0]) for number in times)

    assert scores(islice(steps, 3))
    assert next(times) == 48


def test_a_covered_lens_is_one_alert_and_a_long_gap_is_not_scored():
    pictures = [*walker(16), *[np.full_like(PICTURE, 20)] * 200]
    frames = [(number / 10, each) for number, each in enumerate(pictures)] + [(1e9, pictures[-1])]

    steps = list(analyzer().frames(frames, start=datetime(2026, 5, 4, tzinfo=UTC)))

    alerts = [alert for step in steps for alert in step.alerts]
    assert {(each.number, each.kind) for each in alerts} == {(alerts[0].number, "tamper")}
    assert (alerts[0].type, alerts[0].label, alerts[-1].type) == ("opened", "covered", "closed")
    assert sum(each.end_s - each.start_s for each in scores(steps)) == pytest.approx(36.1, abs=0.2)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (PICTURE, "a pair"),
        ((9, None), "a pair"),
        ((0.5, PICTURE), "later than the last"),
        ((float("nan"), PICTURE), "in seconds"),
        ((1.7e12, PICTURE), "in seconds"),
        ((9, PICTURE / 255), "float64"),
        ((9, PICTURE.transpose(2, 0, 1)), r"\(3, 240, 320\)"),
        ((9, PICTURE[:0]), "a side"),
    ],
)
def test_a_bad_frame_is_named_after_the_good_ones_are_scored(bad, message):
    steps = []

    with pytest.raises(UserError, match=f"frame 10: .*{message}"):
        steps.extend(analyzer().frames([*((n / 10, PICTURE) for n in range(10)), bad]))

    assert scores(steps)[-1].end_s == pytest.approx(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analyzer(rule={}), "rule: .*did you mean rules"),
        (lambda: analyzer(rules={"a": {"object": "person", "zone": "gate"}}), "rules.*gate"),
        (lambda: analyzer().frames([], start=datetime(2026, 5, 4)), "no zone"),
        (lambda: list(analyzer().video("nothing.mp4")), "no such file"),
        (lambda: list(analyzer(rules={"a": {"object": "person"}}).frames([])), "turned off"),
    ],
)
def test_a_fault_is_a_user_error(call, message):
    with pytest.raises(UserError, match=message):
        call()
