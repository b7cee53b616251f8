"""ONNX Runtime's handle on a tensor, a sequence or a map."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from . import _convert, _core, _devices, _dlpack, _dtypes
from ._convert import Array
from ._devices import DeviceTensor
from ._errors import InvalidArgument, Unsupported

if TYPE_CHECKING:
    from typing_extensions import Self


def _type_of(contents: Any) -> str:
    if isinstance(contents, np.ndarray):
        return f"tensor({_dtypes.element_type(contents.dtype).name})"
    if isinstance(contents, DeviceTensor):
        return f"tensor({_dtypes.BY_CODE[contents.value.dtype].name})"
    if isinstance(contents, list) and contents:
        return f"seq({_type_of(contents[0])})"
    if isinstance(contents, dict) and contents:
        key, value = next(iter(contents.items()))
        names = {int: "int64", float: "float", str: "string"}
        return f"map({names[type(key)]},tensor({names[type(value)]}))"
    raise InvalidArgument("an empty value has no type")


class OrtValue:
    """A tensor shares its elements with what it was made from, if on the same device, and exports them by DLPack.

    It is read-only if they are.
    """

    def __init__(self, contents: Any) -> None:
        self._contents = contents  # As `run` gives it, except for a tensor on a device.

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "Self":
        array, device = np.asarray(numpy_obj, order="C"), _devices.name_of(device_type, device_id)
        return cls(array if device == _devices.HOST else DeviceTensor(_convert.to_value(array).copy_to(device)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> "Self":
        """Takes the bits of `data` as another type of the same width, such as uint16 as bfloat16."""
        kind = _dtypes.element_type(onnx_element_type)
        if kind.numpy.itemsize != data.itemsize:
            raise InvalidArgument(f"an element of {kind.name} takes {kind.numpy.itemsize} bytes, unlike {data.dtype}")
        return cls(np.asarray(data, order="C").view(kind.numpy))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "Self":
        kind, device = _dtypes.element_type(element_type), _devices.name_of(device_type, device_id)
        if device == _devices.HOST:
            return cls(np.zeros(shape, kind.numpy))
        return cls(DeviceTensor(_core.Value.allocate(device, kind.code, shape)))

    @classmethod
    def from_dlpack(cls, data: object, /) -> "Self":
        """`data` has `__dlpack__`, or is a capsule."""
        if isinstance(data, np.ndarray):  # NumPy exports no bfloat16, and before version 2.1 nothing read-only.
            return cls.ortvalue_from_numpy(data)
        tensor = _dlpack.consume(data, _devices.DEFAULT_STREAM)
        return cls(tensor if isinstance(tensor, DeviceTensor) else _convert.view_of(tensor))

    def numpy(self) -> Array:
        """The elements themselves, or a copy of them if they are on a device."""
        tensor = self._tensor()
        return tensor if isinstance(tensor, np.ndarray) else np.asarray(_convert.from_value(tensor.ready_on(None)))

    def update_inplace(self, data: "Array | OrtValue") -> None:
        target = self._tensor()
        if isinstance(target, DeviceTensor):
            target.ready_on(None).assign(_convert.to_value(data))
            return
        if not target.flags.writeable:
            raise InvalidArgument("the tensor is read-only; write to a copy of it")
        source = np.asarray(data)
        if (source.dtype, source.size) != (target.dtype, target.size):
            raise InvalidArgument(
                f"{source.dtype}{list(source.shape)} does not fit a tensor of {target.dtype}{list(target.shape)}"
            )
        target[...] = source.reshape(target.shape)

    def data_ptr(self) -> int:
        tensor = self._tensor()
        return tensor.ctypes.data if isinstance(tensor, np.ndarray) else tensor.value.address

    def device_name(self) -> str:
        return self._device().split(":")[0]

    def shape(self) -> list[int]:
        return list(self._described().shape)

    def data_type(self) -> str:
        return _type_of(self._contents)

    def element_type(self) -> int:
        return _dtypes.element_type(self._described().dtype).code

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * _dtypes.BY_CODE[self.element_type()].numpy.itemsize

    def has_value(self) -> bool:
        return self._contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self._contents, np.ndarray | DeviceTensor)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._contents, list) and all(isinstance(item, np.ndarray) for item in self._contents)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False and self._device() != _devices.HOST:
            raise InvalidArgument(f"the tensor is on {self._device()}, and copy=False forbids a copy")
        return np.array(self.numpy(), dtype, copy=copy) if copy is not None else np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: _dlpack.Device | None = None,
        copy: bool | None = None,
    ) -> Any:
        try:
            tensor, is_copy = self._tensor(), False
            if isinstance(tensor, np.ndarray):
                value = _convert.to_value(tensor)
                tensor, is_copy = DeviceTensor(value), not self._is_at(value)
            return _dlpack.produce(tensor, is_copy, stream, max_version, dl_device, copy)
        except Unsupported as error:
            raise BufferError(str(error)) from None

    def __dlpack_device__(self) -> _dlpack.Device:
        return _dlpack.device_of(self._device())

    def _device(self) -> str:
        return self._contents.value.device if isinstance(self._contents, DeviceTensor) else _devices.HOST

    def _is_at(self, value: _core.Value) -> bool:
        """Whether `value` has these very elements, and not a copy in a form that Frit can read."""
        return value.count == 0 or value.address == self.data_ptr()

    def _described(self) -> Array | _core.Value:
        tensor = self._tensor()
        return tensor if isinstance(tensor, np.ndarray) else tensor.value

    def _tensor(self) -> Array | DeviceTensor:
        if not isinstance(self._contents, np.ndarray | DeviceTensor):
            raise InvalidArgument("the value is not a tensor; InferenceSession.run gives lists and dictionaries")
        return self._contents
