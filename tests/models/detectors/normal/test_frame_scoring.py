"""From windows to scores: the parts of the normal-only methods that run live."""

import math
from dataclasses import asdict

import numpy as np
import onnx
import pytest

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.models.detectors.normal.calibration import (
    MAX_BOXES,
    RELEARN_STEPS,
    ErrorScale,
    ScoreCalibrator,
    error_of,
    fit_scale,
)
from oddframe.models.detectors.normal.graph import GRAPH, CheckpointGraph
from oddframe.models.detectors.normal.options import Measure
from oddframe.models.detectors.normal.windows import judge, window
from oddframe.models.video.clip import Span
from support.checkpoints import onnx_model

SPAN, BOX = Span(0, 0.4), (0.1, 0.1, 0.2, 0.2)
TRAINED = asdict(ErrorScale(2.0, 2.0))


@pytest.mark.parametrize("spread", [0, 0.01, 0.5, 3])
def test_usual_errors_stay_under_the_threshold_and_large_ones_are_printed_apart(spread):
    usual = np.random.default_rng(0).lognormal(-5, spread, 200)
    scale = fit_scale(usual)

    printed = [round(scale.value(scale.level * times), 8) for times in np.geomspace(0.2, 1e4, 60)]

    assert scale.value(usual.max()) < scale.value(scale.level) == 0.5
    assert printed == sorted(set(printed))
    assert scale.value(0) == 0
    assert printed[-1] < scale.value(3e38) <= 1


def test_calibration_gets_the_errors_back_from_the_default_scale():
    errors = np.geomspace(1e-6, 1e4, 30)

    assert [error_of(ErrorScale().value(error)) for error in errors] == pytest.approx(errors)


def test_the_mean_trails_and_a_gap_clears_it():
    calibrator = ScoreCalibrator(TRAINED, None, 2)
    values = [
        calibrator.score(SPAN, error, [BOX], learn=True).value for error in (4.0, 0.0, 0.0, 4.0)
    ]
    calibrator.flush()

    assert values == [0.75, 0.5, 0, 0.5]
    assert calibrator.score(SPAN, 0.0, [BOX], learn=True).boxes == ()
    assert calibrator.score(SPAN, 9.0, [BOX], learn=True).boxes == (BOX,)


@pytest.mark.parametrize(("usual", "level"), [(40.0, 50.0), (0.001, 2.0)])
def test_a_new_view_gets_a_new_scale_across_restarts_but_never_a_touchier_one(usual, level):
    calibrator = ScoreCalibrator(TRAINED, State(), 1)
    for _ in range(RELEARN_STEPS):
        calibrator.score(SPAN, 1e3, [BOX], learn=False)
        score = calibrator.score(SPAN, usual, [BOX], learn=True)
        assert (score.learning, score.value < score.threshold, score.boxes) == (True, True, ())
        calibrator = ScoreCalibrator(TRAINED, State(values=calibrator.values()), 1)

    after = calibrator.score(SPAN, level, [BOX], learn=True)
    assert (calibrator.progress(), after.learning, after.value) == (1, False, pytest.approx(0.5))


@pytest.mark.parametrize(
    "values", [{"scale": {"level": 0}}, {"scale": {"gain": 1}}, {"scale": 3}, {"usual": ["x"]}]
)
def test_another_detectors_state_is_refused(values):
    with pytest.raises(UserError):
        ScoreCalibrator(TRAINED, State(values=values), 1)


def test_an_error_that_is_no_number_is_no_score():
    with pytest.raises(UserError, match="nan"):
        ScoreCalibrator(TRAINED, None, 1).score(SPAN, math.nan, [], learn=True)


def test_a_window_at_the_start_of_a_run_mirrors_the_past_and_never_reads_ahead():
    frames = [np.full((1, 1, 1), number) for number in range(8)]

    def numbers(end):
        return window(frames, end, 5).ravel().tolist()

    assert numbers(6) == [2, 3, 4, 5, 6]
    assert numbers(2) == [2, 1, 0, 1, 2]
    assert numbers(1) == [1, 0, 1, 0, 1]
    assert numbers(0) == [0] * 5


def spots(*places):
    errors = np.zeros((60, 80), np.float32)
    for row, column, level in places:
        errors[row - 3 : row + 3, column - 3 : column + 3] = level
    return errors


def middles(boxes):
    return [(round(30 * (box[1] + box[3])), round(40 * (box[0] + box[2]))) for box in boxes]


def test_boxes_lie_on_the_worst_regions_worst_first():
    errors = spots((10, 10, 0.9), (40, 60, 1.0), (50, 20, 0.2))

    error, boxes = judge(errors, None, 0.06, Measure.ERROR)

    assert (error, middles(boxes)) == (pytest.approx(1), [(40, 60), (10, 10)])
    crowd = spots(*((30, column, 1) for column in range(6, 80, 12)))
    assert len(judge(crowd, None, 0.06, Measure.ERROR)[1]) == MAX_BOXES
    assert judge(spots(), None, 0.06, Measure.ERROR) == (0, [])


@pytest.mark.parametrize("measure", list(Measure))
def test_what_is_not_watched_gives_no_error_and_no_box(measure):
    watched = np.ones((30, 40), bool)
    watched[:, 20:] = False

    both = judge(spots((10, 10, 0.5), (40, 60, 9), (30, 41, 9)), watched, 0.06, measure)

    assert both == judge(spots((10, 10, 0.5)), None, 0.06, measure)


def test_psnr_goes_by_the_whole_picture_and_error_by_its_worst_region():
    haze, spot = spots() + 0.1, spots((10, 10, 1))

    def worse(measure):
        return max((haze, spot), key=lambda errors: judge(errors, None, 0.06, measure)[0])

    assert worse(Measure.PSNR) is haze
    assert worse(Measure.ERROR) is spot


def branching():
    return onnx_model("""
        g (bool flag) => (float y) {
            y = If<then_branch = a () => (float p) { p = Constant<value = float {1}>() },
                   else_branch = b () => (float q) { q = Constant<value = float {2}>() }>(flag)
        }""")


def reading_a_file():
    model = onnx_model()
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    model.graph.initializer[0].external_data.add(key="location", value="weights.bin")
    return model


def of_another_domain():
    model = onnx_model()
    model.graph.node[0].domain = "com.example"
    return model


@pytest.mark.parametrize("model", [branching, reading_a_file, of_another_domain])
def test_a_graph_that_is_more_than_plain_arithmetic_is_refused(model):
    with pytest.raises(UserError, match="loops, branches or names other files"):
        CheckpointGraph(State({GRAPH: np.frombuffer(model().SerializeToString(), np.uint8)}))
