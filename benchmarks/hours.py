"""The usual hours on simulated sites: night intruders alerted, and false alerts a day.

python benchmarks/hours.py [RUNS]
python benchmarks/hours.py VIDEO...

A run is 30 days of one site through `UsualHours`, from a fresh camera. It has five outages of up to
40 hours, a holiday, and six intruders between 23:00 and 05:00 from the fourth night on, whom the
camera learns like anybody else. Every other alert is false, and is counted against the days that
were watched after the first three. The method was tuned on other sites than these, which
are no recordings: sightings go in as things, with no video and no object detector.

Each VIDEO goes through the whole pipeline after a simulated week, at 14:00 and at 03:00.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import NamedTuple
from zoneinfo import ZoneInfo

from oddframe.models.alerting.hours import UsualHours
from oddframe.models.alerting.incidents import Incident, IncidentTracker
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.core.types import ObjectClass, State, TrackedObject
from oddframe.models.perception.things import Thing
from oddframe.models.pipeline.engine import Engine
from oddframe.models.pipeline.saved_states import HOURS_STATE, SavedStates
from oddframe.models.video.clip import CLIP_S, Clip, Span
from oddframe.models.video.files import read_clips

HOUR_S, DAY_S = 3600, 86400
DAYS, LEARNING_DAYS = 30, 3
# Each run crosses its zone's change of the clocks, if that has one.
STARTS = (
    ("Europe/Berlin", date(2026, 3, 16)),
    ("America/New_York", date(2026, 10, 19)),
    ("Australia/Lord_Howe", date(2026, 9, 21)),
    ("Asia/Kathmandu", date(2026, 6, 1)),
)
BOX = (0.4, 0.4, 0.5, 0.8)


class Sighting(NamedTuple):
    """Something moves in view for `seconds`, from a local `hour` that may pass 24."""

    hour: float
    seconds: float
    kind: ObjectClass = "person"


class Timed(NamedTuple):
    """A sighting in Unix time."""

    start_s: float
    end_s: float
    kind: ObjectClass = "person"


# One day's sightings, by its weekday and whether it is a holiday.
Site = Callable[[Random, int, bool], Iterator[Sighting]]


@dataclass(frozen=True, slots=True)
class Outcome:
    """`false_s` are the times of the false alerts, and `missed_s` those of intruders with none."""

    intruders: int
    missed_s: list[float]
    false_s: list[float]
    days: float


def passing(
    rng: Random, first: float, last: float, per_hour: float, kind: ObjectClass = "person"
) -> Iterator[Sighting]:
    hour = first + rng.expovariate(per_hour)
    while hour < last:
        yield Sighting(hour, rng.uniform(5, 60), kind)
        hour += rng.expovariate(per_hour)


def stay(rng: Random, first: float, hours: float, per_hour: float = 8) -> Iterator[Sighting]:
    """Somebody comes, is seen now and then, and leaves."""
    yield Sighting(first, 20)
    yield from passing(rng, first, first + hours, per_hour)
    yield Sighting(first + hours, 20)


def strays(rng: Random, a_day: float) -> Iterator[Sighting]:
    """False detections, which come in bursts, as in a gust or a shower."""
    for first in passing(rng, 0, 24, a_day / 24):
        kind: ObjectClass = rng.choice(("person", "person", "vehicle"))
        for _ in range(rng.choice((1, 1, 3))):
            yield Sighting(first.hour + rng.uniform(0, 0.7), 3, kind)


def office(rng: Random, weekday: int, holiday: bool) -> Iterator[Sighting]:
    """The door of nine people on flexible hours. A cleaner comes each evening, when it suits."""
    yield from strays(rng, 0.2)
    if weekday < 5 and not holiday:
        for _ in range(9):
            first = rng.triangular(6.5, 10.5, 8.5)
            late = rng.expovariate(1 / 2) * (rng.random() < 0.08)
            yield from stay(rng, first, (6 if weekday == 4 else 8.5) + late, 0.5)
        yield from stay(rng, rng.uniform(19.5, 22), 1, 4)
    elif rng.random() < 0.25:
        yield from stay(rng, rng.uniform(8, 17), rng.uniform(0.2, 4), 0.5)


def shop(rng: Random, weekday: int, holiday: bool) -> Iterator[Sighting]:
    """Closed on Mondays, late on Thursdays, short on Sundays, and cleaned on Sunday evenings."""
    yield from strays(rng, 0.15)
    if weekday and not holiday:
        opens, closes = {3: (9, 21.5), 5: (8, 20), 6: (11, 16)}.get(weekday, (9, 18.5))
        yield from stay(rng, opens - rng.uniform(0.3, 1), 1)
        yield from passing(rng, opens, closes, rng.uniform(8, 25))
        yield from stay(rng, closes, 3 if rng.random() < 0.07 else 0.4)
        if weekday < 6:
            yield from stay(rng, rng.uniform(5.75, 6.75), 0.1)
    if weekday == 6:
        yield from stay(rng, rng.uniform(20, 21), 1.5)


def yard(rng: Random, weekday: int, holiday: bool) -> Iterator[Sighting]:
    """Vans leave early and return when they are done. Two go out on Saturday mornings."""
    yield from strays(rng, 0.35)
    for _ in range(0 if holiday else (6, 6, 6, 6, 5, 2, 0)[weekday]):
        out = rng.gauss(6.7, 0.5)
        back = out + (4 if weekday == 5 else 7) + rng.lognormvariate(0.5, 0.6)
        yield from stay(rng, out - 0.25, 0.24)
        yield from (Sighting(out, 20, "vehicle"), Sighting(back, 25, "vehicle"))
        yield from stay(rng, back + 0.01, 0.2)
    if weekday < 5 and not holiday:
        yield from passing(rng, 8, 16, 0.7)
        yield from passing(rng, 8, 16, 0.3, "vehicle")


def pump_house(rng: Random, weekday: int, holiday: bool) -> Iterator[Sighting]:
    """Somebody drives up on one day in three."""
    if rng.random() < 1 / 3:
        yield Sighting(first := rng.uniform(7, 19), 20, "vehicle")
        yield from stay(rng, first + 0.01, rng.uniform(0.1, 1), 2)


def street(rng: Random, weekday: int, holiday: bool) -> Iterator[Sighting]:
    """Never quiet, so its intruders cannot be told from anybody else."""
    for first, last, per_hour in ((0, 6, 2), (6, 24, 12)):
        yield from passing(rng, first, last, per_hour)
        yield from passing(rng, first, last, per_hour, "vehicle")


def on_day(day: date, zone: str, sighting: Sighting) -> Timed:
    midnight = datetime.combine(day, time(), ZoneInfo(zone))
    start_s = (midnight + timedelta(hours=sighting.hour)).timestamp()
    return Timed(start_s, start_s + sighting.seconds, sighting.kind)


def watch(
    hours: UsualHours,
    settings: PipelineSettings,
    span: Span,
    sightings: Sequence[Timed],
    outages: Sequence[Span] = (),
) -> list[float]:
    """When alerts open. To save time, a clip lasts up to 5 minutes while nothing changes."""
    waiting = sorted((each for each in sightings if each.end_s > span.start_s), reverse=True)
    cuts = {s for each in waiting for s in (each.start_s, each.start_s + CLIP_S, each.end_s)}
    cuts |= {*range(int(span.start_s // 300) * 300, int(span.end_s), 300), span.start_s, span.end_s}
    tracker, opened, present = IncidentTracker(), [], list[Timed]()
    for start_s, end_s in pairwise(sorted(s for s in cuts if span.start_s <= s <= span.end_s)):
        while waiting and waiting[-1].start_s <= start_s:
            present.append(waiting.pop())
        present = [each for each in present if each.end_s > start_s]
        if any(outage.start_s <= start_s < outage.end_s for outage in outages):
            continue
        seen = [TrackedObject(0, each.kind, 1.0, BOX, end_s) for each in present]
        things = [Thing(0, each, start_s, moved=True, moved_s=end_s) for each in seen]
        clip = Span(start_s, end_s)
        found = hours.follow(things, clip, settings, armed=True)
        if found or tracker.keys():
            changes = tracker.follow("hours", found, clip)
            opened += [start_s for change in changes if change.type == "opened"]
    return opened


def simulate(
    site: Site, run: int, per_day: float, closed_days: int = 1, nights: int = 6
) -> Outcome:
    """The run's number chooses its zone and first weekday, and seeds all else."""
    rng = Random(run)
    zone, monday = STARTS[run % len(STARTS)]
    days = [monday + timedelta(run % 7 + place) for place in range(DAYS + 1)]
    start_s = on_day(days[0], zone, Sighting(rng.uniform(8, 18), 0)).start_s
    span = Span(start_s, start_s + DAYS * DAY_S)
    first = rng.choice([day for day in days[1 : -closed_days - 2] if day.weekday() < 5])
    closed = {first + timedelta(place) for place in range(closed_days)}
    sightings = [
        on_day(day, zone, each) for day in days for each in site(rng, day.weekday(), day in closed)
    ]
    starts = [(rng.uniform(span.start_s, span.end_s), hours) for hours in (0.5, 2, 6, 14, 40)]
    outages = [Span(from_s, from_s + hours * HOUR_S) for from_s, hours in starts]
    intruders = []
    for day in rng.sample(days[LEARNING_DAYS:-1], nights):
        came_s = on_day(day, zone, Sighting(rng.uniform(23, 29), 0)).start_s
        own = [
            Timed(at_s := came_s + each.hour * HOUR_S, at_s + each.seconds)
            for each in stay(rng, 0, rng.choice((0.02, 0.1, 0.5)))
        ]
        sightings += own
        intruders.append(Span(own[0].start_s, own[-1].end_s))
    settings = PipelineSettings(timezone=zone, false_alerts_per_day=per_day, epoch_s=0)
    opened = watch(UsualHours(None), settings, span, sightings, outages)
    seen = [each for each in intruders if not any(_holds(o, each.start_s) for o in outages)]
    return Outcome(
        len(seen),
        [each.start_s for each in seen if not any(_holds(each, at_s) for at_s in opened)],
        [at_s for at_s in opened if not any(_holds(each, at_s) for each in intruders)],
        DAYS - LEARNING_DAYS - sum(each.end_s - each.start_s for each in outages) / DAY_S,
    )


