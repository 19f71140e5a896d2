"""What rules catch, and what they make up, on real video through the pipeline that runs live.

python benchmarks/rules.py DATA [intruders] [empty] [nuisances] [lines] [loitering]

intruders   a person rule, after 15 s of the empty view, which is the median of the first 4 s.
            Each video also runs mirrored, with its clips cut elsewhere, and darkened.
empty       the same rule on footage with nobody in it
nuisances   the same, with weather, light and insects drawn over the empty views
lines       seeded lines over `walkers`. A labelled crossing counts if an alert is open
                then, or opens within 3 s. An alert is false unless it opens within 3 s of one.
    loitering   seeded zones and times over `walkers`, matched in the same way
"""

import csv
import math
import random
import sys
import tempfile
from collections import defaultdict
from functools import cache
from itertools import chain, islice, pairwise, repeat
from pathlib import Path

import numpy as np

from oddframe.models.core.settings import PipelineSettings, Rule
from oddframe.models.core.types import DIRECTIONS
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.files import read_clips

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.disturbances import DISTURBANCES, noise, read_pictures
from support.media import write_video
from support.nuisances import NUISANCES

PERSON = (Rule("intruder", ("person",)),)
EMPTY_S = 15.0
# When a person is first plainly in view. Model-labelled, and earlier than `labels.csv` has it.
INTRUDERS = {"yard": 0.0, "car-infrared": 19.0, "display-night": 0.0, "street-night": 19.5}
# From and to. Model-labelled: the rest of these videos has people in it.
NOBODY = {
    "field/normal/blinds": (0, 68),
    "field/normal/bridge": (22, math.inf),
    "field/normal/highway": (0, math.inf),
    "field/normal/junction": (0, math.inf),
    "field/normal/motorway": (0, math.inf),
    "field/normal/shadows": (0, math.inf),
    "field/normal/shaking": (0, math.inf),
    "field/normal/tree": (29, math.inf),
    "field/incidents/car-infrared": (0, 17),
    "ordinary/car-detection": (0, math.inf),
}
engine = cache(Engine)


def play(path, rules, from_s=0.0, to_s=math.inf):
    """The alerts, and the object detector's runs a second."""
    clips = (c for c in read_clips(path) if from_s <= c.span.start_s and c.span.end_s <= to_s)
    alerts, detected = [], []
    for result in engine().replay(PipelineSettings((), rules=rules), clips):
        alerts += [c.incident for c in result.changes if c.type == "closed"]
        detected += [frame.detected for frame in result.seen.objects] if result.seen else []
    return [each for each in alerts if each.kind == "rule"], np.mean(detected) / 0.4


def play_pictures(pictures, fps):
    with tempfile.TemporaryDirectory() as folder:
        path, options = Path(folder) / "video.mp4", {"preset": "superfast", "crf": "23"}
        write_video(path, pictures, fps=fps, keyframe_every=round(2 * fps), options=options)
        return play(path, PERSON)


def empty_view(path):
    pictures, fps = read_pictures(path)
    return np.median(list(islice(pictures, 0, round(4 * fps), 4)), axis=0).astype(np.uint8)


