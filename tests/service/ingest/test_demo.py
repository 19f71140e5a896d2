import numpy as np

from oddframe.models.core.settings import PipelineSettings
from oddframe.models.pipeline.engine import Engine
from oddframe.service.ingest.demo import FIRST_SPRINT_S, SPRINT_EVERY_S, SPRINT_S, demo_clips


def test_scene_alerts_on_each_sprint_and_on_nothing_else():
    engine = Engine()
    watch = engine.pipeline(PipelineSettings(detectors=("scene",)), {})
    opened = [
        change.incident
        for clip in demo_clips(150)
        for change in engine.process([(watch, clip)])[0].changes
        if change.type == "opened"
    ]

    assert [incident.kind for incident in opened] == ["anomaly", "anomaly"]
    sprints_s = FIRST_SPRINT_S + SPRINT_EVERY_S * np.arange(2)
    delays_s = [incident.opened_s for incident in opened] - sprints_s
    assert np.all((delays_s > 0) & (delays_s < SPRINT_S))
