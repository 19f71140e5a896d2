"""Search by look: SigLIP 2, and X-CLIP on the same crops, over `field` and `walkers`.

    python benchmarks/appearance.py DATA

`appearance.csv` has 40 queries with a true match and 28 with none. They are model-labelled, from
contact sheets, before any ranking was seen. An answer is a box at a time, and a result is right if
it is of the track that is there. Queries about people leave out `mall`, whose thousand shoppers
were not labelled. All was chosen on the half `set`, and the half `report` is only reported.

The live pipeline finds the things. X-CLIP gets the threshold that does best on the half `set`.
"""

import csv
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from oddframe.models.backbones.appearance import AppearanceModel, cut_thing
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.detectors.prompts import ORDINARY
from oddframe.models.perception.best_views import BestViews, detected_frames, within
from oddframe.models.perception.objects import ious
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.files import read_clips
from oddframe.models.video.jpeg import decode_image
from oddframe.service.bus.messages import quantised
from oddframe.service.search.searcher import MATCHING_LEAD
from oddframe.service.search.sentences import look_of


def follow(engine, path):
    """A video's best views, and all its tracked frames."""
    chooser, visits, frames = BestViews(), [], []
    for result in engine.replay(PipelineSettings(("scene",)), read_clips(path)):
        if (seen := result.seen) and seen.objects:
            visits += chooser.push(seen.objects, detected_frames(seen.clip, seen.objects))
            frames += seen.objects
    return [view for _, view in visits + chooser.flush()], frames


def track_at(frames, time_s, box):
    there = min(frames, key=lambda frame: abs(frame.time_s - time_s)).objects
    overlaps = [ious(np.array([box]), np.array([each.box])).item() for each in there]
    return there[np.argmax(overlaps)].track if max(overlaps, default=0) >= 0.5 else None


def read_queries(frames):
    """By query, half and the video left out: the right videos and tracks."""
    queries = defaultdict(set)
    with Path(__file__).with_suffix(".csv").open() as file:
        for query, half, without, video, *place in list(csv.reader(file))[1:]:
            right = queries[query, half, without]
            if video:
                time_s, *box = map(float, place)
                right.add((video, track_at(frames[video], time_s, box)))
    return queries


def x_clip(engine):
    backbone = engine.load_backbone()

    def thing(jpeg, box):
        crop = cut_thing(decode_image(jpeg), box, square=True)
        return backbone.embed_views([np.stack([crop] * 4)])[0], 0.0

    def sentence(text):
        vectors = backbone.embed_sentences([text, *ORDINARY])
        return vectors[0] - vectors[1:].mean(0)

    return thing, sentence


def first_results(thing, sentence, things, queries):
    """For each query: its text and half, whether it has a match, the first's rightness and lead."""
    began_s, vectors, baselines = time.process_time(), [], []
    for _, view in things:
        vector, baseline = thing(view.jpeg, within(view.box, view.window))
        levels, scale = quantised(vector)
        vectors.append(np.frombuffer(levels, np.int8) * scale)
        baselines.append(baseline)
    print(f"  {1000 * (time.process_time() - began_s) / len(things):.0f} ms of CPU a thing")
    firsts = []
    for (query, half, without), right in queries.items():
        look = look_of(query)
        assert look.judged_by
        leads = np.array(vectors) @ sentence(look.text) - baselines
        if look.judged_by == "kind":
            # Everything of the class that is named is a match, and nothing else is.
            leads += [2 if view.kind == look.kind else -np.inf for _, view in things]
        leads[[video == without for (video, _), _ in things]] = -np.inf
        firsts.append((query, half, bool(right), things[leads.argmax()][0] in right, leads.max()))
    return firsts


def shares(firsts, half, threshold):
    own = [each for each in firsts if half in (each[1], "both")]
    found = [(right, lead >= threshold) for _, _, true, right, lead in own if true]
    silent = [lead < threshold for _, _, true, _, lead in own if not true]
    return [right for right, _ in found], list(map(all, found)), silent


def report(firsts, threshold):
    for half in ("set", "report", "both"):
        right, told, silent = (f"{sum(x)}/{len(x)}" for x in shares(firsts, half, threshold))
        print(f"  {half}: first is right {right}, and called a match {told}; says none {silent}")
    for query, half, true, right, lead in firsts:
        if true != (lead >= threshold) or true != right:
            print(f"    {half}: {query}: {'right' if right else 'wrong'}, lead {lead:.3f}")


def main(data):
    engine, things, frames = Engine(), [], {}
    for path in [*sorted(Path(data).glob("field/*/*.mp4")), Path(data, "walkers/walkers.mp4")]:
        views, own = follow(engine, path)
        frames[path.stem] = own
        things += [((path.stem, track_at(own, view.time_s, view.box)), view) for view in views]
    queries, model = read_queries(frames), AppearanceModel()
    size = np.mean([len(view.jpeg) for _, view in things])
    print(f"{len(things)} things, with thumbnails of {size / 1000:.1f} kB\nSigLIP 2")
    report(first_results(model.thing, model.sentence, things, queries), MATCHING_LEAD)
    print("X-CLIP")
    firsts = first_results(*x_clip(engine), things, queries)
    leads = [lead for *_, lead in firsts]
    report(firsts, max(leads, key=lambda at: sum(map(np.mean, shares(firsts, "set", at)[1:]))))


if __name__ == "__main__":
    main(*sys.argv[1:])
