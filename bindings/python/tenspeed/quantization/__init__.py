"""Writes models in lower precision. The names, arguments and submodules are those of `onnxruntime.quantization`."""

from tenspeed.quantization.calibrate import CalibrationDataReader, CalibrationMethod
from tenspeed.quantization.float16 import convert_float_to_float16, quantize_float16
from tenspeed.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer
from tenspeed.quantization.quant_utils import QuantFormat, QuantizationMode, QuantType
from tenspeed.quantization.quantize import (
    DynamicQuantConfig,
    StaticQuantConfig,
    quantize,
    quantize_dynamic,
    quantize_static,
)
from tenspeed.quantization.shape_inference import quant_pre_process

__all__ = [
    "CalibrationDataReader",
    "CalibrationMethod",
    "DefaultWeightOnlyQuantConfig",
    "DynamicQuantConfig",
    "MatMulNBitsQuantizer",
    "QuantFormat",
    "QuantType",
    "QuantizationMode",
    "StaticQuantConfig",
    "convert_float_to_float16",
    "quant_pre_process",
    "quantize",
    "quantize_dynamic",
    "quantize_float16",
    "quantize_static",
]
