"""ONNX Runtime's offline optimiser, as a step that programs can keep."""

import os
import warnings

import onnx

from .onnx_model import OnnxModel


def optimize_model(input: str | os.PathLike[str] | onnx.ModelProto, *settings: object, **named: object) -> OnnxModel:
    """Gives the model as it is, since Frit fuses when it loads one."""
    warnings.warn("this onnxruntime is Frit, which fuses at load time; the model is left as it is", stacklevel=2)
    return OnnxModel(input if isinstance(input, onnx.ModelProto) else onnx.load(input))
