"""The parts of ONNX Runtime's tools for model files that other libraries import."""
