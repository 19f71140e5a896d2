"""What a guard gets at default settings: false alerts an hour and incidents caught, by camera.

    python benchmarks/alerts.py DATA [--sets SET...] [--variants VARIANT...] [--split train|test]

Every video is a new camera, played through the pipeline that runs live. The variants:

    filmed      as it is
    mirrored    left to right
    re-encoded  with another preset and more compression
    shifted     without its first 0.8 s, so that every clip is cut elsewhere
    learned     the camera is first shown its earlier part, again and again until `scene` has
                learned it, and is judged on the rest. That part is the first half of an ordinary
                video, or all that comes before an incident. Shorter videos are left out.

An alert catches an incident if it opens during it, or up to 2 s before or 8 s after. Any other is
false. Clips of fights are played to and fro for 8 s, since they last only 2. Falls are followed by
12 s of their last frame, and count only if the alert says that somebody fell.
"""

import argparse
import math
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle, dropwhile, islice, takewhile
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np

from oddframe.models.checkpoints.checkpoint import save_checkpoint
from oddframe.models.core.parallel import CORES
from oddframe.models.core.settings import DEFAULT_DETECTORS, PipelineSettings
from oddframe.models.datasets.reading import read_dataset
from oddframe.models.datasets.video import select
from oddframe.models.pipeline.engine import Engine
from oddframe.models.training.run import TrainingRun
from oddframe.models.training.scene import train_scene
from oddframe.models.video.files import frame_times, read_clips

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.disturbances import read_pictures
from support.media import write_video

VARIANTS = ("filmed", "mirrored", "re-encoded", "shifted", "learned")
# The others have a camera for each short clip, and are told only as totals.
BY_CAMERA = ("ordinary", "nuisances", "incidents")
SETS = (*BY_CAMERA, "greetings", "fights", "calm", "falls", "daily")
EARLY_S, LATE_S = 2.0, 8.0
SHIFT_S, TO_AND_FRO_S, LYING_S = 0.8, 8.0, 12.0
LEAST_EARLIER_S, MOST_SHOWINGS = 5.0, 10


@dataclass(frozen=True)
class Case:
    """One video. `incident` is its start and end, and `says` a word that the alert must have."""

    set: str
    path: Path
    split: str = "train"
    incident: tuple[float, float] | None = None
    says: str = ""
    detectors: tuple[str, ...] = DEFAULT_DETECTORS


@dataclass(frozen=True)
class Outcome:
    case: Case
    seconds: float
    false_alerts: list[str]
    delay_s: float | None


def cases(data, scratch, wanted):
    def labelled(name, normal, incident, **fields):
        for video in read_dataset(data / name):
            span = next(((event.start_s, event.end_s) for event in video.events), None)
            yield Case(incident if span else normal, video.path, video.split, span, **fields)

    yield from labelled("field", "ordinary", "incidents")
    for name in ("ordinary", "walkers"):
        yield from (Case("ordinary", path) for path in sorted((data / name).glob("*.mp4")))
    yield from labelled("pairs", "greetings", "")
    yield from (each for each in labelled("fights", "calm", "fights") if each.split == "test")
    for name in ("falls", "home"):
        yield from labelled(name, "daily", "falls", says="fall")
    if "nuisances" in wanted:
        walkway = tuple(select(read_dataset(data / "ped2"), "train"))
        save_checkpoint(scratch / "scene", train_scene(TrainingRun(walkway, "", "", 0, "", "")))
        trained = (str(scratch / "scene"), *DEFAULT_DETECTORS[1:])
        for path in sorted((data / "nuisances").glob("*.mp4")):
            # All are drawn over Ped2's walkway, but for one that is long enough to be learned.
            long = frame_times(path)[-1] > 60
            yield Case("nuisances", path, detectors=DEFAULT_DETECTORS if long else trained)


def prepared(case, variant, folder):
    """The case with its video as it is to be played."""
    extended = case.set in ("fights", "calm", "falls")
    if variant in ("filmed", "learned") and not extended:
        return case
    (pictures, fps), incident = read_pictures(case.path), case.incident
    if case.set == "falls":
        pictures = list(pictures)
        pictures += pictures[-1:] * round(LYING_S * fps)
    elif extended:
        pictures = list(pictures)
        pictures = islice(cycle(pictures + pictures[-2:0:-1]), round(TO_AND_FRO_S * fps))
    if extended and incident:
        incident = (incident[0], math.inf)
    if variant == "mirrored":
        pictures = (np.ascontiguousarray(picture[:, ::-1]) for picture in pictures)
    if variant == "shifted":
        pictures = islice(pictures, round(SHIFT_S * fps), None)
        incident = incident and (max(0.0, incident[0] - SHIFT_S), incident[1] - SHIFT_S)
    options = {"preset": "superfast", "crf": "27" if variant == "re-encoded" else "18"}
    path, every = folder / case.path.name, round(2 * fps)
    write_video(path, pictures, fps=fps, keyframe_every=every, options=options)
    return replace(case, path=path, incident=incident)


