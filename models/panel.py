"""The detectors of one watch, which may come, go and leave the shadow while the rest run on."""

from collections.abc import Sequence

from oddframe.models.alerting import Alerting
from oddframe.models.detectors.base import State
from oddframe.models.detectors.catalogue import Find
from oddframe.models.errors import UserError
from oddframe.models.memory import Memory, tail_state
from oddframe.models.settings import WatchSettings
from oddframe.models.slot import Slot
from oddframe.models.tail import Tail
from oddframe.models.thresholds import Thresholds


class Panel:
    """`alerting` judges all the detectors that are not in shadow."""

    def __init__(self, settings: WatchSettings, memory: Memory, find: Find) -> None:
        self._memory, self._find = memory, find
        self._by_source: dict[str, Slot] = {}
        self.alerting = _alerting(settings)
        self.seat(settings)

    @property
    def slots(self) -> list[Slot]:
        return list(self._by_source.values())

    def failures(self) -> dict[str, str]:
        """Why each detector that has stopped alone did so, by its name in the settings."""
        return {
            source: slot.problem
            for source, slot in self._by_source.items()
            if slot.problem and (slot.expendable or slot.failed)
        }

    def seat(self, settings: WatchSettings) -> dict[str, State]:
        """Returns what those that leave have learned. A `UserError` has changed nothing."""
        old, sources = self._by_source, settings.detectors + settings.shadow
        entries = [
            old[source].entry if source in old else self._find(source, settings.prompts)
            for source in sources
        ]
        names = [entry.name for entry in entries]
        if len(set(names)) < len(names):
            raise UserError(f"Two of the detectors {', '.join(names)} share a name. Rename one.")

        leaving = [slot for source, slot in old.items() if source not in sources]
        for slot in leaving:
            slot.drain()
        learned = self.states(leaving)
        for slot in leaving:
            slot.alerting.thresholds.remove(slot.entry.name)

        self._by_source = {}
        for source, entry in zip(sources, entries, strict=True):
            shadow = source in settings.shadow
            slot = self._by_source[source] = old.get(source) or Slot(entry, self.alerting)
            slot.expendable = shadow or source in settings.expendable
            if source not in old:
                tail, _ = self._memory.recall(tail_state(entry.name), Tail, slot.fingerprint)
            elif slot.shadow != shadow:
                tail = slot.alerting.thresholds.remove(entry.name)
            else:
                continue
            slot.shadow, slot.alerting = shadow, _alerting(settings) if shadow else self.alerting
            slot.alerting.thresholds.add(entry.name, slot.kind, tail)
        self.configure(settings)
        return learned

    def configure(self, settings: WatchSettings) -> None:
        """One in shadow gets the share of false alerts that a live one has, but takes from none."""
        per_day = settings.false_alerts_per_day
        live = {slot.entry.name for slot in self.slots if not slot.shadow}
        fixed = {name: value for name, value in settings.thresholds.items() if name in live}
        self.alerting.thresholds.configure(per_day, fixed)
        for slot in self.slots:
            slot.alerting.real_cues = settings.real_cues
            if slot.shadow:
                share = per_day / max(1, len(settings.detectors))
                slot.alerting.thresholds.configure(share, settings.thresholds)

    def states(self, slots: Sequence[Slot]) -> dict[str, State]:
        states = {}
        for slot in slots:
            name = slot.entry.name
            tail = slot.alerting.thresholds.tail(name).state()
            states[tail_state(name)] = self._memory.stamped(tail, slot.fingerprint)
            if state := slot.state(self._memory):
                states[name] = state
        return states


def _alerting(settings: WatchSettings) -> Alerting:
    return Alerting(Thresholds(settings.false_alerts_per_day, settings.thresholds))
