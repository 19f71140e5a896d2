"""Tampers with real footage and disturbs it, and prints what the tamper monitor makes of that.

    python benchmarks/tamper.py DATA [tampered|harmless|untouched|rooms|cost]...

DATA is the folder that holds ped2, umn, falls, fights and ordinary. Every run starts a monitor
that knows nothing.

Each change is tried on 14 stretches of 21 s from seven cameras, as they are and through H.264. It
comes 5 to 6.3 s in, and a tampering lasts 10 s. Still views go through 20 codec settings.
"""

import itertools
import sys
import time
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from oddframe.models.datasets.reading import read_dataset
from oddframe.models.perception.tamper.monitor import TamperMonitor
from oddframe.models.video.clip import CLIP_S
from oddframe.models.video.files import read_clips
from oddframe.service.ingest.demo import demo_clips
from support import disturbances as do
from support.tampering import FPS, OBSTRUCTIONS, clips, encoded, episodes, sampled, verdicts

DESK = "ordinary/one-by-one-person-detection"
# Videos, where to start in them, and when the change comes.
STRETCHES = (
    (("ped2/test/04",), 0, 5.0),
    (("ped2/train/09",), 0, 5.7),
    (("umn/train/01", "umn/test/01"), 0, 5.0),
    (("umn/test/02",), 0, 6.1),
    (("umn/train/03", "umn/test/03"), 0, 5.0),
    (("umn/test/07",), 0, 5.4),
    (("umn/test/10",), 0, 5.0),
    (("umn/train/11", "umn/test/11"), 0, 6.3),
    (("falls/test/20",), 0, 5.0),
    (("falls/train/11",), 0, 5.9),
    (("ordinary/car-detection",), 0, 5.0),
    (("ordinary/car-detection",), 8, 5.5),
    ((DESK,), 0, 5.0),
    ((DESK,), 72, 6.0),
)
LASTS_S, RUN_S = 10, 20.8


@cache
def stretch(data, videos, from_s):
    return sampled(*(data / f"{video}.mp4" for video in videos), from_s=from_s, seconds=RUN_S)


def runs(data, change):
    """Verdicts and onset for each stretch, as it is and through H.264."""
    for videos, from_s, at_s in STRETCHES:
        pictures = list(change(stretch(data, videos, from_s), FPS, at_s))
        yield videos[0], at_s, verdicts(clips(pictures))
        yield f"{videos[0]} encoded", at_s, verdicts(clips(encoded(pictures)))


def tampered(data):
    kinds = {name: partial(f, for_s=LASTS_S) for name, f in do.TAMPERING_VARIANTS.items()}
    for name in ("covered", "blurred"):
        kinds[f"{name}, clock ticking"] = partial(_under_clock, kinds[name])
    for name in ("covered", "blurred", "turned"):
        kinds[f"{name} in infrared"] = partial(_in_infrared, name, kinds[name])
    row("Tampering", "Caught", "Right label", "One alert, closed in time", "Delay: median, most")
    for name, change in sorted(kinds.items()):
        label, delays_s, right, once, total = name.replace(",", "").split()[0], [], 0, 0, 0
        for where, at_s, timed in runs(data, change):
            found, total = [e for e in episodes(timed) if e.opened_s > at_s], total + 1
            named = bool(found) and found[0].label == label
            clean = len(found) == 1 and 0 < (found[0].closed_s or 0) - at_s - LASTS_S < 2.1 * CLIP_S
            delays_s += [episode.opened_s - at_s for episode in found[:1]]
            right, once = right + named, once + clean
            if not (named and clean):
                print(f"{name}: {where} at {at_s} s: {found}", file=sys.stderr)
        delay = f"{np.median(delays_s):.1f} s, {max(delays_s):.1f} s"
        row(name, f"{len(delays_s)} of {total}", right, once, delay)


def _under_clock(change, pictures, fps, at_s):
    return do.clock(change(pictures, fps, at_s), fps, 0)


def _in_infrared(name, change, pictures, fps, at_s):
    if name == "covered":
        return change(do.infrared(pictures, fps, 2.0), fps, at_s)
    return do.infrared(change(pictures, fps, at_s), fps, 2.0)


def harmless(data):
    dark = partial(do.lights, darkest=0.1, brightest=0.25)
    row("Harmless", "Minutes", "Alerts", "Doubtful clips")
    for name, change in {**do.DISTURBANCES, "lights, nearly dark": dark, **OBSTRUCTIONS}.items():
        tally(name, ((where, timed) for where, _, timed in runs(data, change)))


def untouched(data):
    row("Untouched", "Minutes", "Alerts", "Doubtful clips")
    for name in ("ped2", "umn", "falls", "ordinary"):
        paths = sorted((data / name).rglob("*.mp4"))
        tally(name, ((path, verdicts(read_clips(path))) for path in paths))
    for name in ("ped2", "umn", "falls"):
        videos = read_dataset(data / name)
        cameras = sorted({video.camera for video in videos})
        own = ((c, [video.path for video in videos if video.camera == c]) for c in cameras)
        tally(f"{name}, each camera's videos joined", ((c, verdicts(_joined(p))) for c, p in own))
    fights = (video.path for video in read_dataset(data / "fights") if video.events)
    looped = ((path, verdicts(clips(sampled(path, seconds=11.2)))) for path in fights)
    tally("fights, each played to and fro", looped)
    tally("demo:", [("demo:", verdicts(demo_clips(200)))])


def _joined(paths):
    pictures = itertools.chain.from_iterable(sampled(path) for path in paths)
    return clips(cv2.resize(picture, (384, 240)) for picture in pictures)


def rooms(data):
    """Rooms that are, or become, still and empty, through codecs that hide their noise."""
    desk, cars = sampled(data / f"{DESK}.mp4"), sampled(data / "ordinary/car-detection.mp4")
    empty = sampled(data / f"{DESK}.mp4", seconds=5.2)
    empty = (empty + empty[::-1]) * 6
    scenes = {
        "empty room": empty,
        "one picture with sensor noise": list(do.noise(empty[:1] * 600, FPS, 0, sigma=2)),
        "somebody leaves": desk[340:460] + empty[:400],
        "a cut from walking to the empty room": desk[:75] + empty[:400],
        "cars and empty road": cars,
    }
    codecs = list(itertools.product((18, 23, 28, 33), (1, 2, 4, 10, 25)))
    row(f"Still, through {len(codecs)} codec settings", "Minutes", "Alerts", "Doubtful clips")
    for name, pictures in scenes.items():
        tally(name, ((c, verdicts(clips(encoded(pictures, *c, "veryfast")))) for c in codecs))


def cost(data):
    some = list(read_clips(data / f"{DESK}.mp4"))
    began = time.process_time()
    verdicts(some, TamperMonitor(None))
    spent_ms = (time.process_time() - began) / len(some) * 1000
    print(f"{spent_ms:.1f} ms of CPU for a clip of {some[0].width}x{some[0].height}")


def tally(name, results):
    alerts = doubtful = total = 0
    for where, timed in results:
        found, doubts = episodes(timed), sum(verdict.doubtful for _, verdict in timed)
        alerts, doubtful, total = alerts + len(found), doubtful + doubts, total + len(timed)
        if found or doubts:
            print(f"{name}: {where}: {doubts} doubtful, {found}", file=sys.stderr)
    row(name, f"{total * CLIP_S / 60:.0f}", alerts, f"{doubtful} of {total}")


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    parts = {part.__name__: part for part in (tampered, harmless, untouched, rooms, cost)}
    for chosen in sys.argv[2:] or parts:
        parts[chosen](Path(sys.argv[1]))
        print()