@cache
def engine():
    loaded = Engine()
    loaded.load_backbone()
    loaded.load_object_detector()
    return loaded


def play(settings, states, clips):
    """The alerts, and the camera afterwards."""
    pipeline = engine().pipeline(settings, states)
    results = [engine().process([(pipeline, clip)])[0].changes for clip in clips]
    changes = [change for each in (*results, pipeline.flush(last=True).changes) for change in each]
    return [change.incident for change in changes if change.type == "closed"], pipeline


def judge(case, variant):
    with tempfile.TemporaryDirectory() as folder:
        played = prepared(case, variant, Path(folder))
        settings, states, from_s = PipelineSettings(case.detectors), {}, 0.0
        length_s = frame_times(played.path)[-1]
        if variant == "learned":
            from_s = case.incident[0] - EARLY_S if case.incident else length_s / 2
            if from_s < LEAST_EARLIER_S or case.detectors != DEFAULT_DETECTORS:
                return None
            for _ in range(MOST_SHOWINGS):
                earlier = takewhile(lambda clip: clip.span.end_s <= from_s, read_clips(played.path))
                _, pipeline = play(settings, states, earlier)
                states = pipeline.states()
                if all(runner.status == "running" for runner in pipeline.detectors.runners):
                    break
        rest = dropwhile(lambda clip: clip.span.end_s <= from_s, read_clips(played.path))
        alerts, _ = play(settings, states, rest)
    start_s, end_s = played.incident or (math.inf, math.inf)
    during = [alert for alert in alerts if start_s - EARLY_S <= alert.opened_s <= end_s + LATE_S]
    delays_s = [max(0.0, alert.opened_s - start_s) for alert in during if case.says in alert.label]
    false_alerts = [
        f"{alert.opened_s:.0f} s {alert.detector}: {alert.reason}"
        for alert in alerts
        if alert not in during
    ]
    return Outcome(case, length_s - from_s, false_alerts, min(delays_s, default=None))


def summary(outcomes):
    seconds = sum(each.seconds for each in outcomes)
    count = sum(len(each.false_alerts) for each in outcomes)
    text = f"{seconds / 60:5.1f} min, {count} false ({3600 * count / seconds:.1f} an hour)"
    if outcomes[0].case.incident:
        delays_s = [each.delay_s for each in outcomes if each.delay_s is not None]
        text += f", caught {len(delays_s)} of {len(outcomes)}"
        return text + (f" after {median(delays_s):.1f} s" if delays_s else "")
    alerted = sum(bool(each.false_alerts) for each in outcomes)
    return text + (f" in {alerted} of {len(outcomes)} videos" if len(outcomes) > 1 else "")


def report(variant, outcomes):
    by_set = defaultdict(list)
    for outcome in filter(None, outcomes):
        by_set[outcome.case.set].append(outcome)
    for name, own in by_set.items():
        print(f"{variant}, {name}: {summary(own)}")
        if len(splits := sorted({each.case.split for each in own})) > 1:
            for split in splits:
                print(f"  {split:32}{summary([each for each in own if each.case.split == split])}")
        for each in own:
            missed = each.case.incident and each.delay_s is None
            if name in BY_CAMERA or each.false_alerts or missed:
                print(
                    f"    {each.case.path.stem:30}{summary([each])}", *each.false_alerts, sep="; "
                )
    sys.stdout.flush()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--split", choices=("train", "test"))
    parser.add_argument("--processes", type=int, default=CORES)
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(given.processes, get_context("spawn")) as pool,
    ):
        chosen = [
            case
            for case in cases(given.data, Path(scratch), given.sets)
            if case.set in given.sets and given.split in (None, case.split)
        ]
        run = pool.map if given.processes > 1 else map
        for variant in given.variants:
            report(variant, run(partial(judge, variant=variant), chosen))


if __name__ == "__main__":
    main()
