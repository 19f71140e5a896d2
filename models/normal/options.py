"""What a user may choose when training a normal-only method."""

from dataclasses import dataclass
from enum import StrEnum


class Measure(StrEnum):
    """`error`: the mean error of the worst region. `psnr`: the whole picture's PSNR, negated."""

    ERROR = "error"
    PSNR = "psnr"


@dataclass(frozen=True, slots=True)
class Options:
    """`steps` of 0 leaves the network untrained. `variant` holds one method's own choices."""

    steps: int | None = None
    strides: tuple[int, ...] = (1,)
    score: Measure = Measure.ERROR
    refeed: bool = False
    variant: tuple[tuple[str, str], ...] = ()
