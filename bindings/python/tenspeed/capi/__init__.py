"""The modules that programs written for ONNX Runtime import from."""

from tenspeed.capi import onnxruntime_inference_collection, onnxruntime_pybind11_state

__all__ = ["onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
