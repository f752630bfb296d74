"""The accuracy of Tenspeed's quantiser beside ONNX Runtime's, on real weights and real data."""
