"""Element types, as ONNX and NumPy know them."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from ._errors import InvalidArgument


class ElementType(NamedTuple):
    code: int
    name: str
    numpy: np.dtype[Any]


# In the order of ONNX's codes, from 1.
_TABLE: list[tuple[str, DTypeLike]] = [
    ("float", np.float32),
    ("uint8", np.uint8),
    ("int8", np.int8),
    ("uint16", np.uint16),
    ("int16", np.int16),
    ("int32", np.int32),
    ("int64", np.int64),
    ("string", np.object_),
    ("bool", np.bool_),
    ("float16", np.float16),
    ("double", np.float64),
    ("uint32", np.uint32),
    ("uint64", np.uint64),
    ("complex64", np.complex64),
    ("complex128", np.complex128),
    ("bfloat16", ml_dtypes.bfloat16),
    ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
    ("float8e4m3fnuz", ml_dtypes.float8_e4m3fnuz),
    ("float8e5m2", ml_dtypes.float8_e5m2),
    ("float8e5m2fnuz", ml_dtypes.float8_e5m2fnuz),
    ("uint4", ml_dtypes.uint4),
    ("int4", ml_dtypes.int4),
    ("float4e2m1", ml_dtypes.float4_e2m1fn),
    ("float8e8m0", ml_dtypes.float8_e8m0fnu),
    ("uint2", ml_dtypes.uint2),
    ("int2", ml_dtypes.int2),
]
BY_CODE = {code: ElementType(code, name, np.dtype(numpy)) for code, (name, numpy) in enumerate(_TABLE, 1)}
BY_NUMPY = {each.numpy: each for each in BY_CODE.values()}

STRING = BY_NUMPY[np.dtype(object)]
# Frit extends these to a whole byte, and ml_dtypes does not.
NARROW_INTEGERS = {each.code for each in BY_CODE.values() if each.name in ("uint4", "int4", "uint2", "int2")}


def element_type(given: int | DTypeLike) -> ElementType:
    """The type for one of ONNX's codes or a NumPy type."""
    if isinstance(given, int | np.integer):
        found = BY_CODE.get(int(given))
    else:
        dtype = np.dtype(given)
        found = BY_NUMPY.get(dtype) or (STRING if dtype.kind in "SUT" else BY_NUMPY.get(dtype.newbyteorder("=")))
    if found is None:
        raise InvalidArgument(f"ONNX has no element type {given}")
    return found
