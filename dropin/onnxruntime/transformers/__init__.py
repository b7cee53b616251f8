"""The parts of ONNX Runtime's tools for transformers that other libraries import."""
