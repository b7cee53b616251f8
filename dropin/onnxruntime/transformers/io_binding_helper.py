"""Between the names of types in a NodeArg, and NumPy's, PyTorch's and ONNX's types."""

import functools
from typing import Any

import numpy as np
from frit import InferenceSession, NodeArg, _dtypes
from numpy.typing import DTypeLike

from .._missing import missing

_BY_NAME = {f"tensor({kind.name})": kind for kind in _dtypes.BY_CODE.values() if kind is not _dtypes.STRING}


def _kind(ort_type: str) -> _dtypes.ElementType:
    if ort_type not in _BY_NAME:
        raise ValueError(f"{ort_type} is not a tensor of numbers")
    return _BY_NAME[ort_type]


def _type_of(ports: list[NodeArg], name: str) -> str:
    for port in ports:
        if port.name == name:
            return port.type
    raise ValueError(f"'{name}' is not among {', '.join(port.name for port in ports)}")


def _types(session: InferenceSession) -> list[tuple[str, str]]:
    return [(port.name, port.type) for port in session.get_inputs() + session.get_outputs()]


@functools.cache
def _torch_type(dtype: np.dtype[Any]) -> Any:
    import torch

    # PyTorch's types have the names of NumPy's and ml_dtypes'.
    if not hasattr(torch, dtype.name):
        raise ValueError(f"PyTorch has no type {dtype.name}")
    return getattr(torch, dtype.name)


class TypeHelper:
    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_inputs(), name)

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_outputs(), name)

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return _kind(ort_type).numpy.type

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return _kind(ort_type).code

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return _torch_type(_kind(ort_type).numpy)

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: DTypeLike) -> Any:
        return _torch_type(np.dtype(numpy_type))

    @staticmethod
    def torch_type_to_numpy_type(torch_type: object) -> Any:
        for kind in _BY_NAME.values():
            if str(torch_type) == f"torch.{kind.numpy.name}":
                return kind.numpy.type
        raise ValueError(f"ONNX has no type {torch_type}")

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return {name: TypeHelper.ort_type_to_numpy_type(text) for name, text in _types(ort_session)}

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        return {name: TypeHelper.ort_type_to_onnx_type(text) for name, text in _types(ort_session)}

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return {name: TypeHelper.ort_type_to_torch_type(text) for name, text in _types(ort_session)}


_BIND = "bind the tensors with InferenceSession.io_binding()"
CudaSession = missing("CudaSession", _BIND)
GpuBinding = missing("GpuBinding", _BIND)
GpuBindingManager = missing("GpuBindingManager", _BIND)
IOBindingHelper = missing("IOBindingHelper", _BIND)
