"""An ONNX inference engine with ONNX Runtime's interface: `import tenspeed as ort`."""

from tenspeed import _native, capi
from tenspeed._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
)
from tenspeed._providers import get_available_providers, get_device
from tenspeed._session import InferenceSession, ModelMetadata, NodeArg

__version__ = _native.version()

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "capi",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
