import pytest

from oddframe.models.core.errors import UserError
from oddframe.service.cameras.resolving import override, still_fitting
from oddframe.service.cli.check import check
from oddframe.service.config.camera import Camera
from oddframe.service.config.loading import load_settings
from oddframe.service.config.schedule import Period

CONFIG = """\
timezone: Europe/Berlin
cameras:
  yard:
    url: rtsp://127.0.0.1/live
    group: outside
    armed: [{days: mon-fri, from: 18:00, to: 07:00}, {days: weekends}]
    zones: {gate: [0.1, 0.4, 0.5, 1], fire-door: [[0.6, 0.5], [0.9, 0.5], [0.9, 1]]}
    lines: {exit: [[0.2, 0.9], [0.3, 0.5]]}
    rules:
      intruder: {object: person, when: armed}
      loitering: {object: person, zone: gate, for_s: 60}
      wrong-way: {object: vehicle, line: exit, toward: left}
"""


@pytest.fixture
def yard(tmp_path):
    def load(old="", new=""):
        assert old in CONFIG
        (tmp_path / "site.yml").write_text(CONFIG.replace(old, new, 1))
        return load_settings(tmp_path / "site.yml", {}).cameras["yard"]

    return load


def test_a_camera_reaches_its_worker_as_it_was_written(yard):
    camera = yard()

    sent = Camera(**camera.model_dump(mode="json") | {"url": camera.url})

    assert sent.pipeline_settings() == camera.pipeline_settings()
    intruder, loitering, wrong_way = sent.pipeline_settings().rules
    assert (intruder.only_armed, intruder.zone) == (True, None)
    assert (loitering.zone[2], loitering.for_s, loitering.only_armed) == ((0.5, 1), 60, False)
    assert (wrong_way.line, wrong_way.toward) == (((0.2, 0.9), (0.3, 0.5)), "left")
    assert sent.arming.schedule.zone == "Europe/Berlin"


def test_every_period_reads_back():
    for start in range(24):
        for end in set(range(1, 25)) - {start}:
            period = Period(**{"from": f"{start:02}h", "to": f"{end:02}h"})
            assert Period(**period.model_dump(mode="json")) == period


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("object: person", "object: Person"),
        ("object: person", "object: [person]"),
        ("toward: left", "toward: LEFT"),
        ("for_s: 60", "for_s: 60.0, at_least: 1, when: always"),
        ("Europe/Berlin", "europe/berlin"),
        ("18:00, to: 07:00", "6pm, to: 7am"),
    ],
)
def test_other_spellings_mean_the_same(yard, old, new):
    assert yard(old, new) == yard()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("zone: gate", "zone: gat", r":11: .*rules.loitering.zone: .*did you mean gate"),
        ("line: exit", "line: gate", "wrong-way.line: this camera has no line 'gate'; use one of"),
        ("object: vehicle", "object: cars", ":12: .*wrong-way.object: .*write vehicle"),
        ("object: person, when", "when", "intruder.object: name what the rule is about"),
        ("toward: left", "toward: up", "wrong-way.toward: up runs along .* use left or right"),
        ("toward: left", "toward: north", "toward: .*use one of left, right, up, down"),
        ("line: exit, ", "", "toward: a direction is across a line"),
        ("toward: left", "for_s: 5", "wrong-way.for_s: it does not go with `line`"),
        ("for_s: 60", "for: 60", "loitering.for: unknown key; did you mean for_s"),
        ("for_s: 60", "for_s: -1", "loitering.for_s: "),
        ("[0.3, 0.5]", "[0.2, 0.9]", "lines.exit: its ends are at one place"),
        ("[0.1, 0.4, 0.5, 1]", "[10, 40, 50, 100]", "zones.gate: 10 is not from 0 to 1"),
        ("timezone: Europe/Berlin", "", "armed: a schedule needs a zone"),
    ],
)
def test_a_fault_is_refused_with_its_key_and_remedy(yard, old, new, expected):
    with pytest.raises(UserError, match=expected):
        yard(old, new)


def test_a_rule_that_is_added_to_the_file_finds_its_zone_beside_those_drawn_since(yard):
    camera = yard()

    fitted = override(camera, still_fitting(camera, {"zones": {"drawn": [0, 0, 0.5, 0.5]}}))

    assert (set(fitted.zones), fitted.rules) == ({"gate", "fire-door", "drawn"}, camera.rules)


def test_check_shows_the_rules_and_refuses_them_without_objects(tmp_path, capsys, monkeypatch):
    (config := tmp_path / "site.yml").write_text(CONFIG)
    monkeypatch.delenv("ODDFRAME_OBJECT_MODEL", raising=False)

    check(config)
    assert "rule loitering: object person; zone gate; for_s 60" in capsys.readouterr().out
    monkeypatch.setenv("ODDFRAME_OBJECT_MODEL", "none")
    with pytest.raises(UserError, match="the rules of yard need objects"):
        check(config)
