"""Races Tenspeed against ONNX Runtime on seven architectures: `python -m bench`."""
