"""What a user may choose when training a normal-only method."""

from dataclasses import dataclass
from enum import StrEnum


class Measure(StrEnum):
    """How a map of errors is scored: by its worst region, or by its PSNR, negated."""

    ERROR = "error"
    PSNR = "psnr"


@dataclass(frozen=True, slots=True)
class Options:
    """A user's choices. `steps` of 0 trains nothing, and `variant` holds a method's own."""

    steps: int | None = None
    strides: tuple[int, ...] = (1,)
    score: Measure = Measure.ERROR
    refeed: bool = False
    variant: tuple[tuple[str, str], ...] = ()
