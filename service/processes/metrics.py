"""The metrics of several processes, added up as if they were one's."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Metric

# A series' family, name and labels.
Series = tuple[str, str, tuple[tuple[str, str], ...]]
Values = dict[Series, float]

_PROCESS_SUMS = ("process_cpu_seconds", "process_resident_memory_bytes")


def pack_metrics(registry: CollectorRegistry) -> list[Any]:
    """The series whose sum means something."""
    return [
        (family.name, sample.name, sample.labels, sample.value)
        for family in registry.collect()
        if family.name in _PROCESS_SUMS or not family.name.startswith("process_")
        for sample in family.samples
        if not sample.name.endswith("_created")
    ]


def unpack_metrics(packed: Sequence[Any]) -> Values:
    return {_series(family, name, labels): value for family, name, labels, value in packed}


def lasting(values: Values) -> Values:
    """What a process that has ended leaves in the sums, so that no shared counter falls."""
    return {
        (family, name, labels): value
        for (family, name, labels), value in values.items()
        if name != family and "camera" not in dict(labels)
    }


class SummedRegistry(CollectorRegistry):
    """Adds what `others` give to the families that are registered here."""

    def __init__(self) -> None:
        super().__init__()
        self.others: list[Callable[[], Values]] = []

    def collect(self) -> Iterator[Metric]:
        added: dict[str, Values] = {}
        for series, value in (each for other in self.others for each in other().items()):
            sums = added.setdefault(series[0], {})
            sums[series] = sums.get(series, 0.0) + value
        for family in super().collect():
            if sums := added.get(family.name, {}):
                family.samples = [
                    s._replace(value=s.value + sums.pop(_series(family.name, s.name, s.labels), 0))
                    for s in family.samples
                ]
                for (_, name, labels), value in sums.items():
                    family.add_sample(name, dict(labels), value)
            yield family


def _series(family: str, name: str, labels: dict[str, str]) -> Series:
    return family, name, tuple(sorted(labels.items()))
