"""Runs other people's programs unchanged, on ONNX Runtime and on the drop-in, and compares results and times."""
