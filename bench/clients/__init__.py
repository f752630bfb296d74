"""Libraries written for ONNX Runtime, each run unchanged on both engines."""