def _holds(span: Span, at_s: float) -> bool:
    return span.start_s <= at_s < span.end_s


def report(name: str, outcomes: Sequence[Outcome]) -> None:
    intruders = sum(each.intruders for each in outcomes)
    alerted = intruders - sum(len(each.missed_s) for each in outcomes)
    rates = [len(each.false_s) / each.days for each in outcomes]
    in_a_day = [
        sum(first_s <= at_s < first_s + DAY_S for at_s in each.false_s)
        for each in outcomes
        for first_s in each.false_s
    ]
    print(
        f"  {name:<10} alerted {alerted:>3}/{intruders} ({alerted / intruders:4.0%})  "
        f"false a day {sum(rates) / len(rates):.2f}, worst run {max(rates):.2f}, "
        f"most in 24 h {max(in_a_day, default=0)}"
    )


def yard_week(zone: str = "Europe/Berlin") -> tuple[State, datetime]:
    """The yard's state after a week, and the midnight at which that ends."""
    rng, days = Random(0), [date(2026, 5, 5) + timedelta(place) for place in range(8)]
    seen = [on_day(day, zone, each) for day in days for each in yard(rng, day.weekday(), False)]
    first, last = (datetime.combine(day, time(), ZoneInfo(zone)) for day in (days[0], days[-1]))
    hours = UsualHours(None)
    watch(
        hours,
        PipelineSettings(timezone=zone, epoch_s=0),
        Span(first.timestamp(), last.timestamp()),
        seen,
    )
    return hours.state(), last


