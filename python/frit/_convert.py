"""Between Python's objects and Frit's values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _devices, _dlpack, _dtypes
from ._devices import DeviceTensor
from ._errors import Fail, InvalidArgument

Array = NDArray[Any]

NONE, TENSOR, SEQUENCE, MAP = range(4)

# The types whose elements NumPy and Frit store alike.
_PLAIN_CODES = {
    kind.numpy: code
    for code, kind in _dtypes.BY_CODE.items()
    if kind is not _dtypes.STRING and code not in _dtypes.NARROW_INTEGERS
}


def _to_array(given: Any, dtype: int = 0) -> Array:
    """Python's own numbers and lists take the type `dtype`; anything that has a type keeps it."""
    if hasattr(given, "__array__") or not dtype:
        return np.asarray(given)
    wanted = _dtypes.BY_CODE[dtype].numpy
    array = np.asarray(given, wanted)
    if wanted.kind in "iub" and not np.array_equal(array, given):
        raise InvalidArgument(f"the numbers do not fit {wanted}")
    return array


def share(given: Any) -> _core.Value | None:
    """The common case, in few steps: a value over an array's own elements. None where they need converting."""
    return given if type(given) is _core.Value else CONVERTER.share(given)


def _tensor(array: Array) -> _core.Value:
    kind = _dtypes.BY_NUMPY.get(array.dtype)
    if kind is None:
        kind = _dtypes.element_type(array.dtype)
        array = array.astype(kind.numpy)
    if kind is _dtypes.STRING:
        return _core.Value.of_strings(array.ravel().tolist(), array.shape)
    if kind.code in _dtypes.NARROW_INTEGERS:
        array = array.astype(np.int8)
    flags = array.flags
    return _core.Value.borrow(kind.code, array if flags.c_contiguous and flags.aligned else array.copy())


def to_value(given: Any, kind: int = TENSOR, dtype: int = 0, stream: int | None = None) -> _core.Value:
    """`kind` and `dtype` are what the model expects, which tells a sequence from a tensor written as a list.

    A tensor on a device is ready for the work that goes into `stream`; without one, it is complete.
    """
    given = getattr(given, "_contents", given)
    if isinstance(given, np.ndarray):
        return _tensor(given)
    if hasattr(given, "__dlpack__"):
        given = _dlpack.consume(given, stream or _devices.DEFAULT_STREAM)
    if isinstance(given, DeviceTensor):
        return given.ready_on(stream)
    if isinstance(given, _core.Value):
        return given
    if given is None:
        return _core.Value()
    if isinstance(given, Mapping):
        keys = np.array(list(given), object if any(isinstance(key, str) for key in given) else np.int64)
        return _core.Value.of_entries(_tensor(keys), _tensor(_to_array(list(given.values()), dtype)))
    if kind == SEQUENCE and isinstance(given, list | tuple):
        return _core.Value.of_items([to_value(item, TENSOR, dtype) for item in given])
    return _tensor(_to_array(given, dtype))


def to_values(
    feeds: Mapping[str, Any], expected: Mapping[str, tuple[int, int]], stream: int | None = None
) -> dict[str, _core.Value]:
    """`expected` has each input's kind and element type."""
    values = {}
    for name, given in feeds.items():
        try:
            values[name] = share(given) or to_value(given, *expected.get(name, (TENSOR, 0)), stream)
        except (Fail, TypeError, ValueError, OverflowError, BufferError) as error:
            raise (type(error) if isinstance(error, Fail) else InvalidArgument)(f"input '{name}': {error}") from None
    return values


def view_of(value: _core.Value) -> Array:
    """The elements of a tensor of numbers on the host, read-only if it is."""
    return np.ndarray(value.shape, _dtypes.BY_CODE[value.dtype].numpy, value)


def _array(value: _core.Value) -> Array:
    if value.device != _devices.HOST:
        value = value.copy_to(_devices.HOST)
    kind = _dtypes.BY_CODE[value.dtype]
    if kind is _dtypes.STRING:
        strings = np.empty(value.shape, object)
        value.copy_strings(strings)
        return strings
    if kind.code in _dtypes.NARROW_INTEGERS:
        return np.ndarray(value.shape, np.int8, value).astype(kind.numpy)
    array = view_of(value)
    # Callers write to their results, which must not reach a weight or another result.
    return array if array.flags.writeable else array.copy()


def _to_object(value: _core.Value) -> Any:
    kind = value.kind
    if kind == TENSOR:
        return _array(value)
    if kind == SEQUENCE:
        return [from_value(value.item(index)) for index in range(value.count)]
    if kind == MAP:
        keys, values = value.entries()
        return dict(zip(_array(keys).tolist(), _array(values).tolist(), strict=True))
    return None


CONVERTER = _core.Converter(np.ndarray, _PLAIN_CODES, _to_object)
from_value = CONVERTER.to_object
