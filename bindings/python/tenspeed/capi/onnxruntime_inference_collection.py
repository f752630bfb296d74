"""The session class, where ONNX Runtime has it."""

from tenspeed._session import InferenceSession

__all__ = ["InferenceSession"]
