"""Another name for the binding."""

from .onnxruntime_pybind11_state import *
