"""Tenspeed, under ONNX Runtime's name."""

from tenspeed.alias._modules import become_onnxruntime

become_onnxruntime(globals())