def intruders(data):
    variants = {
        "as filmed": (EMPTY_S, lambda pictures, fps: pictures),
        "mirrored": (EMPTY_S + 0.5, lambda pictures, fps: (p[:, ::-1].copy() for p in pictures)),
        "cut elsewhere": (EMPTY_S + 1.1, lambda pictures, fps: pictures),
        "darkened": (EMPTY_S, lambda pictures, fps: noise((p // 3 for p in pictures), fps, 0, 3)),
    }
    for name, in_view_s in INTRUDERS.items():
        path = data / f"field/incidents/{name}.mp4"
        for variant, (empty_s, change) in variants.items():
            pictures, fps = read_pictures(path)
            before = repeat(empty_view(path), round(empty_s * fps))
            alerts, runs = play_pictures(change(chain(before, pictures), fps), fps)
            delays = [f"{each.opened_s - empty_s - in_view_s:.1f}" for each in alerts]
            print(f"{name}, {variant}: alerts after {delays} s; {runs:.2f} runs a second")


def empty(data):
    for name, part in NOBODY.items():
        alerts, runs = play(data / f"{name}.mp4", PERSON, *part)
        print(f"{name}: alerts at {[round(a.opened_s) for a in alerts]}; {runs:.2f} runs a second")


def nuisances(data):
    drawn, raised = NUISANCES | DISTURBANCES, []
    for name in INTRUDERS:
        view = empty_view(data / f"field/incidents/{name}.mp4")
        for kind, draw in drawn.items():
            alerts, _ = play_pictures(draw(repeat(view, 160), 10, 3.0), 10)
            raised += [f"{kind} over {name}"] * len(alerts)
    print(f"{len(drawn)} nuisances over {len(INTRUDERS)} views: {len(raised)} alerts", *raised)


def feet(data):
    """By labelled track: its times, and where it stood."""
    paths = defaultdict(list)
    with (data / "walkers/tracks.csv").open() as file:
        for row in csv.DictReader(file):
            foot = (float(row["left"]) + float(row["right"])) / 2, float(row["bottom"])
            paths[row["track"]].append((float(row["time_s"]), np.array(foot)))
    return list(paths.values())


def turn(a, b, c):
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def crossings(rule, paths):
    a, b = np.array(rule.line)
    way = turn(a, b, a + DIRECTIONS[rule.toward]) if rule.toward else 0
    for (_, before), (time_s, now) in chain.from_iterable(map(pairwise, paths)):
        through = turn(before, now, a) * turn(before, now, b) <= 0
        if through and turn(a, b, before) * turn(a, b, now) < 0 <= way * turn(a, b, now):
            yield time_s, time_s


def stays(rule, paths):
    """From when each has lasted long enough, until it ends."""
    (left, top), _, (right, bottom), _ = rule.zone
    for path in paths:
        inside = [t for t, (x, y) in path if left <= x <= right and top <= y <= bottom]
        for run in np.split(inside, np.flatnonzero(np.diff(inside) > 0.5) + 1) if inside else ():
            if run[-1] - run[0] >= rule.for_s:
                yield run[0] + rule.for_s, run[-1]


def compare(data, rules, truth_of, slack_s=3.0):
    """For each rule: its labelled events, those found, its alerts, and those that are false."""
    alerts, runs = play(data / "walkers/walkers.mp4", rules)
    paths, rows = feet(data), []
    for rule in rules:
        truth = list(truth_of(rule, paths))
        own = [each for each in alerts if each.label == rule.name]
        found = [
            any(a.opened_s - slack_s <= end and start <= a.end_s for a in own)
            for start, end in truth
        ]
        right = [
            any(start - slack_s <= a.opened_s <= end + slack_s for start, end in truth) for a in own
        ]
        rows.append((len(truth), sum(found), len(own), right.count(False)))
    return np.array(rows), runs


def lines(data, seed=1):
    rng, rules = random.Random(seed), []
    for number in range(100):
        middle = np.array([rng.uniform(0.15, 0.9), rng.uniform(0.3, 0.8)])
        angle, reach = rng.uniform(0, math.pi), rng.uniform(0.1, 0.5)
        half = reach * np.array([math.cos(angle), math.sin(angle)])
        line = tuple(tuple(end.clip(0, 1).tolist()) for end in (middle - half, middle + half))
        ways = ("left", "right") if abs(half[1]) > abs(half[0]) else ("up", "down")
        rules.append(Rule(str(number), ("person",), line=line, toward=rng.choice((None, *ways))))
    rows, runs = compare(data, tuple(rules), crossings)
    events, found, alerts, false = rows.sum(0)
    print(
        f"{len(rules)} lines: {found} of {events} crossings ({found / events:.1%}); {false} of "
        f"{alerts} alerts false, at most {rows[:, 3].max()} on a line; {runs:.2f} runs a second"
    )


def loitering(data, seed=1):
    rng, rules = random.Random(seed), []
    for number in range(100):
        width, height = rng.uniform(0.2, 0.6), rng.uniform(0.2, 0.6)
        left, top = rng.uniform(0.05, 1 - width), rng.uniform(0.2, 1 - height)
        right, bottom = left + width, top + height
        zone = (left, top), (right, top), (right, bottom), (left, bottom)
        rules.append(Rule(str(number), ("person",), zone=zone, for_s=rng.choice((5, 8, 10, 15))))
    rows, runs = compare(data, tuple(rules), stays)
    events, found, alerts, false = rows.sum(0)
    print(
        f"{len(rules)} zones: {found} of {events} stays ({found / events:.1%}); {alerts - false} "
        f"of {alerts} alerts right ({1 - false / alerts:.1%}); {runs:.2f} runs a second"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (intruders, empty, nuisances, lines, loitering)}
    for chosen in sys.argv[2:] or parts:
        parts[chosen](Path(sys.argv[1]))
