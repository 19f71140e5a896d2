"""Zones, masks, the alert rate and learning, as a config file gives them."""

import pytest

from oddframe.models.core.errors import UserError
from oddframe.service.config.loading import load_settings

CORNER = ((0, 0), (0.5, 0), (0.5, 0.25), (0, 0.25))


@pytest.fixture
def door(tmp_path):
    def load(line, defaults=""):
        path = tmp_path / "site.yml"
        path.write_text(f"cameras:\n  door:\n    url: rtsp://h/1\n    {line}\n{defaults}")
        return load_settings(path, {}).cameras["door"].pipeline_settings()

    return load


@pytest.mark.parametrize(
    "text",
    [
        "[[0, 0, 0.5, 0.25]]",
        "[0, 0, .5, .25]",
        "[[0, 0], [0.5, 0], [0.5, 0.25], [0, 0.25]]",
        "[[[0, 0], [0.5, 0], [0.5, 0.25], [0, 0.25], [0, 0]]]",
        "\n      - [0, 0, 0.5, 0.25]",
    ],
)
def test_each_way_to_write_a_shape_gives_the_same(door, text):
    assert door(f"privacy_masks: {text}").zones.masks == (CORNER,)


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("privacy_masks: [[0, 0, 640, 120]]", "not pixels"),
        ("privacy_masks: [[0, 0, nan, 1]]", "from 0 to 1"),
        ("privacy_masks: [[0, 0, 50%, 1]]", "such as 0.25"),
        ("privacy_masks: [[0, 0, 0,5, 0,5]]", "left, top, right, bottom"),
        ("privacy_masks: [[0.6, 0.6, 0.2, 0.2]]", "not a width"),
        ("privacy_masks: [[0, 0], [1, 0], [0, 1], [1, 1]]", "sides cross"),
        ("privacy_masks: [0, 0, 1, 1]", "nothing of the picture"),
        ("watch_zones: [[0, 0], [0.5, 0.5]]", "three or more"),
        ("watch_zones: [[0, 0], [0.5, 0.5], [1, 1]]", "on a line"),
        ("watch_zones: 0, 0, 1, 1", "a list"),
        ("watch_zones: [[]]", "shape 1"),
        (f"watch_zones: {[[0, 0, 1, 1]] * 33}", "32 at most"),
        (f"watch_zones: {[[n / 99, (n / 99) ** 2] for n in range(65)]}", "64 at most"),
        ("false_alerts_per_day: 0", "0.01 to 1000"),
        ("false_alerts_per_day: nan", "0.01 to 1000"),
        ("learning: off", "'frozen'"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_the_remedy(door, line, remedy):
    with pytest.raises(
        UserError, match=rf"site.yml:4: cameras.door.{line.split(':')[0]}: .*{remedy}"
    ):
        door(line)


def test_a_camera_follows_the_defaults_unless_it_says_otherwise(door):
    defaults = "defaults: {false_alerts_per_day: 0.5, learning: frozen}"

    plain, one, other = (
        door(""),
        door("learning: on", defaults),
        door("false_alerts_per_day: 3", defaults),
    )

    assert (plain.false_alerts_per_day, plain.frozen) == (1, False)
    assert (one.false_alerts_per_day, one.frozen) == (0.5, False)
    assert (other.false_alerts_per_day, other.frozen) == (3, True)
