"""The inner modules of ONNX Runtime that programs import. The C library lies here too, where genai looks."""
