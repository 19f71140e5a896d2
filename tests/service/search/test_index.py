import json
import resource
import subprocess
import sys

import numpy as np
import pytest

from oddframe.service.runtime.clock import Clock
from oddframe.service.search import scan
from oddframe.service.search.index import SEGMENT_S, SearchIndex
from oddframe.service.search.scan import GAP_US, HIT, SearchScope, best_clips, moments
from support.search import AN_HOUR_AGO_US, CLIP_US, WHITE, sighting, unit

DAY_S = 86400


def opened(folder, max_bytes=1e9):
    return SearchIndex(folder / "search", DAY_S, max_bytes)


def indexes(index):
    hits = best_clips(index.segments, unit(), SearchScope(("yard",)))
    return sorted(((hits["start_us"] - AN_HOUR_AGO_US) // CLIP_US).tolist())


def trace(matches, cameras=0, places=None):
    hits = np.zeros(len(matches), HIT)
    hits["id"] = np.arange(len(matches)) if places is None else places
    hits["camera"], hits["match"] = cameras, matches
    hits["start_us"], hits["end_us"] = hits["id"] * CLIP_US, (hits["id"] + 1) * CLIP_US
    return hits


def spans(hits, slack=0.1):
    return [(m.start_us // CLIP_US, m.end_us // CLIP_US) for m in moments(hits, slack)]


@pytest.mark.parametrize("seed", range(3))
def test_a_scan_in_blocks_finds_what_comparing_all_at_once_does(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(scan, "BEST_CLIPS", 20)
    monkeypatch.setattr(scan, "_BLOCK_BYTES", 512 * 37)
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(901, 512)).astype("f4")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cameras = random.choice(["yard", "door", "gate"], 900)
    opened(tmp_path, 5e6).add([sighting(n, str(cameras[n]), vectors[n]) for n in range(900)])
    since_us, until_us = AN_HOUR_AGO_US + 50 * CLIP_US, AN_HOUR_AGO_US + 800 * CLIP_US

    segments = opened(tmp_path).segments
    hits = best_clips(segments, vectors[-1], SearchScope(("yard", "gate"), since_us, until_us))

    exact, found = vectors[:-1] @ vectors[-1], (hits["start_us"] - AN_HOUR_AGO_US) // CLIP_US
    allowed = {n for n in range(50, 800) if cameras[n] != "door"}
    assert len(segments) > 1
    assert len(set(found) & allowed) == len(found) == 20
    assert hits["match"] == pytest.approx(exact[found], abs=0.002)
    assert exact[list(allowed - set(found))].max() < exact[found].min() + 0.004


@pytest.mark.parametrize("name", ["rows", "vectors", "thumbnails"])
def test_a_torn_file_costs_only_its_last_clip(tmp_path, name):
    opened(tmp_path).add([sighting(n) for n in range(3)])
    (path,) = tmp_path.glob(f"search/*/{name}")
    path.write_bytes(path.read_bytes()[:-5])

    index = opened(tmp_path)
    index.add([sighting(3)])

    assert indexes(index) == ([0, 1, 2, 3] if name == "thumbnails" else [0, 1, 3])
    pictures = [s.thumbnail(row) for s in index.segments for row in s.rows(0, s.count)]
    assert list(filter(None, pictures)) == [WHITE] * 3


def test_writing_goes_on_in_step_after_a_write_that_failed_halfway(tmp_path):
    # The limit is a process's, so it gets one of its own.
    script = f"""
import resource, sys
sys.path[:0] = {sys.path!r}
from pathlib import Path
from oddframe.service.search.index import SearchIndex
from support.search import sighting
index = SearchIndex(Path(sys.argv[1]), 86400, 1e9)
def add(*indexes):
    index.add([sighting(n, first_us={AN_HOUR_AGO_US}, thumbnail=b"%d" % n) for n in indexes])
add(0)
resource.setrlimit({resource.RLIMIT_FSIZE}, (700, -1))
try:
    add(1, 2)
except OSError:
    add(3)
"""
    subprocess.run([sys.executable, "-B", "-c", script, tmp_path / "search"], check=True)

    index = opened(tmp_path)
    assert indexes(index) == [0, 3]
    assert [s.thumbnail(s.rows(0, 1)[0]) for s in index.segments] == [b"0", b"3"]


def test_clips_are_deleted_within_an_hour_of_expiring_and_never_before(tmp_path, monkeypatch):
    now_s = [10**9]
    clock = Clock(lambda: now_s[0], lambda: now_s[0])
    monkeypatch.setattr("oddframe.service.search.index.CLOCK", clock)
    index = opened(tmp_path)
    for step in range(60):
        now_s[0] += SEGMENT_S // 2
        index.add([sighting(step)])
        index.prune()
        kept = indexes(index)
        assert kept == list(range(kept[0], step + 1))
        assert min(step + 1, 49) <= len(kept) <= 51
    assert len(list(tmp_path.glob("search/*"))) == len(index.segments)


def test_the_oldest_clips_go_to_keep_within_the_size(tmp_path):
    index = opened(tmp_path, 100_000)
    for n in range(200):
        index.add([sighting(n)])
        index.prune()

    kept = indexes(index)
    assert kept == list(range(kept[0], 200))
    assert 85_000 < sum(p.stat().st_size for p in tmp_path.glob("search/*/*s")) <= 100_000


@pytest.mark.parametrize(
    ("header", "cause"), [(json.dumps({"format": 3}), "has format 3"), ("[]", "damaged")]
)
def test_a_segment_that_cannot_be_read_is_named_and_left_alone(tmp_path, header, cause):
    opened(tmp_path).add([sighting(0)])
    (path,) = tmp_path.glob("search/*/header.json")
    path.write_text(header)
    before = {each: each.read_bytes() for each in path.parent.iterdir()}

    index = opened(tmp_path)
    index.add([sighting(1)])
    assert indexes(index) == [1]
    index.give_way(10**9)

    assert cause in index.refused[0]
    assert {each: each.read_bytes() for each in tmp_path.glob("search/*/*")} == before


def test_a_moment_spans_the_clips_that_match_and_not_its_fringe():
    first, second = [0.3, 0.5, 0.85, 0.9, 0.1, 0.88, 0.6, 0.4], [0.7, 0.65]
    assert spans(trace([0] * 5 + first + [0] * 9 + second + [0] * 5)) == [(7, 11), (22, 24)]


def test_cameras_and_gaps_part_moments():
    assert spans(trace([0.9, 0.88], cameras=[1, 2])) == [(0, 1), (1, 2)]
    assert spans(trace([0.9, 0.88, 0.86], places=[0, 4, 9])) == [(0, 5), (9, 10)]


@pytest.mark.parametrize("seed", range(20))
def test_moments_are_in_order_apart_and_led_by_their_best_clip(seed):
    random = np.random.default_rng(seed)
    places = np.sort(random.choice(500, 300, replace=False))
    hits = trace(random.normal(0, 0.1, 300).cumsum(), places=places)

    found = list(moments(random.permutation(hits), 0.1))

    assert [m.match for m in found] == sorted((m.match for m in found), reverse=True)
    assert found[0].match == hits["match"].max()
    for one in found:
        near = (hits["end_us"] >= one.start_us - GAP_US) & (hits["start_us"] <= one.end_us + GAP_US)
        assert hits["match"][near].max() == one.match
        assert sum(near[np.isin(places, [m.clip_id for m in found])]) == 1
