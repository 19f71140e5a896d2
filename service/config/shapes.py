"""Zones and masks as users write them: rectangles and polygons, in shares of the picture."""

import math
from itertools import combinations
from typing import Annotated, Any

from pydantic import BeforeValidator

from oddframe.models.core.types import Line, Polygon

MAX_SHAPES = 32
MAX_CORNERS = 64
_SHORTEST_LINE = 0.01

Point = tuple[float, float]

_FORMS = "write [left, top, right, bottom], or three or more corners as [[x, y], [x, y], [x, y]]"


def parse_shapes(given: Any) -> tuple[Polygon, ...]:
    """One shape may stand for a list of one. Raises `ValueError` with the remedy."""
    if not _is_list(given):
        raise ValueError(f"expected a list of shapes; for each, {_FORMS}")
    shapes = [given] if given and (not _is_list(given[0]) or _is_point(given[0])) else given
    if len(shapes) > MAX_SHAPES:
        raise ValueError(f"there are {len(shapes)} shapes; join some, to make {MAX_SHAPES} at most")
    polygons = []
    for number, shape in enumerate(shapes, 1):
        try:
            polygons.append(_polygon(shape))
        except ValueError as error:
            raise ValueError(f"shape {number}: {error}") from None
    return tuple(polygons)


Shapes = Annotated[tuple[Polygon, ...], BeforeValidator(parse_shapes)]


def _polygon(shape: Any) -> Polygon:
    if _is_list(shape) and len(shape) == 4 and not any(map(_is_list, shape)):
        left, top, right, bottom = map(_share, shape)
        if left >= right or top >= bottom:
            raise ValueError(
                "a rectangle is [left, top, right, bottom], not a width and a height; "
                "make right greater than left, and bottom than top"
            )
        return ((left, top), (right, top), (right, bottom), (left, bottom))
    if not (_is_list(shape) and len(shape) >= 3 and all(map(_is_point, shape))):
        raise ValueError(_FORMS)
    # Drawing tools repeat the first corner at the end.
    if len(shape) > MAX_CORNERS + (shape[0] == shape[-1]):
        raise ValueError(f"it has {len(shape)} corners; use {MAX_CORNERS} at most")
    points = [(_share(x), _share(y)) for x, y in shape]
    sides = [(a, b) for a, b in zip(points, points[1:] + points[:1], strict=True) if a != b]
    # Corners in reading order make a bow tie, which would leave half of a mask open.
    if any(_parts(one, other) and _parts(other, one) for one, other in combinations(sides, 2)):
        raise ValueError("its sides cross; list the corners in the order of a walk round it")
    if abs(sum(_turn(points[0], *side) for side in sides)) < 1e-9:
        raise ValueError("its corners lie on a line; give it some width")
    return tuple(start for start, _ in sides)


def _line(given: Any) -> Line:
    if not (_is_list(given) and len(given) == 2 and all(map(_is_point, given))):
        raise ValueError("write a line's two ends, as [[x, y], [x, y]]")
    start, end = ((_share(x), _share(y)) for x, y in given)
    if math.dist(start, end) < _SHORTEST_LINE:
        raise ValueError("its ends are at one place; move them apart")
    return start, end


Shape = Annotated[Polygon, BeforeValidator(_polygon)]
LineShape = Annotated[Line, BeforeValidator(_line)]


def _share(value: Any) -> float:
    try:
        share = float(str(value))
    except ValueError:
        raise ValueError("each value must be a number from 0 to 1, such as 0.25") from None
    if not 0 <= share <= 1:
        raise ValueError(
            f"{share:g} is not from 0 to 1; use shares of the picture, not pixels or percent: "
            "divide x by the width and y by the height"
        )
    return share


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _is_point(value: Any) -> bool:
    return _is_list(value) and len(value) == 2 and not any(map(_is_list, value))


def _turn(a: Point, b: Point, c: Point) -> float:
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def _parts(line: tuple[Point, Point], ends: tuple[Point, Point]) -> bool:
    return _turn(*line, ends[0]) * _turn(*line, ends[1]) < -1e-18
