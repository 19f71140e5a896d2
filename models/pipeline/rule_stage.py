"""The stage of a camera's pipeline that asks who is there: its rules, and its usual hours."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress

from oddframe.models.alerting.hours import UsualHours
from oddframe.models.alerting.incidents import OngoingFinding
from oddframe.models.alerting.rules import RuleState
from oddframe.models.core.errors import UserError
from oddframe.models.core.schedule import Arming
from oddframe.models.core.settings import PipelineSettings, Rule, Zones
from oddframe.models.core.types import Polygon, State
from oddframe.models.perception.objects import CLASSES, Pace, fastest, membership
from oddframe.models.perception.observation import Observation
from oddframe.models.perception.things import Thing, Things, is_fixed
from oddframe.models.pipeline.saved_states import HOURS_STATE, THINGS_STATE, SavedStates
from oddframe.models.video.zones import watched_area

_HEADROOM = 0.05
# An older alert of a rule may be of another thing, such as a car that has parked.
_SAME_VISIT_S = 30.0


class RuleStage:
    """Follows one camera's things, and finds those that meet a rule or come at an unusual hour."""

    def __init__(self, saved: SavedStates) -> None:
        self._saved = saved
        self._things, self._rules = Things(), dict[str, RuleState]()
        self._saved_stays: dict[str, list[tuple[int, dict[str, float]]]] = {}
        self._arming: Arming | None = None
        saved.recall(THINGS_STATE, self._restore)
        self._hours, _ = saved.recall(HOURS_STATE, UsualHours)

    def pace(self, settings: PipelineSettings, now_s: float) -> Pace:
        """What the rules that can alert need of the object detector."""
        self._follow_settings(settings)
        armed, known = _is_armed(settings, now_s), self._known(settings)
        return fastest(
            rule.pace(known, now_s)
            for rule in self._rules.values()
            if armed or not rule.rule.only_armed
        )

    def check(
        self, seen: Observation, settings: PipelineSettings, *, tampered: bool
    ) -> tuple[list[OngoingFinding], list[OngoingFinding]]:
        """The findings of the rules, and of the usual hours."""
        span = seen.clip.span
        if not (self._rules or settings.learns_hours):
            return [], []
        # Disarming calls an alert off, so it must end it even if it is undone within a clip.
        before, self._arming = self._arming or settings.arming, settings.arming
        armed = _is_armed(settings, span.end_s) and before.by_hand == settings.arming.by_hand
        for frame in seen.objects or ():
            things = self._things.push(frame, settings.fixed_objects)
            for rule in self._rules.values():
                rule.push(things, frame.time_s, armed=armed)
        known, watched = self._known(settings), seen.objects is not None and not tampered
        broken, ruled = [], set[str]()
        for rule in self._rules.values():
            if finding := rule.end_clip(known, span.end_s, watched * (span.end_s - span.start_s)):
                delay_s = settings.entry_delay_s * rule.rule.only_armed
                broken.append(replace(finding, entry_delay_s=delay_s))
                # Other rules may only count passers-by, and be sent to nobody.
                if rule.rule.only_armed and finding.since_s >= span.start_s - _SAME_VISIT_S:
                    ruled |= {each.kind for each in finding.objects if not each.fixed}
        if not (watched and settings.learns_hours):
            return broken, []
        present = [each for each in known if each.sure and each.seen_s >= span.start_s]
        return broken, self._hours.follow(present, span, settings, armed=armed, ruled=ruled)

    def close(self) -> None:
        """Its alerts have been closed."""
        for rule in self._rules.values():
            rule.finding = None

    def shift(self, by_s: float) -> None:
        self._things.shift(by_s)
        self._hours.shift(by_s)
        for rule in self._rules.values():
            rule.shift(by_s)

    def states(self) -> dict[str, State]:
        stays = self._saved_stays | {repr(r.rule): r.stays() for r in self._rules.values()}
        things = State(values={"things": self._things.resting(), "stays": stays})
        own = {THINGS_STATE: things, HOURS_STATE: self._hours.state()}
        return {name: self._saved.stamped(state) for name, state in own.items()}

    def _known(self, settings: PipelineSettings) -> Sequence[Thing]:
        return [each for each in self._things if not is_fixed(each, settings.fixed_objects)]

    def _follow_settings(self, settings: PipelineSettings) -> None:
        """A rule that has changed starts afresh."""
        kept = {state.rule: state for state in self._rules.values()}
        self._rules = {
            rule.name: kept.get(rule) or RuleState(rule, self._saved_stays.get(repr(rule), ()))
            for rule in settings.rules
        }
        self._saved_stays = {}

    def _restore(self, state: State | None) -> None:
        try:
            if state:
                self._things = Things(state.values["things"])
                self._saved_stays = dict(state.values["stays"])
        except (KeyError, TypeError, ValueError):
            raise UserError("its things cannot be read") from None


def blind_rule(settings: PipelineSettings, labels: tuple[str, ...]) -> str:
    """Why a rule can never be met, with these masks and an object detector of these labels."""
    return _blind_rule(settings.rules, settings.zones, labels)


@lru_cache(maxsize=2048)
def _blind_rule(rules: tuple[Rule, ...], zones: Zones, labels: tuple[str, ...]) -> str:
    known = set(compress(CLASSES, membership(labels).sum(0)))
    for rule in rules:
        if unknown := set(rule.kinds) - known:
            return f"the object model knows no {min(unknown)}, which {rule.name} needs; use another"
        place: Polygon | None = rule.zone or rule.line
        if place and not watched_area(Zones(watch=(_with_headroom(place),))) & watched_area(zones):
            return f"{rule.place}, of the rule {rule.name}, is masked or not watched; move it"
    return ""


def _with_headroom(place: Polygon) -> Polygon:
    """Feet may be in an ignored strip, so long as the body above them is not."""
    xs, ys = zip(*place, strict=True)
    left, top, right, bottom = min(xs), min(ys) - _HEADROOM, max(xs), max(ys)
    return (left, top), (right, top), (right, bottom), (left, bottom)


def _is_armed(settings: PipelineSettings, now_s: float) -> bool:
    return settings.epoch_s is None or settings.arming.armed_at(settings.epoch_s + now_s)
