"""Frit against ONNX Runtime on other people's models, and on single operators."""
