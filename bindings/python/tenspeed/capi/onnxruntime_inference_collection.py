"""The session's classes, where ONNX Runtime has them."""

from tenspeed._devices import OrtDevice
from tenspeed._io_binding import IOBinding
from tenspeed._ort_value import OrtValue
from tenspeed._session import InferenceSession

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtDevice", "OrtValue", "Session"]
