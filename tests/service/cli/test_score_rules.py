"""`score --alerts` with a camera's rules, on real video."""

import csv

import pytest

from support.data import footage
from support.service import oddframe

CONFIG = """\
timezone: Europe/Berlin
cameras:
  drive:
    url: rtsp://127.0.0.1/live
    armed: {from: 18:00, to: 07:00}
    zones: {bonnet: [0, 0.5, 0.35, 1]}
    rules:
      intruder: {object: person, when: armed}
      on-the-car: {object: person, zone: bonnet}
"""


@pytest.fixture
def score(tmp_path):
    (tmp_path / "site.yml").write_text(CONFIG)

    def run(video, *options):
        given = "--config", tmp_path / "site.yml", "--alerts", "--detector", "rules", *options
        return oddframe("score", video, *given, ODDFRAME_OBJECT_MODEL=None)

    return run


def test_a_person_among_moths_at_night_is_one_alert_while_the_camera_is_armed(score):
    video = footage("field/incidents/car-infrared.mp4")

    night, day = (score(video, "--start", f"2026-05-04T{t}") for t in ("01:10:00Z", "14:00"))

    (alert,) = csv.DictReader(night.stdout.splitlines())
    assert (alert["detector"], alert["label"]) == ("rules", "intruder")
    assert 19 < float(alert["start_s"]) <= 22
    assert (day.returncode, len(day.stdout.splitlines())) == (0, 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--start", "03:10"], "not a date and time"), (["--object-model", "none"], "turned off")],
)
def test_it_says_why_rules_cannot_be_run(score, options, cause):
    finished = score("any.mp4", *options)

    assert (finished.returncode, finished.stdout) == (1, "")
    assert cause in finished.stderr
