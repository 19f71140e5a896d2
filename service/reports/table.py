"""A report as CSV: a row for each camera and day."""

import csv
import io

from oddframe.service.reports.figures import Figures, Report
from oddframe.service.runtime.spreadsheet import as_text

_OF_CAMERA = ("camera", "name", "timezone", "false_alerts_per_day")
_OF_DAY = ("day", *Figures.model_fields)


def as_csv(report: Report) -> str:
    """A figure that is not known is an empty cell."""
    text = io.StringIO()
    rows = csv.writer(text)
    rows.writerow(_OF_CAMERA + _OF_DAY)
    for camera in report.cameras:
        own = [_cell(getattr(camera, name)) for name in _OF_CAMERA]
        rows.writerows(own + [_cell(getattr(day, name)) for name in _OF_DAY] for day in camera.days)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_text(value)
    return round(value, 6) if isinstance(value, float) else value
