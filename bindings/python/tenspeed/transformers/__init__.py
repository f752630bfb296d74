"""The parts of `onnxruntime.transformers` that programs need to run and export models."""
