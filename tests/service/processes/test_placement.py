import random
from collections import Counter
from types import SimpleNamespace

import pytest

from oddframe.models.core.errors import UserError
from oddframe.models.core.parallel import usable_cores
from oddframe.service.config.loading import load_settings
from oddframe.service.processes.placement import CAMERAS_PER_PROCESS, Placement, most_processes


def places(placement, most):
    pairs = [(each.id, place) for place in range(most) for each in placement.share(place)]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@pytest.mark.parametrize("seed", range(5))
def test_every_camera_has_one_process_and_never_moves(seed):
    rng, cameras, before = random.Random(seed), [], {}
    placement = Placement(lambda: cameras, 4, fixed=bool(seed % 2))
    for step in range(200):
        kept = [each for each in cameras if rng.random() > 0.02]
        cameras = kept + [SimpleNamespace(id=f"{step}.{n}") for n in range(rng.randrange(4))]
        now = places(placement, 4)
        assert now.keys() == {each.id for each in cameras}
        assert all(now[id] == before[id] for id in now.keys() & before.keys())
        before = now
    assert set(now.values()) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("count", "fixed", "used"),
    [
        (CAMERAS_PER_PROCESS, False, 1),
        (CAMERAS_PER_PROCESS + 1, False, 2),
        (999, False, 4),
        (3, True, 3),
    ],
)
def test_a_few_cameras_stay_in_one_process_and_many_are_spread_evenly(count, fixed, used):
    cameras = [SimpleNamespace(id=str(number)) for number in range(count)]
    loads = Counter(places(Placement(lambda: cameras, 4, fixed=fixed), 4).values())
    assert (len(loads), max(loads.values()) - min(loads.values()) <= 1) == (used, True)


def test_cores_and_memory_both_limit_the_count():
    assert most_processes(1, 64e9) == most_processes(64, 1e9) == 1
    assert 1 < most_processes(64, 4e9) < most_processes(16, 64e9) <= 16


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({"cpu.max": "50000 100000\n"}, True),
        ({"cpu.max": "max 100000\n"}, False),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, True),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, False),
    ],
)
def test_a_containers_share_of_the_cpu_counts(tmp_path, files, limited):
    unlimited = usable_cores(tmp_path)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == (1 if limited else unlimited)


def test_the_setting_is_auto_or_a_count_and_not_for_replicas():
    assert load_settings(None, {}).processes == "auto"
    assert load_settings(None, {"ODDFRAME_PROCESSES": "3"}).processes == 3
    for bad in ("0", "65", "2.5", "many"):
        with pytest.raises(UserError, match=r"ODDFRAME_PROCESSES: .*auto, or a whole number"):
            load_settings(None, {"ODDFRAME_PROCESSES": bad})
    with pytest.raises(UserError, match=r"ODDFRAME_PROCESSES: .*more replicas"):
        load_settings(None, {"ODDFRAME_PROCESSES": "2", "ODDFRAME_REDIS": "redis://h"})
