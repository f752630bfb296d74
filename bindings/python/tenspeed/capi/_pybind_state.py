"""ONNX Runtime's other name for onnxruntime_pybind11_state."""

from typing import Any

from tenspeed.capi import onnxruntime_pybind11_state


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(onnxruntime_pybind11_state, name)
