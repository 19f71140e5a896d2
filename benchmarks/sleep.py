"""What sleep saves and what it costs: the same streams, asleep against awake.

    python benchmarks/sleep.py DATA [figures] [incidents] [tamper] [footage] [--keep FOLDER]

figures     drawn figures cross a real, still view, in every encoding. One is lost if more than a
            third of its frames, or 2 s of them, were left undecoded. The brief ones pass between
            two keyframes. So that the streams are short, the camera sleeps again after 2 s.
incidents   real intruders, falls and fights, after 22 s or more of their empty view and before
            10 s of their last picture, through the pipeline that runs live.
            The encodings take turns.
tamper      a still view that is left alone, frozen, covered or turned after 24 s
footage     30 s of each real camera at a constant rate, sleeping after 2 s: the clips that were
            asleep though something moved in them

The delay is how much more of the stream had been read: for a figure when its first clip was
complete, and for an alert when it opened. `--keep` saves the encoded streams for another run.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from itertools import chain, compress, cycle, islice, repeat
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from oddframe.models.core.settings import DEFAULT_DETECTORS, PipelineSettings, Rule
from oddframe.models.datasets.reading import read_dataset
from oddframe.models.perception.motion import measure_motion
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video import sleep
from oddframe.models.video.files import read_clips

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.disturbances import TAMPERINGS, read_pictures
from support.stillness import ENCODINGS, Figure, filmed, watched

FPS, TURN_S = 25, 8.0
FIGURES = {
    "sprinter": Figure(56, 500, 1.2),
    "far runner": Figure(20, 60, 1.0),
    "faint runner": Figure(30, 90, 1.2, contrast=25),
    "glimpse": Figure(40, 100, 0.6),
    "rigid box": Figure(56, 500, 1.2, rigid=True),
    "far walker": Figure(16, 10, 3.0),
    "faint creeper": Figure(24, 5, 3.0, contrast=25),
}
# Each from a little before a person is in view.
INTRUDERS = {"yard": 0, "car-infrared": 17, "display-night": 0, "street-night": 17}
SLEEPING = [name for name, each in ENCODINGS.items() if each.keyframe_s <= sleep.MAX_KEYFRAME_S]
engine = cache(Engine)


def kept(path, *args, **options):
    return path if path.exists() else filmed(path, *args, **options)


def small(picture):
    scale = min(1.0, 640 / max(picture.shape))
    return cv2.resize(picture, [round(side * scale / 8) * 8 for side in picture.shape[1::-1]])


def still_view(data):
    pictures, _ = read_pictures(data / "ordinary/car-detection.mp4")
    street = cv2.resize(next(pictures), (640, 360))
    pictures, _ = read_pictures(data / "field/incidents/yard.mp4")
    # Bare asphalt on the right, where a figure is hardest to tell from noise.
    return np.hstack([cv2.resize(next(pictures), (640, 360))[:, :320], street[:, 320:]])


def cpu_ms(path, *, sleeps):
    began_s = time.thread_time()
    *_, end_s = (read_s for _, read_s in watched(path, sleeps=sleeps))
    return 1000 * (time.thread_time() - began_s) / end_s


def percentiles(delays_s):
    median_s, p95_s = np.percentile(delays_s, (50, 95))
    return f"added delay: median {median_s:.2f} s, p95 {p95_s:.2f} s, most {max(delays_s):.2f} s"


def figures(data, folder):
    view, delays_s = still_view(data), []
    for turn, (name, encoding) in enumerate(ENCODINGS.items()):
        # A clock has to be learned first.
        lead_s = 18.0 if encoding.clock else TURN_S
        starts_s = [lead_s + TURN_S * n + 0.1 + 0.1 * ((n + turn) % 6) for n in range(len(FIGURES))]

        def pictures(starts_s=starts_s):
            for number in range(round((starts_s[-1] + TURN_S) * FPS)):
                picture = view
                for figure, start_s in zip(FIGURES.values(), starts_s, strict=True):
                    picture = figure.drawn(picture, number / FPS - start_s)
                yield picture

        path = kept(folder / f"figures-{name}.mp4", pictures(), encoding)
        awake = {clip.index: read_s for clip, read_s in watched(path, sleeps=False)}
        lost, slept, frames = [], 0, []
        with patch.object(sleep, "AWAKE_S", 1.9):
            for clip, read_s in watched(path, sleeps=True):
                held = [np.array_equal(clip.frames[s - 1], clip.frames[s or 1]) for s in range(16)]
                held[0] = held[1]
                times_s = clip.span.start_s + clip.offsets_s
                frames += zip(times_s, held, repeat(read_s - awake[clip.index]))
        for (label, figure), start_s in zip(FIGURES.items(), starts_s, strict=True):
            during = [each for each in frames if 0 <= each[0] - start_s < figure.seconds]
            slept += any(held for time_s, held, _ in frames if 0 < start_s - time_s < 1.5)
            if encoding.keyframe_s <= sleep.MAX_KEYFRAME_S:
                delays_s.append(during[0][2])
                if sum(held for _, held, _ in during) > min(20, len(during) / 3):
                    lost.append(label)
        still = kept(folder / f"still-{name}.mp4", repeat(view, 40 * FPS), encoding)
        late = [clip.asleep for clip, _ in watched(still, sleeps=True) if 24 < clip.span.end_s < 37]
        print(
            f"{name}: asleep before {slept} of {len(FIGURES)} figures, lost {lost or 'none'}; "
            f"a still view sleeps {np.mean(late):.0%} of the time, and its first 40 s take "
            f"{cpu_ms(still, sleeps=True):.1f} ms a second for {cpu_ms(still, sleeps=False):.1f}"
        )
    print("figures:", percentiles(delays_s))


def alerts(path, settings, *, sleeps):
    """How much had been read when each kind of alert first opened, and the share asleep."""
    pipeline, opened, asleep = engine().pipeline(settings), {}, []
    for clip, read_s in watched(path, sleeps=sleeps):
        asleep.append(clip.asleep)
        for change in engine().process([(pipeline, clip)])[0].changes:
            opened.setdefault(f"{change.incident.kind} {change.incident.label}", read_s)
    return opened, np.mean(asleep)


def compare(title, streams, settings):
    delays_s, lost, gained = [], 0, 0
    for path in streams:
        awake, _ = alerts(path, settings, sleeps=False)
        asleep, share = alerts(path, settings, sleeps=True)
        own = {label: round(asleep[label] - awake[label], 2) for label in awake if label in asleep}
        missing, extra = sorted(awake.keys() - own), sorted(asleep.keys() - own)
        delays_s += own.values()
        lost, gained = lost + len(missing), gained + len(extra)
        print(f"{path.stem}: {share:.0%} asleep; later by {own}; lost {missing}; gained {extra}")
    print(f"{title}: {len(delays_s)} kept, {lost} lost, {gained} gained;", percentiles(delays_s))


def incidents(data, folder):
    cases = [(data / f"field/incidents/{name}.mp4", at_s) for name, at_s in INTRUDERS.items()]
    for name, count in (("falls", 4), ("home", 2), ("fights", 4)):
        chosen = [each for each in read_dataset(data / name) if each.events]
        cases += [(each.path, 0) for each in chosen[:: len(chosen) // count][:count]]

    def streams():
        for turn, ((path, from_s), name) in enumerate(zip(cases, cycle(SLEEPING))):
            pictures, fps = read_pictures(path)
            played = list(
                map(small, islice(pictures, round(from_s * fps), round((from_s + 14) * fps)))
            )
            if len(played) < 4 * fps:
                played = list(islice(cycle(played + played[-2:0:-1]), round(8 * fps)))
            empty = np.median(played[: round(4 * fps) : 4], axis=0).astype(np.uint8)
            lead_s = 22 + 0.37 * turn + 10 * ENCODINGS[name].clock
            whole = chain(repeat(empty, round(lead_s * fps)), played, played[-1:] * round(10 * fps))
            yield kept(folder / f"{path.stem}-{name}.mp4", whole, ENCODINGS[name], round(fps))

    engine().load_backbone()
    engine().load_object_detector()
    person = (Rule("intruder", ("person",)),)
    compare("incidents", streams(), PipelineSettings(DEFAULT_DETECTORS, rules=person))


def tamper(data, folder):
    view = still_view(data)

    def streams():
        for name in SLEEPING:
            # A frozen picture's clock would stop too.
            encoding = replace(ENCODINGS[name], clock=False)
            for kind in ("alone", "frozen", "covered", "turned"):
                pictures = repeat(view, 400)
                if kind in ("covered", "turned"):
                    pictures = TAMPERINGS[kind](pictures, 10, 24.5)
                noisy = (lambda time_s: time_s < 24.5) if kind == "frozen" else (lambda _: True)
                yield kept(folder / f"{kind}-{name}.mp4", pictures, encoding, 10, noisy)

    compare("tamper", streams(), PipelineSettings(()))


def footage(data, folder):
    count, asleep, moving = 0, 0, []
    for original in sorted(chain(data.glob("field/*/*.mp4"), data.glob("ordinary/*.mp4"))):
        pictures, fps = read_pictures(original)
        pictures, path = map(small, islice(pictures, round(30 * fps))), folder / original.name
        kept(path, pictures, replace(ENCODINGS["h264-constant"], noise=1.0), round(fps))
        with patch.object(sleep, "AWAKE_S", 1.9):
            slept = [clip.asleep for clip in read_clips(path)]
        count, asleep = count + len(slept), asleep + sum(slept)
        for clip in compress(read_clips(path, sleeps=False), slept) if any(slept) else ():
            if not measure_motion(clip).still:
                moving.append(f"{path.stem} at {clip.span.start_s:.0f} s")
    print(f"footage: {asleep} of {count} clips asleep; something moved in {moving or 'none'}")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (figures, incidents, tamper, footage)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--keep", type=Path)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in asked.parts or parts:
            parts[part](asked.data, asked.keep or Path(scratch))
