"""Conversion from float32 to float16."""

from collections.abc import Iterable
from typing import Any

from tenspeed.quantization._job import FilePath, Job, ModelInput, Names, Progress, Samples, name_list

_LEAST = 5.96e-08
_LARGEST = 65504.0


def quantize_float16(
    model_input: ModelInput,
    model_output: FilePath,
    calibration_data_reader: Samples | None = None,
    *,
    keep_io_types: bool | Iterable[str] = False,
    op_block_list: Names = None,
    node_block_list: Names = None,
    use_external_data_format: bool = False,
    progress: Progress = None,
) -> None:
    """Converts each node that is not blocked, and does not come near overflow in its weights or on the samples.

    `keep_io_types` keeps all inputs and outputs in float32, or the ones that it names.
    """
    job = Job(model_input, progress, model_output)
    blocked = job.nodes("node_block_list", node_block_list)
    job.expect_changes(_convert(job, calibration_data_reader, keep_io_types, op_block_list, blocked, _LEAST, _LARGEST))
    job.save(model_output, use_external_data_format)


def convert_float_to_float16(
    model: ModelInput,
    min_positive_val: float = _LEAST,
    max_finite_val: float = _LARGEST,
    keep_io_types: bool | Iterable[str] = False,
    disable_shape_infer: bool = False,
    op_block_list: Names = None,
    node_block_list: Names = None,
    *,
    calibration_data_reader: Samples | None = None,
    progress: Progress = None,
) -> Any:
    """The same with ONNX Runtime's interface. It returns a new ModelProto, and so needs the onnx package."""
    if not 0 <= min_positive_val <= max_finite_val <= _LARGEST:
        raise ValueError(
            f"expected 0 <= min_positive_val <= max_finite_val <= 65504, got {min_positive_val} and {max_finite_val}"
        )
    job = Job(model, progress)
    blocked = job.nodes("node_block_list", node_block_list)
    limits = float(min_positive_val), float(max_finite_val)
    job.expect_changes(_convert(job, calibration_data_reader, keep_io_types, op_block_list, blocked, *limits))
    return job.as_proto()


def _convert(
    job: Job,
    samples: Samples | None,
    keep_io_types: bool | Iterable[str],
    blocked_types: Names,
    blocked_nodes: list[str],
    least: float,
    largest: float,
) -> int:
    ports = job.native.port_names()
    if isinstance(keep_io_types, Iterable):
        kept = name_list("keep_io_types", keep_io_types)
    else:
        kept = ports if keep_io_types else []
    if unknown := sorted(set(kept).difference(ports)):
        raise ValueError(f"keep_io_types must name some of {ports}, got {unknown}")
    if samples is not None:
        job.add_samples(samples)
    return job.native.convert_to_float16(
        {
            "kept_ports": kept,
            "blocked_types": None if blocked_types is None else name_list("op_block_list", blocked_types),
            "blocked_nodes": blocked_nodes,
            "least_magnitude": least,
            "largest_magnitude": largest,
        }
    )
