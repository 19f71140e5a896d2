"""The normal-only methods by name. Listing them loads no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, cast

from oddframe.models.core.errors import UserError

if TYPE_CHECKING:
    from oddframe.models.training.normal.method import Method

_CLASSES = {
    "pca": "reconstruction.Pca",
    "conv-ae": "reconstruction.ConvAutoencoder",
    "contractive-ae": "reconstruction.ContractiveAutoencoder",
    "denoising-ae": "reconstruction.DenoisingAutoencoder",
    "adversarial-ae": "reconstruction.AdversarialAutoencoder",
    "alocc": "adversarial.Alocc",
    "ganomaly": "adversarial.Ganomaly",
    "cross-channel-gan": "adversarial.CrossChannelGan",
    "convlstm-ae": "prediction.ConvLstmAutoencoder",
    "composite-lstm": "prediction.CompositeLstm",
    "future-frame": "prediction.FutureFramePrediction",
    "deep-anomaly": "density.DeepAnomaly",
    "motion-vectors": "density.MotionVectorHistograms",
    "dynamic-sparse": "sparse_coding.DynamicSparseCoding",
    "tsc": "sparse_coding.TemporallyCoherentCoding",
    "srnn": "sparse_coding.StackedRnn",
    "anomalynet": "sparse_coding.AnomalyNet",
    "ssmtl": "ssmtl.Ssmtl",
}


def normal_methods() -> list[str]:
    return sorted(_CLASSES)


def normal_method(name: str) -> "type[Method]":
    if name not in _CLASSES:
        raise UserError(f"This oddframe has no {name!r} among its methods. Upgrade oddframe.")
    module, _, own = _CLASSES[name].partition(".")
    return cast("type[Method]", getattr(import_module(f"{__package__}.{module}"), own))
