"""Integer quantisation, with the activations' grids found in each run or fixed by samples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tenspeed._providers import Providers, read_choices
from tenspeed.quantization._extra_options import read_extra_options
from tenspeed.quantization._job import FilePath, Job, ModelInput, Names, Progress, Samples, name_list, one_of
from tenspeed.quantization.calibrate import CalibrationMethod
from tenspeed.quantization.quant_utils import QuantFormat, QuantType

_BYTES = (QuantType.QInt8, QuantType.QUInt8)
_WORDS = (QuantType.QInt16, QuantType.QUInt16)
_NIBBLES = (QuantType.QInt4, QuantType.QUInt4)
_SIGNED = (QuantType.QInt4, QuantType.QInt8, QuantType.QInt16)
_METHODS = (CalibrationMethod.MinMax, CalibrationMethod.Entropy, CalibrationMethod.Percentile)


def _integer_format(kind: QuantType, symmetric: object, reduced: object, extra: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "dtype": kind.tensor_type,
        "symmetric": kind in _SIGNED if symmetric is None else bool(symmetric),
        "reduced": bool(reduced),
        "least_span": float(extra["MinimumRealRange"]),
    }


def quantize_dynamic(
    model_input: ModelInput,
    model_output: FilePath,
    op_types_to_quantize: Names = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Names = None,
    nodes_to_exclude: Names = None,
    use_external_data_format: bool = False,
    extra_options: Mapping[str, Any] | None = None,
    *,
    progress: Progress = None,
) -> None:
    """Rounds the weights to 8 bits, and has each run round the activations that meet them. It suits transformers."""
    weight_type = one_of("weight_type", weight_type, *_BYTES)
    extra = read_extra_options(extra_options, MatMulConstBOnly=True)
    job = Job(model_input, progress, model_output)
    options = {
        "nodes": {
            "op_types": name_list("op_types_to_quantize", op_types_to_quantize),
            "only": job.nodes("nodes_to_quantize", nodes_to_quantize),
            "excluded": job.nodes("nodes_to_exclude", nodes_to_exclude),
        },
        "weights": _integer_format(weight_type, extra["WeightSymmetric"], reduce_range, extra),
        "per_channel": bool(per_channel),
        "constant_weights_only": bool(extra["MatMulConstBOnly"]),
        "in_subgraphs": bool(extra["EnableSubgraph"]),
    }
    job.expect_changes(job.native.quantize_dynamic(options))
    job.save(model_output, use_external_data_format)


def quantize_static(
    model_input: ModelInput,
    model_output: FilePath,
    calibration_data_reader: Samples | None = None,
    quant_format: QuantFormat = QuantFormat.QDQ,
    op_types_to_quantize: Names = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    activation_type: QuantType = QuantType.QInt8,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Names = None,
    nodes_to_exclude: Names = None,
    use_external_data_format: bool = False,
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax,
    calibration_providers: Providers | None = None,
    extra_options: Mapping[str, Any] | None = None,
    calibration_cache_path: None = None,
    *,
    progress: Progress = None,
) -> None:
    """Rounds weights and activations to grids that the samples decide. It suits convolutional networks."""
    is_qdq = one_of("quant_format", quant_format, *QuantFormat) is QuantFormat.QDQ
    activation_type = one_of("activation_type", activation_type, *(_BYTES + _WORDS if is_qdq else _BYTES))
    weight_type = one_of("weight_type", weight_type, *(_BYTES + _WORDS + _NIBBLES if is_qdq else _BYTES))
    method = one_of("calibrate_method", calibrate_method, *_METHODS)
    extra = read_extra_options(extra_options, MatMulConstBOnly=False)
    if (activation_type, weight_type) == (QuantType.QInt8, QuantType.QUInt8):
        raise ValueError("QInt8 activations need signed weights, got weight_type QUInt8")
    if extra["EnableSubgraph"]:
        raise NotImplementedError("EnableSubgraph is for quantize_dynamic only")
    if calibration_cache_path is not None:
        raise NotImplementedError("calibration_cache_path must be None: ranges always come from the samples")

    job = Job(model_input, progress, model_output)
    options = {
        "nodes": {
            "op_types": name_list("op_types_to_quantize", op_types_to_quantize),
            "only": job.nodes("nodes_to_quantize", nodes_to_quantize),
            "excluded": job.nodes("nodes_to_exclude", nodes_to_exclude),
        },
        "activations": _integer_format(activation_type, extra["ActivationSymmetric"], False, extra),
        "weights": _integer_format(weight_type, extra["WeightSymmetric"], reduce_range, extra),
        "per_channel": bool(per_channel),
        "operator_form": not is_qdq,
        "constant_weights_only": bool(extra["MatMulConstBOnly"]),
        "forces_inputs": bool(extra["ForceQuantizeNoInputCheck"]),
        "keeps_activations": bool(extra["QDQKeepRemovableActivations"]),
        "keeps_float_weights": is_qdq and bool(extra["AddQDQPairToWeight"]),
        "dedicated_pairs": is_qdq and bool(extra["DedicatedQDQPair"]),
        "float_result_types": name_list(
            "OpTypesToExcludeOutputQuantization", extra["OpTypesToExcludeOutputQuantization"]
        ),
        "calibration": {
            "method": method.value,
            "percentile": float(extra["CalibPercentile"]),
            "averages": method is CalibrationMethod.MinMax and bool(extra["CalibMovingAverage"]),
            "symmetric": bool(extra["CalibTensorRangeSymmetric"]),
        },
    }
    for name, provider_options in read_choices(calibration_providers, None).items():
        job.native.add_provider(name, provider_options)
    if extra["CalibStridedMinMax"]:
        # Such a reader waits to be told its range. Samples need not fit in memory here, so one stride takes all.
        reader: Any = calibration_data_reader
        reader.set_range(start_index=0, end_index=len(reader))
    job.add_samples(calibration_data_reader)
    job.expect_changes(job.native.quantize_static(options))
    job.save(model_output, use_external_data_format)


@dataclass
class DynamicQuantConfig:
    """Arguments of `quantize_dynamic`."""

    weight_type: QuantType = QuantType.QInt8
    op_types_to_quantize: Names = None
    nodes_to_quantize: Names = None
    nodes_to_exclude: Names = None
    per_channel: bool = False
    reduce_range: bool = False
    use_external_data_format: bool = False
    extra_options: Mapping[str, Any] | None = None


@dataclass
class StaticQuantConfig:
    """Arguments of `quantize_static`."""

    calibration_data_reader: Samples
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax
    quant_format: QuantFormat = QuantFormat.QDQ
    activation_type: QuantType = QuantType.QInt8
    weight_type: QuantType = QuantType.QInt8
    op_types_to_quantize: Names = None
    nodes_to_quantize: Names = None
    nodes_to_exclude: Names = None
    per_channel: bool = False
    reduce_range: bool = False
    use_external_data_format: bool = False
    calibration_providers: Providers | None = None
    extra_options: Mapping[str, Any] | None = None


def quantize(
    model_input: ModelInput,
    model_output: FilePath,
    quant_config: DynamicQuantConfig | StaticQuantConfig,
    *,
    progress: Progress = None,
) -> None:
    """Calls the function that the config is for."""
    if isinstance(quant_config, StaticQuantConfig):
        quantize_static(model_input, model_output, **vars(quant_config), progress=progress)
    elif isinstance(quant_config, DynamicQuantConfig):
        quantize_dynamic(model_input, model_output, **vars(quant_config), progress=progress)
    else:
        raise TypeError(f"quant_config must be a DynamicQuantConfig or a StaticQuantConfig, got {quant_config!r}")
