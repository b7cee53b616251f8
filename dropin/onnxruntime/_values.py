"""OrtValue, with the members of the inner class that ONNX Runtime's wraps."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import frit
from numpy.typing import DTypeLike, NDArray

from ._devices import OrtDevice, OrtMemoryInfo, place_of
from ._missing import SparseTensor

if TYPE_CHECKING:
    from typing_extensions import Self


class OrtValue(frit.OrtValue):
    def __init__(self, ortvalue: Any, numpy_obj: object = None, session: object = None) -> None:
        """The last two keep the memory alive in ONNX Runtime. Here the value does."""
        self._contents = ortvalue._contents if isinstance(ortvalue, frit.OrtValue) else ortvalue

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str | OrtDevice = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "Self":
        return super().ortvalue_from_numpy(numpy_obj, *place_of(device_type, device_id))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str | OrtDevice = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "Self":
        place = place_of(memory_info._device if memory_info else device_type, device_id)
        return super().ortvalue_from_shape_and_type(shape, element_type, *place)

    ortvalue_from_shape_and_onnx_type = ortvalue_from_shape_and_type
    ort_value_from_sparse_tensor = as_sparse_tensor = SparseTensor

    @classmethod
    def from_dlpack(cls, data: object, is_bool_tensor: bool = False, /) -> "Self":
        """The flag is from the time when DLPack had no type for booleans, which then came as uint8."""
        value = super().from_dlpack(data)
        if is_bool_tensor and value.device_name() == "cpu":
            return cls(value.numpy().view(bool))
        return value

    def to_dlpack(self) -> Any:
        return self.__dlpack__()

    @property
    def _ortvalue(self) -> "OrtValue":
        return self

    def _get_c_value(self) -> "OrtValue":
        return self


class OrtValueVector(list[OrtValue]):
    def push_back(self, value: object, is_bool_tensor: bool = False) -> None:
        """Takes an OrtValue or a DLPack tensor."""
        self.append(value if isinstance(value, OrtValue) else OrtValue.from_dlpack(value, is_bool_tensor))

    def push_back_batch(self, tensors: Sequence[object], *descriptions: object) -> None:
        """The tensors export DLPack, which has their addresses, types, shapes and devices."""
        for tensor in tensors:
            self.push_back(tensor)

    def element_type_at(self, index: int) -> int:
        return self[index].element_type()

    def dlpack_at(self, index: int) -> Any:
        return self[index].to_dlpack()

    def to_dlpacks(self, to_tensor: Callable[[Any], Any] | None) -> list[Any]:
        capsules = [value.to_dlpack() for value in self]
        return capsules if to_tensor is None else [to_tensor(capsule) for capsule in capsules]

    def reserve(self, count: int) -> None:
        """A list manages its own room."""

    def shrink_to_fit(self) -> None:
        """A list manages its own room."""


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    if len(src) != len(dst):
        raise frit.InvalidArgument(f"there are {len(src)} sources, but {len(dst)} destinations")
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
