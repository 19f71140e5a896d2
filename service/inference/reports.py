"""How a camera's detectors stand, as the API is told."""

from collections.abc import Callable, Sequence

from oddframe.models.watch import Watch
from oddframe.service.config.camera import detector_names
from oddframe.service.inference.shedding import OVERLOADED
from oddframe.service.messages import DetectorReport

WAITS_FOR_BACKBONE = "it waits for the backbone"


def watching(
    watch: Watch, state_problem: Callable[[str], str], *, overloaded: bool
) -> list[DetectorReport]:
    reports = []
    entries = [slot.entry for slot in watch.slots if overloaded]
    starved = {entry.name for entry in entries if entry.build or entry.costly}
    for each in watch.status():
        detail = each.detail or state_problem(each.name)
        detail = detail or (OVERLOADED if each.name in starved else "")
        reports.append(
            DetectorReport(
                name=each.name,
                status=each.status,
                progress=each.progress,
                detail=WAITS_FOR_BACKBONE if each.status == "loading" else detail,
                shadow=each.shadow,
            )
        )
    return reports


def stopped(live: Sequence[str], shadow: Sequence[str], why: str) -> list[DetectorReport]:
    return [
        DetectorReport(name=name, status="unavailable", progress=0, detail=why, shadow=in_shadow)
        for sources, in_shadow in ((live, False), (shadow, True))
        for name in detector_names(sources)
    ]


def explained(reports: list[DetectorReport], backbone_problem: str) -> tuple[DetectorReport, ...]:
    """Those that wait for a backbone which cannot be had are unavailable."""
    failed = {"status": "unavailable", "detail": backbone_problem}
    return tuple(
        each.model_copy(update=failed)
        if backbone_problem and each.detail == WAITS_FOR_BACKBONE
        else each
        for each in reports
    )
