"""Tiny models for trying out an installation. They are made when asked for, which needs the onnx package."""

import functools
import tempfile
from pathlib import Path

_GRAPHS = {
    "mul_1.onnx": "mul (float[3, 2] X) => (float[3, 2] Y) <float[3, 2] W = {1, 2, 3, 4, 5, 6}> { Y = Mul(X, W) }",
    "sigmoid.onnx": "sigmoid (float[3, 4, 5] x) => (float[3, 4, 5] y) { y = Sigmoid(x) }",
}


@functools.cache
def _folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory()


def get_example(name: str) -> str:
    """The path of the model, which lasts as long as the process."""
    if name not in _GRAPHS:
        raise FileNotFoundError(f"there is no example '{name}'; Frit has {' and '.join(_GRAPHS)}")
    import onnx.parser

    path = Path(_folder().name, name)
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {_GRAPHS[name]}'), path)
    return str(path)
