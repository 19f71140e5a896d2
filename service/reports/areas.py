"""Where in the picture a camera's false alerts come from, and whether an ignore zone would do.

The area is drawn round the alerts that cover the spot which most false alerts share. It takes in
the way that their things went, as far as that is on record. Ways expire with the
video, and an older alert has just the boxes of its peak.

Alerts from before the camera was reset or turned show another view, and those in places that are
not watched any more cannot come again, so both are left out.
"""

from collections.abc import Sequence
from datetime import date

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from oddframe.models.core.settings import Zones
from oddframe.models.core.types import Box, Cells
from oddframe.models.video.zones import masked_cells, watched_cells
from oddframe.service.config.camera import Camera
from oddframe.service.reports.building import day_edges
from oddframe.service.store import reports as stored
from oddframe.service.store.database import Database

# Cells to a side, so that an area's edges are whole percents.
_SIDE = 100
_LEAST_ALERTS = 3
# Under a half, so that the larger of two spots is offered first.
_LEAST_SHARE = 0.4
_MOST_OF_VIEW = 1 / 3
# Shares of an alert's boxes. A zone that takes a little of a real one may already hide it.
_INSIDE, _TOUCHES = 0.75, 0.1
_EDGE_PERCENTILE = 10
_SHOWN_BOXES = 100
_FOREVER_US = 1 << 62


class FalseAlertArea(BaseModel):
    """Of the latest 500 false alerts in the period that have a box in the present, watched view."""

    alerts: int
    boxes: list[Box] = Field(description="Of the latest, in shares of the picture.")
    pictured_alert: str | None = Field(description="The id of one that has a picture.")
    area: Box | None = Field(default=None, description="An ignore zone to consider, if any.")
    why_not: str = Field(default="", description="Why there is no `area`.")
    false_inside: int = 0
    real_inside: int = Field(default=0, description="Real alerts that touch it, of any date.")
    rules: list[str] = Field(default=[], description="Those that it would partly blind.")


def false_alert_area(
    database: Database, camera: Camera, since: date, until: date, timezone: str | None = None
) -> FalseAlertArea:
    edges = day_edges(since, until, timezone or camera.timezone)
    with database.read() as db:
        view_us = max(round(camera.reset_at_s * 1e6), stored.last_turned_us(db, camera.id))
        within = max(view_us, edges[0]), edges[-1]
        false = stored.read_boxes(db, camera.id, "false_alarm", within)
        real = stored.read_boxes(db, camera.id, "real", (view_us, _FOREVER_US))
    watched = _cells_of(Zones(camera.watch_zones, camera.ignore_zones, camera.privacy_masks))
    false = [each for each in false if _share(_drawn(each[1]), watched) > 1 - _INSIDE]
    result = FalseAlertArea(
        alerts=len(false),
        boxes=[box for _, boxes in false for box in boxes][:_SHOWN_BOXES],
        pictured_alert=next((id for id, _ in false if id), None),
    )
    if len(false) < _LEAST_ALERTS:
        result.why_not = "too few false alerts in the watched view to tell where they come from"
        return result
    covered = [_drawn(boxes) & watched for _, boxes in false]
    area = _around_peak([boxes for _, boxes in false], np.sum(covered, axis=0))
    zone = _drawn([area])
    inside = sum(_share(cells, zone) >= _INSIDE for cells in covered)
    if _share(watched, zone) > _MOST_OF_VIEW:
        result.why_not = "its false alerts cover too much of the view for an ignore zone"
    elif inside < max(_LEAST_ALERTS, _LEAST_SHARE * len(false)):
        result.why_not = "its false alerts are scattered, so an ignore zone would not help"
    else:
        result.area, result.false_inside = area, inside
        result.real_inside = sum(_share(_drawn(boxes), zone) >= _TOUCHES for _, boxes in real)
        result.rules = [name for name in camera.rules if (_rule_cells(camera, name) & zone).any()]
    return result


def _around_peak(alerts: Sequence[Sequence[Box]], heat: NDArray[np.int64]) -> Box:
    """A few large alerts must not widen it."""
    spot = np.unravel_index(heat.argmax(), heat.shape)[::-1]
    over = (c[(c[:, :2] <= spot).all(1) & (c[:, 2:] > spot).all(1)] for c in map(_in_cells, alerts))
    lows, highs = zip(*((c[:, :2].min(0), c[:, 2:].max(0)) for c in over if len(c)), strict=True)
    low = np.percentile(lows, _EDGE_PERCENTILE, axis=0, method="higher") - 1
    high = np.percentile(highs, 100 - _EDGE_PERCENTILE, axis=0, method="lower") + 1
    left, top, right, bottom = (np.clip([*low, *high], 0, _SIDE) / _SIDE).tolist()
    return left, top, right, bottom


def _rule_cells(camera: Camera, name: str) -> Cells:
    rule = camera.rules[name]
    if rule.line:
        return masked_cells([camera.lines[rule.line]], _SIDE, _SIDE)
    return _cells_of(Zones(watch=(camera.zones[rule.zone],) if rule.zone else ()))


def _cells_of(zones: Zones) -> Cells:
    hidden = masked_cells(zones.masks, _SIDE, _SIDE)
    cells = watched_cells(zones, hidden, _SIDE, _SIDE)
    return ~hidden if cells is None else cells


def _in_cells(boxes: Sequence[Box]) -> NDArray[np.int64]:
    return np.clip(np.round(np.multiply(boxes, _SIDE)), 0, _SIDE).astype(np.int64)


def _drawn(boxes: Sequence[Box]) -> Cells:
    cells = np.zeros((_SIDE, _SIDE), np.bool_)
    for left, top, right, bottom in _in_cells(boxes):
        cells[top:bottom, left:right] = True
    return cells


def _share(cells: Cells, within: Cells) -> float:
    return int((cells & within).sum()) / max(1, int(cells.sum()))
