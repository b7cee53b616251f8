"""Just enough of a binding to ONNX Runtime's C API to run a model, as one in another language would."""

import ctypes
import importlib.util
import math
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from common import Array, Feeds
from onnx import TensorProto, helper

# Positions in the function table, which never change.
ENTRIES = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "CreateSession": 7,
    "Run": 9,
    "CreateSessionOptions": 10,
    "SetIntraOpNumThreads": 24,
    "CreateTensorAsOrtValue": 48,
    "GetTensorMutableData": 51,
    "FillStringTensor": 52,
    "GetAllocatorWithDefaultOptions": 78,
    "ReleaseValue": 96,
    "GetStringTensorElementLength": 127,
    "GetStringTensorElement": 128,
    "RegisterCustomOpsLibrary_V2": 228,
    "GetTensorElementTypeAndShapeDataReference": 414,
}
API_VERSION = 24
WARNING = 2


def texts(strings: Any) -> Any:
    return (c_char_p * len(strings))(*(text.encode() for text in strings))


class Api:
    """The library that the package `onnxruntime` carries. The package itself is not imported."""

    def __init__(self) -> None:
        spec = importlib.util.find_spec("onnxruntime")
        assert spec is not None and spec.origin is not None
        library = ctypes.CDLL(next(Path(spec.origin).parent.glob("capi/libonnxruntime.so*")))
        library.OrtGetApiBase.restype = POINTER(ctypes.CFUNCTYPE(POINTER(c_void_p), c_int))
        self.table = library.OrtGetApiBase()[0](API_VERSION)
        self.env = self.create("CreateEnv", WARNING, b"client")
        self.allocator = self.create("GetAllocatorWithDefaultOptions")

    def entry(self, name: str, result: Any) -> Any:
        return ctypes.CFUNCTYPE(result)(self.table[ENTRIES[name]])

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.entry(name, c_void_p)(*arguments):
            raise RuntimeError(self.entry("GetErrorMessage", c_char_p)(c_void_p(status)).decode())

    def create(self, name: str, *arguments: Any) -> c_void_p:
        result = c_void_p()
        self.call(name, *arguments, byref(result))
        return result

    def to_value(self, array: Array) -> c_void_p:
        is_text = array.dtype.kind in "OU"
        code = TensorProto.STRING if is_text else helper.np_dtype_to_tensor_dtype(array.dtype)
        shape = (c_int64 * array.ndim)(*array.shape)
        value = self.create("CreateTensorAsOrtValue", self.allocator, shape, c_size_t(array.ndim), code)
        if is_text:
            self.call("FillStringTensor", value, texts(array.ravel()), c_size_t(array.size))
        else:
            ctypes.memmove(self.create("GetTensorMutableData", value), array.tobytes(), array.nbytes)
        return value

    def to_array(self, value: c_void_p) -> Array:
        code, extents, rank = c_int(), POINTER(c_int64)(), c_size_t()
        self.call("GetTensorElementTypeAndShapeDataReference", value, byref(code), byref(extents), byref(rank))
        shape = extents[: rank.value]
        if code.value == TensorProto.STRING:
            return np.array([self.string(value, c_size_t(i)) for i in range(math.prod(shape))], object).reshape(shape)
        array = np.empty(shape, helper.tensor_dtype_to_np_dtype(code.value))
        ctypes.memmove(array.ctypes.data, self.create("GetTensorMutableData", value), array.nbytes)
        return array

    def string(self, value: c_void_p, index: c_size_t) -> str:
        length = c_size_t()
        self.call("GetStringTensorElementLength", value, index, byref(length))
        buffer = ctypes.create_string_buffer(length.value)
        self.call("GetStringTensorElement", value, length, index, buffer)
        return buffer.raw.decode()

    def run(self, session: c_void_p, names: list[str], feeds: Feeds) -> list[Array]:
        inputs = (c_void_p * len(feeds))(*map(self.to_value, feeds.values()))
        outputs = (c_void_p * len(names))()
        counts = c_size_t(len(feeds)), c_size_t(len(names))
        self.call("Run", session, None, texts(feeds), inputs, counts[0], texts(names), counts[1], outputs)
        arrays = [self.to_array(c_void_p(value)) for value in outputs]
        for value in [*inputs, *outputs]:
            self.entry("ReleaseValue", None)(c_void_p(value))
        return arrays
