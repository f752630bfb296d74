"""Weights of a few bits, with a scale for each block of a column."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tenspeed.quantization._job import FilePath, Job, ModelInput, Names, Progress, name_list, one_of
from tenspeed.quantization.quant_utils import QuantFormat

_BLOCK_AXES = {"MatMul": 0, "Gemm": 0, "Gather": 1}


@dataclass
class DefaultWeightOnlyQuantConfig:
    block_size: int = 128
    is_symmetric: bool = False
    accuracy_level: int | None = None
    """4 lets an engine round the activations to 8 bits, which is the fastest."""
    quant_format: QuantFormat = QuantFormat.QOperator
    op_types_to_quantize: Names = None
    """Of MatMul, Gemm and Gather; MatMul by default."""
    quant_axes: Iterable[tuple[str, int]] | None = None
    bits: int = 4
    channel_wised_quantize: bool = False


class _Result:
    """The model as it is now, with its weights still in files."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def save_model_to_file(self, output_path: FilePath, use_external_data_format: bool = False) -> None:
        if "model" not in vars(self):
            self._job.save(output_path, use_external_data_format)
        else:  # The caller may have edited the ModelProto.
            Job(self.model, None).save(output_path, use_external_data_format)

    @cached_property
    def model(self) -> Any:
        """A ModelProto, which needs the onnx package and the memory for all weights."""
        return self._job.as_proto()


class MatMulNBitsQuantizer:
    """Call `process()`, and then `model.save_model_to_file(path)`. An `algo_config` replaces the arguments it has."""

    def __init__(
        self,
        model: ModelInput,
        bits: int = 4,
        block_size: int = 128,
        is_symmetric: bool = False,
        accuracy_level: int | None = None,
        nodes_to_exclude: Names = None,
        nodes_to_include: Names = None,
        quant_format: QuantFormat = QuantFormat.QOperator,
        op_types_to_quantize: Names = None,
        quant_axes: Iterable[tuple[str, int]] | None = None,
        channel_wised_quantize: bool = False,
        algo_config: DefaultWeightOnlyQuantConfig | None = None,
        *,
        progress: Progress = None,
    ) -> None:
        self.algo_config = algo_config or DefaultWeightOnlyQuantConfig(
            block_size,
            is_symmetric,
            accuracy_level,
            quant_format,
            op_types_to_quantize,
            quant_axes,
            bits,
            channel_wised_quantize,
        )
        self._job = Job(model, progress)
        self.nodes_to_exclude = set(self._job.nodes("nodes_to_exclude", nodes_to_exclude))
        self.nodes_to_include = set(self._job.nodes("nodes_to_include", nodes_to_include))
        self.model = _Result(self._job)

    def process(self) -> None:
        config = self.algo_config
        if not isinstance(config, DefaultWeightOnlyQuantConfig):
            raise NotImplementedError(f"algo_config must be a DefaultWeightOnlyQuantConfig, got {config!r}")
        if config.channel_wised_quantize:
            raise NotImplementedError("channel_wised_quantize must be False")
        if not dict(config.quant_axes or ()).items() <= _BLOCK_AXES.items():
            raise NotImplementedError(f"quant_axes must be among {_BLOCK_AXES}, got {config.quant_axes}")
        if config.accuracy_level not in (None, *range(5)):
            raise ValueError(f"accuracy_level must be from 0 to 4, got {config.accuracy_level!r}")
        op_types = name_list("op_types_to_quantize", config.op_types_to_quantize) or ["MatMul"]
        options = {
            "nodes": {"op_types": op_types, "only": [], "excluded": self.nodes_to_exclude},
            "included": self.nodes_to_include,
            "bits": operator.index(config.bits),
            "block_size": operator.index(config.block_size),
            "symmetric": bool(config.is_symmetric),
            "accuracy_level": int(config.accuracy_level or 0),
            "qdq_form": one_of("quant_format", config.quant_format, *QuantFormat) is QuantFormat.QDQ,
        }
        self._job.expect_changes(self._job.native.quantize_blocks(options))
        self.model = _Result(self._job)