def replay(engine: Engine, clips: Sequence[Clip], hour: int) -> list[Incident]:
    """The alerts of the usual hours, as each opened."""
    state, midnight = yard_week()
    settings = PipelineSettings(
        (),
        timezone=str(midnight.tzinfo),
        epoch_s=(midnight + timedelta(hours=hour)).timestamp(),
    )
    pipeline = engine.pipeline(settings, {HOURS_STATE: SavedStates({}, 0.0).stamped(state)})
    changes = [change for clip in clips for change in engine.process([(pipeline, clip)])[0].changes]
    return [c.incident for c in changes if c.type == "opened" and c.incident.kind == "hours"]


def report_sites(runs: int) -> None:
    for per_day, closed_days in ((1, 1), (1, 14), (1 / 7, 1)):
        print(f"false_alerts_per_day {per_day:.2f}, days closed {closed_days}")
        for site in (office, shop, yard, *((pump_house, street) if closed_days == 1 else ())):
            report(
                site.__name__, [simulate(site, run, per_day, closed_days) for run in range(runs)]
            )


def report_videos(paths: Sequence[Path]) -> None:
    engine = Engine()
    engine.load_object_detector()
    for path in paths:
        clips = list(read_clips(path))
        for hour in (14, 3):
            alerts = [f"{a.opened_s:.1f} s: {a.reason}" for a in replay(engine, clips, hour)]
            print(f"{path.name} at {hour:02}:00:", "; ".join(alerts) or "silent")


if __name__ == "__main__":
    arguments = sys.argv[1:] or ["28"]
    if arguments[0].isdigit():
        report_sites(int(arguments[0]))
    else:
        report_videos([Path(each) for each in arguments])
