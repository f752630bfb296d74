"""ONNX Runtime's `extra_options`: each is honoured or refused."""

from collections.abc import Mapping
from typing import Any

# None stands for a default that depends on the method or the type.
_DEFAULTS: dict[str, Any] = {
    "ActivationSymmetric": False,
    "AddQDQPairToWeight": False,
    "CalibMovingAverage": False,
    "CalibPercentile": 99.999,
    "CalibStridedMinMax": 0,
    "CalibTensorRangeSymmetric": False,
    "DedicatedQDQPair": False,
    "EnableSubgraph": False,
    "ForceQuantizeNoInputCheck": False,
    "MatMulConstBOnly": None,
    "MinimumRealRange": 0.0,
    "OpTypesToExcludeOutputQuantization": (),
    "QDQKeepRemovableActivations": False,
    "WeightSymmetric": None,
}
# These steer ONNX Runtime's own bookkeeping, or qualify an option that is refused.
_WITHOUT_EFFECT = {
    "CalibMaxIntermediateOutputs",
    "CalibMovingAverageConstant",
    "DefaultTensorType",
    "DisableShapeInference",
    "SmoothQuantAlpha",
    "SmoothQuantFolding",
}
_ALWAYS_ON = {"QuantizeBias"}


def read_extra_options(given: Mapping[str, Any] | None, **defaults: bool) -> dict[str, Any]:
    """Every honoured option with its value. Any other may be given only as switched off."""
    options = _DEFAULTS | defaults
    for key, value in (given or {}).items():
        if value is None or key in _WITHOUT_EFFECT:
            continue
        if key in options:
            options[key] = value
        elif bool(value) != (key in _ALWAYS_ON):
            raise NotImplementedError(f"extra_options must be among {', '.join(_DEFAULTS)}, got {key}={value!r}")
    if not 0 < options["CalibPercentile"] <= 100:
        raise ValueError(f"CalibPercentile must be above 0 and at most 100, got {options['CalibPercentile']}")
    if not 0 <= options["MinimumRealRange"] < 1e38:
        raise ValueError(f"MinimumRealRange must be finite and not negative, got {options['MinimumRealRange']}")
    return options
