"""The weakly supervised methods, by what each adds to a one-layer clip classifier."""

from dataclasses import dataclass

from oddframe.models.detectors.smoothing import SCALES

ATTENTION_CLIPS = 32
# Added to a distance before its logarithm is taken. Rows have a total variance of 1.
LEAST_DISTANCE = 0.05


@dataclass(frozen=True, slots=True)
class Design:
    """The shape of one weakly supervised network.

    The hidden layer also reads the mean of the `memory_clips` before this one, and how this one
    differs from the mean of the `contrast_clips` before it. The score reads the length of that
    difference too. A first clip stands in for its own past.

    `scales` are the windows of MCR's means, which trail the clip if `causal` and are centred on
    it if not. If the event is `lasting`, a lone clip of it is trained as normal, and the time
    before the video counts as calm.
    """

    memory_clips: int = 0
    contrast_clips: int = 0
    scales: tuple[int, ...] = ()
    causal: bool = True
    lasting: bool = False
    source: str = ""


DESIGNS = {
    "mil": Design(source="Sultani et al., CVPR 2018"),
    "arnet": Design(source="Wan et al., ICME 2020"),
    "mcr": Design(scales=SCALES, source="Gong et al., ICME 2022, made causal"),
    "mcr-offline": Design(scales=(3, 5, 7), causal=False, source="Gong et al., ICME 2022"),
    "mcr-lasting": Design(scales=SCALES, lasting=True, source="This project, after Gong et al."),
    "cunet": Design(memory_clips=5, source="Zhang et al., CVPR 2023"),
    "cu-mcr": Design(memory_clips=31, contrast_clips=31, scales=SCALES, source="This project"),
}
